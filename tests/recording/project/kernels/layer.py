import torch
import triton
import triton.language as tl


@triton.jit
def _bend(x, w, out, n, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, mask=i < n)
    tl.store(out + i, value * value * tl.load(w + i % width, mask=i < n), mask=i < n)


class _Bend(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        x, w = x.contiguous(), w.contiguous()
        ctx.save_for_backward(x, w)
        out = torch.empty_like(x)
        _bend[(triton.cdiv(x.numel(), 64),)](x, w, out, x.numel(), x.shape[-1], 64)
        return out

    @staticmethod
    def backward(ctx, upstream):
        x, w = ctx.saved_tensors
        return 2 * x * w * upstream, (x * x * upstream).sum(0)


class Bend(torch.nn.Module):
    def __init__(self, width, shift):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))
        self.shift = shift

    def forward(self, x):
        return _Bend.apply(x, self.weight) + self.shift
