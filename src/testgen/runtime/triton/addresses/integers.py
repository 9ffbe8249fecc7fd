"""A kernel's values, both as the compiler's widths give them and as they would be if 32 bits never wrapped."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from testgen.runtime.machine.numbers import Array, Function
from testgen.runtime.triton.emulator import blocks, descriptors, reductions
from testgen.runtime.triton.emulator.ir import Operation, Value
from testgen.runtime.triton.emulator.writer import PURE

_LIMIT = 1 << 31
_WRAPPING: dict[str, tuple[str, Function]] = {
    "arith.addi": ("+", operator.add),
    "arith.subi": ("-", operator.sub),
    "arith.muli": ("*", operator.mul),
    "arith.shli": ("<<", operator.lshift),
}
# A hash ends in one of these, which take the bits as they are. So a wrap before them is meant, unless an access strays.
_MIXING = ("arith.andi", "arith.ori", "arith.xori", "arith.remsi", "arith.remui", "arith.shrui", "tt.mulhiui")
_BY_BITS = (
    *_MIXING,
    "arith.bitcast",
    "math.absi",
    "tt.extern_elementwise",
    "tt.elementwise_inline_asm",
    "tt.histogram",
)
_UNSIGNED = ("arith.divui", "arith.maxui", "arith.minui")
_FIRST_UNSIGNED_PREDICATE = 6
_RESHAPING = ("tt.expand_dims", "tt.trans", "tt.reshape")


@dataclass(frozen=True)
class Wrap:
    op: Operation
    expression: str  # of one lane, as "524288 * 4096"
    exact: int
    excess: float  # of the largest lane, over what 32 bits hold

    @property
    def wrapped(self) -> int:
        return (self.exact + _LIMIT) % (2 * _LIMIT) - _LIMIT


@dataclass(eq=False, slots=True)
class Tracked:
    """A value that isn't known, as one that depends on floats in memory, is None instead."""

    actual: Array
    ideal: Array | None = None  # where it may differ; integers are 64-bit
    wrap: Wrap | None = None  # the first that it came through
    is_bound: bool = False  # a mask, of which unknown data may turn off further lanes

    @property
    def meant(self) -> Array:
        return self.actual if self.ideal is None else self.ideal

    @property
    def differs(self) -> bool:
        return self.ideal is not None and bool(np.any(self.ideal != self.actual))


Step = Callable[..., Tracked | None]


def wide(value: Tracked) -> Array:
    meant = value.meant
    return meant.astype(np.int64) if getattr(meant, "dtype", None) == np.int32 else meant


def first_wrap(values: Sequence[Tracked]) -> Wrap | None:
    wraps = [value for value in values if value.wrap]
    return next((each.wrap for each in wraps if each.ideal is not None), wraps[0].wrap) if wraps else None


def narrowed(op: Operation, exact: Array, earlier: Wrap | None, describe: Callable[[int], str]) -> Tracked:
    """A 32-bit result. `describe` gives the expression of a lane."""
    actual = exact.astype(np.int32)
    changed = actual != exact
    if not changed.any():
        return Tracked(actual, wrap=earlier)
    if earlier is None:
        lane = int(changed.argmax())
        earlier = Wrap(op, describe(lane), int(exact.flat[lane]), float(np.abs(exact).max()) / _LIMIT)
    return Tracked(actual, exact, earlier)


def step_for(op: Operation) -> Step | None:
    """None unless the operation only computes one value."""
    if op.name in blocks.ALIASES:
        return lambda value: value
    if len(op.results) != 1 or op.name.startswith("tt.dot"):
        return None
    if op.name in ("tt.reduce", "tt.scan"):
        return _known(_across_lanes(op))
    if op.name == "tt.make_tensor_descriptor":
        make = partial(descriptors.EFFECTS[op.name](op), None)  # it has no use for the machine
        return _known(_twice(make, make))
    if op.name not in PURE:
        return None
    element, function = op.type.element, PURE[op.name](op)
    if op.name in _WRAPPING and element == "i32":
        return _known(_wrapping(op))
    if op.name == "arith.trunci" and element == "i32":
        return _known(lambda value: narrowed(op, value.meant, _live_wrap([value]), lambda lane: ""))
    if op.name == "arith.andi" and element == "i1":
        return _both
    if op.name in _RESHAPING:
        return _reshaping(function)
    is_mixed = op.name in _BY_BITS and element != "i1"
    if is_mixed or element not in ("i1", "i32", "i64", "ptr") or op.name.startswith("arith.fpto"):
        return _known(lambda *values: Tracked(function(*(each.actual for each in values)), wrap=first_wrap(values)))
    return _known(_twice(function, _ideal_function(op, function)))


