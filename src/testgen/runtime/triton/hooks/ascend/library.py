"""Ascend's libdevice, made of CUDA's, which takes no half precision."""

from typing import Any

import triton.language as tl
from triton.language.extra.cuda import libdevice

from testgen.runtime.triton.hooks.ascend.builtins import builtin


def functions() -> dict[str, Any]:
    known = {"reciprocal": _reciprocal, "relu": _relu, "gamma": libdevice.tgamma} | vars(libdevice) | vars(tl.math)
    known["isfinited"] = libdevice.finitef
    return {name: _in_float32(function) for name, function in known.items() if tl.core.is_builtin(function)}


def _in_float32(function: Any) -> Any:
    def widened(*args: Any, _semantic: Any = None) -> Any:
        tensors = [_semantic.to_tensor(arg) for arg in args]
        first = tensors[0].dtype
        if first.is_floating() and function is libdevice.pow:  # Ascend's takes an exponent of any type
            tensors[1] = _semantic.cast(tensors[1], first)
        is_half = [tensor.dtype.is_fp16() or tensor.dtype.is_bf16() for tensor in tensors]
        wide = [_semantic.cast(x, tl.float32) if half else x for x, half in zip(tensors, is_half, strict=True)]
        result = function(*wide, _semantic=_semantic)
        return _semantic.cast(result, first) if is_half[0] and result.dtype.is_floating() else result

    return builtin(widened)


@builtin
def _reciprocal(x: Any, _semantic: Any = None) -> Any:
    return x.__rtruediv__(1.0, _semantic=_semantic)


@builtin
def _relu(x: Any, _semantic: Any = None) -> Any:
    return tl.maximum(x, 0, tl.PropagateNan.ALL, _semantic=_semantic)
