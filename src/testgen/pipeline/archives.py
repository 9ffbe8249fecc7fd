"""A differential test's archive: keeping it beside the operator, and getting a baseline from a reference operator."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.result import Result
from testgen.model.run import RunRequest, RunResult
from testgen.model.status import Status
from testgen.pipeline.existing import operator_in
from testgen.pipeline.gate import failing_part
from testgen.pipeline.job import Job
from testgen.pipeline.results import finding_for, noted
from testgen.project import files
from testgen.project.recipe import archive_of
from testgen.source.imports import digest_with_imports


def with_archive(result: Result, outcome: RunResult, operator: Path) -> Result:
    """Keeps the run's archive, if it has one."""
    if outcome.archive is None:
        return result
    archive = archive_of(operator)
    if _keep(Path(outcome.archive), archive):
        return replace(result, archive=str(archive))
    return noted(result, gaps=[f"no archive was kept: {archive} can't be written"])


def _keep(made: Path, archive: Path) -> bool:
    if not os.access(archive.parent, os.W_OK) or archive.is_dir():
        return False
    try:
        files.copy_atomically(made, archive)
    except OSError:
        return False
    return True


def archived_operator(archive: Path, operator: Path) -> dict[str, str]:
    """The file that an archive is named after. If that is the one under test, it is being edited on purpose."""
    source = archive.with_name(f"{archive.name.removesuffix('_result.pt')}.py")
    is_reference = archive == archive_of(source) and source.is_file() and not files.is_same_file(source, operator)
    return {"archived operator": digest_with_imports(source)} if is_reference else {}


@dataclass(frozen=True)
class ReferenceRun:
    archive: Path
    is_reused: bool


def run_reference(request: RunRequest, ref: Path, job: Job) -> ReferenceRun:
    """In a worker of its own, so that the two operators share no state."""
    archive = archive_of(ref)
    try:
        request = replace(
            request,
            operator_path=str(ref),
            operator=operator_in(ref, request.header).operator,
            options=replace(request.options, compile_for=None),
            is_baseline=True,
            checks=False,
            evidence_to=None,
            reuse=str(archive) if archive.is_file() else None,
        )
        outcome = job.run(request, archives=True)
    except Exception as error:
        outcome = RunResult(findings=(finding_for(error, str(ref)),))
    if failing := failing_part(request, outcome):
        raise FindingError.of(_about_the_reference(failing[0], ref))
    if outcome.reused:
        return ReferenceRun(archive, is_reused=True)
    if outcome.archive is None:
        raise FindingError(Code.WORKER_LOST, f"the run of the reference operator {ref.name} left no results")
    if request.case_id is None:
        _keep(Path(outcome.archive), archive)  # only to spare the next run
    return ReferenceRun(Path(outcome.archive), is_reused=False)


def _about_the_reference(finding: Finding, ref: Path) -> Finding:
    is_its_fault = finding.code.status is Status.FAILED and finding.code is not Code.DEVICE_BROKEN
    if not is_its_fault and finding.code is not Code.INPUT_REJECTED:
        return finding
    message = f"the reference operator {ref.name} fails the test itself: {finding.message}"
    return replace(finding, code=Code.BAD_REFERENCE, message=message, next="Fix it, or choose another.")
