"""Tell pure data movement from computation. In doubt it is computation, which is the more lenient."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import libcst as cst

from testgen.analysis.tile_movement import kernel_only_moves, runs_kernel
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition

# Calls that pass on their first argument's bits, as a method or as a library function.
_MOVES = {
    *("clone", "contiguous", "detach", "view", "view_as", "reshape", "flatten", "unflatten", "ravel", "t", "trans"),
    *("transpose", "permute", "movedim", "swapaxes", "squeeze", "unsqueeze", "expand", "expand_as", "expand_dims"),
    *("broadcast_to", "repeat", "repeat_interleave", "tile", "flip", "roll", "narrow", "select", "split", "chunk"),
    *("unbind", "cat", "concat", "stack", "gather", "index_select", "take", "take_along_dim", "tril", "triu", "pad"),
}
_FILLS = {"empty", "empty_like", "empty_strided", "new_empty", "zeros", "zeros_like", "new_zeros", "full", "full_like"}
_CHOOSES = {"where": slice(1, 3), "join": slice(0, 2), "interleave": slice(0, 2)}
_HARMLESS_IN_PLACE = {"zero_", "fill_", "requires_grad_", "squeeze_", "unsqueeze_", "transpose_", "t_", "resize_"}
_METADATA = {"shape", "size", "dim", "ndim", "numel", "stride", "dtype", "device", "element_size", "data_ptr"}
_DTYPE_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "long": "int64", "int": "int32"}
_MAX_DEPTH = 16


class _Computes(Exception):
    """Something other than a copy reaches an output."""


@dataclass
class _MovementSearch:
    graph: CallGraph
    is_tilelang: bool
    # For a function, and whether its result is used: the parameters that must themselves hold moved bits.
    needs: dict[tuple[Definition, bool], set[str]] = field(default_factory=dict)
    depth: int = 0
    has_source: bool = False  # a fill alone moves nothing

    def parameters(self, function: Definition, *, returned: bool) -> set[str]:
        if (function, returned) not in self.needs:
            if self.depth > _MAX_DEPTH:
                raise _Computes
            self.depth += 1
            self.needs[function, returned] = _Flow(function, self).check(returned=returned)
            self.depth -= 1
        return self.needs[function, returned]


def only_moves_data(entry: Definition, graph: CallGraph) -> bool:
    kernels = graph.kernels(entry).values()
    search = _MovementSearch(graph, is_tilelang=bool(kernels) and all(graph.language(k) == "tilelang" for k in kernels))
    try:
        given = [search.parameters(function, returned=True) for function in _bodies(entry)]
    except _Computes:
        return False
    if search.is_tilelang:
        return search.has_source and all(kernel_only_moves(kernel, graph) for kernel in kernels)
    if kernels:
        # A kernel launched in a way that we can't follow may be given anything.
        followed = all(graph.language(kernel) == "triton" and (kernel, False) in search.needs for kernel in kernels)
        return followed and search.has_source
    return any(given)


def _bodies(definition: Definition) -> list[Definition]:
    """The functions that calling it may run, the one that takes the caller's arguments first."""
    if definition.value is not None:
        targets = [t for t in definition.resolve(definition.value) if isinstance(t, Definition) and t.value is None]
        if len(targets) != 1:
            raise _Computes
        definition = targets[0]
    if isinstance(definition.node, cst.FunctionDef):
        return [definition]
    if (forward := definition.method("forward")) is None:
        raise _Computes
    backward = definition.method("backward")
    return [forward, backward] if backward else [forward]


