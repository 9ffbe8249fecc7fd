"""From a run to its status: `passed` needs a whole run in which every case was compared and nothing was found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from testgen.model.findings import Code, Finding, distinct
from testgen.model.header import Header
from testgen.model.operator import Operator
from testgen.model.result import OracleInfo, Result
from testgen.model.run import CaseResult, RunResult
from testgen.model.status import Status, worst
from testgen.model.words import counted, listing

# How devices' messages spell the dtypes that a wrapper may bring in by itself.
_SPELLINGS = {
    "float64": r"DT_DOUBLE|'Double'|float64|fp64",
    "bfloat16": r"DT_BF(LOAT)?16|'BFloat16'|bf16",
    "float8": r"fp8|Float8|e4m3|e5m2",
}


@dataclass(frozen=True)
class Verdict:
    """A result, with what a report keeps besides."""

    result: Result
    outcome: RunResult | None = None  # the run that it rests on
    is_independent: bool = True  # false where the operator was its own baseline


def conclude(result: Result, header: Header, outcome: RunResult, operator: Operator | None, test_text: str) -> Result:
    findings = tuple(
        _placed(_attributed(each, result.oracle, test_text), outcome, operator) for each in outcome.findings
    )
    if not findings and not outcome.is_complete:
        findings = (Finding(Code.WORKER_LOST, "the worker stopped before the run was over"),)
    cases = with_findings(outcome.cases, findings)
    oracle = result.oracle
    compared = any(case.status is Status.PASSED or case.error_ratio is not None for case in outcome.cases)
    if oracle.kind == "none" and (compared or header.oracle_kind not in (None, "none")):
        oracle = OracleInfo(header.oracle_kind or "test", header.oracle)
    gaps = list(outcome.gaps)
    if cases and oracle.kind == "none" and header.format is None:
        gaps.insert(0, "nothing checked the values: compare with --ref or --ref-result")
    return replace(
        result,
        status=status_of(cases, findings),
        oracle=oracle,
        backend=outcome.backend,
        cases=cases,
        findings=distinct(findings),
        assumptions=tuple(dict.fromkeys([*result.assumptions, *outcome.assumptions])),
        coverage=(*_coverage(cases), *result.coverage, *outcome.coverage),
        gaps=tuple(dict.fromkeys([*result.gaps, *gaps])),
        output=outcome.output,
    )


def with_findings(cases: Sequence[CaseResult], findings: Sequence[Finding]) -> tuple[CaseResult, ...]:
    """The extra checks come after a case has been given its status."""
    return tuple(
        replace(case, status=worst([case.status, *(f.code.status for f in findings if f.case_id == case.id)]))
        for case in cases
    )


def status_of(cases: Sequence[CaseResult], findings: Sequence[Finding]) -> Status:
    statuses = [finding.code.status for finding in findings] or [case.status for case in cases]
    return worst(statuses or [Status.UNVERIFIED])


def _coverage(cases: Sequence[CaseResult]) -> list[str]:
    if not cases:
        return []
    clean = sum(case.status in (Status.PASSED, Status.UNVERIFIED) for case in cases)
    line = f"{clean} of {counted(len(cases), 'case')} ran clean"
    launched = dict.fromkeys(launch.kernel for case in cases for launch in case.launches)
    return [f"{line}, launching {listing(launched)}" if launched else line]


def _attributed(finding: Finding, oracle: OracleInfo, test_text: str) -> Finding:
    if finding.code is Code.INPUT_REJECTED and oracle.kind in ("operator", "archive"):
        return replace(finding, code=Code.OPERATOR_ERROR, next="The baseline accepts it.")
    if finding.code is Code.DTYPE_UNSUPPORTED:
        said = re.split(r"should be|supported (fp8 )?dtypes", finding.complaint.text)[0]
        for dtype, pattern in _SPELLINGS.items():
            is_lacking = re.search(pattern, f"{finding.argument or ''} {said}")
            if is_lacking and not re.search(rf"torch\.{dtype}|double", test_text):
                advice = f"The test uses no {dtype}: the operator brings it in, and this device lacks it."
                return replace(finding, code=Code.OPERATOR_ERROR, next=advice)
    return finding


def _placed(finding: Finding, outcome: RunResult, operator: Operator | None) -> Finding:
    """Wrong values have no line of their own, but where one kernel ran they have that kernel's."""
    if finding.code is not Code.MISMATCH or finding.where or operator is None:
        return finding
    launched = {launch.kernel for case in outcome.cases if case.id == finding.case_id for launch in case.launches}
    places = [kernel.location for kernel in operator.kernels if kernel.name in launched and kernel.language]
    return replace(finding, where=places[0] if len(places) == 1 else operator.location)
