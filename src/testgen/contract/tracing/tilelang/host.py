"""Follow a call through `tilelang.jit` or `tilelang.compile`, and hold it to the kernel's declarations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import libcst as cst

from testgen.contract.tracing import builtins, symbols
from testgen.contract.tracing.protocol import InterpreterView
from testgen.contract.tracing.tilelang.language import TileLanguage
from testgen.contract.tracing.tilelang.values import (
    TUNED,
    Declaration,
    Factory,
    FactoryEntry,
    TracedBuffer,
    TracedKernel,
    dtype_of,
    new_extents,
)
from testgen.contract.tracing.trace import LaunchTrace, Wanted, WouldRaise, learn
from testgen.contract.tracing.values import (
    HALVES,
    UNKNOWN,
    DType,
    Library,
    Partial,
    Tensor,
    TracedFrame,
    TracedFunction,
    Value,
    is_sizes,
)
from testgen.source import kinds, syntax

_USUAL_BLOCK = 64


def _compile(func: Value = None, out_idx: Value = None, *_: Value, workspace_idx: Value = None, **__: Value) -> Value:
    return TracedKernel(func, func.scope.name, out_idx, workspace_idx) if isinstance(func, TracedFunction) else UNKNOWN


def _jit(func: Value = None, out_idx: Value = None, **_: Value) -> Value:
    return Partial(Library("tilelang.jit"), (), {"out_idx": out_idx}) if func is None else Factory(func, out_idx)


def _declare(shape: Value, dtype: Value = "float32", *_: Value, **__: Value) -> Declaration:
    return Declaration((shape,) if isinstance(shape, symbols.Size) else shape, dtype)


# By the last part of their names.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("compile", "JITKernel"), _compile),
    **dict.fromkeys(("Tensor", "Buffer"), _declare),
    "StridedTensor": lambda shape, strides, dtype="float32", **_: _declare(shape, dtype),
    **dict.fromkeys(("dynamic", "symbolic", "const"), new_extents),
    "jit": _jit,
    "dtype": lambda value: replace(known, library="tilelang") if (known := dtype_of(value)) else value,
}


def call_jit(
    interpreter: InterpreterView, function: TracedFunction, args: list[Value], kwargs: dict[str, Value]
) -> Value:
    """A lazy-style function gives a kernel. An eager-style one is the kernel, and runs."""
    given = _with_config(interpreter, function, args, kwargs)
    for name, value in given.items():
        if dimension := symbols.lone(value, "dim"):
            interpreter.trace.names.setdefault(dimension, name)
    if not kinds.is_eager_kernel(function.scope):
        built = interpreter.run_body(function, interpreter.bind(function, [], given))
        allocated = [_option(interpreter, function, "jit", keyword) for keyword in ("out_idx", "workspace_idx")]
        return TracedKernel(built, function.scope.name, *allocated) if isinstance(built, TracedFunction) else UNKNOWN
    return launch(interpreter, TracedKernel(function, function.scope.name, options=given), [])


def _with_config(
    interpreter: InterpreterView, function: TracedFunction, args: list[Value], kwargs: dict[str, Value]
) -> dict[str, Value]:
    given = dict(zip(_names(function), args, strict=False)) | kwargs
    interpreter.note_call(function, given)
    return _tuned(interpreter, function) | {name: value for name, value in given.items() if value is not TUNED}


def build_and_run(interpreter: InterpreterView, entry: FactoryEntry, given: dict[str, Value]) -> Value:
    kernel = interpreter.call(entry.function, [], {k: v for k, v in given.items() if k not in entry.inputs})
    interpreter.trace.place = entry.function.scope, entry.function.node
    return interpreter.call(kernel, [given[name] for name in entry.inputs], {})


def call_factory(interpreter: InterpreterView, factory: Factory, args: list[Value], kwargs: dict[str, Value]) -> Value:
    return _compile(interpreter.call(factory.function, args, kwargs), factory.out_idx)


def compile_jit(
    interpreter: InterpreterView, function: TracedFunction, args: list[Value], kwargs: dict[str, Value]
) -> Value:
    """`function.compile(...)`."""
    if not kinds.is_eager_kernel(function.scope):
        return call_jit(interpreter, function, args, kwargs)
    given = _with_config(interpreter, function, args, kwargs)
    tensors = _declared_names(function)
    return TracedKernel(function, function.scope.name, options={k: v for k, v in given.items() if k not in tensors})


def launch(interpreter: InterpreterView, kernel: TracedKernel, args: list[Value]) -> Value:
    function = kernel.function
    names = _names(function)
    if kernel.out_idx is UNKNOWN or kernel.workspace_idx is UNKNOWN:
        interpreter.trace.skip("the kernel's `out_idx` or `workspace_idx` isn't known, so its launch isn't followed")
        return UNKNOWN
    returned_names = _picked(names, kernel.out_idx)
    outputs = returned_names + _picked(names, kernel.workspace_idx)
    open_names = names if kernel.options is None else _declared_names(function)
    given = (kernel.options or {}) | dict(zip((n for n in open_names if n not in outputs), args, strict=False))
    with _entering(interpreter, kernel.name) as language:
        language.extents |= {symbols.lone(new_extents(k)): v for k, v in given.items() if k not in names}  # type: ignore[misc]
        frame = interpreter.bind(function, [], given)
        # Outputs come last, since the inputs settle their sizes.
        for parameter in sorted(syntax.named_parameters(function.node.params), key=lambda p: p.name.value in outputs):
            name = parameter.name.value
            if parameter.annotation is not None:
                declare(interpreter, name, parameter.annotation.annotation, frame, is_output=name in outputs)
        results = [frame.variables[name] for name in returned_names]
        returned = interpreter.run_body(function, frame)
    if not results and returned:
        results = list(returned) if isinstance(returned, tuple) else [returned]
    tensors = [result.tensor if isinstance(result, TracedBuffer) else UNKNOWN for result in results]
    if not tensors:
        return None
    return tuple(tensors) if len(tensors) > 1 else tensors[0]


def declare(
    interpreter: InterpreterView,
    name: str,
    annotation: cst.BaseExpression,
    frame: TracedFrame,
    *,
    is_output: bool = False,
) -> None:
    """`name: T.Tensor(shape, dtype)` or `name: T.float32`, among a kernel's parameters or statements."""
    language = interpreter.language
    value = frame.variables.get(name, UNKNOWN)
    assert isinstance(language, TileLanguage)
    declared = interpreter.evaluate(annotation, frame)
    if isinstance(declared, DType):
        learn(value, "float" if declared.is_float else "number")
    elif isinstance(declared, Declaration) and is_output:
        frame.variables[name] = language.output(language.resolved(declared.shape), declared.dtype)
    elif isinstance(declared, Declaration) or declared == Library("tilelang.language.Tensor"):
        learn(value, "tensor")
        tensor = value.tensor if isinstance(value, TracedBuffer) else value
        if isinstance(tensor, Tensor):
            known = declared if isinstance(declared, Declaration) else Declaration(tensor.shape, tensor.dtype)
            _check(language, tensor, known)
            shape = language.resolved(known.shape) if _is_settled(language, known.shape) else tensor.shape
            frame.variables[name] = replace(language.buffer(shape, known.dtype, tensor), dtype=tensor.dtype)


