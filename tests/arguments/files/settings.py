import enum
from dataclasses import dataclass
from typing import NamedTuple

import torch


class Mode(enum.Enum):
    ADD = 0
    SUBTRACT = 1


class Affine(NamedTuple):
    weight: torch.Tensor
    bias: torch.Tensor


@dataclass(frozen=True)
class Config:
    affine: Affine
    mode: Mode
    gain: float = 2.0

    @property
    def half_gain(self):
        return self.gain / 2


class Tally:
    def __init__(self, total: torch.Tensor):
        self.total = total
