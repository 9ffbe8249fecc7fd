"""The accuracy that an operator promises: what it adds to a bound, and whether it leaves anything to check."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from testgen.model.promises import Accuracy, Tolerance
from testgen.runtime import trees

_FURTHEST = 0.03  # of the largest expected value, in half precision or TF32
_VANISHING = 0.25


def allowance(expected: torch.Tensor, accuracy: Accuracy | None) -> torch.Tensor | float:
    """NaN and the infinities get none."""
    if accuracy is None:
        return 0.0
    return torch.where(expected.isfinite(), accuracy.atol + accuracy.rtol * expected.abs(), 0)


def is_tolerated(
    actual: torch.Tensor,
    expected: torch.Tensor,
    tolerance: Tolerance,
    fellows: Sequence[torch.Tensor],
    *,
    is_coarse: bool,
) -> bool:
    """Whether a project's own test would accept it. However loose that is, no element may be far off.

    `fellows` are a call's gradients. One that vanishes, as its terms cancel, is judged by the size of the others.
    """
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    error = torch.where(same, 0, (actual - expected).abs().nan_to_num(torch.inf))
    sizes = expected.abs().nan_to_num(0, 0)
    usual = [each.double().abs().nan_to_num(0, 0).square().mean().sqrt().item() for each in fellows if each.numel()]
    floor = _VANISHING * max(usual, default=0)
    peak, spread = max(sizes.max().item(), floor), max(sizes.square().mean().sqrt().item(), floor)
    is_close = bool((error <= tolerance.atol + tolerance.rtol * sizes).all())
    is_close |= error.square().mean().sqrt().item() <= tolerance.ratio * spread
    return is_close and error.max().item() <= (_FURTHEST if is_coarse else _FURTHEST / 10) * peak


class BlindSpots:
    """The outputs that are so small beside the promised accuracy that zeros would pass for them."""

    def __init__(self, accuracy: Accuracy | None) -> None:
        self._accuracy = accuracy
        self.seen: dict[str, dict[str, bool]] = defaultdict(dict)  # by output and case: whether it is one

    def look_at(self, expected: Any, path: str, case_id: str | None) -> None:
        if self._accuracy is None:
            return
        for name, leaf in trees.leaves(trees.snapshot(expected), path):
            tensor = torch.tensor(leaf) if isinstance(leaf, float | complex) else leaf
            if isinstance(tensor, torch.Tensor) and (tensor.is_floating_point() or tensor.is_complex()):
                sizes = (tensor.abs() if tensor.is_complex() else tensor).double().abs().nan_to_num(0, 0)
                if sizes.any():
                    # A hand-written test's cases have no id until they end.
                    case = case_id or f"number {len(self.seen[name]) + 1}"
                    self.seen[name][case] = bool((sizes <= allowance(sizes, self._accuracy)).all())

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(case for cases in self.seen.values() for case, blind in cases.items() if blind))

    @property
    def unchecked_output(self) -> str | None:
        """One that is such a spot in most cases."""
        return next((name for name, cases in self.seen.items() if 2 * sum(cases.values()) > len(cases)), None)