def _known(step: Step) -> Step:
    def apply(*values: Tracked | None) -> Tracked | None:
        for value in values:
            if value is None or value.is_bound:
                return None
        return step(*values)

    return apply


def _live_wrap(values: list[Tracked]) -> Wrap | None:
    """One that a hash has absorbed is no cause of a later one."""
    return next((value.wrap for value in values if value.ideal is not None), None)


def _wrapping(op: Operation) -> Step:
    sign, function = _WRAPPING[op.name]

    def step(left: Tracked, right: Tracked) -> Tracked:
        a, b = wide(left), wide(right)

        def describe(lane: int) -> str:
            return f" {sign} ".join(str(side.flat[lane]) for side in np.broadcast_arrays(a, b))

        result = narrowed(op, function(a, b), _live_wrap([left, right]), describe)
        result.wrap = result.wrap or left.wrap or right.wrap
        return result

    return step


def _twice(function: Function, ideal_function: Function) -> Step:
    def step(*values: Tracked) -> Tracked:
        actual = function(*(value.actual for value in values))
        if all(value.ideal is None for value in values):
            return Tracked(actual, wrap=first_wrap(values))
        result = Tracked(actual, ideal_function(*map(wide, values)), first_wrap(values))
        return result if result.differs else Tracked(actual)

    return step


def _ideal_function(op: Operation, function: Function) -> Function:
    def as_unsigned(value: Array) -> Array:
        return np.where(value < 0, value + 2 * _LIMIT, value)[()]

    is_narrow = bool(op.operands) and op.operands[0].type.element == "i32"
    if op.name == "arith.extui" and is_narrow:
        return as_unsigned
    compares_unsigned = op.name == "arith.cmpi" and op.integer("predicate") >= _FIRST_UNSIGNED_PREDICATE
    if is_narrow and (op.name in _UNSIGNED or compares_unsigned):
        return lambda *values: function(*map(as_unsigned, values))
    return function


def _reshaping(function: Function) -> Step:
    def step(value: Tracked | None) -> Tracked | None:
        if value is None:
            return None
        ideal = None if value.ideal is None else function(value.ideal)
        return Tracked(function(value.actual), ideal, value.wrap, value.is_bound)

    return step


_conjunction = _twice(operator.and_, operator.and_)


def _both(left: Tracked | None, right: Tracked | None) -> Tracked | None:
    if left and right:
        result = _conjunction(left, right)
        assert result
        result.is_bound = left.is_bound or right.is_bound
        return result
    known = left or right
    return known and Tracked(known.actual, known.ideal, known.wrap, is_bound=True)


def _across_lanes(op: Operation) -> Step:
    block = op.regions[0][0]
    *body, end = block.operations
    if len(op.regions[0]) > 1 or not all(each.name in PURE and len(each.results) == 1 for each in body):
        return lambda value: None
    rule = reductions.RULES[op.name](op)
    functions = [PURE[each.name](each) for each in body]
    if not {each for inner in block.operations for each in inner.operands} <= {
        *block.arguments,
        *(inner.results[0] for inner in body),
    }:
        return lambda value: None

    def combine(*arguments: Array) -> list[Array]:
        values: dict[Value, Array] = dict(zip(block.arguments, arguments, strict=True))
        for inner, function in zip(body, functions, strict=True):
            values[inner.results[0]] = function(*(values[each] for each in inner.operands))
        return [values[each] for each in end.operands]

    return lambda value: Tracked(rule(combine, value.actual)[0], wrap=value.wrap)
