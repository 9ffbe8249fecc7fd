"""Operators, functions and constants."""

import libcst as cst

from testgen.mutation.rules.changes import Changes, MutationRule, expression, number, operand, renamed
from testgen.mutation.sites import Site
from testgen.source import syntax

_OPERATORS: dict[type, type] = {
    cst.Add: cst.Subtract,
    cst.Subtract: cst.Add,
    cst.Multiply: cst.Add,
    cst.Divide: cst.Multiply,
    cst.FloorDivide: cst.Modulo,
    cst.Modulo: cst.FloorDivide,
}
_COMPARISONS = {
    cst.LessThan: cst.GreaterThan,
    cst.LessThanEqual: cst.GreaterThanEqual,
    cst.GreaterThan: cst.LessThan,
    cst.GreaterThanEqual: cst.LessThanEqual,
    cst.Equal: cst.NotEqual,
    cst.NotEqual: cst.Equal,
}
_REDUCTIONS = {
    "sum": "max",
    "max": "min",
    "min": "max",
    "argmax": "argmin",
    "argmin": "argmax",
    "cumsum": "cumprod",
    "maximum": "minimum",
    "minimum": "maximum",
    "atomic_add": "atomic_max",
    "atomic_max": "atomic_min",
    "reduce_sum": "reduce_max",
    "reduce_max": "reduce_min",
    "reduce_min": "reduce_max",
}
_FUNCTIONS = {"exp": "exp2", "exp2": "exp", "log": "log2", "log2": "log", "sqrt": "rsqrt", "rsqrt": "sqrt"}
_FUNCTIONS |= {"sin": "cos", "cos": "sin", "floor": "ceil", "ceil": "floor"}
_NUDGE = 1.01


def _arithmetic_swapped(site: Site) -> Changes:
    match site.node:
        case cst.BinaryOperation(operator=operator) if type(operator) in _OPERATORS:
            swapped = site.node.with_changes(operator=_OPERATORS[type(operator)]())
            regroups = isinstance(operator, cst.Multiply) and isinstance(site.parent, cst.BinaryOperation)
            yield site.node, operand(swapped) if regroups else swapped
        case cst.UnaryOperation(operator=cst.Minus(), expression=inner) if number(inner) is None:
            yield site.node, inner


def _accumulation_dropped(site: Site) -> Changes:
    if isinstance(site.node, cst.AugAssign):
        yield site.node, cst.Assign([cst.AssignTarget(site.node.target)], site.node.value)
    elif (call := site.call_to("dot")) and (total := syntax.argument(call, 2, "acc")):
        yield total, expression("0 * {}", total)


def _comparison_swapped(site: Site) -> Changes:
    match site.node:
        case cst.Comparison(comparisons=[target]) if type(target.operator) in _COMPARISONS:
            swapped = target.with_changes(operator=_COMPARISONS[type(target.operator)]())
            yield site.node, site.node.with_changes(comparisons=[swapped])


def _reduction_swapped(site: Site) -> Changes:
    if site.in_kernel and (call := site.call_to(*_REDUCTIONS)):
        yield call, renamed(call, _REDUCTIONS[site.scope.callee(call)])
    elif not site.in_kernel and (found := site.method_call("sum")):
        yield found[1], renamed(found[1], "amax")


def _function_swapped(site: Site) -> Changes:
    if site.in_kernel and (call := site.call_to(*_FUNCTIONS)):
        yield call, renamed(call, _FUNCTIONS[site.scope.callee(call)])
    elif (call := site.call_to("abs")) and call.args:
        yield call, operand(call.args[0].value)


def _constant_nudged(site: Site) -> Changes:
    """A float by 1%, and by 1 an integer that is computed with. An axis or a block size is no constant of the maths."""
    is_padding = isinstance(site.parent, cst.Arg) and site.scope.callee(site.ancestors[1]) == "load"
    if isinstance(site.node, cst.Float) and not is_padding:
        yield site.node, expression(repr(float(f"{site.node.evaluated_value * _NUDGE or 0.01:.6g}")))
    elif isinstance(site.node, cst.Integer) and isinstance(site.parent, cst.BinaryOperation | cst.ComparisonTarget):
        yield site.node, expression(str(site.node.evaluated_value + 1))


def _maximum_removed(site: Site) -> Changes:
    """The one that keeps an exponential from overflowing."""
    if not (site.in_kernel and site.scope.called & {"exp", "exp2"}):
        return
    if call := site.call_to("max"):
        yield call, expression("(0 * {})", call)
    elif (call := site.call_to("reduce_max")) and (peak := syntax.argument(call, 1, "out")):
        yield call, renamed(call, "fill").with_changes(args=[cst.Arg(peak), cst.Arg(expression("0"))])


RULES = (
    MutationRule("arithmetic-swapped", _arithmetic_swapped, "x * y - i -> (x + y) - i"),
    MutationRule("accumulation-dropped", _accumulation_dropped, "x += y -> x = y"),
    MutationRule("comparison-swapped", _comparison_swapped, "x < y -> x > y"),
    MutationRule("reduction-swapped", _reduction_swapped, "tl.sum(x, 0) -> tl.max(x, 0)"),
    MutationRule("function-swapped", _function_swapped, "tl.exp(x) -> tl.exp2(x)"),
    MutationRule("constant-nudged", _constant_nudged, "0.5 * x -> 0.505 * x"),
    MutationRule("maximum-removed", _maximum_removed, "tl.exp(x - tl.max(x, 0)) -> tl.exp(x - (0 * tl.max(x, 0)))"),
)
