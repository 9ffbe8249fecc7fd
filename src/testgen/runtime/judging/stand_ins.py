"""Follows a candidate at the problem's own sizes without memory, and scales those down as far as its tiles allow.

A stand-in takes the same path through the wrapper, and leaves the same remainders by the tiles. So a kernel that is
right only on whole tiles passes on it if the problem's own sizes are whole tiles, and a fault on it is one there too.
"""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from types import ModuleType
from typing import Any, cast

import torch

from testgen.model.case import Case
from testgen.model.expressions import holds, names_in
from testgen.model.findings import Code, Finding, Severity
from testgen.model.judging import Assignment, StandIn
from testgen.model.launch import largest_tile
from testgen.model.production import SizeBase, SizeSearch, in_words
from testgen.model.provenance import Producer, ResultSource
from testgen.model.solver import Sizes
from testgen.runtime import trees
from testgen.runtime.devices.device_backend import DeviceBackend
from testgen.runtime.harness.session import Session
from testgen.runtime.judging.calls import CallMaker
from testgen.runtime.judging.numbers import written_numbers
from testgen.runtime.machine.size_faults import Confirmation
from testgen.runtime.sizes.caller import DryCaller, Group, SearchLate, Workbench
from testgen.runtime.sizes.calls import Depth, DryCall, Question, constants_of
from testgen.runtime.sizes.wording import obstacle_in_words
from testgen.runtime.watch.lineage import Descent
from testgen.runtime.watch.result_shapes import use_native_rules
from testgen.runtime.watch.sparse_memory import Obstacle

# In elements of the largest tensor.
_COMFORTABLE = 1 << 16
_BEARABLE = 1 << 19  # beyond it, remainders are given up
_AFFORDABLE = 1 << 21
_AT_MOST = 1 << 24  # beyond what the problem's smallest sizes take
_MOST_PROGRAMS = 2048
_LEAST_PROGRAMS = 4
_LEAST_TILES = 2
_USUAL_TILE = 128  # for kernels that can't be followed
_LEAST_CAP = 16  # programs
_MOST_LONG = 3
_MOST_CONFIGS = 16


@dataclass(frozen=True)
class _MadeScene:
    maker: CallMaker
    api: Any
    weights: Sequence[torch.Tensor]

    def inputs(self, case: Case) -> Sequence[Any]:
        return self.maker.inputs(case)

    def named(self, inputs: Sequence[Any]) -> dict[str, torch.Tensor]:
        return trees.tensors(inputs, "inputs")

    def run(self, inputs: Sequence[Any], *, of_reference: bool) -> Any:
        return self.maker.call(self.api, inputs)


class _MadeStage:
    def __init__(self, maker: CallMaker, module: ModuleType, case: Case, constants: Sizes) -> None:
        self._maker, self._module, self._case, self._constants = maker, module, case, constants
        self._last: tuple[Sizes, _MadeScene] | None = None

    def scene(self, constants: Mapping[str, int], dtype: str) -> _MadeScene:
        wanted = {**self._constants, **constants}
        if self._last is None or self._last[0] != wanted:
            api = self._maker.entrypoint(self._module, wanted, self._case)
            weights = [*api.parameters(), *api.buffers()] if isinstance(api, torch.nn.Module) else ()
            self._last = wanted, _MadeScene(self._maker, api, weights)
        return self._last[1]


def scale_all(session: Session, assignment: Assignment, maker: CallMaker) -> None:
    module, options = session.load_operator(), session.request.options
    use_native_rules()
    torch.set_num_threads(1)
    deadline = time.monotonic() + options.budget
    kernels: dict[object, Any] = {}
    for case in assignment.cases:
        constants = {name: size for name, size in case.totals.items() if name in assignment.rules.constants}
        free = replace(case, sizes={name: size for name, size in case.sizes.items() if name not in constants})
        search = SizeSearch((), SizeBase(free, ()), None, (), (), (), {}, constants, (), True, True, False, 0)
        stage = _MadeStage(maker, module, case, constants)
        backend = cast(DeviceBackend, session.backend)
        bench = Workbench(search, stage, backend, session.channel, options.device_memory * 2**30, deadline, kernels)
        with suppress(SearchLate):
            scaler = _Scaler(bench, free, assignment, os.path.realpath(session.request.operator_path))
            for finding in scaler.faults():
                session.channel.report(finding.at(case.id))
            session.channel.send("stand_ins", scaler.stand_in(is_last=case is assignment.cases[-1]))


