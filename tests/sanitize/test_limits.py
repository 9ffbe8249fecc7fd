"""No test hangs the suite or ends it."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import COMMAND, wait_for, write

ON_A_DEVICE = """
import subprocess, time, torch

def test_slow():
    time.sleep(1000)

def test_fine():
    open("daemon", "w").write(str(subprocess.Popen(["sleep", "1000"], start_new_session=True).pid))
    assert (torch.ones(3).to("toy") * 2).cpu().tolist() == [2, 2, 2]

def test_fault():
    raise RuntimeError("CUDA error: an illegal memory access was encountered")

def test_after():
    pass
"""


def test_the_suite_goes_on_after_a_hang_a_crash_and_a_memory_hog(project):
    made = project("unruly")
    write(made.folder / "test_bad_import.py", "import os\nos._exit(7)\n")
    outcome = made.sanitize("--timeout", 4, "--memory", 1.2, "--", "pytest", "-pno:faulthandler", "-k", "not sleeps")
    assert made.verdicts(outcome) == {
        "test_bad_import.py": "failed crash",
        "test_first": "passed",
        "test_one_long_call": "not_run too-slow",
        "test_crashes": "failed crash",
        "test_fills_the_memory": "not_run out-of-memory",
        "test_asks_for_too_much": "not_run out-of-memory",
        "test_last": "passed",
    }
    said = {finding["case_id"].rpartition("::")[2]: finding["message"] for finding in outcome.findings}
    assert "matrix_power on [4000, 4000]" in said["test_one_long_call"] and "SIGSEGV" in said["test_crashes"]
    assert "[67108864]" in said["test_fills_the_memory"] and "[33554432, 33554432]" in said["test_asks_for_too_much"]
    assert (made.folder / "torn-down").exists()


@pytest.mark.slow
def test_the_plugin_does_the_same_under_xdist(project):
    made = project("unruly", "watched")
    flags = "--testgen-sanitize", "--testgen-timeout=4", "--testgen-fail-on=wrong", "-n1", "--junit-xml=junit.xml"
    chosen = "sleeps or crashes or test_last or test_stray or test_fixture or test_uninitialised"
    command = [sys.executable, "-m", "pytest", *flags, "-k", chosen]
    process = subprocess.run(command, cwd=made.folder, capture_output=True, text=True, timeout=600)
    assert process.returncode == 1 and "testgen: 3 failed, 1 not_run, 3 passed;" in process.stdout, process.stdout
    assert "testgen: [hazard, notice] masked-lane-used: ops.py:" in process.stdout
    (skipped,) = ElementTree.parse(made.folder / "junit.xml").findall(".//skipped")
    assert "too-slow" in skipped.get("message") and "add_kernel, with grid [1, 1, 1] and x_ptr [3]" in skipped.text


def test_an_interrupt_keeps_what_is_known_and_leaves_no_process(project):
    made = project()
    body = "open('pid', 'w').write(str(os.getpid())); os.rename('pid', 'ready'); time.sleep(1000)"
    write(made.folder / "test_it.py", f"import os, time\ndef test_a(): pass\ndef test_b(): {body}\n")
    command = [*COMMAND, "sanitize", "--json", "--", "pytest"]
    with subprocess.Popen(command, cwd=made.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while not (made.folder / "ready").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        output, _ = process.communicate(timeout=300)  # it returns only once no process holds the pipes
    (result,) = json.loads(output)["results"]
    assert process.returncode == 130 and [case["status"] for case in result["cases"]] == ["passed", "not_run"]
    wait_for(lambda: not Path("/proc", (made.folder / "ready").read_text()).exists())


def test_a_real_device_interrupts_a_slow_test_and_blames_none_after_its_fault(project):
    made = project()
    for name in "python_backend.py", "torch_toy.py":
        shutil.copy(Path(__file__).parents[1] / "devices" / name, made.folder)
    write(made.folder / "test_it.py", ON_A_DEVICE)
    outcome = made.sanitize("--require", "toy", "--device-module", "torch_toy", "--timeout", 2, "--", "pytest")
    assert made.verdicts(outcome) == {
        "test_slow": "not_run too-slow",
        "test_fine": "passed",
        "test_fault": "failed kernel-error",
        "test_after": "not_run worker-lost",
    }
    assert not outcome.result["backend"]["emulated"]
    wait_for(lambda: not Path("/proc", (made.folder / "daemon").read_text()).exists())
