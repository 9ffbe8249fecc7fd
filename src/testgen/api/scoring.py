"""`testgen score`: how many of the faults that could be planted in an operator a test would catch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from testgen.api.execution import Job, job_on
from testgen.api.mutating import OUT_OF_TIME, Experiment, Lab, Progress
from testgen.api.options import GenerateOptions, usable_cores
from testgen.api.running import open_test
from testgen.api.searching import Generated, Search, prepare_search, settled_test
from testgen.api.subject import Subject, drafting
from testgen.api.verdict import conclude
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.result import Result, Score
from testgen.model.run import RunOptions, RunRequest, RunResult
from testgen.model.status import Status
from testgen.model.words import counted
from testgen.mutation.fates import tally
from testgen.mutation.mutants import Mutant, mutants_of
from testgen.runner import Runner

_MOST_JOBS = 4


@dataclass(frozen=True)
class ScoreOptions:
    min_score: float | None = None  # percent
    spec: Path | None = None  # for the search
    jobs: int | None = None
    report: Path | None = None
    progress: Progress = lambda done, total: None
    settings: Mapping[str, Any] = field(default_factory=dict)  # the operator's, which a test doesn't remember


def score(test: Path, operator: Path, run: RunOptions, runner: Runner, options: ScoreOptions) -> Result:
    with job_on(operator, run, runner, options.report) as job:
        text, request = open_test(test, job)
        outcome = job.run(request, archives=True)
        conclude(job.draft, request.header, outcome, request.operator, text)
        if not job.draft.result.findings:
            origin = GenerateOptions.recorded_in(request.header, test, options.settings)
            origin = replace(origin, api=request.header.api_name, spec=options.spec or origin.spec, init_inputs=True)
            experiment, mutants = set_up(job, request, outcome, lambda: settled_test(job, origin))
            results = experiment.judge_all(mutants, options.jobs or default_jobs(job, outcome), options.progress)
            _report(job, tally(results, len(experiment.search.rows) if experiment.search else 0), options.min_score)
    return job.draft.result


def set_up(
    job: Job, request: RunRequest, clean: RunResult, generated: Callable[[], Generated]
) -> tuple[Experiment, list[Mutant]]:
    """`clean` is the unmutated operator's run of `request`."""
    if clean.archive and any(case.status is not Status.PASSED for case in clean.cases):
        request = replace(request, compare_with=clean.archive)
        assumption = "the test has no reference, so mutants are held against the unmutated operator's results"
        job.draft.update(assumptions=(*job.draft.result.assumptions, assumption))
    if clean.backend and clean.backend.emulated and "tilelang" in clean.backend.versions:
        # Its import takes seconds. With a real device it might touch that, which wouldn't survive a fork.
        job.options = replace(job.options, place=replace(job.options.place, preload=("tilelang",)))
        request = replace(request, options=job.options)
    with drafting(job.operator) as draft:
        subject = Subject.analyse(job.operator, request.header.api_name, draft, init_inputs=True)
    for finding in draft.result.findings[:1]:
        raise FindingError.of(finding)
    lab, mutants = Lab(job, job.runner), mutants_of(subject.graph, subject.entry)
    request = lab.limited(request)
    for path in dict.fromkeys(mutant.path for mutant in mutants):
        if not lab.is_felt(path, request):
            _note_gap(job, f"{path.name} isn't mutated, since the test passes even where importing its copy raises")
            mutants = [mutant for mutant in mutants if mutant.path != path]
    device = clean.backend.device if clean.backend else subject.operator.device
    return Experiment(job, request, _search(job, request, generated, device) if mutants else None), mutants


def _search(job: Job, request: RunRequest, generated: Callable[[], Generated], device: str) -> Search | None:
    try:
        return prepare_search(job, generated(), replace(request, options=job.options), device)
    except FindingError as error:
        if error.finding.code is Code.BAD_SPEC or error.finding.code.status is Status.ERROR:
            raise
        reason = error.finding.message.splitlines()[0]
        _note_gap(job, f"there is no score, since no witnesses could be searched for ({reason}): give a --spec")
        return None


def default_jobs(job: Job, clean: RunResult) -> int:
    """A real device gets one worker at a time, and so does another host."""
    is_here = clean.backend and clean.backend.emulated and not job.options.place.remote
    return min(usable_cores(), _MOST_JOBS) if is_here else 1


def _note_gap(job: Job, gap: str) -> None:
    job.draft.update(gaps=(*job.draft.result.gaps, gap))


def _report(job: Job, score: Score, least: float | None) -> None:
    job.draft.update(mutants=score)
    if untried := sum(mutant.evidence == OUT_OF_TIME for mutant in score.each):
        _note_gap(job, f"the time budget ran out before {untried} of {counted(score.total, 'mutant')}: raise --budget")
    if untried and untried == score.total:
        job.draft.stop(Finding(Code.TOO_SLOW, "the budget ran out before any mutant was tried", next="Raise --budget."))
    if least is None or untried == score.total > 0:
        return
    if untried:
        message = "--min-score needs every mutant to be tried"
        job.draft.stop(Finding(Code.TOO_SLOW, message, next="Raise --budget, or --jobs."))
    elif not score.witnessed or not score.searched:
        reason = "no mutant has a witness" if score.searched or not score.total else "there was no search for witnesses"
        job.draft.stop(Finding(Code.NO_SCORE, f"there is no score to hold against --min-score: {reason}"))
    elif 100 * score.killed < least * score.witnessed:
        message = f"the test kills {score.killed} of {score.witnessed} witnessed mutants, which is under {least:g}%"
        job.draft.stop(Finding(Code.WEAK_TEST, message))
