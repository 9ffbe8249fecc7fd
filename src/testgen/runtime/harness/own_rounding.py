"""A slight error that is gone when the same code runs in float64 is the algorithm's own rounding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from testgen.model.promises import Tolerance
from testgen.runtime import trees
from testgen.runtime.accuracy.compare import Comparison

_SLIGHT = 8  # times the bound
_CANCELLED = 1e-9  # of the largest value
_IN_SINGLE = Tolerance(ratio=2.0**-14)
_IN_HALF = Tolerance(ratio=2.0**-7)


@dataclass(frozen=True)
class ExactResults:
    """Of a call that was made again in float64."""

    tensors: Sequence[torch.Tensor]  # its outputs and its gradients
    is_single: bool  # its kernels round to nothing narrower than float32


def is_slight(comparison: Comparison) -> bool:
    return not comparison.passed and 1 < (comparison.error_ratio or 0) < _SLIGHT


def tolerance_for(actual: Any, exact: ExactResults, compare: Callable[[Any], Comparison]) -> Tolerance | None:
    """In half precision only terms that cancel to zero are excused, since a sum kept in it is gone in float64 too."""

    def mended(tensor: torch.Tensor) -> torch.Tensor:
        alike = [each.double().cpu() for each in exact.tensors if each.shape == tensor.shape and each.numel()]
        if not alike or not tensor.is_floating_point():
            return tensor
        twin = min(alike, key=lambda each: float((each - tensor.double()).nan_to_num().norm()))
        cancels = twin.abs() <= _CANCELLED * twin.abs().nan_to_num(0, 0).max()
        return torch.where(cancels | exact.is_single, twin.to(tensor.dtype), tensor)

    again = compare(trees.mapped(trees.snapshot(actual), mended))
    if not exact.is_single:
        return _IN_HALF if again.passed else None
    return _IN_SINGLE if again.passed and (again.error_ratio or 0) < 1 / _SLIGHT else None
