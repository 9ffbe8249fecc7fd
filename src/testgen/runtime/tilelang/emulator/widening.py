"""Holds every float of a kernel as float64, and notes what the narrow kernel does to its numbers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tvm import tirx

from testgen.model.findings import Code
from testgen.runtime.backend import Arithmetic
from testgen.runtime.machine.faults import KernelStop

EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "custom[tfloat32]": 2.0**-10}
_ON_BITS = re.compile(r"reinterpret|_as_|nextafter|ieee_")
_ROUNDINGS = re.compile(r"floor|ceil|trunc|rint|round|nearbyint")

is_wide = ContextVar("is_wide", default=False)


@contextmanager
def widened(wanted: bool) -> Iterator[None]:
    token = is_wide.set(wanted)
    try:
        yield
    finally:
        is_wide.reset(token)


def arithmetic_of(function: Any) -> Arithmetic:
    """Raises if it needs its floats to be narrow."""
    nodes: list[Any] = []
    tirx.stmt_functor.post_order_visit(function.body, nodes.append)
    accessed = (node.buffer for node in nodes if isinstance(node, tirx.BufferLoad | tirx.BufferStore))
    views: dict[Any, set[str]] = {}
    for buffer in (*function.buffer_map.values(), *accessed):
        views.setdefault(buffer.data, set()).add(_element(buffer))
    calls = [node for node in nodes if isinstance(node, tirx.Call)]
    on_bits = [{_element(each) for each in (call, *call.args)} for call in calls if _ON_BITS.search(_name(call))]
    if any(types & EPSILONS.keys() for types in (*on_bits, *(each for each in views.values() if len(each) > 1))):
        raise KernelStop(Code.NOT_EMULATED, "a kernel works on the bits of its floats")
    types = {_element(node) for node in nodes if isinstance(node, tirx.PrimExpr)}.union(*views.values())
    casts = [(node.value, node) for node in nodes if isinstance(node, tirx.Cast)]
    casts += [(call.args[0].args[0], call.args[1].args[0]) for call in calls if _is_copy(call)]
    return Arithmetic(
        epsilon=max(EPSILONS.get(each, 0.0) for each in types),
        rounds=any(_ROUNDINGS.search(_name(call)) and _element(call) in EPSILONS for call in calls)
        or any(_element(old) in EPSILONS and _element(new) not in (*EPSILONS, "float64") for old, new in casts),
    )


def _element(node: Any) -> str:
    return re.sub(r"x\d+$", "", str(getattr(node, "dtype", "")))


def _name(call: Any) -> str:
    """With that of an external function."""
    own = str(getattr(call.op, "name", ""))
    return f"{own} {call.args[0].value}" if own.endswith("_extern") else own


def _is_copy(call: Any) -> bool:
    return _name(call).endswith("copy") and all(isinstance(each, tirx.Call) for each in list(call.args)[:2])
