"""`testgen judge`: one grade for each candidate, with no file left behind."""

import os
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from testgen.commands import outputs
from testgen.commands.guard import command
from testgen.model.findings import Code
from testgen.model.progress import Progress
from testgen.model.result import OracleInfo, Result
from testgen.model.run import RunOptions
from testgen.model.status import Status
from testgen.pipeline.job import Job
from testgen.pipeline.judging.grades import graded, located_in
from testgen.pipeline.judging.parties import Party
from testgen.pipeline.judging.posed import PosedProblem
from testgen.pipeline.judging.reading import pose
from testgen.pipeline.results import stopped
from testgen.project.interrupts import Interrupted, unfinished
from testgen.project.options import Options, check_flags, usable_cores, usage_error
from testgen.project.pool import spread
from testgen.project.settings import Settings
from testgen.runner import Runner, sandbox

SEEDS = 1 << 32
_MEMORY = 8.0  # GiB for a candidate's worker, unless more is asked for
_MOST_JOBS = 4
_FOR_ONE_JOB = 8  # candidates, for each process has to start two keepers


@command
def judge(
    problem: Path, candidates: Sequence[Path], flags: Options, runner: Runner, progress: Progress
) -> list[Result]:
    _check(flags)
    options = Settings().merged(problem, flags)
    outputs.begin(options, problem, candidates)
    seed = secrets.randbelow(SEEDS) if options.seed is None else options.seed
    jobs = options.jobs or max(min(usable_cores(), _MOST_JOBS, len(candidates) // _FOR_ONE_JOB), 1)
    results = [unfinished(str(path)) for path in candidates]
    with Job(problem, options.run, runner) as job, tempfile.TemporaryDirectory(prefix="testgen-") as scratch:
        theirs = _for_candidates(job.options, scratch, is_sandboxed=options.sandbox)
        try:
            if jobs == 1:
                runner.warm_up(theirs.place)
            posed = _posed(problem, options, job, seed)
            if isinstance(posed, Result):
                results = [replace(posed, operator=str(path)) for path in candidates]
            else:
                tasks = [(path, partial(_grade, path, posed, job, theirs, scratch)) for path in candidates]
                with closing(spread(tasks, jobs, runner)) as finished:
                    for count, (position, result) in enumerate(finished, 1):
                        results[position] = result
                        if len(candidates) > 1:
                            progress.file_done(count, len(candidates), result)
        except KeyboardInterrupt:
            raise Interrupted(results) from None
        finally:
            if options.sandbox:  # its only writable folder is about to go
                runner.end_keeper(theirs.place)
            runner.end_worker(job.options.place)
    oracle = OracleInfo("problem", str(problem))
    return outputs.finish(options, [replace(each, oracle=oracle, seed=seed) for each in results])


def _check(flags: Options) -> None:
    check_flags(flags, "testgen judge")
    if flags.report:
        raise usage_error("testgen judge", "It writes no --report: to replay a grade, pass its seed with --seed.")
    if flags.sandbox and flags.remote:
        raise usage_error("testgen judge", "--sandbox is for this machine: run the judge itself on the other host.")
    if flags.seed is not None and not (type(flags.seed) is int and 0 <= flags.seed < SEEDS):
        raise usage_error("testgen judge", f"Invalid value for '--seed': must be from 0 to {SEEDS - 1}")


def _for_candidates(options: RunOptions, scratch: str, *, is_sandboxed: bool) -> RunOptions:
    if is_sandboxed:
        sandbox.require(scratch)
    place = replace(options.place, is_apart=True, sandbox=os.path.realpath(scratch) if is_sandboxed else None)
    return replace(options, place=place, memory=options.memory or _MEMORY)


def _posed(problem: Path, options: Options, job: Job, seed: int) -> PosedProblem | Result:
    """Or the result that says why no candidate can have a grade."""
    try:
        job.runner.warm_up(job.options.place)
        return pose(problem, options, job, seed)
    except Exception as error:
        result = stopped(Result(str(problem), Status.OK), error)
    first, *rest = result.findings
    if first.code.status is Status.FAILED:
        first = replace(first, code=Code.BAD_REFERENCE, next="Correct the problem.")
    first = replace(first, message=f"no grade, for a fault of the problem or of this machine: {first.message}")
    return replace(result, status=first.code.status, findings=(first, *rest))


def _grade(
    path: Path, problem: PosedProblem, job: Job, options: RunOptions, scratch: str, runner: Runner, slot: int
) -> Result:
    reference = Party.of(problem, job)
    reference = Party(
        runner, replace(problem.request, options=replace(problem.request.options, slot=slot)), reference.worker
    )
    try:
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as own:
            folder = Path(os.path.realpath(own))
            return located_in(graded(path, problem, reference, replace(options, slot=slot), folder), path, folder)
    except Exception as error:
        return stopped(Result(str(path), Status.OK), error)
