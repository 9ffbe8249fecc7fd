"""A reading is one concrete way to call the operator: what each parameter is, with only the sizes left open."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Atom, Size
from testgen.contract.tracing.values import UNKNOWN, DType, Tensor, Value
from testgen.model.containers import ValueForm
from testgen.model.contract import Argument, BuiltArgument, SizeArgument, TensorArgument


class ParameterKind(Enum):
    UNDECIDED = auto()
    NUMBER = auto()  # a scalar; not yet known whether it is a size
    TENSOR = auto()
    SIZE = auto()
    VALUE = auto()
    LAST_SHAPE = auto()  # torch's `normalized_shape`: a tuple of the first tensor's last size
    OBJECT = auto()  # something that we can't make
    BUILT = auto()  # the spec's builder makes it, and we don't know its shape or value


@dataclass(frozen=True)
class Given:
    kind: ParameterKind
    value: Value = None
    shape: tuple[Size, ...] = ()
    dtype: str | None = None  # None follows the reading
    role: str = ""  # index, mask or integer, where a kernel uses a tensor so
    chosen: bool = False  # the value is our choice, not the operator's default
    guessed: bool = False
    pinned: bool = False  # the spec states it
    example: Value = None  # the shape or the integer that the file's own code passes
    form: ValueForm | None = None  # what the value stands for
    documented: tuple[Size, ...] | None = field(default=None, compare=False)  # the shape that the docstring gives

    def as_documented(self, shape: tuple[Size, ...]) -> Given:
        return replace(self, kind=ParameterKind.TENSOR, shape=shape, documented=shape)


def is_literal(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(type(item) in (int, float) and is_literal(item) for item in value)
    return value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))


def open_shape(name: str, rank: int) -> tuple[Size, ...]:
    return tuple(symbols.atom("dim", f"{name}.{axis}") for axis in range(rank))


def new_tensor(name: str, rank: int = 2, dtype: str | None = None) -> Given:
    return Given(ParameterKind.TENSOR, shape=open_shape(name, rank), dtype=dtype)


def stated(argument: Argument) -> Given:
    if isinstance(argument, TensorArgument):
        shape = tuple(map(symbols.from_expression, argument.shape))
        return Given(ParameterKind.TENSOR, shape=shape, dtype=argument.dtype, pinned=True)
    if isinstance(argument, BuiltArgument):
        value = Tensor(owner=argument.name) if argument.is_tensor else UNKNOWN
        return Given(ParameterKind.BUILT, value, pinned=True)
    if isinstance(argument, SizeArgument):
        size = argument.size
        if isinstance(size, str):
            return Given(ParameterKind.SIZE, symbols.from_expression(size), pinned=True)
        return Given(ParameterKind.VALUE, tuple(map(symbols.from_expression, size)), pinned=True)
    return Given(ParameterKind.VALUE, argument.value, pinned=True, form=argument.form)


@dataclass(frozen=True)
class Reading:
    given: Mapping[str, Given]
    dtype: str = "float32"

    @property
    def shapes(self) -> dict[str, tuple[Size, ...]]:
        return {name: given.shape for name, given in self.given.items() if given.kind is ParameterKind.TENSOR}

    @property
    def writable(self) -> list[str]:
        """The arguments that are tensors, or may be."""
        kinds = ParameterKind.TENSOR, ParameterKind.BUILT
        return [name for name, given in self.given.items() if given.kind in kinds]

    @property
    def dimensions(self) -> list[Atom]:
        """In the order in which the arguments bring them up."""
        sizes = [size for shape in self.shapes.values() for size in shape]
        sizes += [given.value for given in self.given.values() if given.kind is ParameterKind.SIZE]
        return list(dict.fromkeys(item for size in sizes for item in symbols.unknowns(size)))

    @property
    def is_stated(self) -> bool:
        """Every argument is as the spec says, or at the operator's default."""
        return all(g.pinned or (g.kind is ParameterKind.VALUE and not g.chosen) for g in self.given.values())

    def keeps_pins(self, original: Reading) -> bool:
        return all(self.given[name] == given for name, given in original.given.items() if given.pinned)

    def with_given(self, name: str, given: Given) -> Reading:
        return replace(self, given={**self.given, name: given})

    def changed(self, name: str, **changes: Value) -> Reading:
        return self.with_given(name, replace(self.given[name], **changes))

    def bound(self, dimension: Atom, size: Size) -> Reading:
        """The same reading, with one dimension expressed through others."""

        def rewritten(given: Given) -> Given:
            shape = tuple(symbols.substitute(item, {dimension: size}) for item in given.shape)
            value = (
                symbols.substitute(given.value, {dimension: size}) if given.kind is ParameterKind.SIZE else given.value
            )
            return replace(given, shape=shape, value=value)

        return replace(self, given={name: rewritten(given) for name, given in self.given.items()})

    def arguments(self) -> dict[str, Value]:
        return {name: self._argument(name, given) for name, given in self.given.items()}

    def _argument(self, name: str, given: Given) -> Value:
        match given.kind:
            case ParameterKind.TENSOR:
                dtype = DType(given.dtype or self.dtype, follows_input=given.dtype is None)
                return Tensor(given.shape, dtype, owner=name, rank_of=frozenset([name]))
            case ParameterKind.UNDECIDED | ParameterKind.NUMBER:
                return symbols.atom("parameter" if given.kind is ParameterKind.UNDECIDED else "number", name)
            case ParameterKind.LAST_SHAPE:
                return next(iter(self.shapes.values()), ())[-1:]
            case ParameterKind.OBJECT:
                return UNKNOWN
        return given.value
