"""Every mutant of an operator: one rule's change at one place."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import libcst as cst

from testgen.model.location import Location
from testgen.mutation.rules import RULES
from testgen.mutation.rules.changes import Change
from testgen.mutation.sites import Site, sites_of
from testgen.source import syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition

_CONTEXT = 36  # characters on each side of a change


@dataclass(frozen=True)
class Mutant:
    rule: str
    path: Path
    line: int
    before: str
    after: str
    source: bytes  # of the whole file

    @property
    def location(self) -> str:
        return Location.of(self.path, self.line).shown


def mutants_of(graph: CallGraph, entry: Definition) -> list[Mutant]:
    """In the order of the source, and no two alike."""
    sites = list(sites_of(graph, entry))
    modules = {site.scope.definition.module for site in sites}
    seen = {(module.path.resolve(), _meaning(module.tree.bytes)) for module in modules}
    found = []
    for mutant in _candidates(sites):
        key = mutant.path, _meaning(mutant.source)
        if key[1] and key not in seen:
            seen.add(key)
            found.append(mutant)
    return sorted(found, key=lambda mutant: (mutant.path, mutant.line))


def _candidates(sites: list[Site]) -> Iterator[Mutant]:
    for rule in RULES:
        for site in sites:
            yield from (_mutant(rule.name, site, change) for change in rule.changes(site))


def _mutant(rule: str, site: Site, change: Change) -> Mutant:
    module = site.scope.definition.module
    old, new = change
    # Only the statement is rebuilt, since a visit to the whole tree for each mutant is slow.
    holders = (site.node, *site.ancestors)
    statement = next((node for node in holders if isinstance(node, cst.BaseStatement)), holders[-1])
    changed = statement.deep_replace(old, new)
    assert isinstance(changed, cst.CSTNode)
    tree = _replaced(module.tree, statement, changed)
    before, after = _abridged(_first_line(statement), _first_line(changed))
    source = _on_the_same_lines(module.tree.bytes, cst.ensure_type(tree, cst.Module).bytes, module.line(old))
    return Mutant(rule, module.path.resolve(), module.line(old), before, after, source)


def _replaced(node: cst.CSTNode, old: cst.CSTNode, new: cst.CSTNode) -> cst.CSTNode:
    if node is old:
        return new
    if not any(below is old for below in syntax.walk(node)):
        return node
    changes: dict[str, object] = {}
    for name, value in ((field.name, getattr(node, field.name)) for field in fields(node)):
        if isinstance(value, cst.CSTNode):
            changes[name] = _replaced(value, old, new)
        elif isinstance(value, list | tuple):
            changes[name] = [_replaced(item, old, new) for item in value]
    return node.with_changes(**changes)


def _on_the_same_lines(original: bytes, mutated: bytes, line: int) -> bytes:
    """Demo code is skipped by its line numbers, so a change that joins lines mustn't move it."""
    if (lost := original.count(b"\n") - mutated.count(b"\n")) <= 0 or not _meaning(mutated):
        return mutated
    later = [statement.end_lineno or 0 for statement in ast.parse(mutated).body]
    end = min(last for last in later if last >= line)
    lines = mutated.split(b"\n")
    return b"\n".join([*lines[:end], *[b""] * lost, *lines[end:]])


def _first_line(statement: cst.CSTNode) -> str:
    """Without comments, and without the block that it opens."""
    if isinstance(statement, cst.If | cst.For | cst.While | cst.With):
        statement = statement.with_changes(body=cst.SimpleStatementSuite([cst.Pass()]))
    text = cst.Module([]).code_for_node(statement)
    try:
        return ast.unparse(ast.parse(text.strip())).partition("\n")[0]
    except SyntaxError:
        return " ".join(text.split())


def _abridged(before: str, after: str) -> tuple[str, str]:
    same_start = _shared(before, after)
    same_end = _shared(before[same_start:][::-1], after[same_start:][::-1])
    start = max(same_start - _CONTEXT, 0)
    end = max(same_end - _CONTEXT, 0)
    opening = "..." if start else ""
    closing = "..." if end else ""
    old, new = (opening + text[start : len(text) - end] + closing for text in (before, after))
    return old, new


def _shared(a: str, b: str) -> int:
    """How many characters they begin with in common."""
    return next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _meaning(source: bytes) -> str:
    """Empty if it isn't Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(source))
    except SyntaxError:
        return ""
