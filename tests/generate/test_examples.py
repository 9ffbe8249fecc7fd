"""The fused examples work, and their committed tests are what testgen writes today."""

import re
import shutil
from pathlib import Path

import pytest
from support import gen, warm

FUSED = Path(__file__).parents[2] / "examples" / "fused"
OPERATORS = sorted(path for path in FUSED.glob("*.py") if not path.name.startswith("test_"))


def without_digests(test):
    """They change with any line of testgen, which `--check` sees past."""
    return re.sub(r"(?m)^# testgen-(sources|digest): .*\n", "", test.read_text())


def test_the_committed_tests_are_up_to_date_and_unedited():
    outcome = warm("gen", FUSED, "--check", "--jobs", "1")
    assert [result["coverage"] for result in outcome.results] == [["up to date, and wasn't run"]] * 12, outcome


def test_the_family_is_complete():
    assert len(OPERATORS) == 12


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_an_example_passes_with_its_committed_test(operator, tmp_path):
    outcome = gen(shutil.copy(operator, tmp_path))
    assert outcome.verdict == "passed" and outcome.result["oracle"]["kind"] == "catalogue"
    name = f"test_{operator.name}"
    update = "testgen gen examples/fused --mode standalone"
    assert without_digests(tmp_path / name) == without_digests(FUSED / name), f"out of date: run `{update}`"
