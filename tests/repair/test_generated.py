"""The loop inside `gen`, and `repair` on generated tests."""

import math
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import CORRECT, IMPORTS, WRONG, edited, gen, repair, run, write

from testgen.model.findings import Code, Finding
from testgen.model.header import is_edited
from testgen.model.run import RunResult
from testgen.repair.loop import Round, settle
from testgen.testfile.loader import load


def with_check(source, statement):
    """The check is out of the analyzer's sight, so that only a run can show it."""
    hidden = f"\n\ndef check(x, n):\n    {statement}\n\n\nCHECKS = [check]\n"
    return (
        "import time\n" + edited(source, "    blend_kernel[", "    eval('CHECKS')[0](x, n)\n    blend_kernel[") + hidden
    )


def any_dtype(source):
    return edited(source, " == torch.float32", " in (torch.float32, torch.float16, torch.bfloat16)")


def elements(folder):
    cases = load((folder / "test_op.py").read_text()).plan.cases
    return {case.id: math.prod(case.totals.values()) for case in cases}


def test_a_precondition_is_learned_recorded_and_kept(tmp_path):
    operator = write(tmp_path / "op.py", with_check(CORRECT, "assert x.shape[-1] % 8 == 0"))
    first = gen(operator)
    assert first.verdict == "passed" and "% 8 == 0" in first.result["repairs"][0], first
    text = (test := tmp_path / "test_op.py").read_text()
    assert any(n > 64 and n % 64 for n in elements(tmp_path).values())  # the tail is still there
    assert subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", test], check=False).returncode == 0
    for flags in [], ["--no-validate"]:
        assert gen(operator, *flags).result["repairs"] == first.result["repairs"]
        assert test.read_text() == text
    assert (run(test, operator).verdict, repair(test, operator).result["repairs"]) == ("passed", [])
    # Once the check is gone the repair goes too, or it would hide this bug.
    write(operator, edited(CORRECT, "n, BLOCK=64", "n // 8 * 8, BLOCK=64"))
    assert gen(operator).status == "failed" and "REPAIRS" not in test.read_text()


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("if x.shape[-1] != 48: raise ValueError('wants 48 columns')", "== 48"),
        (
            "if x.dtype == torch.bfloat16: raise RuntimeError('EZ1001 not implemented for DT_BFLOAT16')",
            "without bfloat16",
        ),
        ("assert x.dtype != torch.float16", "without float16"),
        ("assert x.dtype != torch.float16 or x.shape[-1] % 2 == 0", "other sizes for ragged-float16"),
        ("assert x.abs().max() < 50", "without large values"),
        ("if n > 150: raise RuntimeError('ub overflow, requires 9 bits while 8 bits available')", "<= 1"),
    ],
    ids=["nothing-accepted", "device-dtype", "own-dtype", "one-dtypes-sizes", "values", "tile"],
)
@pytest.mark.slow
def test_the_contract_is_narrowed_and_a_bug_stays_caught(tmp_path, statement, words):
    good = gen(write(tmp_path / "good/op.py", with_check(any_dtype(CORRECT), statement)))
    assert good.verdict == "passed" and words in good.result["repairs"][0], (good, good.result["repairs"])
    assert gen(write(tmp_path / "bad/op.py", with_check(any_dtype(WRONG), statement))).verdict == "failed mismatch"


@pytest.mark.parametrize(
    "statement",
    [
        "raise RuntimeError('ub overflow, requires 9 bits while 8 bits available')",
        "if n > 64: raise RuntimeError('ub overflow, requires 9 bits while 8 bits available')",
        "if n % 64: raise RuntimeError('CUDA error: an illegal memory access was encountered')",
        "torch.ones(2).view(2 + n % 64)",
    ],
    ids=["every-size", "second-tile", "stray-access", "unknown"],
)
def test_an_error_of_the_operators_own_changes_nothing(tmp_path, statement):
    outcome = gen(write(tmp_path / "op.py", with_check(CORRECT, statement)))
    assert (outcome.status, outcome.result["repairs"]) == ("failed", [])


