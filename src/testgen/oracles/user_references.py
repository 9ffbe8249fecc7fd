"""Which function is the reference, and which of the operator's arguments go where."""

from collections.abc import Collection, Sequence

import libcst as cst

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.words import REFERENCE_WORDS, listing, words
from testgen.oracles.binding import is_called
from testgen.source import kinds
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition
from testgen.source.reference import Reference
from testgen.source.signature import Parameter, signature_of
from testgen.source.weights import holds_weights

FILLER_WORDS = REFERENCE_WORDS | {
    *("triton", "fused", "impl", "implementation", "fn", "func", "function", "op", "forward", "fwd", "model", "new"),
    *("wrapper", "kernel", "apply", "launch", "run", "compute", "get", "output", "result", "program", "version"),
}
UNAMBIGUOUS_ROLES = ("eps", "dim", "keepdim", "causal", "scale", "ignore_index")


class Unfit(Exception):
    """Why a function can't be this operator's reference."""


def in_file(
    graph: CallGraph, entry: Definition, names: Sequence[str], spare: Collection[str]
) -> tuple[Reference | None, list[str]]:
    """The file's own reference if it has exactly one that fits, and otherwise why not.

    `spare` are the operator's arguments that a reference needn't take.
    """
    fitting = []
    reasons = []
    offered = []
    for name in names:
        targets = graph.module.lookup((name,))
        if targets and isinstance(targets[-1], Definition):
            offered.append(targets[-1])
    for definition in _about(offered, entry, graph):
        try:
            fitting.append(fitted("in-file", definition, graph, entry, spare))
        except Unfit as unfit:
            reasons.append(f"{definition.name} isn't used as the reference: {unfit}")
    if len(fitting) > 1:
        rivals = listing(reference.definition.name for reference in fitting)
        return None, [f"{rivals} could each be the reference: choose with --ref {graph.module.path.name}:NAME"]
    return (fitting[0], []) if fitting else (None, reasons)


def from_file(graph: CallGraph, name: str | None, entry: Definition, spare: Collection[str]) -> Reference:
    """The reference that `--ref FILE[:NAME]` names. `graph` is that file's."""
    module = graph.module
    if name is None:
        offered = [d for d in module.definitions if is_callable(d) and not d.name.startswith(("_", "test", "get_"))]
        others = [definition for definition in offered if definition is not entry and not graph.language(definition)]
        others = [definition for definition in others if not graph.kernels(definition)] or others
        named = [d for d in others if d.name == entry.name or REFERENCE_WORDS.intersection(words(d.name))]
        found = _about(named, entry, graph) or _about(others, entry, graph) or _roots(others, graph) or offered[-1:]
    else:
        found = [target for target in module.lookup((name,)) if isinstance(target, Definition)][-1:]
    if len(found) != 1:
        problem = (
            f"{listing(d.name for d in found)} could each be" if found else f"defines no {name or 'function'} to be"
        )
        raise FindingError(Code.BAD_REFERENCE, f"--ref: {problem} the reference", where=Location.of(module.path))
    try:
        return fitted("ref", found[0], graph, entry, spare)
    except Unfit as unfit:
        message = f"{found[0].name} can't be the reference: {unfit}"
        raise FindingError(Code.BAD_REFERENCE, message, where=found[0].location) from None


def is_callable(definition: Definition) -> bool:
    return isinstance(definition.node, cst.FunctionDef) or kinds.is_module_class(definition)


def _roots(definitions: list[Definition], graph: CallGraph) -> list[Definition]:
    return [d for d in definitions if not any(d in graph.reached(other)[1:] for other in definitions)]


def _subject(name: str) -> str:
    """`torch_layer_norm` and `LayerNormFunction` are both about `layernorm`."""
    return "".join(word for word in words(name) if word not in FILLER_WORDS)


