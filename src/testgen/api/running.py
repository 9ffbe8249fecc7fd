"""`testgen run`: execute a test, and reach a verdict."""

from dataclasses import replace
from pathlib import Path

from testgen.api import files
from testgen.api.execution import Job, archive_of, job_on, keep_archive
from testgen.api.subject import Draft, Subject, drafting
from testgen.api.verdict import conclude
from testgen.model.findings import Code, FindingError
from testgen.model.header import Header, parse_header
from testgen.model.location import Location
from testgen.model.operator import Operator
from testgen.model.result import OracleInfo, Result
from testgen.model.run import RunOptions, RunRequest
from testgen.model.status import Status
from testgen.runner import Runner
from testgen.source.imports import digest_with_imports
from testgen.source.reading import checked_text

# The test says what to call, so a file whose entrypoint the analyzer can't find may still run.
_ANALYSIS_ONLY = (Code.USAGE, Code.NO_OPERATOR, Code.NO_ENTRYPOINT, Code.AMBIGUOUS_ENTRYPOINT)


def run(
    test: Path,
    operator: Path,
    options: RunOptions,
    runner: Runner,
    *,
    ref: Path | None = None,
    ref_result: Path | None = None,
    case_id: str | None = None,
    report: Path | None = None,
    archives: bool = True,
) -> Result:
    with job_on(operator, options, runner, report) as job:
        draft = job.draft
        text, request = open_test(test, job)
        header, request = request.header, replace(request, case_id=case_id)
        if (ref or ref_result) and header.mode != "differential":
            raise FindingError(
                Code.USAGE, "--ref and --ref-result are for differential tests", where=Location.as_given(test)
            )
        if ref:
            ref_result = _baseline(request, ref, job)
            draft.update(oracle=OracleInfo("operator", str(ref)))
        elif ref_result:
            if not ref_result.is_file():
                raise FindingError(Code.BAD_ARCHIVE, "no such file", where=Location.as_given(ref_result))
            request = replace(request, digests=_archived_operator(ref_result, operator))
            draft.update(oracle=OracleInfo("archive", str(ref_result)))
        is_own_archive = ref_result is not None and files.is_same_file(ref_result, archive_of(operator))
        request = replace(request, compare_with=str(ref_result) if ref_result else None)
        outcome = job.run(request, archives=archives and case_id is None and not is_own_archive)
        conclude(draft, header, outcome, request.operator, text)
        keep_archive(outcome, operator, draft)
        is_own_oracle = (
            files.is_same_file(ref, operator) if ref else is_own_archive and outcome.baseline_has_same_source
        )
        if is_own_oracle and draft.result.status is Status.PASSED and header.oracle_kind in (None, "none"):
            gap = "the baseline comes from this very file, and an operator is never its own oracle"
            draft.update(status=Status.UNVERIFIED, gaps=(gap, *draft.result.gaps))
            draft.is_independent = False
    return job.draft.result


def open_test(test: Path, job: Job) -> tuple[str, RunRequest]:
    """Its text, and the request that runs it."""
    draft = job.draft
    draft.update(test_file=str(test))
    header = parse_header(text := checked_text(test), str(test))
    request = job.request(test, header, _analyse(job.operator, header, draft))
    draft.update(
        api_name=header.api_name,
        api_kind=header.api_kind or draft.result.api_kind,
        compute_kind=header.compute_kind,
        kernels=draft.result.kernels if request.operator else header.kernels,
        considered=(),
    )
    return text, request


def _analyse(path: Path, header: Header, draft: Draft) -> Operator | None:
    checked_text(path)
    try:
        return Subject.analyse(path, header.api_name, draft, init_inputs=True).operator
    except FindingError as error:
        if error.finding.code not in _ANALYSIS_ONLY:
            raise
    return None


def _archived_operator(archive: Path, operator: Path) -> dict[str, str]:
    """The file that an archive is named after. If that is the one under test, it is being edited on purpose."""
    source = archive.with_name(f"{archive.name.removesuffix('_result.pt')}.py")
    is_reference = archive == archive_of(source) and source.is_file() and not files.is_same_file(source, operator)
    return {"archived operator": digest_with_imports(source)} if is_reference else {}


def _baseline(request: RunRequest, ref: Path, job: Job) -> Path:
    """In a worker of its own, so that the two operators share no state."""
    archive = archive_of(ref)
    with drafting(ref) as draft:
        request = replace(
            request,
            operator_path=str(ref),
            operator=_analyse(ref, request.header, draft),
            options=replace(request.options, compile_for=None),
            is_baseline=True,
            checks=False,
            evidence_to=None,
            reuse=str(archive) if archive.is_file() else None,
        )
        outcome = job.run(request, archives=True)
        draft.update(findings=outcome.findings)
    for finding in draft.result.findings[:1]:
        is_its_fault = finding.code.status is Status.FAILED and finding.code is not Code.DEVICE_BROKEN
        if is_its_fault or finding.code is Code.INPUT_REJECTED:
            message = f"the reference operator {ref.name} fails the test itself: {finding.message}"
            finding = replace(finding, code=Code.BAD_REFERENCE, message=message, next="Fix it, or choose another.")
        raise FindingError.of(finding)
    if outcome.reused:
        job.draft.update(coverage=(f"the baseline is the one kept in {archive}, which is up to date",))
        return archive
    if outcome.archive is None:
        raise FindingError(Code.WORKER_LOST, f"the run of the reference operator {ref.name} left no results")
    if request.case_id is None:
        keep_archive(outcome, ref, draft)
    return Path(outcome.archive)
