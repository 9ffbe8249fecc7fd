"""The user's files that a run reads, such as data and modules that are imported by a computed name."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from testgen.model.digests import digest_of_file
from testgen.model.resources import cache_folder
from testgen.model.run import RunRequest
from testgen.runtime.process.channel import Channel

_PACKAGES = {"site-packages", "dist-packages"}
_COMPILERS = ("triton", "tilelang")


class _Reads:
    def __init__(self, request: RunRequest) -> None:
        self.digests: dict[str, str] = {}  # as each was when first opened; empty if it wasn't there
        own = (request.compare_with, request.replaces, request.archive_to, request.test_text and request.test_path)
        self._seen = {os.path.realpath(path) for path in own if path}
        folders = [
            *("/proc", "/sys", "/dev", sysconfig.get_path("stdlib"), os.path.join(__file__, "../../..")),
            str(cache_folder()),
            *(os.environ.get(f"{name.upper()}_CACHE_DIR") or os.path.expanduser(f"~/.{name}") for name in _COMPILERS),
        ]
        self._left_out = tuple(os.path.realpath(folder) + os.sep for folder in folders)

    def opened(self, name: str, flags: int) -> None:
        with suppress(ValueError):  # an import that finds bytecode never opens the source
            name = importlib.util.source_from_cache(name)
        path = os.path.abspath(name)
        if _PACKAGES.intersection(path.split(os.sep)):
            return
        real = os.path.realpath(path)
        if real in self._seen or real.startswith(self._left_out):
            return
        self._seen.add(real)  # first, since taking the digest opens it again
        is_its_own = flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        if not is_its_own:
            self.digests[path] = digest_of_file(path)


_noting: list[_Reads] = []


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        name, flags = arguments[0], arguments[2]
    elif event == "import":  # it names a file only for a compiled extension
        name, flags = arguments[1], os.O_RDONLY
    elif event == "ctypes.dlopen":
        name, flags = arguments[0], os.O_RDONLY
    else:
        return
    if _noting and isinstance(name, str | bytes | os.PathLike):
        with suppress(OSError, ValueError):  # or the user's own call would raise it
            _noting[-1].opened(os.fsdecode(name), flags)


@cache
def _listen() -> None:
    """Once, since an audit hook can't be removed."""
    sys.addaudithook(_hear)


@contextmanager
def reporting_reads(request: RunRequest, channel: Channel) -> Iterator[None]:
    """Only for a whole run with its checks: no other is recorded."""
    if not request.checks or request.case_id or request.stops_at_first_fault or request.is_search or request.assignment:
        yield
        return
    _listen()
    _noting.append(_Reads(request))
    try:
        yield
    finally:
        channel.send("read", _noting.pop().digests)
