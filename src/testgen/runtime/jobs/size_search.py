"""Look for faults at large sizes, and choose the large cases whose values can be checked."""

import gc
import time
from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch

from testgen.model.case import GRADIENTS
from testgen.model.findings import STRAYS, Code
from testgen.model.production import RealSize, SizeBase, SizeSearch
from testgen.model.run import Phase
from testgen.runtime.devices.device_backend import DeviceBackend
from testgen.runtime.harness.session import Session
from testgen.runtime.machine.size_faults import Confirmation
from testgen.runtime.sizes import wording
from testgen.runtime.sizes.caller import DryCaller, SearchLate, Workbench
from testgen.runtime.sizes.calls import Depth, Question
from testgen.runtime.sizes.growth import Exploration, Explorer, Occurrence
from testgen.runtime.sizes.real_sizes import Demands
from testgen.runtime.sizes.stage import Stage
from testgen.runtime.sizes.trials import TrialPlanner
from testgen.runtime.sizes.witnesses import ShapeShrinker, SizeWitness
from testgen.runtime.watch.result_shapes import use_native_rules
from testgen.runtime.watch.sparse_memory import Obstacle

_EXPLORING = 0.7  # of the time
_EXACT_WITNESSES = 3  # of each code
_AMPLE = 1 << 33  # elements in a tensor
_LATE = "the time budget ran out in the check of large sizes: raise --budget"


