"""Run a test that exists on an operator, and reach a verdict."""

from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.result import OracleInfo, Result
from testgen.model.run import RunRequest, RunResult
from testgen.model.status import Status
from testgen.pipeline.archives import archived_operator, reference_behind, replacing, run_reference, with_archive
from testgen.pipeline.existing import open_test
from testgen.pipeline.job import Job
from testgen.pipeline.large_sizes import with_large_sizes
from testgen.pipeline.results import stopped
from testgen.pipeline.summary import with_stored_notes
from testgen.pipeline.verdict import Verdict, without_reference
from testgen.project import files
from testgen.project.recipe import archive_of

_NEAR = 1000  # times the bound of an archive
_OWN_ORACLE = "the baseline comes from this very file, and an operator is never its own oracle"


@dataclass(frozen=True)
class RunChoices:
    ref: Path | None = None  # an operator to compare with
    ref_result: Path | None = None  # or its archive
    case_id: str | None = None
    archives: bool = True
    keeps_archive: bool = True  # or else it stays in the job's scratch folder


def run_test(test: Path, job: Job, choices: RunChoices) -> Verdict:
    result = Result(str(job.operator), Status.OK, test_file=str(test))
    try:
        existing = open_test(test, job)
        existing = replace(existing, request=replace(existing.request, case_id=choices.case_id))
        result = existing.described_in(result)
        request, result = _with_baseline(existing.request, result, job, choices)
        own = request.header.operator
        is_other = own is not None and not files.is_same_file(test.parent / own, job.operator)
        request = replace(request, is_candidate=is_other or request.compare_with is not None)
        result = with_stored_notes(result, request.header, existing.text)
        baseline, archive = request.compare_with, archive_of(job.operator, request.header, test)
        is_own_archive = baseline is not None and files.is_same_file(Path(baseline), archive)
        archives = choices.archives and choices.case_id is None and not is_own_archive
        outcome = job.run(replacing(request, archive) if archives else request, archives=archives)
        ref = choices.ref or (reference_behind(choices.ref_result, request) if choices.ref_result else None)
        if ref and _may_be_rounding(request, outcome):
            request = replace(request, compare_with=str(run_reference(request, ref, job, calibrates=True).archive))
            outcome = job.run(replacing(request, archive) if archives else request, archives=archives)
        outcome = with_large_sizes(job, request, outcome, existing.text, choices.ref)
        if choices.ref and not files.is_same_file(choices.ref, job.operator):
            from testgen.pipeline.judging.extra_calls import with_extra_calls  # slow to import

            outcome = with_extra_calls(job, request, outcome, existing.text, choices.ref)
        result = existing.concluded(result, outcome)
        if choices.keeps_archive:
            result = with_archive(result, outcome, archive)
    except Exception as error:
        return Verdict(stopped(result, error))
    has_reference = request.header.oracle_kind not in (None, "none")
    if result.status is Status.PASSED and not has_reference and _is_own_oracle(job, choices, is_own_archive, outcome):
        result = replace(
            result,
            status=Status.UNVERIFIED,
            values=without_reference(result, outcome),
            gaps=(_OWN_ORACLE, *result.gaps),
        )
        return Verdict(result, outcome, is_independent=False)
    return Verdict(result, outcome)


def _may_be_rounding(request: RunRequest, outcome: RunResult) -> bool:
    """An archive doesn't show how large an element's terms are, and TF32's error follows those."""
    has_mismatch = any(finding.code is Code.MISMATCH for finding in outcome.findings)
    is_near = all((case.error_ratio or 0) < _NEAR for case in outcome.cases)
    return bool(request.header.format and outcome.allowed_tf32 and has_mismatch and is_near)


def _with_baseline(request: RunRequest, result: Result, job: Job, choices: RunChoices) -> tuple[RunRequest, Result]:
    if (choices.ref or choices.ref_result) and request.header.mode != "differential":
        message = "--ref and --ref-result are for differential tests"
        raise FindingError(Code.USAGE, message, where=Location.of(request.test_path))
    if choices.ref:
        run = run_reference(request, choices.ref, job)
        result = replace(result, oracle=OracleInfo("operator", str(choices.ref)))
        if run.is_reused:
            result = replace(result, coverage=(f"the baseline is the one kept in {run.archive}, which is up to date",))
        return replace(request, compare_with=str(run.archive)), result
    if archive := choices.ref_result:
        if not archive.is_file():
            raise FindingError(Code.BAD_ARCHIVE, "no such file", where=Location.of(archive))
        request = replace(request, compare_with=str(archive), digests=archived_operator(archive, request))
        return request, replace(result, oracle=OracleInfo("archive", str(archive)))
    return request, result


def _is_own_oracle(job: Job, choices: RunChoices, is_own_archive: bool, outcome: RunResult) -> bool:
    if choices.ref:
        return files.is_same_file(choices.ref, job.operator)
    return is_own_archive and outcome.baseline_has_same_source
