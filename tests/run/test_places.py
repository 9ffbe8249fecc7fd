"""Workers in another interpreter, and on a host behind a real sshd on loopback."""

import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import (
    BARE,
    COMMAND,
    CORRECT,
    IMPORTS,
    KERNEL,
    WRONG,
    cli,
    differential_test,
    edited,
    wait_for,
    warm,
    write,
)
from triton_wheels import OTHER, offline

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
OURS = (
    "testgen",
    "kernel_testgen",
    "_kernel_testgen",
    "_editable",
    "__editable__",
    "libcst",
    "click",
    "yaml",
    "jinja2",
)


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """An interpreter that has torch, numpy and Triton, and nothing of testgen's, at a path that needs quoting."""
    folder = tmp_path_factory.mktemp("vendor") / "a b'$c=d"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith(OURS) and path.suffix != ".pth":
            (packages / path.name).symlink_to(path)
    return folder / "bin/python"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """The address, and an environment whose `ssh` has the key, as a user's own configuration would."""
    if SSHD is None or shutil.which("ssh") is None:
        pytest.skip("needs OpenSSH's server and client")
    if os.geteuid() == 0 and not os.path.isdir("/run/sshd"):
        pytest.skip("sshd run as root needs the folder /run/sshd")
    folder = tmp_path_factory.mktemp("sshd")
    for name in "host", "user":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
    write(folder / "sshd", settings, "UsePAM no\nStrictModes no\nPidFile none\nPasswordAuthentication no\n")
    write(folder / "known", f"[127.0.0.1]:{port} ", (folder / "host.pub").read_text())
    write(folder / "config", f"IdentityFile {folder}/user\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known\n")
    script = (
        f'#!/bin/sh\necho $$ > {folder}/pid\nprintf "Welcome"\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n'
    )
    write(folder / "bin/ssh", script).chmod(0o755)
    with subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "sshd"], stderr=subprocess.PIPE) as server:
        assert b"listening" in server.stderr.readline()
        yield f"{getpass.getuser()}@127.0.0.1:{port}", {"PATH": f"{folder}/bin:{os.environ['PATH']}"}, folder / "pid"
        server.terminate()


def test_a_vendors_interpreter_needs_nothing_of_ours(tmp_path, vendor):
    proof = "import importlib.util, sys\nassert not importlib.util.find_spec('libcst') and 'vendor' in sys.prefix\n"
    operator = write(tmp_path / "op.py", proof, CORRECT)
    assert cli("gen", operator, "--mode", "standalone", "--python", vendor, env={"PYTHONPATH": ""}).verdict == "passed"


def test_an_interpreter_that_will_not_do(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    arguments = ["gen", write(tmp_path / "op.py", CORRECT), "--mode", "standalone", "--python"]
    assert warm(*arguments, tmp_path / "absent").verdict == "not_run no-worker"
    outcome = warm(*arguments, tmp_path / "bare/bin/python")
    assert outcome.verdict == "not_run missing-module" and "No module named" in outcome.findings[0]["message"]


@pytest.mark.parametrize("address", ["-oProxyCommand=true", "a b", "host:0", "host:x", "a;b", ""])
def test_an_address_is_only_an_address(tmp_path, address):
    operator = write(tmp_path / "op.py", CORRECT)
    assert warm("gen", operator, "--mode", "standalone", f"--remote={address}").verdict == "refused usage"


def test_gen_run_and_repair_on_another_host(tmp_path, host, vendor):
    address, environment, _ = host
    folder, workdir = tmp_path / "my ops; $HOME 'x'" / "pack", tmp_path / "work $(dir)"
    write(folder / "__init__.py")
    write(folder / "deep/kernels.py", IMPORTS, KERNEL)
    where = f"assert __file__.startswith({str(workdir)!r})\n"
    source = edited(CORRECT, KERNEL, f"from .deep.kernels import blend_kernel\n{where}")
    operator, test = write(folder / "op.py", source), folder / "differential_test_op.py"
    flags = ["--remote", address, "--remote-python", vendor, "--remote-workdir", workdir]

    assert cli("gen", operator, "--mode", "differential", *flags, env=environment).verdict == "passed"
    assert (folder / "op_result.pt").is_file()
    wrong, report = write(folder / "new.py", where, WRONG), tmp_path / "r.json"
    outcome = cli("run", test, "--operator", wrong, "--ref", operator, "--report", report, *flags, env=environment)
    assert outcome.verdict == warm("replay", report).verdict == "failed mismatch"
    assert "up to date" in " ".join(outcome.result["coverage"])
    write(operator, edited(source, "    n = ", "    assert x.shape[-1] % 2 == 0\n    n = "))
    outcome = cli("repair", test, "--operator", operator, *flags, env=environment)
    assert outcome.verdict == "passed" and outcome.result["repairs"]
    assert list(workdir.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dropped", "silent"])
@pytest.mark.slow
def test_a_lost_connection_blames_nobody_and_leaves_nothing(tmp_path, host, vendor, number):
    address, environment, client = host
    worker, workdir = tmp_path / "worker", tmp_path / "work"
    waiting = f"    open({str(worker)!r}, 'w').write(str(os.getpid())); time.sleep(500)\n    return out"
    operator = write(tmp_path / "op.py", "import os, time\n", edited(BARE, "    return out", waiting))
    test = write(tmp_path / "t.py", differential_test("{'only': (r(9), r(9))}"))
    flags = ["--remote", address, "--remote-python", vendor, "--remote-workdir", workdir, "--timeout", "5", "--json"]
    command = [*COMMAND, "run", test, "--operator", operator, "--report", tmp_path / "r.json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        wait_for(lambda: worker.exists() and worker.read_text())
        os.kill(int(client.read_text()), number)
        (result,) = json.loads(process.stdout.read())["results"]
    assert (process.returncode, [finding["code"] for finding in result["findings"]]) == (3, ["worker-lost"])
    wait_for(lambda: not Path("/proc", worker.read_text()).exists() and not list(workdir.iterdir()))
    assert warm("replay", tmp_path / "r.json").status == "not_run" and not list(tmp_path.glob("*.pt"))


def test_another_triton_is_installed_on_the_host(tmp_path, host, vendor):
    there = offline(tmp_path)
    start = shlex.join(["env", *map("=".join, there.items()), "nice", str(vendor)])
    (python := write(tmp_path / "python", f'#!/bin/sh\nexec {start} "$@"\n')).chmod(0o755)
    test = write(tmp_path / "t.py", differential_test("{'only': (r(9), r(9))}"))
    flags = ["--remote", host[0], "--remote-python", python, "--triton", OTHER]
    outcome = cli("run", test, "--operator", write(tmp_path / "op.py", BARE), *flags, env=host[1])
    assert (outcome.verdict, outcome.result["backend"]["versions"]["triton"]) == ("unverified", OTHER)
    assert list(Path(there["XDG_CACHE_HOME"]).glob(f"testgen/triton/*/{OTHER}"))


def test_a_host_without_the_interpreter(tmp_path, host):
    flags = ["--mode", "standalone", "--remote", host[0], "--remote-python", "/absent/python"]
    outcome = cli("gen", write(tmp_path / "op.py", CORRECT), *flags, env=host[1])
    assert outcome.verdict == "not_run no-worker" and "/absent/python" in outcome.findings[0]["message"]
