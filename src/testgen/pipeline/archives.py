"""A differential test's archive: keeping it beside the operator, and getting a baseline from a reference operator."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.result import Result
from testgen.model.run import ArchiveChange, RunRequest, RunResult
from testgen.model.status import Status
from testgen.model.words import counted
from testgen.pipeline.existing import operator_in
from testgen.pipeline.gate import failing_part
from testgen.pipeline.job import Job
from testgen.pipeline.results import finding_for, noted
from testgen.project import files
from testgen.project.recipe import archive_of, operator_behind
from testgen.source.files import checked_text
from testgen.source.imports import digest_with_imports


def replacing(request: RunRequest, archive: Path) -> RunRequest:
    """Also asks the worker how its results differ from those that are kept there now."""
    is_there = request.header.mode == "differential" and os.path.isfile(archive) and os.access(archive, os.R_OK)
    return replace(request, replaces=str(archive)) if is_there else request


def with_archive(result: Result, outcome: RunResult, archive: Path) -> Result:
    """Keeps the run's archive, if it has one and nothing was found."""
    if outcome.archive is None or result.findings:
        return result
    change = outcome.archive_change
    if obstacle := _keep(Path(outcome.archive), archive, change):
        return noted(result, gaps=[f"no archive was kept: {archive} {obstacle}"])
    result = replace(result, archive=str(archive))
    if change is None:
        return result
    earlier = f"the earlier baseline's {counted(change.total, 'case')}"
    if change.is_none:
        return replace(result, coverage=(*result.coverage, f"none of {earlier} differs"))
    unmatched = f", and this test lacks {change.unmatched}" if change.unmatched else ""
    differ = "differs" if len(change.differing) == 1 else "differ"
    gap = f"{len(change.differing)} of {earlier} {differ}{unmatched}: it is replaced, and kept as {_previous(archive)}"
    return replace(result, gaps=(gap, *result.gaps))


def _previous(archive: Path) -> Path:
    return archive.with_suffix(".previous.pt")


def _keep(made: Path, archive: Path, change: ArchiveChange | None) -> str | None:
    """Returns what prevents it. A run that changes nothing leaves the previous archive as it is."""
    with suppress(OSError):
        archive.parent.mkdir(parents=True, exist_ok=True)  # in a mirror tree
    if not os.access(archive.parent, os.W_OK) or archive.is_dir():
        return "can't be written"
    if archive.exists() and change is None:
        return "can't be read, or appeared during the run"
    if change and not change.is_archive:
        return "isn't an archive that testgen can read, so it is left as it is; move it away"
    try:
        if change and not change.is_none:
            files.copy_atomically(archive, _previous(archive))
        files.copy_atomically(made, archive)
    except OSError:
        return "can't be written"
    return None


def archived_operator(archive: Path, request: RunRequest) -> dict[str, str]:
    source = reference_behind(archive, request)
    return {"archived operator": digest_with_imports(source)} if source else {}


def reference_behind(archive: Path, request: RunRequest) -> Path | None:
    """The file that an archive is named after. If that is the one under test, it is being edited on purpose."""
    source = operator_behind(archive, request.header, Path(request.test_path))
    return source if source and not files.is_same_file(source, Path(request.operator_path)) else None


@dataclass(frozen=True)
class ReferenceRun:
    archive: Path
    is_reused: bool


def run_reference(request: RunRequest, ref: Path, job: Job, *, calibrates: bool = False) -> ReferenceRun:
    """In a worker of its own, so that the two operators share no state. A calibrated archive isn't kept."""
    archive = archive_of(ref, request.header, Path(request.test_path))
    try:
        text = request.test_text or checked_text(Path(request.test_path))
        request = replace(
            request,
            operator_path=str(ref),
            operator=operator_in(ref, request.header, text).operator,
            options=replace(request.options, compile_for=None),
            is_baseline=True,
            checks=False,
            evidence_to=None,
            compare_with=None,
            calibrates=calibrates,
            reuse=str(archive) if archive.is_file() and not calibrates else None,
        )
        outcome = job.run(request if calibrates else replacing(request, archive), archives=True)
    except Exception as error:
        outcome = RunResult(findings=(finding_for(error, str(ref)),))
    if failing := failing_part(request, outcome):
        raise FindingError.of(_about_the_reference(failing[0], ref))
    if outcome.reused:
        return ReferenceRun(archive, is_reused=True)
    if outcome.archive is None:
        raise FindingError(Code.WORKER_LOST, f"the run of the reference operator {ref.name} left no results")
    if request.case_id is None and not calibrates:
        _keep(Path(outcome.archive), archive, outcome.archive_change)  # only to spare the next run
    return ReferenceRun(Path(outcome.archive), is_reused=False)


def _about_the_reference(finding: Finding, ref: Path) -> Finding:
    is_its_fault = finding.code.status is Status.FAILED and finding.code is not Code.DEVICE_BROKEN
    if not is_its_fault and finding.code is not Code.INPUT_REJECTED:
        return finding
    message = f"the reference operator {ref.name} fails the test itself: {finding.message}"
    return replace(finding, code=Code.BAD_REFERENCE, message=message, next="Fix it, or choose another.")
