"""Each finding's key: what the fault is and which statement has it, but not its line number, folder or case."""

import ast
import hashlib
import os
import tokenize
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from testgen.model.compat import without_warnings
from testgen.model.findings import Finding
from testgen.model.result import Result

_LENGTH = 12


@dataclass(frozen=True)
class _Outline:
    lines: list[str]  # without their spaces
    scopes: list[tuple[int, int, str]]  # the first line, last line and name of each function and class, outermost first


def with_keys(results: list[Result]) -> list[Result]:
    outline = cache(_outline)

    def keyed(finding: Finding) -> Finding:
        return finding if finding.key else replace(finding, key=_key(finding, outline))

    return [replace(each, findings=tuple(map(keyed, each.findings))) if each.findings else each for each in results]


def _key(finding: Finding, outline: Callable[[str], _Outline]) -> str:
    parts: list[object] = [finding.code.value, finding.argument, finding.difference and finding.difference.output]
    if where := finding.where:
        parts.append(os.path.basename(where.path))
        if where.line:
            parts += _anchor(outline(where.path), where.line)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_LENGTH]


def _anchor(outline: _Outline, line: int) -> list[object]:
    """The enclosing definitions, the line's text, and how many equal lines come before it in the innermost."""
    if not 1 <= line <= len(outline.lines):
        return []
    around = [scope for scope in outline.scopes if scope[0] <= line <= scope[1]]
    start = around[-1][0] if around else 1
    text = outline.lines[line - 1]
    return [*(name for _, _, name in around), text, outline.lines[start - 1 : line - 1].count(text)]


def _outline(path: str) -> _Outline:
    """As much as can be read, since the finding may be that the file can't."""
    if not os.path.isfile(path):
        return _Outline([], [])
    try:
        with tokenize.open(path) as file:
            text = file.read()
    except (OSError, SyntaxError, ValueError, LookupError):
        return _Outline([], [])
    lines = ["".join(line.split()) for line in text.split("\n")]
    try:
        with without_warnings():
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _Outline(lines, [])
    definitions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return _Outline(lines, [(_first_line(node), node.end_lineno or 0, node.name) for node in definitions])


def _first_line(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min(each.lineno for each in (node, *node.decorator_list))
