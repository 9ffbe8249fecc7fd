"""Staleness after a change to testgen itself, tried on a changed copy of it."""

import shutil
from pathlib import Path

import pytest
from support import BARE, CORRECT, cli, edited, warm, write

import testgen

ROOT = Path(testgen.__file__).parents[2]
PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 3 - 1

n = 4096

def get_inputs():
    return [torch.rand(n, n)]
"""


@pytest.fixture
def upgraded(tmp_path):
    def upgrade(name, old, new):
        for folder in "src", "templates":
            shutil.copytree(ROOT / folder, tmp_path / "other" / folder)
        path = tmp_path / "other" / name
        path.write_text(edited(path.read_text(), old, new))
        return {"PYTHONPATH": str(tmp_path / "other/src")}

    return upgrade


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "ops/op.py", CORRECT)
    assert warm("gen", tmp_path / "ops", "--mode", "standalone", "--no-validate").status == "ok"
    return tmp_path / "ops"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("src/testgen/planning/cases.py", "MIN_CASES = 5", "MIN_CASES = 25"),
        ("src/testgen/testfile/code.py", "WIDTH = 88", "WIDTH = 60"),
        ("templates/standalone.py.jinja", "All tests passed!", "Done."),
    ],
)
def test_any_change_to_what_is_written_makes_a_test_stale(project, upgraded, name, old, new):
    env = upgraded(name, old, new)
    assert cli("gen", project, "--check", env=env).verdict == "stale stale"
    assert cli("gen", project, "--no-validate", env=env).status == "ok"
    assert cli("gen", project, "--check", env=env).status == "ok"


def test_a_change_that_writes_the_same_leaves_even_an_edited_test_current(project, upgraded):
    env = upgraded("src/testgen/planning/cases.py", "MIN_CASES = 5", "MIN_CASES = 2 + 3")
    test = project / "test_op.py"
    test.write_text(text := test.read_text() + "# mine\n")
    assert cli("gen", project, "--check", env=env).status == "ok"
    assert cli("gen", project, env=env).status == "passed" and test.read_text() == text
    write(project / "op.py", CORRECT + "# changed\n")
    assert cli("gen", project, "--check", env=env).status == "stale"


@pytest.mark.parametrize("source", [BARE.replace("blend_kernel", "add_kernel"), PROBLEM], ids=["hint", "problem"])
def test_where_only_a_run_could_tell_a_gap_says_so_and_nothing_is_lost(tmp_path, upgraded, source):
    write(tmp_path / "ops/op.py", source)
    assert warm("gen", tmp_path / "ops", "--mode", "standalone").status == "unverified"
    test = tmp_path / "ops/test_op.py"
    text = test.read_text()
    assert warm("gen", test.parent, "--check").result["gaps"] == []
    env = upgraded("src/testgen/planning/cases.py", "MIN_CASES = 5", "MIN_CASES = 2 + 3")
    for flag in "--check", "--no-validate":
        outcome = cli("gen", test.parent, flag, env=env)
        assert outcome.status == "ok" and "only validating" in outcome.result["gaps"][0] and test.read_text() == text
    test.write_text(text + "# mine\n")
    assert cli("gen", test.parent, env=env).status == "unverified" and test.read_text() == text + "# mine\n"


def test_an_upgrade_runs_every_test_once_more(project, upgraded):
    assert [warm("gen", project).status for _ in range(2)] == ["passed", "ok"]
    env = upgraded("src/testgen/planning/cases.py", "MIN_CASES = 5", "MIN_CASES = 2 + 3")
    assert [cli("gen", project, env=env).status for _ in range(2)] == ["passed", "ok"]