class _Likeness(IntEnum):
    """What a stand-in shares with the own sizes. Each includes those before it."""

    KERNELS = 0
    PATH = 1  # through the wrapper
    CAPS = 2  # a grid that has stopped growing still has more work than programs
    NUMBERS = 3  # the lengths and strides that the source has written in


class _Scaler:
    def __init__(self, bench: Workbench, case: Case, assignment: Assignment, file: str) -> None:
        self._assignment, self._file = assignment, file
        self._caller = caller = DryCaller(bench, case, (), Question(Depth.ADDRESSES, traces=file, follows_result=True))
        self._own, self._sizes = caller.usual, caller.start
        self._is_followed = self._own.obstacle is None and not self._own.unlaunched
        self._floor = {name: min(size, assignment.floor.get(name, 1)) for name, size in self._sizes.items()}
        self._depth, self._likeness = Depth.LAUNCHES, _Likeness.NUMBERS
        self._path = self._own.path & self._traced(self._sizes).path  # what any call does, with a cache full or empty
        self._tile = self._own_tile() if self._is_followed else _USUAL_TILE
        self._caps = self._capped(self._sizes) if self._is_followed else set()
        tiles = {
            value for launch in self._own.launches for value in constants_of(launch).values() if value <= self._tile
        }
        self._numbers = (written_numbers(file) - tiles) & self._own.extents

    def faults(self) -> Iterator[Finding]:
        own, caller, shape = self._own, self._caller, in_words(self._sizes)
        others = (caller.call(self._sizes, Question(config=n)) for n in range(1, min(own.config_count, _MOST_CONFIGS)))
        for call in own, *others:
            for site, (fault, _) in call.faults.items():
                question = Question(Depth.ADDRESSES, fault.kernel, confirms=site, config=call.config)
                if caller.call(self._sizes, question).confirmation is not Confirmation.REFUTED:
                    message = f"at the problem's own sizes ({shape}), {fault.kernel}: {fault.deed}"
                    yield Finding(
                        fault.code, message, where=fault.where, next=fault.advice, size_severity=Severity.WRONG
                    )
        # An error at every size may be due to the lack of memory, and if it isn't, a stand-in will show it.
        is_refused = own.error and own.error.code in (Code.KERNEL_ERROR, Code.INPUT_REJECTED) and not own.unlaunched
        if own.error and is_refused and not caller.call(self._floor, Question(Depth.ADDRESSES)).error:
            yield replace(own.error, message=f"at the problem's own sizes ({shape}), {own.error.message}")
        elif not self._is_followed and not own.unlaunched:
            gap = f"the addresses weren't checked at {shape}: {obstacle_in_words(own)}"
            caller.bench.channel.note("gaps", gap)
        elif own.launches:
            caller.bench.channel.note("coverage", f"addresses are checked at {shape}")
        if self._is_followed and not own.faults:
            for finding in self._work_left_out():
                message = f"at the problem's own sizes ({shape}), {finding.message}"
                yield replace(finding, message=message, size_severity=Severity.WRONG)

    def _work_left_out(self) -> Iterator[Finding]:
        own = self._own
        kernels = tuple(dict.fromkeys(launch.kernel for launch in own.launches))
        descent = own.descent or Descent()
        if not kernels or (descent.steps and not descent.has_kernel):
            producer = Producer.IGNORED if kernels else Producer.NO_LAUNCH
            yield ResultSource(None, producer, descent.steps, kernels).finding
        for kernel in {kernel for kernel, _, _ in self._caps}:
            share = own.shares[kernel]
            if share < 1 <= self._caller.call(self._floor, Question(Depth.ADDRESSES)).shares.get(kernel, 0):
                message = f"the grid of {kernel} has stopped growing, and can write at most {share:.0%} of its output"
                yield Finding(Code.OUTPUT_UNWRITTEN, message, next="Loop over what the capped grid leaves out.")

    def stand_in(self, *, is_last: bool) -> StandIn:
        own, found = self._own, StandIn(self._caller.case.id, None)
        if own.shapes and own.largest <= self._assignment.direct:
            return replace(found, sizes=self._sizes)
        # Even its inputs can't be made without memory; or it has no kernel whose tiles would matter.
        if not own.shapes or (self._is_followed and not own.launches and self._assignment.floor):
            return replace(found, sizes=self._floor)
        most = max(_AT_MOST, self._traced(self._floor).largest)
        for self._likeness in reversed(_Likeness):
            sizes = self._smallest()
            if self._has_new_fault(sizes):
                self._depth = Depth.ADDRESSES
                sizes = self._smallest()
            if self._traced(sizes).largest <= most:
                self._note_unlikeness(sizes)
                return replace(
                    found, sizes=sizes, long=tuple(self._long(sizes)) if is_last and self._is_followed else ()
                )
        return found

    def _note_unlikeness(self, sizes: Sizes) -> None:
        call = self._traced(sizes)
        reasons = {
            "the wrapper takes another path": self._is_followed and not self._path <= call.path,
            "a grid stops growing": not self._caps <= self._capped(sizes),
            "a size that the source has written in is the right one": not self._numbers <= call.extents,
        }
        for reason in filter(reasons.get, reasons):
            self._caller.bench.channel.note("gaps", f"no values are checked at sizes so large that {reason}")

    def _capped(self, sizes: Sizes) -> set[tuple[str, int, int]]:
        """The axes of grids that are no shorter with less work, though they are at the smallest sizes."""

        def axes(sizes: Sizes) -> set[tuple[str, int, int]]:
            return {(each.kernel, *axis) for each in self._traced(sizes).launches for axis in enumerate(each.grid)}

        less = {name: max(size * 3 // 4, self._floor[name]) for name, size in sizes.items()}
        least = axes(self._floor)
        lasting = (axes(sizes) & axes(less)) - least
        return {
            (k, a, n) for k, a, n in lasting if n >= _LEAST_CAP and any(o[:2] == (k, a) and o[2] < n for o in least)
        }

    def _smallest(self) -> Sizes:
        """Equal sizes stay equal, unless that leaves it too large."""
        own = self._sizes
        equal = list(dict.fromkeys(tuple(name for name in own if own[name] == size) for size in own.values()))
        sizes = self._shrunk(own, equal, loosely=True)
        if self._traced(sizes).largest > _BEARABLE:
            sizes = self._shrunk(sizes, [(name,) for name in own], loosely=True)
        return sizes

    def _long(self, sizes: Sizes) -> Iterator[Sizes]:
        most = max(_AFFORDABLE, self._traced(self._floor).largest)
        shrunk = sorted((name for name in sizes if sizes[name] < self._sizes[name]), key=lambda n: -self._sizes[n])
        for name in shrunk[:_MOST_LONG]:
            start = sizes | {name: self._sizes[name]}
            if self._is_alike(start):
                found = self._shrunk(start, [(other,) for other in sizes if other != name], loosely=False)
                if self._traced(found).largest <= most and not self._has_new_fault(found):
                    yield found

    def _shrunk(self, sizes: Sizes, groups: list[Group], *, loosely: bool) -> Sizes:
        """The longest dimension first. Only what is still too large after that loses its remainders."""
        while not self._is_comfortable(self._traced(sizes)):
            steps = (each for group in _longest_first(groups, sizes) for each in self._faithful(sizes, group))
            if not (smaller := next(steps, None)):
                break
            sizes = smaller
        while loosely and self._traced(sizes).largest > _BEARABLE:
            halved = (_with(sizes, group, _half(sizes[group[0]])) for group in _longest_first(groups, sizes))
            if not (smaller := next((each for each in halved if each != sizes and self._is_alike(each)), None)):
                break
            sizes = smaller
        return sizes

    def _faithful(self, sizes: Sizes, group: Group) -> Iterator[Sizes]:
        """With fewer whole tiles and the same remainder, or with fewer programs that each do the same."""
        size, tile = sizes[group[0]], self._tile
        tiles, rest = divmod(size, tile)
        if tiles >= 2 * _LEAST_TILES and self._is_alike(fewer := _with(sizes, group, tiles // 2 * tile + rest)):
            yield fewer
        elif size % 2 == 0 and self._is_followed and self._is_alike(half := _with(sizes, group, size // 2)):
            before, after = _programs(self._traced(sizes)), _programs(self._traced(half))
            pairs = list(zip(before, after, strict=False))
            if pairs and all(new >= _LEAST_PROGRAMS and old in (2 * new, 4 * new) for old, new in pairs):
                yield half

    def _is_comfortable(self, call: DryCall) -> bool:
        return call.largest <= _COMFORTABLE and sum(_programs(call)) <= _MOST_PROGRAMS

    def _is_alike(self, sizes: Sizes) -> bool:
        conditions = (each for each in self._assignment.conditions if names_in(each) <= sizes.keys())
        if any(sizes[name] < least for name, least in self._floor.items()) or not all(
            holds(c, sizes) for c in conditions
        ):
            return False
        call, own = self._traced(sizes), self._own
        # A new shape may fill a cache, so only all that the own sizes do has to be done.
        has_path = self._path <= call.path
        if own.obstacle is Obstacle.VALUES:  # what it does from there on isn't known, so it has to get there
            return has_path and (call.obstacle, call.where) == (own.obstacle, own.where)
        if not self._is_followed:
            return call.error is None or bool(own.error)
        is_through = call.obstacle is None and not call.unlaunched and (all(_programs(call)) or not all(_programs(own)))
        has_same_kernels = {each.kernel for each in call.launches} == {each.kernel for each in own.launches}
        return (
            is_through
            and has_same_kernels
            and (self._likeness < _Likeness.PATH or has_path)
            and (self._likeness < _Likeness.NUMBERS or self._numbers <= call.extents)
            and (self._likeness < _Likeness.CAPS or not self._caps or self._caps <= self._capped(sizes))
            and not (self._depth is Depth.ADDRESSES and self._has_new_fault(sizes))
        )

    def _has_new_fault(self, sizes: Sizes) -> bool:
        call = self._caller.call(sizes, Question(Depth.ADDRESSES))
        return self._is_followed and bool(call.error or call.faults.keys() - self._own.faults.keys())

    def _traced(self, sizes: Sizes) -> DryCall:
        return self._caller.call(sizes, Question(traces=self._file))

    def _own_tile(self) -> int:
        """Not a block that grows with its row."""
        halved = self._traced({name: max(_half(size), self._floor[name]) for name, size in self._sizes.items()})
        theirs = {(each.kernel, *item) for each in halved.launches for item in constants_of(each).items()}
        lasting = [
            replace(each, config={k: v for k, v in each.config.items() if not theirs or (each.kernel, k, v) in theirs})
            for each in self._own.launches
        ]
        return max(largest_tile(lasting), 16)


def _half(size: int) -> int:
    """An odd size stays odd."""
    return size // 2 | size % 2


def _with(sizes: Sizes, group: Group, size: int) -> Sizes:
    return sizes | dict.fromkeys(group, size)


def _longest_first(groups: list[Group], sizes: Sizes) -> list[Group]:
    return sorted(groups, key=lambda group: -sizes[group[0]])


def _programs(call: DryCall) -> list[int]:
    return [math.prod(launch.grid) for launch in call.launches]
