"""Keeps the front end from unrolling a loop whose length has been grown far beyond any that it was meant for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import triton.language as tl

from testgen.runtime.triton.hooks import replace
from testgen.runtime.watch.sparse_memory import Obstacle, Obstructed

_MOST_TRIPS = 64


@contextmanager
def limited() -> Iterator[None]:
    def initialise(loop: Any, *args: Any, **kwargs: Any) -> None:
        stock(loop, *args, **kwargs)
        trips = len(range(int(loop.start.value), int(loop.end.value), int(loop.step.value)))
        if trips > _MOST_TRIPS:
            raise Obstructed(Obstacle.LENGTH, trips / _MOST_TRIPS)

    stock = replace(tl.static_range, "__init__", initialise)
    try:
        yield
    finally:
        replace(tl.static_range, "__init__", stock)
