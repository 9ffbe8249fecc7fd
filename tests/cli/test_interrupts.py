"""A batch that is stopped keeps what it has finished, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from xml.etree import ElementTree

import pytest
from support import COMMAND, write

QUICK = """
import torch

def frob(x):
    return x + 1

def frob_reference(x):
    return x + {}
"""
# It says when it is running, and holds a lock for as long as it lives.
STUCK = """
import torch
from stall import stall

def frob(x):
    stall({name!r})
    return x + 1
"""
STALL = """
import fcntl, pathlib, threading

def stall(name):
    here = pathlib.Path(__file__).parent
    fcntl.flock(lock := open(here / "lock"), fcntl.LOCK_SH)
    (here / name).open("w").close()
    threading.Event().wait()
"""
FLAGS = ("--mode", "differential", "--timeout", "500", "--json")


def stuck_operators(folder, names):
    write(folder / "lock")
    write(folder / "stall.py", STALL)
    for name in names:
        os.mkfifo(folder / name)
    return [write(folder / f"{name}.py", STUCK.format(name=name)) for name in names]


@contextmanager
def stalled(command, folder, names):
    """The command in a session of its own, once these operators are running."""

    def with_usual_signals():
        for number in signal.SIGINT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)

    (folder / "scratch").mkdir()
    options = {"cwd": folder, "env": os.environ | {"TMPDIR": str(folder / "scratch")}, "start_new_session": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=with_usual_signals, **pipes, **options) as process:
        try:
            subprocess.run(["cat", *names], cwd=folder, check=True, timeout=200)
            assert list(folder.glob("scratch/testgen-*"))
            yield process
            subprocess.run(["flock", "lock", "true"], cwd=folder, check=True, timeout=100)
            assert not list(folder.glob("scratch/testgen-*"))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2), (signal.SIGHUP, 2)])
@pytest.mark.slow
def test_a_signal_to_the_group_keeps_the_finished_results(tmp_path, number, jobs):
    finished = [write(tmp_path / f"{name}.py", QUICK.format(added)) for name, added in (("a", 1), ("b", 2))]
    names = ["c", "d"][:jobs]
    operators = [*finished, *stuck_operators(tmp_path, names), write(tmp_path / "e.py", QUICK.format(1))]
    outputs = ("--junit-xml", "junit.xml", "--html", "page.html")
    with stalled([*COMMAND, "gen", *operators, *FLAGS, "--jobs", str(jobs), *outputs], tmp_path, names) as process:
        for _ in range(2):  # as from `timeout`, or an impatient person
            os.killpg(process.pid, number)
        printed, complaints = process.communicate(timeout=100)
    results = json.loads(printed)["results"]
    assert (process.returncode, "Traceback" in complaints) == (130, False)
    assert [result["status"] for result in results] == ["passed", "failed", *["not_run"] * (jobs + 1)]
    assert [os.path.basename(result["operator"]) for result in results] == [path.name for path in operators]
    assert results[1]["findings"][0]["key"]
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == (str(len(operators)), "1")
    assert "b.py" in (tmp_path / "page.html").read_text()


def test_a_batch_ends_when_its_command_is_killed(tmp_path):
    operators = stuck_operators(tmp_path, ["c", "d"])
    with stalled([*COMMAND, "gen", *operators, *FLAGS, "--jobs", "2"], tmp_path, ["c", "d"]) as process:
        process.kill()
        _, complaints = process.communicate(timeout=100)  # the pool's processes hold these pipes
    assert "Traceback" not in complaints


def test_the_python_api_raises_the_interrupt(tmp_path):
    stuck_operators(tmp_path, ["c"])
    script = (
        "import testgen\ntry: testgen.generate('c.py', mode='differential')\nexcept KeyboardInterrupt: print('stop')"
    )
    with stalled([sys.executable, "-c", script], tmp_path, ["c"]) as process:
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=100)[0] == "stop\n"
