"""The state of one launch: its programs, and their checked view of memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.numbers import Array, Format
from testgen.runtime.machine.races import Conflict, Shadow
from testgen.runtime.machine.regions import Buffer, Region, Span, View, address_of, number_of, pointer_to
from testgen.runtime.triton.emulator.ir import Operation

Program = Callable[[], Generator[None, None, object] | None]  # a generator if it may wait for other programs
Access = tuple[Region, Buffer, Array, Array]  # the lanes that are inside the region, and their elements in the buffer

_ALL = slice(None)
_PATIENCE = 20_000  # polls in a row that no write answers
_VERBS = {Code.OUT_OF_BOUNDS_READ: "reads", Code.OUT_OF_BOUNDS_WRITE: "writes", Code.OUT_OF_BOUNDS_ATOMIC: "updates"}


class Tracer(Protocol):
    def __call__(self, op: Operation, region: Region, offsets: Array, *, reads: bool, writes: bool) -> None:
        """Told of each access, with the offsets of its bytes in the region's buffer."""


@dataclass
class Settings:
    """The choices that one run of a launch is made under."""

    reverse: bool = False
    poison: int = 0
    lane_poisons: Mapping[Operation, int] = field(default_factory=dict)  # for single loads, in place of `poison`
    races: bool = False
    tracer: Tracer | None = None
    progress: Callable[[], None] = lambda: None
    quiet: bool = False