def _is_settled(language: TileLanguage, shape: Value) -> bool:
    return is_sizes(shape) and all(map(symbols.is_uniform, language.resolved(shape)))


def _check(language: TileLanguage, tensor: Tensor, declared: Declaration) -> None:
    """What TileLang checks on every call."""
    trace = language.trace
    dtype = dtype_of(declared.dtype)
    trace.fixed_rank |= tensor.rank_of
    if tensor.owner:
        language.launch.tensors.add(tensor.owner)
    is_comparable = isinstance(declared.shape, tuple | list) and tensor.shape is not None
    # A tensor that the wrapper makes by itself is the same for any input, and we may well have misread it.
    if is_comparable and len(declared.shape) != len(tensor.shape or ()):
        if tensor.owner or tensor.rank_of:
            trace.wanted = Wanted(tensor.owner, rank=len(declared.shape))
            raise WouldRaise
        is_comparable = False
    trace.steps += 1  # so that getting the rank right counts as progress
    if dtype and tensor.dtype and dtype.name != tensor.dtype.name and (tensor.owner or tensor.dtype.follows_input):
        trace.wanted = Wanted(tensor.owner, dtype=dtype.name)
        raise WouldRaise
    language.takes_halves |= tensor.dtype is not None and tensor.dtype.name in HALVES
    if tensor.dtype and tensor.dtype.follows_input:
        language.input_dtypes.append(declared.dtype)
    trace.steps += 1
    if is_comparable:
        pairs = [*zip(declared.shape, _in_elements(tensor, declared), strict=True), *language.unchecked]
        language.unchecked = []
        for stated, size in pairs:
            _check_size(language, language.resolved(stated), size)
    trace.sizes += [size for size in tensor.shape or () if isinstance(size, symbols.Sym)]
    if tensor.owner and is_comparable and _is_settled(language, declared.shape):
        trace.declared.add(tensor.owner)


