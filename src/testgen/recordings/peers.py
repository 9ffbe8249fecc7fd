"""A test often compares one operator with another. Where that one has a reference, so has the first."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from testgen.model.recording import PEER, Computation, RecordedCall
from testgen.recordings import settings
from testgen.recordings.calls import FlatCall, Interface, Unusable, flattened
from testgen.recordings.computations import Formula, formula_for

_TEMPORARY = re.compile(r"\bt(\d+)_\b")
_APART = 1000  # between the numbers of the temporaries of one computation and those of the next


def peer_formula(peer: RecordedCall, fellows: Sequence[RecordedCall]) -> Formula | None:
    """For this call, from its entrypoint's calls that have a reference: one that takes each option that differs."""
    calls = [flat for call in (peer, *fellows) if call is peer or call.reference if (flat := _flat(call))]
    groups = settings.grouped(calls)
    own = next((group for group in groups if any(call.call is peer for call in group.calls)), None)
    if own is None:
        return None
    ranks = {name: len(tensor.shape) for name, tensor in own.model.tensors.items()}
    for group in sorted(groups, key=lambda group: group.switches != own.switches):
        if {name: len(tensor.shape) for name, tensor in group.model.tensors.items()} != ranks:
            continue
        formula = formula_for(group.calls, calls)
        differing = {name for name, value in own.scalars.items() if group.scalars.get(name) != value}
        if formula and differing <= formula.names and not formula.kept:
            return formula
    return None


def _flat(call: RecordedCall) -> FlatCall | None:
    try:
        return flattened(call, Interface(tuple(call.arguments), {}, None, takes_keywords=False))
    except Unusable:
        return None


def without_peers(computation: Computation, formulas: Mapping[str, Formula]) -> Computation | None:
    """With each peer's reference in its place. `formulas` are by the names that the computation calls them."""
    statements: list[str] = []
    results: dict[str, str] = {}  # by how they are spelt, such as `t3_[0]`
    imports = dict(computation.imports)
    lost: list[str] = []
    for number, text in enumerate(computation.statements, 1):
        match ast.parse(text).body[0]:
            case ast.Assign([ast.Name(target)], ast.Call(ast.Name(callee), [], keywords)) if callee.startswith(PEER):
                formula = formulas[callee]
                if any(imports.setdefault(name, origin) != origin for name, origin in formula.imports.items()):
                    return None
                given = {str(each.arg): _with_results(ast.unparse(each.value), results) for each in keywords}
                statements += [_renamed(each, given, number) for each in formula.statements]
                for key, expression in formula.outputs.items():
                    if key.startswith("result"):
                        results[target + key.removeprefix("result")] = _renamed(expression, given, number)
                lost.append(target)
            case _:
                statements.append(_with_results(text, results))

    def is_whole(text: str) -> bool:
        return not set(lost) & {match[0] for match in _TEMPORARY.finditer(text)}

    outputs = {key: _with_results(text, results) for key, text in computation.outputs.items()}
    outputs = {key: text for key, text in outputs.items() if is_whole(text)}
    if not outputs or not all(map(is_whole, statements)):
        return None
    return replace(computation, statements=tuple(statements), outputs=outputs, imports=imports, peers={})


def _with_results(text: str, results: Mapping[str, str]) -> str:
    for spelling, expression in results.items():
        text = re.sub(rf"\b{re.escape(spelling)}(?!\w)", lambda _: f"({expression})", text)  # noqa: B023
    return text


def _renamed(text: str, given: Mapping[str, str], number: int) -> str:
    class Arguments(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(given[node.id], mode="eval").body if node.id in given else node

    apart = _TEMPORARY.sub(lambda match: f"t{number * _APART + int(match[1])}_", text)
    return ast.unparse(Arguments().visit(ast.parse(apart)))
