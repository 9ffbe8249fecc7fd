"""The places in an operator's source where a fault can be planted, and what rules need to know about one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import SCOPES, Definition

# These say what the operator accepts. Changing them makes another operator, and not a faulty one.
_INTERFACE = (cst.Assert, cst.Raise, cst.Parameters, cst.Annotation, cst.Decorator)
_LIBRARIES = ("triton.", "tilelang.", "torch.", "math.")


@dataclass(frozen=True)
class SiteScope:
    """One function or module-level value that the entrypoint reaches."""

    definition: Definition
    language: str | None  # None on the host

    @cached_property
    def parameters(self) -> dict[str, cst.Param]:
        node = self.definition.node
        listed = syntax.named_parameters(node.params) if isinstance(node, cst.FunctionDef) else []
        return {parameter.name.value: parameter for parameter in listed}

    @cached_property
    def runtime_parameters(self) -> list[str]:
        annotations = {
            name: p.annotation and syntax.code(p.annotation.annotation) for name, p in self.parameters.items()
        }
        return [name for name, annotation in annotations.items() if "constexpr" not in (annotation or "")]

    @cached_property
    def factors(self) -> list[str]:
        """The parameters that something is multiplied by, as sizes and strides are."""
        operations = [node for node in self.definition.body if isinstance(node, cst.BinaryOperation)]
        products = [node for node in operations if isinstance(node.operator, cst.Multiply)]
        used = {syntax.dotted(side) for product in products for side in (product.left, product.right)}
        return [name for name in self.parameters if (name,) in used]

    @cached_property
    def loaded(self) -> set[str]:
        """The names that are given a value straight from memory."""
        loads = [targets[0] for targets, value in self.definition.assignments if self.is_load(value)]
        return {name for target in loads for name in syntax.bound_names(target)}

    @cached_property
    def called(self) -> set[str]:
        return {self.callee(call) for call in self.definition.calls}

    def callee(self, node: cst.CSTNode | None) -> str:
        """The last part of a library function's name, whatever its alias here."""
        name = self.definition.external(node.func) if isinstance(node, cst.Call) else ""
        return name.rpartition(".")[2] if name.startswith(_LIBRARIES) else ""

    def is_load(self, node: cst.CSTNode) -> bool:
        """Perhaps with casts and new axes after it."""
        while not self.callee(node) and isinstance(node, cst.Call | cst.Attribute | cst.Subscript):
            node = node.func if isinstance(node, cst.Call) else node.value
        return self.callee(node) == "load"


@dataclass(frozen=True)
class Site:
    node: cst.CSTNode
    ancestors: tuple[cst.CSTNode, ...]  # the nearest first
    scope: SiteScope

    @property
    def in_kernel(self) -> bool:
        return self.scope.language is not None

    @property
    def parent(self) -> cst.CSTNode | None:
        return self.ancestors[0] if self.ancestors else None

    def call_to(self, *names: str) -> cst.Call | None:
        """The node, if it calls one of these library functions."""
        return self.node if isinstance(self.node, cst.Call) and self.scope.callee(self.node) in names else None

    def method_call(self, *names: str) -> tuple[cst.BaseExpression, cst.Call] | None:
        """The receiver and the call."""
        match self.node:
            case cst.Call(func=cst.Attribute(value=receiver, attr=cst.Name(value=name))) if name in names:
                return None if self.scope.callee(self.node) else (receiver, self.node)
        return None


def sites_of(graph: CallGraph, entry: Definition) -> Iterator[Site]:
    for definition in graph.reached(entry):
        scope = SiteScope(definition, kinds.kernel_language(definition))
        yield from _below(definition.value or definition.node, (), scope)


def _below(node: cst.CSTNode, ancestors: tuple[cst.CSTNode, ...], scope: SiteScope) -> Iterator[Site]:
    if isinstance(node, _INTERFACE) or _is_check(node, scope) or (ancestors and isinstance(node, SCOPES)):
        return
    yield Site(node, ancestors, scope)
    for child in syntax.children(node):
        yield from _below(child, (node, *ancestors), scope)


def _is_check(node: cst.CSTNode, scope: SiteScope) -> bool:
    if isinstance(node, cst.If) and node.orelse is None:
        return all(isinstance(statement, cst.Raise) for statement in syntax.statements(node.body))
    return scope.callee(node) in ("static_assert", "device_assert", "_check", "Config")
