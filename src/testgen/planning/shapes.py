"""Sizes that find bugs. A case is kept only if the sizes that were found really do what its reason says."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from testgen.model.case import Case
from testgen.model.solver import Sizes
from testgen.planning.tiles import Tiles, Wish

_TAILS = (5, 11, 3, 7)

Extents = list[tuple[int, int | None]]


def _has_tail(extent: int, block: int | None) -> bool:
    return extent % block != 0 if block else extent.bit_count() > 1


def _spans(extent: int, block: int | None) -> bool:
    return extent > (block or 64)


@dataclass(frozen=True)
class Family:
    id: str
    reason: str
    wish: Wish
    shows: Callable[[Extents, Sizes], bool]
    whole_id: str = ""  # its id and reason where no block size is fixed
    whole_reason: str = ""
    ragged: bool = False


_ONE_TILE = Family(
    "one-tile",
    "exactly one tile ({tiles}), so nothing is masked",
    Wish(lambda block, turn: block, whole=(64, 32), outer=(2,)),
    lambda extents, sizes: all(extent == block if block else extent.bit_count() == 1 for extent, block in extents),
    "aligned",
    "a power of two, so nothing is masked",
)
_SEVERAL_TILES = Family(
    "several-tiles",
    "several full tiles",
    Wish(lambda block, turn: block * (2 if turn else 3), whole=(128, 64), outer=(4, 2), alone=4096),
    lambda extents, sizes: any(_spans(*pair) for pair in extents) and not any(_has_tail(*pair) for pair in extents),
    "long",
    "a large power of two",
)
_RAGGED = Family(
    "ragged",
    "several tiles and a ragged tail",
    Wish(lambda block, turn: 2 * block + (_TAILS[turn % 4] % block or 1), whole=(77, 45), outer=(3, 2), alone=2500),
    lambda extents, sizes: any(_spans(*pair) and _has_tail(*pair) for pair in extents),
    "ragged",
    "long, and no power of two, so the last block is padded",
    ragged=True,
)
_ONE_SHORT = Family(
    "one-short",
    "one element short of a tile",
    Wish(lambda block, turn: block - 1, whole=(63, 31), outer=(3, 2)),
    lambda extents, sizes: any(
        extent + 1 == block if block else (extent + 1).bit_count() == 1 for extent, block in extents
    ),
    "one-short",
    "one short of a power of two",
)
_NON_SQUARE = Family(
    "non-square",
    "small, with sizes that differ, so swapped axes show",
    Wish(lambda block, turn: (21, 13, 7, 9)[turn % 4], whole=(13, 21, 7), outer=(37, 2, 3)),
    lambda extents, sizes: len(set(sizes.values())) > 1,
)
SMALLEST = Wish(lambda block, turn: 1, whole=(1,), outer=(1,))
_SIZE_ONE = Family(
    "size-1",
    "every size is as small as it can be",
    SMALLEST,
    lambda extents, sizes: True,
)
_FAMILIES = (_ONE_TILE, _SEVERAL_TILES, _RAGGED, _ONE_SHORT, _NON_SQUARE, _SIZE_ONE)
# Small but still awkward, for cases that are about something other than size.
MODEST = Wish(lambda block, turn: min(block, 2048) + _TAILS[turn % 4], whole=(45, 21), outer=(4, 2))


def shaped_cases(tiles: Tiles, base: Case) -> dict[str, Case]:
    families = (replace(family, wish=replace(family.wish, round=number)) for number, family in enumerate(_FAMILIES))
    return {case.id: case for family in families for case in _shaped(family, tiles, base)}


def _shaped(family: Family, tiles: Tiles, base: Case) -> Iterator[Case]:
    sizes = tiles.sizes(family.wish, ragged=family.ragged)
    if sizes is None or not family.shows(tiles.extents(sizes), sizes):
        return
    if family.whole_id and not any(tiling.block for tiling in tiles.tilings):
        yield replace(base, id=family.whole_id, reason=family.whole_reason, sizes=dict(sizes))
    else:
        reason = family.reason.format(tiles=tiles.describe())
        yield replace(base, id=family.id, reason=reason, sizes=dict(sizes))
