"""From a run to its status: `passed` needs a whole run in which every case was compared and nothing was found."""

import re
from dataclasses import replace

from testgen.api.subject import Draft
from testgen.model.findings import Code, Finding, distinct
from testgen.model.header import Header
from testgen.model.operator import Operator
from testgen.model.result import OracleInfo
from testgen.model.run import RunResult
from testgen.model.status import Status, worst
from testgen.model.words import counted, listing

# How devices' messages spell the dtypes that a wrapper may bring in by itself.
_SPELLINGS = {
    "float64": r"DT_DOUBLE|'Double'|float64|fp64",
    "bfloat16": r"DT_BF(LOAT)?16|'BFloat16'|bf16",
    "float8": r"fp8|Float8|e4m3|e5m2",
}


def conclude(draft: Draft, header: Header, outcome: RunResult, operator: Operator | None, test_text: str) -> None:
    findings = tuple(_placed(_attributed(f, draft, test_text), outcome, operator) for f in outcome.findings)
    if not findings and not outcome.is_complete:
        findings = (Finding(Code.WORKER_LOST, "the worker stopped before the run was over"),)
    # The extra checks come after a case has been given its status.
    cases = tuple(
        replace(case, status=worst([case.status, *(f.code.status for f in findings if f.case_id == case.id)]))
        for case in outcome.cases
    )
    statuses = [finding.code.status for finding in findings] or [case.status for case in outcome.cases]
    compared = any(case.status is Status.PASSED or case.error_ratio is not None for case in outcome.cases)
    if draft.result.oracle.kind == "none" and (compared or header.oracle_kind not in (None, "none")):
        draft.update(oracle=OracleInfo(header.oracle_kind or "test", header.oracle))
    clean = sum(case.status in (Status.PASSED, Status.UNVERIFIED) for case in cases)
    launched = dict.fromkeys(launch.kernel for case in outcome.cases for launch in case.launches)
    coverage = [f"{clean} of {counted(len(outcome.cases), 'case')} ran clean"] if outcome.cases else []
    if launched:
        coverage[0] += f", launching {listing(launched)}"
    gaps = list(outcome.gaps)
    if outcome.cases and draft.result.oracle.kind == "none" and header.format is None:
        gaps.insert(0, "nothing checked the values: compare with --ref or --ref-result")
    draft.outcome = outcome
    draft.update(
        status=worst(statuses or [Status.UNVERIFIED]),
        backend=outcome.backend,
        cases=cases,
        findings=distinct(findings),
        assumptions=tuple(dict.fromkeys([*draft.result.assumptions, *outcome.assumptions])),
        coverage=(*coverage, *draft.result.coverage, *outcome.coverage),
        gaps=tuple(dict.fromkeys([*draft.result.gaps, *gaps])),
        output=outcome.output,
    )


def _attributed(finding: Finding, draft: Draft, test_text: str) -> Finding:
    if finding.code is Code.INPUT_REJECTED and draft.result.oracle.kind in ("operator", "archive"):
        return replace(finding, code=Code.OPERATOR_ERROR, next="The baseline accepts it.")
    if finding.code is Code.DTYPE_UNSUPPORTED:
        lacking = re.split(r"should be|supported (fp8 )?dtypes", finding.complaint.text)[0]
        for dtype in (name for name, pattern in _SPELLINGS.items() if re.search(pattern, lacking)):
            if not re.search(rf"torch\.{dtype}|double", test_text):
                advice = f"The test uses no {dtype}: the operator brings it in, and this device lacks it."
                return replace(finding, code=Code.OPERATOR_ERROR, next=advice)
    return finding


def _placed(finding: Finding, outcome: RunResult, operator: Operator | None) -> Finding:
    """Wrong values have no line of their own, but where one kernel ran they have that kernel's."""
    if finding.code is not Code.MISMATCH or finding.location or operator is None:
        return finding
    launched = {launch.kernel for case in outcome.cases if case.id == finding.case_id for launch in case.launches}
    places = [kernel.location for kernel in operator.kernels if kernel.name in launched and kernel.language]
    return replace(finding, where=places[0] if len(places) == 1 else operator.location)
