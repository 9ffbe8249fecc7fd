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
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.pipeline.build import build_keeping
from testgen.pipeline.job import Job
from testgen.pipeline.predecessor import AFRESH, Predecessor
from testgen.pipeline.pytest_trial import final_text, under_pytest
from testgen.pipeline.references import without_running
from testgen.pipeline.results import noted, stopped, with_finding
from testgen.pipeline.setup import Setup, prepare
from testgen.pipeline.subject import subject_of
from testgen.pipeline.summary import with_further_gaps, with_further_gaps_of, with_summary
from testgen.pipeline.verdict import Verdict
from testgen.project import files, staleness
from testgen.project.options import Options
from testgen.project.paths import head_of
from testgen.project.recipe import Recipe
from testgen.project.staleness import Freshness
from testgen.source.reference import Reference
from testgen.testfile.generated import GeneratedTest
from testgen.testfile.loader import load


def generate_test(recipe: Recipe, options: Options, job: Job, progress: Progress) -> Verdict:
    result = Result(str(recipe.operator), Status.OK)
    try:
        subject = subject_of(recipe)
        result = subject.described_in(result)
        setup = prepare(subject, recipe)
        result = noted(result, gaps=setup.gaps)
        force = options.force or options.is_dry
        previous = files.check_destination(recipe.output, recipe.operator, _sources(setup), force=force)
        setup = setup.after(previous)
        old = Predecessor.of(recipe, previous)
        if old and old.is_given_up(setup):
            old = None
        if options.validates:
            return _validated(setup, previous, old, options, job, result, progress)
        reference, gaps = _without_a_run(setup)
        test = build_keeping(setup, reference, setup.earlier.repairs)
        result = with_summary(noted(result, gaps=gaps), setup, reference, test)
        return Verdict(_unvalidated(setup, previous, old, options, with_further_gaps(test, gaps), result))
    except Exception as error:
        return _refused(Verdict(stopped(result, error)), recipe, options, job)


def _validated(
    setup: Setup, previous: str, old: Predecessor | None, options: Options, job: Job, result: Result, progress: Progress
) -> Verdict:
    from testgen.pipeline import baselines, regression
    from testgen.pipeline.archives import with_archive
    from testgen.pipeline.first_run import validate
    from testgen.pipeline.validation import Validator

    recipe = setup.recipe
    trial, result = validate(setup, options, job, result, progress)
    if trial is None:
        return _refused(Verdict(result), recipe, options, job)
    try:
        text = final_text(setup, trial.test, tf32=trial.outcome.allowed_tf32)
        result = under_pytest(result, setup, trial.test, text, job)
        if result.status in (Status.REFUSED, Status.ERROR):  # its inputs may be invalid, and the old test may work
            return _refused(Verdict(result, trial.outcome), recipe, options, job)
        if old and not options.force:
            baseline = baselines.binding(old.header, recipe.archive, options)
            decided = regression.in_place_of(old, Validator(setup, job), trial, result, text, baseline)
            if isinstance(decided, Verdict):
                return decided
            result = decided
        baseline = baselines.binding(trial.test.header, recipe.archive, options)
        if baseline and (held := baselines.against_baseline(old, trial, result, text, baseline, options, job)):
            if old and old.says_the_same(text) and not held.result.findings and not options.writes_nothing:
                _saved(result, recipe, previous, text)  # only its digests, or it would be stale for good
            if previous or held.result.status is not Status.FAILED:
                return held
            result = held.result  # no test is lost by writing one, and a failed run keeps no archive
        if not options.writes_nothing:
            result = with_archive(_saved(result, recipe, previous, text), trial.outcome, recipe.archive)
    except Exception as error:
        result = stopped(result, error)
    return Verdict(result, trial.outcome)


def _refused(verdict: Verdict, recipe: Recipe, options: Options, job: Job) -> Verdict:
    """With no new test to take its place, the old one has the last word."""
    if verdict.result.status is not Status.REFUSED or not options.validates or options.force:
        return verdict
    from testgen.pipeline import baselines, regression

    old = Predecessor.of(recipe, head_of(recipe.output, 1 << 24))
    if old is None:
        return verdict
    baseline = baselines.binding(old.header, recipe.archive, options)
    return regression.after_refusal(old, verdict.result, baseline, job) or verdict


def _unvalidated(
    setup: Setup, previous: str, old: Predecessor | None, options: Options, test: GeneratedTest, result: Result
) -> Result:
    """Nothing may run, so whatever might make the test weaker is left for a run to decide."""
    recipe, text = setup.recipe, final_text(setup, test, tf32=False)
    advice = ""
    if old and not options.force:
        dropped = old.dropped_cases(test)
        doubt = old.narrowing(test)
        if dropped and test.header.needs_baseline and os.path.isfile(recipe.archive):
            doubt = "lack the baseline's cases"
        if loss := old.loss(setup, test):
            advice = f"A new test would {loss}. If that is meant, {AFRESH}."
        elif doubt:
            advice = f"A new test would {doubt}. Run `testgen gen`, which tries the old one first; or {AFRESH}."
        elif dropped and not old.has_same_sources:
            result = noted(result, gaps=[f"other sizes replace the earlier test's, untried, in {listing(dropped)}"])
    if options.is_dry:
        return _as_stale(result, recipe.output, previous, text, advice)
    if advice:
        problem = "the test is kept as it was, since a new one may be weaker and nothing was run"
        return stopped(result, files.refusal(recipe.output, problem, advice))
    return result if options.writes_nothing else _saved(result, recipe, previous, text)


def freshness_today(recipe: Recipe, text: str) -> Freshness:
    """Of a test that another testgen wrote from the same sources: write it again. Hand edits since don't count."""
    try:
        recipe = replace(recipe, sources=header.parse_header(text, str(recipe.output)).sources)
        setup = prepare(subject_of(recipe), recipe).after(text)
        reference, undecided = _without_a_run(setup)
        test = build_keeping(setup, reference, setup.earlier.repairs)
        forms = (test, with_further_gaps(test, undecided), with_further_gaps_of(test, load(text)))
        seals = (header.seal_of(final_text(setup, form, tf32=tf32)) for form in forms for tf32 in (False, True))
        is_same = header.seal_of(text) in seals
    except Exception:  # generating will meet it too, and report it
        return Freshness.STALE
    if not is_same:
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


def _saved(result: Result, recipe: Recipe, previous: str, text: str) -> Result:
    files.check_unchanged(recipe.output, previous)
    if text != previous:
        files.write_atomically(recipe.output, text)
    return replace(result, test_file=str(recipe.output))


def _as_stale(result: Result, output: Path, previous: str, text: str, advice: str) -> Result:
    result = replace(result, test_file=str(output))
    if previous and not header.is_generated(previous):
        return replace(result, gaps=(staleness.NOT_OURS,))
    message = "the test is out of date" if previous else "the test is missing"
    if previous and header.is_edited(previous):
        advice = "It has hand edits: bring it up to date yourself, or replace it with --force."
    lines = difflib.unified_diff(previous.splitlines(True), text.splitlines(True), str(output), str(output))
    result = with_finding(result, Finding(Code.STALE, message, where=Location.of(output), next=advice))
    return replace(result, diff="".join(lines), inputs=(), repairs=(), assumptions=(), coverage=(), gaps=())
