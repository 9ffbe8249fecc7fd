"""What a block knows while it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from testgen.runtime.machine.machine import Machine
from testgen.runtime.machine.numbers import Array


class Frame:
    machine: Machine  # only inside a `T.Kernel`

    def __init__(
        self, values: dict[int, Any], launch: "Callable[[Any, Frame], None]", progress: Callable[[], None]
    ) -> None:
        self.values = values  # by slot: numbers, addresses of tensors, and on-chip memory
        self.launch, self.progress = launch, progress
        # Inside a `T.Parallel`, each loop variable is an array along an axis of its own, and a turn is a lane.
        self.lanes: tuple[Array, ...] = ()
        self.shape: tuple[int, ...] = ()
        self.mask: Array | None = None  # the lanes that take the current branch; None for all

    @contextmanager
    def only(self, condition: Array) -> Iterator[bool]:
        """Narrow the lanes, and say whether any are left."""
        outer = self.mask
        narrowed = both(outer, condition)
        if not condition.all():
            self.mask = narrowed
        try:
            yield bool(narrowed.any())
        finally:
            self.mask = outer


Compute = Callable[[Frame], Array]
Step = Callable[[Frame], object]


def both(mask: Array | None, other: Array | None) -> Array:
    if mask is None:
        return other
    return mask if other is None else mask & other
