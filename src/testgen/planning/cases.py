"""Put a plan together: shapes, dtypes, values, options, gradients, and the spec's own cases."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from testgen.model.case import RECORDED, Case
from testgen.model.contract import Certainty, Contract, Narrowing, Trait, Values
from testgen.model.expressions import holds, integers_in, names_in, parse
from testgen.model.findings import Code, FindingError
from testgen.model.plan import Plan
from testgen.model.solver import Sizes
from testgen.model.words import listing
from testgen.planning import values
from testgen.planning.gradients import gradient_cases
from testgen.planning.options import every_tensor, option_cases
from testgen.planning.resizing import Resizer
from testgen.planning.shapes import MODEST, SMALLEST, shaped_cases
from testgen.planning.spec_cases import explicit_cases
from testgen.planning.tiles import Tiles

MIN_CASES = 5
_MAX_BRANCHES = 3
_MAX_CHOICES = 4
_LARGEST_RECORDED = 1 << 15  # elements in a tensor
_LONE_SCORES = 32  # enough for some to overflow, and some to underflow


def plan(contract: Contract, judge: values.Judge, narrowing: Narrowing | None = None) -> Plan:
    narrowing = narrowing or Narrowing()
    tiles = Tiles(contract)
    modest = tiles.sizes(MODEST, ragged=True)
    if modest is None:
        conditions = listing(constraint.condition for constraint in contract.constraints)
        location = next((constraint.location for constraint in contract.constraints if constraint.location), None)
        raise FindingError(Code.UNKNOWN_INPUTS, f"found no small sizes with {conditions}", where=location)
    base = Case("", "", contract.dtypes[0], dict(modest))
    fixed = replace(base, id="fixed-shape", reason="the only shape that the operator takes")
    shaped = shaped_cases(tiles, base) if tiles.names else {fixed.id: fixed}
    hardest = shaped.get("ragged") or shaped.get(fixed.id) or replace(base, id="base")
    families = [pair for pair in values.families(contract, judge) if pair[0].id not in narrowing.without_values]
    # Sums need long rows to overflow, near misses need many values, and -inf needs to fill a whole block.
    sizes = dict.fromkeys(("half-sum", "far-below", "rising", "all-small", "nan"), hardest.sizes)
    sizes["minus-inf"] = shaped.get("several-tiles", hardest).sizes
    if values.LONE_LARGE.id not in narrowing.without_values and (lone := _lone_scores(contract, tiles, families)):
        families.append((values.LONE_LARGE, contract.dtypes[0]))
        sizes[values.LONE_LARGE.id] = dict(lone)
    options, untried = option_cases(contract, tiles, base, [family.id for family, _ in families])
    cases = [
        *explicit_cases(contract, tiles),
        *_as_recorded(contract, base),
        *shaped.values(),
        *_aligned_tails(contract, tiles, base),
        *_one_dimension_of_one(tiles, base),
        *_other_ranks(contract, base, modest),
        *(_in_dtype(hardest, dtype) for dtype in contract.dtypes[1:]),
        *options,
        *(Case(f.id, f.reason, dtype, sizes.get(f.id, base.sizes), values=f.id) for f, dtype in families),
        *_sentinels(contract, base),
        *_signed(contract, hardest),
        *_empty_sequences(contract, judge, base),
        *_zero_probabilities(contract, judge, base),
        *_ends_of_ranges(contract, hardest),
        *gradient_cases(contract, base, options),
    ]
    if contract.precedent:
        cases = [case for case in cases if contract.admits(case) or case.given]
    _cover_choices(contract, tiles, base, cases)
    unreached = _cover_branches(contract, tiles, base, cases)
    too_large = _cover_levels(contract, tiles, base, cases)
    cases = [case for case in _distinct(cases) if case.id not in narrowing.without_cases]
    for number in range(len(cases), MIN_CASES):
        cases.append(replace(base, id=f"values-{number}", reason="other values, since the sizes can hardly vary"))
    gaps = [f"no small case has {_briefly(c)}, where the wrapper takes another path" for c in unreached[:_MAX_BRANCHES]]
    if more := len(unreached[_MAX_BRANCHES:]):
        gaps.append(f"nor does one take {more} more of its paths")
    gaps += [f"no small case has {_briefly(c)}, where the programs go another round" for c in too_large]
    if untried:
        gaps.append(f"no case has {listing(untried)}")
    crowded = dict.fromkeys(name for crowd in tiles.crowds for name in crowd)
    if idle := [name for name in crowded if all(case.totals[name] == 1 for case in cases)]:
        gaps.append(f"no case has {listing(idle, 'or')} above 1")
    if narrowing.resized or narrowing.largest:
        cases = [_resized(contract, case, narrowing) for case in cases]
    if "ragged" not in shaped and tiles.names:
        gaps.append("no case has several tiles and a ragged tail: the valid sizes allow none")
    return Plan(
        cases=tuple(_with_batches(contract, case) for case in cases),
        reshapings={family.id: family.expression for family, _ in families},
        reshaped=values.reshaped(contract) if families else (),
        gaps=tuple(gaps),
        reaches_every_branch=not unreached,
    )


def _briefly(condition: str) -> str:
    return textwrap.shorten(condition, 100, placeholder=" ...")


def _lone_scores(contract: Contract, tiles: Tiles, families: list[tuple[values.ValueFamily, str]]) -> Sizes | None:
    """Rounding blurs large scores in half-precision attention, but not where each softmax has only one of them."""
    is_attention = {Trait.MULTIPLIES_MATRICES, Trait.TAKES_MAXIMUM} <= contract.traits
    tiled = {name: tiling.block for tiling in tiles.tilings for name in tiling.dimensions}
    if not is_attention or not families or any(family.id == "large" for family, _ in families):
        return None
    lengths = [f"{name} == 1" for name, block in tiled.items() if block]
    if not lengths or not tiles.names or tiles.names[0] in tiled:
        return None
    return tiles.sizes(SMALLEST, also=[f"{tiles.names[0]} == {_LONE_SCORES}", *lengths])


def _resized(contract: Contract, case: Case, narrowing: Narrowing) -> Case:
    if any(case.id == stated.id for stated in contract.explicit_cases):
        return case
    resizer = Resizer(contract)
    sizes = case.sizes
    if own := [condition for name, condition in narrowing.resized if name == case.id]:
        sizes = resizer.nearest(sizes, own) or sizes
    if narrowing.largest:
        sizes = resizer.within(sizes, narrowing.largest)
    return case if sizes == case.sizes else replace(case, sizes=sizes, reason=f"{case.reason} (resized by a repair)")


def _distinct(cases: list[Case]) -> list[Case]:
    """Without repeats, which tight constraints make of different wishes, and with ids that don't clash."""
    kept: dict[str, Case] = {}
    for case in cases:
        essence = repr((case.dtype, case.sizes, case.options, case.values, case.given))
        while essence not in kept and any(other.id == case.id for other in kept.values()):
            case = replace(case, id=f"{case.id}-2")
        kept.setdefault(essence, case)
    return list(kept.values())


