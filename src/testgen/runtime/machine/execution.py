"""One launch, which can be run again from the memory that it started with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.machine import Machine, MachineSettings, Program
from testgen.runtime.machine.memory import CheckedMemory, FindBuffer
from testgen.runtime.machine.regions import Buffer, Region
from testgen.runtime.machine.state import LaunchState
from testgen.runtime.machine.watcher import Watcher


@dataclass
class Execution:
    name: str
    grid: tuple[int, int, int]
    bind: Callable[[Machine], Program]  # the kernel with its arguments, for one run
    regions: Sequence[Region]  # a pointer's number counts them from 1
    stored_to: frozenset[int]  # the buffers that a plain store may reach, by their starts
    settings: MachineSettings
    casts_pointers: bool = False  # so an address may be misaligned
    initial: dict[int, Buffer] = field(default_factory=dict)

    def start(
        self, buffers: dict[int, Buffer], find: FindBuffer, watchers: Sequence[Watcher], *, keep: bool
    ) -> Machine:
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
        return self._machine(buffers, find_buffer, watchers, self.settings)

    def replay(
        self,
        settings: MachineSettings,
        changed: Mapping[int, Buffer] | None = None,
        watchers: Sequence[Watcher] = (),
    ) -> Machine | None:
        """Run on copies of the initial memory, some of them replaced. None if the kernel stops."""
        buffers = {start: buffer.copy() for start, buffer in {**self.initial, **(changed or {})}.items()}
        quiet = replace(settings, quiet=True)
        machine = self._machine(buffers, lambda address: _holding(buffers, address), watchers, quiet)
        try:
            self.finish(machine)
        except KernelStop:
            return None
        return machine

    def finish(self, machine: Machine) -> None:
        with np.errstate(all="ignore"):
            machine.run(self.bind(machine))

    def changed_by_repeating(self, machine: Machine, restored: Collection[str]) -> Region | None:
        """An argument that a second launch would leave different, if only `restored` were put back before it."""
        fresh = {region.start for region in self.regions if region.parameter in restored}
        left = {start: buffer for start, buffer in machine.memory.buffers.items() if start not in fresh}
        again = self.replay(self.settings, left)
        changed = differences(machine, again) - fresh if again else set()
        return next((region for region in self.regions if region.start in changed), None)

    def _machine(
        self, buffers: dict[int, Buffer], find: FindBuffer, watchers: Sequence[Watcher], settings: MachineSettings
    ) -> Machine:
        state = LaunchState(self.name, self.grid, set(self.stored_to))
        memory = CheckedMemory(state, self.regions, buffers, find, watchers, checks_alignment=self.casts_pointers)
        return Machine(state, memory, watchers, settings)


def differences(one: Machine, other: Machine) -> set[int]:
    """The buffers that two runs of a launch left different."""
    ours, theirs = one.memory.buffers, other.memory.buffers
    return {start for start in theirs if not np.array_equal(ours[start].data, theirs[start].data)}


def _holding(buffers: Mapping[int, Buffer], address: int) -> Buffer | None:
    return next((buffer for buffer in buffers.values() if 0 <= address - buffer.start < len(buffer.data)), None)
