"""Other sizes for a case that exists already."""

import math
from collections.abc import Mapping, Sequence

from testgen.model.contract import Certainty, Contract, Dimension
from testgen.model.expressions import evaluate, holds
from testgen.model.solver import Sizes, solve
from testgen.planning.tiles import Tiles

Shaped = dict[str, int | tuple[int, ...]]  # where a tuple stands for several leading dimensions

_LONG = 64  # where no block size is known, a longer dimension is taken to span several


def totals(sizes: Shaped) -> Sizes:
    return {name: size if isinstance(size, int) else math.prod(size) for name, size in sizes.items()}


def shaped_like(old: Shaped, new: Mapping[str, int]) -> Shaped:
    """With as many leading dimensions as before."""

    def shaped(before: int | tuple[int, ...], total: int) -> int | tuple[int, ...]:
        if isinstance(before, int):
            return total
        if math.prod(before) == total or not before:
            return before
        first = 2 if before[1:] and total % 2 == 0 else 1
        return (first, *[1] * (len(before) - 2), total // first) if before[1:] else (total,)

    return {name: shaped(before, new[name]) for name, before in old.items()}


def sizes_only(dimensions: Sequence[str], dtypes: tuple[str, ...]) -> Contract:
    """For inputs that a function builds from a case's sizes, in a way that is its own business."""
    return Contract(
        arguments=(),
        positional=0,
        dimensions=tuple(map(Dimension, dimensions)),
        constraints=(),
        tilings=(),
        branches=(),
        dtypes=dtypes,
        dtype_certainty=Certainty.DECLARED,
    )


class Resizer:
    def __init__(self, contract: Contract) -> None:
        self._tiles = Tiles(contract)
        # Where no argument is known, any size may multiply any other.
        self._shapes = (
            [tensor.shape for tensor in contract.tensors] if contract.arguments else [tuple(self._tiles.names)]
        )
        self.blocks = [tiling.block for tiling in self._tiles.tilings if tiling.block]

    def volume(self, sizes: Shaped) -> int:
        """The elements of the largest tensor."""
        known = totals(sizes)
        return max((math.prod(evaluate(size, known) for size in shape) for shape in self._shapes), default=1)

    def meets(self, sizes: Shaped, condition: str) -> bool:
        return holds(condition, totals(sizes))

    def is_valid(self, sizes: Shaped) -> bool:
        return all(holds(condition, totals(sizes)) for condition in self._tiles.conditions)

    def nearest(
        self, sizes: Shaped, also: Sequence[str] = (), wanted: Mapping[str, int] | None = None
    ) -> Shaped | None:
        absent = [f"{name} == 1" for name, size in sizes.items() if size == ()]
        found = solve(wanted or totals(sizes), [*self._tiles.conditions, *absent, *also])
        return None if found is None else shaped_like(sizes, found)

    def smallest(self, sizes: Shaped) -> Shaped:
        """With the same tails, and several tiles wherever there were several."""
        character, wanted = self._character(totals(sizes))
        found = self.nearest(sizes, character, wanted)
        return found if found and self.volume(found) < self.volume(sizes) else sizes

    def within(self, sizes: Shaped, largest: int) -> Shaped:
        """As `smallest`, but only as far as it takes."""
        if self.volume(sizes) <= largest:
            return sizes
        least, most = self.smallest(sizes), totals(sizes)
        for share in 0.75, 0.5, 0.25:
            wanted = {name: round(low * (most[name] / low) ** share) for name, low in totals(least).items()}
            found = self.nearest(sizes, self._character(most)[0], wanted)
            if found and self.volume(found) <= largest:
                return found
        return least

    def _character(self, sizes: Sizes) -> tuple[list[str], Sizes]:
        """The conditions that make a case what it is, and roughly the least sizes that meet them."""
        conditions = [f"{name} {'>' if size > 1 else '=='} 1" for name, size in sizes.items()]
        flattened = {name for tiling in self._tiles.tilings if tiling.dimensions[1:] for name in tiling.dimensions}
        conditions += [f"{name} <= {size}" for name, size in sizes.items() if name not in flattened]
        wanted = {name: min(size, 2) for name, size in sizes.items()}
        for tiling, (extent, block) in zip(self._tiles.tilings, self._tiles.extents(sizes), strict=True):
            product, unit = f"({' * '.join(tiling.dimensions)})", block or _LONG
            if extent <= unit:
                rules, least = [f"{product} == {extent}"], extent
            elif extent % unit:
                rules, least = [f"{product} > {unit}", f"{product} % {unit} != 0"], unit + 1
            else:
                rules, least = [f"{product} > {unit}", f"{product} % {unit} == 0"], 2 * unit
            conditions += [*rules, f"{product} <= {extent}"]
            *others, last = tiling.dimensions
            wanted[last] = max(wanted[last], -(-least // math.prod(wanted[name] for name in others)))
        return conditions, wanted