def _as_recorded(contract: Contract, base: Case) -> Iterator[Case]:
    """The smallest recorded call; or where that is large, small sizes that are like the calls' in every other way."""
    if contract.precedent is None or not base.sizes:
        return
    resizer, sizes = Resizer(contract), base.sizes | contract.precedent.sizes
    if resizer.volume(sizes) <= _LARGEST_RECORDED and resizer.is_valid(sizes):
        yield replace(base, id=RECORDED, reason="the sizes of a recorded call", sizes=sizes)
    elif small := resizer.nearest(base.sizes, contract.precedent.habits.sizes):
        yield replace(base, id=RECORDED, reason="as the recorded calls, but smaller", sizes=small)


def _signed(contract: Contract, base: Case) -> Iterator[Case]:
    if contract.precedent and (name := contract.precedent.unsigned):
        yield replace(base, id="signed", reason=f"{name} has both signs, as in no recorded call", values="signed")


def _sentinels(contract: Contract, base: Case) -> Iterator[Case]:
    if contract.sentinel is not None:
        tensor, marker = contract.sentinel
        yield replace(base, id="ignored", reason=f"some of {tensor} equal {marker}", values="ignored")


def _empty_sequences(contract: Contract, judge: values.Judge, base: Case) -> Iterator[Case]:
    """A sum of nothing is 0. A maximum of nothing isn't anything, so attention needn't take an empty sequence."""
    has_sequences = any(tensor.values in (Values.LENGTHS, Values.OFFSETS) for tensor in contract.unpacked_tensors)
    only_sums = judge.allows_empty and not contract.traits & {Trait.TAKES_MAXIMUM, Trait.MULTIPLIES_MATRICES}
    if has_sequences and (only_sums or contract.allows_empty):
        yield replace(base, id="empty-sequence", reason="one sequence has no elements", values="empty")


def _zero_probabilities(contract: Contract, judge: values.Judge, base: Case) -> Iterator[Case]:
    if judge.allows_impossible and any(tensor.values is Values.PROBABILITIES for tensor in contract.tensors):
        yield replace(base, id="impossible", reason="some probabilities are exactly 0", values="impossible")


def _ends_of_ranges(contract: Contract, base: Case) -> Iterator[Case]:
    """Uniform gates between 0 and 1 forget everything within a few steps, and so hide a dropped carry."""
    ranges = [tensor.range for tensor in contract.tensors if tensor.range]
    if not any(high <= 0 or not contract.precedent for _, high in ranges):  # of recorded ranges, only a gate's
        return
    options = every_tensor(contract) if any(tensor.range for tensor in contract.optional_inputs) else {}
    for end in "low", "high":
        reason = f"values near the {end} end of their range"
        yield replace(base, id=f"near-{end}", reason=reason, options=options, values=end)


