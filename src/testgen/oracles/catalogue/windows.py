"""Pooling and resampling, over the last axes of (batch, channels, ...)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from testgen.oracles.entries import entry


@entry(like="pool1d", stride=(None, 1))
def max_pool2d(
    x: Tensor, kernel_size: int, stride: int | None = None, padding: int = 0
) -> Tensor:
    """PyTorch's own max_pool2d."""
    return F.max_pool2d(x.float(), kernel_size, stride, padding).to(x.dtype)


@entry(
    "{average,mean}_pool2d",
    like="pool1d",
    stride=(None, 1),
    count_include_pad=(True, False),
)
def avg_pool2d(
    x: Tensor,
    kernel_size: int,
    stride: int | None = None,
    padding: int = 0,
    count_include_pad: bool = True,
) -> Tensor:
    """PyTorch's own avg_pool2d."""
    y = F.avg_pool2d(x.float(), kernel_size, stride, padding, False, count_include_pad)
    return y.to(x.dtype)


@entry("global_{avg,average,mean}_{pool,pool2d,pooling}", keepdim=(False, True))
def global_avg_pool(x: Tensor, keepdim: bool = False) -> Tensor:
    """The mean of each channel of (batch, channels, height, width)."""
    assert x.dim() == 4
    return x.float().mean((2, 3), keepdim).to(x.dtype)


@entry("depth_to_space", hint=True)
def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    """Channels moved into squares of neighbouring pixels."""
    assert x.dim() == 4 and x.shape[1] % (factor * factor) == 0
    return F.pixel_shuffle(x, factor)


@entry("upsample_nearest{,2d} nearest_upsample{,2d}", factor=(2,), hint=True)
def upsample_nearest(x: Tensor, factor: int = 2) -> Tensor:
    """Each pixel, as a square of its copies."""
    assert x.dim() == 4
    return x.repeat_interleave(factor, -1).repeat_interleave(factor, -2)


@entry("difference", dim=(-1, 0), hint=True)
def diff(x: Tensor, dim: int = -1) -> Tensor:
    """Each element less the one before it."""
    assert x.shape[dim] > 1
    return torch.diff(x, dim=dim)
