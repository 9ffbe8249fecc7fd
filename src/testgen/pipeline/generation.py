"""Write one operator's test, run it, and report.

What only a run needs is imported late, so that `--no-validate` stays quick.
"""

import difflib
import os
from dataclasses import replace
from pathlib import Path

from testgen.model import header
from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.model.progress import Progress
from testgen.model.result import Result
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.pipeline.build import build_keeping
from testgen.pipeline.job import Job
from testgen.pipeline.pytest_trial import final_text, under_pytest
from testgen.pipeline.references import without_running
from testgen.pipeline.results import noted, stopped, with_finding
from testgen.pipeline.setup import Setup, prepare
from testgen.pipeline.subject import subject_of
from testgen.pipeline.summary import with_summary
from testgen.pipeline.verdict import Verdict
from testgen.project import files, staleness
from testgen.project.options import Options
from testgen.project.recipe import Recipe
from testgen.project.staleness import Freshness
from testgen.source.reference import Reference

_NEW_BASELINE = "these results replace an earlier baseline, uncompared: to hold a change against one, use `testgen run`"


def generate_test(recipe: Recipe, options: Options, job: Job, progress: Progress) -> Verdict:
    result = Result(str(recipe.operator), Status.OK)
    outcome = None
    try:
        subject = subject_of(recipe)
        result = subject.described_in(result)
        setup = prepare(subject, recipe)
        result = noted(result, gaps=setup.gaps)
        previous = files.check_destination(recipe.output, _sources(setup), force=options.force or options.is_dry)
        setup = setup.after(previous)
        if options.validates:
            from testgen.pipeline.first_run import validate

            trial, result = validate(setup, options, job, result, progress)
            if trial is None:
                return Verdict(result)
            test, outcome = trial.test, trial.outcome
        else:
            reference, gaps = _without_a_run(setup)
            result = noted(result, gaps=gaps)
            test = build_keeping(setup, reference, setup.earlier.repairs)
            result = with_summary(result, setup, reference, test)
        text = final_text(setup, test, tf32=outcome is not None and outcome.allowed_tf32)
        result = under_pytest(result, setup, test, text, job)
        if options.is_dry:
            return Verdict(_as_stale(result, recipe.output, previous, text))
        if options.writes_nothing:
            return Verdict(result, outcome)
        return Verdict(_saved(result, recipe, previous, text, outcome), outcome)
    except Exception as error:
        return Verdict(stopped(result, error), outcome)


def freshness_today(recipe: Recipe, text: str) -> Freshness:
    """Of a test that another testgen wrote from the same sources: write it again. Hand edits since don't count."""
    try:
        recipe = replace(recipe, sources=header.parse_header(text, str(recipe.output)).sources)
        setup = prepare(subject_of(recipe), recipe).after(text)
        reference, undecided = _without_a_run(setup)
        test = build_keeping(setup, reference, setup.earlier.repairs)
        seals = [header.seal_of(final_text(setup, test, tf32=tf32)) for tf32 in (False, True)]
    except Exception:  # generating will meet it too, and report it
        return Freshness.STALE
    if header.seal_of(text) not in seals:
        return Freshness.UNKNOWN if test.problem else Freshness.STALE  # a problem's sizes come from runs
    return Freshness.UNKNOWN if undecided else Freshness.CURRENT


def _sources(setup: Setup) -> list[Path]:
    sources = list(setup.subject.graph.module.project.paths)
    if setup.subject.spec.path:
        sources.append(Path(setup.subject.spec.path))
    return sources


def _without_a_run(setup: Setup) -> tuple[Reference | None, list[str]]:
    if setup.earlier_reference:
        return setup.earlier_reference, []
    return without_running(setup.references)


def _saved(result: Result, recipe: Recipe, previous: str, text: str, outcome: RunResult | None) -> Result:
    if result.status in (Status.REFUSED, Status.ERROR):  # its inputs may be invalid, and the old test may work
        return result
    if text != previous:
        files.write_atomically(recipe.output, text)
    result = replace(result, test_file=str(recipe.output))
    if outcome is None:
        return result
    from testgen.pipeline.archives import with_archive

    had_baseline = previous and text != previous and os.path.isfile(recipe.archive)
    result = with_archive(result, outcome, recipe.archive)
    if had_baseline and result.archive and result.status is Status.UNVERIFIED:
        return replace(result, gaps=(_NEW_BASELINE, *result.gaps))
    return result


def _as_stale(result: Result, output: Path, previous: str, text: str) -> Result:
    result = replace(result, test_file=str(output))
    if previous and not header.is_generated(previous):
        return replace(result, gaps=(staleness.NOT_OURS,))
    message = "the test is out of date" if previous else "the test is missing"
    advice = ""
    if previous and header.is_edited(previous):
        advice = "It has hand edits: bring it up to date yourself, or replace it with --force."
    lines = difflib.unified_diff(previous.splitlines(True), text.splitlines(True), str(output), str(output))
    result = with_finding(result, Finding(Code.STALE, message, where=Location.as_given(output), next=advice))
    return replace(result, diff="".join(lines), inputs=(), repairs=(), assumptions=(), coverage=(), gaps=())
