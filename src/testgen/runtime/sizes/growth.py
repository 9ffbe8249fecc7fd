"""Grows each free dimension as far as it goes, fills the device with the others, and follows the addresses there."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from testgen.model.findings import Code
from testgen.model.location import Location
from testgen.model.solver import Sizes
from testgen.runtime.machine.size_faults import SizeFault
from testgen.runtime.sizes.caller import DryCaller, Group
from testgen.runtime.sizes.calls import MOST_LANES, Depth, DryCall, Question, constants_of
from testgen.runtime.watch.sparse_memory import Obstacle

_FIRST_POWER = 16
_BEYOND = 40  # no device holds 2**40 of anything
_FOLLOWED_LANES = 1 << 16
_SHORT_KERNELS = 500  # operations
_PAST_32_BITS = 3 << 30  # elements
_TAIL = 5

Room = Callable[[DryCall], float]  # how many times larger the call could be: below 1 it is too large, and 0 is unknown


@dataclass(frozen=True)
class Occurrence:
    """A fault, and a call that has it."""

    caller: DryCaller
    pinned: Sizes  # the dimensions that were grown, in that order
    call: DryCall
    site: object

    @property
    def fault(self) -> SizeFault:
        return self.call.faults[self.site][0]

    @property
    def peak(self) -> int:
        return self.call.faults[self.site][1]

    @property
    def least_peak(self) -> float:
        """Roughly, at the smallest shape that has it."""
        return self.peak / max(self.fault.excess, 1)


@dataclass
class Exploration:
    """What all the calls of a search have shown."""

    occurrences: dict[object, Occurrence] = field(default_factory=dict)  # by site, the most promising
    reach: Sizes = field(default_factory=dict)  # of each dimension, in the calls whose addresses were followed
    peak: int = 0
    largest: int = 0
    unfollowed: set[Location | None] = field(default_factory=set)
    obstacles: dict[Obstacle, Location | None] = field(default_factory=dict)
    costly: set[tuple[Group, str]] = field(default_factory=set)  # each size takes a compilation of that kernel
    exhausted: set[str] = field(default_factory=set)  # the kernels that have been followed on a full device
    widened: set[Group] = field(default_factory=set)  # those that have been tried for blocks that are too large

    def note(self, caller: DryCaller, pinned: Sizes, call: DryCall) -> None:
        """What wraps at the case's own sizes, where the test has passed, is meant to."""
        for site, (fault, _) in call.faults.items():
            is_past_any_grid = fault.code is Code.GRID_LIMIT and not fault.axis
            if site in caller.usual.faults or is_past_any_grid:
                continue
            new, old = Occurrence(caller, pinned, call, site), self.occurrences.get(site)
            if old is None or 2 * new.least_peak < old.least_peak:
                self.occurrences[site] = new
        if call.obstacle in (Obstacle.VALUES, Obstacle.LENGTH):
            self.obstacles.setdefault(call.obstacle, call.where)

    def note_followed(self, caller: DryCaller, call: DryCall) -> None:
        self.unfollowed |= call.unfollowed
        if caller.got_through(call):
            grown = {name: size for name, size in call.sizes.items() if size > caller.start[name]}
            self.reach |= {name: max(size, self.reach.get(name, 0)) for name, size in grown.items()}
            self.peak, self.largest = max(self.peak, call.peak), max(self.largest, call.largest)


def _kernels(call: DryCall | None) -> set[str]:
    return {launch.kernel for launch in call.launches} if call else set()


def grown(caller: DryCaller, pinned: Sizes, group: Group, room: Room) -> Sizes:
    """`pinned`, with the group at the largest power of two for which there is room."""
    low, high = (caller.resolve(pinned) or caller.start)[group[0]].bit_length() - 1, _BEYOND
    best, power = pinned, max(_FIRST_POWER, low + 1)
    if pinned and (call := caller.at(pinned)):
        power = low + max(int(math.log2(max(room(call), 1))), 1)
    while high - low > 1:
        if not low < power < high:
            power = (low + high) // 2
        larger = caller.at_least(pinned, group, 1 << power)
        call = caller.at(larger)
        factor = room(call) if call else 0
        guess = power + math.floor(math.log2(factor)) if factor else low
        if larger and factor >= 1:
            best, low = larger, power
            high = low + 1 if guess == low else high
        else:
            high = min(power, guess + 2) if guess > low else power
        power = min(guess, high - 1)
    return best


