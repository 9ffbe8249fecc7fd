"""Scatter routed tokens into fixed-capacity expert buffers."""

import torch
import triton
import triton.language as tl


@triton.jit
def _assign(IDS, SLOT, LOAD, T, TOPK, CAP, BLOCK: tl.constexpr):
    expert = tl.program_id(0)
    taken = 0
    for start in range(0, T * TOPK, BLOCK):
        order = start + tl.arange(0, BLOCK)
        entry = order % T * TOPK + order // T
        mine = tl.load(IDS + entry, mask=order < T * TOPK, other=-1) == expert
        hits = mine.to(tl.int32)
        rank = taken + tl.cumsum(hits, 0) - 1
        tl.store(SLOT + entry, rank, mask=mine & (rank < CAP))
        taken += tl.sum(hits, 0)
    tl.store(LOAD + expert, tl.minimum(taken, CAP))


@triton.jit
def _scatter(X, IDS, GATE, SLOT, OUT, D, TOPK, CAP, stride_t, stride_d, BK: tl.constexpr, BD: tl.constexpr):
    entry = tl.program_id(0).to(tl.int64)
    slot = tl.load(SLOT + entry)
    if slot < 0:
        return
    token = entry // TOPK
    j = tl.arange(0, BK)
    kept = tl.load(SLOT + token * TOPK + j, mask=j < TOPK, other=-1) >= 0
    gates = tl.load(GATE + token * TOPK + j, mask=kept, other=0.0)
    weight = tl.load(GATE + entry) / tl.sum(gates, 0)
    row = tl.load(IDS + entry).to(tl.int64) * CAP + slot
    for start in range(0, D, BD):
        d = start + tl.arange(0, BD).to(tl.int64)
        x = tl.load(X + token * stride_t + d * stride_d, mask=d < D, other=0.0)
        tl.store(OUT + row * D + d, x.to(tl.float32) * weight, mask=d < D)


def capacity_dispatch(x, expert_ids, gates, num_experts, capacity):
    """Give each routing choice the next free slot of its expert, and copy the weighted token there.

    x: (T, D) float32 or float16. expert_ids: (T, topk) int32 or int64 in [-1, num_experts);
    -1 is no choice, and a token may name an expert twice. gates: (T, topk) float32 in [1e-6, 1].

    All first choices are served in token order, then all second choices, and so on. A choice
    whose expert is full is dropped. A kept choice's weight is its gate over the sum of
    that token's kept gates. Returns
      buffers: (num_experts, capacity, D) in x's dtype, weight * x[t], zero in unused slots;
      slots: (T, topk) int32, the slot of each kept choice and -1 otherwise;
      load: (num_experts,) int32, the number of slots used.
    """
    tokens, dim = x.shape
    topk = expert_ids.shape[1]
    assert expert_ids.shape == gates.shape == (tokens, topk) and gates.dtype == torch.float32
    assert 1 <= tokens <= 2**24 and 1 <= topk <= 16 and dim >= 1
    assert num_experts >= 1 and capacity >= 1
    expert_ids, gates = expert_ids.contiguous(), gates.contiguous()
    slots = torch.full((tokens, topk), -1, dtype=torch.int32, device=x.device)
    load = torch.empty(num_experts, dtype=torch.int32, device=x.device)
    buffers = x.new_zeros((num_experts, capacity, dim))
    _assign[(num_experts,)](expert_ids, slots, load, tokens, topk, capacity, 64)
    block_k = triton.next_power_of_2(topk)
    _scatter[(tokens * topk,)](x, expert_ids, gates, slots, buffers, dim, topk, capacity, *x.stride(), block_k, 128)
    return buffers, slots, load
