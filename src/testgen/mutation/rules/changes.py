"""What a rule is, and the pieces from which rules write their changes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import libcst as cst

from testgen.mutation.sites import Site
from testgen.source import syntax

Change = tuple[cst.CSTNode, cst.CSTNode]  # this node becomes that
Changes = Iterator[Change]


@dataclass(frozen=True)
class MutationRule:
    name: str
    changes: Callable[[Site], Iterable[Change]]
    example: str  # "before -> after", in a kernel unless it starts with "host: "


def expression(template: str, *parts: cst.BaseExpression) -> cst.BaseExpression:
    return cst.parse_expression(template.format(*(syntax.code(operand(part)) for part in parts)))


def operand(node: cst.BaseExpression) -> cst.BaseExpression:
    """Safe beside any operator."""
    is_compound = isinstance(node, cst.BinaryOperation | cst.BooleanOperation | cst.Comparison | cst.IfExp)
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]) if is_compound and not node.lpar else node


def renamed(call: cst.Call, name: str) -> cst.Call:
    func = call.func
    return call.with_changes(
        func=func.with_changes(attr=cst.Name(name)) if isinstance(func, cst.Attribute) else cst.Name(name)
    )


def without(call: cst.Call, *values: cst.BaseExpression | None) -> cst.Call:
    """The call, less the arguments that have these values."""
    kept = [argument for argument in call.args if not any(argument.value is value for value in values)]
    if kept:
        kept[-1] = kept[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
    return call.with_changes(args=kept)


def number(node: cst.CSTNode | None) -> float | None:
    if isinstance(node, cst.UnaryOperation) and isinstance(node.operator, cst.Minus):
        return None if (value := number(node.expression)) is None else -value
    return node.evaluated_value if isinstance(node, cst.Integer | cst.Float) else None
