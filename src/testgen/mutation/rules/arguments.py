"""Arguments that make no difference any more."""

import libcst as cst

from testgen.mutation.rules.changes import Changes, MutationRule, expression, number, operand
from testgen.mutation.sites import Site
from testgen.source import syntax


def _default_used(site: Site) -> Changes:
    """In place of what the caller gave."""
    if site.in_kernel or not isinstance(site.node, cst.Name) or not isinstance(site.parent, cst.Arg | cst.Comparison):
        return
    parameter = site.scope.parameters.get(site.node.value)
    default = parameter.default if parameter else None
    if default and (
        number(default) is not None or syntax.text_of(default) or syntax.code(default) in ("True", "False")
    ):
        yield site.node, default


def _term_dropped(site: Site) -> Changes:
    """A bias, a weight or an epsilon."""
    match site.node:
        case cst.BinaryOperation(operator=cst.Add() | cst.Subtract() | cst.Multiply(), right=right) if site.in_kernel:
            name = "" if isinstance(right, cst.Call) else syntax.root(right)
            if name in (*site.scope.loaded, *site.scope.runtime_parameters) or site.scope.is_load(right):
                yield site.node, operand(site.node.left)


def _flag_fixed(site: Site) -> Changes:
    if site.in_kernel and isinstance(site.node, cst.If | cst.IfExp):
        yield site.node.test, expression("False")
        yield site.node.test, expression("True")


def _flag_flipped(site: Site) -> Changes:
    match site.node:
        case cst.Arg(value=cst.Name(value="True" | "False") as flag) if site.in_kernel:
            yield flag, expression(str(flag.value == "False"))


RULES = (
    MutationRule("argument-ignored", _default_used, "host: float(eps) -> float(1e-6)"),
    MutationRule("term-dropped", _term_dropped, "x * i + tl.load(p) -> (x * i)"),
    MutationRule("flag-fixed", _flag_fixed, "x if m else y -> x if False else y"),
    MutationRule(
        "flag-flipped", _flag_flipped, "T.gemm(x, y, p, transpose_B=True) -> T.gemm(x, y, p, transpose_B=False)"
    ),
)
