"""A definition's random inputs. SOL-ExecBench gives some of them a range by their names, and FlashInfer doesn't."""

import math
import re

import torch

from testgen.model.definition import KernelDefinition, Operand
from testgen.model.findings import Code, FindingError

_DECAYS = {"A": (-1.0, -0.001), "A_log": (-5.0, -1.0), "A_cumsum": (-0.1, 0.0), "g": (-5.0, 0.0)}
_NORM = re.compile(r"(norm|.*norm\d*)_(weight|bias)")
_POSITIVE = re.compile(r"(.*_)?(rstd|std|var)\d*|(.*_)?variance|variance\d+")
_WEIGHT = re.compile(r"(weight|.*_(weights?|projs?|weight_matrix))\d*")
_ROTATION = re.compile(r"(cos|sin)(_cached)?|rope_(cos|sin)")
_BINARY_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
_BINARY_WORDS = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")
_DISTRIBUTIONS = ("attn_weights", "attention_weights", "routing_weights")


def dtype_of(operand: Operand) -> torch.dtype:
    dtype = getattr(torch, operand.dtype, None)
    if not isinstance(dtype, torch.dtype) or operand.dtype.startswith("float4"):
        raise FindingError(Code.DTYPE_UNSUPPORTED, f"{operand.name} is in {operand.dtype}, which testgen can't draw")
    return dtype


def drawn(operand: Operand, shape: list[int], definition: KernelDefinition, *, is_large: bool) -> torch.Tensor:
    dtype = dtype_of(operand)
    if not dtype.is_floating_point:
        low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (-1024, 1024))
        return torch.randint(low, high, shape).to(dtype)
    values = torch.randn(shape)
    if dtype.itemsize == 1:
        values = values.clamp(-2, 2)
    elif definition.is_sampling and operand.name == "probs":
        values = values.softmax(-1)
    elif shape and not definition.is_flashinfer and (ranged := _by_name(operand, values, dtype)) is not None:
        values = ranged
    elif is_large and shape:
        values = 100 * values
    return values.to(dtype)


def _by_name(operand: Operand, normal: torch.Tensor, dtype: torch.dtype) -> torch.Tensor | None:
    name, words, shape = operand.name, operand.description.lower(), normal.shape
    if found := _NORM.fullmatch(name):
        return torch.full(shape, float(found[2] == "weight"))
    is_causal = name in ("attention_mask", "causal_mask") or ("attention mask" in words and "causal" in words)
    if is_causal and len(shape) > 1 and shape[-1] == shape[-2]:
        return torch.full(shape, torch.finfo(dtype).min, dtype=dtype).triu(1)
    if name in _BINARY_MASKS or (name.endswith("_mask") and any(each in words for each in _BINARY_WORDS)):
        return (normal > 0).float()
    if _ROTATION.fullmatch(name):
        angles = normal.clamp(-math.pi, math.pi)
        return angles.cos() if "cos" in name else angles.sin()
    if _POSITIVE.fullmatch(name):
        return normal.abs() + 0.1
    if name in _DECAYS:
        low, high = _DECAYS[name]
        decay = low + (high - low) * torch.rand(shape)
        return decay.cumsum(-1) if name == "A_cumsum" else decay
    if name in _DISTRIBUTIONS or ("softmax" in words and "output" in words):
        return normal.softmax(-1)
    if len(shape) > 1 and _WEIGHT.fullmatch(name):
        return normal / math.sqrt(shape[-1])
    return None
