"""The worker's line to the runner: one JSON object a line, sent as things happen, so a crash loses nothing."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from testgen.model.findings import Code, Finding
from testgen.model.run import Phase
from testgen.model.serial import to_json


class Channel:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self._phase = Phase.SETUP
        self._said: set[object] = set()
        self.case_id: str | None = None

    def send(self, kind: str, value: Any = None) -> None:
        with self._lock:
            self._stream.write(json.dumps({"kind": kind, "value": to_json(value)}) + "\n")
            self._stream.flush()

    @contextmanager
    def phase(self, phase: Phase) -> Iterator[None]:
        """Entering and leaving both restart the runner's clock."""
        outer = self._phase
        try:
            self._enter(phase)
            yield
        finally:
            self._enter(outer)

    def _enter(self, phase: Phase) -> None:
        self._phase = phase
        self.send("phase", {"phase": phase, "case_id": self.case_id})

    def note(self, kind: str, text: str) -> None:
        """`kind` is assumptions, coverage or gaps."""
        if self._is_new((kind, text)):
            self.send(kind, text)

    def report(self, finding: Finding) -> None:
        """Once for each case. Without a case, only if it is news."""
        fault = finding.code, finding.where, finding.argument, finding.layout, finding.kernels
        is_news = self._is_new(fault)
        is_news_of_case = self._is_new((*fault, finding.case_id))
        if finding.code is Code.MISMATCH or (is_news_of_case and (finding.case_id or is_news)):
            self.send("findings", finding)

    def _is_new(self, key: object) -> bool:
        new = key not in self._said
        self._said.add(key)
        return new
