"""What is installed where the workers run. It needs no keeper, so it works where torch is missing."""

import json
import subprocess
from collections.abc import Sequence

from testgen.model.findings import Code, FindingError
from testgen.model.run import Place
from testgen.runner import startup

_TIMEOUT = 120
_MARK = "packages: "  # a login script may print too
# A fork may go by another name than its package, as triton-ascend does.
_PROGRAM = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
if sys.version_info < (3, 10):
    sys.exit("testgen's worker needs Python 3.10 or newer, and this is " + sys.version.split()[0])
import importlib.metadata, importlib.util, json

def version(name):
    for distribution in name, name + "-ascend":
        try:
            return importlib.metadata.version(distribution)
        except importlib.metadata.PackageNotFoundError:
            pass
    return "unknown"

found = {name: version(name) for name in NAMES if getattr(importlib.util.find_spec(name), "origin", None)}
print(MARK + json.dumps([sys.executable, {"python": sys.version.split()[0], **found}]))
"""


def installed(place: Place, names: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The interpreter's path, and the versions of Python and of those packages that it has."""
    program = f"exec({_PROGRAM!r}, {{'NAMES': {list(names)!r}, 'MARK': {_MARK!r}}})\n"
    problem = f"can't start {place.remote or place.python or 'Python'}"
    try:
        process = subprocess.run(
            startup.command(place), input=program, capture_output=True, errors="replace", timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FindingError(Code.NO_WORKER, f"{problem}: {error}") from None
    if _MARK not in process.stdout:
        said = " ".join(process.stderr.strip().splitlines()[-3:]) or "it gave no reason"
        raise FindingError(Code.NO_WORKER, f"{problem}: {said}")
    python, versions = json.loads(process.stdout.rpartition(_MARK)[2].splitlines()[0])
    return python, versions
