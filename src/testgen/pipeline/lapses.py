"""What the old test finds in today's operator, and the new test doesn't."""

from dataclasses import replace
from pathlib import Path

from testgen.model.case import Case
from testgen.model.contract import Narrowing
from testgen.model.findings import Code, Finding, Severity, occurrences_of
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.pipeline.gate import notices_of
from testgen.pipeline.predecessor import Predecessor
from testgen.pipeline.validation import Trial, Validator
from testgen.planning.resizing import Resizer


def shown_by(result: Result) -> list[Finding]:
    """Every occurrence, whether or not it decides the status."""
    return [each for each in occurrences_of([*result.findings, *result.notices]) if each.code != Code.NO_LONGER_OCCURS]


def unseen(old: Predecessor, before: Result, trial: Trial, new: Result) -> list[Finding]:
    """Of the old test's findings and notices."""
    shown, failing = shown_by(new), [f for f in occurrences_of(new.findings) if f.code.status is Status.FAILED]
    same_cases = old.plan.by_id.keys() - old.dropped_cases(trial.test)

    def is_seen(fault: Finding) -> bool:
        if fault.case_id in same_cases and any(each.case_id == fault.case_id for each in failing):
            return True  # a case may show only its first fault
        if fault.code is Code.INPUT_MUTATED and trial.reference:
            return True  # then it takes a sign of intent for a write to be allowed
        alike = [each for each in shown if (each.identity, each.layout) == (fault.identity, fault.layout)]
        if fault.severity is not Severity.WRONG or fault.case_id is None:
            return bool(alike)
        # A wrong result elsewhere may have another cause, and one that is accepted fails nothing.
        is_planned = fault.case_id in trial.test.plan.by_id
        return is_planned and any(each in failing or each.case_id == fault.case_id for each in alike)

    return [fault for fault in shown_by(before) if not is_seen(fault)]


def still_shows(fault: Finding, old: Predecessor, validator: Validator, trial: Trial) -> bool:
    """Whether its case is still a valid input, and fails by the new test's own reference too."""
    case = old.plan.by_id.get(fault.case_id or "")
    if case is None or case.id not in old.dropped_cases(trial.test) or not _is_valid(case, validator, trial):
        return False
    outcome = validator.job.prober(validator.request(trial.test))(case, checks=True, alone=True)
    return any(finding.code is fault.code for finding in outcome.findings)


def mindful_of(result: Result, other: Result) -> Result:
    """An accepted fault still occurs if either test shows it."""
    shown = shown_by(other)
    gone = tuple(each for each in result.outdated if not any(map(each.covers, shown)))
    if gone == result.outdated:
        return result
    notices = [each for each in result.notices if each.code is not Code.NO_LONGER_OCCURS]
    notices += notices_of(gone, shown_by(result), Path(result.operator or ""))
    return replace(result, outdated=gone, notices=tuple(notices))


def _is_valid(case: Case, validator: Validator, trial: Trial) -> bool:
    contract = validator.setup.inputs.contract(trial.reference, Narrowing())
    return (
        list(case.sizes) == [dimension.name for dimension in contract.dimensions]
        and case.dtype in contract.dtypes
        and any(_form(case) == _form(other) for other in trial.test.plan.cases)
        and Resizer(contract).is_valid(case.sizes)
    )


def _form(case: Case) -> object:
    """Its options, values and ranks."""
    return case.settings, [len(size) for size in case.sizes.values() if isinstance(size, tuple)]
