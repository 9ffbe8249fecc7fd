"""One call of the operator on tensors without memory, and what it showed."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from types import FrameType
from typing import Any

from testgen.model.findings import Code, Finding
from testgen.model.launch import Launch
from testgen.model.location import Location
from testgen.runtime import trees
from testgen.runtime.gpus import GRID_LIMITS
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.size_faults import Confirmation, SizeFault
from testgen.runtime.watch.allowance import Allowance
from testgen.runtime.watch.dry_launch import DryLaunch
from testgen.runtime.watch.lineage import Descent, Lineage
from testgen.runtime.watch.sparse_memory import Obstacle, SparseMemory, describe

MOST_LANES = 1 << 20  # in one of Triton's blocks
_STEPS_OF_A_LAUNCH = 10


class Depth(Enum):
    LAUNCHES = auto()  # compiling takes far longer than all the rest, so a kernel that is known isn't compiled
    BLOCKS = auto()  # unless its blocks seem too large, or it is named
    ADDRESSES = auto()


@dataclass(frozen=True)
class Question:
    depth: Depth = Depth.LAUNCHES
    kernel: str | None = None  # the only one to go so deep in
    confirms: object = None  # the site of a fault
    config: int = 0
    traces: str | None = None  # the file whose path is noted
    follows_result: bool = False  # back to the kernels, or to torch
    of_reference: bool = False  # in the operator's place


@dataclass
class DryCall:
    sizes: dict[str, int]
    config: int
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of its inputs
    launches: list[Launch] = field(default_factory=list)
    faults: dict[object, tuple[SizeFault, int]] = field(default_factory=dict)  # by site; with the bytes needed so far
    peak: int = 0  # bytes
    largest: int = 0  # elements in a tensor
    lanes: int = 0  # in the largest block, by estimate
    length: int = 0  # of its known kernels together
    steps: int = 0
    config_count: int = 1
    obstacle: Obstacle | None = None
    where: Location | None = None  # of the obstacle
    excess: float = 0.0
    error: Finding | None = None
    unfollowed: set[Location | None] = field(default_factory=set)
    confirmation: Confirmation | None = None
    path: set[object] = field(default_factory=set)
    extents: set[int] = field(default_factory=set)  # the lengths and strides of the tensors that its kernels get
    shares: dict[str, float] = field(default_factory=dict)  # by kernel: how much of its output it can write
    descent: Descent | None = None  # of its result

    @property
    def unlaunched(self) -> list[SizeFault]:
        """The faults at which a real call would raise."""
        return [fault for fault, _ in self.faults.values() if fault.code in (Code.GRID_LIMIT, Code.BLOCK_TOO_LARGE)]


@dataclass(frozen=True)
class KnownKernel:
    """As it was last compiled."""

    constants: dict[str, int]
    shapes: frozenset[tuple[int, ...]]
    written: frozenset[str]
    length: int

    def lanes(self, launch: Launch) -> int:
        """A constant that was a block's length, and is still a power of two, is taken to be one still."""
        lengths: dict[int, int] = {}
        for name, value in constants_of(launch).items():
            if (old := self.constants.get(name)) and value.bit_count() == 1:
                lengths[old] = max(value, lengths.get(old, 0)) if old > 1 else 1
        return max((math.prod(lengths.get(n, n) for n in shape) for shape in self.shapes), default=1)


def constants_of(launch: Launch) -> dict[str, int]:
    """Those that the kernel is compiled anew for, as opposed to `num_warps` and the like."""
    return {name: n for name, n in launch.config.items() if type(n) is int and not name.startswith("num_")}


