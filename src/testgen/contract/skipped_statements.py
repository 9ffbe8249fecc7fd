"""What the tracer skipped, located and quoted for a person to read."""

import re

import libcst as cst

from testgen.contract.tracing.trace import CallTrace
from testgen.model.operator import SkippedStatement
from testgen.source import syntax
from testgen.source.modules import Definition
from testgen.source.reference import Reference

_WIDTH = 100
_COMMENT = re.compile(r"""\s#[^"'\n]*$""", re.MULTILINE)  # one with a quote in it could be the end of a string


def skipped_statements(trace: CallTrace, reference: Reference | None) -> tuple[SkippedStatement, ...]:
    """In the order of the source, each once. The catalogue's code is ours, and nothing that a user could change."""
    ours = reference.definition.module if reference and reference.kind == "catalogue" else None
    found = set()
    for skip in trace.skips:
        scope, node = skip.place
        if scope.module is not ours:
            location = scope.module.locate(node)
            found.add((location.path, location.line or 0, location.shown, _quoted(node, scope), skip.reason))
    return tuple(SkippedStatement(label, statement, reason) for _, _, label, statement, reason in sorted(found))


def _quoted(node: cst.CSTNode, scope: Definition) -> str:
    """On one line, without comments, and without the block that it opens."""
    is_elif = any(isinstance(other, cst.If) and other.orelse is node for other in scope.body)
    if hasattr(node, "leading_lines"):
        node = node.with_changes(leading_lines=())
    text = _COMMENT.sub("", syntax.printed(node))
    if is_elif:  # libcst holds it as an `if` of its own
        text = f"el{text}"
    if not isinstance(node, cst.BaseSmallStatement | cst.BaseExpression) and (end := re.search(r":\s*\n", text)):
        text = text[: end.start() + 1]
    line = re.sub(r"(?<=[(\[{]) |,? (?=[)\]}])", "", " ".join(text.split()))  # where its lines were broken
    return line if len(line) <= _WIDTH else line[: _WIDTH - 4].rstrip() + " ..."
