"""Find valid sizes as near as possible to the wanted ones, by enumeration."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

from testgen.model.expressions import holds, integers_in, names_in

_MAX_TRIALS = 20_000
_NEIGHBOURHOOD = 40

Sizes = dict[str, int]


def solve(
    wanted: Mapping[str, int], conditions: Sequence[str], prefer: Callable[[str, int], bool] = lambda name, size: True
) -> Sizes | None:
    """Sizes that meet every condition. Earlier dimensions keep their wish first; `prefer` outranks nearness."""
    # Where divisors chain, the search can run out before it gets far from the wish; rounder wishes start closer.
    rounded = {name: 1 << size.bit_length() - 1 for name, size in wanted.items()}
    for wish in wanted, rounded, dict.fromkeys(wanted, 1):
        sizes, is_conclusive = _search(wish, conditions, prefer)
        if is_conclusive:
            break
    return sizes


def _search(
    wanted: Mapping[str, int], conditions: Sequence[str], prefer: Callable[[str, int], bool]
) -> tuple[Sizes | None, bool]:
    """The sizes if found, and whether the search came to its end."""
    names = list(wanted)
    # Each condition is tested as soon as its last dimension has a value.
    due: dict[str, list[str]] = {name: [] for name in names}
    own: dict[str, list[str]] = {name: [] for name in names}  # those that involve nothing else
    for condition in conditions:
        if involved := names_in(condition):
            last = max(involved, key=names.index)
            if len(involved) > 1:
                due[last].append(condition)
            else:
                own[last].append(condition)
        elif not holds(condition, {}):
            return None, True
    constants = {number for condition in conditions for number in integers_in(condition) if 0 < number <= 2**20}
    sizes: Sizes = {}
    trials = iter(range(_MAX_TRIALS))

    @cache
    def is_possible(name: str, size: int) -> bool:
        return all(holds(condition, {name: size}) for condition in own[name])

    def candidates(name: str) -> Iterator[int]:
        yield wanted[name]
        pool = _pool(wanted[name], constants | set(sizes.values()))
        yield from sorted(pool, key=lambda size: (not prefer(name, size), abs(math.log(size / wanted[name])), size))

    def extend(depth: int) -> set[str] | None:
        """None once all have a value; else the dimensions that are to blame."""
        if depth == len(names):
            return None
        name = names[depth]
        blamed: set[str] = set()
        for size, _ in zip(filter(partial(is_possible, name), candidates(name)), trials, strict=False):
            sizes[name] = size
            broken = next((condition for condition in due[name] if not holds(condition, sizes)), None)
            conflict = set(names_in(broken)) if broken else extend(depth + 1)
            if conflict is None:
                return None
            if name not in conflict:  # no other value of this one can help
                blamed = conflict
                break
            blamed |= conflict
        sizes.pop(name, None)
        return blamed - {name}

    if extend(0) is None:
        return sizes, True
    has_trials_left = next(trials, None) is not None
    return None, has_trials_left


def _pool(wanted: int, numbers: set[int]) -> set[int]:
    """Sizes at which something is likely to change: near the wish, and at the numbers that the conditions know."""
    pool = {*range(1, 9), *range(wanted - _NEIGHBOURHOOD, wanted + _NEIGHBOURHOOD), *(2**power for power in range(21))}
    for number in numbers:
        below = wanted // number * number
        pool |= {number - 1, number, number + 1, number + 5, 2 * number, 3 * number, below, below + number}
        pool |= {divisor for divisor in range(2, 65) if number % divisor == 0}
    return {size for size in pool if size > 0} - {wanted}
