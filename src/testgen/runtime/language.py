"""What the backend and a kernel language ask of each other."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch

from testgen.model.findings import Finding
from testgen.runtime.backend import Compilation
from testgen.runtime.watch.observation import Observation


class Host(Protocol):
    """What a language needs from the backend."""

    device: str
    native: bool  # the device is really there
    gaps: list[str]
    emulated: bool  # a language sets it when it runs a kernel on the CPU

    def count_program(self) -> None:
        """The emulator has got further."""

    def synchronise(self) -> None:
        """Wait for the real device, unless it is capturing."""

    @property
    def capturing(self) -> bool:
        """Whether the real device is recording launches into a graph, and not running them."""

    def out_of_reach(self, tensors: Sequence[tuple[str, torch.Tensor]]) -> str | None:
        """Which of a launch's named tensors the absent device would refuse for being on the host, if any."""

    @property
    def watching(self) -> Observation | None:
        """The innermost watch."""


class Language(Protocol):
    def versions(self) -> dict[str, str]: ...

    def diagnose(self, error: BaseException) -> Finding | None: ...

    def compile_for(self, target: str, keep: Path | None) -> Compilation: ...
