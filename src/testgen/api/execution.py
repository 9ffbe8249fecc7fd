"""One command's runs on one operator, and the scratch folder that they share."""

import ast
import hashlib
import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from testgen.api import files, recording
from testgen.api.subject import Draft, drafting, stopping
from testgen.model.header import Header
from testgen.model.operator import Operator
from testgen.model.plan import Case
from testgen.model.run import RunOptions, RunRequest, RunResult
from testgen.model.words import counted
from testgen.repair.attempt import Prober
from testgen.runner import Runner
from testgen.source.imports import digest_with_imports, local_files


@dataclass
class Job:
    operator: Path
    options: RunOptions
    runner: Runner
    draft: Draft
    report: Path | None
    started: float = field(default_factory=time.monotonic)
    _worker: object = field(default_factory=object)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="testgen-", ignore_cleanup_errors=True)

    @property
    def folder(self) -> Path:
        return Path(self._scratch.name)

    @property
    def deadline(self) -> float:
        """For searches. A hang takes the whole of --timeout to show, and mustn't use up the budget by itself."""
        return self.started + self.options.budget + 4 * self.options.timeout

    def request(self, test: Path, header: Header, operator: Operator | None) -> RunRequest:
        evidence = str(self.folder / "tensors") if self.report else None
        return RunRequest(str(test), str(self.operator), header, operator, self.options, evidence_to=evidence)

    def run(self, request: RunRequest, *, archives: bool = False) -> RunResult:
        """The archive stays in the scratch folder until it is known to be that of a clean, final run."""
        archives &= request.header.mode == "differential"
        if archives or request.compare_with:
            operator, test = Path(request.operator_path), Path(request.test_path)
            digests = {"operator": digest_with_imports(operator), "test": _meaning(test)} | request.digests
            request = replace(request, digests=digests)
        archive = self.folder / f"{next(self._numbers)}.pt" if archives else None
        outcome = self.runner.run(replace(request, archive_to=str(archive) if archive else None))
        if lines := request.operator.demo_lines if request.operator else ():
            skipped = f"module-level demo code isn't run: {counted(len(lines), 'statement')}, from line {lines[0]}"
            outcome = replace(outcome, assumptions=(skipped, *outcome.assumptions))
        is_clean = archive and archive.is_file() and outcome.is_complete and not outcome.findings
        return replace(outcome, archive=str(archive)) if is_clean else outcome

    def prober(self, request: RunRequest) -> Prober:
        def probe(variant: Case, *, checks: bool, alone: bool) -> RunResult:
            evidence = request.evidence_to if alone else None
            return self.try_out(
                replace(request, trial_case=variant, case_id=variant.id, checks=checks, evidence_to=evidence),
                alone=alone,
            )

        return probe

    def try_out(self, request: RunRequest, *, alone: bool = False) -> RunResult:
        """One of a search's many runs, which share a worker. Launches to compile would pile up in one."""
        outcome = self.runner.run(request, share=None if alone or self.options.compile_for else self._worker)
        if outcome.findings and not (outcome.backend and outcome.backend.emulated):
            self._worker = object()  # a device's fault may stick to the process, so the next run gets another
        return outcome

    def close(self) -> None:
        if "_scratch" in vars(self):
            self._scratch.cleanup()


@contextmanager
def job_on(operator: Path, options: RunOptions, runner: Runner, report: Path | None) -> Iterator[Job]:
    """`report` has been through `recording.begin`."""
    with drafting(operator) as draft:
        job = Job(operator, options, runner, draft, report)
        try:
            with stopping(draft):
                yield job
            if report:
                recording.write(report, draft, options, job.folder / "tensors")
        finally:
            job.close()


def archive_of(operator: Path) -> Path:
    return operator.with_name(f"{operator.stem}_result.pt")


def keep_archive(outcome: RunResult, operator: Path, draft: Draft) -> None:
    if outcome.archive is None:
        return
    archive = archive_of(operator)
    try:
        if not os.access(archive.parent, os.W_OK) or archive.is_dir():
            raise PermissionError
        files.copy_atomically(Path(outcome.archive), archive)
    except OSError:
        draft.update(gaps=(*draft.result.gaps, f"no archive was kept: {archive} can't be written"))
    else:
        draft.update(archive=str(archive))


def _meaning(test: Path) -> str:
    """A digest that comments, the docstring and DEVICE don't change."""
    tree = ast.parse(test.read_bytes())
    code = [ast.unparse(statement) for statement in tree.body[bool(ast.get_docstring(tree)) :]]
    parts = [line.encode(errors="replace") for line in code if not line.startswith("DEVICE = ")]
    return hashlib.sha256(b"\n".join([*parts, *(path.read_bytes() for path in local_files(test)[1:])])).hexdigest()
