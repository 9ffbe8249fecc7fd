"""Finds the sizes, beyond the cases', at which a wrapper takes another path or caps a block or a grid."""

from collections.abc import Iterator
from dataclasses import dataclass

from testgen.runtime.sizes.caller import DryCaller, Group
from testgen.runtime.sizes.calls import DryCall, Question, constants_of

ALIGNED = 64
_MOST = 4  # of one dimension
_PLANNED_BLOCK = 1 << 16  # inferred cases go past a lower cap by themselves
_MANY_PROGRAMS = 64  # a grid that stops below this is one for each multiprocessor, which the cases fill


@dataclass(frozen=True)
class ThresholdSearch:
    caller: DryCaller
    group: Group
    file: str  # the operator's

    def up_to(self, top: int) -> Iterator[tuple[int, int]]:
        """A size on each side of each."""
        most = max(self.caller.bench.search.seen[self.group[0]])
        low = most // ALIGNED * ALIGNED or most
        if low < top and (beyond := self._past_capped_grid(low, top)):
            yield beyond // 2, beyond
        for _ in range(_MOST):
            if low >= top or not (found := self._first_change(low, top)):
                return
            if found[1] > most:
                yield found
            low = -(-found[1] // ALIGNED) * ALIGNED

    def _call_at(self, size: int) -> DryCall | None:
        call = self.caller.at(self.caller.at_least({}, self.group, size), Question(traces=self.file))
        return call if call and self.caller.got_through(call) else None

    def _past_capped_grid(self, low: int, top: int) -> int | None:
        """Where an axis of a grid grows beyond the cases' and then stops, a size that is sure to need more."""

        def grids(size: int) -> list[int]:
            call = self._call_at(size)
            return [length for launch in call.launches for length in launch.grid] if call else []

        first, half, last = grids(low), grids(top // 2), grids(top)
        lengths = zip(first, half, last, strict=True) if len(first) == len(half) == len(last) else ()
        capped = [axis for axis, (a, b, c) in enumerate(lengths) if max(a, _MANY_PROGRAMS) < b == c]
        size = top
        while capped and all(grids(size // 4)[axis : axis + 1] == [last[axis]] for axis in capped):
            size //= 2
        return size if capped else None

    def _first_change(self, low: int, high: int) -> tuple[int, int] | None:
        """Only what differs between the two ends counts, and both are round, so a test for a remainder doesn't."""
        first, last = self._call_at(low), self._call_at(high)
        if not (first and last):
            return None
        least, most = _constants(self.caller.usual), _constants(last)
        growing = {key for key, value in (_constants(first) | least).items() if most.get(key, value) > value}
        if not self.caller.bench.search.is_problem:
            growing = {key for key in growing if most[key] >= _PLANNED_BLOCK}

        def marks(call: DryCall) -> set[object]:
            lengths = _constants(call)
            return call.path | {key for key in growing if lengths.get(key, 0) >= call.sizes[self.group[0]]}

        if not (telling := marks(first) ^ marks(last)):
            return None
        while high - low > 1:
            middle = _roundest(low, high)
            call = self._call_at(middle)
            if call and marks(call) & telling == marks(first) & telling:
                low, first = middle, call
            else:
                high, last = middle, call or last
        before, after = first.sizes[self.group[0]], last.sizes[self.group[0]]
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