def _about(offered: list[Definition], entry: Definition, graph: CallGraph) -> list[Definition]:
    """Those whose names come closest to the operator's, leaving out any that belong to another one."""
    used = graph.reached(entry) if entry.module is graph.module else (entry,)
    ours = {_subject(definition.name) for definition in used if definition not in offered}
    ours = (ours | {_subject(entry.module.path.stem)}) - {""}
    rivals = [d for d in entry.module.definitions if is_callable(d) and d not in used and d not in offered]
    theirs = {_subject(rival.name) for rival in rivals} - {""}

    def closeness(definition: Definition) -> int:
        subject = _subject(definition.name)
        name = set(words(definition.name))
        if subject and subject == _subject(entry.name):
            return 4
        if subject in theirs or name & {"bwd", "backward", "grad"} - set(words(entry.name)):
            return 0
        if not subject or subject in ours:
            return 3
        if any(subject in own or own in subject for own in ours):
            return 2
        return 0 if definition in used else 1

    scores = {definition: closeness(definition) for definition in offered}
    exact = [definition for definition in offered if scores[definition] == 4]
    roots = _roots(exact or [definition for definition in offered if scores[definition]], graph)
    return [definition for definition in roots if scores[definition] == max(scores[root] for root in roots)]


def fitted(kind: str, definition: Definition, graph: CallGraph, entry: Definition, spare: Collection[str]) -> Reference:
    reached = graph.reached(definition)
    if entry in reached:
        raise Unfit("it is the operator or calls it, and the operator is never its own oracle")
    if graph.kernels(definition) or any(map(graph.language, reached)):
        raise Unfit("it launches kernels; to compare two operators, use `testgen run --ref`")
    if entry.module is graph.module and definition in graph.reached(entry) and not graph.kernels(entry):
        raise Unfit("the operator calls it, so it isn't independent")
    returned = [node.value for node in definition.body if isinstance(node, cst.Return)]
    if any(isinstance(each, cst.Name) and each.value in definition.members for each in returned):
        raise Unfit("it returns a function, and no result")
    is_built = kinds.is_module_class(definition) and kinds.required_constructor_arguments(definition)
    if (is_built or holds_weights(definition)) and not kinds.is_module_class(entry):
        raise Unfit("it is a module with constructor arguments or parameters, which a function can't share with it")
    try:
        theirs = signature_of(definition).parameters
    except FindingError as error:
        raise Unfit(error.finding.message) from None
    binding = _bind(theirs, signature_of(entry).parameters, spare)
    extra = [name for name in signature_of(entry).names if name not in (*binding.values(), *spare)]
    subject = _subject(definition.name)
    ours = _subject(entry.name)
    if kind == "in-file" and extra and subject and subject != ours and subject in ours:
        raise Unfit(f"the operator's name says more, and it also takes {listing(extra)}")
    return Reference(kind, definition, binding)


def _bind(theirs: Sequence[Parameter], ours: Sequence[Parameter], spare: Collection[str]) -> dict[str, str]:
    """By name where that accounts for all that the reference needs, and otherwise by position."""
    by_name = {parameter.name.lower(): parameter.name for parameter in ours} | {p.name: p.name for p in ours}
    named = {p.name: by_name.get(p.name) or by_name.get(p.name.lower()) for p in theirs}
    binding = {name: match for name, match in named.items() if match}
    for role in UNAMBIGUOUS_ROLES:
        free = [p.name for p in ours if is_called(role, p.name) and p.name not in binding.values()]
        wanted = [p.name for p in theirs if is_called(role, p.name) and p.name not in binding]
        binding |= zip(wanted, free, strict=False)
    required = [parameter.name for parameter in theirs if parameter.default is None]
    if not binding.keys() >= set(required):
        mandatory = [parameter.name for parameter in ours if parameter.default is None]
        offered = mandatory if len(mandatory) == len(required) else [p.name for p in ours if p.name not in spare]
        # One letter can match by chance: the `b` of `(x, w, b)` isn't that of `(a, b, bias)`.
        binding = {name: match for name, match in binding.items() if name not in required or len(name) > 1}
        missing = [name for name in required if name not in binding]
        unused = [name for name in offered if name not in binding.values()]
        if len(unused) < len(missing):
            raise Unfit(f"it needs {listing(required)}, and the operator has only {listing(offered) or 'outputs'}")
        binding |= dict(zip(missing, unused, strict=False))
    ignored = [p.name for p in ours if p.default is None and p.name not in binding.values() and p.name not in spare]
    open_slots = [parameter.name for parameter in theirs if parameter.name not in binding]
    if len(ignored) > len(open_slots):
        raise Unfit(f"it has no parameter for {listing(ignored)}")
    binding |= dict(zip(open_slots, ignored, strict=False))
    return {parameter.name: binding[parameter.name] for parameter in theirs if parameter.name in binding}
