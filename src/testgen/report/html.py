"""Results as one HTML page that needs no other file. The template escapes everything that it is given."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from testgen.model.findings import Code, ErrorMap, Finding, FindingError
from testgen.model.resources import resource_folder
from testgen.model.result import Result
from testgen.report import score
from testgen.report.terminal import how_telling, where_it_ran
from testgen.source.files import checked_text

_CONTEXT = 30  # lines on either side


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    is_marked: bool


def as_html(results: Sequence[Result]) -> str:
    loader = jinja2.FileSystemLoader(resource_folder("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    helpers = {
        "excerpt": _excerpt,
        "runs": _runs,
        "grouped": _grouped,
        "where_it_ran": where_it_ran,
        "mutants": score,
    }
    return environment.get_template("report.html.jinja").render(results=results, **helpers)


def _grouped(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Mismatches at one place belong together, the most telling first."""
    groups: dict[object, list[Finding]] = {}
    for number, finding in enumerate(findings):
        groups.setdefault(finding.where if finding.code is Code.MISMATCH else number, []).append(finding)
    return [sorted(group, key=how_telling, reverse=True) for group in groups.values()]


def _runs(errors: ErrorMap) -> Iterator[tuple[int, int, int, str]]:
    """Column, row, width and level of each stretch of wrong cells."""
    for y, row in enumerate(errors.rows):
        yield from ((run.start(), y, len(run[0]), run[1]) for run in re.finditer(r"([1-4])\1*", row))


def _excerpt(finding: Finding) -> list[Line]:
    """The function around a finding's line. For wrong values, its stores are marked."""
    if finding.where is None or finding.where.line is None or not finding.where.path.endswith(".py"):
        return []
    try:
        text = checked_text(Path(finding.where.path))
    except FindingError:
        return []
    number = finding.where.line
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    spans = [(node.lineno, node.end_lineno or 0) for node in functions]
    start, end = max((span for span in spans if span[0] <= number <= span[1]), default=(number, number))
    is_whole = finding.code is Code.MISMATCH and number == start
    if not is_whole:
        start, end = max(start, number - _CONTEXT), min(end, number + _CONTEXT)
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if start <= n <= end]
    stores = {n for n, line in lines if is_whole and re.search(r"\.(store|atomic_\w+)\(", line)}
    return [Line(n, line, n in (stores or {number})) for n, line in lines]
