"""Dtypes, layouts, initial contents and atomics."""

import libcst as cst

from testgen.mutation.rules.changes import Changes, MutationRule, expression, operand, renamed, without
from testgen.mutation.sites import Site
from testgen.source import syntax

WIDE_CAST_DROPPED = "64-bit-cast-dropped"  # only the check of large sizes can show it
_UNINITIALISED = {"zeros": "empty", "zeros_like": "empty_like", "new_zeros": "new_empty"}


def _narrowed(site: Site) -> Changes:
    match site.node:
        case cst.Attribute(attr=cst.Name(value="float32")) if not isinstance(site.parent, cst.ComparisonTarget):
            yield site.node, site.node.with_changes(attr=cst.Name("float16"))
        case cst.SimpleString() if site.in_kernel and syntax.text_of(site.node) in ("float32", "float"):
            yield site.node, expression('"float16"')


def _cast_dropped(site: Site) -> Changes:
    if found := site.method_call("to", "astype", "cast", "float", "half"):
        yield site.node, operand(found[0])
    elif (call := site.call_to("cast", "Cast")) and len(call.args) > 1:
        position = 1 if site.scope.callee(call) == "Cast" else 0  # `T.Cast(dtype, x)`
        yield call, operand(call.args[position].value)


def _wide_cast_dropped(site: Site) -> Changes:
    if site.scope.language == "triton" and isinstance(site.node, cst.Call):
        dtypes = {syntax.code(argument.value).rpartition(".")[2] for argument in site.node.args}
        if dtypes & {"int64", "uint64"}:
            call = site.call_to("cast")
            yield from [(call, operand(call.args[0].value))] if call and call.args[1:] else _cast_dropped(site)


def _contiguous_dropped(site: Site) -> Changes:
    if found := site.method_call("contiguous"):
        yield site.node, found[0]


def _left_uninitialised(site: Site) -> Changes:
    if site.in_kernel:
        if call := site.call_to("clear", "fill"):
            yield call, expression("None")
    elif call := site.call_to(*_UNINITIALISED):
        yield call, renamed(call, _UNINITIALISED[site.scope.callee(call)])
    elif found := site.method_call("new_zeros"):
        yield site.node, renamed(found[1], "new_empty")
    elif found := site.method_call("zero_"):
        yield site.node, found[0]


def _atomic_made_plain(site: Site) -> Changes:
    call = site.call_to("atomic_add", "atomic_max", "atomic_min")
    if call is None or len(call.args) < 2:
        return
    if site.scope.language == "triton":
        ordering = (syntax.argument(call, 3, "sem"), syntax.argument(call, 4, "scope"))
        yield call, renamed(without(call, *ordering), "store")
    elif isinstance(site.parent, cst.Expr) and isinstance(place := call.args[0].value, cst.Subscript):
        yield site.parent, cst.Assign([cst.AssignTarget(place)], call.args[1].value)


RULES = (
    MutationRule("narrowed", _narrowed, "tl.zeros([64], tl.float32) -> tl.zeros([64], tl.float16)"),
    MutationRule(WIDE_CAST_DROPPED, _wide_cast_dropped, "tl.program_id(0).to(tl.int64) -> tl.program_id(0)"),
    MutationRule("cast-dropped", _cast_dropped, "tl.load(p).to(tl.float32) -> tl.load(p)"),
    MutationRule("contiguous-dropped", _contiguous_dropped, "host: x.contiguous() -> x"),
    MutationRule("left-uninitialised", _left_uninitialised, "host: torch.zeros(n) -> torch.empty(n)"),
    MutationRule("atomic-made-plain", _atomic_made_plain, 'tl.atomic_add(p, x, sem="relaxed") -> tl.store(p, x)'),
)
