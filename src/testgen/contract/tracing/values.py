"""What an expression can stand for while tracing, besides plain Python values and symbolic sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import libcst as cst

from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Size
from testgen.source.modules import Definition

Value = Any


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN = _Unknown()

DTYPE_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "long": "int64", "int": "int32"}
DTYPE_ALIASES |= {"float8_e4m3": "float8_e4m3fn"}  # TileLang's
DTYPE_BYTES = {
    **dict.fromkeys(("bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2"), 1),
    **dict.fromkeys(("float16", "bfloat16", "int16"), 2),
    **dict.fromkeys(("float32", "int32", "uint32"), 4),
    **dict.fromkeys(("float64", "int64", "uint64"), 8),
}
HALVES = ("float16", "bfloat16")


@dataclass(frozen=True)
class DType:
    name: str
    library: str = "torch"  # torch.float16 != tl.float16
    follows_input: bool = field(default=False, compare=False)  # came from an argument, not from a literal

    @property
    def is_float(self) -> bool:
        return "float" in self.name


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple[Size, ...] | None = None
    dtype: DType | None = None
    owner: str | None = None  # the argument whose values these are
    copied: bool = False  # so writing here leaves the owner alone
    order: tuple[int, ...] | None = None  # the axes from slowest to fastest in memory, if not as listed
    sliced: bool = False  # so its shape no longer says how the owner lies in memory
    rank_of: frozenset[str] = frozenset()  # the arguments whose rank decides this one's

    @property
    def memory_shape(self) -> tuple[Size, ...] | None:
        if self.shape is None or self.sliced:
            return None
        return tuple(self.shape[axis] for axis in self.order or range(len(self.shape)))

    def strides(self) -> tuple[Value, ...] | None:
        if self.shape is None:
            return None
        if (memory := self.memory_shape) is None:
            return (UNKNOWN,) * len(self.shape)
        steps = [symbols.product(memory[axis + 1 :]) for axis in range(len(memory))]
        marked = [symbols.atom("stride", f"stride({s})", s) if isinstance(s, symbols.Sym) else s for s in steps]
        return tuple(marked[self.order.index(axis) if self.order else axis] for axis in range(len(memory)))

    def fresh(self, shape: Sequence[Size] | None) -> Tensor:
        """The result of a computation on this tensor."""
        return Tensor(None if shape is None else tuple(shape), self.dtype, rank_of=self.rank_of)

    def packed(self) -> Tensor:
        return replace(self, order=None, sliced=False, copied=True) if self.order or self.sliced else self


@dataclass(frozen=True)
class Data:
    """Numbers inside a kernel."""

    raw: bool = False  # still in the dtype that the inputs came in
    source: str | None = None  # the argument they were loaded from, if they could still be its indices
    shifted: bool = False  # something has been done to them since the load

    @property
    def untouched(self) -> str | None:
        return None if self.shifted else self.source


@dataclass(frozen=True)
class Library:
    name: str


@dataclass(eq=False)
class TracedFrame:
    scope: Definition
    variables: dict[str, Value]
    parent: TracedFrame | None = None
    fallback: tuple[Size, Size] | None = None  # the last number that was returned on a condition, and the condition


@dataclass(frozen=True, eq=False)
class TracedFunction:
    scope: Definition
    node: cst.FunctionDef | cst.Lambda
    closure: TracedFrame | None = None

    @property
    def decorators(self) -> Sequence[cst.Decorator]:
        return self.node.decorators if isinstance(self.node, cst.FunctionDef) else ()


@dataclass(frozen=True, eq=False)
class Partial:
    callee: Value
    args: tuple[Value, ...] = ()
    kwargs: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Method:
    receiver: Value
    name: str


@dataclass(frozen=True, eq=False)
class Launcher:
    kernel: TracedFunction
    grid: Value


@dataclass(eq=False)
class Instance:
    """`self`, `ctx`, a triton.Config."""

    cls: Definition | None = None
    attributes: dict[str, Value] = field(default_factory=dict)
    open_as: str | None = None  # the argument that it is, if its attributes are learned from their use


class OpenDict(dict[Value, Value]):
    """An argument whose keys are learned from their use."""

    open_as: str


class TracedRecord(tuple[Value, ...]):
    """A named tuple."""

    instance: Instance


@dataclass(frozen=True)
class EnumMember:
    cls: Definition
    name: str
    value: Value = field(compare=False)
    is_plain: bool = field(compare=False)  # its class derives from int or str, so it equals its value


@dataclass(frozen=True)
class OpenRange:
    """A range whose ends aren't known numbers."""

    start: Value
    stop: Value
    step: Value

    @classmethod
    def of(cls, *args: Value) -> OpenRange:
        """From the arguments of `range`."""
        if len(args) == 1:
            return cls(0, args[0], 1)
        return cls(args[0], args[1], args[2] if len(args) > 2 else 1)


def is_sizes(values: object) -> bool:
    return isinstance(values, tuple | list) and all(isinstance(item, int | symbols.Sym) for item in values)


def holds_tensor(arguments: Sequence[Value]) -> bool:
    """Whether one of them is a tensor, or a list with a tensor in it."""
    listed = [item for argument in arguments if isinstance(argument, tuple | list) for item in argument]
    return any(isinstance(item, Tensor) for item in (*arguments, *listed))


def leaves(value: Value) -> list[Value]:
    """The items of nested tuples, lists and dicts."""
    if isinstance(value, tuple | list | dict):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]
