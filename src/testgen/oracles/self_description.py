"""What an operator says about itself: names, parameters, docstrings and results. Never its kernels' arithmetic."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import libcst as cst

from testgen.model.case import Scalar
from testgen.model.findings import FindingError
from testgen.model.words import words
from testgen.oracles.names import is_generic
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition
from testgen.source.signature import Parameter, signature_of

_ANNOTATED = (("Tensor|Parameter", "Tensor"), *((rf"\b{k}\b", k) for k in ("float", "int", "bool")), ("str|Lit", "str"))
_OF_TENSORS = {"shape", "size", "stride", "dtype", "device", "numel", "contiguous", "is_cuda", "dim", "ndim", "view"}
_SEQUENCE = re.compile(r"(?i)list|tuple|sequence|iterable|size")
_OF_SEQUENCES = [("isinstance",), ("len",), ("tuple",), ("list",)]
_MAX_HOPS = 4


@dataclass(frozen=True)
class Slot:
    """A parameter of the function that bears the operator's name."""

    name: str
    kind: str | None  # Tensor, float, int, bool or str, where the source shows it
    argument: str | None  # the entrypoint's parameter that fills it; None if the entrypoint settles it itself
    required: bool
    value: Scalar = None  # its default, or what it is settled to
    known: bool = False  # whether `value` could be read
    spare: bool = False
    keyword_only: bool = False
    is_sequence: bool = False  # the source shows that it may be a tuple or a list


@dataclass(frozen=True)
class SelfDescription:
    name: str  # empty if neither the entrypoint nor what it hands over to has a telling one
    slots: tuple[Slot, ...]
    docstrings: tuple[str, ...]
    results: tuple[str, ...] | None  # the returned expressions; None if the source doesn't show them
    launched: tuple[str, ...]  # the kernels' names, and the file's
    helpers: tuple[str, ...]  # the names of the host functions on the way
    hosts: tuple[Definition, ...]
    reached: tuple[Definition, ...]
    configured: bool  # a module whose attributes may change what it computes

    @property
    def docstring(self) -> str:
        return "\n\n".join(self.docstrings)


def self_description(graph: CallGraph, entry: Definition, spare: Collection[str]) -> SelfDescription:
    reached = graph.reached(entry)
    signature = signature_of(entry)
    slots = [
        replace(_slot(parameter, signature.function), argument=parameter.name, spare=parameter.name in spare)
        for parameter in signature.parameters
    ]
    chain = [(entry, slots)]
    while len(chain) <= _MAX_HOPS and (handed := _handed_over(*chain[-1], graph)):
        chain.append(handed)
    telling = [link for link in chain if not is_generic(link[0].name)]
    # A module's wrapper also shows the values that its attributes hold.
    named, slots = next((link for link in telling if not kinds.is_module_class(link[0])), (telling or chain)[0])
    functions = [signature_of(definition).function for definition, _ in chain]
    described = dict.fromkeys([*(definition for definition, _ in chain), *functions])
    hosts = tuple(d for d in reached if not graph.language(d) and not _is_backward(d, entry))
    return SelfDescription(
        name=named.name if telling else "",
        slots=tuple(slots),
        docstrings=tuple(filter(None, (d.docstring for d in described))) or (_file_docstring(entry, graph),),
        results=results_of(functions[-1]),
        launched=(*graph.kernels(entry), entry.module.path.stem),
        helpers=tuple(host.name for host in hosts if host.parent is None and graph.launches_kernels(host)),
        hosts=hosts,
        reached=reached,
        configured=kinds.is_module_class(named) and "self." in syntax.code(signature_of(named).function.node),
    )


def literal(node: cst.CSTNode | None, scope: Definition) -> tuple[Scalar, bool]:
    """The value of a literal or of a module's constant, and whether it is one."""
    if node is None:
        return None, False
    constants = [target.value for target in scope.resolve(node) if isinstance(target, Definition)]
    try:
        value = ast.literal_eval(syntax.code(constants[0] or node if len(constants) == 1 else node))
    except (ValueError, SyntaxError, TypeError):
        return None, False
    return (value, True) if value is None or isinstance(value, bool | int | float | str) else (None, False)


def _slot(parameter: Parameter, function: Definition) -> Slot:
    value, known = literal(parameter.default, function)
    kind = next((kind for pattern, kind in _ANNOTATED if re.search(pattern, parameter.annotation)), None)
    uses = (syntax.dotted(node) for node in function.body if isinstance(node, cst.Attribute))
    if value is not None:
        kind = "float" if kind == "float" and type(value) is int else type(value).__name__
    elif kind is None and any(use[:1] == (parameter.name,) and use[1] in _OF_TENSORS for use in uses):
        kind = "Tensor"
    slot = Slot(parameter.name, kind, None, parameter.default is None, value, known)
    return replace(slot, keyword_only=parameter.keyword_only, is_sequence=_is_sequence(parameter, function))


def _is_sequence(parameter: Parameter, function: Definition) -> bool:
    if isinstance(parameter.default, cst.Tuple | cst.List) or _SEQUENCE.search(parameter.annotation):
        return True
    return any(_taken_apart(node) == parameter.name for node in function.body)


def _taken_apart(node: cst.CSTNode) -> str | None:
    """The name that this indexes, unpacks, walks through, or asks the length or the type of."""
    whole: cst.CSTNode | None = None
    if isinstance(node, cst.Subscript | cst.StarredElement):
        whole = node.value
    elif isinstance(node, cst.For | cst.CompFor):
        whole = node.iter
    elif isinstance(node, cst.Assign) and isinstance(node.targets[0].target, cst.Tuple):
        whole = node.value
    elif isinstance(node, cst.Call) and node.args and syntax.dotted(node.func) in _OF_SEQUENCES:
        whole = node.args[0].value
    return whole.value if isinstance(whole, cst.Name) else None


