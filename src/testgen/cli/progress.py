"""Progress, on standard error. Only a terminal gets lines that are rewritten."""

import sys

import click

from testgen.model.progress import Progress
from testgen.model.result import Result

_ERASE = "\r\033[K"
_BAR = 24
_STEP = 20  # mutants between two lines


class PrintedProgress(Progress):
    def file_done(self, count: int, total: int, result: Result) -> None:
        """A bar on a terminal. A log gets a line for each file that took a run."""
        line = f"{count}/{total} {result.grade or result.status} {ascii(result.operator)[1:-1]}"
        if sys.stderr.isatty():
            click.echo(f"{_ERASE}[{'#' * (_BAR * count // total):{_BAR}}] {line[:54]}", nl=False, err=True)
        elif result.cases:
            click.echo(line, err=True)

    def mutant_done(self, count: int, total: int) -> None:
        """On a terminal, above the line that names the running case."""
        if count % _STEP == 0 or count == total:
            erase_line()
            click.echo(f"mutant {count} of {total}", err=True)


def show_case(case_id: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"{_ERASE}running {ascii(case_id)[1:-1][:60]}", nl=False, err=True)


def erase_line() -> None:
    if sys.stderr.isatty():
        click.echo(_ERASE, nl=False, err=True)
