"""Runs the integers of one program: each branch that it may take, and the first and last trips of its loops."""

import bisect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from testgen.runtime.triton.addresses.accesses import ACCESSES, AccessChecker
from testgen.runtime.triton.addresses.integers import Tracked, narrowed, wide
from testgen.runtime.triton.addresses.outline import KernelOutline
from testgen.runtime.triton.emulator import descriptors
from testgen.runtime.triton.emulator.ir import Block, Operation, Value

_MOST_TRIPS = 32  # of a loop that has to be run in full, as a binary search does
_ENDLESS = 1 << 40  # trips
_UNEVEN = 2  # a program that isn't followed may make more trips than those that are
_MOST_BLOCKS = 2000  # entered by one program, after which its loops are cut short

Values = list[Tracked | None]


class Follower:
    """Serves one launch. An operation whose operands haven't changed isn't computed again."""

    def __init__(self, outline: KernelOutline, checker: AccessChecker, grid: Sequence[int], arguments: Values) -> None:
        self.plain_loops: dict[Operation, bool] = {}  # whether no trip's addresses depend on the trip before
        self.unfinished: set[Operation] = set()  # loops whose last trip wasn't found
        self.repeats: dict[Operation, float] = {}  # the most times that one program makes each store
        self._outline, self._checker, self._arguments = outline, checker, arguments
        self._counts = [Tracked(np.int32(length)) for length in grid]
        self._ids: dict[int, Tracked] = {}
        self._values: dict[Value, Tracked | None] = {}
        self._last: dict[Operation, tuple[Values, Tracked | None]] = {}
        self._blocks = 0
        self._repeat: float = 1  # the trips of the loops around this place

    def follow(self, program: tuple[int, int, int]) -> bool:
        """Whether it writes anything."""
        self._checker.enter(program)
        self._blocks = 0
        region = self._outline.entry.regions[0]
        with np.errstate(all="ignore"):
            self._region(region, region[0], self._arguments)
        return self._checker.has_written

    def _block(self, block: Block, arguments: Values) -> Values:
        """Gives the operands of its terminator."""
        values = self._values
        values.update(zip(block.arguments, arguments, strict=True))
        self._blocks += 1
        for op in block.operations[:-1]:
            operands = [values.get(each) for each in op.operands]
            if control := _CONTROLS.get(op.name):
                values.update(zip(op.results, control(self, op, operands), strict=True))
                continue
            last = self._last.get(op)
            if last is None or last[0] != operands or op.name == "tt.get_program_id":
                last = operands, self._operation(op, operands)
                if op in self._outline.stores:
                    self.repeats[op] = max(self._repeat, self.repeats.get(op, 0))
                elif not (self._checker.doubts and op.name in ACCESSES):  # a sure visit checks more
                    self._last[op] = last
            if len(op.results) == 1:
                values[op.results[0]] = last[1]
        return [values.get(each) for each in block.operations[-1].operands]

    def _operation(self, op: Operation, operands: Values) -> Tracked | None:
        if op.name in ACCESSES:
            return self._checker.access(op, operands)
        if op.name == "tt.get_program_id":
            number = self._checker.program[op.integer("axis")]
            return self._ids.setdefault(number, Tracked(np.int32(number)))
        if op.name == "tt.get_num_programs":
            return self._counts[op.integer("axis")]
        step = self._outline.step(op)
        return step(*operands) if step else None

    @contextmanager
    def _in_doubt(self) -> Iterator[None]:
        self._checker.doubts += 1
        try:
            yield
        finally:
            self._checker.doubts -= 1

    @contextmanager
    def _repeated(self, trips: float) -> Iterator[None]:
        outer = self._repeat
        self._repeat *= trips
        try:
            yield
        finally:
            self._repeat = outer

    def _truth(self, op: Operation, condition: Tracked | None) -> bool | None:
        if condition is None:
            return None
        self._checker.decision(op, [condition], "the condition")
        return None if condition.is_bound and condition.meant else bool(condition.meant)

    def _region(self, region: list[Block], block: Block, arguments: Values) -> Values | None:
        """What the function returns, if one path is sure."""
        given, end = self._block(block, arguments), block.operations[-1]
        if not end.successors:
            return given
        targets = [next(each for each in region if each.label == label) for label in end.successors]
        if end.name != "cf.cond_br":
            return self._region(region, targets[0], given)
        split = 1 + end.integers("operandSegmentSizes")[1]
        sides = [(targets[0], given[1:split]), (targets[1], given[split:])]
        if (truth := self._truth(end, given[0])) is not None:
            return self._region(region, *sides[not truth])
        with self._in_doubt():
            for side in sides if self._blocks < _MOST_BLOCKS else sides[1:]:
                self._region(region, *side)
        return None

    def _call(self, op: Operation, operands: Values) -> Values:
        region = self._outline.functions[op.text("callee")].regions[0]
        return self._region(region, region[0], operands) or [None] * len(op.results)

    def _if(self, op: Operation, operands: Values) -> Values:
        if (truth := self._truth(op, operands[0])) is not None:
            region = op.regions[not truth]
            return self._block(region[0], []) if region else []
        with self._in_doubt():
            sides = [self._block(region[0], []) for region in op.regions if region]
        return [a if a is b else None for a, b in zip(sides[0], sides[-1], strict=True)]

    def _while(self, op: Operation, carried: Values) -> Values:
        (test,), (body,) = op.regions
        with self._repeated(math.inf):
            for trip in range(_MOST_TRIPS):
                condition, *forwarded = self._block(test, carried)
                truth = self._truth(test.operations[-1], condition)
                if truth is False:
                    return forwarded
                if truth is None:
                    with self._in_doubt():
                        self._block(body, forwarded)
                    break
                after = self._block(body, forwarded)
                carried = (None if trip else self._before_last_trip(op, carried, after)) or after
                if self._blocks > _MOST_BLOCKS:
                    break
        if carried:  # or it only waits
            self.unfinished.add(op)
        return [None] * len(op.results)

    def _before_last_trip(self, op: Operation, first: Values, second: Values) -> Values | None:
        """What a long `while` carries then, if its test needs only values that advance steadily."""
        test = op.regions[0][0]
        if any(each.name in ACCESSES or each.regions for each in test.operations):
            return None

        def goes_on(trip: int) -> bool:
            condition = self._block(test, self._skipped(op, first, second, trip))[0]
            return bool(condition and not condition.is_bound and condition.meant)

        blocks, trips = self._blocks, range(_MOST_TRIPS, _ENDLESS)
        is_long = goes_on(trips[0]) and not goes_on(trips[-1])
        end = trips[bisect.bisect(trips, False, key=lambda trip: not goes_on(trip))] if is_long else None
        self._blocks = blocks
        return None if end is None else self._skipped(op, first, second, end - 1)

    def _skipped(self, loop: Operation, first: Values, second: Values, trips: int) -> Values:
        """What the loop carries after these many trips, given what it did before and after the first."""
        ends, advancing = loop.regions[-1][0].operations[-1].operands, self._outline.advancing(loop)
        return [
            _advanced(self._outline.maker(end), before, after, trips) if advances else None
            for before, after, end, advances in zip(first, second, ends, advancing, strict=True)
        ]

    def _for(self, op: Operation, operands: Values) -> Values:
        body, carried = op.regions[0][0], operands[3:]
        start, stop, step = operands[:3]
        if not (start and stop and step):
            with self._in_doubt(), self._repeated(math.inf):
                self._block(body, [start, *carried])
            self.unfinished.add(op)
            return [None] * len(carried)
        self._checker.decision(op, [start, stop, step], "a bound of the loop")
        trips = range(int(start.meant), int(stop.meant), int(step.meant)) if step.meant > 0 else range(0)
        if not trips:
            return carried

        def trip(counter: int, given: Values) -> Values:
            exact = np.int64(counter)
            index = Tracked(exact.astype(start.actual.dtype))
            if start.actual.dtype == np.int32:
                index = narrowed(op, exact, start.wrap or stop.wrap, lambda lane: "")
            with self._repeated(_UNEVEN * len(trips)):
                return self._block(body, [index, *given])

        after = trip(trips[0], carried)
        advancing = self._outline.advancing(op)
        is_plain = all(value is None or value is before for before, value in zip(carried, after, strict=True))
        self.plain_loops[op] = is_plain and self.plain_loops.get(op, True)
        is_stepwise = any(value and not advances for value, advances in zip(after, advancing, strict=True))
        if len(trips) <= 2 or (is_stepwise and len(trips) <= _MOST_TRIPS and self._blocks < _MOST_BLOCKS):
            for counter in trips[1:]:
                after = trip(counter, after)
            return after
        return trip(trips[-1], self._skipped(op, carried, after, len(trips) - 1))


# Not bound methods: a cycle would keep the launch's tensors alive, and they would count as memory that it needs.
_CONTROLS = {"scf.for": Follower._for, "scf.if": Follower._if, "scf.while": Follower._while, "tt.call": Follower._call}


def _advanced(op: Operation, first: Tracked | None, second: Tracked | None, trips: int) -> Tracked | None:
    """A value that goes from `first` to `second` in one trip, after these many."""
    if first is None or second is None or first is second:
        return second

    def extended(a: object, b: object) -> object:
        if isinstance(a, descriptors.Descriptor) and isinstance(b, descriptors.Descriptor):
            return replace(a, offsets=tuple(x + (y - x) * trips for x, y in zip(a.offsets, b.offsets, strict=True)))
        return a + (b - a) * trips  # type: ignore[operator]

    if op.type.element == "i32":
        return narrowed(op, extended(wide(first), wide(second)), second.wrap, lambda lane: "")
    if op.type.element not in ("i64", "ptr"):
        return None
    ideal = None if second.ideal is None else extended(first.meant, second.meant)
    return Tracked(extended(first.actual, second.actual), ideal, second.wrap)
