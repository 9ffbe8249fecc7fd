"""Strides, program axes, grids and loops."""

import libcst as cst

from testgen.mutation.rules.changes import Changes, MutationRule, expression, number, operand
from testgen.mutation.sites import Site
from testgen.source import syntax

_TILE_LOOPS = ("serial", "Serial", "Pipelined", "Parallel", "unroll", "vectorized", "grid")


def _strides_swapped(site: Site) -> Changes:
    """A size or a stride that multiplies an index becomes its neighbour in the signature."""
    factors = [name for name in site.scope.factors if name in site.scope.runtime_parameters]
    match site.node, site.parent:
        case cst.Name(value=name), cst.BinaryOperation(operator=cst.Multiply()) if site.scope.language == "triton":
            if name in factors and len(factors) > 1:
                yield site.node, cst.Name(factors[abs(factors.index(name) - 1)])
    if (found := site.method_call("stride")) and found[1].args:
        given = found[1].args[0].value
        if (axis := number(given)) is not None:
            yield given, expression(str(axis - 1 if axis else 1))


def _factor_dropped(site: Site) -> Changes:
    """A stride is taken to be 1, or a scale is ignored."""
    match site.node:
        case cst.BinaryOperation(left=left, operator=cst.Multiply(), right=cst.Name(value=name)) if site.in_kernel:
            if name in site.scope.factors and name in site.scope.runtime_parameters:
                yield site.node, operand(left)


def _indices_swapped(site: Site) -> Changes:
    match site.node:
        case cst.Subscript(slice=[*_, first, second]) if site.scope.language == "tilelang":
            swapped = [first.with_changes(slice=second.slice), second.with_changes(slice=first.slice)]
            yield site.node, site.node.with_changes(slice=[*site.node.slice[:-2], *swapped])


def _axes_swapped(site: Site) -> Changes:
    if (call := site.call_to("program_id", "num_programs")) and (axis := syntax.argument(call, 0, "axis")):
        yield axis, expression("1" if number(axis) == 0 else "0")
    match site.node:
        case cst.WithItem(item=item, asname=cst.AsName(name=cst.Tuple(elements=[first, second, *rest]) as names)):
            if site.scope.callee(item) == "Kernel":
                swapped = [first.with_changes(value=second.value), second.with_changes(value=first.value)]
                yield names, names.with_changes(elements=[*swapped, *rest])


def _cdiv_floored(site: Site) -> Changes:
    if (call := site.call_to("cdiv", "ceildiv")) and len(call.args) == 2:
        yield call, expression("({} // {})", *(argument.value for argument in call.args))


def _loop_cut(site: Site) -> Changes:
    if not isinstance(site.node, cst.For) or not isinstance(call := site.node.iter, cst.Call):
        return
    name = site.scope.callee(call) or syntax.code(call.func)
    bounds = [argument.value for argument in call.args if not argument.keyword]
    if bounds and name in ("range", "static_range", *_TILE_LOOPS):
        stop = bounds[min(1, len(bounds) - 1)]
        yield stop, expression("{} - 1", stop)
        if len(bounds) == 3 and name.endswith("range"):
            yield stop, expression("{} - {}", stop, bounds[2])


RULES = (
    MutationRule("strides-swapped", _strides_swapped, "i * n + j * m -> i * m + j * m"),
    MutationRule("factor-dropped", _factor_dropped, "p + i * n -> p + i"),
    MutationRule("indices-swapped", _indices_swapped, "T.exp(x[i, j]) -> T.exp(x[j, i])"),
    MutationRule("axes-swapped", _axes_swapped, "tl.program_id(0) -> tl.program_id(1)"),
    MutationRule("cdiv-floored", _cdiv_floored, "host: triton.cdiv(n + 1, 64) -> ((n + 1) // 64)"),
    MutationRule("loop-cut", _loop_cut, "for i in range(0, n, 64): pass -> for i in range(0, n - 64, 64): pass"),
)
