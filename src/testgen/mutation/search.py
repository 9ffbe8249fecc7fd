"""Inputs among which to look for witnesses: drawn at random from all that the contract allows, and not planned."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from testgen.model.case import Case, Scalar
from testgen.model.contract import Argument, Contract, ScalarArgument, Trait
from testgen.model.plan import Plan
from testgen.model.solver import Sizes, solve
from testgen.mutation import values
from testgen.planning.tiles import Tiles

# How many inputs. The long ones come last, since they are slow.
_SMALL = 232
_LONG = 24
_LONGEST = 2**16
_MOST_PROGRAMS = 200
_WHY = "found by a search, where a mutant passed every planned case"


def with_free_floats(contract: Contract) -> Contract:
    """Every float argument can vary, whether or not a planned case would vary it."""
    return replace(contract, arguments=tuple(map(_freed, contract.arguments)), explicit_cases=())


def _freed(argument: Argument) -> Argument:
    if not isinstance(argument, ScalarArgument) or not isinstance(argument.value, float):
        return argument
    smaller = argument.value * 0.375
    other = argument.value * 1000 if argument.value < 1e-3 else 2.0
    return replace(argument, alternatives=(*argument.alternatives, smaller, other))


def search_plan(contract: Contract, *, has_reference: bool) -> Plan:
    draw = random.Random(0)
    tiles = Tiles(contract)
    families = values.family_names(contract, has_reference=has_reference)
    special = []
    if contract.sentinel:
        special.append("ignored")
    if contract.differentiable:
        special.append("gradients")
    # Dealt and not drawn, so that every family meets every dtype.
    kinds = [*families, *["normal", *special] * (len(families) // 3 + 1)]
    deck = list(itertools.product(kinds, contract.dtypes))
    draw.shuffle(deck)
    cases = []
    for number, (kind, dtype) in zip(range(_SMALL + _LONG), itertools.cycle(deck)):
        sizes = solve(_wanted(contract, tiles, draw, long=number >= _SMALL), tiles.conditions)
        if sizes is not None:
            options = _options(contract, draw, all_tensors=kind == "gradients")
            cases.append(Case(f"witness-{number}", _WHY, dtype, _ranked(contract, sizes, draw), options, kind))
    return values.with_families(Plan(tuple(cases)), contract, families)


def cases_around(planned: Sequence[Case]) -> Iterator[Case]:
    """Where there is no contract, but only sizes that are known to work. Those that don't are dropped as invalid."""
    draw = random.Random(0)
    for number in range(_SMALL):
        near = draw.choice(planned)
        sizes = {name: draw.choice((n, n, n + 1, 2 * n, draw.randint(1, 2 * n))) for name, n in near.totals.items()}
        yield Case(f"witness-{number}", _WHY, near.dtype, dict(sizes), values=draw.choice(planned).values)


def _wanted(contract: Contract, tiles: Tiles, draw: random.Random, *, long: bool) -> Sizes:
    """One dimension leads, and ranges widely. The others stay cheap."""
    blocks = {tiling.dimensions[-1]: tiling.block for tiling in tiles.tilings}
    lead = draw.choice([*tiles.names, *blocks, *blocks] or [""])
    multiplies = Trait.MULTIPLIES_MATRICES in contract.traits
    most_tiles = 128
    if multiplies:
        most_tiles = 8 if Trait.TAKES_MAXIMUM in contract.traits else 48
    most_programs = _MOST_PROGRAMS // 4 if multiplies else _MOST_PROGRAMS

    def size(name: str) -> int:
        block = blocks.get(name)
        if name != lead:
            is_cheap = name in blocks and not long and (block or 0) <= 128
            if is_cheap:
                return _near_edge(block or 16, 2, draw)
            return draw.choice((1, 1, 2, 3, 3 if multiplies else 6))
        if name not in blocks:
            return draw.randint(40, most_programs) if long else draw.randint(1, 12)
        if block is None:
            return _near_edge(2 ** (draw.randint(11, 15) if long else draw.randint(1, 9)), 2, draw)
        if long:
            return min(draw.randint(most_tiles // 4, most_tiles) * block, _LONGEST) + draw.choice((-1, 0, 1, 7))
        return _near_edge(block, 4, draw)

    return {name: size(name) for name in tiles.names}


def _near_edge(block: int, most: int, draw: random.Random) -> int:
    edge = block * draw.randint(1, most)
    return max(draw.choice((edge - 1, edge, edge + 1, draw.randint(1, 4), *draw.choices(range(1, edge + 1), k=3))), 1)


def _ranked(contract: Contract, sizes: Sizes, draw: random.Random) -> dict[str, int | tuple[int, ...]]:
    ranked: dict[str, int | tuple[int, ...]] = dict(sizes)
    for dimension in contract.dimensions:
        if not dimension.ranks:
            continue
        size = sizes[dimension.name]
        first = math.gcd(size, draw.choice((2, 3)))
        shapes = {0: () if size == 1 else (size,), 2: (first, size // first)}
        ranked[dimension.name] = shapes.get(draw.choice(dimension.ranks), (size,))
    return ranked


def _options(contract: Contract, draw: random.Random, *, all_tensors: bool) -> dict[str, Scalar]:
    options: dict[str, Scalar] = {}
    for earlier, tensor in enumerate(contract.optional_inputs):
        if (all_tensors or draw.random() < 0.6) and (not tensor.needs_others or len(options) == earlier):
            options[tensor.name] = True
    for argument in contract.arguments:
        if isinstance(argument, ScalarArgument) and argument.alternatives and draw.random() < 0.4:
            options[argument.name] = draw.choice(argument.alternatives)
    return options
