"""Discounted sums over segments, as a three-pass parallel scan."""

import torch
import triton
import triton.language as tl


@triton.jit
def _compose(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def _local(X, GAMMA, SEG, A, Y, T, TILES, REVERSE: tl.constexpr, BLOCK: tl.constexpr):
    pid = tl.program_id(0).to(tl.int64)
    base = pid // TILES * T
    step = pid % TILES * BLOCK + tl.arange(0, BLOCK)
    live = step < T
    at = base + (T - 1 - step if REVERSE else step)
    before = at + 1 if REVERSE else at - 1
    seg = tl.load(SEG + at, mask=live, other=0)
    previous = tl.load(SEG + before, mask=live & (step > 0), other=0)
    a = tl.load(GAMMA + at, mask=live & (seg == previous), other=0.0).to(tl.float32)
    b = tl.load(X + at, mask=live, other=0.0).to(tl.float32)
    a, b = tl.associative_scan((a, b), 0, _compose)
    tl.store(A + base + step, a, mask=live)
    tl.store(Y + base + step, b, mask=live)


@triton.jit
def _carry(A, Y, CARRY, T, TILES, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    carry = 0.0
    for tile in range(1, TILES):
        last = row * T + tile * BLOCK - 1
        carry = carry * tl.load(A + last) + tl.load(Y + last)
        tl.store(CARRY + row * TILES + tile, carry)


@triton.jit
def _finish(A, Y, CARRY, OUT, T, TILES, REVERSE: tl.constexpr, BLOCK: tl.constexpr):
    pid = tl.program_id(0).to(tl.int64)
    base = pid // TILES * T
    step = pid % TILES * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(A + base + step, mask=step < T, other=0.0)
    y = tl.load(Y + base + step, mask=step < T, other=0.0)
    at = base + (T - 1 - step if REVERSE else step)
    tl.store(OUT + at, y + a * tl.load(CARRY + pid), mask=step < T)


def segmented_discount_scan(x, gamma, segment_ids, reverse=False):
    """Return y[b, t] = x[b, t] + gamma[b, t] * y[b, p], with p = t + 1 if `reverse` and t - 1 if not.

    The second term is left out when p is outside the row or segment_ids[b, p] differs from
    segment_ids[b, t]. All inputs are (B, T) and non-empty. x is finite and gamma is in [0, 1],
    each float32 or float16. segment_ids holds any int32 or int64 values. y is float32.
    """
    assert x.ndim == 2 and x.shape == gamma.shape == segment_ids.shape
    rows, steps = x.shape
    assert rows >= 1 and 1 <= steps <= 2**30
    x, gamma, segment_ids = (t.contiguous() for t in (x, gamma, segment_ids))
    tiles = triton.cdiv(steps, 64)
    decay, partial, out = (torch.empty_like(x, dtype=torch.float32) for _ in range(3))
    carry = out.new_zeros((rows, tiles))
    _local[(rows * tiles,)](x, gamma, segment_ids, decay, partial, steps, tiles, reverse, 64)
    if tiles > 1:
        _carry[(rows,)](decay, partial, carry, steps, tiles, 64)
    _finish[(rows * tiles,)](decay, partial, carry, out, steps, tiles, reverse, 64)
    return out
