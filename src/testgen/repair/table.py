"""The CASES and REPAIRS of a generated test, read from its text and edited there."""

import ast
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from testgen.model import expressions
from testgen.model.plan import Case
from testgen.model.repair import NUMERIC, Change, Repair
from testgen.planning.resizing import Shaped
from testgen.render import code
from testgen.repair.editing import Source, Unrepairable

KEPT = ("minimal", "witness")  # how the ids begin of cases that were found and not planned
_COMMENT = "# What runs of this test have taught testgen. Regenerating keeps it."


@dataclass(frozen=True)
class Row:
    id: str
    dtype: str
    sizes: Shaped
    settings: dict[str, Any] = field(default_factory=dict)  # the fields that are off their defaults
    why: str = ""

    @property
    def values(self) -> str:
        return str(self.settings.get("values", "normal"))

    @property
    def text(self) -> str:
        fields = [f"{name}={code.literal(value)}" for name, value in (self.sizes | self.settings).items()]
        return code.row("Case(", [code.literal(self.id), f"torch.{self.dtype}", *fields], self.why)

    @property
    def summary(self) -> str:
        return ", ".join([self.dtype, *(f"{name}={value!r}" for name, value in (self.sizes | self.settings).items())])


class Table:
    """Holds the rows that are written out plainly. Any others run as they are, and can't be repaired."""

    def __init__(self, text: str) -> None:
        self.text, tree = text, ast.parse(text)
        classes = (node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == "Case")
        fields = [node for cls in classes for node in cls.body if isinstance(node, ast.AnnAssign)]
        self._fields = [ast.unparse(node.target) for node in fields]
        self.defaults = {ast.unparse(node.target): _literal(node.value) for node in fields if node.value}
        self.dimensions = [name for name in self._fields if name not in ("id", "dtype", "why", *self.defaults)]
        named = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
        items = getattr(named.get("CASES"), "elts", [])
        self.count = len(items)
        self._places = {row.id: (place, row) for place, item in enumerate(items) if (row := self._row(item))}
        self.rows = {name: row for name, (_, row) in self._places.items()}
        self.families = [_literal(key) for key in getattr(named.get("VALUES"), "keys", [])]
        # The inputs of these are written out, so their sizes can't change.
        self.stated = {_literal(key) for name in ("GIVEN", "ANSWERS") for key in getattr(named.get(name), "keys", [])}
        self.repairs = tuple(filter(None, map(_repair, getattr(named.get("REPAIRS"), "elts", []))))

    def _row(self, item: ast.expr) -> Row | None:
        if not (isinstance(item, ast.Call) and ast.unparse(item.func) == "Case"):
            return None
        given = dict(zip(self._fields, item.args, strict=False)) | {str(k.arg): k.value for k in item.keywords}
        dtype = re.fullmatch(r"torch\.(\w+)", ast.unparse(given.pop("dtype", item)))
        values = {name: _literal(node) for name, node in given.items()}
        if not dtype or ... in values.values() or not values.keys() >= {"id", *self.dimensions}:
            return None
        name, why = values.pop("id"), values.pop("why", "")
        sizes = {dimension: values.pop(dimension) for dimension in self.dimensions}
        parts = [part for size in sizes.values() for part in (size if isinstance(size, tuple) else [size])]
        is_plain = isinstance(name, str) and all(type(part) is int and part > 0 for part in parts)
        return Row(name, dtype[1], sizes, values, str(why)) if is_plain else None

    def variant(self, row: Row) -> Case:
        return Case(row.id, row.why, row.dtype, row.sizes, row.settings)

    def with_rows(self, rows: Sequence[Row]) -> str:
        if not rows:
            return self.text
        source = Source(self.text)
        return source.edited(source.appending(_list(source, "CASES"), "\n".join(row.text for row in rows)))

    def with_changes(self, changes: dict[str, Row | None]) -> str:
        """Rows with other sizes or dtypes, and None for those that go."""
        source, edits = Source(self.text), []
        items = _list(source, "CASES").elements
        for name, new in changes.items():
            place, old = self._places[name]
            call = cst.ensure_type(items[place].value, cst.Call)
            if new is None:
                edits.append(source.removing(call))
                continue
            different = {key: code.literal(size) for key, size in new.sizes.items() if size != old.sizes[key]}
            different |= {"dtype": f"torch.{new.dtype}"} if new.dtype != old.dtype else {}
            for position, argument in enumerate(call.args):
                key = argument.keyword.value if argument.keyword else self._fields[position]
                edits += [source.replacing(argument.value, different[key])] if key in different else []
        return source.edited(edits)

    def with_repairs(self, repairs: Sequence[Repair]) -> str:
        """Recorded after those that are there."""
        if not repairs:
            return self.text
        source, lines = Source(self.text), "\n".join(map(_entry, repairs))
        if source.assigned("REPAIRS"):
            return source.edited(source.appending(_list(source, "REPAIRS"), lines))
        return source.edited([source.lines_after(_list(source, "CASES"), f"{_COMMENT}\nREPAIRS = [\n{lines}\n]")])


def _list(source: Source, name: str) -> cst.List | cst.Tuple:
    found = source.assigned(name)
    if isinstance(found, cst.List) or (isinstance(found, cst.Tuple) and found.rpar):
        return found
    raise Unrepairable(f"{name} isn't written out as a list")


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


def _entry(repair: Repair) -> str:
    parts = textwrap.wrap(repair.why, 66, drop_whitespace=False, break_on_hyphens=False)
    return (
        f'    {{"{repair.change}": {code.literal(repair.value)},\n'
        f'     "learned_on": {code.literal(repair.learned_on)}, "sources": {code.literal(repair.sources)},\n'
        f'     "why": ' + "\n            ".join(map(code.literal, parts)) + "},"
    )


def _repair(item: ast.expr) -> Repair | None:
    """A condition is only ever parsed, like a spec's."""
    entry = _literal(item)
    change = next((change for change in Change if change in entry), None) if isinstance(entry, dict) else None
    if change is None or type(value := entry[change]) is not (int if change in NUMERIC else str) or not value:
        return None
    repair = Repair(change, value, *(str(entry.get(key, "")) for key in ("why", "learned_on", "sources")))
    try:
        if repair.condition is not None:
            expressions.check(repair.condition)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return None if change in NUMERIC and int(value) < 1 else repair
