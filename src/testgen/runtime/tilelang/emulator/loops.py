"""Loops, as they run. Lanes may disagree on how often to go round."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from testgen.model.location import Location
from testgen.runtime.machine.numbers import Array
from testgen.runtime.tilelang.emulator.buffers import Chip
from testgen.runtime.tilelang.emulator.dtypes import unsupported
from testgen.runtime.tilelang.emulator.frame import Compute, Frame, Step

Loop = tuple[int, Compute, Compute]  # the variable's slot, its start, and the number of turns


class Leave(Exception):
    """`break` or `continue`."""

    def __init__(self, frame: Frame, *, for_good: bool, location: Location | None) -> None:
        self.mask = frame.mask
        self.for_good = for_good
        self.refusal = unsupported("leaving a loop in only some turns of a T.Parallel", location)


def _turn(frame: Frame, condition: Array, body: Step) -> bool:
    """Run the body once in the lanes where the condition holds. False if the loop is over."""
    if not condition.ndim:
        return bool(condition) and _goes_on(frame, body)
    with frame.only(condition) as taken:
        return taken and _goes_on(frame, body)


def _goes_on(frame: Frame, body: Step) -> bool:
    try:
        body(frame)
    except Leave as leave:
        if leave.mask is not frame.mask:
            raise leave.refusal from None
        return not leave.for_good
    return True


def serial(loop: Loop, body: Step) -> Step:
    slot, start, extent = loop

    def run(frame: Frame) -> None:
        first = start(frame)
        count = extent(frame)
        for turn in itertools.count():
            frame.values[slot] = first + turn
            if not _turn(frame, count > turn, body):
                return
            frame.progress()

    return run


def repeated(condition: Compute, body: Step) -> Step:
    def run(frame: Frame) -> None:
        going: Array = np.True_
        while True:
            going = going & condition(frame)
            if not _turn(frame, going, body):
                return

    return run


def parallel(loops: Sequence[Loop], body: Step, private: Sequence[int]) -> Step:
    """`private` are the slots of thread-local buffers that the body writes. Each lane gets its own."""

    def run(frame: Frame) -> None:
        shape = tuple(int(extent(frame)) for _, _, extent in loops)
        if min(shape) < 1:
            return
        lanes = []
        for (slot, start, _), steps in zip(loops, np.indices(shape, sparse=True), strict=True):
            first = start(frame)
            frame.values[slot] = first + steps.astype(first.dtype)
            lanes.append(steps if first else frame.values[slot])
        count = math.prod(shape)
        shared = {slot: frame.values[slot] for slot in private}
        for slot, chip in shared.items():
            base = np.arange(count).reshape(shape) * len(chip.data)
            frame.values[slot] = Chip(np.tile(chip.data, count), chip.undefined, _nothing(count * len(chip.data)), base)
        frame.lanes = tuple(lanes)
        frame.shape = shape
        try:
            body(frame)
        except Leave as leave:
            raise leave.refusal from None
        frame.lanes, frame.shape = (), ()
        for slot, chip in shared.items():
            frame.values[slot] = Chip(chip.data, chip.undefined, _nothing(len(chip.data)))

    return run


def _nothing(length: int) -> Array:
    return np.zeros(length, np.bool_)
