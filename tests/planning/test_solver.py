import random

import pytest

from testgen.model.contract import Certainty, Constraint, Contract, Dimension, TensorArgument, Tiling
from testgen.model.expressions import holds
from testgen.model.solver import solve
from testgen.planning import Judge, plan

CONDITIONS = [
    "{a} % {n} == 0",
    "{a} % {b} == 0",
    "{a} <= {n} * 8",
    "{a} >= {n}",
    "next_power_of_2({a}) == {a}",
    "{a} == 1 or {a} == {b}",
    "{a} == 2 * {b}",
]


def test_whatever_has_a_small_solution_is_solved():
    rng = random.Random(0)
    for _ in range(300):
        witness = {name: rng.choice([1, 2, 4, 8, 16, 32, 64]) for name in "ABCD"}
        drawn = [
            rng.choice(CONDITIONS).format(
                n=rng.choice([2, 8, 16]), **dict(zip("ab", rng.sample("ABCD", 2), strict=True))
            )
            for _ in range(8)
        ]
        conditions = [condition for condition in drawn if holds(condition, witness)]
        sizes = solve({name: rng.randint(1, 200) for name in "ABCD"}, conditions)
        assert sizes is not None and all(holds(condition, sizes) for condition in conditions), str(conditions)


def test_a_wish_that_is_valid_is_granted_and_a_contradiction_is_not():
    assert solve({"M": 37, "N": 48}, ["N % 16 == 0"]) == {"M": 37, "N": 48}
    assert solve({"M": 37, "N": 48}, ["N % 2 == 0", "N % 2 == 1"]) is None


def contract(shape, tilings, *conditions):
    return Contract(
        arguments=(TensorArgument("x", tuple(shape)),),
        positional=1,
        dimensions=tuple(map(Dimension, shape)),
        constraints=tuple(Constraint(condition, Certainty.DECLARED, "op.py:1") for condition in conditions),
        tilings=tilings,
        branches=(),
        dtypes=("float32", "float16"),
        dtype_certainty=Certainty.DECLARED,
    )


@pytest.mark.parametrize("block", [4, 32, 1024])
def test_cases_follow_the_block_size(block):
    cases = {case.id: case for case in plan(contract("MN", (Tiling(("N",), block),)), Judge()).cases}
    assert cases["one-tile"].sizes["N"] == block
    assert cases["several-tiles"].sizes["N"] == 3 * block
    assert cases["ragged"].sizes["N"] > 2 * block and cases["ragged"].sizes["N"] % block
    assert cases["size-1"].sizes == {"M": 1, "N": 1}
    assert cases["non-square"].sizes["M"] != cases["non-square"].sizes["N"]
    assert {case.dtype for case in cases.values()} == {"float32", "float16"}


def test_no_case_claims_a_tail_that_the_checks_forbid():
    planned = plan(contract("MN", (Tiling(("N",), 64),), "N % 64 == 0"), Judge())
    assert all(case.sizes["N"] % 64 == 0 and "ragged" not in case.id for case in planned.cases)
    assert any("ragged" in gap for gap in planned.gaps) and len(planned.cases) >= 5


def test_grouped_counts_are_unequal():
    cases = {case.id: case for case in plan(contract("HGN", (Tiling(("N",), 16),), "(H % G) == 0"), Judge()).cases}
    assert cases["ragged"].sizes["H"] > cases["ragged"].sizes["G"] > 1
