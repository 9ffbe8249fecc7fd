"""Puts a keeper, and so every worker that it forks, into bubblewrap. docs/judge.md says what that guarantees."""

import shutil
import subprocess
import sys
from collections.abc import Sequence

from testgen.model.findings import Code, FindingError
from testgen.runner.preloading import device_files

_ADVICE = "Install bubblewrap and allow user namespaces, or leave out --sandbox for code that you trust."


def around(command: Sequence[str], scratch: str) -> list[str]:
    devices = [word for path in device_files() for word in ("--dev-bind", path, path)]
    return [
        *("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", *devices),
        *("--tmpfs", "/run"),  # the system's sockets lie there, and a read-only mount doesn't stop a connection
        *("--bind", scratch, scratch, "--remount-ro", "/dev", "--remount-ro", "/run", "--remount-ro", "/proc"),
        *("--setenv", "TMPDIR", scratch, "--setenv", "PYTHONDONTWRITEBYTECODE", "1", "--", *command),
    ]


def require(scratch: str) -> None:
    """Refuses unless a sandbox can really be made here."""
    if shutil.which("bwrap") is None:
        raise FindingError(Code.USAGE, "--sandbox needs bubblewrap, and there is no `bwrap` on the PATH", next=_ADVICE)
    trial = subprocess.run(around([sys.executable, "-c", ""], scratch), capture_output=True, text=True, check=False)
    if trial.returncode:
        raise FindingError(Code.USAGE, f"--sandbox: bubblewrap fails here: {trial.stderr.strip()[-300:]}", next=_ADVICE)
