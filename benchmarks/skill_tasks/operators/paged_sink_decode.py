"""One decoding step over a paged cache, with sink tokens and a sliding window."""

import torch
import triton
import triton.language as tl


@triton.jit
def _decode(
    Q, K, V, TABLE, LENS, OUT, H, HKV, D, PAGE, WIDTH, sinks, window, scale, cap, BN: tl.constexpr, BD: tl.constexpr
):
    b = tl.program_id(0).to(tl.int64)
    h = tl.program_id(1)
    kv_head = h // (H // HKV)
    n = tl.load(LENS + b)
    d = tl.arange(0, BD)
    q = tl.load(Q + (b * H + h) * D + d, mask=d < D, other=0.0).to(tl.float32) * scale
    first = tl.maximum(n - window, 0)
    sink_tiles = tl.cdiv(tl.minimum(sinks, n), BN)
    skipped = tl.maximum(first // BN - sink_tiles, 0)
    peak = -float("inf")
    total = 0.0
    acc = tl.zeros((BD,), tl.float32)
    for step in range(tl.cdiv(n, BN) - skipped):
        tile = tl.where(step < sink_tiles, step, step + skipped)
        pos = tile * BN + tl.arange(0, BN)
        seen = (pos < n) & ((pos < sinks) | (pos >= first))
        page = tl.load(TABLE + b * WIDTH + pos // PAGE, mask=seen, other=0).to(tl.int64)
        rows = ((page * PAGE + pos % PAGE) * HKV + kv_head) * D
        mask = seen[:, None] & (d < D)[None, :]
        k = tl.load(K + rows[:, None] + d[None, :], mask=mask, other=0.0).to(tl.float32)
        s = tl.sum(k * q[None, :], 1)
        s = tl.where(seen, tl.minimum(tl.maximum(s, -cap), cap), -float("inf"))
        top = tl.maximum(peak, tl.max(s, 0))
        p = tl.exp(s - top)
        shrink = tl.exp(peak - top)
        v = tl.load(V + rows[:, None] + d[None, :], mask=mask, other=0.0).to(tl.float32)
        acc = acc * shrink + tl.sum(p[:, None] * v, 0)
        total = total * shrink + tl.sum(p, 0)
        peak = top
    tl.store(OUT + (b * H + h) * D + d, acc / tl.maximum(total, 1.0), mask=d < D)


def paged_sink_decode(q, k_cache, v_cache, table, lengths, window, sinks=4, cap=30.0):
    """Attend from one query per sequence to its first `sinks` and last `window` tokens.

    q: (B, H, D); k_cache, v_cache: (pages, page_size, HKV, D), all float32 or all float16.
    table: (B, width) int32; token p of sequence b is row p % page_size of page
    table[b, p // page_size]. lengths: (B,) int32, from 0 to width * page_size < 2**30.
    Unused table entries and cache rows may hold anything.

    Head h reads cache head h // (H // HKV). Scores are q.k / sqrt(D) clamped to [-cap, cap];
    a token that is both a sink and in the window counts once. Returns the softmax-weighted
    sum of the values, like q, or zeros for an empty sequence.
    """
    batch, heads, dim = q.shape
    _, page, kv_heads, _ = k_cache.shape
    assert k_cache.shape == v_cache.shape and k_cache.shape[3] == dim and 1 <= dim <= 256
    assert q.dtype == k_cache.dtype == v_cache.dtype
    assert heads % kv_heads == 0 and heads <= 1024
    assert table.shape[0] == batch and lengths.shape == (batch,)
    assert 1 <= window < 2**30 and 0 <= sinks < 2**30 and cap > 0
    q, k_cache, v_cache, table, lengths = (t.contiguous() for t in (q, k_cache, v_cache, table, lengths))
    out = torch.empty_like(q)
    sizes = (heads, kv_heads, dim, page, table.shape[1])
    _decode[(batch, heads)](
        q,
        k_cache,
        v_cache,
        table,
        lengths,
        out,
        *sizes,
        sinks,
        window,
        dim**-0.5,
        float(cap),
        32,
        triton.next_power_of_2(dim),
    )
    return out
