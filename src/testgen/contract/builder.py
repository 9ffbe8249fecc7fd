"""A spec's function that builds inputs. It is followed like the operator, to learn what it gives."""

from dataclasses import replace

import libcst as cst

from testgen.contract import conventions
from testgen.contract.classes import class_name_of, find_definition
from testgen.contract.reading import is_literal
from testgen.contract.tracing import objects, symbols
from testgen.contract.tracing.errors import SKIPPABLE
from testgen.contract.tracing.expressions import OutOfSteps
from testgen.contract.tracing.interpreter import Interpreter
from testgen.contract.tracing.trace import CallTrace, WouldRaise
from testgen.contract.tracing.values import UNKNOWN, DType, EnumMember, Instance, Tensor, TracedRecord, Value
from testgen.model.case import FLOATS
from testgen.model.containers import Container, ContainerKind, FormKind, ValueForm, leaf_names, member_name
from testgen.model.contract import (
    BUILDER_SUPPLIES,
    Argument,
    BuiltArgument,
    Certainty,
    InputBuilder,
    ScalarArgument,
    SizeArgument,
    TensorArgument,
    Values,
)
from testgen.model.expressions import FUNCTIONS, names_in
from testgen.model.findings import Code, FindingError
from testgen.model.spec import Spec
from testgen.model.words import listing
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition
from testgen.source.signature import signature_of

_NO_DIMENSIONS = {"id", "why", "values", *FUNCTIONS}


def with_built_arguments(spec: Spec, graph: CallGraph, entry: Definition) -> tuple[Spec, InputBuilder | None]:
    """The spec as if it stated the arguments that its builder gives."""
    if spec.builder is None:
        return spec, None
    try:
        function = _function(spec, graph, entry)
        parameters = _parameters(function, spec)
        given = _by_parameter(_result(function, parameters, spec, graph), entry)
    except FindingError as error:
        where = spec.locations.get("inputs:")
        raise FindingError(Code.BAD_SPEC, f"inputs: {error.finding.message}", where=where) from None
    described = _Described(spec, graph)
    annotated = {each.name: conventions.annotated_kind(each) for each in signature_of(entry).parameters}
    for name, (_, value) in given.items():
        described.add(name, Tensor() if value is UNKNOWN and annotated.get(name) == "tensor" else value)
    builder = InputBuilder(
        spec.builder,
        parameters,
        dimensions=tuple(name for name in parameters if name not in (*BUILDER_SUPPLIES, *_scalars(spec))),
        keys={name: key for name, (key, _) in given.items()},
    )
    locations = dict.fromkeys(given, spec.locations["inputs:"]) if "inputs:" in spec.locations else {}
    return replace(
        spec, arguments=described.arguments, containers=described.containers, locations=locations | spec.locations
    ), builder


def unseen(described: Spec, stated: Spec) -> Spec:
    """As if the source showed nothing of the tensors that the builder gives."""
    tensors = [each.name for each in described.arguments.values() if isinstance(each, TensorArgument)]
    opaque = {name: BuiltArgument(name, is_tensor=True) for name in tensors if name not in stated.arguments}
    return replace(described, arguments=described.arguments | opaque)


def _refusal(problem: str) -> FindingError:
    return FindingError(Code.BAD_SPEC, problem)


def _function(spec: Spec, graph: CallGraph, entry: Definition) -> Definition:
    assert spec.builder is not None
    try:
        found = find_definition(spec.builder, graph.module, spec)
    except FindingError as error:
        raise _refusal(f"{spec.builder.file}: {error.finding.message}") from None
    if not (isinstance(found, Definition) and isinstance(found.node, cst.FunctionDef)) or found.parent:
        raise _refusal(f"{spec.builder.file or graph.module.path.name} has no function {spec.builder.name}")
    reached = graph.reached(found)
    if entry in reached or graph.kernels(found) or any(map(graph.language, reached)):
        raise _refusal(f"{found.name} reaches the operator or a kernel, which a test can't hold a copy of")
    return found


def _scalars(spec: Spec) -> dict[str, Value]:
    return {name: each.value for name, each in spec.arguments.items() if isinstance(each, ScalarArgument)}


def _parameters(function: Definition, spec: Spec) -> tuple[str, ...]:
    """Those that it is given. One with a default is a dimension only if the spec uses it as one."""
    sizes = [size for each in spec.arguments.values() if isinstance(each, TensorArgument) for size in each.shape]
    used = {name for text in (*sizes, *(each.condition for each in spec.constraints)) for name in names_in(text)}
    known = {*BUILDER_SUPPLIES, *_scalars(spec), *used}
    parameters = [each for each in signature_of(function).parameters if each.default is None or each.name in known]
    for each in parameters:
        if each.positional_only or each.name in _NO_DIMENSIONS or each.name[0] == "_" or not each.name.isascii():
            raise _refusal(f"{function.name} is called with keywords, and {each.name!r} can't be one of them")
    return tuple(each.name for each in parameters)


