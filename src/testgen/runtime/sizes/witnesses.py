"""From a large call that has a fault to the smallest that has it, and a real run of the program at fault."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from testgen.model.findings import STRAYS, Code
from testgen.model.solver import Sizes
from testgen.runtime.machine.size_faults import Confirmation
from testgen.runtime.sizes.caller import Group, SearchLate
from testgen.runtime.sizes.calls import Depth, Question
from testgen.runtime.sizes.growth import Occurrence

_DEPTHS = {Code.GRID_LIMIT: Depth.LAUNCHES, Code.BLOCK_TOO_LARGE: Depth.BLOCKS}
_MARGINS = (1.02, 1.34, 2.1)  # over an estimate of the smallest size


@dataclass(frozen=True)
class SizeWitness:
    occurrence: Occurrence
    is_smallest: bool
    confirmation: Confirmation | None  # None where no program is at fault, or there was no time


class ShapeShrinker:
    def __init__(self, occurrence: Occurrence, costly: Collection[tuple[Group, str]]) -> None:
        self._best, self._costly = occurrence, costly
        self._caller, fault = occurrence.caller, occurrence.fault
        self._is_counted = fault.code is Code.OUTPUT_UNWRITTEN  # over all kernels, and it may begin at a smaller size
        kernel = None if self._is_counted else fault.kernel
        self._question = Question(_DEPTHS.get(fault.code, Depth.ADDRESSES), kernel, config=occurrence.call.config)

    def witness(self, *, is_exact: bool) -> SizeWitness:
        """An exact search takes some twenty calls, and a rough one about two."""
        is_smallest, confirmation = False, None
        with suppress(SearchLate):
            groups = self._caller.bench.search.groups
            pinned = dict.fromkeys(groups[name] for name in reversed(self._best.pinned) if name in groups)
            shrunk = [self._shrink(group, is_exact) for group in pinned]
            is_smallest = bool(shrunk) and all(shrunk) and not self._is_counted
            if self._question.depth is Depth.ADDRESSES and not self._is_counted:
                question = replace(self._question, confirms=self._best.site)
                confirmation = self._caller.call(self._best.call.sizes, question).confirmation
        return SizeWitness(self._best, is_smallest, confirmation)

    def follows_from_other_sizes(self) -> bool:
        """Whether an access strays only since some other dimension is too small for these, which no check says."""
        caller, sizes = self._caller, self._best.call.sizes
        if self._best.fault.code not in STRAYS:
            return False
        most = max(self._best.pinned.values(), default=0)
        for group in *caller.bench.search.free, *((name,) for name in caller.bench.search.constants):
            for size in () if group[0] in self._best.pinned else (2 * sizes[group[0]], 2 * most):
                call = caller.at(caller.at_least(self._best.pinned, group, size), self._question)
                if call and caller.got_through(call) and self._best.site not in call.faults:
                    return True
        return False

    def _fails(self, pinned: Sizes | None) -> bool:
        call = self._caller.at(pinned, self._question)
        if pinned is None or call is None or self._best.site not in call.faults:
            return False
        if math.prod(call.sizes.values()) <= math.prod(self._best.call.sizes.values()):
            self._best = replace(self._best, pinned=pinned, call=call)
        return True

    def _shrink(self, group: Group, is_exact: bool) -> bool:
        """Whether the group is now as small as it can be."""
        pinned, fault = self._best.pinned, self._best.fault
        low, high = self._caller.start[group[0]], pinned[group[0]]
        guess = math.ceil(high / fault.excess) if fault.excess else 0
        is_block, is_costly = fault.code is Code.BLOCK_TOO_LARGE, (group, fault.kernel) in self._costly
        is_costly &= fault.code is not Code.GRID_LIMIT

        def fails(size: int) -> bool:
            return low < size < high and self._fails(self._caller.at_least(pinned, group, size))

        if self._fails({name: size for name, size in pinned.items() if name not in group}):
            return True
        if is_block and fault.excess <= 2 and len(pinned) == len(group) and high.bit_count() <= 2:
            return True  # it was found by stepping just past a power of two
        if is_block or (is_costly and not guess):  # a block has the next power of two
            first = (2 * guess - 1).bit_length()
            _bisect(lambda n: fails((1 << n) + 1), low.bit_length() - 1, (high - 2).bit_length(), first - 1)
            return is_block
        if is_exact and not is_costly:
            _bisect(fails, low, high, guess)
            return True
        if is_exact or not is_costly:
            any(fails(math.ceil(guess * margin)) for margin in _MARGINS)
        return False


def _bisect(fails: Callable[[int], bool], low: int, high: int, guess: int) -> None:
    """`low` passes and `high` fails; `fails` keeps the least. It first goes out from the guess in steps that grow."""
    step = 1
    while low < guess < high:
        if fails(guess):
            high, guess = guess, guess - step
        else:
            low, guess = guess, guess + step
        step *= 8
    while high - low > 1:
        middle = math.isqrt(low * high) if high > 4 * low > 0 else (low + high) // 2
        low, high = (low, middle) if fails(middle) else (middle, high)
