"""Weighted mean and variance of gathered rows, merged tile by tile."""

import torch
import triton
import triton.language as tl


@triton.jit
def _moments(TABLE, IDS, W, OFFSETS, MEAN, VAR, D, skip, UNBIASED: tl.constexpr, BN: tl.constexpr, BD: tl.constexpr):
    bag = tl.program_id(0).to(tl.int64)
    d = tl.program_id(1) * BD + tl.arange(0, BD)
    lo = tl.load(OFFSETS + bag)
    hi = tl.load(OFFSETS + bag + 1)
    mass = 0.0
    mean = tl.zeros((BD,), tl.float32)
    spread = tl.zeros((BD,), tl.float32)
    for start in range(lo, hi, BN):
        at = start + tl.arange(0, BN)
        ids = tl.load(IDS + at, mask=at < hi, other=0).to(tl.int64)
        live = (at < hi) & (ids != skip)
        w = tl.load(W + at, mask=live, other=0).to(tl.float32)
        mask = live[:, None] & (d < D)[None, :]
        x = tl.load(TABLE + ids[:, None] * D + d[None, :], mask=mask, other=0.0).to(tl.float32)
        tile_mass = tl.sum(w, 0)
        tile_mean = tl.sum(w[:, None] * x, 0) / tile_mass
        centred = x - tile_mean[None, :]
        delta = tile_mean - mean
        share = tile_mass / tl.maximum(mass + tile_mass, 1.0)
        spread += tl.sum(w[:, None] * centred * centred, 0) + delta * delta * mass * share
        mean += delta * share
        mass += tile_mass
    if UNBIASED:
        mass -= 1.0
    tl.store(MEAN + bag * D + d, mean, mask=d < D)
    tl.store(VAR + bag * D + d, tl.where(mass > 0, spread / tl.maximum(mass, 1.0), 0.0), mask=d < D)


def ragged_weighted_moments(table, ids, repeats, offsets, padding_id=-1, unbiased=False):
    """Per-bag, per-channel mean and variance of table rows, each counted `repeats` times.

    table: (V, D) float32 or float16. ids: (N,) int32 or int64, each in [0, V) or equal to
    padding_id; padding entries may appear anywhere and are ignored.
    repeats: (N,) int32 in [1, 1000]. offsets: (B + 1,) int32, non-decreasing from 0 to N;
    bag b is entries offsets[b] to offsets[b + 1] - 1.

    With n the sum of a bag's repeats outside padding, the variance is the sum of squared
    deviations over n, or over n - 1 if `unbiased`. A statistic whose divisor is not
    positive is zero. Returns (mean, variance), each (B, D) float32.
    """
    assert table.ndim == 2 and ids.ndim == 1 and offsets.ndim == 1
    assert repeats.shape == ids.shape and 1 <= ids.numel() <= 2**30
    assert repeats.dtype == offsets.dtype == torch.int32
    bags, dim = offsets.numel() - 1, table.shape[1]
    assert bags >= 1 and 1 <= dim <= 65536
    table, ids, repeats, offsets = (t.contiguous() for t in (table, ids, repeats, offsets))
    mean = torch.empty((bags, dim), dtype=torch.float32, device=table.device)
    variance = torch.empty_like(mean)
    block = min(64, triton.next_power_of_2(dim))
    grid = (bags, triton.cdiv(dim, block))
    _moments[grid](table, ids, repeats, offsets, mean, variance, dim, padding_id, unbiased, 16, block)
    return mean, variance
