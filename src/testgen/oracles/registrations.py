"""The names of torch's own operators that a function is registered under."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from testgen.source.outlines import Dotted, Locator, Outline, dotted_name, outline_of
from testgen.source.surroundings import Surroundings

_OPERATOR = re.compile(r"(aten::)?(\w+)(?:\.(\w+))?", re.ASCII)
# These give torch a formula or shapes, and no kernel.
_NOT_A_KERNEL = re.compile(r"(?i)fake|meta|abstract|autograd|vmap|flop|shard")


@dataclass(frozen=True)
class Registration:
    name: str
    overload: str
    file: Path

    def __str__(self) -> str:
        return f"aten::{self.name}" + f".{self.overload}" * bool(self.overload)


def registrations(around: Surroundings, name: str) -> list[Registration]:
    """Of the function of this name in the operator's file. That file and the packages around it are searched."""
    locator = Locator(around.import_roots)
    found = []
    for file in around.registries:
        for function, operator, overload in _registered(locator.outline(file)):
            is_renamed = any(parts[-1:] == (name,) for parts, _ in locator.outline(file).imports.get(function[0], ()))
            if (function[-1] == name or is_renamed) and locator.origin(file, function) == (around.operator, name):
                found.append(Registration(operator, "" if overload == "default" else overload, file))
    return list(dict.fromkeys(found))


def replaces_torch(around: Surroundings) -> bool:
    """The project registers some of its functions as torch's own."""
    return any(_registered(outline_of(file)) for file in around.registries)


@lru_cache(maxsize=16)
def _registered(outline: Outline) -> list[tuple[Dotted, str, str]]:
    """Each function, with an operator's name and overload."""
    nodes = list(ast.walk(outline.tree))
    libraries = {
        dotted_name(node.targets[0]): _namespace(node.value)
        for node in nodes
        if isinstance(node, ast.Assign) and _namespace(node.value)
    }
    # A table's bare names are torch's only where no other library could take them.
    is_only_aten = set(filter(None, map(_namespace, nodes))) == {"aten"}
    found = []
    for keys, function, call in (pair for node in nodes for pair in _pairs(node)):
        if call is None:
            is_aten = is_only_aten
        else:
            owners = [dotted_name(call.func)[:-1], *map(dotted_name, call.args)]
            known = [libraries[each] for each in owners if each in libraries]
            is_aten = known == ["aten"] if known else is_only_aten
        found += [(function, *named) for key in keys if (named := _operator(key, is_aten))][:1]
    return [each for each in found if each[0]]


def _namespace(node: ast.AST) -> str | None:
    is_library = isinstance(node, ast.Call) and node.args and dotted_name(node.func)[-1:] == ("Library",)
    return str(getattr(node.args[0], "value", "?")) if is_library and isinstance(node, ast.Call) else None


def _pairs(node: ast.AST) -> Iterator[tuple[list[ast.expr], Dotted, ast.Call | None]]:
    """What may name an operator, the function that goes with it, and the call that pairs them, if any."""
    if isinstance(node, ast.Tuple | ast.List) and len(node.elts) > 1:
        yield node.elts[:1], dotted_name(node.elts[1]), None
    elif isinstance(node, ast.Dict):
        yield from (([key], dotted_name(value), None) for key, value in zip(node.keys, node.values, strict=True) if key)
    elif isinstance(node, ast.FunctionDef):
        for call in (each for each in node.decorator_list if isinstance(each, ast.Call) and _registers(each)):
            yield [key for each in call.args[:2] for key in getattr(each, "elts", [each])], (node.name,), call
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Call) and node.args and _registers(node.func):
        yield node.func.args[:2], dotted_name(node.args[0]), node.func
    elif isinstance(node, ast.Call) and _registers(node):
        for function in (*node.args[1:], *(each.value for each in node.keywords)):
            yield node.args[:2], dotted_name(function), node


def _registers(call: ast.Call) -> bool:
    verb = "".join(dotted_name(call.func)[-1:])
    keys = [verb, *(each.value for each in call.args[1:] if isinstance(each, ast.Constant) and each.value == "Meta")]
    return bool(re.search(r"impl|regist|overrid|dispatch", verb)) and not _NOT_A_KERNEL.search(" ".join(map(str, keys)))


def _operator(key: ast.expr, is_aten: bool) -> tuple[str, str] | None:
    if isinstance(key, ast.Constant) and isinstance(key.value, str) and (text := _OPERATOR.fullmatch(key.value)):
        return (text[2], text[3] or "") if text[1] or is_aten else None
    parts = dotted_name(key)
    rest = parts[parts.index("aten") + 1 :] if "aten" in parts else ()
    return (rest[0], "".join(rest[1:])) if 0 < len(rest) < 3 else None
