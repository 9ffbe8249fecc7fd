"""From a run to its status: `passed` needs a whole run in which every case was compared and nothing was found."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.case import MINIMAL, Case
from testgen.model.findings import Code, Finding, Severity
from testgen.model.operator import Operator
from testgen.model.result import OracleInfo, Result, ValueCheck
from testgen.model.run import CaseResult, RunRequest, RunResult
from testgen.model.status import Status, worst
from testgen.model.words import counted, listing
from testgen.pipeline.causes import by_cause
from testgen.pipeline.exercise import exercised
from testgen.pipeline.gate import Gate, notices_of, outdated, prepared
from testgen.testfile.loader import load

_WRONG_VALUES = (
    *(Code.MISMATCH, Code.OUTPUT_UNWRITTEN, Code.UNINITIALISED_READ),
    *(Code.GRADIENT_MISMATCH, Code.NARROW_ACCUMULATOR, Code.BATCH_DEPENDENT, Code.REPEATED_NOISE, Code.WRONG_RATE),
    *(Code.INPUT_DROPPED, Code.BLOCK_DEPENDENT),
)
_DOUBTS = (Code.NEEDLESS_OVERFLOW, Code.INPUT_UNUSED)
_UNPLACED = (
    *(Code.MISMATCH, Code.GRADIENT_MISMATCH, Code.NEEDLESS_OVERFLOW, Code.BATCH_DEPENDENT),
    *(Code.SEED_IGNORED, Code.REPEATED_NOISE, Code.WRONG_RATE, Code.INPUT_DROPPED, Code.INPUT_UNUSED),
    Code.BLOCK_DEPENDENT,
)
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


def conclude(result: Result, request: RunRequest, outcome: RunResult, test_text: str) -> Result:
    header = request.header
    gate = Gate.of(request)
    found = [_attributed(each, result.oracle, test_text) for each in outcome.findings]
    found = gate.marked(placed(each, outcome.cases, request.operator) for each in prepared(found, request, outcome))
    failing = [each for each in found if not gate.lets_through(each)]
    if not failing and not outcome.is_complete:
        failing = [Finding(Code.WORKER_LOST, "the worker stopped before the run was over")]
    noticed = [each for each in found if gate.lets_through(each)]
    gone = outdated(gate, found, request, outcome)
    table = _cases_of(test_text) if header.format and (found or outcome.exercise) else ()
    order = _simplest_first(table)
    cases = with_findings(outcome.cases, failing, noticed)
    oracle = result.oracle
    compared = any(case.status is Status.PASSED or case.error_ratio is not None for case in outcome.cases)
    if oracle.kind == "none" and (compared or header.oracle_kind not in (None, "none")):
        oracle = OracleInfo(header.oracle_kind or "test", header.oracle)
    gaps = list(outcome.gaps)
    if cases and oracle.kind == "none" and header.format is None:
        gaps.insert(0, "nothing checked the values: compare with --ref or --ref-result")
    return replace(
        result,
        status=status_of(cases, failing),
        values=values_of(cases, found, is_consistent=outcome.is_consistent),
        oracle=oracle,
        backend=outcome.backend,
        cases=cases,
        findings=by_cause(failing, order),
        notices=(*by_cause(noticed, order), *notices_of(gone, found, Path(request.operator_path))),
        outdated=tuple(gone),
        assumptions=tuple(dict.fromkeys([*result.assumptions, *outcome.assumptions])),
        coverage=(*_coverage(with_findings(outcome.cases, found)), *result.coverage, *outcome.coverage),
        gaps=tuple(dict.fromkeys([*result.gaps, *gaps])),
        output=outcome.output,
        exercised=exercised(outcome, request.operator, table),
    )


def with_findings(
    cases: Sequence[CaseResult], failing: Sequence[Finding], noticed: Sequence[Finding] = ()
) -> tuple[CaseResult, ...]:
    """The worker gave each case its status before the extra checks, and knew of nothing that is only a notice."""

    def status(case: CaseResult) -> Status:
        own = case.status
        if own is Status.FAILED and any(finding.case_id == case.id for finding in noticed):
            own = Status.PASSED if case.values else Status.UNVERIFIED
        return worst([own, *(finding.code.status for finding in failing if finding.case_id == case.id)])

    return tuple(replace(case, status=status(case)) for case in cases)


def status_of(cases: Sequence[CaseResult], findings: Sequence[Finding]) -> Status:
    statuses = [finding.code.status for finding in findings] or [case.status for case in cases]
    return worst(statuses or [Status.UNVERIFIED])


def values_of(cases: Sequence[CaseResult], found: Sequence[Finding], *, is_consistent: bool = False) -> ValueCheck:
    """Whatever is accepted. Inputs or a test that are in doubt, or a run that stopped short, vouch for nothing."""
    if any(finding.code in _WRONG_VALUES and finding.severity is Severity.WRONG for finding in found):
        return ValueCheck.WRONG
    is_compared = any(case.values or case.status is Status.PASSED for case in cases)
    is_sound = all(finding.severity and finding.code not in (Code.CRASH, Code.TIMEOUT) for finding in found)
    if is_compared and is_sound:
        return ValueCheck.MATCHED
    # A call that has gone wrong gets no further checks, so they say nothing of it.
    is_clean = all(each.severity not in (None, Severity.WRONG) and each.code not in _DOUBTS for each in found)
    return ValueCheck.CONSISTENT if is_consistent and is_clean else ValueCheck.UNCHECKED


def without_reference(result: Result, outcome: RunResult | None) -> ValueCheck:
    """The result's `values`, where it has only agreed with the operator's own baseline."""
    if result.values is not ValueCheck.MATCHED:
        return result.values
    found = [*result.findings, *(each for each in result.notices if each.severity)]
    return values_of((), found, is_consistent=bool(outcome and outcome.is_consistent))


def _cases_of(test_text: str) -> Sequence[Case]:
    try:
        return load(test_text).plan.cases
    except (SyntaxError, ValueError, RecursionError):  # that is the finding
        return ()


def _simplest_first(cases: Sequence[Case]) -> list[str]:
    """Ordinary values, default options and the usual dtype come first, and then small sizes.

    A shrunk case comes last: it is reported apart, and neither its id nor its few elements say what sets the fault off.
    """

    def intricacy(case: Case) -> tuple[bool, int, int]:
        peculiarities = len(case.settings) + (case.dtype != cases[0].dtype)
        return case.id.startswith(MINIMAL), peculiarities, math.prod(case.totals.values())

    return [case.id for case in sorted(cases, key=intricacy)]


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


def placed(finding: Finding, cases: Sequence[CaseResult], operator: Operator | None) -> Finding:
    """Wrong values have no line of their own, but where one kernel ran they have that kernel's."""
    if finding.layout and not finding.where and operator:
        return replace(finding, where=operator.location)
    if finding.code not in _UNPLACED or finding.where or operator is None:
        return finding
    launched = {launch.kernel for case in cases if case.id == finding.case_id for launch in case.launches}
    kernels = [each for each in operator.kernels if each.backward_only or finding.code is not Code.GRADIENT_MISMATCH]
    places = [kernel.location for kernel in kernels if kernel.name in launched and kernel.language]
    return replace(finding, where=places[0] if len(places) == 1 else operator.location)
