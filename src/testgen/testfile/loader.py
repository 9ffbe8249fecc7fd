"""A generated test's text to its Plan. Nothing in it is executed."""

import ast
import re
from dataclasses import dataclass
from typing import Any

from testgen.model import expressions
from testgen.model.case import Case
from testgen.model.plan import Plan
from testgen.model.repair import NUMERIC, Change, Repair


@dataclass(frozen=True)
class StoredTest:
    """A test as it lies in a file, hand edits and all."""

    text: str
    plan: Plan
    device: str | None
    fields: tuple[str, ...]  # of its class `Case`, in order
    positions: dict[str, int]  # of the plan's cases in CASES
    ids: tuple[str, ...]  # also of the rows that couldn't be read, as far as they show one
    assumptions: tuple[str, ...]  # as its docstring lists them
    gaps: tuple[str, ...]
    is_problem: bool  # its inputs come from a file's own `get_inputs()`


def load(text: str) -> StoredTest:
    tree = ast.parse(text)
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == "Case"]
    declared = [node for each in classes for node in each.body if isinstance(node, ast.AnnAssign)]
    fields = tuple(ast.unparse(node.target) for node in declared)
    optional = tuple(ast.unparse(node.target) for node in declared if node.value)
    dimensions = [name for name in fields if name not in ("id", "dtype", "why", *optional)]
    named = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    rows = _items(named.get("CASES"))
    cases: dict[str, Case] = {}
    positions: dict[str, int] = {}
    for position, row in enumerate(rows):
        if case := _case(row, fields, dimensions):
            cases[case.id] = case
            positions[case.id] = position
    plan = Plan(
        cases=tuple(cases.values()),
        repairs=tuple(filter(None, map(_repair, _items(named.get("REPAIRS"))))),
        optional_fields=optional,
        families=_keys(named.get("VALUES")),
        stated=frozenset([*_keys(named.get("GIVEN")), *_keys(named.get("ANSWERS"))]),
        unread=len(rows) - len(cases),
    )
    device = _literal(named.get("DEVICE"))
    ids = tuple(dict.fromkeys(filter(None, map(_id_of, rows))))
    assumptions, gaps = (_notes(ast.get_docstring(tree, clean=False) or "", title) for title in ("Assumptions", "Gaps"))
    is_problem = any(isinstance(node, ast.FunctionDef) and node.name == "draw_inputs" for node in tree.body)
    return StoredTest(
        text, plan, device if isinstance(device, str) else None, fields, positions, ids, assumptions, gaps, is_problem
    )


def _notes(docstring: str, title: str) -> tuple[str, ...]:
    section = docstring.partition(f"\n\n{title}:")[2].partition("\n\n")[0]
    return tuple(note.replace("\n  ", " ").strip() for note in section.split("\n- ")[1:])


def _items(node: ast.expr | None) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List | ast.Tuple) else []


def _keys(node: ast.expr | None) -> tuple[str, ...]:
    keys = map(_literal, node.keys) if isinstance(node, ast.Dict) else ()
    return tuple(key for key in keys if isinstance(key, str))


def _id_of(row: ast.expr) -> str | None:
    match row:
        case ast.Call(args=[ast.Constant(str(name)), *_]):
            return name
    return None


def _case(row: ast.expr, fields: tuple[str, ...], dimensions: list[str]) -> Case | None:
    """None unless the row is written out plainly."""
    if not (isinstance(row, ast.Call) and ast.unparse(row.func) == "Case"):
        return None
    nodes = dict(zip(fields, row.args, strict=False)) | {str(keyword.arg): keyword.value for keyword in row.keywords}
    dtype = re.fullmatch(r"torch\.(\w+)", ast.unparse(nodes.pop("dtype", row)))
    literals = {name: _literal(node) for name, node in nodes.items()}
    if not dtype or ... in literals.values() or not literals.keys() >= {"id", *dimensions}:
        return None
    name = literals.pop("id")
    sizes = {dimension: literals.pop(dimension) for dimension in dimensions}
    parts = [part for size in sizes.values() for part in (size if isinstance(size, tuple) else [size])]
    if not isinstance(name, str) or not all(type(part) is int and part > 0 for part in parts):
        return None
    reason = str(literals.pop("why", ""))
    values = str(literals.pop("values", "normal"))
    return Case(name, reason, dtype[1], sizes, options=literals, values=values)


def _literal(node: ast.expr | None) -> Any:
    """Ellipsis if it isn't one."""
    match node:
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value="inf" | "-inf" as text)]):
            return float(text)
    try:
        value = ast.literal_eval(node or "...")
    except (ValueError, TypeError):
        return ...
    return ... if isinstance(value, bytes | complex | set) else value


def _repair(item: ast.expr) -> Repair | None:
    """A condition is only ever parsed, like a spec's."""
    entry = _literal(item)
    if not isinstance(entry, dict):
        return None
    change = next((change for change in Change if change in entry), None)
    if change is None:
        return None
    value = entry[change]
    is_valid = (type(value) is int and value > 0) if change in NUMERIC else (type(value) is str and value != "")
    if not is_valid:
        return None
    repair = Repair(change, value, *(str(entry.get(key, "")) for key in ("why", "learned_on", "sources")))
    try:
        if repair.condition is not None:
            expressions.check(repair.condition)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return repair
