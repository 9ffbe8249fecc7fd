"""`testgen score`: how many of the faults that could be planted in an operator a test would catch."""

from dataclasses import replace
from pathlib import Path

from testgen.commands import outputs
from testgen.commands.guard import command
from testgen.model.findings import Code, Finding
from testgen.model.progress import Progress
from testgen.model.result import Result, Score
from testgen.model.status import Status
from testgen.model.words import counted
from testgen.mutation.fates import tally
from testgen.pipeline.existing import open_test
from testgen.pipeline.experiment import Judgement, default_jobs, quick_kills, set_up
from testgen.pipeline.job import Job
from testgen.pipeline.large_sizes import with_large_sizes
from testgen.pipeline.report_file import recorded
from testgen.pipeline.results import noted, stopped, with_finding
from testgen.pipeline.verdict import Verdict
from testgen.pipeline.witnesses import search_model
from testgen.project.options import Options, check_flags
from testgen.project.recipe import recipe_behind
from testgen.project.settings import Settings
from testgen.runner import Runner

_SLOW = 0.05  # of the budget, for one run of the test


@command
def score(test: Path, operator: Path, flags: Options, runner: Runner, progress: Progress) -> list[Result]:
    check_flags(flags, "testgen score")
    options = Settings().merged(operator, flags)
    outputs.begin(options, operator, [test, flags.spec])
    with Job(operator, options.run, runner, options.report) as job:
        result = recorded(_score(test, job, flags, options, progress), job)
    return outputs.finish(options, [result])


def _score(test: Path, job: Job, flags: Options, options: Options, progress: Progress) -> Verdict:
    result = Result(str(job.operator), Status.OK, test_file=str(test))
    outcome = None
    try:
        existing = open_test(test, job)
        result = described = existing.described_in(result)
        with job.hurried():
            outcome = job.run(existing.request, archives=True)
        is_slow = job.time_left < (1 - _SLOW) * job.options.budget
        outcome = with_large_sizes(job, existing.request, outcome, existing.text)
        result = existing.concluded(result, outcome)
        if result.findings:
            return Verdict(result, outcome)
        recipe = recipe_behind(existing.request.header, test, job.operator, options)
        recipe = replace(recipe, spec=flags.spec or recipe.spec, init_inputs=True)
        subject = existing.lookup.required()
        jobs = flags.jobs or default_jobs(job, outcome)
        killed: list[Judgement] = []
        if is_slow:  # the budget may not reach to the search, so what the cases alone kill is found first
            experiment, killed = quick_kills(job, subject, existing.request, outcome, jobs, progress)
        if outcome.is_partial and not job.is_late:  # what the checks find in the operator mustn't count as a kill
            outcome = job.run(existing.request, archives=True)
            outcome = with_large_sizes(job, existing.request, outcome, existing.text)
            result = existing.concluded(described, outcome)
            if result.findings:
                return Verdict(result, outcome)
        if not (is_slow and job.is_late):
            experiment = set_up(job, subject, existing.request, outcome, lambda: search_model(job, recipe))
        judgements = experiment.judge_all(jobs, progress, killed)
        result = noted(result, assumptions=experiment.assumptions, gaps=experiment.gaps)
        untried = sum(not each.was_tried for each in judgements)
        score = replace(tally([each.result for each in judgements], experiment.searched), unsettled=untried)
        result = replace(result, mutants=score)
        if untried:
            gap = f"the time budget ran out before {untried} of {counted(score.total, 'mutant')}: raise --budget"
            result = noted(result, gaps=[gap])
        if finding := _shortfall(score, untried, _percentage(flags.min_score)):
            result = with_finding(result, finding)
    except Exception as error:
        result = stopped(result, error)
    return Verdict(result, outcome)


def _percentage(given: float | None) -> float | None:
    """Up to 1 it is a fraction: nobody asks for 0.9%, which would let every test through."""
    return round(100 * given, 9) if given and given <= 1 else given


def _shortfall(score: Score, untried: int, least: float | None) -> Finding | None:
    if untried and untried == score.total:
        return Finding(Code.TOO_SLOW, "the budget ran out before any mutant was tried", next="Raise --budget.")
    if least is None:
        return None
    if untried:
        return Finding(Code.TOO_SLOW, "--min-score needs every mutant to be tried", next="Raise --budget, or --jobs.")
    if not score.witnessed or not score.searched:
        reason = "no mutant has a witness" if score.searched or not score.total else "there was no search for witnesses"
        return Finding(Code.NO_SCORE, f"there is no score to hold against --min-score: {reason}")
    if 100 * score.killed < least * score.witnessed:
        message = f"the test kills {score.killed} of {score.witnessed} witnessed mutants, which is under {least:g}%"
        return Finding(Code.WEAK_TEST, message)
    return None
