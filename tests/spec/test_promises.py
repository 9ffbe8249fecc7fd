"""What a spec declares contiguous, and the accuracy that it promises, hold wherever the test goes."""

import json
import os
import subprocess
import sys

import pytest
from support import BARE, CORRECT, REFERENCE, edited, gen, run, warm, write

ACCURACY = "accuracy: {rtol: 2e-3, reason: a fast approximation}\n"
PROMISED = "promised accuracy, on top of rounding: rtol 0.002 (a fast approximation)"
STRIDELESS = edited(CORRECT, "    x, y = x.contiguous(), y.contiguous()\n", "")


def off_by(error, reference=REFERENCE):
    return edited(BARE, "x + 2 * y", f"(x + 2 * y) * {1 + error}") + reference


def operator_with(folder, source, spec):
    write(folder / "op.testgen.yaml", spec)
    return write(folder / "op.py", source)


def test_only_the_declared_arguments_are_spared_the_layout_check(tmp_path):
    source = edited(STRIDELESS, "torch.empty_like(x)", "x.new_empty(x.shape)")
    outcome = gen(operator_with(tmp_path, source, "contiguous: [x]"))
    assert (outcome.verdict, {f["argument"] for f in outcome.findings}) == ("failed layout-dependent", {"y"})
    operator = operator_with(tmp_path, source, "contiguous: [x, y]")
    assert gen(operator).verdict == "passed"
    (tmp_path / "op.testgen.yaml").unlink()
    again = run(tmp_path / "test_op.py", operator)
    assert again.verdict == "passed"
    assert again.result["assumptions"].count("declared contiguous, so tried with no other strides: x and y") == 1


# Wrong, in both passes, in every layout that torch doesn't call contiguous.
FUSSY = """
import torch

def spoilt(x):
    return 2 * x + (0 if x.is_contiguous() else 1)

class Frob(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * spoilt(x) / 2

    @staticmethod
    def backward(ctx, upstream):
        return upstream * spoilt(*ctx.saved_tensors)
"""


def test_a_contiguous_argument_meets_no_other_strides_in_either_pass(tmp_path):
    spec = "dtypes: [fp32]\nargs: {x: [A, B, C]}\n"
    assert gen(operator_with(tmp_path, FUSSY, spec)).verdict == "failed layout-dependent"
    outcome = gen(operator_with(tmp_path, FUSSY, f"{spec}contiguous: [x]"))
    assert outcome.verdict == "unverified" and "the backward pass" in " ".join(outcome.result["coverage"])
    # A slice such as `x[1:]` is contiguous, so the declaration doesn't rule it out.
    offset = edited(FUSSY, "x.is_contiguous()", "x.storage_offset() % 2 == 0")
    assert gen(operator_with(tmp_path, offset, f"{spec}contiguous: [x]")).verdict == "failed layout-dependent"


@pytest.mark.slow
def test_a_strided_input_is_no_witness_where_it_is_ruled_out(tmp_path):
    copying = edited(CORRECT, "torch.empty_like(x)", "x.new_empty(x.shape)")
    operator = operator_with(tmp_path, copying, "contiguous: [x, y]")
    assert gen(operator).verdict == "passed"
    (tmp_path / "op.testgen.yaml").unlink()
    mutants = warm("score", tmp_path / "test_op.py", "--operator", operator, "--jobs", 1).result["mutants"]["each"]
    assert {each["fate"] for each in mutants if "contiguous" in each["before"]} == {"no-witness"}


@pytest.mark.parametrize("mode", ["standalone", "differential"])
def test_a_promise_allows_that_much_and_no_more(tmp_path, mode):
    operator = write(tmp_path / "op.py", off_by(1e-3))
    assert gen(operator, "-o", tmp_path / "strict.py", mode=mode).verdict == "failed mismatch"
    write(tmp_path / "op.testgen.yaml", ACCURACY)
    made = gen(operator, "-o", test := tmp_path / "t.py", mode=mode)
    assert (made.verdict, made.result["assumptions"].count(PROMISED)) == ("passed", 1)
    (tmp_path / "op.testgen.yaml").unlink()
    for error, verdict in (1e-3, "passed"), (3e-3, "failed mismatch"):
        outcome = run(test, write(tmp_path / "other.py", off_by(error)), "--report", report := tmp_path / "r.json")
        replayed = warm("replay", report)
        assert (outcome.verdict, replayed.verdict) == (verdict, verdict)
        assert PROMISED in outcome.result["assumptions"] and PROMISED in replayed.result["assumptions"]
    assert run(test, operator, "--policy", "npu-contract").verdict == "failed mismatch"
    document = json.loads(report.read_text())
    assert document["schema_version"] == 2  # a reader that knows no promises would judge otherwise
    document["comparisons"][0]["accuracy"]["rtol"] = 5
    assert warm("replay", write(report, json.dumps(document))).verdict == "refused bad-report"


