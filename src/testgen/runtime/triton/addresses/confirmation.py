"""Runs one program in the emulator, on sparse memory, to see that it does what was worked out for it."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from testgen.runtime.machine.accesses import MemoryAccess
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.machine import Machine, MachineSettings
from testgen.runtime.machine.memory import CheckedMemory
from testgen.runtime.machine.numbers import Array
from testgen.runtime.machine.regions import Region, Span, View
from testgen.runtime.machine.size_faults import Confirmation
from testgen.runtime.machine.state import LaunchState
from testgen.runtime.machine.watcher import Watcher
from testgen.runtime.triton.addresses.accesses import Evidence, PointerArgument
from testgen.runtime.triton.emulator.ir import Operation
from testgen.runtime.triton.emulator.translator import TranslatedKernel
from testgen.runtime.triton.emulator.writer import PythonWriter
from testgen.runtime.watch.sparse_memory import progression_of
from testgen.runtime.watch.tensors import buffer_of, view_of

_MOST_ACCESSES = 2000
_MOST_TRIPS = 20_000
_MOST_PAGES = 12_000  # of 4 KiB
_END_TRIPS = 2


class _Ended(Exception):
    def __init__(self, confirmation: Confirmation) -> None:
        self.confirmation = confirmation


class _PageCounter(Watcher):
    """A page that is touched takes real memory."""

    def __init__(self) -> None:
        self._accesses = 0
        self._pages: set[int] = set()

    def on_load(self, state: LaunchState, access: MemoryAccess) -> None:
        self._accesses += 1
        self._pages.update(np.unique((access.buffer.start + access.index * access.kind.size) >> 12).tolist())
        if self._accesses > _MOST_ACCESSES or len(self._pages) > _MOST_PAGES:
            raise _Ended(Confirmation.NOT_REACHED)

    def on_store(self, state: LaunchState, access: MemoryAccess, values: Array) -> None:
        self.on_load(state, access)

    on_atomic = on_load


class _CheckingWriter(PythonWriter):
    """Ends the program at the evidence. Of a loop whose addresses need no earlier trip, it runs only the ends."""

    def __init__(self, kernel: TranslatedKernel, evidence: Evidence, plain_loops: Collection[Operation]) -> None:
        super().__init__(kernel.functions, kernel.readings, may_wait=False)
        self._evidence, self._plain_loops = evidence, plain_loops
        self._steps = 0

    def _read(self, op: Operation) -> None:
        if op is self._evidence.op:
            self._emit(f"{self._global(self._look)}({self._list(op.operands)})")
        elif op.name in ("scf.yield", "scf.condition"):
            self._emit(f"{self._global(self._step)}()")

    def _look(self, *operands: Any) -> None:
        if all(np.all(operands[place] == value) for place, value in self._evidence.operands.items()):
            raise _Ended(Confirmation.SHOWN)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_TRIPS:
            raise _Ended(Confirmation.NOT_REACHED)

    def _counter(self, op: Operation) -> Any:
        def ends(start: Array, stop: Array, step: Array) -> Iterable[Array]:
            trips = range(int(start), int(stop), int(step)) if step > 0 else range(0)
            return map(start.dtype.type, [*trips[:_END_TRIPS], *trips[_END_TRIPS:][-_END_TRIPS:]])

        return ends if op in self._plain_loops else super()._counter(op)


def confirm(
    kernel: TranslatedKernel,
    grid: tuple[int, int, int],
    values: Sequence[object],
    given: dict[int, PointerArgument],
    evidence: Evidence,
    plain_loops: Collection[Operation],
) -> Confirmation:
    buffers = {each.start: buffer_of(each.tensor.untyped_storage()) for each in given.values()}
    progressions = {each.start: progression_of(each.tensor) for each in given.values() if not each.is_written}
    state, watchers = LaunchState("", grid, set()), [_PageCounter()]
    regions = [_region(each) for each in given.values()]
    memory = CheckedMemory(
        state, regions, buffers, lambda address: None, watchers, checks_alignment=False, in_place=True
    )
    memory.originals = dict(buffers)  # or each would be copied before it is written

    def supply(access: MemoryAccess, loaded: Array) -> None:
        if progression := progressions.get(access.buffer.start):
            loaded[...] = progression.at(access.index)

    memory.amend_load = supply
    machine = Machine(state, memory, watchers, MachineSettings(quiet=True))
    machine.program_id = tuple(map(np.int32, evidence.program))
    try:
        with np.errstate(all="ignore"):
            _CheckingWriter(kernel, evidence, plain_loops).kernel(kernel.entry)(machine, *values)()
    except _Ended as ended:
        return ended.confirmation
    except KernelStop:  # an assertion about the data, say
        return Confirmation.NOT_REACHED
    return Confirmation.REFUTED if evidence.is_sure else Confirmation.NOT_REACHED


def _region(given: PointerArgument) -> Region:
    whole = Span([View(0, (given.end - given.start,), (1,), 1)])
    return Region(given.name, None, given.start, view_of(given.tensor), whole, whole)
