"""Follow a launch from the host into its kernel, through `autotune` and `heuristics`."""

from functools import lru_cache

import libcst as cst

from testgen.contract.tracing import builtins, symbols
from testgen.contract.tracing.language import TracedLanguage
from testgen.contract.tracing.protocol import InterpreterView
from testgen.contract.tracing.trace import LaunchTrace, Skip, learn
from testgen.contract.tracing.values import (
    UNKNOWN,
    Instance,
    Launcher,
    Tensor,
    TracedFrame,
    TracedFunction,
    Value,
    leaves,
)
from testgen.model.contract import Certainty
from testgen.source import syntax
from testgen.source.modules import Definition

_SMALLEST_DOT = 16


def launch(interpreter: InterpreterView, launcher: Launcher, args: list[Value], kwargs: dict[str, Value]) -> None:
    kernel = launcher.kernel
    trace = interpreter.trace
    names = [param.name.value for param in syntax.named_parameters(kernel.node.params)]
    arguments = dict(zip(names, args, strict=False)) | kwargs
    for name in _pointer_parameters(kernel.scope):
        learn(arguments.get(name), "tensor")
    for param in syntax.named_parameters(kernel.node.params):
        if param.annotation and "constexpr" in syntax.code(param.annotation.annotation):
            trace.scalars.update(item.text for item in symbols.unknowns(arguments.get(param.name.value)))
    for name in _numeric_parameters(kernel.scope):
        trace.numbers.update(item.text for item in symbols.unknowns(arguments.get(name)))
    _add_tuned_arguments(interpreter, kernel, arguments)
    _add_unknown_blocks(kernel, names, arguments)
    grid = (
        launcher.grid if isinstance(launcher.grid, tuple | list) else interpreter.call(launcher.grid, [arguments], {})
    )
    record = LaunchTrace(kernel.scope.name, tuple(builtins.items(grid) or ()))
    if not record.grid or any(count is UNKNOWN for count in record.grid):
        trace.skip("the grid isn't wholly known")
    record.tensors = {v.owner for v in leaves(arguments) if isinstance(v, Tensor) and v.owner}
    trace.launches.append(record)
    trace.sizes += [size for size in leaves([record.grid, arguments]) if isinstance(size, symbols.Sym)]
    if not interpreter.enters_kernels:
        return
    place = trace.place
    language = TracedLanguage(trace, record)
    passed = {name: language.pointer(v) if isinstance(v, Tensor) else v for name, v in arguments.items()}
    interpreter.language = language
    try:
        interpreter.call(kernel, [], {name: passed.get(name, UNKNOWN) for name in names if name in passed})
    finally:
        interpreter.language = None
    trace.place = place
    if not record.multiplies_matrices:
        return
    for lane in record.lanes:
        if lane.args and isinstance(lane.args[0], symbols.Sym):
            trace.demand(symbols.apply(">=", lane.args[0], _SMALLEST_DOT), Certainty.INFERRED)


@lru_cache(maxsize=64)
def _pointer_parameters(kernel: Definition) -> list[str]:
    """The names that stand first in the address of a load or a store, as pointers nearly always do."""

    def first_name(node: cst.CSTNode | None) -> str:
        while isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Add):
            node = node.left
        return node.value if isinstance(node, cst.Name) else ""

    accesses = [call for call in kernel.calls if kernel.external(call.func).endswith((".load", ".store"))]
    names = list(dict.fromkeys(first_name(syntax.argument(call, 0, "pointer")) for call in accesses))
    assignments = kernel.assignments
    for name in names:
        sources = [first_name(value) for targets, value in assignments if name in syntax.bound_names(targets[0])]
        names += [source for source in sources if source not in names]
    return names