def test_a_baseline_is_held_to_the_promise(tmp_path):
    operator = operator_with(tmp_path, BARE, ACCURACY)
    assert gen(operator, "-o", test := tmp_path / "t.py", mode="differential").verdict == "unverified"
    for error, verdict in (1e-3, "passed"), (3e-3, "failed mismatch"):
        assert run(test, write(tmp_path / "new.py", off_by(error, "")), "--ref", operator).verdict == verdict


@pytest.mark.parametrize(("error", "verdict"), [(1e-3, "unverified"), (1e-2, "failed layout-dependent")])
def test_repeated_calls_may_differ_by_the_promise(tmp_path, error, verdict):
    source = f"import torch\n\ndef frob(x):\n    return x * (2 if x.is_contiguous() else {2 + 2 * error})\n"
    assert gen(operator_with(tmp_path, source, f"{ACCURACY}dtypes: [fp32]")).verdict == verdict


def test_pytorchs_style_holds_to_the_promise_without_testgen(tmp_path):
    source = "import torch\n\ndef frob(x):\n    return x * {}\n\ndef frob_reference(x):\n    return x * 2\n"
    operator = operator_with(tmp_path, source.format(2.002), f"{ACCURACY}dtypes: [fp32]")
    made = gen(operator, "--style", "pytorch", "--device", "cpu")
    assert made.verdict == "passed" and not [gap for gap in made.result["gaps"] if "too tight" in gap]
    assert any(line.startswith("under pytest") for line in made.result["coverage"])
    assert run(tmp_path / "test_op.py", write(operator, source.format(2.006))).verdict == "failed mismatch"


def test_the_plugin_reads_both_from_the_test(tmp_path):
    source = edited(STRIDELESS, "x + 2 * y", "(x + 2 * y) * 1.001")
    gen(operator_with(tmp_path, source, f"{ACCURACY}contiguous: [x, y]"), "--no-validate")
    command = [sys.executable, "-m", "pytest", "-p", "testgen.pytest_plugin", "-q", "-k", "ragged", "test_op.py"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, "timeout": 300}
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


@pytest.mark.parametrize("source", [CORRECT, BARE], ids=["reference", "none"])
def test_a_promise_that_zeros_would_keep_is_refused(tmp_path, source):
    outcome = gen(operator_with(tmp_path, source, "accuracy: {atol: 20, reason: whatever}"))
    assert outcome.verdict == "refused bad-spec" and not (tmp_path / "test_op.py").exists()


def test_a_case_that_the_promise_leaves_unchecked_is_a_gap(tmp_path):
    spec = (
        "accuracy: {atol: 1e-3, reason: a table}\nargs: {x: [N], y: [N]}\ncases: [{id: wee, args: {x: [1e-4], y: [0]}}]"
    )
    outcome = gen(operator_with(tmp_path, CORRECT, spec))
    assert outcome.verdict == "passed"
    assert [gap for gap in outcome.result["gaps"] if gap.endswith("zeros would pass for an output of case wee")]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("accuracy: {rtol: 1e-3}", "needs a `reason`"),
        ("accuracy: {rtol: 1e-3, reason: null}", "needs a `reason`"),
        ("accuracy: {reason: none given}", "above 0"),
        ("accuracy: {rtol: 0.5, reason: fast}", "the most is 0.25"),
        ("accuracy: {atol: .inf, reason: fast}", "finite"),
        ("accuracy: {rtol: nan, reason: fast}", "finite"),
        ("accuracy: {atol: -1, reason: fast}", "not negative"),
        ("accuracy: {rtol: 1%, reason: fast}", "is a number"),
        ("contiguous: [z]", "tensor arguments, x and y"),
        ("args: {x: {shape: [N], contiguous: true}}", "write `contiguous: [x]`"),
    ],
)
def test_a_bad_promise_is_refused_at_its_line(tmp_path, spec, words):
    outcome = gen(operator_with(tmp_path, CORRECT, f"api: frob\n{spec}"), "--no-validate")
    (finding,) = outcome.findings
    assert finding["code"] == "bad-spec" and words in finding["message"] and finding["location"].endswith(".yaml:2")


def test_a_reason_stays_text_and_a_header_is_held_to_the_same_rules(tmp_path):
    spec = 'contiguous: x\naccuracy:\n  rtol: 1e-3\n  reason: |\n    é """ \\N\n    raise SystemExit # {a: b}\n'
    operator = operator_with(tmp_path, CORRECT, spec)
    inspected = warm("inspect", operator).result
    assert warm("inspect", operator_with(tmp_path, CORRECT, inspected["spec"])).result["spec"] == inspected["spec"]
    gen(operator, "--no-validate")
    test = tmp_path / "test_op.py"
    outcome = run(test, operator, "--case", "ragged")
    assert outcome.verdict == "passed"
    assert any(note.endswith('(é """ \\N raise SystemExit # {a: b})') for note in outcome.result["assumptions"])
    write(test, edited(test.read_text(), '"rtol": 0.001', '"rtol": 1'))
    assert run(test, operator).verdict == "refused bad-test"
