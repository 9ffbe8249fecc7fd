"""After a clean run, add the cases that make the kernels do what the planned ones didn't."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from testgen.model.case import Case
from testgen.model.exercise import CaseExercise, missed_by_all
from testgen.model.findings import Code, Finding, Severity
from testgen.model.repair import narrowing_of
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.mutation.values import with_families
from testgen.pipeline.build import build
from testgen.pipeline.exercise import by_case
from testgen.pipeline.validation import Trial, Validator
from testgen.planning.crossings import crossings
from testgen.planning.steering import SCALED, CaseSearch, Ending, SearchOver, TriedCase
from testgen.repair import doubt
from testgen.repair.attempt import Prober, cause, stops_a_call, turns_away

_LATE = "the time budget ran out in the search for cases that reach more of the kernels: raise --budget"
_MOST_GAPS = 2


def steered(validator: Validator, trial: Trial) -> Trial:
    test, outcome = trial.test, trial.outcome
    if not test.contract.arguments or not outcome.is_complete or any(map(_ends_the_search, outcome.findings)):
        return trial
    # Without the cases that an earlier search added, so that this one goes the same way.
    stated = test.plan.stated | {case.id for case in test.contract.explicit_cases}
    exercise = {each.case_id: each for each in by_case(outcome, validator.setup.subject.operator, test.plan.planned)}
    planned = [
        TriedCase(case, Ending.NO_VERDICT if case.id in stated else Ending.CLEAN, exercise[case.id])
        for case in test.plan.planned
        if case.id in exercise
    ]
    is_compared = trial.reference is not None
    clean = [(each.case, each.exercise) for each in planned if each.ending is Ending.CLEAN]
    if not missed_by_all(each.exercise for each in planned) and not (
        is_compared and any(crossings(clean, test.contract))
    ):
        return trial
    may_scale = "large" in test.plan.families
    able = replace(test, plan=with_families(test.plan, test.contract, SCALED.values() if may_scale else ()))
    runs = _Runs(validator, validator.job.prober(validator.request(able)), has_guesses=bool(test.contract.guessed))
    search = CaseSearch(test.contract, planned, runs.run, narrowing_of(test.plan.repairs).largest)
    found = search.cases(may_scale=may_scale, is_compared=is_compared)
    cases = [case for case in found if case.id not in test.plan.by_id]
    better = with_cases(validator, trial, cases) if cases else trial
    outcome = better.outcome
    gaps = [*runs.errors.values()][:_MOST_GAPS] + [_LATE] * runs.was_late
    outcome = replace(outcome, gaps=(*outcome.gaps, *gaps), is_partial=outcome.is_partial or runs.was_late)
    return replace(better, outcome=outcome)


def _ends_the_search(finding: Finding) -> bool:
    """A hazard leaves ordinary calls right, so further cases can still show something."""
    return finding.severity not in (Severity.HAZARD, Severity.LIMIT)


def with_cases(validator: Validator, trial: Trial, cases: list[Case]) -> Trial:
    """As it was, if the new cases lead to anything but a verdict."""
    validator = validator.having_had(trial.test.plan.with_cases(cases))
    test = build(validator.setup, trial.reference, trial.test.plan.repairs)
    with validator.job.overtime():  # or the search would have taken the time of checks that were made before it
        outcome = validator.thorough_run(test)
    doubted = doubt.excuse(test.contract, test.plan, outcome)
    if unclear := next((each for each in doubted.findings if each.code.status is not Status.FAILED), None):
        gap = f"the cases that would reach more of the kernels are left out: {cause(unclear)}"
    elif outcome.is_partial and not trial.outcome.is_partial and not any(map(_ends_the_search, outcome.findings)):
        gap = _LATE
    else:
        gaps = [each for each in trial.outcome.gaps if trial.outcome.is_partial]
        return Trial(trial.reference, test, replace(outcome, gaps=tuple(dict.fromkeys([*gaps, *outcome.gaps]))))
    return replace(trial, outcome=replace(trial.outcome, gaps=(*trial.outcome.gaps, gap), is_partial=True))


@dataclass
class _Runs:
    validator: Validator
    prober: Prober
    has_guesses: bool
    errors: dict[object, str] = field(default_factory=dict)  # as gaps
    was_late: bool = False

    def run(self, case: Case) -> TriedCase:
        if self.validator.job.is_late:
            self.was_late = True
            raise SearchOver
        outcome = self.prober(case, checks=False, alone=False)
        if not outcome.is_complete:  # a hang or a crash costs too much to risk another
            self.errors |= dict(self._gaps(case, outcome))
            raise SearchOver
        exercise = by_case(outcome, self.validator.setup.subject.operator, [case])
        ending = self._ending(outcome) if exercise else Ending.NO_VERDICT
        if ending is Ending.NO_VERDICT:
            self.errors = dict(self._gaps(case, outcome)) | self.errors
        return TriedCase(case, ending, exercise[0] if exercise else CaseExercise(case.id, (), ()))

    def _ending(self, outcome: RunResult) -> Ending:
        """An error may be the operator's way of refusing an input that we took for valid."""
        faults = [each for each in outcome.findings if _ends_the_search(each)]
        if any(map(stops_a_call, faults)) or any(case.reference_undefined for case in outcome.cases):
            return Ending.NO_VERDICT
        if self.has_guesses and any(fault.code is not Code.MISMATCH for fault in faults):
            return Ending.NO_VERDICT
        return Ending.FAULT if faults else Ending.CLEAN

    def _gaps(self, case: Case, outcome: RunResult) -> Iterator[tuple[object, str]]:
        for each in outcome.findings:
            if each.severity is Severity.WRONG and not turns_away(each):
                gap = f"left out, since it may be no valid input: {case.summary}, which gives {cause(each)}"
                yield (each.code, each.where), gap
