"""The end of an input, where it never reaches the result: a tail that a grid or a loop leaves out.

A mask or a choice among values leaves elements out by design. So it counts only if the place decides and not the
value, and if the same place does reach the result at other sizes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from testgen.model.findings import Code, Finding
from testgen.runtime import trees
from testgen.runtime.backend import Variation
from testgen.runtime.checks.evaluation import FLOATS, element
from testgen.runtime.checks.probe import OutOfTime, Probe, Unsuited
from testgen.runtime.harness.calls import Arguments, Outcome

_MARKERS = (math.nan, 1e4, -1e4)  # a maximum ignores NaN
_LAST = -1
_MAX_CALLS = 5


@dataclass
class ReachCheck:
    probes: list[Probe]
    _known: dict[tuple[Probe, str], bool] = field(default_factory=dict)

    def __call__(self, probe: Probe) -> Iterator[Finding]:
        others = [other for other in self.probes if other is not probe and _form(other) == _form(probe)]
        if not others or not _inputs(probe):
            raise Unsuited
        for name in _inputs(probe):
            if self._end_reaches(probe, name):
                continue
            whole = next((each for each in others if name in _inputs(each) and self._end_reaches(each, name)), None)
            if whole and _place_decides(probe, name):
                tensor = probe.call.arguments.tensors[name]
                message = (
                    f"{element(name, tensor, tensor.numel() - 1)}, the last element, never reaches the result;"
                    f" it does where {name} has the shape {tuple(whole.call.arguments.tensors[name].shape)}"
                )
                code = Code.INPUT_DROPPED if probe.bench.claims.uses_every_element else Code.INPUT_UNUSED
                yield Finding(code, message, argument=name)
                return

    def _end_reaches(self, probe: Probe, name: str) -> bool:
        if (probe, name) not in self._known:
            self._known[probe, name] = _reaches(probe, probe.call.arguments, probe.baseline, name, _LAST)
        return self._known[probe, name]


def ragged(probes: list[Probe]) -> list[Probe]:
    """The calls whose sizes most often leave a partial block."""

    def odd_sizes(probe: Probe) -> int:
        return sum(size % 16 > 0 for name in _inputs(probe) for size in probe.call.arguments.tensors[name].shape)

    return sorted(filter(odd_sizes, probes), key=odd_sizes, reverse=True)[:_MAX_CALLS]


def _form(probe: Probe) -> str:
    return trees.outline(probe.call.arguments.by_name, torch.Tensor.dim)


def _inputs(probe: Probe) -> list[str]:
    """None where indices or a mask choose among them."""
    tensors, outcome = probe.call.arguments.tensors, probe.call.outcome
    if probe.is_random or not outcome.watch.launches or any(each.dtype not in FLOATS for each in tensors.values()):
        return []
    if not all(each.double().isfinite().all() for each in trees.tensors([outcome.output, outcome.inputs]).values()):
        return []
    return [
        name
        for name, tensor in tensors.items()
        if name not in outcome.changed and tensor.is_contiguous() and min(tensor.shape, default=0) > 1
    ]


def _reaches(probe: Probe, arguments: Arguments, usual: Outcome, name: str, position: int) -> bool:
    for marker in _MARKERS:
        marked = arguments.replica()
        marked.tensors[name].detach().view(-1)[position] = marker
        try:
            outcome = probe.run(Variation(is_trial=True), marked)
        except OutOfTime:
            raise
        except Exception:  # it has looked at the value
            return True
        ours, theirs = (
            trees.tensors([each.output, [each.inputs[written] for written in usual.changed]])
            for each in (outcome, usual)
        )
        if not ours or ours.keys() != theirs.keys() or not all(trees.same_bits(ours[k], theirs[k]) for k in ours):
            return True
    return False


def _place_decides(probe: Probe, name: str) -> bool:
    """With every input back to front, the same values reach the result from the other end."""
    flipped = probe.call.arguments.replica()
    for tensor in flipped.tensors.values():
        tensor.detach().copy_(tensor.detach().flip(list(range(tensor.dim()))))
    usual = probe.run(Variation(is_trial=True), flipped.replica())
    return _reaches(probe, flipped, usual, name, 0) and not _reaches(probe, flipped, usual, name, _LAST)
