"""Streaming dilated convolution over packed sequences."""

import torch
import triton
import triton.language as tl


@triton.jit
def _conv(X, W, S, CU, Y, D, DIL, TAPS: tl.constexpr, BT: tl.constexpr, BD: tl.constexpr):
    seq = tl.program_id(1).to(tl.int64)
    bos = tl.load(CU + seq).to(tl.int64)
    n = tl.load(CU + seq + 1) - bos
    if tl.program_id(0) * BT >= n:
        return
    hist = (TAPS - 1) * DIL
    t = (tl.program_id(0) * BT + tl.arange(0, BT))[:, None]
    d = (tl.program_id(2) * BD + tl.arange(0, BD))[None, :]
    live = (t < n) & (d < D)
    acc = tl.zeros((BT, BD), tl.float32)
    for j in tl.static_range(TAPS):
        src = t - hist + j * DIL
        new = tl.load(X + (bos + src) * D + d, mask=live & (src >= 0), other=0.0)
        old = tl.load(S + (seq * hist + hist + src) * D + d, mask=live & (src < 0), other=0.0)
        w = tl.load(W + j * D + d, mask=d < D, other=0.0)
        acc += (new + old).to(tl.float32) * w.to(tl.float32)
    tl.store(Y + (bos + t) * D + d, acc * tl.sigmoid(acc), mask=live)


@triton.jit
def _roll(X, S, CU, OUT, D, HIST, BH: tl.constexpr, BD: tl.constexpr):
    seq = tl.program_id(0).to(tl.int64)
    bos = tl.load(CU + seq).to(tl.int64)
    n = tl.load(CU + seq + 1) - bos
    r = tl.arange(0, BH)[:, None]
    d = (tl.program_id(1) * BD + tl.arange(0, BD))[None, :]
    live = (r < HIST) & (d < D)
    src = n - HIST + r
    rows = (seq * HIST + r) * D + d
    new = tl.load(X + (bos + src) * D + d, mask=live & (src >= 0), other=0.0)
    old = tl.load(S + rows, mask=live & (src < 0), other=0.0)
    tl.store(OUT + rows, new + old, mask=live)


def varlen_dilated_conv(x, weight, state, cu_seqlens, dilation=1):
    """Causal depthwise convolution and SiLU, continuing each sequence from its history.

    x: (total, D); weight: (taps, D); state: (N, hist, D), oldest row first, with
    hist = (taps - 1) * dilation. All float32 or all float16. cu_seqlens: (N + 1,) int32,
    non-decreasing from 0 to total >= 1.

    With z the rows of state[i] followed by the rows of sequence i,
    y[t] = silu(sum_j weight[j] * z[t + j * dilation]). Returns y, like x, and the
    next state, like state: the last hist rows of each z. No input is modified.
    """
    taps, dim = weight.shape
    hist = (taps - 1) * dilation
    seqs = cu_seqlens.numel() - 1
    assert 2 <= taps <= 8 and 1 <= hist <= 64 and 1 <= seqs <= 65535
    assert x.shape[1] == dim and state.shape == (seqs, hist, dim)
    assert x.dtype == weight.dtype == state.dtype
    x, weight, state, cu = (t.contiguous() for t in (x, weight, state, cu_seqlens))
    y, next_state = torch.empty_like(x), torch.empty_like(state)
    longest = int((cu[1:] - cu[:-1]).max())
    tiles = triton.cdiv(dim, 32)
    _conv[(triton.cdiv(longest, 32), seqs, tiles)](x, weight, state, cu, y, dim, dilation, taps, 32, 32)
    _roll[(seqs, tiles)](x, state, cu, next_state, dim, hist, triton.next_power_of_2(hist), 32)
    return y, next_state
