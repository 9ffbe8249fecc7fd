"""The process that the runner talks to. It imports torch once, and forks a worker whenever one is needed.

It outlives whatever a worker does, so it can say how one ended and clear up after it, even once the runner is gone.
Messages are JSON objects, one a line, on standard input and output.
"""

import base64
import gc
import importlib
import json
import os
import select
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from testgen.runtime.process import system, worker

_OUTPUT_TAIL = 4000
_POLL = 0.05
_LEASE = 600  # seconds without a word, after which a remote runner is taken to be gone
_CHUNK = 1 << 20
# The tensors are small, and spinning threads starve other workers.
_DEFAULTS = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}


class _Child:
    """A forked worker, and our ends of its pipes."""

    def __init__(self, inherited: tuple[int, ...], memory: float | None) -> None:
        requests, self.requests = os.pipe()
        lifeline, self._lifeline = os.pipe()
        self.events, events = os.pipe()
        self.printed, printed = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                for descriptor in *inherited, *self._ours:
                    os.close(descriptor)
                worker.serve(requests, events, printed, lifeline)
            finally:
                os._exit(1)
        for descriptor in requests, events, printed, lifeline:
            os.close(descriptor)
        self.open = {self.events, self.printed}
        self.unread = bytearray()
        self.tail = b""
        self.limit = int(memory * 2**30) if memory else system.spare_memory() * 3 // 4
        self.resident = 0

    @property
    def _ours(self) -> tuple[int, ...]:
        return self.requests, self._lifeline, self.events, self.printed

    def read(self, descriptor: int) -> None:
        chunk = os.read(descriptor, 1 << 16)
        if not chunk:
            self.open.discard(descriptor)
        elif descriptor == self.events:
            self.unread += chunk
        else:
            self.tail = (self.tail + chunk)[-_OUTPUT_TAIL:]

    def drain(self) -> None:
        for _ in range(32):  # bounded, since something may still be printing
            for descriptor in select.select(self.open, [], [], 0)[0]:
                self.read(descriptor)

    def close(self) -> None:
        system.end_family(self.pid)
        for descriptor in self._ours:
            os.close(descriptor)


class _Keeper:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder  # on another host: where the runner's files go, and the results come from
        self.input = os.dup(0)
        self.output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.child: _Child | None = None

    def send(self, kind: str, value: Any = None) -> None:
        self.relay(json.dumps({"kind": kind, "value": value}).encode())

    def relay(self, line: bytes) -> None:
        self.output.write(line + b"\n")
        self.output.flush()

    def serve(self) -> None:
        unread = bytearray()
        heard = time.monotonic()
        while not self.folder or time.monotonic() < heard + _LEASE:
            child = self.child
            ready = select.select([self.input, *(child.open if child else ())], [], [], _POLL if child else 10)[0]
            if child:
                self._attend(child, ready)
            if self.input in ready:
                if not (chunk := os.read(self.input, _CHUNK)):
                    return
                unread += chunk
                heard = time.monotonic()
                for line in _whole_lines(unread):
                    self._obey(**json.loads(line))

    def _obey(self, kind: str, value: Any) -> None:
        if kind == "run":
            _preload(value["request"].get("options", {}).get("place", {}).get("preload", ()))
            self.child = self.child or _Child((self.input, self.output.fileno()), value["memory"])
            with suppress(BrokenPipeError), open(self.child.requests, "wb", closefd=False) as requests:
                requests.write(json.dumps(value).encode() + b"\n")
        elif kind == "stop":
            self._send_output()
            self.end_child()
            self.send("stopped")
        elif kind == "file" and self.folder:
            path = self.folder / value["path"]
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if value["more"] else "wb") as file:
                file.write(base64.b64decode(value["data"]))

    def _attend(self, child: _Child, ready: list[int]) -> None:
        for descriptor in child.open.intersection(ready):
            child.read(descriptor)
        code = system.exit_code(child.pid)
        if code is not None:
            child.drain()
        for line in _whole_lines(child.unread):
            if line == worker.DONE:
                self._send_output()
                self._send_files()
            self.relay(line)
        child.resident = system.resident_bytes(child.pid) or child.resident
        if code is not None or child.resident > child.limit:
            self._send_output()
            self.end_child()
            self.send("ended", {"code": code, "resident": child.resident, "limit": child.limit})

    def _send_output(self) -> None:
        if child := self.child:
            child.drain()
            self.send("output", child.tail.decode(errors="replace"))
            child.tail = b""

    def _send_files(self) -> None:
        if self.folder is None:
            return
        results = self.folder / "results"
        for path in sorted(filter(Path.is_file, results.rglob("*"))):
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK):
                    data = base64.b64encode(chunk).decode()
                    self.send("file", {"path": str(path.relative_to(results)), "data": data})
        shutil.rmtree(results, ignore_errors=True)
        results.mkdir(exist_ok=True)

    def end_child(self) -> None:
        child = self.child
        self.child = None
        if child:
            child.close()


def _whole_lines(unread: bytearray) -> list[bytes]:
    """Takes them out. A line may hold megabytes, so its start isn't copied for every chunk."""
    end = unread.rfind(b"\n") + 1
    lines = bytes(unread[:end]).split(b"\n")[:-1]
    del unread[:end]
    return lines


def _preload(names: list[str]) -> None:
    for name in set(names) - set(sys.modules):
        with suppress(Exception):  # a worker will say what is wrong with it
            importlib.import_module(name)
        gc.freeze()


def _warm_up() -> str | None:
    """Import what every worker needs, or say why not. No device is touched, since it wouldn't survive a fork."""
    if sys.platform != "linux":
        return None  # elsewhere even the imports don't survive one
    gc.disable()  # importing torch makes many objects and no garbage
    try:
        worker.preload()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        gc.freeze()
        gc.enable()
    return None


def main(folder: str | None = None, is_sandboxed: bool = False) -> None:
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    keeper = _Keeper(Path(folder) if folder else None)
    if keeper.folder:
        (keeper.folder / "results").mkdir()
    worker.prepare()
    system.adopt_orphans()
    if is_sandboxed:
        system.forbid_tracing()
    try:
        with suppress(KeyboardInterrupt, BrokenPipeError):
            keeper.relay(b"")  # a login script may have left half a line
            keeper.send("ready", {"folder": folder, "problem": _warm_up()})
            keeper.serve()
    finally:
        keeper.end_child()
