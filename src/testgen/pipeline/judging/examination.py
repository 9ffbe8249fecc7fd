"""One candidate's calls on one problem: its own cases, others, and those that the kernels ask for."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from testgen.model.case import REACH, Case
from testgen.model.contract import Certainty, Constraint
from testgen.model.exercise import CaseExercise
from testgen.model.expressions import names_in
from testgen.model.findings import Code, Finding, Severity
from testgen.model.judging import Answer, Assignment, Duty, Mark
from testgen.model.launch import Launch, largest_tile
from testgen.model.production import in_words
from testgen.model.provenance import ResultSource
from testgen.model.run import BackendInfo, RunResult
from testgen.pipeline.exercise import by_case
from testgen.pipeline.judging.parties import Party, marks_of
from testgen.pipeline.judging.posed import PosedProblem
from testgen.planning.resizing import Resizer, sizes_only
from testgen.planning.steering import CaseSearch, Ending, SearchOver, TriedCase
from testgen.repair.attempt import stops_a_call

_DIRECT = 1 << 18  # elements in a tensor, up to which an own case needs no stand-in
_LARGEST_TILE = 1 << 14
_MOST_BEYOND = 1 << 20  # the product of the sizes of a case beyond a tile
_LEAST_FOR_OWN = 20.0  # seconds for the checks that decide `wrong`, whatever is left of the budget
_FOR_ONE_OTHER = 20.0  # seconds
_LATE = "the time budget ran out in the search for cases that reach more of the kernels: raise --budget"


class Standing(Enum):
    OWN = auto()
    LONG = auto()  # its own too, with one dimension so long that another order of a sum may show
    OTHER = auto()


@dataclass
class CaseAttempt:
    case: Case
    standing: Standing
    findings: list[Finding] = field(default_factory=list)  # that its own worker saw
    answer: Answer | None = None
    launches: tuple[Launch, ...] = ()
    provenance: ResultSource | None = None
    exercise: CaseExercise | None = None
    raw_exercise: CaseExercise | None = None  # without the targets of sizes and launches
    mark: Mark | None = None
    is_planned: bool = True

    @property
    def is_valid(self) -> bool:
        return self.mark is not None and self.mark.refusal is None

    @property
    def is_by_torch(self) -> bool:
        return bool(self.provenance and self.provenance.producer.is_torch)


class CandidateExam:
    def __init__(self, problem: PosedProblem, reference: Party, candidate: Party, api_name: str, budget: float) -> None:
        self.problem, self._reference, self._candidate, self._api_name = problem, reference, candidate, api_name
        self._deadline = time.monotonic() + budget
        self.attempts: list[CaseAttempt] = []
        self.stops: list[Finding] = []  # of no case, as from the import
        self.at_own_sizes: list[Finding] = []  # from following them without memory
        self.coverage: list[str] = []
        self.stood_in: list[str] = []  # in words
        self.gaps: list[str] = []
        self.assumptions: list[str] = []
        self.backend: BackendInfo | None = None
        self.output = ""
        self.is_partial = False

    @property
    def time_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def _ask(self, duty: Duty, cases: Iterable[Case], standing: Standing, *, checks: bool = False) -> RunResult:
        problem, options = self.problem, self._candidate.request.options
        cases, is_own = tuple(cases), standing is Standing.OWN
        assignment = Assignment(
            duty,
            problem.rules,
            self._api_name,
            cases,
            floor=problem.floor,
            conditions=problem.conditions,
            direct=_DIRECT,
            traces_results=standing is not Standing.LONG,  # it takes the path of a stand-in
        )
        timeout = options.timeout if is_own else min(options.timeout, _FOR_ONE_OTHER)
        options = replace(
            options,
            timeout=timeout,
            budget=max(self.time_left, _LEAST_FOR_OWN) if is_own else self.time_left,
            longest=60 + self.time_left + timeout * (len(cases) + 2) if not options.compile_for else None,
            compile_for=options.compile_for if checks and is_own else None,
            require=None if duty is Duty.SCALE else options.require,
        )
        changes = {"options": options, "checks": checks, "checks_only_memory": not is_own}
        outcome = self._candidate.ask(assignment, alone=duty is Duty.SCALE, **changes)
        if any(each.code is Code.WORKER_LOST for each in outcome.findings):  # once may be the machine's doing
            outcome = self._candidate.ask(assignment, alone=duty is Duty.SCALE, **changes)
            lost = (replace(f, code=Code.CRASH, next="") if f.code is Code.WORKER_LOST else f for f in outcome.findings)
            outcome = replace(outcome, findings=tuple(lost))
        self.output = outcome.output or self.output
        self.is_partial |= outcome.is_partial
        if is_own:
            self.coverage += outcome.coverage
            self.gaps += outcome.gaps
            self.assumptions += outcome.assumptions
        return outcome

    def stand_ins(self) -> tuple[list[Case], list[Case]]:
        """For the own cases that are too large to run: one like each, and those with one long dimension."""
        large = {case.id: case for case in self.problem.large}
        if not large:
            return [], []
        outcome = self._ask(Duty.SCALE, large.values(), Standing.OWN)
        found = {each.case_id: each for each in outcome.stand_ins if each.case_id in large}
        self.at_own_sizes += [each for each in outcome.findings if each.case_id in found]
        alike, long = [], []
        for case in large.values():
            shape, stand_in = in_words(case.totals), found.get(case.id)
            if stand_in is None:  # the calls that have memory will show why
                self.gaps.append(f"nothing is checked at {shape} itself")
                alike.append(replace(case, sizes=self._floor_of(case)))
            elif stand_in.sizes is None:
                self.gaps.append(
                    f"no values are checked at {shape}: it is too large, and no smaller sizes run the same code"
                )
            else:
                alike.append(replace(case, sizes=self._within(case, stand_in.sizes)))
                if stand_in.sizes != case.sizes:
                    self.stood_in.append(f"{in_words(alike[-1].totals)} stands in for {shape}")
            for sizes in stand_in.long if stand_in else ():
                name = max(case.sizes, key=lambda name: (sizes.get(name) == case.sizes[name], case.totals[name]))
                long.append(replace(case, id=f"{case.id}-{name}", sizes=self._within(case, sizes)))
        return alike, list({case.id: case for case in long}.values())

    def _within(self, case: Case, sizes: dict[str, int]) -> dict[str, int | tuple[int, ...]]:
        """They come from the candidate's process."""
        floor = self.problem.floor
        return {name: min(max(sizes.get(name, 0), floor.get(name, 1)), own) for name, own in case.totals.items()}

    def _floor_of(self, case: Case) -> dict[str, int | tuple[int, ...]]:
        return {name: min(size, self.problem.floor.get(name, 64)) for name, size in case.totals.items()}

    def answer(self, cases: Sequence[Case], standing: Standing, *, checks: bool) -> list[CaseAttempt]:
        """Only those that the worker got to."""
        if not cases:
            return []
        outcome = self._ask(Duty.ANSWER, cases, standing, checks=checks)
        self.backend = outcome.backend or self.backend
        made = []
        for case in cases:
            attempt = CaseAttempt(
                case,
                standing,
                findings=[each for each in outcome.findings if each.case_id == case.id],
                answer=next((each for each in outcome.answers if each.case_id == case.id), None),
                launches=next((each.launches for each in outcome.cases if each.id == case.id), ()),
                provenance=next((each for each in outcome.provenance if each.case_id == case.id), None),
            )
            exercise = by_case(outcome, self._candidate.request.operator, [case])
            attempt.exercise = next((each for each in exercise if each.case_id == case.id), None)
            attempt.raw_exercise = next((each for each in outcome.exercise if each.case_id == case.id), None)
            if attempt.answer or attempt.findings:
                made.append(attempt)
        ids = {case.id for case in cases}
        if standing is Standing.OWN:
            self.stops += [each for each in outcome.findings if each.case_id not in ids]
            if len(made) < len(cases) and not outcome.findings:
                code = Code.TOO_SLOW if outcome.is_partial else Code.CRASH
                self.stops.append(Finding(code, "its process ended its work without giving every result"))
        self.attempts += made
        return made

    def mark(self) -> None:
        """Drops the answers, which may be large."""
        waiting = [each for each in self.attempts if each.mark is None]
        answers = [each.answer for each in waiting if each.answer]
        marks = marks_of(self._reference, self.problem, [each.case for each in waiting], answers)
        for each in waiting:
            each.mark = marks[each.case.id]
            each.answer = each.answer and replace(each.answer, result=None, changed=None)

    def fall_back(self, attempt: CaseAttempt) -> None:
        """From a stand-in that gives no verdict to the smallest sizes, which are less like the problem's."""
        least = replace(attempt.case, sizes=self._floor_of(attempt.case))
        if least != attempt.case:
            self.attempts.remove(attempt)
            self.gaps.append(f"{in_words(attempt.case.totals)} can't be run, so {in_words(least.totals)} stands in")
            self.answer([least], Standing.OWN, checks=True)

    def steer(self, planned: Sequence[TriedCase], launches: Sequence[Launch], standing: Standing) -> None:
        """The reference is asked only afterwards, so a fault here may still turn out to be an invalid input's."""
        start = next((each.case for each in planned if each.ending is Ending.CLEAN and each.case.sizes), None)
        if start is None:
            return
        alike = [each for each in planned if each.case.sizes.keys() == start.sizes.keys()]
        contract = sizes_only(list(start.sizes), (start.dtype,))
        conditions = (each for each in self.problem.conditions if names_in(each) <= start.sizes.keys())
        contract = replace(contract, constraints=tuple(Constraint(each, Certainty.DECLARED) for each in conditions))

        def run(case: Case) -> TriedCase:
            if not self.problem.allows(case):
                return TriedCase(case, Ending.NO_VERDICT, CaseExercise(case.id, (), ()))
            if not self.time_left:
                self.gaps.append(_LATE)
                self.is_partial = True
                raise SearchOver
            made = self.answer([case], Standing.OTHER, checks=False)
            for each in made:
                each.standing, each.is_planned = standing, False
            if not made or any(each.code in (Code.CRASH, Code.TIMEOUT, Code.TOO_SLOW) for each in made[0].findings):
                raise SearchOver  # that costs too much to risk another
            return tried(made[0], is_sure=False)

        try:
            beyond = [run(case) for case in _beyond_tile(alike, start, largest_tile(launches), Resizer(contract))]
        except SearchOver:
            return
        CaseSearch(contract, [*alike, *beyond], run, None).cases(may_scale=False, is_compared=False)