class Machine:
    def __init__(
        self,
        kernel: str,
        grid: tuple[int, int, int],
        regions: Sequence[Region],
        buffers: dict[int, Buffer],
        find_buffer: Callable[[int], Buffer | None],
        settings: Settings,
    ) -> None:
        self.kernel, self.grid, self.buffers, self.settings = kernel, grid, buffers, settings
        self.findings: dict[tuple[Code, Location | None], Finding] = {}
        self.undefined_lanes: dict[Operation, Region | None] = {}  # the loads that left some, in order
        self.shared: set[int] = set()  # the buffers to look for races in
        self.check_alignment = False
        self.tf32 = False
        self.writes = 0  # grows when memory may have changed
        self.program_id: tuple[Array, ...] = ()
        self._program = 0
        self._acquired: set[int] = set()
        self._find_buffer = find_buffer
        self._regions = dict(enumerate(regions, 1))
        self._origins = {number: int(pointer_to(region.start, number)) for number, region in self._regions.items()}
        self._shadows: dict[tuple[int, int], Shadow] = {}

    def run(self, program: Program) -> None:
        """Run programs one by one, setting aside those that wait for a later one."""
        waiting: deque[tuple[int, Generator[None, None, object]]] = deque()
        serials = range(1, self.grid[0] * self.grid[1] * self.grid[2] + 1)
        for serial in reversed(serials) if self.settings.reverse else serials:
            self._enter(serial)
            steps = program()
            if steps is not None and next(steps, True) is None:
                waiting.appendleft((serial, steps))
            else:
                self.settings.progress()
        idle = 0
        while waiting:
            (serial, steps), before = waiting.popleft(), self.writes
            self._enter(serial)
            if next(steps, True) is None:
                waiting.append((serial, steps))
                idle = idle + 1 if self.writes == before else 0
            else:
                self.settings.progress()
                idle = 0
            if idle > _PATIENCE + len(waiting):
                steps.throw(KernelStop(Code.NOT_EMULATED, "it waits for a write that no program of the launch makes"))

    def acquire(self) -> None:
        """The program has looked at a lock, flag or counter, so what it does next may be ordered after others."""
        self._acquired.add(self._program)

    def load(self, op: Operation, pointers: Array, kind: Format, *, plain: bool = True) -> Array:
        """The stored form of the elements at a flat array of pointers."""
        values = None
        for region, buffer, lanes, index in self.resolve(op, pointers, kind, Code.OUT_OF_BOUNDS_READ):
            if plain and (shadow := self._shadow(buffer, kind)) and (conflict := shadow.read(self._program, index)):
                self._race(op, region, kind, conflict, "reads", "writes")
            if lanes is _ALL:
                return buffer.typed(kind.stored)[index]
            values = np.zeros(len(pointers), kind.stored) if values is None else values
            values[lanes] = buffer.typed(kind.stored)[index]
        # A stray read is a finding already. Zero keeps it from being reported again as a use of poison.
        return np.zeros(len(pointers), kind.stored) if values is None else values

    def store(self, op: Operation, pointers: Array, values: Array, kind: Format, *, plain: bool = True) -> None:
        self.writes += 1
        for region, buffer, lanes, index in self.resolve(op, pointers, kind, Code.OUT_OF_BOUNDS_WRITE):
            memory, new = buffer.typed(kind.stored), values[lanes]
            shadow = self._shadow(buffer, kind) if plain else None
            if shadow and (conflict := shadow.write(self._program, index, memory[index], new, kind)):
                other = "writes with another value" if conflict.both_write else "reads"
                self._race(op, region, kind, conflict, "writes", other)
            memory[index] = new

    def resolve(self, op: Operation, pointers: Array, kind: Format, fault: Code) -> list[Access]:
        """Sort lanes by region, and report and drop those that are outside theirs."""
        if not len(pointers):
            return []
        low, high = (int(pointers[0]),) * 2 if len(pointers) == 1 else (int(pointers.min()), int(pointers.max()))
        number = number_of(low)
        if (region := self._regions.get(number)) and not self.check_alignment and not self.settings.tracer:
            span, origin = (
                region.readable if fault is Code.OUT_OF_BOUNDS_READ else region.writable,
                self._origins[number],
            )
            if span.covered is None and low - origin >= span.low and high - origin + kind.size <= span.high:
                return [(region, self.buffers[region.start], _ALL, pointers - origin >> kind.size.bit_length() - 1)]
        accesses = []
        for region, lanes in self._by_region(op, pointers, fault):
            offsets = address_of(pointers[lanes]) - region.start
            inside = (region.readable if fault is Code.OUT_OF_BOUNDS_READ else region.writable).holds(
                offsets, kind.size
            )
            if not inside.all():
                self._stray(op, fault, region, offsets[~inside])
                lanes, offsets = lanes[inside], offsets[inside]
            if self.check_alignment and (offsets % kind.size).any():
                message = f"{region.label} is accessed at an address that is no multiple of {kind.size} bytes"
                raise KernelStop(Code.KERNEL_ERROR, message, op.location)
            if self.settings.tracer:
                reads, writes = fault is not Code.OUT_OF_BOUNDS_WRITE, fault is not Code.OUT_OF_BOUNDS_READ
                self.settings.tracer(op, region, offsets[:, None] + np.arange(kind.size), reads=reads, writes=writes)
            accesses.append((region, self.buffers[region.start], lanes, offsets // kind.size))
        return accesses

    def region_of(self, pointers: Array) -> Region | None:
        return self._regions.get(number_of(int(pointers.flat[0])))

    def describe_program(self, serial: int | None = None) -> str:
        coordinates = self._coordinates(serial or self._program)
        return f"program {coordinates[0] if self.grid[1:] == (1, 1) else coordinates}"

    def _coordinates(self, serial: int) -> tuple[int, int, int]:
        rest, x = divmod(serial - 1, self.grid[0])
        return x, rest % self.grid[1], rest // self.grid[1]

    def _enter(self, serial: int) -> None:
        self._program = serial
        self.program_id = tuple(map(np.int32, self._coordinates(serial)))

    def _by_region(self, op: Operation, pointers: Array, fault: Code) -> Iterator[tuple[Region, Array]]:
        numbers = number_of(pointers)
        for number in np.unique(numbers).tolist():
            lanes = np.flatnonzero(numbers == number)
            if number in self._regions:
                yield self._regions[number], lanes
            elif number == 0:
                yield from self._by_address(op, pointers, lanes, fault)
            else:
                self._report(fault, op, f"{_VERBS[fault]} an address far outside every tensor", None)

    def _by_address(self, op: Operation, pointers: Array, lanes: Array, fault: Code) -> Iterator[tuple[Region, Array]]:
        lanes = lanes[np.argsort(pointers[lanes], kind="stable")]
        while len(lanes):
            address = int(pointers[lanes[0]])
            buffer = self._find_buffer(address)
            if buffer is None:
                self._report(fault, op, f"{_VERBS[fault]} an address, made from an integer, that is in no tensor", None)
                lanes = lanes[pointers[lanes] >= (address | 15) + 1]  # tensors start at multiples of 16
                continue
            view = View(0, (len(buffer.data),), (1,), 1)
            inside = pointers[lanes] < buffer.start + len(buffer.data)
            if self.settings.races:
                self.shared.add(buffer.start)
            yield Region("a tensor given by address", None, buffer.start, view, *[Span([view])] * 2), lanes[inside]
            lanes = lanes[~inside]

    def _shadow(self, buffer: Buffer, kind: Format) -> Shadow | None:
        if buffer.start not in self.shared or self._program in self._acquired:
            return None
        key = buffer.start, kind.size
        if key not in self._shadows:
            self._shadows[key] = Shadow(len(buffer.data) // kind.size)
        return self._shadows[key]

    def _race(self, op: Operation, region: Region, kind: Format, conflict: Conflict, verb: str, other: str) -> None:
        who = self.describe_program(conflict.other) if conflict.other > 0 else "another program"
        message = f"{verb} offset {region.element(conflict.element * kind.size)} of {region.label}, which {who} {other}"
        self._report(Code.WRITE_RACE if conflict.both_write else Code.READ_RACE, op, message, region)

    def _stray(self, op: Operation, fault: Code, region: Region, offsets: Array) -> None:
        if (fault, op.location) in self.findings:
            return
        view, count = region.view, len(np.unique(offsets))
        layout = f"shape {list(view.shape)}" + (
            "" if view.dense and 0 not in view.strides else f" and strides {list(view.strides)}"
        )
        message = (
            f"{_VERBS[fault]} {count} element{'s' * (count > 1)} outside {region.label}, which has {layout}, "
            f"first at offset {region.element(int(offsets[0]))}"
        )
        self._report(fault, op, message, region)

    def _report(self, code: Code, op: Operation, message: str, region: Region | None) -> None:
        if (code, op.location) not in self.findings:
            message = f"{self.kernel}: {self.describe_program()} {message}"
            argument = region.argument if region else None
            self.findings[code, op.location] = Finding(code, message, where=op.location, argument=argument)
