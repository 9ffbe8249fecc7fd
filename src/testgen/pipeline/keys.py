"""Each finding's identity, and its key: a digest of that."""

import ast
import hashlib
import os
import tokenize
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cache

from testgen.model.compat import without_warnings
from testgen.model.findings import Finding, Identity
from testgen.model.result import Result

_LENGTH = 12


@dataclass(frozen=True)
class _Statement:
    function: str  # with the classes and functions around it
    node: ast.stmt

    @property
    def text(self) -> str:
        """Without comments or formatting; and of a block, only its opening."""
        if isinstance(self.node, ast.FunctionDef | ast.ClassDef):
            return ""
        return ast.unparse(self.node).partition("\n")[0]

    def holds(self, line: int) -> bool:
        first = min(each.lineno for each in (self.node, *getattr(self.node, "decorator_list", ())))
        return first <= line <= (self.node.end_lineno or first)


def with_keys(results: list[Result]) -> list[Result]:
    def keyed(result: Result) -> Result:
        findings, notices = (identified(each, result.operator) for each in (result.findings, result.notices))
        return replace(result, findings=findings, notices=notices)

    return [keyed(each) if each.findings or each.notices else each for each in results]


def identified(findings: Iterable[Finding], operator: str | None) -> tuple[Finding, ...]:
    statements = cache(_statements)

    def keyed(finding: Finding) -> Finding:
        identity = finding.identity or _identity(finding, operator, statements)
        digest = hashlib.sha256(ascii(list(map(str, astuple(identity)))).encode()).hexdigest()
        return replace(finding, identity=identity, key=digest[:_LENGTH])

    return tuple(map(keyed, findings))


def _identity(finding: Finding, operator: str | None, statements: Callable[[str], list[_Statement]]) -> Identity:
    identity = Identity(finding.code, finding.argument or "")
    # The line of a wrong value or layout is only where it happened to show.
    if finding.difference:
        return replace(identity, output=finding.difference.output)
    if finding.layout:
        return replace(identity, function=", ".join(finding.kernels))
    if not (where := finding.where):
        return identity
    if operator is None or where.path != os.path.abspath(operator):
        identity = replace(identity, file=os.path.basename(where.path))
    around = [each for each in statements(where.path) if each.holds(where.line)] if where.line else []
    if not around:
        return identity
    own = around[-1]
    equal = [each for each in statements(where.path) if each.function == own.function and each.text == own.text]
    return replace(identity, function=own.function, statement=own.text, repeat=equal.index(own))


def _statements(path: str) -> list[_Statement]:
    """In order, and outer before inner. None where the finding may be that the file can't be read."""
    if not os.path.isfile(path):
        return []
    try:
        with tokenize.open(path) as file, without_warnings():
            return list(_walk(ast.parse(file.read()), ""))
    except (OSError, SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        return []


def _walk(parent: ast.AST, function: str) -> Iterator[_Statement]:
    for node in ast.iter_child_nodes(parent):
        inner = function
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            inner = f"{function}.{node.name}" if function else node.name
        if isinstance(node, ast.stmt):
            yield _Statement(inner, node)
        if not isinstance(node, ast.expr):
            yield from _walk(node, inner)
