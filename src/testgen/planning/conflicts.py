"""Where a spec states every argument, what inference worked out gives way to it."""

from dataclasses import replace

from testgen.model.contract import Certainty, Constraint, Contract
from testgen.model.words import listing
from testgen.planning.shapes import MODEST
from testgen.planning.tiles import Tiles


def reconciled(contract: Contract, stated: tuple[Constraint, ...]) -> Contract:
    """Without the conditions that would leave no sizes, or none for a case of the spec's. `stated` are its own."""
    # The shapes of a builder's tensors are inferred too, and so then is whatever a check makes of them.
    doubted = [
        each
        for each in contract.constraints
        if each not in stated and (each.certainty is not Certainty.DECLARED or (contract.builder and each.location))
    ]
    if not contract.is_stated or not doubted or _is_possible(contract):
        return contract
    kept = [each for each in contract.constraints if each not in doubted]
    if not _is_possible(replace(contract, constraints=tuple(kept))):
        return contract
    for each in doubted:
        if _is_possible(replace(contract, constraints=(*kept, each))):
            kept.append(each)
    note = f"not imposed, since the spec says otherwise: {listing(c.condition for c in doubted if c not in kept)}"
    constraints = tuple(each for each in contract.constraints if each in kept)
    return replace(contract, constraints=constraints, assumptions=(*contract.assumptions, note))


def _is_possible(contract: Contract) -> bool:
    tiles = Tiles(contract)
    wishes = [case.sizes for case in contract.explicit_cases if case.sizes.keys() <= set(tiles.names)]
    return all(
        tiles.sizes(MODEST, ragged=True, also=[f"{name} == {size}" for name, size in sizes.items()]) is not None
        for sizes in ({}, *wishes)
    )
