"""What the backend and a kernel language ask of each other."""

from pathlib import Path
from typing import Protocol

from testgen.model.findings import Finding
from testgen.runtime.backend import Compilation
from testgen.runtime.watch.observation import Observation


class Host(Protocol):
    """What a language needs from the backend."""

    device: str
    native: bool  # the device is really there
    emulated: bool  # a language sets it when it runs a kernel on the CPU

    def count_program(self) -> None:
        """The emulator has got further."""

    def synchronise(self) -> None:
        """Wait for the real device."""

    @property
    def watching(self) -> Observation | None:
        """The innermost watch."""


class Language(Protocol):
    def versions(self) -> dict[str, str]: ...

    def diagnose(self, error: BaseException) -> Finding | None: ...

    def compile_for(self, target: str, keep: Path | None) -> Compilation: ...
