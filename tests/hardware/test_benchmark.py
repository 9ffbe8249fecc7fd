"""benchmarks/hardware.py, on a mock GPU whose `%` is off in its third digit, and whose `exp` in its last."""

import importlib
import json
import sys
import time

import pytest
from hardware.support import BENCHMARKS, benchmark, mock_gpu

OUTCOMES = {
    "probes/add-float16": "agrees",
    "probes/exp": "agrees",
    "probes/float-remainder": "disagrees",
    "probes/to-e4m3": "left out",
    "conformance/test_arithmetic/test_fma_rounds_once": "agrees",
    "conformance/test_arithmetic/test_clamp_and_float_remainder": "disagrees",
    "examples/guide/ops/blend": "agrees",
}


@pytest.mark.slow
def test_a_planted_disagreement_is_reported_and_fails_the_check_of_its_record(tmp_path):
    flawed = mock_gpu(flaws={"arith.remf": 1e-3, "math.exp": 2**-22})
    process = benchmark("--out", tmp_path, "--jobs", 1, *(f"--only={name}" for name in OUTCOMES), env=flawed)
    report = json.loads((tmp_path / "report.json").read_text())
    assert {entry["name"]: entry["outcome"] for entry in report["entries"]} == OUTCOMES, process.stdout
    assert process.returncode == 1
    assert "Tensor-likes are not close" in str(report["entries"])
    assert "left out: probes/to-e4m3: it needs NVIDIA's sm_89" in process.stdout
    path = tmp_path / "record.json"
    record = json.loads(path.read_text())
    assert (record["origin"], report["origin"], record["environment"]["arch"]) == ("mock", "mock", 80)

    refused = benchmark("--check", path)
    assert (refused.returncode, "didn't come from a device" in refused.stderr) == (2, True)
    checked = benchmark("--check", path, "--allow-mock")
    assert checked.returncode == 1
    assert checked.stdout.startswith("disagrees: probes/float-remainder: ")
    assert "agrees: 2, disagrees: 1," in checked.stdout


def test_without_a_gpu_nothing_is_written(tmp_path):
    process = benchmark("--out", tmp_path, "--only", "probes/exp", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (process.returncode, list(tmp_path.iterdir())) == (3, [])
    assert "no GPU" in process.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "can't be read"),
        ('{"record_version": 2}', "no record of version 1"),
        ('{"record_version": 1, "origin": "device", "environment": {}, "probes": {"exp": 1}}', "damaged"),
        ('{"record_version": 1, "origin": "device", "environment": {}, "probes": {}}', "holds no probe"),
    ],
)
def test_a_bad_record_is_refused(tmp_path, text, words):
    (tmp_path / "record.json").write_text(text)
    process = benchmark("--check", tmp_path / "record.json")
    assert (process.returncode, words in process.stderr) == (2, True)


@pytest.fixture
def parts(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("hardware_parts")


def test_what_the_deadline_cuts_is_left_out_and_a_crash_is_not(tmp_path, parts):
    runs = importlib.import_module("hardware_runs")
    endless, unstarted, crashing = list(parts.pairs(lambda name: True, tmp_path))[:3]
    for run in crashing.runs:
        run.command = [sys.executable, "-c", "raise SystemExit('no toolkit')"]
    runs.run_all(list(crashing.runs), 1, float("inf"))
    endless.runs[0].command = ["sleep", "1000"]
    runs.run_all([*endless.runs, *unstarted.runs], 1, time.monotonic() + runs.GRACE + 0.3)
    assert unstarted.runs[0].process is None
    assert endless.runs[0].process is None or endless.runs[0].process.poll() is not None
    cut, waiting, crashed = (entry for part in (endless, unstarted, crashing) for entry in part.entries())
    assert {(entry.outcome, entry.detail) for entry in (cut, waiting)} == {("left out", parts.NO_TIME)}
    assert (crashed.outcome, "no toolkit" in crashed.detail) == ("disagrees", True)


@pytest.mark.parametrize(
    ("native", "emulated", "outcome"),
    [
        ("failed mismatch", "passed", "disagrees"),
        ("passed", "failed mismatch", "disagrees"),
        ("error internal-error", "not_run not-emulated", "disagrees"),
        ("failed kernel-error", "failed write-race", "disagrees"),
        ("passed", "failed mismatch write-race", "differs as documented"),
        ("failed output-unwritten", "failed uninitialised-read", "differs as documented"),
        ("passed", "failed uninitialised-read", "disagrees"),
        ("not_run missing-module", "passed", "left out"),
    ],
)
def test_verdicts_are_compared(parts, native, emulated, outcome):
    words = [verdict.split() for verdict in (native, emulated)]
    sides = [{"status": status, "findings": [{"code": code} for code in codes]} for status, *codes in words]
    assert parts.compared("name", *sides).outcome == outcome