def _in_elements(tensor: Tensor, declared: Declaration) -> list[symbols.Size]:
    """A byte holds two 4-bit numbers, along the last axis."""
    *sizes, last = tensor.shape or [None]
    is_packed = "float4_" in str(getattr(declared.dtype, "name", declared.dtype))
    return [] if last is None else [*sizes, symbols.apply("*", last, 2) if is_packed else last]


def _check_size(language: TileLanguage, stated: Value, size: symbols.Size) -> None:
    """The first tensor to show a dynamic size settles it, and later ones must agree."""
    unsettled = symbols.atoms(stated, "extent")
    if len(unsettled) == 1 and symbols.coefficient_of(stated, unsettled[0]) == 1:
        language.extents[unsettled[0]] = symbols.apply("-", size, symbols.without(stated, ["extent"]))
    elif any(item.kind == "extent" for item in symbols.nested(stated)):
        language.unchecked.append((stated, size))
    elif isinstance(stated, symbols.Size):
        language.demand_whole([stated])
        language.trace.demand(symbols.apply("==", size, stated))


@contextmanager
def _entering(interpreter: InterpreterView, name: str) -> Iterator[TileLanguage]:
    trace = interpreter.trace
    place = trace.place
    trace.launches.append(LaunchTrace(name, (), is_tiled=True))
    interpreter.language = language = TileLanguage(trace, trace.launches[-1])
    try:
        yield language
    finally:
        interpreter.language = None
    trace.place = place


def _names(function: TracedFunction) -> list[str]:
    return [parameter.name.value for parameter in syntax.named_parameters(function.node.params)]


def _picked(names: list[str], positions: Value) -> list[str]:
    if isinstance(positions, int):
        return [names[positions]]
    return [names[position] for position in positions or ()]


def _declared_names(function: TracedFunction) -> list[str]:
    """The parameters of an eager-style function that are passed when it runs, and not when it is compiled."""
    pairs = [(node.target, node.annotation) for node in function.scope.body if isinstance(node, cst.AnnAssign)]
    pairs += [(p.name, p.annotation) for p in syntax.named_parameters(function.node.params) if p.annotation]
    declared = {syntax.root(target) for target, note in pairs if _declares(function, note.annotation)}
    return [name for name in _names(function) if name in declared]


def _declares(function: TracedFunction, annotation: cst.BaseExpression) -> bool:
    head = annotation.func if isinstance(annotation, cst.Call) else annotation
    name = function.scope.external(head.value if isinstance(head, cst.Subscript) else head)
    return name.startswith("tilelang.") and not name.endswith(".dtype")


def _option(interpreter: InterpreterView, function: TracedFunction, decorator: str, keyword: str) -> Value:
    """The value of a keyword in one of a function's decorators."""
    for each in function.decorators:
        call = each.decorator
        is_meant = isinstance(call, cst.Call) and syntax.code(call.func).endswith(decorator)
        if is_meant and (given := syntax.argument(call, -1, keyword)):  # type: ignore[arg-type]
            return interpreter.evaluate(given, TracedFrame(function.scope, {}, function.closure))
    return None


def configs_of(interpreter: InterpreterView, function: TracedFunction) -> list[dict[str, Value]] | None:
    """Those that `autotune` tries, as far as they are known; None if it isn't tuned."""
    try:
        configs = _option(interpreter, function, "autotune", "configs")
        if isinstance(configs, TracedFunction):
            configs = interpreter.call(configs, [], {})
    except WouldRaise:  # no input is to blame for that, so we have misread it
        return []
    return None if configs is None else [table for table in builtins.items(configs) or () if isinstance(table, dict)]


def _tuned(interpreter: InterpreterView, function: TracedFunction) -> dict[str, Value]:
    """The largest of each size that `autotune` tries, which the smaller ones nearly always divide."""
    tables = configs_of(interpreter, function)
    if tables is None:
        return {}
    if not tables:  # then a usual block stands in for what only the configs would give
        open_ones = [p for p in function.node.params.params if not p.default or syntax.code(p.default) == "None"]
        return {parameter.name.value: _USUAL_BLOCK for parameter in open_ones}
    columns = {key: [table[key] for table in tables if key in table] for key in tables[0]}
    return {key: max(column) if all(type(v) is int for v in column) else column[0] for key, column in columns.items()}
