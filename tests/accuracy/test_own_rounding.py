"""A slight error that is gone in float64 is the algorithm's own rounding."""

import pytest
import torch
from support import CORRECT, gen, warm, write

from testgen.model.run import Policy
from testgen.runtime.accuracy.compare import Standard, compare
from testgen.runtime.harness.own_rounding import ExactResults, tolerance_for


def blending(folder, expression):
    return write(folder / "op.py", CORRECT.replace("x + 2 * y, mask", f"{expression}, mask"))


def test_it_is_a_notice_and_replays_as_one(tmp_path):
    outcome = gen(blending(tmp_path, "x + 2 * y + 512.0 - 512.0"), "--report", tmp_path / "run.json")
    assert (outcome.verdict, outcome.notices_of_cases) == ("passed", ["imprecise"])
    assert warm("replay", tmp_path / "run.json").status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("expression", ["x + 2 * y + 2e-5", "x + 2 * y + 65536.0 - 65536.0"])
def test_an_error_that_stays_or_is_large_still_fails(tmp_path, expression):
    assert gen(blending(tmp_path, expression)).verdict == "failed mismatch"


@pytest.mark.parametrize(("place", "is_excused"), [(0, True), (1, False)])
def test_in_half_precision_only_what_cancels_to_zero_is_excused(place, is_excused):
    exact = torch.tensor([0.0, 0.5, -1.0], dtype=torch.float64)
    actual = exact.half()
    actual[place] += 0.01

    def against_exact(twin):
        return compare(twin, exact.half(), Standard(Policy.CALIBRATED, compute=True))

    assert not against_exact(actual).passed
    assert bool(tolerance_for(actual, ExactResults([exact], is_single=False), against_exact)) is is_excused
