"""How a case becomes a call, whichever form the problem has."""

import functools
import zlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Protocol

import torch

from testgen.model.case import Case


class CallMaker(Protocol):
    def entrypoint(self, module: ModuleType, constants: Mapping[str, int], case: Case) -> Any:
        """The function, or a new instance of the module."""

    def ready(self, api: Any, case: Case) -> None:
        """Put a module back in its first state."""

    def inputs(self, case: Case) -> Sequence[Any]: ...

    def call(self, api: Any, inputs: Sequence[Any]) -> Any: ...

    def kept_input(self, path: str, inputs: Sequence[Any]) -> str | None:
        """Its name for a message. None if it is there to be written to, even if the reference leaves it alone."""


def named(module: ModuleType, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), module)


def generator_for(seed: int, case: Case) -> torch.Generator:
    return torch.Generator().manual_seed(zlib.crc32(f"{case.id} {seed}".encode()))