def tried(attempt: CaseAttempt, *, is_sure: bool = True) -> TriedCase:
    faults = [each for each in attempt.findings if each.severity not in (Severity.HAZARD, Severity.LIMIT)]
    is_clean = attempt.exercise and not faults and not any(map(stops_a_call, attempt.findings))
    ending = Ending.CLEAN if is_clean and (attempt.is_valid or not is_sure) else Ending.NO_VERDICT
    return TriedCase(attempt.case, ending, attempt.exercise or CaseExercise(attempt.case.id, (), ()))


def _beyond_tile(planned: Sequence[TriedCase], start: Case, tile: int, resizer: Resizer) -> Iterator[Case]:
    """A kernel that takes one tile for a whole row has no loop, and so no target that would ask for a longer row."""
    size = (tile + tile // 8) | 1
    usable = [each.case for each in planned if each.ending is Ending.CLEAN and each.case.options == start.options]
    least = {name: min(case.totals[name] for case in usable) for name in start.sizes}
    for name in start.sizes if 1 < tile <= _LARGEST_TILE else ():
        if max(case.totals[name] for case in usable) <= tile:
            wanted = {name: size} | {other: max(least[other], 2) for other in least if other != name}
            sizes = resizer.nearest(start.sizes, [f"{name} > {tile}"], wanted)
            if sizes and math.prod(replace(start, sizes=sizes).totals.values()) <= _MOST_BEYOND:
                yield replace(start, id=f"{REACH}-{name}-beyond-{tile}", sizes=sizes)