@pytest.mark.parametrize(
    "check",
    ["assert out.isfinite().all()", "verify(out)", "out = out.squeeze(); assert out.shape == x.shape"],
    ids=["inline", "helper", "shape"],
)
def test_a_check_on_the_result_is_no_precondition(tmp_path, check):
    spoilt = edited(CORRECT, "x + 2 * y, mask", "x + 2 * y + tl.where(x > 50, float('nan'), 0.0), mask")
    source = edited(CORRECT if "shape" in check else spoilt, "    return out", f"    {check}\n    return out")
    outcome = gen(write(tmp_path / "op.py", source, "def verify(t):\n    assert t.isfinite().all()\n"))
    assert (outcome.verdict, outcome.result["repairs"]) == ("failed operator-error", [])


def test_wrong_values_beside_undefined_ones_are_not_repaired_away(tmp_path):
    source = edited(CORRECT, "return x + 2 * y", "return x.exp() + y")
    source = edited(source, "x + 2 * y, mask", "tl.exp(tl.minimum(x, 10.0)) + y, mask")
    assert gen(write(tmp_path / "op.py", source)).verdict == "failed mismatch"


def test_an_error_on_an_option_that_the_reference_takes_stays(tmp_path):
    source = edited(CORRECT, "frob(x, y):", "frob(x, y, twice=False):\n    eval('[0]')[int(twice)]")
    source = edited(source, "frob_reference(x, y)", "frob_reference(x, y, twice=False)")
    assert gen(write(tmp_path / "op.py", source)).verdict == "failed operator-error"


def test_repair_keeps_a_dtype_that_used_to_work(tmp_path):
    source = edited(CORRECT, " and x.dtype == y.dtype == torch.float32", "")
    operator = write(tmp_path / "op.py", source)
    assert gen(operator).verdict == "passed"
    write(operator, edited(source, "    return out", "    torch.mv(x.reshape(1, -1), torch.ones(n))\n    return out"))
    assert repair(tmp_path / "test_op.py", operator).verdict == "failed operator-error"


def test_a_round_that_loses_a_fault_is_undone():
    def version(text):
        return SimpleNamespace(text=text)

    rejection = Finding(Code.INPUT_REJECTED, "no", "a")
    for others, kept in ([Finding(Code.MISMATCH, "wrong", "b")], "first"), ([], "second"):
        first = Round(version("first"), RunResult(findings=(rejection, *others)))
        assert settle(first, lambda _: version("second"), lambda _: RunResult()).test.text == kept


def test_a_few_rejected_sizes_are_not_taken_for_a_limit(tmp_path):
    source = edited(CORRECT, "x + 2 * y, mask", "x + 2 * y + (n > 150), mask")
    outcome = gen(write(tmp_path / "op.py", with_check(source, "assert not 100 < n < 140")))
    assert outcome.status == "failed" and "mismatch" in outcome.codes


ROWS = """
@triton.jit
def gram_kernel(x_ptr, out_ptr, K, BLOCK: tl.constexpr):
    i, k = tl.arange(0, 16), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i[:, None] * K + k[None, :], mask=k[None, :] < K, other=0.0)
    tl.store(out_ptr + i[:, None] * 16 + i[None, :], tl.dot(x, tl.trans(x)))

def frob(x):
    assert x.dim() == 2 and x.shape[0] == 16 and x.shape[1] <= 32 and x.dtype == torch.float16
    out = torch.empty((16, 16), device=x.device)
    gram_kernel[(1,)](x.contiguous(), out, x.shape[1], BLOCK=eval("triton.next_power_of_2(x.shape[1])"))
    return out
"""


def test_a_tile_that_the_real_compiler_finds_too_small(tmp_path):
    outcome = gen(write(tmp_path / "op.py", IMPORTS, ROWS), "--compile-for", "sm_80")
    assert outcome.verdict == "unverified" and ">= 9" in outcome.result["repairs"][0], outcome


def test_a_timeout_gives_smaller_shapes_with_a_tail_and_several_tiles(tmp_path):
    outcome = gen(write(tmp_path / "op.py", with_check(CORRECT, "time.sleep(600 * (n > 150))")), "--timeout", "2")
    assert outcome.verdict == "passed" and "smaller shapes" in outcome.result["repairs"][0], outcome
    sizes = elements(tmp_path)
    assert (
        max(sizes.values()) <= 150 and sizes["ragged"] > 64 and sizes["ragged"] % 64 and sizes["several-tiles"] == 128
    )


@pytest.mark.parametrize("when", ["True", "n > 64 and n % 64", "n > 64 and n % 64 == 0"])
def test_a_hang_that_size_does_not_explain_is_the_operators(tmp_path, when):
    outcome = gen(write(tmp_path / "op.py", with_check(CORRECT, f"time.sleep(600 * bool({when}))")), "--timeout", "2")
    assert (outcome.verdict, outcome.result["repairs"]) == ("failed timeout", [])


