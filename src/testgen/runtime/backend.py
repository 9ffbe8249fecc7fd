"""What the worker needs from a device, real or emulated."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from testgen.model.findings import Finding
from testgen.model.launch import Launch
from testgen.model.location import Location
from testgen.model.shortcuts import Shortcut
from testgen.runtime.machine.gauges import Gauges, Marks
from testgen.runtime.machine.poison import HARMLESS

UNWRAPPED = "_testgen_unwrapped"  # set on a kernel that a test calls itself, with no wrapper to choose its outputs


@dataclass(frozen=True)
class Variation:
    """Choices that hardware is free to make. A correct operator gives the same result under all of them."""

    config: int = 0  # which autotune config, modulo each autotuner's count
    reverse_programs: bool = False  # only an emulator can honour this
    poison: int = 0  # what undefined memory holds, below POISONS
    lanes: int = HARMLESS  # the same for masked-off lanes with no `other`. GPUs leave zeros there, but needn't
    loads: frozenset[Location | None] | None = None  # those whose lanes are varied, if not all
    traced: bool = False  # keep a copy of what each launch starts from, for `explain_undefined`
    measured: bool = False  # note which of the kernels' targets are reached
    wide: bool = False  # every float is held as float64, as the inputs' already are; only under emulation
    doubled: tuple[str, str] | None = None  # a kernel, and the constexpr that it is to get twice as large
    disturbance: int = 0  # unless 0, seeds what is put in place of all that the kernels store
    scrambles: bool = False  # with a disturbance: the kernels get noise in place of their floats
    working: frozenset[int] = frozenset()  # with one: the launches, by number, that only seem to copy
    is_trial: bool = False  # the call isn't one of the test's, so its launches aren't kept to be compiled


@dataclass(frozen=True)
class Arithmetic:
    """What the kernels of a call do to their floats, as read while widening them."""

    epsilon: float = 0.0  # of the narrowest float of 16 bits or more
    rounds: bool = False  # to whole numbers or to 8 bits
    holds_constant: bool = False  # `x - x`, which is how a kernel spells `x - x.detach()`
    half_sums: tuple[Location | None, ...] = ()

    def __or__(self, other: "Arithmetic") -> "Arithmetic":
        return Arithmetic(
            max(self.epsilon, other.epsilon),
            self.rounds or other.rounds,
            self.holds_constant or other.holds_constant,
            tuple(dict.fromkeys([*self.half_sums, *other.half_sums])),
        )


class Watch(Protocol):
    """What was seen while one operator call ran. Complete once its `with` block has ended."""

    launches: list[Launch]
    findings: list[Finding]  # faults that need no second run, one for each code and line
    masked_loads: dict[Location | None, Finding]  # those that left lanes undefined, with what to say if that matters
    marks: dict[Gauges, Marks]  # of each kernel that was emulated, if the variation is `measured`
    config_count: int  # the most configs that any autotuner had to choose from; 1 without one
    tf32: bool  # a matrix product took float32 operands at TF32 precision
    shortcuts: set[Shortcut]  # that its kernels took on a real device
    overflowed: bool  # some operation of an emulated kernel did, whether or not that mattered
    arithmetic: Arithmetic  # only of a wide call
    failed_launch: Finding | None  # the first that raised, whether or not the operator caught that

    @property
    def reached_device(self) -> bool:
        """False if the device is really there, and no tensor of the call was on it."""

    def fallback(self, outputs: list[torch.Tensor], *, returns: bool) -> Finding | None:
        """Whether a real device left the work to the CPU. `outputs` are the tensors returned or written."""

    def explain_undefined(self, outputs: Mapping[str, torch.Tensor]) -> list[Finding]:
        """Say where poison got into these outputs. Asked only once they are known to change with the poison.

        Only a traced watch can name the kernel's line.
        """


@dataclass(frozen=True)
class Compilation:
    launches: int  # distinct launches compiled
    findings: tuple[Finding, ...]
    gaps: tuple[str, ...] = ()


class Backend(Protocol):
    device: str
    native: bool  # the device is really there
    required: bool  # and the operator must do its work on it
    gaps: list[str]  # what can't be watched here, as it comes to light
    emulated: bool  # kernels ran, or will run, on the CPU: so also once a real device's run met CPU tensors
    programs_run: int  # grows as the emulator finishes programs: tells a slow call from a hung one

    def versions(self) -> dict[str, str]:
        """Of torch and the kernel compiler."""

    def watch(self, inputs: Mapping[str, torch.Tensor], variation: Variation) -> AbstractContextManager[Watch]:
        """Observe the launches and allocations in the block, and synchronise at its end.

        Watches nest, and the innermost one sees each event. `inputs` lets findings use the entrypoint's names.
        """

    def diagnose(self, error: BaseException) -> Finding | None:
        """Explain an exception that came from a kernel, its compiler or the emulator; None for any other."""

    def compile_for(self, target: str, keep: Path | None) -> Compilation:
        """Compile every distinct launch watched since the last call, and write the assembly into `keep` if given."""
