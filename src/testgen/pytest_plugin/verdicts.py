"""From the result of a whole test to that of one of its cases."""

from collections.abc import Collection
from dataclasses import replace

from testgen.model.findings import occurrences_of
from testgen.model.result import Result
from testgen.model.status import Status, worst
from testgen.pipeline.causes import by_cause


def share_of(result: Result, case_id: str, items: Collection[str]) -> Result | None:
    """None if another case ended the run before this one. What belongs to no item counts against all of them."""
    own = [case for case in result.cases if case.id == case_id or case.id not in items]
    shown = occurrences_of(result.findings)
    findings = [finding for finding in shown if finding.case_id == case_id or finding.case_id not in items]
    if not findings and all(case.id != case_id for case in own):
        return None
    statuses = [*(case.status for case in own), *(finding.code.status for finding in findings)]
    if not result.findings:  # such as `unverified`, where the baseline comes from the operator itself
        statuses.append(result.status)
    status = worst(statuses)
    if status.exit_code and not findings:  # one refusal stands for every case that it puts in doubt
        findings = [finding for finding in shown if finding.code.status is status]
    return replace(result, status=status, findings=by_cause(findings), cases=tuple(own))


def reason(result: Result) -> str:
    if result.status is Status.UNVERIFIED:
        return "unverified: it ran clean, but nothing checked the values"
    return "; ".join([result.status, *(f"{finding.code}: {finding.message}" for finding in result.findings)])
