"""An operator is never rid of its test by going wrong."""

from pathlib import Path

import pytest
from support import BARE, CORRECT, IMPORTS, REFERENCE, WRONG, edited, gen, run, warm, with_block, write

OPERATOR, TEST = Path("op.py"), Path("test_op.py")
TORCH = """\
import time
import torch


def frob(x, y):
    assert x.shape == y.shape and x.dtype == y.dtype == torch.float32
    out = x + 2 * y
    return out
"""
CHECK = "    assert x.shape == y.shape and x.dtype == y.dtype == torch.float32\n"
# The test's sizes follow the block, so with a smaller one only the old test reaches the fault.
BEYOND = with_block(edited(CORRECT, "x + 2 * y, mask", "x + 2 * y + (i > 100), mask"), 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first(source, status="passed"):
    assert gen(write(OPERATOR, source)).status == status
    return TEST.read_text()


def gaps(outcome):
    return "\n".join(outcome.result["gaps"])


@pytest.mark.parametrize(
    "body",
    [
        "    t = time.perf_counter()\n    out = x + 3 * y\n    print(time.perf_counter() - t)\n    return out + 0\n",
        "    out = x + 3 * y\n    if torch.allclose(x, y):\n        print('alike')\n    return out\n",
    ],
    ids=["clock", "allclose"],
)
def test_an_operator_that_times_or_compares_is_still_the_entrypoint(body, analyse):
    source = edited(TORCH, "    out = x + 2 * y\n    return out\n", body)
    assert analyse(source).api_name == "frob"
    first(TORCH + REFERENCE)
    outcome = gen(write(OPERATOR, source + REFERENCE))
    assert (outcome.verdict, outcome.result["api_name"]) == ("failed mismatch", "frob")


def test_a_function_that_times_or_compares_the_operator_is_still_no_candidate(analyse):
    others = """
    def reference(x, y):
        return x + 2 * y

    def confirm(x, y):
        out = frob(x, y)
        assert torch.allclose(out, x + 2 * y)
        return out

    def speed(x, y):
        start = time.time()
        frob(x, y)
        return time.time() - start
    """
    assert analyse(TORCH, others).api_name == "frob"


@pytest.mark.parametrize("signature", ["frob(x, y, z)", "twiddle(x, y)"], ids=["parameter", "name"])
def test_a_test_keeps_its_reference_until_forced(signature):
    text = first(CORRECT)
    # With a second reference in the file, only its name ties one to the operator.
    write(OPERATOR, edited(WRONG, "frob(x, y)", signature), "\n\ndef other_reference(x, y):\n    return x\n")
    outcome = warm("gen", ".", "--jobs", "1")
    assert outcome.exit_code in (1, 2) and "--force" in outcome.findings[0]["next"], outcome
    assert gen(OPERATOR, "--no-validate").verdict == "refused cannot-write"
    assert "--force" in gen(OPERATOR, "--check").findings[0]["next"] and TEST.read_text() == text
    assert gen(OPERATOR, "--force").status == "unverified" and TEST.read_text() != text


def test_a_right_operator_that_lost_its_reference_passes_by_the_old_test():
    text = first(CORRECT)
    outcome = gen(write(OPERATOR, BARE))
    assert outcome.verdict == "passed" and "lose its reference" in gaps(outcome) and TEST.read_text() == text
    assert gen(OPERATOR, "--ref", "none").verdict == "unverified"


def test_a_case_that_fails_is_not_dropped_until_it_is_fixed():
    text = first(CORRECT)
    outcome = gen(write(OPERATOR, BEYOND))
    assert outcome.verdict == "failed mismatch" and "kept as it was" in gaps(outcome) and TEST.read_text() == text
    outcome = gen(write(OPERATOR, with_block(CORRECT, 4)))
    assert outcome.verdict == "passed" and "earlier" not in gaps(outcome) and TEST.read_text() != text


def test_an_accepted_case_may_be_dropped_but_not_in_silence():
    text = first(CORRECT)
    write(OPERATOR, BEYOND)
    for _ in range(2):  # the new test doesn't show it, and that mustn't undo the accepting
        assert warm("accept", OPERATOR, "--reason", "known", "--code", "mismatch").verdict == "ok"
    assert TEST.read_text() == text
    outcome = gen(OPERATOR)
    assert outcome.verdict == "passed" and "lacks the earlier one's mismatch" in gaps(outcome)
    assert TEST.read_text() != text and outcome.notices_of_cases == []


def test_an_accepted_fault_elsewhere_does_not_stand_in_for_a_dropped_case():
    known = "x + 2 * y", "x + 2 * y + (n == 1)"
    text = first(edited(CORRECT, *known), "failed")
    assert warm("accept", OPERATOR, "--reason", "known", "--code", "mismatch").verdict == "ok"
    assert gen(write(OPERATOR, edited(BEYOND, *known))).verdict == "failed mismatch" and TEST.read_text() == text


def test_a_hazard_that_both_tests_show_keeps_no_test_back():
    loose = edited(CORRECT, "    x, y = x.contiguous(), y.contiguous()\n", "")
    text = first(loose, "failed")
    outcome = gen(write(OPERATOR, with_block(loose, 32)))
    assert outcome.verdict == "failed layout-dependent" and "earlier" not in gaps(outcome) and TEST.read_text() != text


def test_cases_that_the_operator_now_rejects_are_named():
    first(CORRECT)
    outcome = gen(write(OPERATOR, edited(CORRECT, CHECK, f"{CHECK}    assert x.numel() % 64 == 0\n")))
    assert outcome.verdict == "passed" and "earlier one's input-rejected" in gaps(outcome)


def test_a_reference_that_changes_with_its_operator_replaces_the_test():
    first(CORRECT)
    assert gen(write(OPERATOR, CORRECT.replace("2 * y", "3 * y"))).verdict == "passed"


def test_a_timeout_shrinks_the_test_only_while_it_lasts():
    slow = f"{CHECK}    time.sleep(600 * (x.numel() > 150 and os.path.exists({str(Path('busy').absolute())!r})))\n"
    text = first("import os, time\n" + edited(CORRECT, CHECK, slow))
    TEST.unlink()
    Path("busy").touch()
    assert "smaller shapes" in warm("gen", ".", "--mode", "standalone", "--timeout", "2").result["repairs"][0]
    Path("busy").unlink()
    outcome = warm("gen", ".")
    assert (outcome.verdict, outcome.result["repairs"], TEST.read_text()) == ("passed", [], text)


def test_run_repeats_the_gaps_and_assumptions():
    made = gen(write(OPERATOR, IMPORTS + "\n\ndef softmax_like(x, w):\n    return x * w\n")).result
    again = run(TEST, OPERATOR).result
    assert made["gaps"] and made["assumptions"]
    assert [set(made[key]) - set(again[key]) for key in ("gaps", "assumptions")] == [set(), set()]


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_an_edit_saved_during_validation_is_kept(flags):
    first(CORRECT)
    saves = f"open({str(TEST.absolute())!r}, 'a').write('# mine\\n')"
    outcome = gen(write(OPERATOR, edited(CORRECT, CHECK, f"{CHECK}    {saves}\n")), *flags)
    assert outcome.verdict == "refused cannot-write" and TEST.read_text().endswith("# mine\n")


def test_another_operators_test_is_not_overwritten():
    write(OPERATOR, CORRECT)
    gen(OPERATOR, "--no-validate")
    text, other = TEST.read_text(), write(Path("other.py"), CORRECT)
    outcome = gen(other, "-o", TEST, "--no-validate")
    assert outcome.verdict == "refused cannot-write" and "op.py" in outcome.findings[0]["message"]
    assert TEST.read_text() == text and gen(other, "-o", TEST, "--no-validate", "--force").verdict == "ok"
