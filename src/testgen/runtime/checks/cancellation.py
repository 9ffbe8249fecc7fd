"""A sum whose terms cancel is mostly rounding error, so another order may change it out of all proportion."""

from dataclasses import replace
from typing import Any

import torch

from testgen.runtime import trees
from testgen.runtime.checks.probe import Probe
from testgen.runtime.harness.calls import Outcome

_ROUNDING = 8 * torch.finfo(torch.float32).eps  # of the terms' total size


def difference_beyond_rounding(probe: Probe, outcome: Outcome, expected: Outcome) -> str:
    """Like `Probe.difference`, for runs that may have summed in another order."""
    if not probe.difference(outcome, expected, any_order=True):
        return ""
    floats = [tensor for tensor in probe.call.arguments.tensors.values() if tensor.is_floating_point()]
    total = max((trees.snapshot(tensor).double().abs().nan_to_num(0, 0).sum().item() for tensor in floats), default=0)
    output, inputs = _evened((outcome.output, outcome.inputs), (expected.output, expected.inputs), total)
    return probe.difference(replace(outcome, output=output, inputs=inputs), expected, any_order=True)


def _evened(ours: Any, theirs: Any, total: float) -> Any:
    """Our values, with theirs wherever the two are within the rounding of one element's share of the inputs."""
    others = trees.tensors(theirs)
    twins = {id(tensor): others.get(path) for path, tensor in trees.tensors(ours).items()}

    def even(tensor: torch.Tensor) -> torch.Tensor:
        twin = twins[id(tensor)]
        if twin is None or not tensor.is_floating_point() or (twin.shape, twin.dtype) != (tensor.shape, tensor.dtype):
            return tensor
        close = (tensor.double() - twin.double()).abs() <= _ROUNDING * total / max(tensor.numel(), 1)
        return torch.where(close, twin.double(), tensor.double()).to(tensor.dtype)

    return trees.mapped(ours, even)
