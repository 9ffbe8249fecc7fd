"""A gated outer-product memory, read before each write and evaluated in chunks."""

import torch
import triton
import triton.language as tl


@triton.jit
def _chunks(
    Q, K, V, G, S0, Y, S1, T, H, DK, DV, HAS_STATE: tl.constexpr, C: tl.constexpr, BK: tl.constexpr, BV: tl.constexpr
):
    bh = tl.program_id(0).to(tl.int64)
    i = tl.arange(0, C)
    dk = tl.arange(0, BK)
    dv = tl.program_id(1) * BV + tl.arange(0, BV)
    cell = (bh * DK + dk[:, None]) * DV + dv[None, :]
    cell_mask = (dk < DK)[:, None] & (dv < DV)[None, :]
    state = tl.zeros((BK, BV), tl.float32)
    if HAS_STATE:
        state += tl.load(S0 + cell, mask=cell_mask, other=0.0)
    for start in range(0, T, C):
        live = start + i < T
        row = (bh // H * T + start + i) * H + bh % H
        k_mask = live[:, None] & (dk < DK)[None, :]
        v_mask = live[:, None] & (dv < DV)[None, :]
        q = tl.load(Q + row[:, None] * DK + dk[None, :], mask=k_mask, other=0.0).to(tl.float32)
        k = tl.load(K + row[:, None] * DK + dk[None, :], mask=k_mask, other=0.0).to(tl.float32)
        v = tl.load(V + row[:, None] * DV + dv[None, :], mask=v_mask, other=0.0).to(tl.float32)
        g = tl.load(G + row, mask=live, other=0.0)
        run = tl.cumsum(g, 0)
        whole = tl.sum(g, 0)
        decay = tl.exp(tl.minimum(run[:, None] - run[None, :], 0.0))
        scores = tl.dot(q, tl.trans(k), input_precision="ieee")
        scores = tl.where(i[:, None] > i[None, :], scores * decay, 0.0)
        y = tl.dot(q, state, input_precision="ieee") * tl.exp(run)[:, None]
        y += tl.dot(scores, v, input_precision="ieee")
        tl.store(Y + row[:, None] * DV + dv[None, :], y, mask=v_mask)
        k *= tl.exp(whole - run)[:, None]
        state = state * tl.exp(whole) + tl.dot(tl.trans(k), v, input_precision="ieee")
    tl.store(S1 + cell, state, mask=cell_mask)


def chunked_decay_memory(q, k, v, log_gate, initial_state=None, chunk=16):
    """For each batch entry and head, starting from S = initial_state or zeros, run

        S = exp(log_gate[t]) * S;  y[t] = q[t] @ S;  S = S + outer(k[t], v[t])

    q, k: (B, T, H, DK); v: (B, T, H, DV), all float32 or all float16, no size zero.
    log_gate: (B, T, H) float32 in [-8, 0]. initial_state: (B, H, DK, DV) float32.
    Returns y, like v, and the last S in float32. `chunk` affects only speed and rounding.
    """
    batch, steps, heads, dk = q.shape
    dv = v.shape[3]
    assert k.shape == q.shape and v.shape[:3] == log_gate.shape == q.shape[:3]
    assert q.dtype == k.dtype == v.dtype and log_gate.dtype == torch.float32
    assert dk <= 128 and dv <= 1024 and chunk in (16, 32)
    q, k, v, log_gate = (t.contiguous() for t in (q, k, v, log_gate))
    y = torch.empty_like(v)
    final = torch.empty((batch, heads, dk, dv), dtype=torch.float32, device=q.device)
    has_state = initial_state is not None
    if has_state:
        assert initial_state.shape == final.shape and initial_state.dtype == torch.float32
    first = initial_state.contiguous() if has_state else final
    block_k = max(16, triton.next_power_of_2(dk))
    grid = (batch * heads, triton.cdiv(dv, 32))
    _chunks[grid](q, k, v, log_gate, first, y, final, steps, heads, dk, dv, has_state, chunk, block_k, 32)
    return y, final
