"""The rules that choose among candidates for the entrypoint. Each yields those that lose, with the reason."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import libcst as cst

from testgen.model.words import words
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition


@dataclass(frozen=True)
class Candidate:
    name: str
    definition: Definition


Losers = Iterator[tuple[Candidate, str]]


def exported_names(graph: CallGraph) -> list[str]:
    lists = [d for d in graph.module.bindings.get("__all__", ()) if isinstance(d, Definition)]
    lists += graph.module.amendments.get("__all__", ())
    return [text for definition in lists for node in definition.body if (text := syntax.text_of(node))]


def _not_model_new(candidates: list[Candidate], graph: CallGraph) -> Losers:
    return ((c, "ModelNew is the entrypoint, by convention") for c in candidates if c.name != "ModelNew")


def _not_exported(candidates: list[Candidate], graph: CallGraph) -> Losers:
    exported = set(exported_names(graph))
    return ((c, "not in __all__") for c in candidates if c.name.partition(".")[0] not in exported)


def _called_by_another(candidates: list[Candidate], graph: CallGraph) -> Losers:
    by_definition = {candidate.definition: candidate for candidate in candidates}
    used: set[Definition] = set()
    # Callers mostly come after what they call, and one that is itself used has nothing to add.
    latest_first = candidates[::-1]
    for caller in sorted(latest_first, key=_is_private_function):
        if caller.definition in used:
            continue
        for callee in graph.reach(caller.definition, lambda d: [t for t in graph.callees(d) if t not in used])[1:]:
            candidate = by_definition.get(callee)
            if candidate is None or not _is_convenience(caller, candidate, graph):
                used.add(callee)
                if candidate is not None:
                    yield candidate, f"used by {caller.name}"


def _is_private_function(candidate: Candidate) -> bool:
    return isinstance(candidate.definition.node, cst.FunctionDef) and candidate.name.startswith("_")


def _is_convenience(caller: Candidate, callee: Candidate, graph: CallGraph) -> bool:
    """A private function that adds no kernel to a public one doesn't displace it."""
    if not _is_private_function(caller) or callee.name.startswith("_") or "." in callee.name:
        return False
    return graph.kernels(caller.definition).keys() == graph.kernels(callee.definition).keys()


def _beside_a_module(candidates: list[Candidate], graph: CallGraph) -> Losers:
    modules = {c: graph.kernels(c.definition).keys() for c in candidates if kinds.is_module_class(c.definition)}
    if not modules:
        return
    for candidate in candidates:
        kernels = graph.kernels(candidate.definition).keys()
        if candidate not in modules and (module := next((m for m in modules if kernels <= modules[m]), None)):
            yield candidate, f"the module {module.name} covers it"


def _is_backward(candidates: list[Candidate], graph: CallGraph) -> Losers:
    for candidate in candidates:
        name = set(words(candidate.name))
        if name & {"bwd", "backward", "bw"} and not name & {"fwd", "forward"}:
            yield candidate, "a backward pass"


def _is_private(candidates: list[Candidate], graph: CallGraph) -> Losers:
    return ((c, "private, beside a public name") for c in candidates if c.name.startswith("_"))


def _repeats_an_alias(candidates: list[Candidate], graph: CallGraph) -> Losers:
    first: dict[str, Candidate] = {}
    for candidate in candidates:
        value = candidate.definition.value
        if value and (earlier := first.setdefault(syntax.code(value), candidate)) is not candidate:
            yield candidate, f"another name for {earlier.name}"


def _beside_a_problem(candidates: list[Candidate], graph: CallGraph) -> Losers:
    others = (c for c in candidates if c.name != "Model" and "get_inputs" in graph.module.bindings)
    return ((c, "get_inputs() is for Model, by convention") for c in others)


RULES: tuple[Callable[[list[Candidate], CallGraph], Losers], ...] = (
    _not_model_new,
    _not_exported,
    _called_by_another,
    _beside_a_module,
    _is_backward,
    _is_private,
    _repeats_an_alias,
    _beside_a_problem,
)


def further_operators(chosen: list[Candidate], candidates: list[Candidate], graph: CallGraph) -> list[Candidate]:
    """The public candidates that are operators of their own, and neither a part of a chosen one nor its alias."""
    for rule in _not_model_new, _not_exported, _beside_a_problem:
        losers = dict(rule(candidates, graph))
        candidates = [candidate for candidate in candidates if candidate not in losers] or candidates
    candidates = [candidate for candidate in candidates if candidate not in chosen and candidate.name[0] != "_"]
    repeats = dict(_repeats_an_alias([*chosen, *candidates], graph))
    reached = {definition for candidate in chosen for definition in graph.reached(candidate.definition)}
    functions = filter(kinds.is_autograd_function, reached)
    behind = {definition for function in functions for definition in graph.reached(function)}
    exported = set(exported_names(graph))
    return [
        candidate
        for candidate in candidates
        if candidate not in repeats and candidate.definition not in (behind if candidate.name in exported else reached)
    ]
