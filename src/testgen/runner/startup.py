"""How a keeper is started: here, in another interpreter, or on another host."""

import base64
import json
import re
import shlex
import sys
import zlib
from collections.abc import Mapping

from testgen.model.findings import Code, FindingError
from testgen.model.resources import PACKAGE
from testgen.model.run import Place
from testgen.runner import sandbox

_SHIPPED = ("__init__.py", "model/**/*.py", "runtime/**/*.py")
_ENVIRONMENT = ("PYTHONHASHSEED=0", "PYTHONIOENCODING=utf-8:replace")
# The program itself comes on standard input, so that no shell has to quote more than this.
_READ_PROGRAM = ("-u", "-c", "import sys; exec(sys.stdin.readline())")
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=15", "ServerAliveCountMax=4")
_ADDRESS = re.compile(
    r"(?P<user>\w[\w.@\\-]*@)?(?:(?P<host>\w[\w.-]*)|\[(?P<numeric>[\da-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?", re.ASCII
)

# Old interpreters have to get as far as the first check. The current folder leaves the path before any import, since
# a user's `select.py` there would shadow the standard library.
_PROGRAM = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
if sys.version_info < (3, 10):
    sys.exit("testgen's worker needs Python 3.10 or newer, and this is " + sys.version.split()[0])
import base64, importlib.util, json, os, shutil, tempfile, zlib
given, folder = json.loads(zlib.decompress(base64.b64decode(GIVEN))), None
try:
    if "sources" in given:
        parent = given["workdir"] and os.path.abspath(os.path.expanduser(given["workdir"]))
        os.makedirs(parent or ".", exist_ok=True)
        folder = os.path.realpath(tempfile.mkdtemp(prefix="testgen-", dir=parent))
        os.chdir(folder)
        given["package"] = os.path.join(folder, "testgen")
        for name, text in given["sources"].items():
            path = os.path.join(given["package"], name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(text.encode())
    spec = importlib.util.spec_from_file_location("testgen", os.path.join(given["package"], "__init__.py"))
    sys.modules["testgen"] = importlib.util.module_from_spec(spec)
    importlib.import_module("testgen.runtime.process.keeper").main(folder, given.get("is_sandboxed", False))
finally:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
os._exit(0)
"""


def command(place: Place, environment: Mapping[str, str]) -> list[str]:
    variables = [*_ENVIRONMENT, *(f"{name}={value}" for name, value in environment.items())]
    if place.remote is None:
        local = ["env", *variables, *_executable(place.python or sys.executable), *_READ_PROGRAM]
        return sandbox.around(local, place.sandbox) if place.sandbox else local
    address = _ADDRESS.fullmatch(place.remote)
    if address is None or not 0 < int(address["port"] or 22) < 2**16:
        raise FindingError(Code.USAGE, f"--remote takes [user@]host[:port], and {place.remote!r} isn't that")
    python = place.python or "python3"
    home = "~/" if python.startswith("~/") else ""  # the one thing that the remote shell should expand
    start = " ".join([home + shlex.join(_executable(python.removeprefix(home))), shlex.join(_READ_PROGRAM)])
    return [
        *("ssh", "-T", *(f"-o{option}" for option in _SSH_OPTIONS)),
        *(["-p", address["port"]] if address["port"] else []),
        *("--", (address["user"] or "") + (address["host"] or address["numeric"])),
        f"env {shlex.join(variables)} {start}",
    ]


def _executable(path: str) -> list[str]:
    """`env` would take a path with `=` in it for one more variable."""
    return ["nice", "-n0", "--", path] if "=" in path else [path]


def program(place: Place) -> bytes:
    """The keeper's first line of input. The package is loaded by its path, so that its neighbours stay out of reach."""
    given: dict[str, object] = {"package": str(PACKAGE), "is_sandboxed": bool(place.sandbox)}
    if place.remote is not None:
        paths = [path for pattern in _SHIPPED for path in PACKAGE.glob(pattern)]
        sources = {path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in paths}
        given = {"sources": sources, "workdir": place.workdir}
    packed = base64.b64encode(zlib.compress(json.dumps(given).encode())).decode()
    return f"exec({_PROGRAM!r}, {{'GIVEN': {packed!r}}})\n".encode()
