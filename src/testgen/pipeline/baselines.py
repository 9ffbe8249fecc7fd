"""With no reference, a baseline is all that knows the right values. So `gen` holds results to it."""

from dataclasses import replace
from pathlib import Path

from testgen.model.findings import Code, Finding
from testgen.model.header import Header
from testgen.model.location import Location
from testgen.model.result import OracleInfo, Result, ValueCheck
from testgen.model.run import RunResult
from testgen.model.status import Status, worst
from testgen.model.words import counted
from testgen.pipeline.archives import with_archive
from testgen.pipeline.causes import by_cause
from testgen.pipeline.execution import RunChoices, run_test
from testgen.pipeline.job import Job
from testgen.pipeline.predecessor import Predecessor
from testgen.pipeline.regression import IF_MEANT, held_to, kept, run_again, unwritten
from testgen.pipeline.results import noted, with_finding
from testgen.pipeline.validation import Trial
from testgen.pipeline.verdict import Verdict, with_findings
from testgen.project.names import is_same_api
from testgen.project.options import Options
from testgen.project.targets import Target

_UPDATE = "--update-baseline takes today's results as the baseline"


def binding(header: Header, archive: Path, options: Options) -> Path | None:
    """The baseline that such a test's results are held to, if any."""
    return archive if header.needs_baseline and not options.update_baseline and archive.is_file() else None


def against_baseline(
    old: Predecessor | None, trial: Trial, new: Result, text: str, archive: Path, options: Options, job: Job
) -> Verdict | None:
    """The verdict, if the baseline has to stay as it is, and with it the cases of the test."""
    change = trial.outcome.archive_change
    has_own_test = old is not None and old.header.mode == "differential"
    if change and (change.is_none or not (change.is_archive or has_own_test)):
        return None
    verdict = Verdict(new, trial.outcome)
    # That test has the baseline's cases, whatever has become of them since.
    if old and has_own_test and (change is None or change.is_archive):
        held = run_again(old, archive, job)
        codes = _codes(held)
        # Steps that are each within a promised accuracy would add up, if the baseline followed them.
        has_drifted = change is not None and old.header.promises.accuracy is not None and _agrees(held)
        if Code.MISMATCH in codes or has_drifted:
            if not held.result.findings and old.says_the_same(text):
                return _with_kept_baseline(held)
            return kept(held, "replace a baseline that differs", _UPDATE)
        if new.findings and old.dropped_cases(trial.test) and not options.force:  # and so there is no new baseline
            return unwritten(verdict, old, "lack the baseline's cases", _UPDATE)
        if _agrees(held):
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
        if _agrees(held):
            return _with_kept_baseline(held)
    if is_held and (objection := _objection(verdict, archive, options)):
        return objection
    # A hand-written test's baseline is its author's to make.
    if options.writes_nothing or (target.is_handwritten and not options.update_baseline):
        return verdict
    return replace(verdict, result=with_archive(verdict.result, verdict.outcome, archive))


def _codes(verdict: Verdict) -> set[Code]:
    """Accepted or not: a difference that is accepted still mustn't become the baseline."""
    return {finding.code for finding in (verdict.outcome or verdict.result).findings}


def _agrees(held: Verdict) -> bool:
    return not _codes(held) & {Code.MISMATCH, Code.BAD_ARCHIVE} and any(case.values for case in held.result.cases)


def _with_kept_baseline(held: Verdict) -> Verdict:
    gap = f"the baseline is kept, and may differ by what is accepted or promised: {_UPDATE}"
    return replace(held, result=noted(held.result, gaps=[gap]))


def _objection(verdict: Verdict, archive: Path, options: Options) -> Verdict | None:
    """From the cases that the run has in common with the baseline."""
    result, outcome = verdict.result, verdict.outcome or RunResult()
    change, where = outcome.archive_change, Location.of(archive)
    if change is None or change.is_none:
        return None

    def refusal(message: str, advice: str) -> Verdict:
        return Verdict(with_finding(result, Finding(Code.BAD_ARCHIVE, message, where=where, next=advice)), outcome)

    if not change.is_archive:
        message = "this isn't an archive that testgen can read, so the results have no baseline"
        return refusal(message, "Bring back the baseline. Or, if the operator is right, move this file away.")
    if change.api and result.api_name and not is_same_api(change.api, result.api_name):
        message = f"this is the baseline of {change.api}, and the results of {result.api_name} don't agree with it"
        return refusal(message, f"If that is only its new name, fix it. If it is another operator, {_UPDATE}.")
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
        return refusal(message, advice)
    return None
