"""Whole scores, of operators so small that the fate of every mutant is known."""

from support import IMPORTS, differential_test, gen, handwritten, run, warm, write

from testgen import report
from testgen.model.result import Result
from testgen.model.serial import from_json

KERNELS = """
@triton.jit
def flip_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, -tl.load(x + i), mask=i < n)
"""
WRAPPER = """
from kernels import flip_kernel

def frob(x):
    (n,) = x.shape
    assert x.dtype == torch.float32 and n <= 64
    out = torch.empty(n, device=x.device)
    flip_kernel[(1,)](torch.cat([x, x.new_ones(64)]), out, n, BLOCK=64)
    return out
"""
ALIGNED = """
from npu_compare import compare_case_result

def main(api):
    x = torch.randn(64).cuda()
    result = compare_case_result(case_id="aligned", actual=api(x), golden=-x, inputs=(x,), compute=True)
    assert result.passed, result.message
"""


def score(test, operator, *flags):
    return warm("score", test, "--operator", operator, "--jobs", 1, *flags)


def fates(outcome):
    return {mutant["after"]: (mutant["fate"], mutant["cause"]) for mutant in outcome.result["mutants"]["each"]}


def test_a_weak_test_is_shown_its_survivors_in_a_sibling_module(tmp_path):
    write(tmp_path / "kernels.py", IMPORTS, KERNELS)
    operator = write(tmp_path / "op.py", IMPORTS, WRAPPER)
    test = write(tmp_path / "test_op.py", handwritten("standalone", ALIGNED))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = score(test, operator, "--min-score", 90, "--html", page := tmp_path / "page.html")
    assert f"survived: {tmp_path}/kernels.py:8, mask-dropped" in page.read_text()
    page.unlink()
    assert outcome.verdict == "failed weak-test"
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    found = fates(outcome)
    assert found["tl.store(out + i, -tl.load(x + i))"] == ("survived", "memory")
    assert found["tl.store(out + i, tl.load(x + i), mask=i < n)"] == ("killed", "values")
    assert found["tl.store(out - i, -tl.load(x + i), mask=i < n)"] == ("killed", "memory")
    mutants = outcome.result["mutants"]
    assert mutants["witnessed"] - mutants["killed"] == 2 and mutants["killed"] == sum(mutants["causes"].values())
    text = report.as_text(from_json(Result, outcome.result))
    assert f"survived: {tmp_path}/kernels.py:8, mask-dropped" in text and "witness: float32, " in text


LOOPING = """
import torch

def frob(x):
    assert x.dtype == torch.float32
    turns = 4
    while turns:
        turns = turns - 1
    return x.view(x.shape[:0] + x.shape).to(torch.float32)
"""


def test_only_witnessed_mutants_count_and_a_test_without_a_reference_has_the_operators_results(tmp_path):
    operator = write(tmp_path / "op.py", LOOPING)
    test = write(tmp_path / "test.py", differential_test("{'a': (r(5),)}", kind="torch-function"))
    outcome = score(test, operator, "--timeout", 2, "--min-score", 100)
    assert outcome.verdict == "unverified"
    assert sorted(fates(outcome).values(), key=str) == [
        ("cannot-run", None),  # a tuple less a tuple
        ("killed", "timeout"),
        ("killed", "values"),
        ("no-witness", None),
        ("no-witness", None),
    ]
    assert [outcome.result["mutants"][key] for key in ("total", "witnessed", "killed")] == [5, 2, 2]


def test_there_is_no_score_if_the_budget_ends_before_any_mutant(tmp_path):
    operator = write(tmp_path / "op.py", LOOPING)
    test = write(tmp_path / "test.py", differential_test("{'a': (r(5),)}", kind="torch-function"))
    assert score(test, operator, "--budget", 0.001).verdict == "not_run too-slow"


def test_the_search_takes_the_spec_of_the_settings(tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.testgen]\nspec = "absent.yaml"\n')
    test = write(tmp_path / "test.py", differential_test("{'a': (r(5),)}", kind="torch-function"))
    assert score(test, write(tmp_path / "op.py", LOOPING)).verdict == "refused bad-spec"


def test_there_is_no_score_if_the_operator_fails_or_the_test_never_feels_a_mutant(tmp_path):
    write(tmp_path / "kernels.py", IMPORTS, KERNELS.replace("-tl", "tl"))
    operator = write(tmp_path / "op.py", IMPORTS, WRAPPER)
    test = write(tmp_path / "test_op.py", handwritten("standalone", ALIGNED))
    failing = score(test, operator)
    assert failing.verdict == "failed mismatch" and failing.result["mutants"] is None
    write(tmp_path / "kernels.py", IMPORTS, KERNELS)
    write(test, handwritten("standalone", "import kernels\n" + ALIGNED))
    unfelt = score(test, operator, "--min-score", 50)
    assert unfelt.verdict == "refused no-score" and "kernels.py isn't mutated" in unfelt.result["gaps"][-1]


CAPPED = """
import torch

def frob(x):
    assert x.dtype == torch.float32
    return x.clamp(max=1e9)

def frob_reference(x):
    return torch.minimum(x, torch.full_like(x, 1e9))
"""


def test_strengthening_adds_a_case_that_kills_the_survivor_and_regenerating_keeps_it(tmp_path):
    operator, test = write(tmp_path / "op.py", CAPPED), tmp_path / "test_op.py"
    mutant = write(tmp_path / "mutant.py", CAPPED.replace("max=1e9", "max=1.01e9"))
    assert gen(operator).verdict == run(test, mutant).verdict == "passed"
    assert gen(operator, "--strengthen").verdict == "passed"
    text = test.read_text()
    assert text.count('Case("witness') == 1 and run(test, mutant).verdict == "failed mismatch"
    assert gen(operator).verdict == "passed" and test.read_text() == text
