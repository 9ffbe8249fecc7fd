"""What smaller sizes must keep of a problem's own, for a grade on them to hold."""

import pytest
from judging import candidates as c
from judging.candidates import answer
from support import warm, write

from testgen.runtime.judging.numbers import written_numbers

DOUBLING = c.PROBLEM.replace("x.softmax(1)", "2 * x")
WRITTEN_IN = DOUBLING.replace("2 * x", "x + x[:, :1]").replace("131072", "6000")
SHIFT = """\
import torch
import triton
import triton.language as tl


@triton.jit
def shift_kernel(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) + tl.load(x + i // 6000 * 6000, mask=i < n), mask=i < n)
"""


def doubled(grid, block="4096"):
    return answer(
        "x = x.contiguous()",
        "y, n = torch.zeros_like(x), x.numel()",
        f"block = {block}",
        f"scale_kernel[({grid},)](x, y, n, 2.0, BLOCK=block)",
        "return y",
    )


def judged(folder, problem, *candidates):
    paths = [write(folder / f"candidate{n}.py", source) for n, source in enumerate(candidates)]
    return warm("judge", write(folder / "problem.py", problem), *paths, "--jobs", 1).results


@pytest.mark.slow
def test_a_capped_grid_is_wrong_and_a_block_chosen_by_size_is_not(tmp_path):
    capped, by_size = judged(
        tmp_path,
        DOUBLING,
        doubled("min(triton.cdiv(n, block), 8192)"),
        doubled("triton.cdiv(n, block)", "4096 if n > 1 << 25 else 1024"),
    )
    assert (capped["grade"], capped["findings"][0]["code"]) == ("wrong", "output-unwritten")
    assert by_size["grade"] == "correct"
    assert any("the wrapper takes another path" in gap for gap in by_size["gaps"])


@pytest.mark.slow
def test_a_size_that_is_written_in_is_only_fragile(tmp_path):
    launch = "shift_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), BLOCK=1024)"
    source = answer("x = x.contiguous()", "y = torch.empty_like(x)", launch, "return y", kernels=SHIFT)
    (result,) = judged(tmp_path, WRITTEN_IN, source)
    assert (result["grade"], result["values"]) == ("fragile", "matched")


def test_written_numbers_are_those_that_the_code_uses(tmp_path):
    source = """\
WIDTH = 126 * 126
batch_size = 512


def run(x, height=300):
    return x.view(-1, WIDTH)[:, : 1 << 7] + 3


def get_inputs():
    return [batch_size, 999]
"""
    assert written_numbers(str(write(tmp_path / "candidate.py", source))) == {126, 126 * 126, 128}
