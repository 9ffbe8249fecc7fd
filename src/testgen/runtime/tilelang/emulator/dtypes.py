"""TileLang's element types. Unlike Triton's IR, its IR tells signed from unsigned."""

import numpy as np

from testgen.model.findings import Code
from testgen.model.location import Location
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.libdevice import saturate
from testgen.runtime.machine.numbers import Array, Format, Function, format_of
from testgen.runtime.tilelang.emulator.nibbles import FLOAT4
from testgen.runtime.tilelang.emulator.widening import EPSILONS, is_wide

_FORMATS = {
    "bool": format_of("i1"),
    **{f"int{bits}": format_of(f"i{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": Format(f"i{bits}", getattr(np, f"uint{bits}")) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": format_of(f"f{bits}") for bits in (16, 32, 64)},
    "custom[tfloat32]": format_of("f32"),  # stored as float32, and narrowed only by `T.gemm`
    "bfloat16": format_of("bf16"),
    "float8_e4m3": format_of("f8E4M3FN"),
    "float8_e4m3fn": format_of("f8E4M3FN"),
    "float4_e2m1fn": FLOAT4,
    "float8_e5m2": format_of("f8E5M2"),
}


def unsupported(what: str, location: Location | None = None) -> KernelStop:
    return KernelStop(Code.NOT_EMULATED, f"{what} is not emulated", location)


def kind_of(dtype: object) -> Format:
    if str(dtype) not in _FORMATS:
        raise unsupported(f"the type {dtype}")
    return _FORMATS["float64" if is_wide.get() and str(dtype) in EPSILONS else str(dtype)]


def is_float(kind: Format) -> bool:
    return kind.held.kind == "f"


def converter(source: Format, target: Format) -> Function:
    if source is target:
        return lambda value: value  # which keeps a NaN's payload
    if is_float(source) and target.held.kind in "iu":
        wide = target.held if target.size >= 4 else np.dtype(np.int32)  # narrower integers wrap, as C's casts do
        return lambda value: saturate(np.trunc(value), wide).astype(target.held)
    return target.round


def constant(value: float, kind: Format) -> Array:
    exact = np.float64(value) if is_float(kind) else np.uint64(int(value) % 2**64)
    with np.errstate(all="ignore"):
        return kind.round(exact)[()]
