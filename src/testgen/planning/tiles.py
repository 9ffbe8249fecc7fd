"""Turn a wish about tiles, such as "two and a bit", into valid sizes."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from testgen.model.contract import Contract, SizeArgument, Tiling, Trait, Values
from testgen.model.expressions import holds, names_in
from testgen.model.solver import Sizes, solve

MAX_ELEMENTS = 2**20  # in any one tensor, so that an emulated case takes moments
_MOST_OUTER = 8  # of one tensor's dimensions that only count programs; more take turns at being above 1
_AT_A_TIME = 4
_FEWEST_STEPS = 3  # the second step of a recurrence still starts from a single input


@dataclass(frozen=True)
class Wish:
    """Sizes to aim for. The tuples give one to each dimension in turn, so that no two come out alike."""

    tiled: Callable[[int, int], int]  # from the block size and the dimension's turn
    whole: tuple[int, ...]  # where one block grows to hold the dimension
    outer: tuple[int, ...]  # where a dimension only counts programs
    alone: int | None = None  # instead of `whole`, where nothing else is tiled and so size comes cheap
    round: int = 0  # whose turn it is, where dimensions take turns


class Tiles:
    def __init__(self, contract: Contract) -> None:
        self.names = [dimension.name for dimension in contract.dimensions]
        self.steps = contract.steps
        volumes = {" * ".join(f"({size})" for size in tensor.shape) for tensor in contract.tensors if tensor.shape}
        sizes = {size for tensor in contract.tensors for size in tensor.shape if not size.isidentifier()}
        self.conditions = [
            *(constraint.condition for constraint in contract.constraints),
            *(f"{size} >= 1" for size in sorted(sizes)),
            *(f"{volume} <= {MAX_ELEMENTS}" for volume in sorted(volumes) if names_in(volume)),  # a fixed one stays
        ]
        self.defaults = {a.size: a.choices[0] for a in contract.arguments if isinstance(a, SizeArgument) and a.choices}
        self.most_outer = 5 if Trait.MULTIPLIES_MATRICES in contract.traits else MAX_ELEMENTS  # each program is slow
        # What distinct indices pick from is sized last, so that it grows to hold them, and they needn't shrink.
        self.pools = {tensor.limit for tensor in contract.tensors if tensor.values is Values.DISTINCT_INDEX}
        # Where one count has to divide another, as heads in grouped attention do, equal counts would hide a mix-up.
        pairs = (re.fullmatch(r"\(?(\w+) % ([A-Za-z]\w*)\)? == 0", c.condition) for c in contract.constraints)
        self.unequal = [f"{pair[1]} > {pair[2]} and {pair[2]} > 1" for pair in pairs if pair]
        # So would equal lengths where one only bounds the other, as keys do queries.
        bounds = (re.fullmatch(r"([A-Za-z]\w*) [<>]= ([A-Za-z]\w*)", c.condition) for c in contract.constraints)
        self.unequal += [f"{bound[1]} != {bound[2]}" for bound in bounds if bound]
        # With a size of `L - 1`, or with N offsets, there is one thing fewer than the dimension says.
        shifts = (re.fullmatch(r"(\w+) - (\d)", size) for size in sorted(sizes))
        self.spare = {shift[1]: int(shift[2]) for shift in shifts if shift}
        self.spare |= {t.shape[0]: 1 for t in contract.tensors if t.values is Values.OFFSETS and t.shape}
        # An innermost axis deserves long cases, even where no block over it was seen.
        tiled = {name for tiling in contract.tilings for name in tiling.dimensions}
        data = [tensor for tensor in contract.tensors if tensor.values not in (Values.OFFSETS, Values.LENGTHS)]
        innermost = [data[0].shape[-1]] if data and data[0].shape else self.names[-1:]
        unseen = [name for name in innermost if name in self.names and name not in tiled]
        tilings = (*contract.tilings, *(Tiling((name,), None) for name in unseen))
        self.tilings = [tiling if self._can_span(tiling) else replace(tiling, block=None) for tiling in tilings]
        outer = [name for name in self.names if all(name != tiling.dimensions[-1] for tiling in tilings)]
        axes = ([n for n in outer if any(n in names_in(size) for size in t.shape)] for t in contract.tensors)
        self.crowds = [names for names in axes if len(names) > _MOST_OUTER]

    def _can_span(self, tiling: Tiling) -> bool:
        """False where the block size is only a cap, which the checks keep every input under."""
        if tiling.block is None:
            return False
        wanted = dict.fromkeys(self.names, 1) | {tiling.dimensions[-1]: 2 * tiling.block}
        return solve(wanted, [*self.conditions, f"{' * '.join(tiling.dimensions)} > {tiling.block}"]) is not None

    def sizes(self, wish: Wish, *, ragged: bool = False, also: Sequence[str] = ()) -> Sizes | None:
        # A dimension with blocks of its own goes by those; the last of a flattened group makes up the total.
        last = {t.dimensions[-1]: t for t in sorted(self.tilings, key=lambda tiling: -len(tiling.dimensions))}
        outer = [name for name in self.names if name not in last]
        wanted = {name: min(wish.outer[turn % len(wish.outer)], self.most_outer) for turn, name in enumerate(outer)}
        wanted |= {name: _FEWEST_STEPS for name in self.steps if 1 < wanted.get(name, 1) < _FEWEST_STEPS}
        wanted = {name: size + self.spare.get(name, 0) for name, size in wanted.items()}
        for crowd in self.crowds:  # one round's last is the next one's first, so all neighbours get to be long together
            first = wish.round * (_AT_A_TIME - 1)
            wanted |= {name: 1 for place, name in enumerate(crowd) if (place - first) % len(crowd) >= _AT_A_TIME}
        for turn, name in enumerate(name for name in self.names if name in last):
            tiling = last[name]
            whole = wish.alone if wish.alone and len(last) == 1 else wish.whole[turn % len(wish.whole)]
            total = wish.tiled(tiling.block, turn) if tiling.block else whole
            others = math.prod(wanted[other] for other in tiling.dimensions[:-1])
            if total % others and total <= (tiling.block or 0) + 1 and total > 64:  # the total has to be exact
                wanted |= dict.fromkeys(tiling.dimensions[:-1], 1)
                others = 1
            wanted[name] = -(-total // others)

        def prefer(name: str, size: int) -> bool:
            block = last[name].block if name in last else None
            if block is None:
                return (size > 1) == (wanted[name] > 1)  # where the choice is between broadcasting and not
            return (size > block and size % block != 0) == ragged

        also = self._with_defaults(also)
        ordered = {name: wanted[name] for name in sorted(self.names, key=self.pools.__contains__)}
        unequal = solve(ordered, [*self.conditions, *also, *self.unequal], prefer) if self.unequal and ragged else None
        sizes = unequal or solve(ordered, [*self.conditions, *also], prefer)
        return None if sizes is None else {name: sizes[name] for name in self.names}

    def grown(self, sizes: Sizes, condition: str) -> Sizes | None:
        """With one dimension as much larger as it takes, and still ragged."""
        for power, name in product(range(3, 18), [name for name in self.names if name in names_in(condition)]):
            if holds(condition, wanted := sizes | {name: 2**power + 5}):
                found = solve(wanted, [*self.conditions, *self._with_defaults(()), condition])
                if found is not None:
                    return found
        return None

    def _with_defaults(self, conditions: Sequence[str]) -> list[str]:
        """Options that are sizes stay at their defaults, unless one of these conditions sets them."""
        stated = {condition.partition(" == ")[0] for condition in conditions}
        return [*(f"{size} == {default}" for size, default in self.defaults.items() if size not in stated), *conditions]

    def extents(self, sizes: Sizes) -> list[tuple[int, int | None]]:
        """How much each tiling has to cover, and its block size."""
        return [(math.prod(sizes[name] for name in tiling.dimensions), tiling.block) for tiling in self.tilings]

    def describe(self) -> str:
        """The block sizes, in the order of their dimensions."""
        ordered = sorted(self.tilings, key=lambda tiling: self.names.index(tiling.dimensions[-1]))
        return " x ".join(str(tiling.block) for tiling in ordered if tiling.block)
