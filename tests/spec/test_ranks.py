"""Shapes of many dimensions get small cases, or a quick refusal."""

import math
import runpy

import pytest
from support import gen, write

ROWS = """
import torch

def frob(x):
    return x - x.mean(-1, keepdim=True)
"""


def generated(folder, sizes):
    write(folder / "op.testgen.yaml", f"args:\n  x: [{', '.join(sizes)}]\n")
    return gen(write(folder / "op.py", ROWS), "--no-validate", mode="differential")


def test_the_dimensions_of_a_high_rank_take_turns(tmp_path):
    names = [f"D{axis}" for axis in range(16)]
    outcome = generated(tmp_path, names)
    cases = runpy.run_path(outcome.result["test_file"])["CASES"]
    shapes = [[getattr(case, name) for name in names] for case in cases]
    assert max(map(math.prod, shapes)) <= 2**18
    idle = [name for name, sizes in zip(names, zip(*shapes, strict=True), strict=True) if max(sizes) == 1]
    assert len(idle) <= 2 and all(name in " ".join(outcome.result["gaps"]) for name in idle)


@pytest.mark.parametrize("sizes", [[f"D{n}" for n in range(24)], [" * ".join(f"D{n}" for n in range(24))]])
def test_more_is_refused(tmp_path, sizes):
    outcome = generated(tmp_path, sizes)
    assert outcome.verdict == "refused bad-spec" and "16" in outcome.findings[0]["message"]
