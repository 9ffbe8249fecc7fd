"""`--style pytorch`, under a real pytest and on a real PrivateUse1 backend."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import CORRECT, cli, edited, gen, run, write

ADD = "import torch\n\n\ndef add(x, y):\n    return torch.add(x, y)\n"
SETTINGS = """
[tool.testgen]
style = "pytorch"
device = "toy"
dtypes = ["float32", "float16"]
markers = ["test_set_ci", "single_worker"]
"""
BACKENDS = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])}


def under_pytest(folder, *flags, env=None):
    command = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", *flags]
    return subprocess.run(command, cwd=folder, env=os.environ | BACKENDS | (env or {}), capture_output=True, text=True)


@pytest.mark.slow
def test_it_runs_under_xdist_with_opinfos_samples_and_catches_a_bug(tmp_path):
    write(tmp_path / "pyproject.toml", SETTINGS)
    outcome = cli("gen", write(tmp_path / "op.py", ADD), "--require", "toy", env=BACKENDS)
    assert outcome.verdict == "passed" and any("opinfo" in case["id"] for case in outcome.result["cases"]), outcome
    test = tmp_path / "test_op.py"
    assert "torch.bfloat16" not in test.read_text() and test.read_text().startswith("# test-mode: standalone\n")
    assert subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", test], check=False).returncode == 0
    process = under_pytest(tmp_path, "-n2", "-m", "test_set_ci and single_worker")
    assert f"{len(outcome.result['cases'])} passed" in process.stdout, process.stdout
    wrong = write(tmp_path / "wrong.py", edited(ADD, "x, y)\n", "x, y, alpha=1.001)\n"))
    assert cli("run", test, "--operator", wrong, env=BACKENDS).verdict == "failed mismatch"


def test_without_the_device_the_cases_are_emulated_and_the_file_refuses_to_pass(tmp_path):
    write(
        tmp_path / "pyproject.toml", '[tool.testgen]\nmarkers = ["no_dynamo_reset"]\nmin-devices = 2\nfixtures = ["f"]'
    )
    outcome = gen(write(tmp_path / "op.py", CORRECT), "--style", "pytorch", "--device", "xpu")
    assert outcome.verdict == "passed" and "the file itself didn't" in outcome.result["gaps"][-1]
    text = (tmp_path / "test_op.py").read_text()
    assert "_dynamo.reset" not in text and "@deviceCountAtLeast(2)" in text and 'usefixtures("f")' in text
    process = under_pytest(tmp_path)
    assert process.returncode == 2 and "no test was made" in process.stdout


def test_run_emulates_the_file_and_watches_it(tmp_path):
    gen(operator := write(tmp_path / "op.py", CORRECT), "--style", "pytorch", "--no-validate")
    assert run(tmp_path / "test_op.py", operator).verdict == "passed"
    write(operator, edited(CORRECT, "y_ptr + i, mask=i < n", "y_ptr + i"))
    outcome = run(tmp_path / "test_op.py", operator)
    assert outcome.verdict == "failed out-of-bounds-read" and outcome.findings[0]["location"].endswith("op.py:10")


def test_opinfos_samples_get_the_functions_own_defaults(tmp_path):
    source = "import torch\n\n\ndef total(x, dim=-1, keepdim=True):\n    return torch.sum(x, dim, keepdim=keepdim)\n"
    outcome = gen(write(tmp_path / "op.py", source), "--style", "pytorch", "--device", "cpu")
    assert not outcome.findings and any("opinfo" in case["id"] for case in outcome.result["cases"]), outcome


def test_a_marker_is_only_a_name(tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.testgen]\nmarkers = ["a(print(1))"]')
    assert gen(write(tmp_path / "op.py", CORRECT), "--style", "pytorch").verdict == "refused usage"
