"""An operator with a limit on its sizes that only a run reveals."""

import torch
import triton
import triton.language as tl


@triton.jit
def halve_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, 0.5 * tl.load(x_ptr + i, mask=i < n), mask=i < n)


def halve(x):
    assert x.dim() == 1 and x.dtype == torch.float32
    x = x.contiguous()
    assert x.nbytes % 32 == 0, "the data must fill whole 32-byte lines"
    out = torch.empty_like(x)
    halve_kernel[(triton.cdiv(len(x), 64),)](x, out, len(x), BLOCK=64)
    return out


def halve_reference(x):
    return x / 2
