"""A slight error that is gone in float64 is the algorithm's own rounding."""

import pytest
from support import CORRECT, gen, warm, write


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
