"""Where the search starts: the spec, then the file's examples, then what annotations and docstrings say."""

from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace

import libcst as cst

from testgen.contract import kernel_settings
from testgen.contract.builder import with_built_arguments
from testgen.contract.reading import Given, ParameterKind, Reading, is_literal, new_tensor, stated
from testgen.contract.structure import stated_structure
from testgen.contract.tracing.errors import SKIPPABLE
from testgen.contract.tracing.expressions import OutOfSteps
from testgen.contract.tracing.interpreter import Interpreter, Reached
from testgen.contract.tracing.trace import CallTrace, Learned, WouldRaise
from testgen.contract.tracing.values import (
    UNKNOWN,
    DType,
    EnumMember,
    Instance,
    Tensor,
    TracedFrame,
    TracedRecord,
    Value,
    leaves,
)
from testgen.contract.walker import Walker
from testgen.model.case import FLOATS
from testgen.model.contract import TensorArgument
from testgen.model.findings import Code, FindingError
from testgen.model.spec import Spec
from testgen.model.words import listing
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition

_MAX_CALLERS = 4
_GAVE_UP = (WouldRaise, Learned, OutOfSteps, *SKIPPABLE)  # then the file merely shows no example


def new_walker(graph: CallGraph, entry: Definition, spec: Spec, init_inputs: bool) -> Walker:
    spec, builder = with_built_arguments(spec, graph, entry)
    walker = Walker(graph, entry, stated_structure(graph.module, entry, spec), [], spec, builder)
    if not kinds.is_module_class(entry) or not (init_inputs or spec.init_arguments):
        return walker
    if any(isinstance(each, SimpleNamespace) for each in spec.init_arguments or ()):  # a recorded configuration
        given = [
            Instance(None, vars(each)) if isinstance(each, SimpleNamespace) else each
            for each in spec.init_arguments or ()
        ]
        return replace(walker, init_arguments=given)
    declared = spec.init_arguments or result_of(graph, "get_init_inputs")
    required = kinds.required_constructor_arguments(entry)
    if isinstance(declared, list | tuple) and len(declared) >= len(required) and all(map(is_literal, leaves(declared))):
        return replace(walker, init_arguments=list(declared))
    if not required:
        return walker
    message = f"neither get_init_inputs() nor a spec's `init` gives plain values for {listing(required)}"
    raise FindingError(Code.CONSTRUCTOR_ARGUMENTS, message, where=entry.location, next="Add one, or use --api NAME.")


def result_of(graph: CallGraph, name: str) -> Value:
    """What a function without parameters returns."""
    function = next((target for target in graph.module.lookup((name,)) if isinstance(target, Definition)), None)
    interpreter = Interpreter(graph, CallTrace(), enters_kernels=False)
    try:
        return interpreter.call(interpreter.value_of(function), [], {}) if function else UNKNOWN
    except _GAVE_UP:
        return UNKNOWN


def example_of(walker: Walker) -> dict[str, Value]:
    """By the operator's parameters."""
    examples = _examples(walker)
    return kernel_settings.fullest(examples) if kernel_settings.takes_settings(walker.entry) else next(examples, {})


def first_reading(walker: Walker, example_call: dict[str, Value]) -> Reading:
    examples = dict(example_call)
    for container in walker.structure.containers.values():  # an outer one comes first
        shown = examples.get(container.name)
        shown = shown.instance if isinstance(shown, TracedRecord) else shown
        items: Value = shown.attributes if isinstance(shown, Instance) else shown
        items = dict(enumerate(items)) if isinstance(items, tuple | list) else items
        if isinstance(items, dict):
            examples |= {member: items.get(key) for key, member in container.members.items()}
    shapes = walker.documented
    settings = kernel_settings.settings(walker, example_call)
    given = {}
    for parameter in walker.signature.parameters:
        name = parameter.name
        example = examples.get(name)
        statement = walker.spec.arguments.get(name)
        sample = walker.sample_of(name)
        if statement is not None and not (isinstance(statement, TensorArgument) and statement.optional):
            given[name] = stated(statement)
        elif name in settings:
            given[name] = settings[name]
        elif name in walker.spec.ranks:
            rank, dtype = walker.spec.ranks[name]
            given[name] = replace(new_tensor(name, rank, dtype), example=(None,) * rank)
        elif parameter.starred:
            given[name] = Given(ParameterKind.OBJECT)
        elif statement is not None or (parameter.default is not None and not (sample and sample.required)):
            given[name] = walker.at_default(parameter) if statement is None else Given(ParameterKind.VALUE)
        elif isinstance(example, Tensor) and example.shape is not None:
            dtype = example.dtype.name if example.dtype and not example.dtype.is_float else None
            given[name] = replace(new_tensor(name, len(example.shape), dtype), example=example.shape)
        elif name in walker.structure.forms:
            given[name] = walker.supplied(parameter)
            if isinstance(example, DType | EnumMember) and example.name not in FLOATS:
                given[name] = replace(given[name], value=example.name)
        elif isinstance(example, bool | float | str):
            given[name] = Given(ParameterKind.VALUE, example, chosen=True)
        else:
            given[name] = replace(walker.supplied(parameter, "int" if type(example) is int else None), example=example)
        if (
            name in shapes
            and given[name].kind in (ParameterKind.TENSOR, ParameterKind.UNDECIDED)
            and not given[name].pinned
        ):
            fits = given[name].example is None or len(given[name].shape) == len(shapes[name])
            if fits:
                given[name] = given[name].as_documented(shapes[name])
    shown = [e.dtype.name for e in examples.values() if isinstance(e, Tensor) and e.dtype and e.dtype.name in FLOATS]
    dtypes = walker.spec.dtypes or shown or FLOATS
    return Reading(given, dtypes[0])


def _examples(walker: Walker) -> Iterator[dict[str, Value]]:
    """The arguments that the file itself passes: from `get_inputs()`, its tests, or its demo code."""
    graph = walker.graph
    entry = walker.entry
    if isinstance(inputs := result_of(graph, "get_inputs"), list | tuple):
        yield dict(zip(walker.structure.signature.names, inputs, strict=False))
    functions = [d for d in graph.module.definitions if isinstance(d.node, cst.FunctionDef) and d is not entry]
    callers = [d for d in functions if not _needs_arguments(d) and entry in graph.reached(d)]
    for caller in (*callers[:_MAX_CALLERS], None):
        interpreter = Interpreter(graph, CallTrace(), enters_kernels=False, stops_at=walker.signature.function)
        try:
            if caller is not None:
                interpreter.call(interpreter.value_of(caller), [], {})
            else:
                script = Definition(graph.module, "", cst.Pass())
                interpreter.run_script(graph.module.tree, TracedFrame(script, {"__name__": "__main__"}))
        except Reached as reached:
            yield reached.arguments
        except _GAVE_UP:
            continue


def _needs_arguments(function: Definition) -> bool:
    node = function.node
    return isinstance(node, cst.FunctionDef) and any(p.default is None for p in syntax.named_parameters(node.params))
