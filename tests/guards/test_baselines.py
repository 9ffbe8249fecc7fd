"""With no reference, a baseline is all that knows the right values."""

from pathlib import Path

import pytest
from support import BARE, edited, gen, run, warm, with_block, write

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


@pytest.mark.parametrize("source", [BUGGY, with_block(BUGGY, 16)], ids=["same-cases", "other-cases"])
@pytest.mark.slow
def test_a_difference_fails_until_the_baseline_is_updated(source, baseline):
    for flags in [], ["--force"]:
        outcome = generated(source, *flags)
        assert (outcome.verdict, outcome.result["values"]) == ("failed mismatch", "wrong")
        assert "--update-baseline" in outcome.findings[0]["next"] and ARCHIVE.read_bytes() == baseline
    assert generated(source, "--update-baseline").verdict == "unverified" and PREVIOUS.read_bytes() == baseline
    assert generated(BARE).verdict == "failed mismatch"


def test_the_same_results_from_other_blocks_need_no_flag(baseline):
    outcome = generated(with_block(BARE, 16))
    assert (outcome.verdict, outcome.result["values"]) == ("unverified", "consistent")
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


@pytest.mark.parametrize("edit", ["", "# mine\n"], ids=["generated", "edited"])
def test_a_damaged_baseline_is_refused_and_kept(edit, baseline):
    write(TEST, TEST.read_text() + edit)
    ARCHIVE.write_bytes(baseline[:300])
    assert warm("gen", ".").verdict == "refused bad-archive" and ARCHIVE.read_bytes() == baseline[:300]


def test_steps_within_a_promised_accuracy_do_not_add_up():
    def scaled(factor):
        return edited(BARE, "x + 2 * y", f"(x + 2 * y) * {factor}")

    write(Path("op.testgen.yaml"), "accuracy: {rtol: 0.05, reason: it is approximate}\n")
    generated(scaled(1.0))
    first = ARCHIVE.read_bytes()
    assert generated(scaled(1.04)).verdict == "unverified" and warm("gen", ".", "--check").verdict == "ok"
    assert generated(scaled(1.08)).verdict == "failed mismatch" and ARCHIVE.read_bytes() == first


def test_the_commands_agree_on_an_accepted_difference(baseline):
    write(OPERATOR, BUGGY)
    assert warm("accept", TEST, "--reason", "known").verdict == "failed mismatch"
    assert warm("accept", TEST, "--reason", "known", "--code", "mismatch").verdict == "ok"
    assert [warm("gen", ".", *flags).verdict for flags in ([], ["--check"])] == ["unverified", "ok"]
    assert ARCHIVE.read_bytes() == baseline
    assert run(TEST, OPERATOR).result["notices"] == []


def test_another_entrypoints_baseline_blames_nobody(baseline):
    TEST.unlink()
    outcome = generated(BUGGY.replace("def frob", "def blip"))
    assert outcome.verdict == "refused bad-archive" and "baseline of frob" in outcome.findings[0]["message"]
    assert ARCHIVE.read_bytes() == baseline


def test_a_renamed_entrypoint_is_still_held_to_its_baseline():
    generated(BARE, "--all-apis")
    renamed = BUGGY.replace("def frob", "def blip")
    outcome = generated(renamed, "--all-apis")
    assert outcome.status == "refused" and "--force" in outcome.findings[0]["next"]
    assert sorted(Path().glob("*_result.pt")) == [ARCHIVE]
    assert generated(renamed, "--all-apis", "--force").verdict == "refused bad-archive"
    assert generated(BARE.replace("def frob", "def blip"), "--all-apis", "--force").verdict == "unverified"


@pytest.mark.parametrize("settings", ["", 'test-root = "tests"'], ids=["beside", "mirrored"])
def test_a_renamed_file_does_not_shed_its_test_unseen(settings):
    write(Path("pyproject.toml"), f"[tool.testgen]\n{settings}\n")
    gen(write(Path("ops/op.py"), BARE), "--no-validate")
    Path("ops/op.py").rename("ops/other.py")
    write(Path("ops/unrelated.py"), BARE.replace("def frob", "def blip"))
    outcome = gen("ops", "--no-validate")
    assert [result["status"] for result in outcome.results] == ["refused", "ok"]
    assert outcome.findings[0]["location"].endswith("test_op.py")
    assert gen("ops", "--check").status == "stale"
    next(Path().rglob("test_op.py")).unlink()
    assert gen("ops", "--no-validate").status == "ok"


def test_a_run_that_meets_its_baseline_is_not_repeated(baseline):
    write(OPERATOR, BARE + "# a comment\n")
    assert [warm("gen", ".").status for _ in range(2)] == ["unverified", "ok"]
