"""Lets blocks have any length, as they may on Ascend. Triton checks for powers of two in Python, and again in MLIR."""

import re
from collections.abc import Callable
from typing import Any

import triton.language as tl
from triton._C.libtriton import ir

from testgen.runtime.triton.hooks import replace

_SHAPE = re.compile(r"tensor<((?:\d+x)+)")
_verifiers: list[Callable[[Any], bool]] = []  # Triton's own for a module, once it is put off


def allow_any() -> None:
    from triton import _utils
    from triton.language.semantic import TritonSemantic

    def arange(semantic: Any, start: Any, end: Any, **options: Any) -> Any:
        if not (type(start) is type(end) is int and 0 <= start < end < 2**31):
            return stock(semantic, start, end, **options)
        kind = tl.block_type(tl.int32, [end - start])
        return tl.tensor(semantic.builder.create_make_range(kind.to_ir(semantic.builder), start, end), kind)

    stock = replace(TritonSemantic, "arange", arange)
    replace(_utils, "is_power_of_two", lambda length: length > 0)
    name = "verify_with_diagnostics" if hasattr(ir.module, "verify_with_diagnostics") else "verify"
    _verifiers.append(replace(ir.module, name, lambda module: True))
    replace(ir.OpState, "verify", lambda operation: True)


def is_beyond_mlir(module: Any) -> bool:
    """Whether MLIR would refuse the module for its block sizes. Any other is verified as usual."""
    if not _verifiers:
        return False
    lengths = {int(length) for shape in set(_SHAPE.findall(module.str())) for length in shape.split("x")[:-1]}
    if any(length & (length - 1) for length in lengths):
        return True
    if not _verifiers[0](module):
        raise RuntimeError("error encountered during parsing")
    return False
