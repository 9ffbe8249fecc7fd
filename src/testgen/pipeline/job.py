"""One command's runs on one operator, and the scratch folder that they share."""

import ast
import hashlib
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from testgen.model.case import Case
from testgen.model.findings import Code, Severity
from testgen.model.header import Header
from testgen.model.operator import Operator
from testgen.model.run import RunOptions, RunRequest, RunResult
from testgen.model.words import counted
from testgen.pipeline.gate import failing_part
from testgen.project.accepted import accepted_for
from testgen.project.interrupts import signals_held
from testgen.runner import Runner, preloading
from testgen.source.imports import digest_with_imports, local_files

if TYPE_CHECKING:
    from testgen.repair.attempt import Prober

_FREE_HANGS = 4
_FOR_REPAIRS = 30  # seconds


class Job:
    def __init__(self, operator: Path, options: RunOptions, runner: Runner, report: Path | None = None) -> None:
        self.operator = operator
        self.options = options
        self.runner = runner
        self.report = report
        self.started = time.monotonic()
        self._installing_before = runner.seconds_installing
        self._hangs = 0
        self._checks_end = self.budget_end
        self._worker = object()
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_scratch" in vars(self):
            with signals_held():
                self._scratch.cleanup()

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        with signals_held():
            return tempfile.TemporaryDirectory(prefix="testgen-", ignore_cleanup_errors=True)

    @property
    def folder(self) -> Path:
        return Path(self._scratch.name)

    @property
    def tensors(self) -> Path:
        """Where runs leave what the report keeps of their comparisons."""
        return self.folder / "tensors"

    @property
    def time_left(self) -> float:
        return max(self.budget_end() - time.monotonic(), 0)

    @property
    def is_late(self) -> bool:
        return not self.time_left

    def budget_end(self) -> float:
        """A hang takes the whole of --timeout to show, and mustn't use up the budget by itself."""
        installing = self.runner.seconds_installing - self._installing_before
        return self.started + installing + self.options.budget + min(self._hangs, _FREE_HANGS) * self.options.timeout

    def repairs_end(self) -> float:
        """Later, since without its repairs a test gives no verdict at all."""
        return self.budget_end() + _FOR_REPAIRS

    @contextmanager
    def overtime(self) -> Iterator[None]:
        """For a run that must show whether a known fault is still there, which may take its extra checks."""
        before, self._checks_end = self._checks_end, self.repairs_end
        try:
            yield
        finally:
            self._checks_end = before

    @contextmanager
    def hurried(self) -> Iterator[None]:
        """For a run that only prepares the work: its extra checks get a fifth of the budget."""
        before, self._checks_end = self._checks_end, lambda: self.budget_end() - self.options.budget * 0.8
        try:
            yield
        finally:
            self._checks_end = before

    def request(self, test: Path, header: Header, operator: Operator | None, text: str | None = None) -> RunRequest:
        """With `text`, that runs as if it were the file, and nothing is written."""
        evidence = str(self.tensors) if self.report else None
        options = self.options
        if any(each.identity.code.severity is Severity.WRONG for each in accepted_for(self.operator, header.api_name)):
            options = replace(options, checks_past_faults=True)  # or the accepted fault would hide any other
        return RunRequest(
            str(test), str(self.operator), header, operator, options, test_text=text, evidence_to=evidence
        )

    def run(self, request: RunRequest, *, archives: bool = False) -> RunResult:
        """The archive stays in the scratch folder until it is known to be that of a clean, final run."""
        archives = archives and request.header.mode == "differential"
        if archives or request.compare_with:
            digests = {"operator": digest_with_imports(Path(request.operator_path)), "test": _meaning(request)}
            request = replace(request, digests=digests | request.digests)
        archive = self.folder / f"{next(self._numbers)}.pt" if archives else None
        outcome = self._within_budget(replace(request, archive_to=str(archive) if archive else None))
        outcome = replace(outcome, assumptions=(*request.header.promises.assumptions, *outcome.assumptions))
        if request.operator and (lines := request.operator.demo_lines):
            skipped = f"module-level demo code isn't run: {counted(len(lines), 'statement')}, from line {lines[0]}"
            outcome = replace(outcome, assumptions=(skipped, *outcome.assumptions))
        is_clean = archive and archive.is_file() and outcome.is_complete and not failing_part(request, outcome)
        return replace(outcome, archive=str(archive)) if is_clean else outcome

    def prober(self, request: RunRequest) -> "Prober":
        """Tries any one case with this test's inputs and reference. Nothing is rendered or written for it."""

        def probe(case: Case, *, checks: bool, alone: bool) -> RunResult:
            evidence = request.evidence_to if alone else None
            trial = replace(request, trial_case=case, case_id=case.id, checks=checks, evidence_to=evidence)
            return self.try_out(trial, alone=alone)

        return probe

    def try_out(self, request: RunRequest, *, alone: bool = False) -> RunResult:
        """One of a search's many runs, which share a worker. Launches to compile would pile up in one."""
        outcome = self._within_budget(request, share=None if alone or self.options.compile_for else self._worker)
        if outcome.findings and not (outcome.backend and outcome.backend.emulated):
            self._worker = object()  # a device's fault may stick to the process, so the next run gets another
        return outcome

    def _preloaded(self, request: RunRequest) -> RunRequest:
        place = replace(request.options.place, preload=self.options.place.preload)
        place = preloading.place_for(request.operator, place)
        return replace(request, options=replace(request.options, place=place))

    def _within_budget(self, request: RunRequest, share: object = None) -> RunResult:
        """A search needs whole runs to tell two cases apart, and has a deadline of its own."""
        if request.trial_case is None:
            left = max(self._checks_end() - time.monotonic(), 0)
            request = replace(request, options=replace(request.options, budget=left))
        if request.options.compile_for and not request.options.place.remote:
            request = replace(request, scratch=str(self.folder))
        outcome = self.runner.run(self._preloaded(request), share=share)
        if outcome.backend and outcome.backend.emulated and "tilelang" in outcome.backend.versions:
            self.options = replace(self.options, place=preloading.with_tilelang(self.options.place))
        self._hangs += any(finding.code in (Code.TIMEOUT, Code.TOO_SLOW) for finding in outcome.findings)
        return outcome


def _meaning(request: RunRequest) -> str:
    """A digest of the test that comments, the docstring and DEVICE don't change."""
    test, text = Path(request.test_path), request.test_text
    tree = ast.parse(test.read_bytes() if text is None else text)
    statements = tree.body[1:] if ast.get_docstring(tree) else tree.body
    code = [ast.unparse(statement) for statement in statements]
    parts = [line.encode(errors="replace") for line in code if not line.startswith("DEVICE = ")]
    parts += [path.read_bytes() for path in local_files(test, text)[1:]]
    return hashlib.sha256(b"\n".join(parts)).hexdigest()
