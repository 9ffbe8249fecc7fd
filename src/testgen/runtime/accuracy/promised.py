"""The accuracy that an operator promises: what it adds to a bound, and whether it leaves anything to check."""

from collections import defaultdict
from typing import Any

import torch

from testgen.model.promises import Accuracy
from testgen.runtime import trees


def allowance(expected: torch.Tensor, accuracy: Accuracy | None) -> torch.Tensor | float:
    """NaN and the infinities get none."""
    if accuracy is None:
        return 0.0
    return torch.where(expected.isfinite(), accuracy.atol + accuracy.rtol * expected.abs(), 0)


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
