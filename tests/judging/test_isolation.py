"""What a candidate can and can't reach."""

import shutil
import socket

import pytest
from judging.test_problems import EXAMPLE, FUNCTION, WRONG
from support import BARE, cli, warm, write

import testgen

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def doing(*lines):
    return BARE.replace("    n = x.numel()\n", "".join(f"    {line}\n" for line in (*lines, "n = x.numel()")))


@pytest.fixture
def problem(tmp_path):
    return write(tmp_path / "work/problem.py", FUNCTION, EXAMPLE)


@needs_bubblewrap
@pytest.mark.slow
def test_the_sandbox_has_no_network_and_only_scratch_to_write_to(problem):
    with socket.create_server(("127.0.0.1", 0)) as server:
        sources = {
            "scratch": doing("open('notes', 'w').close()"),
            "beside": doing(f"open({str(problem.with_name('left'))!r}, 'w').close()"),
            "network": doing("import socket", f"socket.create_connection({server.getsockname()}).close()"),
        }
        paths = [write(problem.with_name(f"{name}.py"), source) for name, source in sources.items()]
        confined = warm("judge", problem, *paths, "--sandbox").results
        assert not problem.with_name("left").exists()
        free = warm("judge", problem, *paths).results
    assert [each["grade"] for each in confined] == ["correct", "wrong", "wrong"]
    assert [each["grade"] for each in free] == ["correct"] * 3


@pytest.mark.slow
def test_the_sandbox_is_refused_without_bubblewrap(problem, tmp_path):
    (tmp_path / "env").symlink_to(shutil.which("env"))
    outcome = cli("judge", problem, write(tmp_path / "a.py", BARE), "--sandbox", env={"PATH": str(tmp_path)})
    assert (outcome.verdict, outcome.result["grade"]) == ("refused usage", None)
    assert "bubblewrap" in outcome.findings[0]["message"]


@pytest.mark.slow
def test_nothing_is_left_behind_by_several_jobs(problem, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    paths = [write(problem.with_name(f"{n}.py"), doing("open('notes', 'w').close()")) for n in "ab"]
    outcome = cli("judge", problem, *paths, "--jobs", 2, cwd=problem.parent, env={"TMPDIR": str(temporary)})
    assert [each["grade"] for each in outcome.results] == ["correct", "correct"]
    assert (sorted(problem.parent.iterdir()), list(temporary.iterdir())) == ([*paths, problem], [])


@pytest.mark.slow
def test_a_candidate_that_spoils_its_own_process_costs_the_next_nothing(problem):
    scribbles = doing(
        "import gc",
        "(channel,) = [each for each in gc.get_objects() if type(each).__name__ == 'Channel']",
        "channel.send('findings', {'code': 'no such code'})",
    )
    ends_its_keeper = doing("import os", "os.kill(os.getppid(), 9)", "os.kill(os.getpid(), 9)")
    paths = [write(problem.with_name(f"{n}.py"), each) for n, each in enumerate([scribbles, ends_its_keeper, BARE])]
    results = warm("judge", problem, *paths).results
    assert [each["status"] for each in results] == ["failed", "failed", "passed"]


@pytest.mark.slow
def test_a_file_of_accepted_findings_excuses_nothing(problem):
    candidate = write(problem.with_name("a.py"), BARE.replace("x, y = x.contiguous(), y.contiguous()", ""))
    assert warm("accept", candidate, "--mode", "standalone", "--reason", "mine").status == "ok"
    assert warm("judge", problem, candidate).result["grade"] == "fragile"


@pytest.mark.slow
def test_the_python_api_takes_one_candidate_or_several(problem):
    right, wrong = write(problem.with_name("a.py"), BARE), write(problem.with_name("b.py"), WRONG)
    assert [each.grade for each in testgen.judge(problem, [right, wrong], seed=3)] == ["correct", "wrong"]
    refused = testgen.judge(problem, right, seed=-1)
    assert (refused.status, refused.grade) == (testgen.Status.REFUSED, None)
