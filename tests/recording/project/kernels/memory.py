import torch
import triton
import triton.language as tl


@triton.jit
def _step(a, b, c, s0, out, s1, T, N: tl.constexpr, BLOCK: tl.constexpr, HAS_START: tl.constexpr):
    row = tl.program_id(0)
    i = tl.arange(0, BLOCK)
    state = tl.zeros([BLOCK], tl.float32)
    if HAS_START:
        state += tl.load(s0 + row * N + i, mask=i < N, other=0)
    for t in range(T):
        key = tl.load(a + (row * T + t) * N + i, mask=i < N, other=0).to(tl.float32)
        state *= tl.exp(tl.load(c + row * T + t).to(tl.float32))
        seen = tl.sum(state * key)
        state += (tl.load(b + row * T + t).to(tl.float32) - seen) * key
        tl.store(out + row * T + t, seen)
    tl.store(s1 + row * N + i, state, mask=i < N)


def recall(a, b, c, start=None):
    out, last = torch.empty_like(b), a.new_empty(a.shape[0], a.shape[2], dtype=torch.float32)
    a, b, c = a.contiguous(), b.contiguous(), c.contiguous()
    start = None if start is None else start.contiguous()
    out = out.contiguous()
    _step[(a.shape[0],)](
        a, b, c, start, out, last, a.shape[1], a.shape[2], triton.next_power_of_2(a.shape[2]), start is not None
    )
    return out, last