def _handed_over(caller: Definition, slots: list[Slot], graph: CallGraph) -> tuple[Definition, list[Slot]] | None:
    """The function whose result the caller returns untouched, and what each of its parameters is given."""
    function = signature_of(caller).function
    call = _only_call(function)
    if call is None or any(argument.star for argument in call.args):
        return None
    callee = next((t for t in function.resolve(call.func) if isinstance(t, Definition)), None)
    if callee is None or graph.language(callee) or not _has_signature(callee):
        return None
    signature = signature_of(callee)
    ours = {slot.name: slot for slot in slots}
    theirs = []
    for position, parameter in enumerate(signature.parameters):
        slot = _slot(parameter, signature.function)
        given = syntax.argument(call, position, parameter.name)
        passed = None if given is None else syntax.code(given).removesuffix(".contiguous()")
        if passed in ours:
            slot = replace(ours[passed], name=slot.name, kind=ours[passed].kind or slot.kind)
        elif given is not None:
            value, known = literal(given, function) if syntax.dotted(given)[:1] != ("self",) else _held(caller, given)
            if not known and any(isinstance(n, cst.Name) and n.value in ours for n in syntax.walk(given)):
                return None  # it works on its inputs first
            slot = replace(slot, required=False, value=value, known=known)
        theirs.append(slot)
    arguments = [slot.argument for slot in theirs if slot.argument]
    return (callee, theirs) if len(set(arguments)) == len(arguments) else None


def _has_signature(definition: Definition) -> bool:
    try:
        parameters = signature_of(definition).parameters
    except FindingError:
        return False
    return not any(each.starred for each in parameters) and not kinds.is_module_class(definition)


def _only_call(function: Definition) -> cst.Call | None:
    """`return f(...)` or `y = f(...); return y`, after nothing but a docstring, asserts and `.contiguous()`."""
    assert isinstance(function.node, cst.FunctionDef)
    steps = [step for step in syntax.statements(function.node.body) if not _changes_nothing(step)]
    if not steps or not isinstance(steps[-1], cst.Return) or steps[-1].value is None:
        return None
    value = steps[-1].value
    assigned = syntax.assignment(steps[0])
    if len(steps) == 2 and assigned and assigned[0][0].deep_equals(value):
        value = assigned[1]
    elif len(steps) > 1:
        return None
    return value if isinstance(value, cst.Call) else None


def _changes_nothing(step: cst.CSTNode) -> bool:
    if isinstance(step, cst.Expr):
        return syntax.text_of(step.value) is not None
    if isinstance(step, cst.If) and step.orelse is None:
        return all(isinstance(inner, cst.Raise) or _changes_nothing(inner) for inner in syntax.statements(step.body))
    return isinstance(step, cst.Assert) or bool(re.fullmatch(r"(\w+) = \1\.contiguous\(\)", syntax.code(step)))


def _held(module: Definition, attribute: cst.BaseExpression) -> tuple[Scalar, bool]:
    """What `self.name` holds in a module built with no arguments."""
    constructor = module.method("__init__")
    if constructor is None or not isinstance(constructor.node, cst.FunctionDef):
        return None, False
    wanted = syntax.dotted(attribute)
    values = [value for targets, value in constructor.assignments if syntax.dotted(targets[0]) == wanted]
    if len(values) != 1:
        return None, False
    defaults = {p.name.value: p.default for p in syntax.named_parameters(constructor.node.params)}
    name = syntax.code(values[0])
    if name in defaults and module.module.lookup(("get_init_inputs",)):
        return None, False  # it may be built with another value
    return literal(defaults.get(name, values[0]), constructor)


def results_of(function: Definition, hops: int = 0) -> tuple[str, ...] | None:
    values = [node.value for node in function.body if isinstance(node, cst.Return) and node.value is not None]
    found = [_items(value, function, hops) for value in values]
    return found[-1] if len({items and len(items) for items in found}) == 1 else None


def _items(value: cst.BaseExpression, function: Definition, hops: int) -> tuple[str, ...] | None:
    """What one returned expression holds."""
    held = [assigned for targets, assigned in function.assignments if targets[0].deep_equals(value)]
    made = held[-1] if held else value
    if isinstance(made, cst.Tuple):
        return tuple(syntax.code(element.value) for element in made.elements)
    if isinstance(made, cst.IfExp) and not held:
        return None
    if isinstance(made, cst.Call):
        callee = next((target for target in function.resolve(made.func) if isinstance(target, Definition)), None)
        if callee is not None and isinstance(callee.node, cst.FunctionDef):
            return results_of(callee, hops + 1) if hops < _MAX_HOPS else None
        if callee is not None and (forward := callee.method("forward")):
            return results_of(forward, hops + 1) if hops < _MAX_HOPS else None
        if isinstance(made.func, cst.Name) and not function.external(made.func):  # a named tuple, or anything at all
            keywords = tuple(argument.keyword.value for argument in made.args if argument.keyword)
            return keywords if keywords and len(keywords) == len(made.args) else None
    return (syntax.code(value),)


def _is_backward(definition: Definition, entry: Definition) -> bool:
    return definition is not entry and bool({"bwd", "backward"}.intersection(words(definition.name)))


def _file_docstring(entry: Definition, graph: CallGraph) -> str:
    """It describes the operator only where the file holds no other."""
    ours = graph.reached(entry)
    alone = all(definition in ours for definition in entry.module.definitions if graph.language(definition))
    return (entry.module.tree.get_docstring() or "") if alone else ""