def _aligned_tails(contract: Contract, tiles: Tiles, base: Case) -> Iterator[Case]:
    """A multiple of what the wrapper tests for needn't be a multiple of the block, least of all of every tuned one."""
    tails = [
        f"{' * '.join(tiling.dimensions)} % {tiling.block} != 0"
        for tiling, alignment in product(tiles.tilings, contract.alignments)
        if tiling.block and set(tiling.dimensions) == set(names_in(alignment))
        if any(number % tiling.block for number in integers_in(alignment))
    ]
    if tails and (sizes := tiles.sizes(MODEST, ragged=True, also=[*contract.alignments, *tails])):
        reason = f"{listing(contract.alignments)}, and yet the last tile isn't full"
        yield replace(base, id="aligned-tail", reason=reason, sizes=dict(sizes))


def _one_dimension_of_one(tiles: Tiles, base: Case) -> Iterator[Case]:
    """Strides of size-1 axes are arbitrary, and Triton compiles an argument of 1 as a constant."""
    flattened = {name for tiling in tiles.tilings if len(tiling.dimensions) > 1 for name in tiling.dimensions}
    names = [name for name in tiles.names if name not in flattened]
    if len(names) < 2:
        return
    for name in names[:4]:
        sizes = tiles.sizes(MODEST, ragged=True, also=[f"{name} == 1"])
        if sizes is not None and max(sizes.values()) > 1:
            yield replace(base, id=f"{name}-is-1", reason=f"{name} is 1 beside larger sizes", sizes=dict(sizes))


def _other_ranks(contract: Contract, base: Case, modest: Sizes) -> Iterator[Case]:
    conditions = [constraint.condition for constraint in contract.constraints]
    for dimension in contract.dimensions:
        size = modest[dimension.name]
        if 0 in dimension.ranks and all(holds(condition, modest | {dimension.name: 1}) for condition in conditions):
            yield replace(base, id="rank-1", reason="no leading dimension", sizes=base.sizes | {dimension.name: ()})
        if 2 in dimension.ranks:
            leading = (2, size // 2) if size % 2 == 0 else (size, 1)
            yield replace(
                base, id="rank-3", reason="two leading dimensions", sizes=base.sizes | {dimension.name: leading}
            )


def _in_dtype(case: Case, dtype: str) -> Case:
    return replace(case, id=f"{case.id}-{dtype}", reason=f"the {case.id} case in {dtype}", dtype=dtype)


def _cover_choices(contract: Contract, tiles: Tiles, base: Case, cases: list[Case]) -> None:
    """Add a case for each size that a check lists, as in `D in (32, 64)`, and that none has yet."""
    checks = [parse(each.condition) for each in contract.constraints if each.certainty is Certainty.DECLARED]
    lists = [check.values for check in checks if isinstance(check, ast.BoolOp) and isinstance(check.op, ast.Or)]
    choices = [[re.fullmatch(r"(\w+) == (\d+)", ast.unparse(side)) for side in sides] for sides in lists]
    room = len(cases) + _MAX_CHOICES
    for choice in (choice for listed in choices if all(listed) for choice in listed if choice):
        is_new = len(cases) < room and choice[1] not in tiles.defaults
        if is_new and not any(holds(choice[0], case.totals) for case in cases):
            sizes = tiles.sizes(MODEST, ragged=True, also=[choice[0]])
            name, reason = f"{choice[1]}-is-{choice[2]}", "a size that a check lists"
            cases += [replace(base, id=name, reason=reason, sizes=dict(sizes))] if sizes else []


def _cover_branches(contract: Contract, tiles: Tiles, base: Case, cases: list[Case]) -> list[str]:
    """Add a case for each side of the wrapper's branches that none takes yet; return the sides out of reach."""
    unreached = []
    for number, condition in enumerate(contract.branches, 1):
        for side in condition, f"not ({condition})":
            if any(holds(side, case.totals) for case in cases):
                continue
            sizes = tiles.sizes(MODEST, ragged=True, also=[side]) if number <= _MAX_BRANCHES else None
            if sizes is None:
                unreached.append(side)
            else:
                reason = f"the wrapper takes another path: {side}"
                cases.append(replace(base, id=f"branch-{number}", reason=reason, sizes=dict(sizes)))
    return unreached


def _cover_levels(contract: Contract, tiles: Tiles, base: Case, cases: list[Case]) -> list[str]:
    """Add a case for each level above the tiles that none reaches yet; return those out of reach."""
    unreached = []
    for condition in contract.levels[:_MAX_BRANCHES]:
        if any(holds(condition, case.totals) for case in cases):
            continue
        if sizes := tiles.grown(base.totals, condition):
            reason = "enough tiles for a second round, group or stage of programs"
            kind = "rising" if any(case.values == "rising" for case in cases) else "normal"
            cases.append(replace(base, id="many-tiles", reason=reason, sizes=dict(sizes), values=kind))
        else:
            unreached.append(condition)
    return unreached


def _with_batches(contract: Contract, case: Case) -> Case:
    """A dimension that stands for several is always a tuple."""
    sizes = dict(case.sizes)
    for dimension in contract.dimensions:
        if dimension.ranks and isinstance(size := sizes[dimension.name], int):
            sizes[dimension.name] = (size,)
    return replace(case, sizes=sizes)