@lru_cache(maxsize=64)
def _numeric_parameters(kernel: Definition) -> set[str]:
    """Those used as no pointer can be, also on the paths that this call doesn't take."""
    comparisons = [node for node in kernel.body if isinstance(node, cst.Comparison)]
    tests = [node for node in comparisons if not isinstance(node.comparisons[0].operator, cst.Is | cst.IsNot)]
    used = [node for test in tests for node in syntax.walk(test, skip=(cst.Call,))]
    for node in kernel.body:
        if isinstance(node, cst.BinaryOperation) and not isinstance(node.operator, cst.Add):
            used.append(node.right)
            if not isinstance(node.operator, cst.Subtract):  # `pointer - n` is still a pointer
                used.append(node.left)
    return {node.value for node in used if isinstance(node, cst.Name)}


def _add_tuned_arguments(interpreter: InterpreterView, kernel: TracedFunction, arguments: dict[str, Value]) -> None:
    for decorator in kernel.decorators:
        call = decorator.decorator
        if not isinstance(call, cst.Call):
            continue
        name = (kernel.scope.external(call.func) or syntax.code(call.func)).rpartition(".")[2]
        if "tune" in name and (given := syntax.argument(call, 0, "configs")):
            configs = builtins.items(_setting(interpreter, kernel, decorator, given)) or []
            tables = [c.attributes["kwargs"] for c in configs if isinstance(c, Instance) and "kwargs" in c.attributes]
            tables = [table for table in tables if isinstance(table, dict)]
            if tables:
                for key in tables[0]:
                    arguments[key] = _tuned(key, [table[key] for table in tables if key in table])
        elif "heuristic" in name and (given := syntax.argument(call, 0, "values")):
            rules = _setting(interpreter, kernel, decorator, given)
            if isinstance(rules, dict):
                for key, rule in rules.items():
                    arguments[key] = interpreter.call(rule, [arguments], {})


def _setting(
    interpreter: InterpreterView, kernel: TracedFunction, decorator: cst.Decorator, given: cst.BaseExpression
) -> Value:
    """Configs or heuristics. At module level they never change, and a library's loader is slow to follow."""
    trace = interpreter.trace
    known = _known_settings(kernel.scope) if kernel.closure is None else {}
    if decorator not in known:
        steps, skips = trace.steps, set(trace.skips)
        with trace.inside(kernel.scope, decorator):
            value = interpreter.evaluate(given, TracedFrame(kernel.scope, {}, kernel.closure))
        known[decorator] = value, trace.skips - skips
        trace.steps = steps  # walks are compared by how far they get
    trace.skips.update(known[decorator][1])
    return known[decorator][0]


@lru_cache(maxsize=64)
def _known_settings(kernel: Definition) -> dict[cst.Decorator, tuple[Value, set[Skip]]]:
    return {}


def _add_unknown_blocks(kernel: TracedFunction, names: list[str], arguments: dict[str, Value]) -> None:
    """A block size that comes from a settings file or from the device is still some number, and hides no address."""
    for name in _block_parameters(kernel.scope).intersection(names):
        if arguments.get(name, UNKNOWN if _has_no_default(kernel, name) else None) is UNKNOWN:
            arguments[name] = symbols.atom("tuned", f"tuned({name})")


def _has_no_default(kernel: TracedFunction, name: str) -> bool:
    return any(p.name.value == name and p.default is None for p in syntax.named_parameters(kernel.node.params))


@lru_cache(maxsize=64)
def _block_parameters(kernel: Definition) -> set[str]:
    """Those that give the length of an `arange`, or are named as block sizes."""
    aranges = [call for call in kernel.calls if kernel.external(call.func).endswith(".arange")]
    lengths = {arg.value.value for call in aranges for arg in call.args if isinstance(arg.value, cst.Name)}
    names = (node.value for node in kernel.body if isinstance(node, cst.Name))
    return lengths | {name for name in names if name.startswith(("BLOCK_", "TILE_"))}


def _tuned(name: str, values: list[Value]) -> Value:
    if all(type(value) is int for value in values) and len(set(values)) > 1:
        return symbols.atom("tuned", f"tuned({name})", *sorted(set(values)))
    return values[0]
