"""TileLang rewrites a kernel's source anew for every shape, which takes longer than emulating it. Checked on 0.1.16."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilelang.language.eager import ast as rewriter
from tilelang.language.eager import builder, utils


@dataclass(frozen=True)
class _Rewrite:
    make_closure: Callable[..., Any]
    source: str
    hints: dict[str, Any]
    looked_up: list[tuple[ast.expr, Any]]  # all that it depends on besides the source, with what each stood for


def reuse() -> None:
    """Unless this release works in another way."""
    if not (hasattr(rewriter.DSLMutator, "_try_eval") and hasattr(rewriter, "_try_eval")):
        return
    stock = builder.mutate
    known: dict[object, _Rewrite] = {}

    def mutate(function: Any) -> Any:
        if hasattr(function, "__wrapped__"):
            return stock(function)
        nonlocals, names = utils.get_func_nonlocals(function), function.__globals__
        key = function.__code__, id(names), tuple(nonlocals)  # the rewrite keeps `names` alive
        found = known.get(key)
        if not found or any(rewriter._try_eval(node, nonlocals, names) is not was for node, was in found.looked_up):
            found = known[key] = _rewritten(function, nonlocals)
        return rewriter.IRGenerator(found.make_closure(**nonlocals), found.source, dict(found.hints))

    builder.mutate = mutate


def _rewritten(function: Any, nonlocals: dict[str, Any]) -> _Rewrite:
    file = inspect.getsourcefile(function) or inspect.getfile(function)
    mutator = rewriter.DSLMutator(nonlocals, function.__globals__, str(Path(file).absolute()))
    stock, looked_up = mutator._try_eval, []

    def look_up(node: ast.expr) -> Any:
        looked_up.append((ast.parse(ast.unparse(node), mode="eval").body, value := stock(node)))  # it edits the node
        return value

    mutator._try_eval = look_up
    tree = mutator.visit(utils.get_ast(function))
    make_closure = utils.get_compiled_object(tree, "make_closure", file, function.__globals__)
    return _Rewrite(make_closure, ast.unparse(tree), mutator.extra_type_hints, looked_up)
