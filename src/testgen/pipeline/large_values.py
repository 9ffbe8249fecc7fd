"""Runs the cases that have one large dimension. They are extra calls, and never become part of the test."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import MEMORY, Code, Finding, Severity
from testgen.model.production import SizeSearch, ValueTrial, in_words, with_constants
from testgen.model.run import RunRequest, RunResult
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.pipeline.existing import operator_in
from testgen.pipeline.job import Job

_FAULTS = (Code.MISMATCH, Code.KERNEL_ERROR, *MEMORY)
_SECONDS = 20.0  # for one call
_MEMORY = 4.0  # GiB; a real device's libraries take some of it
_SLIGHT = 16  # times the bound, which a long sum in another order than torch's may come to
_LATE = "the time budget ran out before the values were checked at {}: raise --budget"


def with_values_checked(
    job: Job,
    request: RunRequest,
    outcome: RunResult,
    search: SizeSearch,
    trials: Sequence[ValueTrial],
    ref: Path | None,
) -> RunResult:
    request = replace(request, calibrates=outcome.allowed_tf32)
    findings: list[Finding] = []
    done: list[ValueTrial] = []
    late: list[ValueTrial] = []
    for trial in trials:
        if any(each.severity is Severity.WRONG for each in findings):
            break
        if job.is_late:
            late.append(trial)
        elif (found := _faults(trial, _run(job, request, trial, ref, search), is_compared=bool(ref))) is not None:
            done.append(trial)
            known = {(each.code, each.where, each.severity) for each in findings}
            findings += [each for each in found if (each.code, each.where, each.severity) not in known]
    coverage, gaps = _notes(search, done, late, is_cut_short=any(each.severity is Severity.WRONG for each in findings))
    return replace(
        outcome,
        findings=(*outcome.findings, *findings),
        coverage=(*outcome.coverage, *coverage),
        gaps=(*outcome.gaps, *gaps),
        is_partial=outcome.is_partial or bool(late),
    )


def _run(job: Job, request: RunRequest, trial: ValueTrial, ref: Path | None, search: SizeSearch) -> RunResult | None:
    """None if the reference operator doesn't take these sizes."""
    case = replace(trial.case, id="large", reason="one large dimension")
    options = replace(request.options, timeout=min(request.options.timeout, _SECONDS), budget=job.time_left)
    options = replace(options, memory=min(options.memory or _MEMORY, _MEMORY))
    text = with_constants(request.test_text or "", trial.constants)
    request = replace(request, options=options, test_text=text, trial_case=case, case_id=case.id, digests={})
    request = replace(request, checks=not search.is_judged, checks_only_memory=True)
    theirs, request = request, replace(request, calibrates=False)
    if ref is None:
        return job.try_out(request)
    theirs = replace(theirs, operator_path=str(ref), operator=operator_in(ref, request.header, text).operator)
    baseline = job.run(replace(theirs, is_baseline=True), archives=True)
    if baseline.archive is None:
        return None
    try:
        return job.run(replace(request, compare_with=baseline.archive))
    finally:
        Path(baseline.archive).unlink()


def _faults(trial: ValueTrial, run: RunResult | None, *, is_compared: bool) -> list[Finding] | None:
    """None if the run gives no verdict. `is_compared` with a reference operator, which it is meant to replace."""
    if run is None or not run.is_complete or any(case.diverged or case.reference_undefined for case in run.cases):
        return None
    wrong = [each for each in run.findings if each.severity is Severity.WRONG]
    if any(each.code.status is not Status.FAILED for each in run.findings) or any(f.code not in _FAULTS for f in wrong):
        return None
    is_slight = all(case.error_ratio is not None and case.error_ratio < _SLIGHT for case in run.cases)
    shape = in_words(trial.case.totals | trial.constants)
    reason = (
        f"{trial.source.words} asks for such a size" if trial.source else "nothing says that it must reach this size"
    )
    if trial.is_threshold:
        reason = f"beyond the cases' sizes, the wrapper changes its path or caps a block or a grid; {reason}"

    def at_size(finding: Finding) -> Finding:
        if finding.code is Code.MISMATCH and is_slight:
            finding = replace(finding, code=Code.IMPRECISE, next="")
        is_asked = trial.source and finding.code is not Code.IMPRECISE
        return replace(
            finding,
            message=f"at {shape}, {finding.message}\n{reason}",
            case_id=None,
            witness=shape,
            size_severity=Severity.WRONG if is_asked else Severity.LIMIT,
        )

    if is_compared and trial.is_threshold and not wrong and not any(case.launches for case in run.cases):
        return [Finding(Code.KERNEL_UNUSED, f"at {shape}, no kernel runs: the result is torch's", witness=shape)]
    return list(map(at_size, wrong))


def _notes(
    search: SizeSearch, done: list[ValueTrial], late: list[ValueTrial], *, is_cut_short: bool
) -> tuple[list[str], list[str]]:
    def sizes(trials: list[ValueTrial]) -> str:
        return listing(dict.fromkeys(in_words({name: size}) for each in trials for name, size in each.large.items()))

    coverage, gaps = [], []
    what = "values are" if search.is_judged else "with no reference, only memory is"
    if at_real := [each for each in done if not each.is_threshold]:
        coverage.append(f"{what} checked at the real sizes {sizes(at_real)}, each with the others small")
    if beside := [each for each in done if each.is_threshold]:
        coverage.append(f"{what} checked beside the wrapper's thresholds, at {sizes(beside)}")
    if late:
        gaps.append(_LATE.format(sizes(late)))
    tried = {item for trial in (*done, *late) for item in trial.large.items()}
    asked = (item for real in search.real for item in real.sizes.items())
    left = dict.fromkeys(in_words({k: n}) for k, n in asked if (k, n) not in tried and n not in search.seen[k])
    if left and not is_cut_short:
        gaps.append(f"no values are checked at the real {listing(left)}")
    return coverage, gaps
