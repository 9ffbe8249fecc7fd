"""blend.py with larger blocks and one multiplication fewer."""

import torch
import triton
import triton.language as tl


@triton.jit
def blend_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    y = tl.load(y_ptr + i, mask=i < n)
    tl.store(out_ptr + i, x + 0.25 * (y - x), mask=i < n)


def blend(x, y):
    """Three parts of x to one part of y."""
    assert x.shape == y.shape and x.dtype == y.dtype == torch.float32
    x, y = x.contiguous(), y.contiguous()
    out = torch.empty_like(x)
    n = x.numel()
    blend_kernel[(triton.cdiv(n, 128),)](x, y, out, n, BLOCK=128)
    return out
