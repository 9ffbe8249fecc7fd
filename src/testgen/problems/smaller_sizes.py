"""Smaller numbers that stand to one another as the file's do."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from testgen.model.problem import Size
from testgen.problems.problem import SMALL

Sizes = dict[str, int]

_BATCH = 2
_LEAST_SHARE = 8
_FLOORS = (4096, 1024, 256, 128, 64, 32, 16)


def scaled(
    sizes: Sequence[Size],
    floor: int,
    *,
    distinct: bool = True,
    kept: Collection[int] = (),
    small: Sequence[int] = range(2, SMALL + 1),
) -> Sizes:
    """Equal values stay equal, order is kept, and so is every divisibility between two of them or by a small number."""
    new: dict[int, int] = {}
    counts = {size.value for size in sizes if re.search(r"(?i)groups|heads?$", size.name)}
    for value in sorted({size.value for size in sizes if not size.is_batch} - set(kept)):
        divisors = [divisor for divisor in small if value % divisor == 0]
        step = math.lcm(*divisors, *(new[other] for other in new if value % other == 0), min(value & -value, floor))
        size = -(-max(floor, *new.values(), 0) // step) * step
        # A group or a head of one or two elements is another problem, and a badly conditioned one.
        while any(value % n == 0 and size < new[n] * min(value // n, _LEAST_SHARE) for n in counts if n in new):
            size += step
        # An irregular size stays irregular.
        while (distinct and size in new.values()) or (value % 2 and size % 2 == 0):
            size += step
        new[value] = min(size, value)
    return {s.name: min(s.value, _BATCH) if s.is_batch else new.get(s.value, s.value) for s in sizes}


def ladder(sizes: Sequence[Size]) -> list[Sizes]:
    """From the largest to the smallest."""
    return _without_repeats([*(scaled(sizes, floor) for floor in _FLOORS), scaled(sizes, SMALL, distinct=False)])


def last_resorts(sizes: Sequence[Size]) -> list[Sizes]:
    """With the batch treated as any other size, which it may have to equal; and without the odd small divisors."""
    tied = [replace(size, is_batch=False) for size in sizes]
    looser = (scaled(sizes, SMALL, distinct=False, small=small) for small in ((2, 3, 4, 8, 16), (2, 4, 8, 16)))
    return [scaled(tied, SMALL, distinct=False), *looser]


def with_some_kept(sizes: Sequence[Size]) -> list[Sizes]:
    """For a module that has some of its sizes written into it. The fewest and smallest are kept first."""

    def attempts() -> Iterator[Sizes]:
        values = sorted({size.value for size in sizes if not size.is_batch})
        for kept in (*combinations(values, 1), *combinations(values, 2), values):
            yield from (scaled(sizes, floor, kept=kept) for floor in (SMALL, 64))
        yield {size.name: size.value for size in sizes}

    return _without_repeats(list(attempts()))


def _without_repeats(attempts: list[Sizes]) -> list[Sizes]:
    return list({repr(sizes): sizes for sizes in attempts}.values())
