"""`testgen replay`: a report's verdict, worked out again from its raw data."""

from dataclasses import replace
from pathlib import Path

from testgen.api import recording
from testgen.api.execution import job_on
from testgen.model.findings import Code, Finding, distinct
from testgen.model.record import Record, ReplayRequest
from testgen.model.result import Result
from testgen.model.run import RunOptions, RunResult
from testgen.model.status import Status, worst
from testgen.model.words import counted
from testgen.runner import Runner


def replay(report: Path, options: RunOptions, runner: Runner) -> Result:
    with job_on(report, options, runner, None) as job:
        record = recording.read(report)
        recording.unpack_tensors(record, report, job.folder)
        outcome = runner.replay(ReplayRequest(str(job.folder), record.comparisons, record.cases), options)
        findings = distinct([*outcome.findings, *record.observations])
        findings = findings or tuple(filter(None, [_shortfall(record, outcome)]))
        cases = tuple(
            replace(case, status=worst([case.status, *(f.code.status for f in findings if f.case_id == case.id)]))
            for case in outcome.cases
        )
        statuses = [finding.code.status for finding in findings] or [case.status for case in cases]
        job.draft.update(
            operator=record.operator.path,
            test_file=record.test and record.test.path,
            status=worst(
                [*(statuses or [Status.UNVERIFIED]), Status.PASSED if record.independent else Status.UNVERIFIED]
            ),
            api_name=record.api_name,
            oracle=record.oracle,
            backend=record.backend,
            cases=cases,
            findings=findings,
            assumptions=record.assumptions,
            coverage=(f"replayed {counted(len(record.comparisons), 'comparison')} from {report}; no operator ran",),
            gaps=(*_differences(record, outcome), *record.gaps),
        )
    return job.draft.result


def _shortfall(record: Record, outcome: RunResult) -> Finding | None:
    """Why a record in which nothing is wrong is still no pass."""
    backend, required = record.backend, record.required_device
    if not record.complete or not outcome.is_complete or backend is None:
        return Finding(Code.WORKER_LOST, "the report is incomplete: its run never finished")
    if required and (backend.emulated or backend.device.partition(":")[0] != required.partition(":")[0]):
        return Finding(Code.DEVICE_ABSENT, f"{required} was required, and these results aren't its own")
    if record.comparisons and not any(case.values for case in outcome.cases):
        return Finding(Code.NOTHING_COMPARED, "the report's comparisons hold no values")
    return None


def _differences(record: Record, outcome: RunResult) -> list[str]:
    notes = {
        "the report records other tolerances than this testgen's, which the verdict goes by": record.comparisons
        and outcome.tolerances
        and record.tolerances != outcome.tolerances,
        f"{record.operator.path} has changed since": recording.digest_of(Path(record.operator.path)).sha256
        not in (None, record.operator.sha256),
    }
    return [note for note, holds in notes.items() if holds]