@dataclass
class LaunchTaker:
    """Stands where a call's launches would be run."""

    call: DryCall
    question: Question
    kernels: dict[object, KnownKernel]
    memory: SparseMemory
    allowance: Allowance
    limits_grid: bool
    lineage: Lineage | None = None
    _writers: dict[int, tuple[str, Location | None]] = field(default_factory=dict)  # the last, by storage

    def __call__(self, launch: DryLaunch) -> None:
        self.allowance.spend(_STEPS_OF_A_LAUNCH)
        with self.allowance.paused():
            self.call.launches.append(launch.record)
            if self.limits_grid:
                self._check_grid(launch)
            capacity = self._look_into(launch)
            known = self.kernels.get(launch.function)
            given = [tensor for tensors in launch.tensors.values() for tensor in tensors]
            written = [
                tensor for name in (known.written if known else launch.tensors) for tensor in launch.tensors[name]
            ]
            for tensor in written:
                describe(tensor, None)
                if (storage := tensor.untyped_storage()) in self.memory.blanks:
                    self.memory.blanks[storage] += capacity
                    self._writers[id(storage)] = launch.record.kernel, launch.where
            self.call.extents.update(n for tensor in given for n in (*tensor.shape, *tensor.stride(), tensor.numel()))
            kernel, largest = launch.record.kernel, max((tensor.nbytes for tensor in written), default=0)
            self.call.shares[kernel] = self.call.shares.get(kernel, 0) + (capacity / largest if largest else math.inf)
            if self.lineage:
                self.lineage.note_stores(given, written)

    def check_output(self, result: object) -> None:
        """A capped grid or block leaves more unwritten than any choice of addresses could make up for."""
        if self.lineage:
            self.call.descent = self.lineage.descent_of_all(trees.tensors(result).values())
        for tensor in trees.tensors(result).values():
            storage = tensor.untyped_storage()
            capacity = self.memory.blanks.get(storage, 0)
            if tensor.is_contiguous() and 0 < capacity < tensor.nbytes:
                kernel, where = self._writers[id(storage)]
                most = int(capacity) // tensor.element_size()
                deed = f"its programs can write at most {most} of the {tensor.numel()} elements of an output"
                advice = "Loop over what the capped grid or block leaves out, or assert against this size."
                self._note(SizeFault(Code.OUTPUT_UNWRITTEN, kernel, where, deed, tensor.nbytes / capacity, advice))

    def _check_grid(self, launch: DryLaunch) -> None:
        grid = launch.record.grid
        for axis, (length, limit) in enumerate(zip(grid, GRID_LIMITS, strict=False)):
            if length > limit and min(grid) > 0:
                deed = f"the grid {grid} has {length} programs on axis {axis}, where CUDA allows {limit}"
                self._note(
                    SizeFault(Code.GRID_LIMIT, launch.record.kernel, launch.where, deed, length / limit, axis=axis)
                )

    def _look_into(self, launch: DryLaunch) -> float:
        """Returns the most bytes that it can write."""
        call, question, known = self.call, self.question, self.kernels.get(launch.function)
        lanes = known.lanes(launch.record) if known else 0
        call.lanes = max(call.lanes, lanes)
        call.length += known.length if known else 0
        is_asked = question.kernel in (None, launch.record.kernel) and not call.unlaunched
        follows = is_asked and question.depth is Depth.ADDRESSES
        compiles = is_asked and question.depth is Depth.BLOCKS and (question.kernel or lanes > MOST_LANES)
        if known and not follows and not compiles:
            return math.inf
        if fault := launch.compile():
            self._note(fault)
            return math.inf
        written = launch.written | (known.written if known else frozenset())
        self.kernels[launch.function] = known = KnownKernel(
            constants_of(launch.record), launch.block_shapes, written, launch.length
        )
        call.lanes = max(call.lanes, known.lanes(launch.record))
        return self._follow(launch) if follows else math.inf

    def _follow(self, launch: DryLaunch) -> float:
        try:
            faults = launch.follow()
        except KernelStop as stop:  # a descriptor that can't have these strides, say
            self.call.unfollowed.add(stop.location)
            return math.inf
        self.call.unfollowed |= launch.unfollowed
        for fault in faults:
            if fault.site == self.question.confirms and fault.site not in self.call.faults:
                self.call.confirmation = launch.confirm(fault)
            self._note(fault)
        return launch.capacity

    def _note(self, fault: SizeFault) -> None:
        self.call.faults.setdefault(fault.site, (fault, self.memory.peak))


@contextmanager
def tracing(file: str | None, path: set[object]) -> Iterator[None]:
    """Notes the instructions that run in the file, so a conditional expression's two sides differ too."""

    def on_event(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename != file:
            return None
        frame.f_trace_opcodes = True
        path.add((frame.f_code, frame.f_lasti))
        return on_event

    before = sys.gettrace()
    if file:
        sys._getframe().f_trace_opcodes = True  # Python 3.12 traces none unless some frame has asked already
        sys.settrace(on_event)
    try:
        yield
    finally:
        sys.settrace(before)
