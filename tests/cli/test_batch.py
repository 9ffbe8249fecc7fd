"""Folders, staleness, and what CI reads."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
import yaml
from support import (
    BARE,
    CORRECT,
    IMPORTS,
    KERNEL,
    REFERENCE,
    WRAPPER,
    WRONG,
    cli,
    edited,
    gen,
    handwritten,
    launch,
    warm,
    with_block,
    write,
)

import testgen
from testgen.project.pool import results_in_parallel

ROOT = Path(__file__).parents[2]
PLAIN = "import torch\n\ndef frob(x):\n    return torch.clone(x + x)\n\ndef frob_reference(x):\n    return 2 * x\n"
EXPECTS_THRICE = """
from npu_compare import compare_case_result

def main(api):
    x = torch.randn(8).cuda()
    assert compare_case_result(case_id="a", actual=api(x), golden=3 * x, inputs=(x,), compute=True).passed
"""


def batch(*arguments):
    """By file name."""
    return {
        Path(r["operator"]).name: r["status"] for r in warm("gen", *arguments, "--jobs", "1").results if r["operator"]
    }


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_which_files_a_folder_or_a_glob_stands_for(tmp_path):
    (tmp_path / ".git").mkdir()
    write(tmp_path / ".gitignore", "build/\n*_old.py\n")
    write(tmp_path / "pyproject.toml", '[tool.testgen]\nexclude = ["ops/vendor"]\n')
    write(tmp_path / "ops/deep/.gitignore", "!kept_old.py\n")
    for name in (
        "a",
        "a_old",
        "build/b",
        "build/sub/c_old",
        "env/site-packages/d_old",
        "deep/kept_old",
        "vendor/v",
        ".hidden/h",
        "wip",
    ):
        write(tmp_path / f"ops/{name}.py", CORRECT)
    write(tmp_path / "ops/helpers.py", "X = 1\n")
    write(tmp_path / "ops/broken.py", "def (:\n")
    found = batch(tmp_path / "ops", "--check", "--exclude", "wip.py")
    assert found == {"a.py": "stale", "kept_old.py": "stale", "helpers.py": "skipped", "broken.py": "refused"}
    assert batch(f"{tmp_path}/ops/**/*_old.py", "--check") == {"kept_old.py": "stale"}
    assert batch(tmp_path / "ops/build", "--check") == {"b.py": "stale", "c_old.py": "stale"}
    shards = [batch(tmp_path / "ops", "--check", "--exclude", "wip.py", "--shard", f"{k}/3") for k in (1, 2, 3)]
    assert sum(map(len, shards)) == len(found) and shards[0] | shards[1] | shards[2] == found
    assert warm("gen", tmp_path / "ops", "--check", "--shard", "9/9").status == "ok"
    assert warm("gen", tmp_path / "ops", "--shard", "4/3").verdict == "refused usage"


@pytest.mark.parametrize("changed", ["op.py", "kernels.py", "op.testgen.yaml", "../ref.py", "../pyproject.toml"])
def test_whatever_a_test_is_made_from_makes_it_stale(tmp_path, changed):
    ops, settings = tmp_path / "ops", write(tmp_path / "pyproject.toml", "[tool.testgen]\n")
    write(ops / "kernels.py", IMPORTS, KERNEL)
    operator = write(ops / "op.py", IMPORTS, "from kernels import blend_kernel\n", WRAPPER)
    write(ops / "op.testgen.yaml", "dtypes: [fp32]\n")
    write(ops / "other.py", CORRECT)
    reference = write(tmp_path / "ref.py", REFERENCE)
    gen(operator, "--no-validate", "--ref", f"{reference}:frob_reference", "-o", test := ops / "checks/out.py")
    gen(ops / "other.py", "--no-validate", "--device", "cuda", mode="differential")
    assert set(batch(ops, "--check").values()) == {"ok", "skipped"}
    with (ops / changed).open("a") as file:
        file.write('device = "npu"\n' if ops / changed == ops / ".." / settings.name else "# edited\n")
    before = snapshot(tmp_path)
    assert batch(ops, "--diff", "--exclude", "kernels.py") == {"op.py": "stale", "other.py": "ok"}
    assert snapshot(tmp_path) == before
    batch(ops, "--no-validate", "--exclude", "kernels.py")
    assert [path for path, state in snapshot(tmp_path).items() if before.get(path) != state] == [test]
    assert "# oracle: ref frob_reference" in test.read_text()
    assert batch(ops, "--check", "--exclude", "kernels.py")["op.py"] == "ok"


def test_settings_by_path_and_hand_edits(tmp_path):
    override = '[[tool.testgen.overrides]]\npaths = ["npu/"]\ndevice = "npu"\nmode = "differential"\n'
    write(tmp_path / "pyproject.toml", '[tool.testgen]\nmode = "standalone"\n', override)
    operator, _ = write(tmp_path / "a.py", CORRECT), write(tmp_path / "npu/b.py", CORRECT)
    assert batch(tmp_path, "--no-validate") == {"a.py": "ok", "b.py": "ok"}
    assert 'DEVICE = "npu"' in (tmp_path / "npu/differential_test_b.py").read_text()
    mine = write(test := tmp_path / "test_a.py", test.read_text(), "# mine\n").read_text()
    assert batch(tmp_path, "--no-validate")["a.py"] == "ok"
    write(operator, with_block(CORRECT, 32))
    assert "\n+" in warm("gen", operator, "--diff").result["diff"]
    assert (batch(tmp_path, "--no-validate")["a.py"], test.read_text()) == ("refused", mine)
    assert batch(tmp_path, "--no-validate", "--force")["a.py"] == "ok" and "# mine" not in test.read_text()


def test_a_batch_in_ci(tmp_path):
    crashing = edited(BARE, "    return out", "    __import__('os').abort()\n    return out")
    for name, source in {"good": CORRECT, "bad, <a>": WRONG, "bare": BARE, "crash": crashing}.items():
        write(tmp_path / f"{name}.py", source)
    flags = ["gen", ".", "--mode", "standalone", "--jobs", "2", "--junit-xml", "r.xml"]
    process = launch(*flags, cwd=tmp_path, env={"GITHUB_ACTIONS": "true"})
    assert process.returncode == 1 and "2 failed, 1 unverified, 1 passed; emulated on the CPU" in process.stdout
    assert "::error file=bad%2C <a>.py,line=7,title=testgen%3A mismatch::" in process.stdout
    suite = ElementTree.parse(tmp_path / "r.xml").getroot()[0]
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert warm("gen", tmp_path, "--exclude", "*.py", "--junit-xml", tmp_path / "r.xml").status == "refused"
    assert "didn't finish" in (tmp_path / "r.xml").read_text()
    # What passed is left alone; what failed can't turn into `ok` by staying as it is.
    (tmp_path / "crash.py").unlink()
    assert batch(tmp_path) == {"bad, <a>.py": "failed", "bare.py": "ok", "good.py": "ok"}
    (tmp_path / "bad, <a>.py").unlink()
    assert batch(tmp_path, "--validate-all") == {"bare.py": "unverified", "good.py": "passed"}


def test_a_batch_leaves_out_only_what_has_run_clean_as_it_is(tmp_path):
    write(tmp_path / "op.py", PLAIN.replace("x + x", "x + 1"))
    assert batch(tmp_path, "--mode", "standalone", "--no-validate") == {"op.py": "ok"}
    assert batch(tmp_path) == {"op.py": "failed"}
    write(tmp_path / "op.py", PLAIN)
    assert [batch(tmp_path)["op.py"] for _ in range(2)] == ["passed", "ok"]
    assert batch(tmp_path, "--policy", "npu-contract") == {"op.py": "passed"}
    test = tmp_path / "test_op.py"
    for text in (
        edited(test.read_text(), "2 * x", "3 * x"),
        handwritten("standalone", EXPECTS_THRICE, kind="torch-function"),
    ):
        test.write_text(text)
        assert [batch(tmp_path, *flags)["op.py"] for flags in ([], [], ["--check"])] == ["failed", "failed", "ok"]
        assert test.read_text() == text


def test_an_operator_cant_be_rid_of_its_reference_or_its_test_by_going_wrong(tmp_path):
    operator = write(tmp_path / "op.py", "import torch\n\ndef my_odd_relu(x):\n    return x.clamp(min=0)\n")
    assert "hinted" in gen(operator).result["oracle"]["source"]
    write(operator, operator.read_text().replace("min=0", "max=0"))
    assert batch(tmp_path) == {"op.py": "failed"}
    assert batch(tmp_path, "--force") == {"op.py": "unverified"}
    write(operator, "X = 1\n")
    assert batch(tmp_path, "--check") == {"op.py": "refused"}


def test_references_and_tests_among_the_operators_get_no_tests(tmp_path):
    operator, _ = (
        write(tmp_path / "op.py", BARE),
        write(tmp_path / "plain.py", "import torch\n\ndef frob(x, y):\n    return torch.add(x, 2 * y)\n"),
    )
    write(tmp_path / "op.testgen.yaml", "reference: plain.py:frob\n")
    assert batch(tmp_path, "--mode", "standalone", "--no-validate") == {"op.py": "ok", "plain.py": "skipped"}
    assert batch(tmp_path, "--check", "--shard", "2/2") == {"plain.py": "skipped"}
    test = tmp_path / "test_op.py"
    assert batch(operator, test, "--check") == {"op.py": "ok"}
    test.write_text(edited(test.read_text(), "standalone", "damaged"))
    assert [gen(operator, "--no-validate", *flags).status for flags in ([], ["--force"])] == ["refused", "ok"]
    assert gen(operator, "--style", "pytorch", mode="differential").verdict == "refused usage"


def test_a_process_that_dies_stops_no_other_task():
    tasks = [lambda runner, slot, n=n: os._exit(9) if n == 1 else n for n in range(5)]
    assert dict(results_in_parallel(tasks, 2)) == {0: 0, 1: None, 2: 2, 3: 3, 4: 4}


def test_checking_what_is_unchanged_loads_no_parser(tmp_path):
    gen(write(tmp_path / "op.py", CORRECT), "--no-validate")
    outcome = cli("gen", tmp_path, "--check", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert outcome.status == "ok" and "libcst" not in outcome.stderr and "jinja2" not in outcome.stderr


def test_the_workflows_and_the_hooks_commands_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gen(write(tmp_path / "ops/op.py", CORRECT), "--no-validate")
    (job,) = yaml.safe_load((ROOT / "examples/ci/operator-tests.yml").read_text())["jobs"].values()
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    lines = [step["run"] for step in job["steps"] if step.get("run", "").startswith("testgen")]
    commands = [
        *(line.replace("${{ matrix.shard }}", "1") for line in lines),
        shlex.join([*hook["entry"].split(), "."]),
    ]
    assert [warm(*shlex.split(command)[1:]).status for command in commands] == ["ok", "passed", "ok"]


def test_the_python_api(tmp_path):
    operator = write(tmp_path / "-op.py", CORRECT)
    assert testgen.inspect(operator).api_name == "frob"
    assert testgen.generate(operator).status is testgen.inspect(tmp_path).status is testgen.Status.REFUSED
    made = testgen.generate(operator, mode="standalone", validate=False)
    wrong = testgen.run(made.test_file, write(tmp_path / "new.py", WRONG), case="ragged")
    assert (wrong.status, wrong.findings[0].code, wrong.backend.emulated) == ("failed", "mismatch", True)
    assert testgen.score(made.test_file, operator, min_score=101).status == "refused"
    light = "import sys, testgen; assert not {'torch', 'libcst', 'click'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", light], check=True)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("mode", "other"),
        ("timeout", -1),
        ("timeout", "soon"),
        ("timeout", float("inf")),
        ("require", ""),
        ("device", "?"),
    ],
)
def test_the_python_api_refuses_what_the_command_line_does(tmp_path, keyword, value):
    operator = write(tmp_path / "op.py", CORRECT)
    result = testgen.generate(operator, **{"mode": "standalone", keyword: value})
    assert (result.status, [finding.code for finding in result.findings]) == ("refused", ["usage"])
    assert gen(operator, f"--{keyword}={value}").verdict == "refused usage"
    assert list(tmp_path.iterdir()) == [operator]


def test_the_python_api_takes_what_prints_as_a_value_and_only_a_bool_for_a_switch(tmp_path):
    operator, mine = write(tmp_path / "op.py", CORRECT), write(tmp_path / "mine.py", "mine")
    made = testgen.generate(operator, mode="standalone", validate=False, device=torch.device("cpu"), spec=False)
    assert made.status == "ok" and 'DEVICE = "cpu"' in Path(made.test_file).read_text()
    refused = [
        testgen.generate(operator, mode="standalone", output=mine, force="no"),
        testgen.run(made.test_file, None),
        testgen.run(made.test_file, operator, timeout=True),
    ]
    assert [result.findings[0].code for result in refused] == ["usage"] * 3 and mine.read_text() == "mine"


def test_a_refused_interpreter_is_never_started(tmp_path):
    stub = write(tmp_path / "stub", f"#!/bin/sh\ntouch {tmp_path}/started\n")
    stub.chmod(0o755)
    assert cli("run", "t.py", "--operator", "op.py", "--remote-python", stub).verdict == "refused usage"
    assert list(tmp_path.iterdir()) == [stub]
