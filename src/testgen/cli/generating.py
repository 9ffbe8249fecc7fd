"""`testgen gen`, for one operator or a batch."""

import importlib
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from testgen import api
from testgen.api.options import usable_cores
from testgen.cli import flags
from testgen.cli.executing import open_session
from testgen.cli.flags import PATH
from testgen.cli.paths import File, Finder, is_batch
from testgen.cli.pool import spread
from testgen.cli.settings import Settings
from testgen.cli.targets import Target, planned_for
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.header import MODES
from testgen.model.location import Location
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.model.style import STYLES
from testgen.runner import Runner

_NEED_A_RUN = ("require", "compile_for", "report", "strengthen", "validate_all")
_NO_MODE = "Choose a format: --mode standalone or --mode differential."
_MOST_JOBS = 8
_BAR = 24


def _shard(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text or "", re.ASCII)
    if text is not None and not (match and 1 <= int(match[1]) <= int(match[2])):
        raise click.BadParameter("must be K/N, with K from 1 to N")
    return (int(match[1]), int(match[2])) if match else None


@click.command()
@click.option("--mode", type=click.Choice(MODES), help="The test's format.")
@click.option("-o", "--output", type=PATH, help="Where to write it. [default: beside the operator]")
@flags.choosing
@click.option(
    "--ref", type=flags.PATH_TEXT, metavar="FILE[:NAME]", help="A plain PyTorch reference to copy into the test."
)
@click.option("--device", metavar="NAME", help="The test's DEVICE. [default: cuda, or npu with torch_npu]")
@click.option("--style", type=click.Choice(STYLES), help="pytorch gives a device-generic TestCase. [default: contract]")
@click.option("--no-validate", is_flag=True, help="Write the test without running it.")
@click.option("--validate-all", is_flag=True, help="In a batch, also run the tests that have run clean before.")
@click.option("--strengthen", is_flag=True, help="Add the cases that kill mutants which the test lets through.")
@click.option("--force", is_flag=True, help="Replace a test that is edited, up to date, or not testgen's.")
@click.option("--check", is_flag=True, help="Only say which tests are missing or out of date.")
@click.option("--diff", is_flag=True, help="Like --check, and show what would change.")
@click.option("--shard", callback=_shard, metavar="K/N", help="Take the Kth of N shares of the files.")
@flags.executing
@flags.json
def gen(paths: tuple[Path, ...], **given: Any) -> list[Result]:
    """Write a test for each operator, run it, and say whether the operator is right."""
    batch = given["batch"] = is_batch(paths)
    _check_flags(given)
    session = open_session(given, paths[0], [*paths, given["output"]], warm=False)
    finder = Finder(Settings(), given["exclude"])
    files = finder.files(paths)
    planned = [_settled(each, given) for each in planned_for(files, given, finder)]
    pending = [target for target in planned if isinstance(target, Target)]
    jobs = given["jobs"] or _usual_jobs(finder.settings, files) if len(pending) > 1 else 1
    done = dict(_with_progress(_work(pending, jobs, finder, session.runner), len(pending) if batch else 0))
    made = (done[position] for position in range(len(pending)))
    results = [each if isinstance(each, Result) else next(made) for each in planned]
    if given["shard"] and all(result.status is Status.SKIPPED for result in results):
        results.append(Result(None, Status.OK, coverage=("this shard holds no operator",)))
    return session.finish(results if given["diff"] else [replace(r, diff=None) if r.diff else r for r in results])


def _check_flags(given: Mapping[str, Any]) -> None:
    for name in ("output", "report") if given["batch"] else ():
        if given[name]:
            raise click.UsageError(f"--{name} is for one operator file")
    for name in ("no_validate", "check", "diff"):
        if given[name] and (needy := [other for other in _NEED_A_RUN if given[other]]):
            raise click.UsageError(f"--{needy[0]} needs a run, which --{name} leaves out".replace("_", "-"))
    if given["style"] == "pytorch" and given["mode"] == "differential":
        raise click.UsageError("--style pytorch writes a standalone test, so it can't go with --mode differential")


def _settled(target: Target | Result, given: Mapping[str, Any]) -> Target | Result:
    """Its result, if there is nothing to do. A file that is asked for by itself is always validated."""
    if isinstance(target, Result) or not target.is_current:
        return target
    if target.options.dry:
        return target.unchanged()
    if not target.in_batch or given["force"] or given["validate_all"] or target.asks_for_more:
        return target
    if not target.options.validate:
        return target.unchanged()
    from testgen.cli import ledger

    last_run = ledger.last_clean_run(target.test, target.options)
    return target.unchanged(last_run) if last_run else target


def _usual_jobs(settings: Settings, files: list[File]) -> int:
    usual = min(usable_cores(), _MOST_JOBS)
    try:
        return int(settings.table_for(files[0].path)[1].get("jobs", usual))
    except FindingError:
        return usual


def _work(targets: list[Target], jobs: int, finder: Finder, runner: Runner) -> Iterator[tuple[int, Result]]:
    if jobs > 1:
        importlib.import_module("testgen.api.generation")  # once, for all the forks
    for position, result in spread([(each.file.path, partial(_generate, each)) for each in targets], jobs, runner):
        target = targets[position]
        # An operator that has a test can't turn into a file to skip, as it would if its entrypoint were lost.
        yield position, result if target.existing else finder.judged(target.file, result)


def _generate(target: Target, runner: Runner, slot: int) -> Result:
    path, options = target.file.path, target.options
    if not target.has_mode and not options.dry:
        seen = api.inspect(path, options.api, init_inputs=options.init_inputs, spec=options.spec)
        no_mode = Finding(Code.USAGE, _NO_MODE, where=Location.as_given(path), next="Or set `mode` in [tool.testgen].")
        return seen if seen.findings and not target.file.is_named else Result.of(no_mode, str(path))
    if not options.validate:
        return api.generate(path, options, runner)
    options = replace(options, run=replace(options.run, slot=slot))
    runner.warm_up(options.run.place)
    from testgen.cli import ledger

    ledger.record(target.test, options, Status.NOT_RUN)  # in case this is cut short
    if target.runs_as_it_is:  # whether the operator has changed since a hand-written test's baseline is unknown
        result = api.run(target.test, path, options.run, runner, archives=not target.is_handwritten)
    else:
        result = api.generate(path, options, runner)
    ledger.record(target.test, options, result.status)
    return result


def _with_progress(results: Iterator[tuple[int, Result]], total: int) -> Iterator[tuple[int, Result]]:
    """A bar on a terminal. A log gets a line for each file that took a run."""
    for count, (position, result) in enumerate(results, 1):
        line = f"{count}/{total} {result.status} {ascii(result.operator)[1:-1]}"
        if total and sys.stderr.isatty():
            click.echo(f"\r\033[K[{'#' * (_BAR * count // total):{_BAR}}] {line[:54]}", nl=False, err=True)
        elif total and result.cases:
            click.echo(line, err=True)
        yield position, result
