"""With no reference, a baseline is all that knows the right values. So `gen` holds results to it."""

from dataclasses import replace
from pathlib import Path

from testgen.model.findings import Code, Finding
from testgen.model.header import Header
from testgen.model.location import Location
from testgen.model.result import OracleInfo, Result, ValueCheck
from testgen.model.run import ArchiveChange, RunResult
from testgen.model.status import Status, worst
from testgen.model.words import counted
from testgen.pipeline.archives import with_archive
from testgen.pipeline.causes import by_cause
from testgen.pipeline.execution import RunChoices, run_test
from testgen.pipeline.job import Job
from testgen.pipeline.predecessor import Predecessor
from testgen.pipeline.regression import IF_MEANT, held_to, kept, run_again, unwritten
from testgen.pipeline.results import with_finding
from testgen.pipeline.validation import Trial
from testgen.pipeline.verdict import Verdict, with_findings
from testgen.project.options import Options
from testgen.project.targets import Target

_UPDATE = "--update-baseline takes today's results as the baseline"


def binding(header: Header, archive: Path, options: Options) -> Path | None:
    """The baseline that such a test's results are held to, if any."""
    return archive if header.needs_baseline and not options.update_baseline and archive.is_file() else None


def against_baseline(
    old: Predecessor | None, trial: Trial, new: Result, archive: Path, options: Options, job: Job
) -> Verdict | None:
    """The verdict, if the test and the baseline have to stay as they are."""
    change = trial.outcome.archive_change
    if change and (change.is_none or not change.is_archive):
        return None
    verdict = Verdict(new, trial.outcome)
    if old and old.header.mode == "differential":  # it has the baseline's cases, whatever has become of them since
        held = run_again(old, archive, job)
        codes = _codes(held)
        if Code.MISMATCH in codes:
            return kept(held, "replace a baseline that differs", _UPDATE)
        if new.findings and old.dropped_cases(trial.test) and not options.force:  # and so there is no new baseline
            return unwritten(verdict, old, "lack the baseline's cases", _UPDATE)
        if Code.BAD_ARCHIVE not in codes and any(case.values for case in held.result.cases):
            return None
    objection = _objection(verdict, archive, options)
    if objection and old:
        return replace(objection, result=replace(objection.result, test_file=str(old.recipe.output)))
    return objection


def run_as_it_is(target: Target, job: Job) -> Verdict:
    """A test that `gen` doesn't rewrite."""
    options, archive = target.options, target.recipe.archive
    verdict = run_test(target.test, job, RunChoices(keeps_archive=False))
    if verdict.outcome is None:
        return verdict
    is_held = verdict.result.oracle.kind in ("none", "answers") and not options.update_baseline
    change = verdict.outcome.archive_change
    # An accepted error leaves no archive to compare; and only a run's own findings can have been accepted.
    if is_held and archive.is_file() and (change.differing if change else verdict.result.notices):
        held = held_to(archive, target.test, job)
        if Code.MISMATCH in _codes(held):
            return held
    if is_held and (objection := _objection(verdict, archive, options)):
        return objection
    # A hand-written test's baseline is its author's to make.
    if options.writes_nothing or (target.is_handwritten and not options.update_baseline):
        return verdict
    return replace(verdict, result=with_archive(verdict.result, verdict.outcome, archive))


def _codes(verdict: Verdict) -> set[Code]:
    """Accepted or not: a difference that is accepted still mustn't become the baseline."""
    return {finding.code for finding in (verdict.outcome or verdict.result).findings}


def _objection(verdict: Verdict, archive: Path, options: Options) -> Verdict | None:
    """From the cases that the run has in common with the baseline."""
    result, outcome = verdict.result, verdict.outcome or RunResult()
    change = outcome.archive_change or ArchiveChange(is_archive=False)
    where = Location.as_given(archive)
    if change.differing:
        findings = [
            Finding(Code.MISMATCH, f"against the baseline: {message}", case_id, where=where, next=IF_MEANT)
            for case_id, message in change.differing.items()
        ]
        summary = f"{len(findings)} of the baseline's {counted(change.total, 'case')} came out differently"
        result = replace(
            result,
            status=worst([result.status, Status.FAILED]),
            oracle=OracleInfo("archive", str(archive)),
            cases=with_findings(result.cases, findings),
            values=ValueCheck.WRONG,
            findings=(*by_cause(findings), *result.findings),
            coverage=(summary, *result.coverage[1:]),
        )
        return Verdict(result, outcome)
    if change.unmatched and not options.force and not result.findings:
        message = f"the test lacks {change.unmatched} of the baseline's {counted(change.total, 'case')}"
        advice = f"Bring back the test that made the baseline. Or, if the operator is right, {_UPDATE}."
        return Verdict(with_finding(result, Finding(Code.BAD_ARCHIVE, message, where=where, next=advice)), outcome)
    return None
