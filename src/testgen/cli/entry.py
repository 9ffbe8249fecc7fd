"""Parse, run, print, exit. Whatever goes wrong, the caller gets a status and, if it asked, one JSON document."""

import contextlib
import gc
import io
import os
import signal
import sys
from typing import NoReturn

import click

from testgen import report
from testgen.cli import flags, progress
from testgen.cli.group import testgen
from testgen.commands.guard import refusal
from testgen.model.findings import Code, FindingError
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.project import interrupts
from testgen.runner import Runner

_INTERRUPTED = 130


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(200_000, 20, 100)  # importing and parsing make many objects and little garbage
    results, exit_code = _until_interrupted()
    progress.erase_line()
    with contextlib.suppress(BrokenPipeError):
        _print(results, as_json=flags.asks_for_json())
    gc.freeze()  # or exiting spends longer on collecting than a quick command did on its work
    sys.exit(exit_code or report.overall_status(results).exit_code)


def _until_interrupted() -> tuple[list[Result], int | None]:
    heeded = [number for number in interrupts.SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    results = [interrupts.unfinished()]
    try:
        for number in heeded:
            signal.signal(number, interrupts.interrupt)
        with Runner(progress.show_case) as runner:
            results = results_of(sys.argv[1:], runner)
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)  # nothing is left to clear up
    except (click.Abort, KeyboardInterrupt) as error:
        for number in heeded:
            signal.signal(number, signal.SIG_IGN)  # only the printing is left
        cause = error.__cause__ or error  # click wraps it
        return cause.results if isinstance(cause, interrupts.Interrupted) else results, _INTERRUPTED
    return results, None


def _print(results: list[Result], *, as_json: bool) -> None:
    were_inspected = any(result.considered and result.status is Status.OK for result in results)
    if flags.asks_for_brief():
        from testgen.report.brief import as_brief

        text = as_brief(results)
    elif as_json:
        text = report.as_json(results)
    elif len(results) > 1 and not were_inspected:
        text = report.summarised(results, colour=True)
    else:
        text = "\n\n".join(report.as_text(result, colour=True) for result in results)
    if not as_json and all(result.status is Status.SKIPPED for result in results):
        text += "\nrefused: no file here holds an operator"
    if os.environ.get("GITHUB_ACTIONS") == "true":
        from testgen.report.ci import annotations

        for line in annotations(results):
            click.echo(line, err=as_json)
        token = os.urandom(8).hex()  # or a line of an operator's message could pass for a command
        text = text if as_json else f"::stop-commands::{token}\n{text}\n::{token}::"
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def results_of(arguments: list[str], runner: Runner) -> list[Result]:
    try:
        results: list[Result] | int = testgen.main(arguments, prog_name="testgen", standalone_mode=False, obj=runner)
    except click.Abort:
        raise
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path} --help`." if context else ""
        return refusal(FindingError(Code.USAGE, error.format_message(), next=hint))
    except Exception as error:
        return refusal(error)
    if isinstance(results, int):  # --help or --version
        sys.exit(results)
    return results
