"""Edits to a test that leave every other byte as it is."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypeVar

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from testgen.source import syntax

N = TypeVar("N", bound=cst.CSTNode)
Edit = tuple[int, int, str]  # this stretch of the text becomes that


class Unrepairable(Exception):
    """Why a test has to stay as it is."""


class Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = cst.parse_module(text)
        self._line_starts = [0, *(match.end() for match in re.finditer(r"\r\n|\r|\n", text))]

    @cached_property
    def _spans(self) -> dict[cst.CSTNode, tuple[int, int, int]]:
        if self.tree.code != self.text:
            raise Unrepairable("libcst doesn't reproduce the file byte for byte, so it can't be edited safely")
        ranges = MetadataWrapper(self.tree, unsafe_skip_copy=True).resolve(PositionProvider)
        starts = [*self._line_starts, len(self.text)]

        def span(node: cst.CSTNode) -> tuple[int, int, int]:
            """With its own brackets, which libcst leaves out."""
            parts = [*node.lpar, node, *node.rpar] if isinstance(node, cst.BaseExpression) else [node]
            start, end = ranges[parts[0]].start, ranges[parts[-1]].end
            return starts[start.line - 1] + start.column, starts[end.line - 1] + end.column, start.line

        return {node: span(node) for node in ranges}

    def nodes(self, kind: type[N], under: cst.CSTNode | None = None) -> Iterator[N]:
        return (node for node in syntax.walk(under or self.tree) if isinstance(node, kind))

    def line(self, node: cst.CSTNode) -> int:
        return self._spans[node][2]

    def code(self, node: cst.CSTNode) -> str:
        return self.text[slice(*self._spans[node][:2])]

    def assigned(self, name: str) -> cst.BaseExpression | None:
        """The value that a module-level name is last given."""
        assignments = filter(None, map(syntax.assignment, syntax.statements(self.tree)))
        values = [value for targets, value in assignments if [syntax.dotted(t) for t in targets] == [(name,)]]
        return values[-1] if values else None

    def replacing(self, node: cst.CSTNode, code: str) -> Edit:
        return *self._spans[node][:2], code

    def before(self, node: cst.CSTNode, code: str) -> Edit:
        return self._spans[node][0], self._spans[node][0], code

    def after(self, node: cst.CSTNode, code: str) -> Edit:
        return self._spans[node][1], self._spans[node][1], code

    def removing(self, item: cst.CSTNode) -> Edit:
        """An item of a list with its comma, and its lines if nothing else is on them."""
        start, end, line = self._spans[item]
        end += len(re.match(r"[ \t]*,?[ \t]*", self.text[end:])[0])  # type: ignore[index]
        rest = re.match(r"\r\n|\r|\n", self.text[end:])
        if rest and not self.text[self._line_starts[line - 1] : start].strip():
            return self._line_starts[line - 1], end + len(rest[0]), ""
        return start, end, ""

    def lines_after(self, node: cst.CSTNode | None, lines: str) -> Edit:
        """Whole lines, below the one on which the node ends, or at the end of the file."""
        end = len(self.text) if node is None else self._spans[node][1]
        start = next((start for start in self._line_starts if start > end), len(self.text))
        opening = "" if self.text[start - 1] in "\r\n" else "\n"
        return start, start, f"{opening}{lines}\n"

    def appending(self, container: cst.List | cst.Tuple, lines: str) -> list[Edit]:
        """One more item, on lines of its own."""
        if not container.elements:
            return [self.replacing(container, f"[\n{lines}\n]")]
        last = container.elements[-1]
        comma = [] if isinstance(last.comma, cst.Comma) else [self.after(last.value, ",")]
        bracket = container.rbracket if isinstance(container, cst.List) else container.rpar[0]
        closing = self._spans[bracket][1] - 1  # its span starts with the blanks and comments before it
        start = max(start for start in self._line_starts if start <= closing)
        if self.text[start:closing].strip():
            return [*comma, (closing, closing, f"\n{lines}\n")]
        return [*comma, (start, start, f"{lines}\n")]

    def edited(self, edits: Iterable[Edit]) -> str:
        pieces, position = [], 0
        for start, end, code in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self.text[position:start], code.replace("\n", self.tree.default_newline)]
            position = max(position, end)
        text = "".join(pieces) + self.text[position:]
        try:
            ast.parse(text)
        except SyntaxError:
            raise Unrepairable("the edit doesn't fit how this part of the test is laid out") from None
        return text