class SizeJob:
    def __init__(self, session: Session, search: SizeSearch) -> None:
        request = session.request
        self._request, self._channel, self._search = request, session.channel, search
        operator = session.load_operator() if search.bases else None
        use_native_rules()
        # Or a collection of all that is imported, or threads that spin, would pass for a slow wrapper.
        gc.freeze()
        torch.set_num_threads(1)
        stage = Stage(request.test_path, request.test_text or "", operator, request.header.api_name or "")
        memory = request.options.device_memory * 2**30
        self._bench = Workbench(search, stage, cast(DeviceBackend, session.backend), session.channel, memory, 0)
        self._found, self._demands = Exploration(), Demands()
        self._reported: set[object] = set()

    def run(self) -> None:
        bench, started = self._bench, time.monotonic()
        bench.deadline = started + _EXPLORING * self._search.seconds
        try:
            self._explore()
        except SearchLate:
            self._note_lateness()
        bench.deadline = max(started + self._search.seconds, time.monotonic() + (1 - _EXPLORING) * self._search.seconds)
        with self._channel.phase(Phase.CHECK):
            self._report()
        try:
            self._plan_trials()
        except SearchLate:
            self._note_lateness()

    def _note_lateness(self) -> None:
        self._channel.note("gaps", _LATE)
        self._channel.send("partial")

    def _explore(self) -> None:
        """Real sizes first, since they decide the verdict."""
        search = self._search
        if search.real and search.bases and (plain := self._caller(search.plain)):
            for real in search.real:
                self._demands.follow(plain, search.plain.needs, real, is_plain=True)
        explorers = []
        for base in search.bases:
            if caller := self._caller(base):
                for real in search.real:
                    self._demands.follow(caller, base.needs, real, is_plain=False)
                explorers.append(Explorer(caller, self._found))
                explorers[-1].explore()
        if explorers and (first := explorers[0].caller).case.values == GRADIENTS and self._found.largest < _AMPLE:
            # Without a backward pass, the same device holds larger inputs.
            forward = DryCaller(self._bench, replace(first.case, values="normal"), first.conditions)
            if forward.got_through(forward.usual):
                Explorer(forward, self._found).explore()
        for explorer in explorers:
            explorer.explore_further()

    def _caller(self, base: SizeBase) -> DryCaller | None:
        conditions = [*self._search.conditions, *base.needs]
        for case in *base.richer, base.case:
            caller = DryCaller(self._bench, case, conditions)
            strays = any(fault.code in STRAYS for fault, _ in caller.usual.faults.values())
            if not (caller.usual.error or strays):
                break
        usual = caller.usual
        if usual.obstacle is Obstacle.VALUES and usual.launches:
            reason = wording.obstacle_in_words(usual)
            self._channel.note("gaps", f"at large sizes, no launch was checked from where {reason}")
        elif usual.obstacle or not usual.launches:
            self._channel.note("gaps", f"addresses at large sizes weren't checked: {wording.obstacle_in_words(usual)}")
            return None
        return caller

    def _report(self) -> None:
        found, demands, channel = self._found, self._demands, self._channel
        left = {site: occurrence for site, (occurrence, _) in demands.faults.items()} | found.occurrences
        # Growth has tried only an autotuner's first config.
        left |= {site: each for site, (each, _) in demands.faults.items() if each.call.config}
        self._reported = set(left)
        witnesses: list[SizeWitness] = []
        while left:
            first = left.pop(min(left, key=lambda site: (site not in demands.faults, left[site].least_peak)))
            if (witness := self._witness(first, witnesses)) is None:
                continue
            witnesses.append(witness)
            fellows = [left.pop(site) for site, other in list(left.items()) if self._are_fellows(first, other)]
            for occurrence in witness.occurrence, *fellows:
                channel.send("findings", wording.finding_of(witness, occurrence, self._real_of(occurrence)))
        for finding in demands.errors:
            channel.report(finding)
        if line := wording.soundness(found, witnesses):
            channel.note("coverage", f"but for the accesses out of bounds, {line}" if self._search.has_strays else line)
        elif self._bench.kernels and not found.obstacles and not self._search.free:
            channel.note("gaps", "addresses at large sizes weren't checked: no size varies")
        for real in demands.followed:
            channel.note("coverage", f"addresses are checked at {real}")
        for gap in *demands.gaps, *wording.gaps_of(found):
            channel.note("gaps", gap)

    def _witness(self, occurrence: Occurrence, earlier: list[SizeWitness]) -> SizeWitness | None:
        fault = occurrence.fault
        shrinker = ShapeShrinker(occurrence, self._found.costly)
        alike = sum(each.occurrence.fault.code is fault.code for each in earlier)
        witness = shrinker.witness(is_exact=alike < _EXACT_WITNESSES or not fault.excess)
        if witness.confirmation is Confirmation.REFUTED:
            gap = f"a possible {fault.code} at {fault.where} didn't show when its program was run, and isn't reported"
            self._channel.note("gaps", gap)
            return None
        if fault.code in STRAYS and not self._real_of(occurrence):
            with suppress(SearchLate):
                if not shrinker.follows_from_other_sizes():
                    return witness
            return None
        return witness

    def _real_of(self, occurrence: Occurrence) -> RealSize | None:
        demand = self._demands.faults.get(occurrence.site)
        return demand[1] if demand else None

    def _are_fellows(self, first: Occurrence, other: Occurrence) -> bool:
        """One narrow index spoils several lines of a kernel, and one grid is used for several kernels."""
        ours, theirs = first.fault, other.fault
        is_same_kernel = ours.kernel == theirs.kernel and first.caller is other.caller
        if self._real_of(first) != self._real_of(other):
            return False
        if ours.code in STRAYS:
            return theirs.code in STRAYS and is_same_kernel and first.pinned == other.pinned
        if ours.code is not theirs.code:
            return False
        if ours.code is Code.OFFSET_OVERFLOW:
            return is_same_kernel and other.least_peak < 2 * first.least_peak
        return ours.code in (Code.GRID_LIMIT, Code.BLOCK_TOO_LARGE) and list(first.pinned)[:1] == list(other.pinned)[:1]

    def _plan_trials(self) -> None:
        search = self._search
        if search.smallest is None:
            return
        conditions = [*search.conditions, *search.plain.needs, *search.habits]
        caller = DryCaller(self._bench, search.smallest, conditions, Question(Depth.LAUNCHES))
        has_reference = self._request.header.has_reference
        planner = TrialPlanner(caller, self._request.operator_path, self._reported, has_reference=has_reference)
        for trial in planner.trials():
            self._channel.send("trials", trial)
