"""The cases of a problem that has examples or workloads: its own, and others at other sizes and values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from testgen.model.case import Case
from testgen.model.definition import KernelDefinition
from testgen.model.expressions import holds
from testgen.model.judging import EXAMPLE, Example
from testgen.problems.definitions import DefinedProblem, volume

_MOST_FORMS = 4
_RAGGED = (37, 67, 5, 3)  # from the last axis on
_LARGEST = 1 << 18
_MOST_WORK = 1 << 28
_MOST_RUN = 6  # workloads
_MOST_FOLLOWED = 4


def of_examples(examples: Sequence[Example]) -> tuple[list[Case], list[Case]]:
    own = [
        Case(f"example-{n + 1}", f"call {n + 1} of the problem's own", "float32", dict(each.sizes), {EXAMPLE: n})
        for n, each in enumerate(examples)
    ]
    forms = {each.form: case for each, case in zip(examples[::-1], own[::-1], strict=True) if not each.is_structured}
    varied = sorted(forms.values(), key=own.index)[:_MOST_FORMS]
    return own, [other for case in varied for other in _around(case) if math.prod(other.totals.values()) <= _LARGEST]


def _around(case: Case) -> Iterator[Case]:
    def varied(name: str, sizes: dict[str, int], values: str = "normal") -> Case:
        return replace(case, id=f"{case.id}-{name}", sizes=case.sizes | sizes, values=values)

    sizes = case.totals
    for values in "negative", "large":
        yield varied(values, {}, values)
    lengths = list(dict.fromkeys(sizes.values()))
    together = {name: _RAGGED[lengths.index(size) % len(_RAGGED)] for name, size in sizes.items()}
    apart = {name: _RAGGED[min(ord(name[0]) - ord("A"), len(_RAGGED) - 1)] for name in sizes}
    if sizes:
        yield varied("ragged", together)
    if apart != together:
        yield varied("unequal", apart)


def of_workloads(problem: DefinedProblem) -> tuple[list[Case], list[Case], list[Case]]:
    """Those to run as they are, those that need a stand-in, and others. Of many, a few are taken by stride."""
    definition = problem.definition
    cases = {
        repr((sizes, definition.supplies[n])): Case(
            f"workload-{n + 1}", f"workload {n + 1}", "float32", dict(sizes), {EXAMPLE: n}
        )
        for n, sizes in reversed(list(enumerate(problem.workloads)))
    }
    ordered = sorted(cases.values(), key=lambda case: (math.prod(case.totals.values()), case.options[EXAMPLE]))

    def is_fixed(case: Case) -> bool:
        return any(each.kind == "safetensors" for each in definition.supplies[int(str(case.options[EXAMPLE]))].values())

    small = [case for case in ordered if is_small(definition, case)] or [case for case in ordered[:1] if is_fixed(case)]
    large = [case for case in ordered if case not in small and not is_fixed(case)]
    others = []
    if base := next((case for case in ordered if not is_fixed(case)), None):
        for size in 1, 3, 37:
            sizes = dict.fromkeys(base.sizes, size)
            other = replace(base, id=f"axes-{size}", reason="other sizes than any workload's", sizes=dict(sizes))
            if (
                sizes not in problem.workloads
                and is_small(definition, other)
                and all(holds(c, sizes) for c in problem.conditions)
            ):
                others.append(other)
    if start := next(iter([*small, *others]), None):
        others.append(replace(start, id="large", reason="values a hundred times as large", values="large"))
    return _by_stride(small, _MOST_RUN), _by_stride(large, _MOST_FOLLOWED), others


def is_small(definition: KernelDefinition, case: Case) -> bool:
    """Where weights are the largest tensors, the work grows with the axes all the same."""
    least = volume(definition, dict.fromkeys(case.sizes, 1))
    work = least * math.prod(case.totals.values())
    return volume(definition, case.totals) <= max(least, _LARGEST) and work <= max(least, _MOST_WORK)


def _by_stride(cases: list[Case], most: int) -> list[Case]:
    """With the first and the last."""
    places = sorted({round(n * (len(cases) - 1) / (most - 1)) for n in range(most)}) if cases else []
    return [cases[place] for place in places]
