"""Masks, and what the lanes behind them hold."""

import libcst as cst

from testgen.mutation.rules.changes import Changes, MutationRule, expression, number, operand, without
from testgen.mutation.sites import Site
from testgen.source import syntax

_MASK_POSITIONS = {"load": 1, "store": 2, "atomic_add": 2, "atomic_max": 2, "atomic_min": 2}
_BOUNDARIES: dict[type, type] = {
    cst.LessThan: cst.LessThanEqual,
    cst.LessThanEqual: cst.LessThan,
    cst.GreaterThan: cst.GreaterThanEqual,
    cst.GreaterThanEqual: cst.GreaterThan,
}


def _mask_dropped(site: Site) -> Changes:
    if site.in_kernel and (call := site.call_to(*_MASK_POSITIONS)):
        name = site.scope.callee(call)
        if mask := syntax.argument(call, _MASK_POSITIONS[name], "mask") or syntax.argument(call, -1, "boundary_check"):
            padding = syntax.argument(call, 2, "other") or syntax.argument(call, -1, "padding_option")
            yield call, without(call, mask, padding)


def _half_a_mask(site: Site) -> Changes:
    match site.node:
        case cst.BinaryOperation(operator=cst.BitAnd()) | cst.BooleanOperation(operator=cst.And()) if site.in_kernel:
            yield site.node, operand(site.node.left)
            yield site.node, operand(site.node.right)


def _guard_dropped(site: Site) -> Changes:
    if (call := site.call_to("where", "if_then_else", "Select")) and len(call.args) == 3:
        first, second = (argument.value for argument in call.args[1:])
        yield call, operand(second if _is_filler(first, site) and not _is_filler(second, site) else first)


def _off_by_one(site: Site) -> Changes:
    match site.node:
        case cst.Comparison(comparisons=[target]) if type(target.operator) in _BOUNDARIES:
            moved = target.with_changes(operator=_BOUNDARIES[type(target.operator)]())
            yield site.node, site.node.with_changes(comparisons=[moved])
            if site.in_kernel and isinstance(target.operator, cst.LessThan) and number(target.comparator) is None:
                yield target.comparator, expression("{} - 1", target.comparator)


def _other_changed(site: Site) -> Changes:
    if (call := site.call_to("load")) and site.in_kernel and (other := syntax.argument(call, 2, "other")):
        yield other, expression("1.0" if number(other) == 0 else "0.0")
        yield call, without(call, other)


def _infinity_made_zero(site: Site) -> Changes:
    negated = isinstance(site.parent, cst.UnaryOperation)
    if isinstance(site.node, cst.BaseExpression) and not negated and _is_infinity(site.node, site):
        yield site.node, expression("0.0")


def _is_infinity(node: cst.BaseExpression, site: Site) -> bool:
    match node:
        case cst.UnaryOperation(operator=cst.Minus(), expression=inner):
            return _is_infinity(inner, site)
        case cst.Call(func=cst.Name(value="float"), args=[argument]):
            return "inf" in (syntax.text_of(argument.value) or "").lower()
    return site.scope.callee(node) == "infinity" or syntax.dotted(node)[1:] == ("inf",)


def _is_filler(node: cst.BaseExpression, site: Site) -> bool:
    return number(node) is not None or _is_infinity(node, site)


RULES = (
    MutationRule("mask-dropped", _mask_dropped, "tl.load(p + i, mask=i < n, other=0.0) -> tl.load(p + i)"),
    MutationRule("mask-halved", _half_a_mask, "(i < n) & (j < m) -> (i < n)"),
    MutationRule("guard-dropped", _guard_dropped, "tl.where(i < n, x - y, 0.0) -> (x - y)"),
    MutationRule("off-by-one", _off_by_one, "i < n -> i <= n"),
    MutationRule("other-changed", _other_changed, "tl.load(p, i < n, other=0.0) -> tl.load(p, i < n, other=1.0)"),
    MutationRule("infinity-made-zero", _infinity_made_zero, 'T.fill(x, -T.infinity("float32")) -> T.fill(x, 0.0)'),
)
