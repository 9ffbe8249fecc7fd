"""Which arguments of an autograd.Function get a gradient."""

from collections.abc import Sequence

import libcst as cst

from testgen.contract.tracing.values import Tensor, Value
from testgen.source import kinds, syntax
from testgen.source.modules import Definition
from testgen.source.signature import signature_of


def differentiable(forward: Definition, arguments: dict[str, Value], rest: Sequence[Value]) -> set[str]:
    """Those for which `backward` returns something other than None. `rest` are its `*args`."""
    function = forward.parent
    backward = function.method("backward") if function and kinds.is_autograd_function(function) else None
    returns = [node.value for node in backward.body if isinstance(node, cst.Return) and node.value] if backward else []
    if function is None or not returns:
        return set()
    last = returns[-1]
    elements = last.elements if isinstance(last, cst.Tuple) else [cst.Element(last)]
    nothing = {("None",), *_always_none(backward.body if backward else [])}
    given: list[Value] = []
    named = [arguments.get(each.name) for each in signature_of(function).parameters if not each.starred]
    for place, (value, element) in enumerate(zip([*named, *rest], elements, strict=False)):
        is_several = isinstance(element, cst.StarredElement)
        if place == len(named) and place + 1 == len(elements) and (is_several or not isinstance(last, cst.Tuple)):
            given += rest
        if is_several:
            break
        if syntax.dotted(element.value) not in nothing:
            given.append(value)
    return owners(given)


def _always_none(body: Sequence[cst.CSTNode]) -> set[tuple[str, ...]]:
    """The names that are set to None, and that nothing else mentions before they are returned."""
    unset = [
        target
        for targets, value in filter(None, map(syntax.assignment, body))
        if syntax.dotted(value) == ("None",)
        for target in targets
    ]
    returned = [part for node in body if isinstance(node, cst.Return) for part in syntax.walk(node)]
    known = set(map(id, (*unset, *returned)))
    elsewhere = {(node.value,) for node in body if isinstance(node, cst.Name) and id(node) not in known}
    return {syntax.dotted(target) for target in unset if isinstance(target, cst.Name)} - elsewhere


def owners(values: list[Value]) -> set[str]:
    return {value.owner for value in values if isinstance(value, Tensor) and value.owner}
