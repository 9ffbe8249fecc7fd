"""What is asked of a project's own suite or script, and what comes back. Both pass through files in one folder."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from testgen.model.findings import Finding
from testgen.model.launch import Launch
from testgen.model.recording import NotedCall
from testgen.model.run import BackendInfo, RunOptions
from testgen.model.serial import from_json, to_json
from testgen.model.status import Status

# Variables that every process of a suite inherits.
FOLDER = "TESTGEN_SUITE"
JOURNAL = "TESTGEN_SUITE_JOURNAL"  # where a process tells the running test what it sees
TRIAL = "TESTGEN_SUITE_TRIAL"  # set while a test runs again: what the observer is to do differently
VARIABLES = (FOLDER, JOURNAL, TRIAL)

PYTEST_DRIVER = "testgen.runtime.suites.pytest_driver"
OUTSIDE = "outside-tests"  # the case that stands for conftest files, plugins and the end of the session


@dataclass(frozen=True)
class SuiteRequest:
    device: str
    options: RunOptions
    observer: str  # MODULE:CLASS
    acceptance_query: tuple[str, ...]  # a command that takes findings, and gives the reason for each that is accepted
    is_supervised: bool = False  # by a command, which nothing of the suite may outlive

    def write(self, folder: Path) -> None:
        (folder / "request.json").write_text(json.dumps(to_json(self)), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "SuiteRequest":
        return from_json(cls, json.loads((folder / "request.json").read_bytes()))


@dataclass(frozen=True)
class SuiteCase:
    """A test, a script, or a file whose import had something to report."""

    id: str
    status: Status
    findings: tuple[Finding, ...] = ()
    notices: tuple[Finding, ...] = ()
    failure: Finding | None = None  # the test's own, where `findings` has only its cause
    launch_count: int = 0
    launches: tuple[Launch, ...] = ()  # the first of each kernel
    gaps: tuple[str, ...] = ()
    own_outcome: str | None = None
    skip_reason: str | None = None
    compiled: int = 0  # launches, for --compile-for
    emulated: bool = False


@dataclass
class SuiteOutcome:
    backend: BackendInfo | None = None
    collected: list[str] = field(default_factory=list)
    cases: dict[str, SuiteCase] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    calls: dict[str, NotedCall] = field(default_factory=dict)  # by key
    is_finished: bool = False  # the driver said so
    exit_code: int | None = None


def append_event(path: str | Path, kind: str, value: Any = None) -> None:
    """In one write, so that the lines of several processes don't mix."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, json.dumps([kind, to_json(value)]).encode() + b"\n")
    finally:
        os.close(descriptor)


class EventReader:
    def __init__(self, path: str | Path) -> None:
        self._path = path
        self._offset = 0

    def news(self) -> Iterator[tuple[str, Any]]:
        """The whole lines that have come since it was last asked."""
        if not os.path.exists(self._path):
            return
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                kind, value = json.loads(line)
                yield kind, value


def record(folder: Path, kind: str, value: Any = None) -> None:
    """`kind` is backend, collected, case, call, gap or finished."""
    append_event(folder / "outcome.jsonl", kind, value)


def outcome_in(folder: Path) -> SuiteOutcome:
    """A later record of a case replaces an earlier one."""
    outcome = SuiteOutcome()
    for kind, value in EventReader(folder / "outcome.jsonl").news():
        if kind == "backend":
            outcome.backend = from_json(BackendInfo, value)
        elif kind == "collected":
            outcome.collected = value
        elif kind == "case":
            outcome.cases[value["id"]] = from_json(SuiteCase, value)
        elif kind == "call":
            outcome.calls[value["key"]] = from_json(NotedCall, value)
        elif kind == "gap":
            outcome.gaps.append(value)
        elif kind == "finished":
            outcome.is_finished = True
    return outcome
