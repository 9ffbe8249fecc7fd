"""One launch, which can be run again from the memory that it started with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from testgen.model.findings import Code, Finding
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.machine import Machine, Settings
from testgen.runtime.machine.regions import Buffer, Region
from testgen.runtime.triton.emulator.translator import Kernel


@dataclass
class Execution:
    name: str
    kernel: Kernel
    grid: tuple[int, int, int]
    arguments: Sequence[object]
    regions: Mapping[int, Region]  # by the argument's position
    settings: Settings
    initial: dict[int, Buffer] = field(default_factory=dict)

    def start(self, buffers: dict[int, Buffer], find: Callable[[int], Buffer | None], *, keep: bool) -> Machine:
        """Prepare a machine on live memory; `keep` copies each buffer first, so that `replay` can be used."""

        def remember(buffer: Buffer) -> None:
            buffers[buffer.start] = buffer
            if keep:
                self.initial[buffer.start] = buffer.copy()

        def find_buffer(address: int) -> Buffer | None:
            buffer = _holding(buffers, address)
            if buffer is None and (buffer := find(address)):
                remember(buffer)
            return buffer

        for buffer in list(buffers.values()):
            remember(buffer)
        return self._machine(buffers, find_buffer, self.settings)

    def replay(self, settings: Settings, changed: Mapping[int, Buffer] | None = None) -> Machine | None:
        """Run on copies of the initial memory, some of them replaced. None if the kernel stops."""
        buffers = {start: buffer.copy() for start, buffer in {**self.initial, **(changed or {})}.items()}
        machine = self._machine(buffers, lambda address: _holding(buffers, address), replace(settings, quiet=True))
        try:
            self.finish(machine)
        except KernelStop:
            return None
        return machine

    def finish(self, machine: Machine) -> None:
        with np.errstate(all="ignore"):
            machine.run(self.kernel.bind(machine, *self.arguments))

    def confirmed(self, machine: Machine) -> list[Finding]:
        """The machine's findings, less the reads of another program's data that no result depends on."""
        findings = list(machine.findings.values())
        if any(finding.code is Code.READ_RACE for finding in findings):
            # The opposite order swaps every pair of programs: a read that came first now comes second.
            other = self.replay(replace(self.settings, reverse=not self.settings.reverse, races=False))
            # Buffers that only atomics write are left out, as their sums round differently in any other order.
            if other and not differences(machine, other) & machine.shared:
                return [finding for finding in findings if finding.code is not Code.READ_RACE]
        return findings

    def changed_by_repeating(self, machine: Machine, restored: Collection[str]) -> Region | None:
        """An argument that a second launch would leave different, if only `restored` were put back before it."""
        fresh = {region.start for region in self.regions.values() if region.parameter in restored}
        left = {start: buffer for start, buffer in machine.buffers.items() if start not in fresh}
        again = self.replay(replace(self.settings, races=False), left)
        changed = differences(machine, again) - fresh if again else set()
        return next((region for region in self.regions.values() if region.start in changed), None)

    def _machine(self, buffers: dict[int, Buffer], find: Callable[[int], Buffer | None], settings: Settings) -> Machine:
        machine = Machine(self.name, self.grid, list(self.regions.values()), buffers, find, settings)
        machine.check_alignment = self.kernel.casts_pointers
        if settings.races:
            machine.shared = {region.start for i, region in self.regions.items() if i in self.kernel.stored_to}
        return machine


def differences(one: Machine, other: Machine) -> set[int]:
    """The buffers that two runs of a launch left different."""
    return {
        start for start, buffer in other.buffers.items() if not np.array_equal(buffer.data, one.buffers[start].data)
    }


def _holding(buffers: Mapping[int, Buffer], address: int) -> Buffer | None:
    return next((buffer for buffer in buffers.values() if 0 <= address - buffer.start < len(buffer.data)), None)
