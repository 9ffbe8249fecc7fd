"""Stops a call without memory whose wrapper does more work the larger its tensors are."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from testgen.runtime.watch.sparse_memory import Obstacle, Obstructed

_FAR_TOO_LONG = 16  # times; each try costs the whole allowance, so the next is well within it


class Allowance:
    """Steps are torch's operators and launches. A loop with neither in it is stopped by the CPU time that it takes."""

    def __init__(self, steps: int, seconds: float) -> None:
        self.spent = 0
        self._steps, self._seconds = steps, seconds

    def spend(self, steps: int = 1) -> None:
        self.spent += steps
        if self.spent > self._steps:
            raise Obstructed(Obstacle.LENGTH)

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        spent, self.spent = self.spent, -sys.maxsize
        try:
            yield
        finally:
            self.spent = spent

    @contextmanager
    def timed(self) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            raise Obstructed(Obstacle.LENGTH, _FAR_TOO_LONG)

        signal.signal(signal.SIGVTALRM, interrupt)
        signal.setitimer(signal.ITIMER_VIRTUAL, self._seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Around testgen's own work."""
        left, _ = signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, left)
