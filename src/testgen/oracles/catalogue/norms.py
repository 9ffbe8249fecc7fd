"""Normalisations. A weight has one value for each column, or for each channel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from testgen.oracles.entries import entry


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        y = y * weight.float()
    return y if bias is None else y + bias.float()


def _standardised(x: Tensor, eps: float) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps)


def _unit_rms(x: Tensor, eps: float) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


@entry("layer_normali{z,s}ation native_layer_norm", eps=(1e-5, 1e-6, 0.0))
def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Zero mean and unit variance over the last axis, then weight and bias."""
    return _affine(_standardised(x.float(), eps), weight, bias).to(x.dtype)


@entry("rms_layer_norm rms_normali{z,s}ation", eps=(1e-6, 1e-5, 0.0))
def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-6,
) -> Tensor:
    """x over its root mean square along the last axis, then weight and bias."""
    return _affine(_unit_rms(x.float(), eps), weight, bias).to(x.dtype)


@entry("rms_{,layer_}norm", eps=(1e-6, 1e-5))
def offset_rms_norm(
    x: Tensor, weight: Tensor, offset: float, eps: float = 1e-6
) -> Tensor:
    """RMS norm whose gain is offset + weight."""
    return (_unit_rms(x.float(), eps) * (offset + weight.float())).to(x.dtype)


@entry("rms_norm_gemma zero_centered_rms_norm", eps=(1e-6, 1e-5))
def gemma_rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """RMS norm whose gain is 1 + weight."""
    return (_unit_rms(x.float(), eps) * (1 + weight.float())).to(x.dtype)


@entry(
    "{residual,skip,add_residual}_rms_norm rms_norm{,_residual}",
    eps=(1e-6, 1e-5),
    needs="eps weight",
    hint=True,
)
def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6
) -> Tensor:
    """RMS norm of x + residual."""
    total = x.float() + residual.float()
    return (_unit_rms(total, eps) * weight.float()).to(x.dtype)


@entry("{add,residual,skip}_rms_norm", eps=(1e-6, 1e-5), sum_first=(False, True))
def add_rms_norm_and_sum(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    sum_first: bool = False,
) -> tuple[Tensor, Tensor]:
    """RMS norm of x + residual, and that sum."""
    total = x.float() + residual.float()
    y = (_unit_rms(total, eps) * weight.float()).to(x.dtype)
    return (total.to(x.dtype), y) if sum_first else (y, total.to(x.dtype))


@entry("{residual,skip,add_residual}_layer_norm", eps=(1e-5, 1e-6), hint=True)
def add_layer_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Layer norm of x + residual."""
    total = x.float() + residual.float()
    return _affine(_standardised(total, eps), weight, bias).to(x.dtype)


@entry(eps=(1e-5, 1e-6), needs="eps")
def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Layer norm within each group of the channels of (batch, channels, ...)."""
    assert x.dim() >= 2 and x.shape[1] % groups == 0
    assert weight is None or weight.shape == (x.shape[1],)
    assert bias is None or bias.shape == (x.shape[1],)
    y = _standardised(x.float().reshape(x.shape[0], groups, -1), eps)
    channels_last = y.reshape(x.shape).movedim(1, -1)
    return _affine(channels_last, weight, bias).movedim(-1, 1).to(x.dtype)


@entry("instance_norm{1,2,3}d", eps=(1e-5, 1e-6), hint=True)
def instance_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Layer norm within each channel of (batch, channels, ...)."""
    assert x.dim() >= 3
    y = _standardised(x.float().flatten(2), eps).reshape(x.shape)
    return _affine(y.movedim(1, -1), weight, bias).movedim(-1, 1).to(x.dtype)


@entry("batch_norm{1,2,3}d", eps=(1e-5, 1e-6), hint=True)
def batch_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Each channel of (batch, channels, ...), by the statistics of this batch."""
    assert x.dim() >= 2
    channels = x.float().movedim(1, 0)
    y = _standardised(channels.flatten(1), eps).reshape(channels.shape)
    return _affine(y.movedim(0, -1), weight, bias).movedim(-1, 1).to(x.dtype)


@entry("batch_norm{,1d,2d,3d} batch_norm_eval", eps=(1e-5, 1e-6), needs="eps")
def batch_norm_inference(
    x: Tensor,
    mean: Tensor,
    var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Each channel of (batch, channels, ...), by the statistics given."""
    assert x.dim() >= 2
    deviation = torch.sqrt(torch.sqrt(var.float()).square() + eps)  # var is positive
    y = (x.float().movedim(1, -1) - mean.float()) / deviation
    return _affine(y, weight, bias).movedim(-1, 1).to(x.dtype)


@entry(
    "l2_{norm,normalise,normalization}",
    eps=(1e-6, 1e-12, 0.0),
    dim=(-1,),
    eps_at=("root", "floor", "sum"),
)
def l2_normalize(
    x: Tensor, dim: int = -1, eps: float = 1e-6, eps_at: str = "root"
) -> Tensor:
    """x over its length; eps goes under the root, is a floor, or is added after."""
    squares = x.float().square().sum(dim, keepdim=True)
    if eps_at == "root":
        return (x.float() * torch.rsqrt(squares + eps)).to(x.dtype)
    length: Tensor = torch.linalg.vector_norm(x.float(), dim=dim, keepdim=True)
    length = length.clamp_min(eps) if eps_at == "floor" else length + eps
    return (x.float() / length).to(x.dtype)


@entry("normalise", hint=True, dim=(-1, 1), eps=(1e-12,))
def normalize(x: Tensor, p: float = 2.0, dim: int = -1, eps: float = 1e-12) -> Tensor:
    """x over its p-norm along one axis."""
    return F.normalize(x.float(), p, dim, eps).to(x.dtype)
