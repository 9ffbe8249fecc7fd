"""`testgen gen`, for one operator or a batch.

The pipeline is imported only once there is something to write or run, so that checking stays quick.
"""

import importlib
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from testgen.commands import outputs
from testgen.commands.guard import command
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.progress import Progress
from testgen.model.result import Result
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.project import clean_runs
from testgen.project.interrupts import Interrupted, unfinished
from testgen.project.options import Options, check_flags, flag, usable_cores, usage_error
from testgen.project.paths import File, Finder, is_batch
from testgen.project.pool import spread
from testgen.project.selection import Selection
from testgen.project.settings import Settings
from testgen.project.staleness import Freshness
from testgen.project.targets import Target
from testgen.runner import Runner

_NAME = "testgen gen"
_NEED_A_RUN = ("require", "compile_for", "report", "strengthen", "validate_all", "update_baseline")
_NO_MODE = "Choose a format: --mode standalone or --mode differential."
_MOST_JOBS = 8


@command
def generate(paths: Sequence[Path], flags: Options, runner: Runner, progress: Progress) -> list[Result]:
    batch = is_batch(paths) or flags.writes_nothing  # only a batch runs a test as it is
    _check(flags, batch)
    outputs.begin(flags, paths[0], [*paths, flags.output])
    finder = Finder(Settings(), flags.exclude)
    files = finder.files(paths)
    targets = Selection(finder, flags, batch).targets(files)
    planned = [(_nothing_to_do(each) or each) if isinstance(each, Target) else each for each in targets]
    pending = [each for each in planned if isinstance(each, Target)]
    jobs = (flags.jobs or _usual_jobs(finder.settings, files)) if len(pending) > 1 else 1
    done = {}
    try:
        with closing(_work(pending, jobs, finder, runner, progress)) as work:
            for position, result in work:
                done[position] = result
                if batch:
                    progress.file_done(len(done), len(pending), result)
        return _finish(flags, planned, done)
    except KeyboardInterrupt:
        raise Interrupted(_finish(flags, planned, done)) from None


def _finish(flags: Options, planned: Sequence[Target | Result], done: dict[int, Result]) -> list[Result]:
    pending = enumerate(each for each in planned if isinstance(each, Target))
    made = (done.get(position) or unfinished(str(each.file.path)) for position, each in pending)
    results = [each if isinstance(each, Result) else next(made) for each in planned]
    if flags.shard and all(result.status is Status.SKIPPED for result in results):
        results.append(Result(None, Status.OK, coverage=("this shard holds no operator",)))
    if not flags.diff:
        results = [replace(result, diff=None) if result.diff else result for result in results]
    return outputs.finish(flags, results)


def _check(flags: Options, batch: bool) -> None:
    check_flags(flags, _NAME)
    for name in "output", "report":
        if batch and getattr(flags, name):
            raise usage_error(_NAME, f"{flag(name)} is for one operator file")
    needy = [name for name in _NEED_A_RUN if getattr(flags, name)]
    for name in "no_validate", "check", "diff":
        if needy and getattr(flags, name):
            raise usage_error(_NAME, f"{flag(needy[0])} needs a run, which {flag(name)} leaves out")
    if flags.style == "pytorch" and flags.mode == "differential":
        raise usage_error(_NAME, "--style pytorch writes a standalone test, so it can't go with --mode differential")


def _nothing_to_do(target: Target) -> Result | None:
    """Its result, if so. A file that is asked for by itself is always validated."""
    options = target.options
    if not target.is_current:
        return None
    if options.is_dry:
        return target.unchanged()
    if not target.in_batch or options.force or options.validate_all or target.asks_for_more:
        return None
    if not options.validates:
        return target.unchanged()
    return None if options.writes_nothing or options.update_baseline else clean_runs.last_clean_run(target)


def _usual_jobs(settings: Settings, files: list[File]) -> int:
    usual = min(usable_cores(), _MOST_JOBS)
    try:
        return int(settings.table_for(files[0].path)[1].get("jobs", usual))
    except FindingError:
        return usual


def _work(
    targets: list[Target], jobs: int, finder: Finder, runner: Runner, progress: Progress
) -> Generator[tuple[int, Result], None, None]:
    if jobs > 1:
        for name in "generation", "first_run", "baselines":
            importlib.import_module(f"testgen.pipeline.{name}")  # once, for all the forks
    tasks = [(target.file.path, partial(_result_for, target, progress)) for target in targets]
    with closing(spread(tasks, jobs, runner)) as results:
        for position, result in results:
            target = targets[position]
            # An operator that has a test can't turn into a file to skip, as it would if its entrypoint were lost.
            yield position, result if target.existing else finder.judged(target.file, result)


def _result_for(target: Target, progress: Progress, runner: Runner, slot: int) -> Result:
    result = target.described_in(_bring_up_to_date(target, progress, runner, slot))
    if result.status not in (Status.REFUSED, Status.UNVERIFIED):
        return result
    from testgen.pipeline.settling import with_settling_test

    return with_settling_test(result, target.recipe)


def _bring_up_to_date(target: Target, progress: Progress, runner: Runner, slot: int) -> Result:
    if not target.has_mode and not target.options.is_dry and not target.options.writes_nothing:
        return _without_mode(target)
    if target.options.validates:
        runner.warm_up(target.options.place)
    if target.freshness is Freshness.OTHER_TESTGEN and (target.in_batch or target.options.is_dry):
        from testgen.pipeline.generation import freshness_today

        target = replace(target, freshness=freshness_today(target.recipe, target.text))
        if result := _nothing_to_do(target):
            return result
    if not target.options.validates or target.options.writes_nothing:
        return _write_or_run(target, progress, runner, slot)[0]
    clean_runs.strike_out(target)  # in case this is cut short
    result, outcome = _write_or_run(target, progress, runner, slot)
    clean_runs.record(target, result, outcome)
    return result


def _without_mode(target: Target) -> Result:
    """A file that nobody named may hold no operator, and then needs none."""
    from testgen.pipeline.inspection import inspect_operator

    path = target.file.path
    if not target.file.is_named and (seen := inspect_operator(replace(target.recipe, ref=None, device=None))).findings:
        return seen
    finding = Finding(Code.USAGE, _NO_MODE, where=Location.of(path), next="Or set `mode` in [tool.testgen].")
    return Result.of(finding, str(path))


def _write_or_run(target: Target, progress: Progress, runner: Runner, slot: int) -> tuple[Result, RunResult | None]:
    from testgen.pipeline.generation import generate_test
    from testgen.pipeline.job import Job

    options = target.options
    with Job(target.file.path, replace(options.run, slot=slot), runner, options.report) as job:
        if options.validates and target.runs_as_it_is:
            from testgen.pipeline.baselines import run_as_it_is

            verdict = run_as_it_is(target, job)
        else:
            verdict = generate_test(target.recipe, options, job, progress)
        if not options.report:
            return verdict.result, verdict.outcome
        from testgen.pipeline.report_file import recorded

        return recorded(verdict, job), verdict.outcome
