"""Who uses whom. Any mention counts as a call, which sees through aliases, tables and `wrap_triton`."""

import re
from collections.abc import Callable, Iterator
from functools import cache

import libcst as cst

from testgen.source import factories, kinds, syntax
from testgen.source.modules import Definition, Module

_DEFINES_OP = ("custom_op", "triton_op", "impl", "register_kernel")
_SUPPORTS_OP = ("register_fake", "register_autograd", "register_kernel", "register_vmap", "impl_abstract")


class CallGraph:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.language = cache(kinds.kernel_language)
        self.mentions = cache(self._mentions)
        self.reached = cache(self._reached)
        self._launches = cache(self._own_launches)
        # Whether `kernels` would find any, and whether any device code is reached, in time linear in the whole graph.
        self.launches_kernels = _Reaching(self.callees, lambda definition: bool(self._launches(definition)))
        self.runs_device_code = _Reaching(self.callees, lambda d: bool(self.language(d) or self._launches(d)))
        self.library_ops: dict[str, list[Definition]] = {}  # by the op's name, without its namespace
        self.supports: dict[Definition, list[Definition]] = {}  # an op's backward, fake and per-device kernels
        for definition in (*module.definitions, *module.actions):
            self._register_ops(definition)

    def _register_ops(self, definition: Definition) -> None:
        """Follow torch.library, whether used as a decorator or called at module level."""
        node = definition.node
        decorated = [definition] if isinstance(node, cst.FunctionDef) else []
        uses = [d.decorator for d in node.decorators] if isinstance(node, cst.FunctionDef) else definition.calls
        for use in uses:
            func = use.func if isinstance(use, cst.Call) else use
            args = [argument.value for argument in use.args] if isinstance(use, cst.Call) else []
            verb = (definition.external(func) or ".".join(syntax.dotted(func))).rpartition(".")[2]
            given = [target for arg in args for target in definition.resolve(arg) if isinstance(target, Definition)]
            functions = decorated or [target for target in given if isinstance(target.node, cst.FunctionDef)]
            op_name = _op_name(args)
            owners = [target for target in definition.resolve(func) if isinstance(target, Definition)]
            if verb in _SUPPORTS_OP and (owners := owners or self.library_ops.get(op_name, [])):
                self.supports.setdefault(owners[0], []).extend(functions)
            elif verb in _DEFINES_OP and op_name:
                self.library_ops.setdefault(op_name, []).extend(functions)

    def _mentions(self, definition: Definition) -> tuple[Definition, ...]:
        found: list[Definition] = []
        for node in references(definition):
            found += [target for target in definition.resolve(node) if isinstance(target, Definition)]
            parts = syntax.dotted(node)
            owner = definition.parent
            if parts[0] in ("self", "cls") and len(parts) > 1 and owner and (method := owner.method(parts[1])):
                found.append(method)
        if definition.name and definition.value is not None:
            found += definition.module.amendments.get(definition.name, ())
        found += [*definition.members.values(), *self.supports.get(definition, ())]
        return tuple(dict.fromkeys(target for target in found if target is not definition))

    def dispatched(self, definition: Definition) -> list[Definition]:
        """The local implementations of the `torch.ops` that a definition calls."""
        names = [definition.external(node).split(".") for node in references(definition)] if self.library_ops else []
        ops = [parts[3] for parts in names if parts[:2] == ["torch", "ops"] and len(parts) > 3]
        return [function for op in ops for function in self.library_ops.get(op, ())]

    def callees(self, definition: Definition) -> list[Definition]:
        return [*self.mentions(definition), *self.dispatched(definition)]

    def _reached(self, start: Definition) -> tuple[Definition, ...]:
        return self.reach(start, self.callees)

    @staticmethod
    def reach(start: Definition, step: Callable[[Definition], list[Definition]]) -> tuple[Definition, ...]:
        """`start` and all that can be reached from it, nearest first."""
        found = [start]
        seen = {start}
        for definition in found:
            for target in step(definition):
                if target not in seen:
                    seen.add(target)
                    found.append(target)
        return tuple(found)

    def kernels(self, start: Definition) -> dict[str, Definition]:
        """The kernels that host code launches, each with its definition, or its launcher if a library holds it."""
        if kinds.is_eager_kernel(start) or factories.kernel_inputs(start):  # it is its own launcher
            return {start.name: start}
        hosts = self.reach(start, lambda d: [] if self.language(d) == "tilelang" else self.callees(d))
        return dict(launch for host in hosts for launch in self._launches(host))

    def _own_launches(self, host: Definition) -> list[tuple[str, Definition]]:
        if self.language(host):
            return []
        local = [(target.name, target) for target in self.mentions(host) if self._launchable(target)]
        return [*((name, host) for name in _library_launches(host)), *local]

    def _launchable(self, definition: Definition) -> bool:
        """A plain jit function that returns a value is a device helper, even when the host passes it along."""
        language = self.language(definition)
        returns = any(isinstance(node, cst.Return) and node.value is not None for node in definition.body)
        if language == "tilelang":
            return not kinds.is_tilelang_macro(definition)
        return language is not None and not (returns and _only_jit(definition))


class _Reaching:
    """Whether a definition is a goal or reaches one. Visits each definition once, however often it is asked."""

    def __init__(self, step: Callable[[Definition], list[Definition]], goal: Callable[[Definition], bool]) -> None:
        self._step = step
        self._goal = goal
        self._known: dict[Definition, bool] = {}

    def __call__(self, start: Definition) -> bool:
        if start not in self._known:
            new = CallGraph.reach(start, lambda d: [target for target in self._step(d) if target not in self._known])
            users: dict[Definition, list[Definition]] = {}
            for definition in new:
                for target in self._step(definition):
                    users.setdefault(target, []).append(definition)
            found = [*filter(self._goal, new), *filter(self._known.get, users)]
            self._known.update(dict.fromkeys(new, False))
            for definition in found:
                self._known[definition] = True
                found += users.pop(definition, ())
        return self._known[start]


def references(definition: Definition) -> Iterator[cst.BaseExpression]:
    """The names and dotted names in a definition, each at its full length."""
    inner: set[int] = set()
    for node in definition.body:
        if isinstance(node, cst.FunctionDef | cst.ClassDef | cst.Param):
            inner.add(id(node.name))
        elif isinstance(node, cst.Attribute):
            inner.add(id(node.value))
        if isinstance(node, cst.Name | cst.Attribute) and id(node) not in inner and syntax.dotted(node):
            yield node


def _op_name(arguments: list[cst.BaseExpression]) -> str:
    """`add`, where the first string among them is "library::add.overload"."""
    for argument in arguments:
        if text := syntax.text_of(argument):
            return text.rpartition("::")[2].partition(".")[0]
    return ""


def _only_jit(definition: Definition) -> bool:
    return all(name.startswith("triton.") for name in kinds.decorators(definition))


def _library_launches(host: Definition) -> Iterator[str]:
    """`kernel[grid](...)` on a kernel whose source we don't have."""
    for call in host.calls:
        name = host.external(call.func.value) if isinstance(call.func, cst.Subscript) else ""
        if name and not name.startswith(("torch.", "typing.")) and re.search(r"grid|lambda|,", syntax.code(call.func)):
            yield name.rpartition(".")[2]
