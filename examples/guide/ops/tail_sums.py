"""An operator that needs a spec: its source doesn't say which values `lengths` may hold."""

import torch
import triton
import triton.language as tl


@triton.jit
def tail_sums_kernel(x_ptr, lengths_ptr, out_ptr, n, BLOCK: tl.constexpr):
    which = tl.program_id(0).to(tl.int64)
    length = tl.load(lengths_ptr + which)
    total = tl.zeros((BLOCK,), dtype=tl.float32)
    for first in range(n - length, n, BLOCK):
        i = first + tl.arange(0, BLOCK)
        total += tl.load(x_ptr + i, mask=i < n, other=0.0)
    tl.store(out_ptr + which, tl.sum(total))


def tail_sums(x, lengths):
    """For each length, the sum of that many elements at the end of x."""
    assert x.dim() == lengths.dim() == 1 and x.dtype == torch.float32
    x, lengths = x.contiguous(), lengths.contiguous()
    out = torch.empty(len(lengths), dtype=x.dtype, device=x.device)
    tail_sums_kernel[(len(lengths),)](x, lengths, out, len(x), BLOCK=64)
    return out


def tail_sums_reference(x, lengths):
    return torch.stack([x[len(x) - length :].sum() for length in lengths.tolist()])