@pytest.mark.parametrize("mode", ["standalone", "differential"])
@pytest.mark.parametrize(
    ("old", "new", "code", "least"),
    [
        ("x + 2 * y, mask", "x + 2 * y + (i == 100), mask", "mismatch", 101),
        ("y_ptr + i, mask=i < n", "y_ptr + i, mask=(i < n) | (i > 100)", "out-of-bounds-read", 65),
    ],
    ids=["values", "memory"],
)
@pytest.mark.slow
def test_a_failure_is_shrunk_and_its_case_outlives_the_fix(tmp_path, mode, old, new, code, least):
    operator, test = write(tmp_path / "op.py", edited(CORRECT, old, new)), tmp_path / "test_op.py"
    outcome = gen(operator, "-o", test, mode=mode)
    assert (outcome.verdict, outcome.result["repairs"]) == (f"failed {code}", [])
    assert least <= elements(tmp_path)["minimal"] <= least + 3 and outcome.result["minimal_case"].startswith(
        "minimal: "
    )
    assert run(test, operator, "--case", "minimal").verdict == f"failed {code}"
    text = test.read_text()
    assert gen(operator, "-o", test, mode=mode).status == repair(test, operator).status == "failed"
    assert test.read_text() == text
    fixed = gen(write(operator, CORRECT), "-o", test, mode=mode)
    assert fixed.verdict == "passed" and "minimal" in [case["id"] for case in fixed.result["cases"]]


def test_repair_generates_afresh_what_gen_would_have(tmp_path):
    source = with_check(CORRECT, "assert x.shape[-1] % 8 == 0")
    operator, test = write(tmp_path / "a/op.py", source), tmp_path / "a/test_op.py"
    gen(operator, "--no-validate", "--device", "npu")
    assert run(test, operator).verdict == "refused input-rejected"
    assert repair(test, operator).verdict == "passed"
    gen(write(tmp_path / "b/op.py", source), "--device", "npu")
    assert test.read_text() == (tmp_path / "b/test_op.py").read_text()
    assert sorted(path.name for path in test.parent.iterdir()) == ["op.py", "test_op.py"]


def test_repair_never_lets_an_operator_start_writing_its_input(tmp_path):
    source = CORRECT.replace("frob_reference", "unused")
    gen(operator := write(tmp_path / "op.py", source), "--no-validate")
    text = (test := tmp_path / "test_op.py").read_text()
    write(operator, edited(source, "    return out", "    y.zero_()\n    return out"))
    assert repair(test, operator).verdict == "failed input-mutated" and test.read_text() == text


def test_an_edited_test_changes_only_in_its_rows(tmp_path):
    statement = "assert x.shape[-1] % 8 == 0 and x.dtype != torch.bfloat16"
    gen(operator := write(tmp_path / "op.py", with_check(any_dtype(CORRECT), statement)), "--no-validate")
    test = tmp_path / "test_op.py"
    mine = edited(test.read_text(), "def make_inputs", "#  m\u00edo ,  spaced\t\nX=( 1,2 )\ndef make_inputs")
    test.write_bytes(before := b"\xef\xbb\xbf" + mine.replace("\n", "\r\n").encode())
    outcome = repair(test, operator)
    assert outcome.verdict == "passed" and len(outcome.result["repairs"]) == 2, outcome
    after = test.read_bytes()
    assert after.partition(b"CASES = [")[0] == before.partition(b"CASES = [")[0]
    assert after.partition(b"# fmt: on")[2] == before.partition(b"# fmt: on")[2]
    assert after.count(b"\n") == after.count(b"\r\n") and is_edited(test.read_text())
    assert gen(operator, "--no-validate").verdict == "refused cannot-write"
    assert len(gen(operator, "--no-validate", "--force").result["repairs"]) == 2


def test_a_recorded_condition_is_never_executed(tmp_path):
    gen(operator := write(tmp_path / "op.py", CORRECT), "--no-validate")
    entry = {"require": f"open({str(tmp_path / 'ran')!r}, 'w')", "why": "x"}
    write(test := tmp_path / "test_op.py", test.read_text(), f"REPAIRS = [{entry!r}, 7]\n")
    outcome = gen(operator, "--force")
    assert (outcome.verdict, outcome.result["repairs"], (tmp_path / "ran").exists()) == ("passed", [], False)
