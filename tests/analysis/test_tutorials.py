"""Files that are written to be read and run, and not to be imported."""

import yaml
from support import write

import testgen

KERNEL = """
import time, torch, triton, triton.language as tl

@triton.jit
def double_kernel(x, out, n, LANES: tl.constexpr):
    i = tl.program_id(0) * LANES + tl.arange(0, LANES)
    tl.store(out + i, 2 * tl.load(x + i, i < n), i < n)
"""
DOUBLE = """
def double(x, lanes):
    out = torch.empty_like(x)
    double_kernel[(triton.cdiv(x.numel(), lanes),)](x, out, x.numel(), lanes)
    return out
"""


def test_a_benchmarks_loop_is_skipped_with_what_uses_its_timings(analyse):
    demo = "sums = []\nfor n in (1, 2):\n    sums.append(double(torch.rand(n), 8).sum())\nsorted(sums)\n"
    assert len(analyse(KERNEL, DOUBLE, demo).demo_lines) == 2


def test_a_function_whose_decorator_returns_its_time_is_no_operator(analyse):
    timed = """
    def timed(function):
        def wrapper(*args):
            start = time.perf_counter()
            result = function(*args)
            return result, time.perf_counter() - start
        return wrapper
    """
    assert analyse(KERNEL, timed, "@timed" + DOUBLE).refusal.code == "no-entrypoint"


def test_a_kernel_inside_a_test_is_left_to_sanitize(analyse):
    inside = (*KERNEL.partition("@")[1:], DOUBLE, "double(torch.rand(4), 4)")
    source = "def test_double():\n" + "".join(f"    {line}\n" for line in "".join(inside).splitlines())
    refusal = analyse(KERNEL.partition("@")[0], source, "def helper(x):\n    return torch.relu(x)\n").refusal
    assert refusal.code == "no-entrypoint" and "testgen sanitize" in refusal.next


def test_a_block_that_the_caller_chooses_is_as_in_the_files_own_call(tmp_path):
    operator = write(tmp_path / "op.py", KERNEL, DOUBLE, "def main():\n    double(torch.rand(999), 256)\n")
    assert yaml.safe_load(testgen.inspect(operator).spec)["args"]["lanes"] == 256


def test_an_alias_and_a_helpers_annotation_say_what_an_argument_is(tmp_path):
    source = """
    Pair = tuple[torch.Tensor, torch.Tensor]

    def _floored(x, floor: float):
        return unknown.floor_at(x, floor)

    def frob(pair: Pair, least):
        return _floored(double(pair[0], 64) + pair[1], least)
    """
    arguments = yaml.safe_load(testgen.inspect(write(tmp_path / "op.py", KERNEL, DOUBLE, source)).spec)["args"]
    assert (len(arguments["pair"]["tuple"]), arguments["least"]) == (2, 0.75)
