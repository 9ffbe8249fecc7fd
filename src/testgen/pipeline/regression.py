"""An operator mustn't be rid of its test by going wrong. Where a new test would be weaker, the old one is run."""

from dataclasses import replace
from pathlib import Path

from testgen.model.case import Case
from testgen.model.contract import Narrowing
from testgen.model.findings import Code, Finding
from testgen.model.result import Result
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.pipeline.execution import RunChoices, run_test
from testgen.pipeline.job import Job
from testgen.pipeline.predecessor import AFRESH, Predecessor
from testgen.pipeline.setup import Setup
from testgen.pipeline.validation import Trial, Validator
from testgen.pipeline.verdict import Verdict
from testgen.planning.resizing import Resizer

IF_MEANT = "Fix the operator. If the change is meant, `testgen gen --update-baseline` makes this the baseline."
# Refusals that a change to the operator can bring about. Any other is about the command, and the user's to mend.
_OF_THE_OPERATOR = (
    *(Code.NO_OPERATOR, Code.NO_ENTRYPOINT, Code.AMBIGUOUS_ENTRYPOINT, Code.CONSTRUCTOR_ARGUMENTS),
    *(Code.UNKNOWN_INPUTS, Code.INPUT_REJECTED, Code.NOTHING_COMPARED, Code.BAD_REFERENCE),
)


def after_refusal(old: Predecessor, refused: Result, baseline: Path | None, job: Job) -> Verdict | None:
    """The old test's verdict, where no new one could be made."""
    cause = next((finding for finding in refused.findings if finding.code.status is Status.REFUSED), None)
    if cause is None or cause.code not in _OF_THE_OPERATOR or old.has_other_instructions:
        return None
    verdict = run_again(old, baseline, job)
    if cause.code is Code.BAD_REFERENCE and verdict.result.status is not Status.FAILED:
        return None  # the user's reference is broken, whatever the old copy of it says
    if verdict.result.status is Status.REFUSED:
        verdict = replace(verdict, result=replace(verdict.result, findings=(*verdict.result.findings, cause)))
    return kept(verdict, f"be refused ({cause.code}: {' '.join(cause.message.split())})")


def in_place_of(
    old: Predecessor, validator: Validator, trial: Trial, new: Result, text: str, baseline: Path | None
) -> Verdict | None:
    """The verdict, if the old test has to stay."""
    if loss := old.loss(validator.setup, trial.test):
        verdict = run_again(old, baseline, validator.job)
        if new.status is Status.FAILED and verdict.result.status is not Status.FAILED:
            return unwritten(Verdict(new, trial.outcome), old, loss)
        return kept(verdict, loss)
    is_repaired = {r.essence for r in trial.test.plan.repairs} - {r.essence for r in old.plan.repairs}
    if old.says_the_same(text) or (old.has_same_sources and is_repaired):  # repairs never hide a fault that was seen
        return None
    verdict = run_again(old, None, validator.job)
    faults = _unseen_faults(verdict, trial, new)
    if old.is_restated(trial.test):
        faults = [fault for fault in faults if _still_shows(fault, old, validator, trial)]
    if not faults:
        return None
    where = f" in the case {faults[0].case_id}" if faults[0].case_id else ""
    return kept(verdict, f"miss the {listing(dict.fromkeys(fault.code for fault in faults))} that it finds{where}")


def kept(verdict: Verdict, loss: str, way_on: str = AFRESH) -> Verdict:
    """The old test's verdict, which says why that test stays. `loss` completes "a new one would"."""
    result = verdict.result
    advice = f"The test is kept as it was, since a new one would {loss}. If that is meant, {way_on}."
    findings = tuple(replace(f, next=advice) if f.code.status is Status.REFUSED else f for f in result.findings)
    summary = ": ".join(["kept the earlier test", *result.coverage[:1]])
    gap = f"the test is kept as it was, since a new one would {loss}: {way_on}"
    result = replace(result, findings=findings, coverage=(summary, *result.coverage[1:]), gaps=(gap, *result.gaps))
    # Such a run is never on record as clean: the user has yet to decide.
    return replace(verdict, result=result, outcome=replace(verdict.outcome or RunResult(), is_partial=True))


def unwritten(new: Verdict, old: Predecessor, loss: str, way_on: str = AFRESH) -> Verdict:
    """The new test's verdict, where the old test stays and finds less."""
    gaps = ("the findings come from the new test, which isn't written", *new.result.gaps)
    result = replace(new.result, test_file=str(old.recipe.output), gaps=gaps)
    return kept(replace(new, result=result), loss, way_on)


def run_again(old: Predecessor, baseline: Path | None, job: Job) -> Verdict:
    """It writes nothing. To agree with one's own baseline is no pass."""
    verdict = run_test(old.recipe.output, job, RunChoices(ref_result=baseline, archives=False))
    if baseline is None:
        return verdict
    result = verdict.result
    findings = tuple(replace(f, next=IF_MEANT) if f.code is Code.MISMATCH else f for f in result.findings)
    status = Status.UNVERIFIED if result.status is Status.PASSED and old.header.needs_baseline else result.status
    return Verdict(replace(result, status=status, findings=findings), verdict.outcome, not old.header.needs_baseline)


def _unseen_faults(old: Verdict, trial: Trial, new: Result) -> list[Finding]:
    """What fails the old test, and is of a kind that doesn't fail the new one."""
    unseen = {f.code for f in old.result.findings if f.code.status is Status.FAILED} - {f.code for f in new.findings}
    if trial.reference:  # then it takes a sign of intent for a write to be allowed
        unseen -= {Code.INPUT_MUTATED}
    in_each_case = old.outcome.findings if old.outcome else ()
    return [fault for fault in dict.fromkeys([*old.result.findings, *in_each_case]) if fault.code in unseen]


def _still_shows(fault: Finding, old: Predecessor, validator: Validator, trial: Trial) -> bool:
    """Whether its case is still a valid input, and fails by the new test's own reference too."""
    case = old.plan.by_id.get(fault.case_id or "")
    if case is None or case.id not in old.dropped_cases(trial.test) or not _is_valid(case, validator.setup, trial):
        return False
    outcome = validator.job.prober(validator.request(trial.test))(case, checks=True, alone=True)
    return any(finding.code is fault.code for finding in outcome.findings)


def _is_valid(case: Case, setup: Setup, trial: Trial) -> bool:
    contract = setup.inputs.contract(trial.reference, Narrowing())
    return (
        list(case.sizes) == [dimension.name for dimension in contract.dimensions]
        and case.dtype in contract.dtypes
        and any(_form(case) == _form(other) for other in trial.test.plan.cases)
        and Resizer(contract).is_valid(case.sizes)
    )


def _form(case: Case) -> object:
    """Its options, values and ranks."""
    return case.settings, [len(size) for size in case.sizes.values() if isinstance(size, tuple)]