class Explorer:
    def __init__(self, caller: DryCaller, found: Exploration) -> None:
        self.caller, self._found = caller, found
        self._groups = [group for group in caller.bench.search.free if caller.case.sizes.get(group[0]) not in ((), [])]
        self._alone: dict[Group, Sizes] = {}  # each at its largest, with the others as they are
        self._costly: list[Group] = []
        self._order: list[Group] = []  # in which they fill the device

    def explore(self) -> None:
        """Along the dimensions that take no compiling."""
        caller, found = self.caller, self._found
        found.note(caller, {}, caller.usual)
        found.note_followed(caller, caller.usual)
        self._alone = {group: pinned for group in self._groups if (pinned := self._grown({}, group))}
        self._costly = [group for group, pinned in self._alone.items() if self._recompiles(pinned, group)]
        self._order = sorted(self._alone, key=self._costly.__contains__)
        for lead in [group for group in self._order if group not in self._costly] or self._order[:1]:
            self._lead_with(lead)
            del self._alone[lead]

    def explore_further(self) -> None:
        """Along the others, where that is quick or reaches a kernel that no full device has seen."""
        found = self._found
        for lead in self._alone:
            call = self.caller.at(self._filled(self._alone[lead], lead))
            is_quick = call and call.length < _SHORT_KERNELS and lead not in found.widened
            if is_quick or not _kernels(call) <= found.exhausted:
                self._lead_with(lead)
        for group in self._costly:
            if group not in found.widened:
                found.widened.add(group)
                self._seek_large_block(group)

    def _lead_with(self, lead: Group) -> None:
        caller, pinned = self.caller, self._filled(self._alone[lead], lead)
        call = self._followed(pinned)
        if call and (excess := max((fault.excess for fault in call.unlaunched), default=0)):
            # The estimate of its lanes was wrong.
            narrower = caller.at_least({}, lead, int(pinned[lead[0]] / excess * _FOLLOWED_LANES / MOST_LANES) + 1)
            call = self._followed(self._filled(narrower, lead)) if narrower else None
        if call and 2 * call.peak > caller.bench.memory:
            self._found.exhausted |= _kernels(call)
        if call and call.largest > 2 * _PAST_32_BITS and caller.got_through(call):
            self._follow_just_past_32_bits(pinned, call)

    def _follow_just_past_32_bits(self, pinned: Sizes, top: DryCall) -> None:
        """Further up a wrapper may turn to a 64-bit kernel, and Triton widens the arguments that need it."""
        caller, shrink = self.caller, top.largest / _PAST_32_BITS
        groups = [group for group in self._groups if pinned.get(group[0], 0) > shrink * caller.start[group[0]]]
        if not groups:
            return
        group = min(groups, key=self._costly.__contains__)
        smaller = caller.at_least(pinned, group, int(pinned[group[0]] / shrink))
        if smaller and (call := caller.at(smaller)):
            is_alike = [(each.kernel, each.config) for each in call.launches] == [
                (e.kernel, e.config) for e in top.launches
            ]
            if call.length < _SHORT_KERNELS or not (is_alike or group in self._costly):
                self._followed(smaller)

    def _followed(self, pinned: Sizes) -> DryCall | None:
        if call := self.caller.at(pinned, Question(Depth.ADDRESSES)):
            self._found.note(self.caller, pinned, call)
            self._found.note_followed(self.caller, call)
        return call

    def _room(self, call: DryCall) -> float:
        caller = self.caller
        if not caller.got_through(call):
            excess = max([call.excess, *(fault.excess for fault in call.unlaunched)])
            return 1 / excess if excess > 1 else 0
        lanes = max(_FOLLOWED_LANES, caller.usual.lanes)
        return lanes / call.lanes if call.lanes > lanes else caller.bench.memory / max(call.peak, 1 << 16)

    def _grown(self, pinned: Sizes, group: Group) -> Sizes:
        def room(call: DryCall) -> float:
            self._found.note(self.caller, {**pinned, **{name: call.sizes[name] for name in group}}, call)
            return self._room(call)

        return grown(self.caller, pinned, group, room)

    def _recompiles(self, pinned: Sizes, group: Group) -> bool:
        whole, half = self.caller.at(pinned), self.caller.at(self.caller.at_least({}, group, pinned[group[0]] // 2))
        known = [(launch.kernel, constants_of(launch)) for launch in half.launches] if half else []
        launches = whole.launches if whole and half else []
        kernels = {launch.kernel for launch in launches if (launch.kernel, constants_of(launch)) not in known}
        self._found.costly |= {(group, kernel) for kernel in kernels}
        return bool(kernels)

    def _filled(self, pinned: Sizes, lead: Group) -> Sizes:
        pinned = self._ragged(pinned, lead)
        for group in self._order:
            call = self.caller.at(pinned)
            if group != lead and call and self._room(call) >= 2:
                pinned = self._grown(pinned, group)
                pinned = self._ragged(pinned, group) if group[0] in pinned else pinned
        return pinned

    def _ragged(self, pinned: Sizes, group: Group) -> Sizes:
        """With a tail, where the case itself has one."""
        size = pinned[group[0]]
        tail = _TAIL if self.caller.start[group[0]] % 16 else 0
        for wish in size * 3 // 2 + tail, size + tail:
            other = self.caller.at_least(pinned, group, wish)
            if other and (call := self.caller.at(other)) and self._room(call) >= 1:
                return other
        return pinned

    def _seek_large_block(self, group: Group) -> None:
        """The estimate of the lanes gets better with each compilation."""
        caller = self.caller

        def room(call: DryCall) -> float:
            return MOST_LANES / max(call.lanes, 1) if caller.got_through(call) else 0

        caller.forget()
        for _ in range(2):
            size = grown(caller, {}, group, room).get(group[0], caller.start[group[0]])
            pinned = caller.at_least({}, group, size + 1)
            seen = caller.at(pinned)
            if not pinned or not seen or not caller.got_through(seen) or seen.lanes <= MOST_LANES:
                return
            call = caller.call(seen.sizes, Question(Depth.BLOCKS))
            self._found.note(caller, pinned, call)
            if call.faults or not caller.got_through(call):
                return
            caller.forget()
