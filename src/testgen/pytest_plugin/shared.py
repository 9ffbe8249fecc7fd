"""What the processes of one pytest run share, through a folder: turns, and work that is needed only once."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest


class Shared:
    """Nothing is made until it is needed. The process that names the folder removes it."""

    def __init__(self, given: str | None) -> None:
        self._given = given

    @cached_property
    def folder(self) -> Path:
        return Path(self._given or Path(tempfile.gettempdir(), f"testgen-pytest-{uuid.uuid4().hex}"))

    def close(self) -> None:
        if self._given is None and "folder" in vars(self):
            shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        with ExitStack() as stack:
            with self._lock("queue"):  # or a stream of overlapping tests would keep a lone one waiting for ever
                stack.enter_context(self._lock("running", shared=not alone))
            yield

    def once(self, key: str, work: Callable[[], Any]) -> Any:
        """The JSON value that `work` gives in the first process to ask."""
        name = hashlib.sha256(os.fsencode(key)).hexdigest()
        with self._lock(name):
            if not (path := self.folder / f"{name}.json").exists():
                (draft := path.with_suffix(".part")).write_text(json.dumps(work()))
                draft.replace(path)
            return json.loads(path.read_text())

    @contextmanager
    def _lock(self, name: str, *, shared: bool = False) -> Iterator[None]:
        import fcntl  # not everywhere that pytest runs

        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / f"{name}.lock").open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing isn't enough if a test has forked


SHARED = pytest.StashKey[Shared]()
