"""Cases with a backward pass. An option or a dtype may change it in the wrapper alone, where no target shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from testgen.model.case import GRADIENTS, Case
from testgen.model.contract import Contract
from testgen.model.words import listing
from testgen.planning.options import every_tensor

_MOST_OPTIONS = 6
_HALVES = ("bfloat16", "float16")


def gradient_cases(contract: Contract, base: Case, options: Sequence[Case]) -> Iterator[Case]:
    """`options` are the cases of the forward pass that set one."""
    if not contract.differentiable:
        return
    reason = "the backward pass, with a random upstream gradient"
    first = replace(base, id=GRADIENTS, reason=reason, options=every_tensor(contract), values=GRADIENTS)
    yield first
    if first.options:
        yield replace(first, id=f"plain-{GRADIENTS}", reason="the backward pass with no optional tensor", options={})
    if half := next((dtype for dtype in _HALVES if dtype in contract.dtypes[1:]), None):
        yield replace(first, id=f"{half}-{GRADIENTS}", reason=f"the backward pass in {half}", dtype=half)
    for case in sorted(_differentiable(contract, options, first), key=_only_scales)[:_MOST_OPTIONS]:
        settings = [f"{name}={value!r}" for name, value in case.options.items() if name not in first.options]
        with_tensors = replace(case, options=first.options | case.options)
        chosen = with_tensors if contract.admits(with_tensors) else case
        settings = settings or list(case.options)
        reason = f"the backward pass with {listing(settings)}"
        yield replace(chosen, id=f"{case.id}-{GRADIENTS}", reason=reason, values=GRADIENTS)


def _differentiable(contract: Contract, cases: Sequence[Case], first: Case) -> Iterator[Case]:
    for case in cases:
        is_in_place = contract.in_place and contract.in_place[0] in case.options  # autograd refuses
        is_other = case.options.keys() - first.options.keys() or (contract.precedent and case.options != first.options)
        if case.values == "normal" and is_other and not is_in_place:
            yield case


def _only_scales(case: Case) -> bool:
    """A flag or a mode chooses other code, so it comes before a float."""
    return sum(isinstance(value, float) for value in case.options.values()) == 1 and case.id != "all-options"
