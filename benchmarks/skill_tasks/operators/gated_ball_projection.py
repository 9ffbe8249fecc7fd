"""Gate each row and project it onto a ball, with a fused backward pass."""

import torch
import triton
import triton.language as tl


@triton.jit
def _forward(X, G, Y, NORM, D, stride_x, stride_g, radius, BD: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    d = tl.arange(0, BD)
    x = tl.load(X + row * stride_x + d, mask=d < D, other=0.0).to(tl.float32)
    g = tl.load(G + row * stride_g + d, mask=d < D, other=0.0).to(tl.float32)
    u = x * tl.sigmoid(g)
    norm = tl.sqrt(tl.sum(u * u, 0))
    tl.store(NORM + row, norm)
    tl.store(Y + row * D + d, u * (radius / tl.maximum(norm, radius)), mask=d < D)


@triton.jit
def _backward(X, G, NORM, DY, DX, DG, D, stride_x, stride_g, stride_dy, radius, BD: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    d = tl.arange(0, BD)
    x = tl.load(X + row * stride_x + d, mask=d < D, other=0.0).to(tl.float32)
    g = tl.load(G + row * stride_g + d, mask=d < D, other=0.0).to(tl.float32)
    dy = tl.load(DY + row * stride_dy + d, mask=d < D, other=0.0).to(tl.float32)
    norm = tl.load(NORM + row)
    gate = tl.sigmoid(g)
    inverse = 1.0 / tl.maximum(norm, radius)
    unit = x * gate * inverse
    along = tl.where(norm > radius, tl.sum(dy * unit, 0), 0.0)
    du = (dy - along * unit) * (radius * inverse)
    tl.store(DX + row * D + d, du * gate, mask=d < D)
    tl.store(DG + row * D + d, du * x * gate * (1.0 - gate), mask=d < D)


def _rows(t):
    t = t.reshape(-1, t.shape[-1])
    return t if t.stride(1) == 1 else t.contiguous()


class _Projection(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gate, radius):
        y = x.new_empty(x.shape)
        x, gate = _rows(x), _rows(gate)
        rows, dim = x.shape
        norm = torch.empty(rows, dtype=torch.float32, device=x.device)
        ctx.radius, ctx.block = radius, triton.next_power_of_2(dim)
        _forward[(rows,)](x, gate, y, norm, dim, x.stride(0), gate.stride(0), radius, ctx.block)
        ctx.save_for_backward(x, gate, norm)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, gate, norm = ctx.saved_tensors
        rows, dim = x.shape
        dx, dg = x.new_empty(dy.shape), gate.new_empty(dy.shape)
        dy = dy.reshape(rows, dim)
        strides = (x.stride(0), gate.stride(0), dy.stride(0))
        _backward[(rows,)](x, gate, norm, dy, dx, dg, dim, *strides, ctx.radius, ctx.block)
        return dx, dg, None


def gated_ball_projection(x, gate, radius=1.0):
    """Return u * radius / max(|u|, radius), with u = x * sigmoid(gate) and |u| its last-axis 2-norm.

    x, gate: (..., D), non-empty, of any layout, both float32 or both float16.
    The result has x's shape and dtype, and is once differentiable in x and gate.
    """
    assert x.shape == gate.shape and x.dtype == gate.dtype
    assert 1 <= x.shape[-1] <= 8192 and radius > 0
    return _Projection.apply(x, gate, float(radius))
