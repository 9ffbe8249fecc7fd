"""The flags that several commands have. Each is a field of `Options`, where its value is checked."""

import re
import sys
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import click

from testgen.model.findings import Severity
from testgen.model.production import LARGEST_SIZE, MOST_SHAPES
from testgen.model.run import Policy

F = TypeVar("F", bound=Callable[..., Any])

# Paths are checked where they are used, so that a missing one is reported like any other bad input.
PATH = click.Path(path_type=Path, readable=False)
PATH_TEXT = click.Path(readable=False)  # kept as it was typed, but a shell completes it


def _shard(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text, re.ASCII)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("must be K/N, with K from 1 to N")
    return int(match[1]), int(match[2])


def _production(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> tuple[dict[str, int], ...]:
    shapes = []
    for text in texts:
        found = [re.fullmatch(r"\s*(\w+)\s*=\s*(\d{1,13})\s*", part, re.ASCII) for part in text.split(",")]
        sizes = {each[1]: int(each[2]) for each in found if each and 0 < int(each[2]) <= LARGEST_SIZE}
        if len(sizes) < len(found):
            raise click.BadParameter("must give each dimension one size, from 1 to 2**40, as in B=8,T=131072")
        shapes.append(sizes)
    if len(shapes) > MOST_SHAPES:
        raise click.BadParameter(f"may be given up to {MOST_SHAPES} times")
    return tuple(shapes)


def _amount(name: str, unit: str, text: str) -> Callable[[F], F]:
    return click.option(name, type=float, metavar=unit, help=text)


def _together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def asks_for_json() -> bool:
    """From the words as they were typed, since the answer is needed even where they can't be parsed."""
    return "--json" in _own_words() or asks_for_brief()


def asks_for_brief() -> bool:
    return "--brief" in _own_words()


def _own_words() -> list[str]:
    """Those after `--` are for the command that testgen runs."""
    return list(takewhile(lambda word: word != "--", sys.argv[1:]))


json = _together(
    click.option("--json", is_flag=True, expose_value=False, help="Print one JSON document."),
    click.option("--brief", is_flag=True, expose_value=False, help="Like --json, but only what decides the next step."),
)
sarif = click.option("--sarif", type=PATH, metavar="FILE", help="Write the findings as SARIF, for code scanning.")
html = click.option("--html", type=PATH, metavar="FILE", help="Write a page with the cases and maps of the errors.")
shard = click.option("--shard", callback=_shard, metavar="K/N", help="Take the Kth of N shares of the files.")
choosing = _together(
    click.argument("paths", nargs=-1, required=True, type=PATH),
    click.option("--api", metavar="NAME", help="The entrypoint, if not the one found."),
    click.option("--all-apis", is_flag=True, help="Take each public entrypoint of a file."),
    click.option("--spec", type=PATH, metavar="FILE", help="A YAML spec. [default: <op>.testgen.yaml, if there]"),
    click.option("--init-inputs", is_flag=True, help="Build a module from the file's get_init_inputs()."),
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out of folders, as .gitignore would."),
    click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Files at once."),
)
triton = click.option("--triton", metavar="VERSION", help="Use this release, such as 3.6. pip puts it in the cache.")
executing = _together(
    click.option("--policy", type=click.Choice([policy.value for policy in Policy]), help="[default: calibrated]"),
    click.option(
        "--fail-on",
        type=click.Choice([severity.value for severity in Severity]),
        help="The mildest severity that fails. [default: hazard]",
    ),
    _amount("--timeout", "SECONDS", "For each call. [default: 60]"),
    _amount("--budget", "SECONDS", "For one operator: extra checks and searches stop then. [default: 120]"),
    _amount("--memory", "GIB", "For the worker. [default: 3/4 of what is free]"),
    click.option(
        "--production", multiple=True, callback=_production, metavar="DIM=N,...", help="Sizes that it must reach."
    ),
    _amount("--device-memory", "GIB", "A larger shape is no finding. [default: 192]"),
    click.option("--require", metavar="DEVICE", help="Run on this device or not at all."),
    click.option("--device-module", metavar="MODULE", help="Import this to get the device. [default: torch_<device>]"),
    click.option("--compile-for", metavar="TARGET", help="Also compile every launch for a GPU, such as sm_90."),
    click.option("--keep-ptx", type=PATH_TEXT, metavar="DIR", help="With --compile-for, keep the assembly here."),
    triton,
    click.option("--python", type=PATH_TEXT, metavar="EXE", help="Run the worker in this interpreter."),
    click.option("--remote", metavar="[USER@]HOST[:PORT]", help="Run the worker on this host, through ssh."),
    click.option("--remote-python", metavar="EXE", help="The host's interpreter. [default: python3]"),
    click.option("--remote-workdir", metavar="DIR", help="Where on the host to put a temporary folder."),
    click.option("--report", type=PATH, metavar="FILE", help="Write a record of the run for `testgen replay`."),
    html,
    click.option("--junit-xml", type=PATH, metavar="FILE", help="Write the results in JUnit's format."),
    sarif,
)
