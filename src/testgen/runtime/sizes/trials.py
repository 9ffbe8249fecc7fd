"""Chooses the large cases whose values are worth checking: real sizes, and the wrapper's thresholds."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from testgen.model.findings import STRAYS
from testgen.model.production import SizeSource, ValueTrial
from testgen.model.solver import Sizes
from testgen.runtime.sizes.caller import DryCaller, Group
from testgen.runtime.sizes.calls import Depth, DryCall, Question
from testgen.runtime.sizes.growth import grown
from testgen.runtime.sizes.thresholds import ALIGNED, ThresholdSearch
from testgen.runtime.watch.sparse_memory import Obstacle

_LARGEST = 1 << 21  # elements in a tensor, the reference's too
_LARGEST_UNASKED = 1 << 20  # where no real size asks for it
_MOST_UNASKED = 2
_MOST_SIZES = 3  # of one dimension


class TrialPlanner:
    """`caller` starts from the smallest sizes."""

    def __init__(self, caller: DryCaller, operator_path: str, reported: set[object], *, has_reference: bool) -> None:
        self._caller, self._reported, self._has_reference = caller, reported, has_reference
        self._search = search = caller.bench.search
        self._file = os.path.realpath(operator_path)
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
        free = set(self._search.groups)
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
        groups = [self._search.groups.get(name, (name,)) for name in new]
        if self._search.is_problem:
            alike = [tuple(other for other in new if self._asked(other) == self._asked(name)) for name in new]
            groups = [*groups, *alike] if self._search.is_judged else alike
        return [group for group in dict.fromkeys(groups) if group[0] in self._real]

    def _asked(self, name: str) -> int:
        return self._real[name].sizes[name]

    def _beside(self, group: Group, before: int, after: int, source: SizeSource | None) -> Iterator[ValueTrial]:
        """One element more than a block holds would hardly move a sum, so the far side is an eighth further."""
        far = after + after // 8
        if any(size > 16 and size % 16 for size in self._search.seen[group[0]]):
            far |= 1
        else:
            far = -(-far // ALIGNED) * ALIGNED
        for size in [before, min(far, self._asked(group[0]))] if source else [far]:
            pinned = self._caller.at_least({}, group, size)
            if pinned and (trial := self._trial(pinned, source)):
                yield replace(trial, is_threshold=True)

    def _trial(self, pinned: Sizes, source: SizeSource | None, *, overrules: bool = False) -> ValueTrial | None:
        """None if it is too large, or if its addresses say all that there is to say."""
        caller = self._caller
        if (sizes := caller.resolve(pinned, overrules=overrules)) is None:
            return None
        if not _is_affordable(caller.call(sizes, Question())):
            return None
        call = caller.call(sizes, question := Question(Depth.ADDRESSES))
        sites = {site for site, (fault, _) in call.faults.items() if fault.code in STRAYS or site in self._reported}
        if call.error or call.unlaunched or (sites and sites - caller.call(caller.start, question).faults.keys()):
            return None
        if self._has_reference and not _is_affordable(caller.call(sizes, Question(of_reference=True))):
            return None
        return ValueTrial(caller.case_at(sizes), caller.constants_at(sizes), pinned, source)

    def _thresholds(self, group: Group) -> Iterator[tuple[int, int]]:
        caller, name = self._caller, group[0]
        largest = _LARGEST if name in self._real else _LARGEST_UNASKED

        def room(call: DryCall) -> float:
            return largest / max(call.largest, 1) if caller.got_through(call) else 0

        top = grown(caller, {}, group, room).get(name, 0)
        if name in self._search.constants or self._search.is_problem:
            top = min(top, self._asked(name)) if name in self._real else 0
        return ThresholdSearch(caller, group, self._file).up_to(top)


def _is_affordable(call: DryCall) -> bool:
    """A call that stopped before it had its inputs says nothing of their size."""
    return bool(call.shapes) and call.obstacle is not Obstacle.MEMORY and call.largest <= _LARGEST
