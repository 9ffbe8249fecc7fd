"""Where Triton-Ascend gives Triton's own functions another meaning."""

import inspect
from typing import Any

import triton.language as tl

from testgen.model.findings import Code
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.triton.hooks import replace
from testgen.runtime.triton.hooks.ascend.builtins import builtin, plain


def install() -> None:
    _pad_with_zeros()
    _add_booleans_as_bytes()
    _multiply_exactly()
    _accept_half_precision()
    _round_any_number_up()
    replace(tl, "dot_scaled", _dot_scaled)
    start: Any = replace(tl.range, "__init__", lambda *args, bind_sub_block=None, **kwargs: start(*args, **kwargs))


def _pad_with_zeros() -> None:
    """Masked-off lanes hold zeros, unless the load says `care_padding=False`."""

    def load(
        pointer: Any,
        mask: Any = None,
        other: Any = None,
        *args: Any,
        care_padding: Any = True,
        _semantic: Any = None,
        **kwargs: Any,
    ) -> Any:
        if plain(mask) is not None and plain(other) is None and plain(care_padding):
            other = None if pointer.dtype.scalar.element_ty.is_ptr() else 0
        loaded = stock(pointer, mask, other, *args, _semantic=_semantic, **kwargs)
        loaded.is_loaded_bool = loaded.dtype == tl.int1
        return loaded

    stock = replace(tl, "load", builtin(load))


def _add_booleans_as_bytes() -> None:
    """A loaded boolean stays an int8, so the sum of two doesn't wrap to False."""

    def add(x: Any, y: Any, _semantic: Any = None) -> Any:
        x, y = (_semantic.cast(each, tl.int8) if getattr(each, "is_loaded_bool", False) else each for each in (x, y))
        return stock(x, y, _semantic=_semantic)

    stock = replace(tl.tensor, "__add__", builtin(add))


def _multiply_exactly() -> None:
    """`tl.dot` keeps all of float32 unless it is asked for HF32, which has TF32's mantissa."""

    def dot(*args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        given = inspect.signature(stock).bind(*args, **kwargs).arguments
        precision = plain(given.get("input_precision"))
        allows_tf32 = plain(given.pop("allow_tf32", None))
        if precision == "hf32" or (not precision and allows_tf32):
            precision = "tf32"
        given["input_precision"] = precision or "ieee"
        return stock(**given, _semantic=_semantic)

    stock = replace(tl, "dot", builtin(dot))


def _accept_half_precision() -> None:
    """Each function of `tl.math` keeps the dtypes that it accepts in a closure."""
    for function in vars(tl.math).values():
        while inspect.isfunction(function):
            dtypes = inspect.getclosurevars(function).nonlocals.get("dtypes")
            if isinstance(dtypes, list) and "fp32" in dtypes:
                dtypes += ["fp16", "bf16"]
            function = getattr(function, "__wrapped__", None)


def _round_any_number_up() -> None:
    """`tl.cdiv` takes floats too, and `tl.ceil` integers."""

    def cdiv(x: Any, div: Any, _semantic: Any = None, _generator: Any = None) -> Any:
        x, div = plain(x), plain(div)
        if isinstance(x, int | float) and isinstance(div, int | float):
            return tl.constexpr(int(-(-x // div)))
        a, b = _semantic.to_tensor(x), _semantic.to_tensor(div)
        if a.dtype.is_int() and b.dtype.is_int():
            return _generator.call_JitFunction(stock_cdiv, [x, div], {})
        return _semantic.cast(ceil(_semantic.truediv(a, b), _semantic=_semantic), a.dtype)

    def ceil(x: Any, _semantic: Any = None) -> Any:
        return x if _semantic.to_tensor(x).dtype.is_int() else stock_ceil(x, _semantic=_semantic)

    stock_cdiv = replace(tl, "cdiv", builtin(cdiv))
    stock_ceil = replace(tl, "ceil", builtin(ceil))
    tl.math.ceil, tl.math.cdiv = tl.ceil, tl.cdiv


@builtin
def _dot_scaled(*args: Any, _semantic: Any = None, **kwargs: Any) -> None:
    raise KernelStop(Code.NOT_EMULATED, "Ascend's tl.dot_scaled, whose scales have no bias, is not emulated")


@builtin
def _hint(*args: Any, _semantic: Any = None, **kwargs: Any) -> None:
    """It changes only how the kernel is scheduled."""


HINTS = {"compile_hint": _hint, "multibuffer": _hint, "parallel": tl.range}
