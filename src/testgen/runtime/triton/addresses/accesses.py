"""Holds the accesses of followed programs to their tensors, and notes each wrapped value that matters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from testgen.model.findings import Code
from testgen.model.location import Location
from testgen.runtime.machine.numbers import Array, format_of, full
from testgen.runtime.machine.regions import address_of, number_of
from testgen.runtime.machine.size_faults import SizeFault
from testgen.runtime.triton.addresses.integers import Tracked, Wrap, first_wrap, wide
from testgen.runtime.triton.addresses.outline import KernelOutline
from testgen.runtime.triton.emulator import descriptors
from testgen.runtime.triton.emulator.ir import Operation
from testgen.runtime.watch.sparse_memory import integers_at

# By operation: what it does, and how many operands with data lie between its pointers and its mask or offsets.
ACCESSES = {
    **dict.fromkeys(("tt.load", "tt.atomic_load", "tt.descriptor_load"), ("load", 0)),
    **dict.fromkeys(("tt.store", "tt.atomic_store", "tt.descriptor_store"), ("store", 1)),
    **dict.fromkeys(("tt.atomic_rmw", "tt.descriptor_reduce"), ("atomic", 1)),
    "tt.atomic_cas": ("atomic", 2),
}
_STRAYS = {"load": Code.OUT_OF_BOUNDS_READ, "store": Code.OUT_OF_BOUNDS_WRITE, "atomic": Code.OUT_OF_BOUNDS_ATOMIC}
_EVERY_LANE = Tracked(np.True_)


@dataclass(frozen=True)
class PointerArgument:
    name: str
    tensor: torch.Tensor
    start: int  # of its storage
    end: int
    is_written: bool  # by this launch, so what it holds isn't known


@dataclass(frozen=True)
class Evidence:
    """What a real run of one program must show."""

    program: tuple[int, int, int]
    op: Operation
    operands: dict[int, Array]  # by position
    is_sure: bool  # that the program gets there


class AccessChecker:
    def __init__(self, kernel: str, grid: Sequence[int], outline: KernelOutline, given: dict[int, PointerArgument]):
        self.faults: dict[object, tuple[SizeFault, Evidence]] = {}  # by their sites
        self.unknown: set[Location | None] = set()  # the accesses whose addresses aren't known
        self.absorbed: tuple[tuple[int, int, int], float] | None = None  # a program whose wrap did no harm; how far
        self.program = (0, 0, 0)
        self.doubts = 0  # how many conditions around this place depend on unknown data
        self.has_written = False  # the program, or it may have
        self.has_erred = False  # so the real program may have gone another way
        self._kernel, self._outline, self._given = kernel, outline, given
        self._is_flat = tuple(grid[1:]) == (1, 1)

    def enter(self, program: tuple[int, int, int]) -> None:
        self.program, self.doubts, self.has_erred, self.has_written = program, 0, False, False

    def decision(self, op: Operation, values: Sequence[Tracked], what: str) -> None:
        """The operation's first operands decide where the program goes."""
        if wrong := [value for value in values if value.differs]:
            self._overflow(op, dict(enumerate(values)), wrong[0].wrap, what, is_sure=True)

    def access(self, op: Operation, operands: Sequence[Tracked | None]) -> Tracked | None:
        """Returns what a load of integers gives, if that is known."""
        action, data = ACCESSES[op.name]
        is_block = op.name.startswith("tt.descriptor") or descriptors.is_block_access(op)
        shape = op.operands[1].type.shape if data else op.type.shape
        places = [0, *range(1 + data, len(operands) if is_block else min(2 + data, len(operands)))]
        known = {place: value for place in places if (value := operands[place])}
        if 0 not in known or (is_block and len(known) < len(places)):
            self.unknown.add(op.location)
            self.has_written |= bool(data)
            return None
        if is_block:
            pointers, mask = _of_block(op, shape, list(known.values()))
        else:
            pointers, mask = known[0], known.get(1 + data, _EVERY_LANE)
        is_sure = len(known) == len(places) and not mask.is_bound
        active = _active(pointers.meant, mask.meant, shape)
        self.has_written |= bool(data and active.size)
        if mask.differs:
            self._overflow(op, known, mask.wrap, f"the mask of the {action}", is_sure=is_sure)
        elif pointers.ideal is not None and np.any(active != _active(pointers.actual, mask.meant, shape)):
            if is_sure or not self._stray(op, active):
                self._overflow(op, known, pointers.wrap, f"the address of the {action}", is_sure=is_sure)
        elif is_sure and not self.doubts and (stray := self._stray(op, active)):
            self._strayed(op, known, pointers.wrap, stray)
            return None
        elif pointers.wrap and pointers.ideal is None:
            self.absorbed = self.program, pointers.wrap.excess
        is_plain = action == "load" and is_sure and op.type.element.startswith("i") and not op.flag("isVolatile")
        return self._loaded(op, active, mask.meant, operands[2:] if not is_block else ()) if is_plain else None

    def _stray(self, op: Operation, active: Array) -> str | None:
        """In words, the furthest lane outside its tensor's storage."""
        for pointer in (int(active.max()), int(active.min())) if active.size else ():
            given = self._given.get(number_of(pointer))
            if given and not given.start <= address_of(pointer) < given.end:
                element = (address_of(pointer) - given.tensor.data_ptr()) // given.tensor.element_size()
                return f"element {element} of {given.name}, which has {given.tensor.numel()}"
        return None

    def _loaded(self, op: Operation, active: Array, mask: Array, other: Sequence[Tracked | None]) -> Tracked | None:
        kind, shape = format_of(op.type.element), op.type.shape
        values = np.zeros(shape, kind.held)
        if other and not np.all(mask):
            if other[0] is None:
                return None
            values[...] = other[0].actual
        if active.size:
            given = self._given.get(number_of(int(active.min())))
            if given is None or given.is_written or address_of(int(active.min())) < given.start:
                return None
            index = (active - (active.min() - address_of(active.min())) - given.start) // kind.size
            if index.max() >= (given.end - given.start) // kind.size:
                return None
            if (found := integers_at(given.tensor, index, kind.stored)) is None:
                return None
            values[full(mask, shape)] = kind.decode(found)
        return Tracked(values[()])

    def _strayed(self, op: Operation, operands: dict[int, Tracked], wrap: Wrap | None, stray: str) -> None:
        action = ACCESSES[op.name][0]
        if wrap:
            self._overflow(op, operands, wrap, f"the address of the {action}", is_sure=True)
        else:
            deed = f"{self._program} {'reads' if action == 'load' else 'writes'} {stray}"
            self._note(SizeFault(_STRAYS[action], self._kernel, op.location, deed), op, operands, is_sure=True)

    def _overflow(
        self, op: Operation, operands: dict[int, Tracked], wrap: Wrap | None, what: str, *, is_sure: bool
    ) -> None:
        assert wrap, "only a wrap makes the two forms of a value differ"
        value = f"{wrap.expression} is {wrap.exact}, which" if wrap.expression else str(wrap.exact)
        place = f" at {op.location}" if op.location and op.location != wrap.op.location else ""
        deed = f"in {self._program}, {value} wraps to {wrap.wrapped} in 32 bits, and reaches {what}{place}"
        fault = SizeFault(Code.OFFSET_OVERFLOW, self._kernel, wrap.op.location, deed, wrap.excess)
        if fault.site not in self.faults:
            fault = replace(fault, advice=self._outline.mend(wrap))
        self._note(fault, op, operands, is_sure=is_sure)

    def _note(self, fault: SizeFault, op: Operation, operands: dict[int, Tracked], *, is_sure: bool) -> None:
        is_sure = is_sure and not self.doubts and not self.has_erred
        actual = {place: value.actual for place, value in operands.items() if not value.is_bound}
        self.faults.setdefault(fault.site, (fault, Evidence(self.program, op, actual, is_sure)))
        self.has_erred = True

    @property
    def _program(self) -> str:
        return f"program {self.program[0] if self._is_flat else self.program}"


def _active(pointers: Array, mask: Array, shape: tuple[int, ...]) -> Array:
    if np.all(mask):
        return full(pointers, shape).reshape(-1)
    return full(pointers, shape)[full(mask, shape)]


def _of_block(op: Operation, shape: tuple[int, ...], values: list[Tracked]) -> tuple[Tracked, Tracked]:
    """The pointers and the mask of an access through a block pointer or a descriptor."""
    lanes = descriptors.block_lanes(op, shape)
    actual = lanes(*(value.actual for value in values))
    ideal = lanes(*map(wide, values)) if any(value.ideal is not None for value in values) else (None, None)
    wrap = first_wrap(values)
    return Tracked(actual[0], ideal[0], wrap), Tracked(actual[1], ideal[1], wrap)
