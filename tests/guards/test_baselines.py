"""With no reference, a baseline is all that knows the right values."""

from pathlib import Path

import pytest
from support import BARE, edited, gen, run, warm, write

OPERATOR, TEST = Path("op.py"), Path("differential_test_op.py")
ARCHIVE, PREVIOUS = Path("op_result.pt"), Path("op_result.previous.pt")
BUGGY = edited(BARE, "x + 2 * y", "x + 3 * y")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def baseline():
    assert generated(BARE).verdict == "unverified"
    return ARCHIVE.read_bytes()


def generated(source, *flags):
    return gen(write(OPERATOR, source), *flags, mode="differential")


@pytest.mark.parametrize("source", [BUGGY, BUGGY.replace("64", "16")], ids=["same-cases", "other-cases"])
def test_a_difference_fails_until_the_baseline_is_updated(source, baseline):
    for flags in [], ["--force"]:
        outcome = generated(source, *flags)
        assert (outcome.verdict, outcome.result["values"]) == ("failed mismatch", "wrong")
        assert "--update-baseline" in outcome.findings[0]["next"] and ARCHIVE.read_bytes() == baseline
    assert generated(source, "--update-baseline").verdict == "unverified" and PREVIOUS.read_bytes() == baseline
    assert generated(BARE).verdict == "failed mismatch"


def test_the_same_results_from_other_blocks_need_no_flag(baseline):
    outcome = generated(BARE.replace("64", "16"))
    assert (outcome.verdict, outcome.result["values"]) == ("unverified", "unchecked")
    assert PREVIOUS.read_bytes() == baseline


def test_a_baseline_outlasts_its_test(baseline):
    TEST.unlink()
    assert generated(BUGGY).verdict == "failed mismatch" and ARCHIVE.read_bytes() == baseline and TEST.exists()


@pytest.mark.parametrize("edit", ["", "# mine\n"], ids=["generated", "edited"])
def test_accepting_a_difference_leaves_the_baseline_and_the_test(edit, baseline):
    text = write(TEST, TEST.read_text() + edit).read_text()
    write(OPERATOR, BUGGY)
    assert warm("accept", OPERATOR, "--reason", "known", "--code", "mismatch").verdict == "ok"
    assert (ARCHIVE.read_bytes(), TEST.read_text(), PREVIOUS.exists()) == (baseline, text, False)
    assert warm("accept", OPERATOR, "--reason", "known").result["notices"][0]["accepted"] == "known"
    if not edit:
        assert generated(BUGGY).verdict == "unverified" and ARCHIVE.read_bytes() == baseline


def test_a_baseline_run_keeps_the_previous_one_and_counts_the_differences(baseline):
    write(OPERATOR, edited(BARE, "x + 2 * y", "x + 2 * y + (n == 1)"))
    outcome = run(TEST, OPERATOR)
    assert outcome.verdict == "unverified" and outcome.result["gaps"][0].startswith("1 of the earlier baseline's")
    run(TEST, OPERATOR)
    assert PREVIOUS.read_bytes() == baseline != ARCHIVE.read_bytes()


def test_a_file_that_is_no_archive_is_left_alone():
    import torch

    torch.save({"weights": torch.ones(3)}, ARCHIVE)
    data = ARCHIVE.read_bytes()
    for outcome in generated(BARE), run(TEST, OPERATOR), run(TEST, write(Path("new.py"), BARE), "--ref", OPERATOR):
        assert outcome.exit_code == 0 and ARCHIVE.read_bytes() == data
    assert any("isn't an archive" in gap for gap in generated(BARE, "--update-baseline").result["gaps"])
