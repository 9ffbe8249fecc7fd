"""Read a rotated, lag-weighted summary out of a ring buffer."""

import torch
import triton
import triton.language as tl


@triton.jit
def _readout(
    RING, COUNT, W, COS, SIN, OUT, R, D, LAGS, HALF, hop, INTERLEAVED: tl.constexpr, BL: tl.constexpr, BD: tl.constexpr
):
    b = tl.program_id(0).to(tl.int64)
    d = tl.program_id(1) * BD + tl.arange(0, BD)
    if INTERLEAVED:
        pair = d // 2
        leading = d % 2 == 0
        mate = d ^ 1
    else:
        pair = d % HALF
        leading = d < HALF
        mate = tl.where(leading, d + HALF, d - HALF)
    turned = (d < 2 * HALF)[None, :]
    sign = tl.where(leading, -1.0, 1.0)[None, :]
    count = tl.load(COUNT + b)
    head = (count - 1) % R
    held = tl.minimum(count, R)
    acc = tl.zeros((BD,), tl.float32)
    for start in range(0, LAGS, BL):
        lag = start + tl.arange(0, BL)
        age = lag * hop
        live = (lag < LAGS) & (age < held)
        row = (b * R + (head - age) % R)[:, None] * D
        mask = live[:, None] & (d < D)[None, :]
        x = tl.load(RING + row + d[None, :], mask=mask, other=0.0).to(tl.float32)
        partner = tl.load(RING + row + mate[None, :], mask=mask & turned, other=0.0).to(tl.float32)
        angle = lag[:, None] * HALF + pair[None, :]
        cos = tl.load(COS + angle, mask=mask & turned, other=1.0)
        sin = tl.load(SIN + angle, mask=mask & turned, other=0.0)
        w = tl.load(W + b * LAGS + lag, mask=live, other=0.0)
        acc += tl.sum(w[:, None] * (x * cos + sign * partner * sin), 0)
    tl.store(OUT + b * D + d, acc, mask=d < D)


def ring_lag_readout(ring, counts, weights, cos, sin, hop=1, interleaved=False):
    """Return out[b] = sum_l weights[b, l] * rotate_l(token counts[b] - 1 - l * hop of stream b).

    ring: (B, R, D) float32 or float16. counts: (B,) int32 or int64, how many tokens each stream
    has written (>= 0). Token p is written to row p % R, so only the latest R survive;
    lags that name an overwritten or negative token add nothing.
    weights: (B, L) float32. cos, sin: (L, half) float32.

    rotate_l maps pair i, (u, v), to (u * c - v * s, v * c + u * s), with c = cos[l, i] and
    s = sin[l, i]. Pair i is channels (2i, 2i + 1) if `interleaved` and (i, i + half) if not.
    Channels from 2 * half on pass through. out is (B, D), in ring's dtype.
    """
    batch, size, dim = ring.shape
    lags, half = cos.shape
    assert counts.shape == (batch,) and weights.shape == (batch, lags) and sin.shape == cos.shape
    assert weights.dtype == cos.dtype == sin.dtype == torch.float32
    assert 2 <= 2 * half <= dim <= 8192 and size >= 1
    assert 1 <= lags <= 4096 and 1 <= hop <= 4096
    ring, counts, weights, cos, sin = (t.contiguous() for t in (ring, counts, weights, cos, sin))
    out = ring.new_empty((batch, dim))
    grid = (batch, triton.cdiv(dim, 64))
    _readout[grid](ring, counts, weights, cos, sin, out, size, dim, lags, half, hop, interleaved, 16, 64)
    return out
