"""A new test's way to its verdict: choose the reference, repair, add cases, and shrink a failure."""

from dataclasses import replace

from testgen.model.findings import Code
from testgen.model.progress import Progress
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.pipeline.gate import failing_part
from testgen.pipeline.job import Job
from testgen.pipeline.large_sizes import with_large_sizes
from testgen.pipeline.problem_sizes import measured
from testgen.pipeline.reference_trials import choose_reference
from testgen.pipeline.results import noted, stopped
from testgen.pipeline.setup import Setup
from testgen.pipeline.steering import steered
from testgen.pipeline.summary import with_further_gaps, with_summary
from testgen.pipeline.usual_cases import with_usual_cases
from testgen.pipeline.validation import Trial, Validator
from testgen.pipeline.verdict import conclude
from testgen.project.options import Options
from testgen.repair import doubt
from testgen.repair.attempt import Deadline
from testgen.repair.minimal import shrink
from testgen.spec import spec_text

_ANOTHER_REFERENCE = "Fix the operator. If it is meant to compute something else, name that with --ref FILE:NAME."


def validate(
    setup: Setup, options: Options, job: Job, result: Result, progress: Progress
) -> tuple[Trial | None, Result]:
    """Without a trial, the result says what stopped it."""
    try:
        validator = Validator(measured(setup, job), job)
        decision = choose_reference(validator, setup.references)
        result = noted(result, gaps=decision.gaps)
        trial = decision.settled(validator)
        gaps = decision.gaps
        if not options.force and (regression := _regression(validator, trial)):
            trial, gaps = regression, ()
            result = replace(result, gaps=setup.gaps)  # without those that say why it has no reference
        if not options.writes_nothing:  # as for a shrunk case, below
            trial = steered(validator, trial)
            trial = with_usual_cases(validator, trial)
        if options.strengthen:
            trial, result = _strengthened(validator, trial, result, progress)
        # Choosing a reference and searching for repairs both stop when the budget is spent.
        if job.is_late or any(repair.is_provisional for repair in trial.test.plan.repairs):
            trial = replace(trial, outcome=replace(trial.outcome, is_partial=True))
        # A shrunk case that no test keeps could be accepted, and would then never occur.
        trial, result = _concluded(validator, trial, result, shrinks=not options.writes_nothing)
        return replace(trial, test=with_further_gaps(trial.test, gaps)), result
    except Exception as error:
        return None, stopped(result, error)


def _regression(validator: Validator, trial: Trial) -> Trial | None:
    """The previous test's reference was found to fit. An operator mustn't be rid of it by going wrong."""
    earlier = validator.setup.earlier_reference
    if trial.reference or earlier is None:
        return None
    again = validator.settled(earlier)
    return again if again.mismatched else None


def _strengthened(validator: Validator, trial: Trial, result: Result, progress: Progress) -> tuple[Trial, Result]:
    from testgen.pipeline.stronger_cases import strengthen  # slow to import, and seldom needed

    stronger = strengthen(validator, trial, progress)
    return stronger.trial, noted(replace(result, mutants=stronger.score), gaps=stronger.gaps)


def _concluded(validator: Validator, trial: Trial, result: Result, *, shrinks: bool) -> tuple[Trial, Result]:
    """The verdict; and the test, with the smallest failing case among the others."""
    test, operator = trial.test, validator.setup.subject.operator
    result = with_summary(result, validator.setup, trial.reference, test)
    outcome = doubt.excuse(test.contract, test.plan, trial.outcome)
    deadline = Deadline(validator.job.budget_end)
    failing = failing_part(validator.request(test), outcome)
    if shrinks and (minimal := shrink(validator.attempt(test, outcome, deadline), failing)):
        test = replace(test, plan=minimal.plan)
        outcome = minimal.outcome
        result = replace(result, minimal_case=minimal.description)
    if deadline.was_missed:
        result = noted(result, gaps=["the time budget ran out before the smallest failing case was found"])
    if trial.reference and trial.reference.is_tried:
        findings = (replace(f, next=_ANOTHER_REFERENCE) if f.code is Code.MISMATCH else f for f in outcome.findings)
        outcome = replace(outcome, findings=tuple(findings))
    outcome = with_large_sizes(validator.job, validator.request(test), outcome, test.text)
    result = conclude(result, validator.request(test), outcome, test.text)
    if result.status is Status.REFUSED and test.contract.arguments:
        result = replace(result, spec=spec_text(operator.api_name, test.contract))
    return Trial(trial.reference, test, outcome), result
