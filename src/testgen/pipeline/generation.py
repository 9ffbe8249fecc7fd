"""Write one operator's test, run it, and report."""

import difflib
import os
from dataclasses import replace
from pathlib import Path

from testgen.model import header
from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.model.progress import Progress
from testgen.model.repair import gaps_of
from testgen.model.result import Result
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.pipeline.archives import with_archive
from testgen.pipeline.build import build_keeping
from testgen.pipeline.job import Job
from testgen.pipeline.problem_sizes import measured
from testgen.pipeline.pytest_trial import final_text, under_pytest
from testgen.pipeline.reference_trials import Decision, choose_reference
from testgen.pipeline.references import describe_reference, without_running
from testgen.pipeline.results import noted, stopped, with_finding
from testgen.pipeline.setup import Setup, prepare
from testgen.pipeline.subject import subject_of
from testgen.pipeline.validation import Trial, Validator
from testgen.pipeline.verdict import Verdict, conclude
from testgen.project import files, staleness
from testgen.project.options import Options
from testgen.project.recipe import Recipe, archive_of
from testgen.project.staleness import Freshness
from testgen.repair import doubt
from testgen.repair.minimal import shrink
from testgen.source.reference import Reference
from testgen.spec import spec_text
from testgen.testfile.generated import GeneratedTest

_NO_REFERENCE = "there is no reference, so nothing checks the values: give one with --ref FILE[:NAME]"
_NEW_BASELINE = "these results replace an earlier baseline, uncompared: to hold a change against one, use `testgen run`"
_ANOTHER_REFERENCE = "Fix the operator. If it is meant to compute something else, name that with --ref FILE:NAME."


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
            validator = Validator(measured(setup, job), job)
            decision = choose_reference(validator, setup.references)
            result = noted(result, gaps=decision.gaps)
            trial = decision.settled(validator)
            if not options.force and (regression := _regression(validator, trial)):
                trial, result = regression, replace(result, gaps=setup.gaps)
            if options.strengthen:
                trial, result = _strengthened(validator, trial, result, progress)
            trial, result = _concluded(validator, trial, result)
            test, outcome = trial.test, trial.outcome
        else:
            decision = _without_a_run(setup)
            result = noted(result, gaps=decision.gaps)
            test = build_keeping(setup, decision.reference, setup.earlier.repairs)
            result = _described(result, setup, decision.reference, test)
        text = final_text(setup, test, tf32=outcome is not None and outcome.allowed_tf32)
        result = under_pytest(result, setup, test, text, job)
        if options.is_dry:
            return Verdict(_as_stale(result, recipe.output, previous, text))
        return Verdict(_saved(result, recipe, previous, text, outcome), outcome)
    except Exception as error:
        return Verdict(stopped(result, error), outcome)


def freshness_today(recipe: Recipe, text: str) -> Freshness:
    """Of a test that another testgen wrote from the same sources: write it again. Hand edits since don't count."""
    try:
        recipe = replace(recipe, sources=header.parse_header(text, str(recipe.output)).sources)
        setup = prepare(subject_of(recipe), recipe).after(text)
        decision = _without_a_run(setup)
        test = build_keeping(setup, decision.reference, setup.earlier.repairs)
        seals = [header.seal_of(final_text(setup, test, tf32=tf32)) for tf32 in (False, True)]
    except Exception:  # generating will meet it too, and report it
        return Freshness.STALE
    if header.seal_of(text) not in seals:
        return Freshness.UNKNOWN if test.problem else Freshness.STALE  # a problem's sizes come from runs
    return Freshness.UNKNOWN if decision.gaps else Freshness.CURRENT


def _sources(setup: Setup) -> list[Path]:
    sources = list(setup.subject.graph.module.project.paths)
    if setup.subject.spec.path:
        sources.append(Path(setup.subject.spec.path))
    return sources


def _without_a_run(setup: Setup) -> Decision:
    if setup.earlier_reference:
        return Decision(setup.earlier_reference)
    return Decision(*without_running(setup.references))


def _regression(validator: Validator, trial: Trial) -> Trial | None:
    """The previous test's reference was found to fit. An operator mustn't be rid of it by going wrong."""
    earlier = validator.setup.earlier_reference
    if trial.reference or earlier is None:
        return None
    again = validator.settled(earlier)
    return again if again.mismatched else None


def _strengthened(validator: Validator, trial: Trial, result: Result, progress: Progress) -> tuple[Trial, Result]:
    from testgen.pipeline.stronger_cases import strengthen  # slow to import, and seldom needed

    stronger = strengthen(validator, trial, progress)
    return stronger.trial, noted(replace(result, mutants=stronger.score), gaps=stronger.gaps)


def _concluded(validator: Validator, trial: Trial, result: Result) -> tuple[Trial, Result]:
    """The verdict; and the test, with the smallest failing case among the others."""
    test, operator = trial.test, validator.setup.subject.operator
    result = _described(result, validator.setup, trial.reference, test)
    outcome = doubt.excuse(test.contract, test.plan, trial.outcome)
    if minimal := shrink(validator.attempt(test, outcome)):
        test = replace(test, plan=minimal.plan)
        outcome = minimal.outcome
        result = replace(result, minimal_case=minimal.description)
    if test.header.oracle_kind == "catalogue":
        findings = (replace(f, next=_ANOTHER_REFERENCE) if f.code is Code.MISMATCH else f for f in outcome.findings)
        outcome = replace(outcome, findings=tuple(findings))
    result = conclude(result, test.header, outcome, operator, test.text)
    if result.status is Status.REFUSED and test.contract.arguments:
        result = replace(result, spec=spec_text(operator.api_name, test.contract))
    return Trial(trial.reference, test, outcome), result


def _described(result: Result, setup: Setup, reference: Reference | None, test: GeneratedTest) -> Result:
    contract, cases = test.contract, test.plan.planned
    sizes = [case.totals for case in cases]
    ranges = [f"{name} {min(s[name] for s in sizes)} to {max(s[name] for s in sizes)}" for name in sizes[0]]
    gaps = [*result.gaps, *test.gaps, *gaps_of(test.plan.repairs), *contract.risks]
    if reference is None:
        gaps.insert(0, _NO_REFERENCE)
    return replace(
        result,
        inputs=setup.inputs.described(contract),
        oracle=describe_reference(reference),
        repairs=tuple(map(str, test.plan.repairs)),
        assumptions=contract.assumptions,
        coverage=(
            "; ".join(filter(None, [listing(contract.dtypes), ", ".join(ranges)])),
            f"values: {listing(dict.fromkeys(case.values for case in cases))}",
        ),
        gaps=tuple(dict.fromkeys(gaps)),
    )


def _saved(result: Result, recipe: Recipe, previous: str, text: str, outcome: RunResult | None) -> Result:
    if result.status in (Status.REFUSED, Status.ERROR):  # its inputs may be invalid, and the old test may work
        return result
    if text != previous:
        files.write_atomically(recipe.output, text)
    result = replace(result, test_file=str(recipe.output))
    if outcome is None:
        return result
    had_baseline = previous and text != previous and os.path.isfile(archive_of(recipe.operator))
    result = with_archive(result, outcome, recipe.operator)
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
