"""An entrypoint that is a TileLang kernel, or its factory, takes what a wrapper would choose: blocks, dtypes, modes.

Only the file's own call shows which of them go together. So they stay as it has them, and only the sizes vary.
"""

from collections.abc import Iterable

import libcst as cst

from testgen.contract import conventions
from testgen.contract.reading import Given, ParameterKind, is_literal
from testgen.contract.tracing import symbols
from testgen.contract.tracing.interpreter import Interpreter
from testgen.contract.tracing.tilelang import host
from testgen.contract.tracing.tilelang.values import TUNED
from testgen.contract.tracing.trace import CallTrace
from testgen.contract.tracing.values import UNKNOWN, DType, Value
from testgen.contract.walker import Walker
from testgen.source import factories, kinds, syntax
from testgen.source.modules import Definition
from testgen.source.signature import Parameter


def takes_settings(entry: Definition) -> bool:
    return kinds.is_eager_kernel(entry) or factories.kernel_of(entry) is not None


def fullest(examples: Iterable[dict[str, Value]]) -> dict[str, Value]:
    """The first of the calls that leave the least unknown."""
    return min(examples, key=lambda call: sum(value is UNKNOWN for value in call.values()), default={})


def settings(walker: Walker, example: dict[str, Value]) -> dict[str, Given]:
    """For the parameters that the call, the tuner or the declared shapes settle."""
    if not takes_settings(walker.entry):
        return {}
    tensors = _declarations(walker.entry)
    sizes = _measuring(walker.entry, tensors.values())
    open_ones = [each for each in walker.signature.parameters if each.name not in (*walker.spec.arguments, *tensors)]
    tuned = _tuned(walker, [*example, *walker.spec.arguments], open_ones)
    found = {}
    for parameter in open_ones:
        name, default = parameter.name, walker.default_of(parameter)
        value = _plain(example.get(name, UNKNOWN))
        is_size = name in sizes and not conventions.is_tuning_name(name)
        if name in tuned and not is_size:
            found[name] = Given(ParameterKind.VALUE, TUNED, chosen=True)
        elif parameter.default is not None and value in (UNKNOWN, _plain(default)):
            continue
        elif is_size and type(value) is int and value > 0 and name not in _config_names(walker):
            found[name] = Given(ParameterKind.SIZE, symbols.atom("dim", name))
        elif is_literal(value):
            found[name] = Given(ParameterKind.VALUE, value, chosen=True, pinned=type(value) is not bool)
        elif name.endswith("dtype") and parameter.default is None:
            found[name] = Given(ParameterKind.VALUE, "float32" if "acc" in name else "float16", chosen=True)
    return found


def _plain(value: Value) -> Value:
    """A test can't import TileLang, which also takes a dtype by its name."""
    return value.name if isinstance(value, DType) else value


def _tuned(walker: Walker, passed: list[str], parameters: list[Parameter]) -> list[str]:
    """What `autotune` supplies. It supplies nothing to a call that makes one of its choices."""
    if not any(name.endswith("autotune") for name in kinds.decorators(walker.entry)):
        return []
    if names := _config_names(walker):
        return [] if set(names).intersection(passed) else names
    unfilled = [each for each in parameters if each.default is None or syntax.code(each.default) == "None"]
    return [each.name for each in unfilled if each.name not in passed] if passed else []


def _config_names(walker: Walker) -> list[str]:
    interpreter = Interpreter(walker.graph, CallTrace(), enters_kernels=False)
    return list(next(iter(host.configs_of(interpreter, interpreter.value_of(walker.entry)) or ()), ()))


def _declarations(entry: Definition) -> dict[str, cst.BaseExpression | None]:
    """Of what the kernel is given when it runs."""
    if inputs := factories.kernel_inputs(entry):
        return {name: each.annotation.annotation if each.annotation else None for name, each in inputs.items()}
    stated = [(node.target, node.annotation) for node in entry.body if isinstance(node, cst.AnnAssign)]
    stated += [(node.name, node.annotation) for node in entry.body if isinstance(node, cst.Param) and node.annotation]
    return {syntax.root(name): note.annotation for name, note in stated if "Tensor" in syntax.code(note.annotation)}


def _measuring(entry: Definition, declarations: Iterable[cst.BaseExpression | None]) -> set[str]:
    """The names that the declared shapes are worked out from."""
    flow = list(filter(None, declarations))
    assignments = [each for scope in (entry, *factories.nested(entry)) for each in scope.assignments]
    names: set[str] = set()
    for value in flow:
        for name in {node.value for node in syntax.walk(value) if isinstance(node, cst.Name)} - names:
            names.add(name)
            flow += [source for targets, source in assignments if name in syntax.bound_names(targets[0])]
    return names
