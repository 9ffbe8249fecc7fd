"""Whether a TileLang kernel only moves data. In doubt it computes."""

from collections.abc import Iterator

import libcst as cst

from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition

_MOVES = {"copy", "transpose"}
_HARMLESS = {"clear", "use_swizzle", "annotate_layout", "sync_threads", "assume"}
_DECLARES = {"Tensor", "Buffer", "empty", "alloc_shared", "alloc_fragment", "alloc_local"}


def kernel_only_moves(kernel: Definition, graph: CallGraph) -> bool:
    parts = [part for part in graph.reached(kernel) if graph.language(part)]
    dtypes = {dtype for part in parts for dtype in _dtypes(part) if not dtype.strip("\"'").endswith(("int32", "int64"))}
    effects = [moves for part in parts for moves in _effects(part)]
    return len(dtypes) <= 1 and bool(effects) and all(effects)


def runs_kernel(host: Definition, call: cst.Call) -> bool:
    """`factory(...)(x)`, `cache[key](x)`, `kernel(x)`, or a call of an eager-style kernel."""
    callee = call.func
    if isinstance(callee, cst.Call | cst.Subscript):
        return isinstance(callee, cst.Subscript) or kinds.is_tilelang_kernel(host, callee)
    defined = [t for t in host.resolve(callee) if isinstance(t, Definition) and t.value is None]
    return any(map(kinds.is_eager_kernel, defined)) if defined else kinds.is_tilelang_kernel(host, callee)


def _verb(part: Definition, call: cst.Call) -> str:
    return part.external(call.func).rpartition(".")[2]


def _dtypes(part: Definition) -> Iterator[str]:
    for call in part.calls:
        if _verb(part, call) in _DECLARES:
            dtype = syntax.argument(call, 1, "dtype")
            yield syntax.code(dtype) if dtype else "float32"
    if any(isinstance(n, cst.Annotation) and isinstance(n.annotation, cst.Subscript) for n in part.body):
        yield from ("one dtype that we haven't read", "and another")


def _effects(part: Definition) -> Iterator[bool]:
    """For each statement that writes, whether it is a move."""
    for node in part.body:
        if isinstance(node, cst.Assign) and isinstance(node.targets[0].target, cst.Subscript):
            yield _is_loaded(part, node.value)
        elif isinstance(node, cst.AugAssign) or (isinstance(node, cst.If) and _loads(node.test)):
            yield False
        elif isinstance(node, cst.Expr) and isinstance(node.value, cst.Call):
            verb = _verb(part, node.value)
            if verb not in _HARMLESS:
                yield verb in _MOVES


def _is_loaded(part: Definition, node: cst.BaseExpression) -> bool:
    if isinstance(node, cst.Call) and _verb(part, node) == "if_then_else" and len(node.args) == 3:
        condition, *sides = (arg.value for arg in node.args)
        plain = all(isinstance(side, cst.Subscript | cst.Integer | cst.Float) for side in sides)
        return plain and not _loads(condition) and not isinstance(condition, cst.Name)
    return isinstance(node, cst.Subscript)


def _loads(node: cst.CSTNode) -> bool:
    return any(isinstance(inner, cst.Subscript) for inner in syntax.walk(node))
