"""Chooses the large cases whose values are worth checking: real sizes, and the wrapper's thresholds."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from testgen.model.findings import STRAYS
from testgen.model.production import ValueTrial
from testgen.model.solver import Sizes
from testgen.runtime.sizes.caller import DryCaller, Group
from testgen.runtime.sizes.calls import Depth, DryCall, Question, constants_of
from testgen.runtime.sizes.growth import grown

_LARGEST = 1 << 21  # elements in a tensor, the reference's too
_LARGEST_UNASKED = 1 << 20  # where no real size asks for it
_MOST_UNASKED = 2
_MOST_SIZES = 3  # of one dimension
_MOST_THRESHOLDS = 4  # of one dimension
_PLANNED_BLOCK = 1 << 16  # inferred cases go past a lower cap by themselves
_MANY_PROGRAMS = 64  # a grid that stops below this is one for each multiprocessor, which the cases fill
_ALIGNED = 64


class TrialPlanner:
    """`caller` starts from the smallest sizes."""

    def __init__(self, caller: DryCaller, operator_path: str, reported: set[object], *, has_reference: bool) -> None:
        self._caller, self._reported, self._has_reference = caller, reported, has_reference
        self._search = search = caller.bench.search
        self._tracing = Question(traces=os.path.realpath(operator_path))
        self._most = {name: max(sizes) for name, sizes in search.seen.items()}
        self._real = {name: real for real in reversed(search.real) for name in real.sizes}
        for real in search.real:
            self._real |= {name: real for name, size in real.sizes.items() if size > self._real[name].sizes[name]}

    def trials(self) -> Iterator[ValueTrial]:
        for group in self._real_groups():
            asked = {real.sizes[group[0]]: real.source for real in self._search.real if group[0] in real.sizes}
            for size in sorted(asked.keys() - self._search.seen[group[0]], reverse=True)[:_MOST_SIZES]:
                pinned = dict.fromkeys(group, size)
                # A table that the module is built with may have to be as long.
                built = ({name: self._asked(name)} for name in self._search.constants if name in self._real)
                tries = (self._trial(more | pinned, asked[size], overrules=True) for more in chain([{}], built))
                if trial := next(filter(None, tries), None):
                    yield trial
        unasked = 0
        free = {name for group in self._search.free for name in group}
        for group in *self._search.free, *(group for group in self._real_groups() if not free & set(group)):
            for before, after in self._thresholds(group) if self._caller.usual.launches else ():
                is_asked = group[0] in self._real and after <= self._asked(group[0])
                source = self._real[group[0]].source if is_asked else None
                unasked += source is None
                if source or unasked <= _MOST_UNASKED:
                    yield from self._beside(group, before, after, source)

    def _real_groups(self) -> list[Group]:
        """Equal sizes may have to stay equal. Only a reference can tell, by refusing them apart."""
        asked = (item for real in self._search.real for item in real.sizes.items())
        new = list(dict.fromkeys(name for name, size in asked if size not in self._search.seen[name]))
        tied = {name: group for group in self._search.free for name in group}
        groups = [tied.get(name, (name,)) for name in new]
        if self._search.is_problem:
            alike = [tuple(other for other in new if self._asked(other) == self._asked(name)) for name in new]
            groups = [*groups, *alike] if self._search.is_judged else alike
        return [group for group in dict.fromkeys(groups) if group[0] in self._real]

    def _asked(self, name: str) -> int:
        return self._real[name].sizes[name]

    def _beside(self, group: Group, before: int, after: int, source: str | None) -> Iterator[ValueTrial]:
        """One element more than a block holds would hardly move a sum, so the far side is an eighth further."""
        far = after + after // 8
        if any(size > 16 and size % 16 for size in self._search.seen[group[0]]):
            far |= 1
        else:
            far = -(-far // _ALIGNED) * _ALIGNED
        for size in [before, min(far, self._asked(group[0]))] if source else [far]:
            pinned = self._caller.at_least({}, group, size)
            if pinned and (trial := self._trial(pinned, source)):
                yield replace(trial, is_threshold=True)

    def _trial(self, pinned: Sizes, source: str | None, *, overrules: bool = False) -> ValueTrial | None:
        """None if it is too large, or if its addresses say all that there is to say."""
        caller = self._caller
        if (sizes := caller.resolve(pinned, overrules=overrules)) is None:
            return None
        if caller.call(sizes, Question()).largest > _LARGEST:
            return None
        call = caller.call(sizes, question := Question(Depth.ADDRESSES))
        sites = {site for site, (fault, _) in call.faults.items() if fault.code in STRAYS or site in self._reported}
        if call.error or call.unlaunched or (sites and sites - caller.call(caller.start, question).faults.keys()):
            return None
        if self._has_reference and caller.call(sizes, Question(of_reference=True)).largest > _LARGEST:
            return None
        return ValueTrial(caller.case_at(sizes), caller.constants_at(sizes), pinned, source)

    def _thresholds(self, group: Group) -> Iterator[tuple[int, int]]:
        """Neighbouring sizes, beyond the cases', between which the wrapper's path changes or a block stops growing."""
        caller, name = self._caller, group[0]
        largest = _LARGEST if name in self._real else _LARGEST_UNASKED

        def room(call: DryCall) -> float:
            return largest / max(call.largest, 1) if caller.got_through(call) else 0

        top = grown(caller, {}, group, room).get(name, 0)
        if name in self._search.constants or self._search.is_problem:
            top = min(top, self._asked(name)) if name in self._real else 0
        low = self._most[name] // _ALIGNED * _ALIGNED or self._most[name]
        if low < top and (beyond := self._past_capped_grid(group, low, top)):
            yield beyond // 2, beyond
        for _ in range(_MOST_THRESHOLDS):
            if low >= top or not (found := self._first_change(group, low, top)):
                return
            if found[1] > self._most[name]:
                yield found
            low = -(-found[1] // _ALIGNED) * _ALIGNED

    def _past_capped_grid(self, group: Group, low: int, top: int) -> int | None:
        """Where an axis of a grid grows beyond the cases' and then stops, a size that is sure to need more."""

        def grids(size: int) -> list[int]:
            call = self._caller.at(self._caller.at_least({}, group, size))
            return [length for launch in call.launches for length in launch.grid] if call else []

        first, half, last = grids(low), grids(top // 2), grids(top)
        lengths = zip(first, half, last, strict=True) if len(first) == len(half) == len(last) else ()
        capped = [axis for axis, (a, b, c) in enumerate(lengths) if max(a, _MANY_PROGRAMS) < b == c]
        size = top
        while capped and all(grids(size // 4)[axis : axis + 1] == [last[axis]] for axis in capped):
            size //= 2
        return size if capped else None

    def _first_change(self, group: Group, low: int, high: int) -> tuple[int, int] | None:
        """Only what differs between the two ends counts, and both are round, so a test for a remainder doesn't."""

        def call_at(size: int) -> DryCall | None:
            call = self._caller.at(self._caller.at_least({}, group, size), self._tracing)
            return call if call and self._caller.got_through(call) else None

        first, last = call_at(low), call_at(high)
        if not (first and last):
            return None
        least, most = _constants(self._caller.usual), _constants(last)
        growing = {key for key, value in (_constants(first) | least).items() if most.get(key, value) > value}
        if not self._search.is_problem:
            growing = {key for key in growing if most[key] >= _PLANNED_BLOCK}

        def marks(call: DryCall) -> set[object]:
            lengths = _constants(call)
            return call.path | {key for key in growing if lengths.get(key, 0) >= call.sizes[group[0]]}

        if not (telling := marks(first) ^ marks(last)):
            return None
        while high - low > 1:
            middle = _roundest(low, high)
            call = call_at(middle)
            if call and marks(call) & telling == marks(first) & telling:
                low, first = middle, call
            else:
                high, last = middle, call or last
        before, after = first.sizes[group[0]], last.sizes[group[0]]
        return (before, after) if before < after else None


def _constants(call: DryCall) -> dict[tuple[str, str], int]:
    return {(launch.kernel, name): value for launch in call.launches for name, value in constants_of(launch).items()}


def _roundest(low: int, high: int) -> int:
    """The size to try between these. A threshold nearly always lies beside a power of two."""
    powers = [1 << power for power in range(low.bit_length(), (high - 1).bit_length())]
    if powers:
        return powers[len(powers) // 2]
    if low.bit_count() == 1:
        return low + 1
    return high - 1 if high.bit_count() == 1 else (low + high) // 2
