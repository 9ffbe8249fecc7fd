"""A linear layer with 2-bit codebook weights, split along the reduction."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[triton.Config({"BN": 32}, num_warps=2), triton.Config({"BN": 64}, num_warps=4)],
    key=["N", "K"],
    reset_to_zero=["Y"],
)
@triton.jit
def _linear(X, W, BOOK, SCALE, Y, M, N, K, GROUP, SPAN, BM: tl.constexpr, BK: tl.constexpr, BN: tl.constexpr):
    m = (tl.program_id(0) * BM + tl.arange(0, BM)).to(tl.int64)
    n = (tl.program_id(1) * BN + tl.arange(0, BN)).to(tl.int64)
    lo = tl.program_id(2).to(tl.int64) * SPAN
    hi = tl.minimum(lo + SPAN, K)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(lo, hi, BK):
        k = start + tl.arange(0, BK).to(tl.int64)
        x_mask = (m < M)[:, None] & (k < hi)[None, :]
        w_mask = (k < hi)[:, None] & (n < N)[None, :]
        x = tl.load(X + m[:, None] * K + k[None, :], mask=x_mask, other=0.0).to(tl.float32)
        word = tl.load(W + (k // 16)[:, None] * N + n[None, :], mask=w_mask, other=0)
        code = (word >> (k % 16 * 2).to(tl.int32)[:, None]) & 3
        level = tl.load(BOOK + n[None, :] * 4 + code, mask=w_mask, other=0.0)
        scale = tl.load(SCALE + (k // GROUP)[:, None] * N + n[None, :], mask=w_mask, other=0.0)
        acc += tl.dot(x, level * scale, input_precision="ieee")
    tl.atomic_add(Y + m[:, None] * N + n[None, :], acc, mask=(m < M)[:, None] & (n < N)[None, :])


def _plan(depth, splits, block):
    """The number of splits to launch, and the whole-tile span of each."""
    splits = min(splits, triton.cdiv(depth, block))
    return splits, triton.cdiv(depth // splits, block) * block


def splitk_crumb_linear(x, packed, codebook, scales, group_size=32, splits=4):
    """Return x @ w in x's dtype, with w[k, n] = codebook[n, code[k, n]] * scales[k // group_size, n].

    x: (M, K) float32 or float16. packed: (ceil(K / 16), N) int32; code[k, n] is bits
    2 * (k % 16) and 2 * (k % 16) + 1 of packed[k // 16, n], and spare bits are ignored.
    codebook: (N, 4) float32. scales: (ceil(K / group_size), N) float32.

    M, N and K are any positive sizes; the last group may be short. `splits` bounds how many
    programs share one output tile, and affects only speed and rounding.
    """
    rows, depth = x.shape
    cols = packed.shape[1]
    assert group_size >= 1 and 1 <= splits <= 16 and cols <= 2**20
    assert packed.dtype == torch.int32 and packed.shape[0] == triton.cdiv(depth, 16)
    assert codebook.shape == (cols, 4) and scales.shape == (triton.cdiv(depth, group_size), cols)
    assert codebook.dtype == scales.dtype == torch.float32
    x, packed, codebook, scales = (t.contiguous() for t in (x, packed, codebook, scales))
    y = torch.zeros((rows, cols), dtype=torch.float32, device=x.device)
    splits, span = _plan(depth, splits, 32)

    def grid(meta):
        return triton.cdiv(rows, 16), triton.cdiv(cols, meta["BN"]), splits

    _linear[grid](x, packed, codebook, scales, y, rows, cols, depth, group_size, span, BM=16, BK=32)
    return y.to(x.dtype)
