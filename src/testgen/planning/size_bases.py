"""Which of a test's cases the check of large sizes starts from, and which of their dimensions it may grow."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from testgen.model.case import GRADIENTS, Case, Scalar
from testgen.model.expressions import names_in, parse
from testgen.model.launch import Launch
from testgen.model.production import SizeBase, SizeRules
from testgen.model.solver import solve
from testgen.planning.resizing import shaped_like

_MOST_BASES = 5
_HALVES = ("float16", "bfloat16")
_ORDINARY = ("normal", "signed", GRADIENTS)
_KERNEL = 10  # what a further kernel is worth, beside a further option


def is_ordinary(case: Case) -> bool:
    return case.values in _ORDINARY and () not in case.sizes.values()


def bases_of(cases: Sequence[Case], launches: Mapping[str, Sequence[Launch]], rules: SizeRules) -> list[SizeBase]:
    """A few that together have every kernel, and every setting of a kernel's flags."""
    left = {case.id: _traits(case, launches[case.id]) for case in cases}
    half = next((case.dtype for case in cases if case.dtype in _HALVES), None)
    values = GRADIENTS if any(case.values == GRADIENTS for case in cases) else None
    further = _adding_kernels(cases, launches, rules)
    chosen: list[SizeBase] = []
    while len(chosen) < _MOST_BASES:
        case = max(cases, key=lambda case: (sum(left[case.id].values()), _typicality(case)))
        if not (shown := left[case.id]):
            break
        left = {name: {key: n for key, n in traits.items() if key not in shown} for name, traits in left.items()}
        dtype = half if half and case.dtype == "float32" else case.dtype
        richer = replace(case, dtype=dtype, values=values or case.values)
        richest = [replace(richer, options=further | case.options)] if further.keys() - case.options.keys() else []
        chosen.append(SizeBase(case, needs_of(case, cases, rules), (*richest, richer)))
    return chosen


def plain_base(cases: Sequence[Case], rules: SizeRules) -> SizeBase:
    """With values of both signs, where a problem has them."""
    case = max(cases, key=lambda c: (-len(c.options), c.values != GRADIENTS, c.dtype == cases[0].dtype, _typicality(c)))
    return SizeBase(case, needs_of(case, cases, rules))


def needs_of(case: Case, cases: Sequence[Case], rules: SizeRules) -> tuple[str, ...]:
    alike = (other for other in cases if other.options == case.options)
    return tuple(dict.fromkeys(need for other in alike for need in rules.needs.get(other.id, ())))


def free_groups(cases: Sequence[Case]) -> tuple[tuple[str, ...], ...]:
    """What pins a size in every case, or ties two, is taken to do so at every size."""
    groups: dict[tuple[int, ...], list[str]] = {}
    for name in cases[0].sizes:
        groups.setdefault(tuple(case.totals[name] for case in cases), []).append(name)
    return tuple(tuple(names) for sizes, names in groups.items() if len(set(sizes)) > 1)


def smallest_like(case: Case, cases: Sequence[Case], conditions: Sequence[str]) -> Case:
    least = {name: min(each.totals[name] for each in cases) for name in case.sizes}
    sizes = solve(least, [each for each in conditions if names_in(each) <= least.keys()])
    return replace(case, sizes=shaped_like(case.sizes, sizes)) if sizes else case


def lasting(habits: Sequence[str], sizes: Mapping[str, int]) -> tuple[str, ...]:
    """The habits of recorded calls, without the upper bounds: those are only the largest that were seen."""

    def is_upper_bound(condition: str) -> bool:
        node = parse(condition)
        return isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.LtE)

    return tuple(each for each in habits if names_in(each) <= sizes.keys() and not is_upper_bound(each))


def _adding_kernels(
    cases: Sequence[Case], launches: Mapping[str, Sequence[Launch]], rules: SizeRules
) -> dict[str, Scalar]:
    """Options that launch a further kernel. A case has one option at a time, and that kernel has the others' flags."""
    kernels = {case.id: {launch.kernel for launch in launches[case.id]} for case in cases}
    usual = {name for case in cases if not case.options for name in kernels[case.id]}
    plain = kernels[plain_base(cases, rules).case.id]
    adding = [case for case in cases if plain < kernels[case.id] and kernels[case.id] - usual]
    return {name: value for case in adding if not needs_of(case, cases, rules) for name, value in case.options.items()}


def _traits(case: Case, launches: Sequence[Launch]) -> dict[object, int]:
    flags = [(each.kernel, *item) for each in launches for item in each.config.items() if type(item[1]) in (bool, str)]
    options = [item for item in case.options.items() if not isinstance(item[1], float)]
    traits: dict[object, int] = dict.fromkeys(map(repr, [*flags, *options]), 1)
    return traits | {each.kernel: _KERNEL for each in launches}


def _typicality(case: Case) -> tuple[int, int, bool, int]:
    """A size of 1 hides its index, and 2 hardly multiplies a stride. Small sizes leave the most room for growth."""
    sizes = case.totals.values()
    is_ragged = any(size > 16 and size % 16 for size in sizes)
    return sum(size > 1 for size in sizes), sum(size > 2 for size in sizes), is_ragged, -math.prod(sizes)
