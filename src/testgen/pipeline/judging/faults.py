"""What each of a candidate's calls counts as: its own fault, a fault only off the problem's inputs, or nobody's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from testgen.model.findings import Code, Finding, Severity
from testgen.model.provenance import Producer, ResultSource
from testgen.model.run import RunOptions
from testgen.pipeline.judging.examination import CaseAttempt, Standing
from testgen.pipeline.judging.posed import PosedProblem

_UNREADABLE = (Code.SYNTAX_ERROR, Code.UNREADABLE, Code.TOO_LARGE)
_UNWRITTEN = (Code.NO_OPERATOR, Code.NO_ENTRYPOINT, Code.CONSTRUCTOR_ARGUMENTS)
_STACK = re.compile(r"No module named '(torch|triton|tilelang|tvm|numpy|torch_npu)'")
_SLIGHT = 16  # times the bound, which a long sum in another order than torch's may come to


def attributed(finding: Finding, options: RunOptions, device: str) -> Finding:
    """With a code of the operator's, wherever the candidate is to blame. The problem's reference got through."""
    code = finding.code
    if code in _UNREADABLE:
        code = Code.IMPORT_ERROR
    elif code in _UNWRITTEN or (code is Code.INPUT_REJECTED and _is_unfinished(finding)):
        code = Code.NOT_IMPLEMENTED
    elif code is Code.MISSING_MODULE and finding.where and not finding.diagnosis:
        code = code if _STACK.search(finding.complaint.text) else Code.IMPORT_ERROR
    elif code is Code.TRITON_VERSION and finding.where and not device.startswith("npu"):
        code = Code.COMPILE_ERROR if finding.is_obsolete or options.place.triton else code
    elif code is Code.OUT_OF_MEMORY:
        code = Code.CRASH
    elif code is Code.INPUT_REJECTED:
        return replace(finding, code=Code.OPERATOR_ERROR, next="The problem's reference accepts it.")
    elif code is Code.BAD_TEST:
        code = Code.CRASH
    return finding if code is finding.code else replace(finding, code=code, next="")


def _is_unfinished(finding: Finding) -> bool:
    return finding.complaint.error_type == "NotImplementedError"


def faults_of(attempt: CaseAttempt, problem: PosedProblem) -> Iterator[Finding]:
    """Both workers' findings, each saying what the call was."""
    mark, call = attempt.mark, problem.described(attempt.case)
    if mark is None or mark.refusal:
        return
    is_slight = attempt.standing is Standing.LONG and mark.error_ratio is not None and mark.error_ratio < _SLIGHT
    for finding in *attempt.findings, *mark.findings:
        if finding.code is Code.MISMATCH and is_slight:
            finding = replace(finding, code=Code.IMPRECISE, next="")
        elif finding.code is Code.MISMATCH:
            weights = "\nits module draws other weights from the same seed" if mark.has_other_weights else ""
            finding = replace(finding, message=finding.message + weights, next="Fix the operator.")
        yield replace(finding, message=f"{finding.message}\nthe call: {call}" if call else finding.message)


def is_refusal(finding: Finding) -> bool:
    """An operator may turn away what its problem doesn't ask for."""
    return finding.code is Code.INPUT_REJECTED


def left_to_torch(attempts: Sequence[CaseAttempt]) -> list[CaseAttempt]:
    """Those above a threshold: smaller calls of the same kind have kernels, and no larger one has."""

    def is_within(small: CaseAttempt, large: CaseAttempt) -> bool:
        ours, theirs = small.case, large.case
        is_same_kind = (ours.dtype, ours.options, ours.sizes.keys()) == (
            theirs.dtype,
            theirs.options,
            theirs.sizes.keys(),
        )
        return is_same_kind and all(size <= theirs.totals[name] for name, size in ours.totals.items())

    by_kernels = [each for each in attempts if each.launches and not each.is_by_torch]
    by_torch = [each for each in attempts if each.is_by_torch and not _is_ragged(each, by_kernels)]
    return [
        each
        for each in by_torch
        if any(is_within(other, each) for other in by_kernels) and not any(is_within(each, o) for o in by_kernels)
    ]


def _is_ragged(attempt: CaseAttempt, by_kernels: Sequence[CaseAttempt]) -> bool:
    """Whether its remainders may be why, and not its size."""
    odd = [name for name, size in attempt.case.totals.items() if size > 16 and size % 16]
    return any(not any(o.case.totals.get(name, 0) % 16 for o in by_kernels) for name in odd)


def kernel_unused(attempt: CaseAttempt, problem: PosedProblem) -> Finding:
    found = attempt.provenance if attempt.provenance and attempt.is_by_torch else None
    finding = (found or ResultSource(attempt.case.id, Producer.NO_LAUNCH)).finding
    call = problem.described(attempt.case)
    return replace(finding, message=f"{finding.message}\nthe call: {call}") if call else finding


def as_hazard(finding: Finding) -> Finding:
    return replace(finding, is_unusual=True, size_severity=None) if finding.severity is Severity.WRONG else finding
