"""Backward passes that are operators of their own.

They take the forward pass's input or else its output, and no name tells which.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from testgen.oracles.entries import entry


@entry("relu_{backward,bwd,grad}", like="silu:swish sigmoid tanh", hint=True, swap=True)
def backward_relu(grad: Tensor, x: Tensor) -> Tensor:
    """The gradient of relu's input x."""
    assert grad.shape == x.shape
    result: Tensor = torch.func.vjp(F.relu, x.float())[1](grad.float())[0]
    return result.to(x.dtype)


@entry("gelu_{backward,bwd,grad}", hint=True, swap=True, approximate=("none", "tanh"))
def backward_gelu(
    grad: Tensor, x: Tensor, approximate: Literal["none", "tanh"] = "none"
) -> Tensor:
    """The gradient of gelu's input x."""
    assert grad.shape == x.shape
    back = torch.func.vjp(lambda t: F.gelu(t, approximate=approximate), x.float())[1]
    result: Tensor = back(grad.float())[0]
    return result.to(x.dtype)


@entry("l2_{norm,normalize}_{backward,bwd}", hint=True, swap=True, eps=(1e-6,))
def backward_l2_norm(grad: Tensor, x: Tensor, eps: float = 1e-6) -> Tensor:
    """The gradient of x in x / sqrt(sum(x * x) + eps), along the last axis."""
    assert grad.shape == x.shape
    inverse = torch.rsqrt(x.float().square().sum(-1, keepdim=True) + eps)
    y = x.float() * inverse
    along = (grad.float() * y).sum(-1, keepdim=True)
    return ((grad.float() - y * along) * inverse).to(x.dtype)


@entry("softmax_bwd", hint=True, swap=True)
def softmax_backward(grad: Tensor, y: Tensor, dim: int = -1) -> Tensor:
    """The gradient of softmax's input, from its output and that of its output."""
    weighted = grad.float() * y.float()
    return (weighted - y.float() * weighted.sum(dim, keepdim=True)).to(y.dtype)


@entry("log_softmax_bwd", hint=True, swap=True)
def log_softmax_backward(grad: Tensor, y: Tensor, dim: int = -1) -> Tensor:
    """The gradient of log_softmax's input, from its output and that of its output."""
    total = grad.float().sum(dim, keepdim=True)
    return (grad.float() - y.float().exp() * total).to(y.dtype)


@entry("embedding_{bwd,grad,dense_backward}")
def embedding_backward(grad: Tensor, index: Tensor, num_embeddings: int) -> Tensor:
    """The gradient of the table: a sum over the places that use each row."""
    assert index.shape == grad.shape[:-1]
    table = grad.float().new_zeros(num_embeddings, grad.shape[-1])
    rows = grad.float().reshape(-1, grad.shape[-1])
    return torch.index_add(table, 0, index.flatten().long(), rows).to(grad.dtype)
