import torch
import triton
import triton.language as tl
from settings import Affine, Config, Mode


@triton.jit
def mix_kernel(x_ptr, w_ptr, b_ptr, out_ptr, gain, N, SUBTRACT: tl.constexpr, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * N + i, mask=i < N).to(tl.float32)
    w = tl.load(w_ptr + i, mask=i < N).to(tl.float32)
    b = tl.load(b_ptr + i, mask=i < N).to(tl.float32)
    y = x * w - b if SUBTRACT else x * w + b
    tl.store(out_ptr + row * N + i, gain * y, mask=i < N)


def mix(x: torch.Tensor, config: Config, out_dtype: torch.dtype):
    assert isinstance(config, Config) and isinstance(config.affine, Affine)
    if config.mode not in (Mode.ADD, Mode.SUBTRACT):
        raise ValueError("unknown mode")
    M, N = x.shape
    weight, bias = config.affine
    out = torch.empty((M, N), dtype=out_dtype, device=x.device)
    tensors = x.contiguous(), weight.contiguous(), bias.contiguous()
    mix_kernel[(M, triton.cdiv(N, 64))](*tensors, out, config.half_gain, N, config.mode is Mode.SUBTRACT, BLOCK=64)
    return out


def mix_reference(x, config, out_dtype):
    sign = -1 if config.mode is Mode.SUBTRACT else 1
    y = x.float() * config.affine.weight.float() + sign * config.affine.bias.float()
    return (config.half_gain * y).to(out_dtype)