def _result(function: Definition, parameters: tuple[str, ...], spec: Spec, graph: CallGraph) -> Value:
    known = _scalars(spec) | dict.fromkeys(BUILDER_SUPPLIES, UNKNOWN)
    known["dtype"] = DType((spec.dtypes or FLOATS)[0], follows_input=True)
    arguments = {name: known[name] if name in known else symbols.atom("dim", name) for name in parameters}
    interpreter = Interpreter(graph, CallTrace(), enters_kernels=False)
    try:
        return interpreter.call(interpreter.value_of(function), [], arguments)
    except (WouldRaise, OutOfSteps, *SKIPPABLE):
        return UNKNOWN


def _by_parameter(result: Value, entry: Definition) -> dict[str, tuple[str | int, Value]]:
    """For each of the operator's parameters that it gives, the key in its result and the value."""
    signature = signature_of(entry)
    if isinstance(result, dict) and result and all(isinstance(key, str) for key in result):
        return {key: (key, value) for key, value in result.items()}
    if not isinstance(result, tuple | list) or not result:
        raise _refusal("the source doesn't show what it returns: end it with `return {'x': x, ...}`")
    names = [each.name for each in signature.parameters if not each.starred]
    if len(result) > len(names):
        raise _refusal(f"it returns {len(result)} values, and {entry.name} takes {listing(names) or 'none by name'}")
    return {name: (place, value) for place, (name, value) in enumerate(zip(names, result, strict=False))}


class _Described:
    """The spec's arguments, and the builder's beside them. A shape that the spec states beats the one that is seen."""

    def __init__(self, spec: Spec, graph: CallGraph) -> None:
        self.spec = spec
        self.module = graph.module
        self.arguments = dict(spec.arguments)
        self.containers = dict(spec.containers)

    def add(self, name: str, value: Value) -> None:
        if name in self.arguments or name in self.containers:
            for leaf in leaf_names(name, self.containers):
                if isinstance(tensor := self.arguments[leaf], TensorArgument):
                    dtype = tensor.dtype or _fixed_dtype(value)
                    self.arguments[leaf] = _built_tensor(leaf, tensor.shape, dtype, optional=tensor.optional)
        elif container := self._container(name, value):
            self.containers[name], members = container
            for key, member in members.items():
                self.add(member_name(name, key), member)
        else:
            self.arguments[name] = self._argument(name, value)

    def _container(self, name: str, value: Value) -> tuple[Container, dict[Value, Value]] | None:
        """A list or a dict is passed as it comes, since a loop may have filled it."""
        instance = value.instance if isinstance(value, TracedRecord) else value
        if isinstance(instance, Instance) and instance.cls:
            kind = ContainerKind.FIELDS if objects.is_named_tuple(instance.cls) else ContainerKind.ATTRIBUTES
            cls = class_name_of(instance.cls, self.module, self.spec)
            return Container(name, kind, tuple(instance.attributes), cls), instance.attributes
        if type(value) is tuple and any(isinstance(item, Tensor) for item in value):
            return Container(name, ContainerKind.TUPLE, tuple(range(len(value)))), dict(enumerate(value))
        return None

    def _argument(self, name: str, value: Value) -> Argument:
        if isinstance(value, Tensor) and value.shape is not None and all(map(symbols.is_uniform, value.shape)):
            return _built_tensor(name, tuple(map(symbols.source, value.shape)), _fixed_dtype(value))
        if isinstance(value, EnumMember):
            form = ValueForm(FormKind.ENUM, class_name_of(value.cls, self.module, self.spec))
            return ScalarArgument(name, value.name, form=form)
        if symbols.lone(value, "dim"):
            return SizeArgument(name, symbols.source(value), Certainty.DECLARED)
        return ScalarArgument(name, value) if is_literal(value) else BuiltArgument(name, isinstance(value, Tensor))


def _fixed_dtype(value: Value) -> str | None:
    dtype = value.dtype if isinstance(value, Tensor) else None
    return dtype.name if dtype and not dtype.follows_input else None


def _built_tensor(name: str, shape: tuple[str, ...], dtype: str | None, *, optional: bool = False) -> TensorArgument:
    return TensorArgument(name, shape, dtype, Values.BUILT, optional=optional, certainty=Certainty.DECLARED)