class _Flow:
    """Requires what one function stores and returns to be bits that were given or loaded. Ignores statement order."""

    def __init__(self, function: Definition, search: _MovementSearch) -> None:
        self.function = function
        self.search = search
        self.on_device = bool(search.graph.language(function))
        self.data: set[str] = set()
        self.pointers: set[str] = set()
        self.sources: dict[str, list[cst.BaseExpression]] = {}
        self.updated: set[str] = set()
        for node in function.body:
            if assigned := syntax.assignment(node):
                for name in (name for target in assigned[0] for name in _written(target)):
                    self.sources.setdefault(name, []).append(assigned[1])
            elif isinstance(node, cst.AugAssign | cst.For) and not _is_metadata(getattr(node, "value", None)):
                self.updated.update(_written(node.target))
        self.names = _parameters(function)

    def check(self, *, returned: bool) -> set[str]:
        for node in self.function.body:
            if isinstance(node, cst.Call):
                self._effect(node)
            elif isinstance(node, cst.Return) and node.value and returned:
                self._require(node.value)
            elif isinstance(node, cst.Assign) and isinstance(target := node.targets[0].target, cst.Subscript):
                for name in set(_written(target)).intersection(self.names):
                    self._require_name(name)
        if not self.on_device and self.updated.intersection(self.names):
            raise _Computes
        # Choosing by value, as relu and max do, leaves the sign of zero and NaN to the implementation.
        comparisons = (node for node in self.function.body if isinstance(node, cst.Comparison))
        if any(name in self.data for comparison in comparisons for name in _values_read(comparison)):
            raise _Computes
        return (self.data | self.pointers).intersection(self.names)

    def _effect(self, call: cst.Call) -> None:
        library = self.function.external(call.func)
        verb = library.rpartition(".")[2] or (call.func.attr.value if isinstance(call.func, cst.Attribute) else "")
        in_place = verb.endswith("_") and not verb.startswith("_") and verb not in _HARMLESS_IN_PLACE
        if self._passes_to_tilelang(call):
            return
        if callee := self._local(call):
            self._require_arguments(call, callee, returned=False)
        elif verb == "copy_" and call.args:
            self._require(call.args[0].value)
        elif in_place or verb.startswith("atomic_") or verb == "scatter" or syntax.argument(call, -1, "out"):
            raise _Computes
        elif verb == "store" and self.on_device:
            self._require(syntax.argument(call, 1, "value"))
            self._point_at(syntax.argument(call, 0, "pointer") if library else call.func)

    def _passes_to_tilelang(self, call: cst.Call) -> bool:
        """Whether it builds or runs a TileLang kernel. What one is run on must be moved bits too."""
        if not self.search.is_tilelang:
            return False
        if not runs_kernel(self.function, call):
            return kinds.is_tilelang_kernel(self.function, call)
        self.search.has_source = True
        for argument in call.args:
            if not _is_metadata(argument.value):
                self._require(argument.value)
        return True

    def _local(self, call: cst.Call) -> Definition | None:
        callee = call.func.value if isinstance(call.func, cst.Subscript) else call.func
        if isinstance(callee, cst.Call) and callee.args:  # wrap_triton(kernel)[grid]
            callee = callee.args[0].value
        found = [target for target in self.function.resolve(callee) if isinstance(target, Definition)]
        # `cache.get(key)` resolves to `cache`, which isn't what is called.
        return next((d for d in found if d.value is None or d.name == syntax.dotted(callee)[-1]), None)

    def _require_arguments(self, call: cst.Call, callee: Definition, *, returned: bool) -> None:
        function, *backward = _bodies(callee)
        for other in backward:
            self.search.parameters(other, returned=True)
        names = _parameters(function)
        for name in sorted(self.search.parameters(function, returned=returned)):
            position = names.index(name)
            if any(arg.star for arg in call.args[: position + 1]):
                raise _Computes
            given = syntax.argument(call, position, name)
            if given is not None and not (self.on_device and self._point_at(given)):
                self._require(given)

    def _point_at(self, node: cst.CSTNode | None, seen: frozenset[str] = frozenset()) -> bool:
        """Note the parameter that an address starts from."""
        match node:
            case cst.Name(value=name) if name in self.names:
                self.pointers.add(name)
                return True
            case cst.Name(value=name) if name not in seen and len(seen) < _MAX_DEPTH:
                return any(self._point_at(source, seen | {name}) for source in self.sources.get(name, ())[:2])
            case cst.BinaryOperation(left=left, operator=cst.Add() | cst.Subtract(), right=right):
                return self._point_at(left, seen) or self._point_at(right, seen)
            case cst.Subscript(value=value) | cst.Attribute(value=value):
                return self._point_at(value, seen)
            case cst.Call() if self.function.external(node.func).endswith(("block_ptr", "descriptor", "advance")):
                return self._point_at(syntax.argument(node, 0, "base"), seen)
        return False

    def _require(self, node: cst.CSTNode | None) -> None:
        match node:
            case cst.Name(value=name):
                self._require_name(name)
            case cst.Integer() | cst.Float():
                pass
            case cst.Subscript(value=value) | cst.Attribute(value=value, attr=cst.Name("T" | "mT")):
                self._require(value)
            case cst.Tuple(elements=elements) | cst.List(elements=elements):
                for element in elements:
                    self._require(element.value)
            case cst.IfExp(body=body, orelse=orelse):
                self._require(body)
                self._require(orelse)
            case cst.Call():
                self._require_call(node)
            case _:
                raise _Computes

    def _require_name(self, name: str) -> None:
        if name in self.data or name == "None":
            return
        self.data.add(name)
        if name in self.updated or not (name in self.sources or name in self.names):
            raise _Computes
        for source in self.sources.get(name, ()):
            self._require(source)

    def _require_call(self, call: cst.Call) -> None:
        if self._passes_to_tilelang(call):
            return
        if callee := self._local(call):
            self._require_arguments(call, callee, returned=True)
            return
        library = self.function.external(call.func)
        arguments = [arg.value for arg in call.args]
        if not library and isinstance(call.func, cst.Attribute):
            library = call.func.attr.value
            arguments.insert(0, call.func.value)
        verb = library.rpartition(".")[2]
        if verb == "load" and self.on_device:
            self.search.has_source = True
            self._point_at(syntax.argument(call, 0, "pointer") if "." in library else call.func)
        elif verb not in _FILLS or not self._keeps_dtype(call, verb):
            passed = arguments[:1] if verb in _MOVES else arguments[_CHOOSES.get(verb, slice(0))]
            if not passed:
                raise _Computes
            for argument in passed:
                self._require(argument)

    def _keeps_dtype(self, call: cst.Call, verb: str) -> bool:
        """A store into a tensor of another dtype rounds."""
        dtype = syntax.argument(call, -1, "dtype")
        if self.on_device or (dtype is None and (verb.endswith("_like") or verb.startswith("new_"))):
            return True
        given = self.sources.get(dtype.value, [dtype]) if isinstance(dtype, cst.Name) else [dtype]
        if all(isinstance(node, cst.Attribute) and node.attr.value == "dtype" for node in given):
            return True
        asserts = [node for node in self.function.body if isinstance(node, cst.Assert)]
        accepted = {name for node in asserts for name in self._dtypes(node.test)}
        return len(accepted) == 1 and accepted == (self._dtypes(dtype) if dtype else {"float32"})

    def _dtypes(self, node: cst.CSTNode) -> set[str]:
        names = [self.function.external(inner).split(".") for inner in syntax.walk(node)]
        return {_DTYPE_ALIASES.get(parts[1], parts[1]) for parts in names if parts[0] == "torch" and len(parts) == 2}


def _parameters(function: Definition) -> list[str]:
    """Those that a caller gives."""
    assert isinstance(function.node, cst.FunctionDef)
    names = [parameter.name.value for parameter in syntax.named_parameters(function.node.params)]
    owner = function.parent
    is_method = owner is not None and (kinds.is_module_class(owner) or kinds.is_autograd_function(owner))
    return names[1:] if owner and is_method and not owner.method("setup_context") else names


def _is_metadata(node: cst.CSTNode | None) -> bool:
    if isinstance(node, cst.Call):
        return syntax.dotted(node.func) == ("len",) or _is_metadata(node.func)
    return isinstance(node, cst.Attribute) and node.attr.value in _METADATA


def _values_read(node: cst.CSTNode) -> Iterator[str]:
    is_identity = isinstance(node, cst.Comparison) and isinstance(node.comparisons[0].operator, cst.Is | cst.IsNot)
    if isinstance(node, cst.Name):
        yield node.value
    elif not is_identity and not _is_metadata(node):
        for child in syntax.children(node):
            yield from _values_read(child)


def _written(target: cst.CSTNode) -> list[str]:
    return _written(target.value) if isinstance(target, cst.Subscript) else syntax.bound_names(target)
