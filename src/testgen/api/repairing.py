"""`testgen repair`: run a test that exists, mend what is the test's fault, and say what isn't."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import libcst as cst

from testgen.api import files, mending
from testgen.api.execution import Job, job_on
from testgen.api.options import GenerateOptions
from testgen.api.references import find_references
from testgen.api.running import open_test
from testgen.api.subject import Subject, drafting, spec_for
from testgen.api.verdict import conclude
from testgen.api.writing import Unanswered, Writer
from testgen.model import header
from testgen.model.contract import Certainty, Contract, Dimension, TensorArgument
from testgen.model.findings import MEMORY, Code, FindingError
from testgen.model.location import Location
from testgen.model.repair import Change, Repair, narrowing_of
from testgen.model.result import Result
from testgen.model.run import RunOptions, RunRequest, RunResult
from testgen.render.code import comment
from testgen.repair import applying, fixes, literals
from testgen.repair.attempt import Attempt
from testgen.repair.editing import Source, Unrepairable
from testgen.repair.loop import Round, settle
from testgen.repair.table import Table
from testgen.runner import Runner
from testgen.source.reference import Reference

# What an operator writes, and how large its inputs are, is what an existing test is there to hold it to.
_ALLOWED = frozenset(Change) - {Change.WRITES, Change.READING}
_ROUNDS = 24  # a hand-written test shows its faults one at a time


@dataclass(frozen=True)
class _Version:
    text: str
    done: tuple[str, ...] = ()


def repair(
    test: Path, operator: Path, options: RunOptions, runner: Runner, report: Path | None, settings: Mapping[str, Any]
) -> Result:
    with job_on(operator, options, runner, report) as job:
        _, request = open_test(test, job)
        if files.is_same_file(test, operator):
            raise FindingError(Code.CANNOT_WRITE, "this is the operator's own file, which is never written")
        if request.header.style:
            message = "a test in PyTorch's style is repaired by generating it again"
            raise FindingError(
                Code.USAGE, message, where=Location.as_given(test), next="Use `testgen gen --style pytorch`."
            )
        data = test.read_bytes()
        text, encoding = files.decoded(data)
        with files.scratch_beside(test, ".py") as scratch:
            mender = _Mender(job, request, text, scratch, encoding, settings)
            last = settle(Round(_Version(text), job.run(request)), mender.improve, mender.run, rounds=_ROUNDS)
            final, outcome = mender.shrunk(last)
        conclude(job.draft, request.header, outcome, request.operator, final)
        gaps = [*(f"not repaired: {reason}" for reason in mender.reasons), *mending.gaps_of(Table(final).repairs)]
        job.draft.update(gaps=(*dict.fromkeys(gaps), *job.draft.result.gaps))
        if final != text:
            if test.read_bytes() != data:
                raise FindingError(Code.CANNOT_WRITE, "the test changed while it was being repaired", next="Try again.")
            files.write_atomically(test, [final.encode(encoding, "backslashreplace")])
            job.draft.update(repairs=last.test.done)
    return job.draft.result


@dataclass
class _Mender:
    job: Job
    request: RunRequest
    original: str
    scratch: Path  # beside the test, so that it imports what the test does
    encoding: str
    settings: Mapping[str, Any]
    reasons: list[str] = field(default_factory=list)

    def _request(self, text: str) -> RunRequest:
        if text == self.original:
            return self.request
        files.write_atomically(self.scratch, [text.encode(self.encoding, "backslashreplace")])
        return replace(self.request, test_path=str(self.scratch))

    def run(self, version: _Version) -> RunResult:
        return self._renamed(self.job.run(self._request(version.text)))

    def _renamed(self, outcome: RunResult) -> RunResult:
        test, scratch = self.request.test_path, str(self.scratch)
        moved = (
            replace(f, where=Location.of(test, f.where.line)) if f.where and f.where.path == scratch else f
            for f in outcome.findings
        )
        return replace(outcome, findings=tuple(moved))

    def improve(self, current: Round[_Version]) -> _Version | None:
        self.reasons.clear()
        try:
            table = Table(current.test.text)
            has_table = self.request.header.format and table.rows
            return self._own_error(current) or (
                self._by_table(current, table) if has_table else self._by_literals(current)
            )
        except (Unrepairable, cst.ParserSyntaxError) as reason:
            self.reasons.append(str(reason))
            return None

    def _noted(self, current: Round[_Version], source: Source, fix: fixes.Fix) -> _Version | None:
        if fix is None:
            return None
        edits, what = fix
        text = source.edited([*edits, source.lines_after(None, comment(f"Repaired by testgen: {what}"))])
        return _Version(text, (*current.test.done, what))

    def _own_error(self, current: Round[_Version]) -> _Version | None:
        errors = [f for f in current.outcome.findings if f.code in (Code.BAD_TEST, Code.BAD_REFERENCE)]
        name, operator = Path(self.request.test_path).name, self.request.operator
        for error in (error for error in errors[:1] if not literals.is_about_a_call(error)):
            source = Source(current.test.text)
            is_here = (error.location or "").startswith(f"{name}:")
            fix = fixes.fix(source, error, self.request.header, operator.device if operator else "cuda")
            if fix is None or not is_here:
                raise Unrepairable("no small edit is sure to mend the test's own error without changing what it means")
            return self._noted(current, source, (fix[0], f"{fix[1]}, since {error.location} raised {error.message}"))
        return None

    def _by_literals(self, current: Round[_Version]) -> _Version | None:
        def try_text(text: str) -> RunResult:
            return self._renamed(self.job.try_out(replace(self._request(text), checks=False, evidence_to=None)))

        source = Source(current.test.text)
        return self._noted(
            current, source, literals.Search(source, self.request.header.mode, current.outcome, try_text).mend()
        )

    def _by_table(self, current: Round[_Version], table: Table) -> _Version | None:
        attempt, origin = self._attempt(table, current.outcome), self._origin
        sources = origin[0].fingerprint(origin[1]) if origin else mending.fingerprint(self.job.operator)
        repairs = mending.new_repairs(attempt, sources, _ALLOWED)
        if not repairs:
            return None
        text = self._afresh(table, repairs) or applying.applied(
            table, attempt.contract, self.request.header.mode, repairs
        )
        return _Version(self._sealed_if_it_was(text), (*current.test.done, *map(str, repairs)))

    def _sealed_if_it_was(self, text: str) -> str:
        """An edited test has to go on looking edited, or `gen` would replace it."""
        return text if header.is_edited(self.original) else header.sealed(text)

    def _afresh(self, table: Table, repairs: list[Repair]) -> str | None:
        """Only if generating gives this very test, so that nothing else changes with it."""
        if self._origin is not None:
            writer, reference = self._origin
            with suppress(Unanswered, FindingError):
                if writer.write(reference, table.repairs).text == table.text:
                    written = writer.write(reference, [*table.repairs, *repairs])
                    return written.text if written.header == self.request.header else None
        return None

    @cached_property
    def _origin(self) -> tuple[Writer, Reference | None] | None:
        """What would write this test today."""
        test, known = Path(self.request.test_path), self.request.header
        with drafting(self.job.operator) as draft, suppress(Unanswered):
            options = GenerateOptions.recorded_in(known, test, self.settings)
            if device := re.search(r'^DEVICE = "(.+)"', self.original, re.MULTILINE):  # a setting may have chosen it
                options = replace(options, device=device[1])
            spec = spec_for(self.job.operator, options.spec)
            subject = Subject.analyse(
                self.job.operator, known.api_name, draft, init_inputs=options.init_inputs, spec=spec
            )
            references = find_references(subject, options.ref, draft)
            writer = Writer(subject, options, test, draft.result.gaps, self.original, known.operator)
            return writer, writer.recorded_reference(references)
        return None

    def _attempt(self, table: Table, outcome: RunResult) -> Attempt:
        contract = applying.narrowed(self._contract(table), table.repairs)
        prober, oracle = self.job.prober(self._request(table.text)), self.request.header.oracle_kind
        return Attempt(table, contract, outcome, prober, self.job.deadline, oracle, is_new=False)

    def _contract(self, table: Table) -> Contract:
        """The operator's, if the test's cases are still in its terms. Otherwise the little that they show."""
        dtypes = tuple(dict.fromkeys(row.dtype for row in table.rows.values()))
        if self._origin is not None:
            with suppress(FindingError):
                contract = self._origin[0].subject.contract(self._origin[1], narrowing_of(table.repairs))
                if [dimension.name for dimension in contract.dimensions] == table.dimensions:
                    return replace(contract, dtypes=dtypes)
        dimensions = tuple(map(Dimension, table.dimensions))
        everything = TensorArgument("", tuple(table.dimensions))
        return Contract((everything,), 1, dimensions, (), (), (), dtypes, Certainty.DECLARED)

    def shrunk(self, last: Round[_Version]) -> tuple[str, RunResult]:
        text, outcome = last.test.text, last.outcome
        if not any(finding.code in (Code.MISMATCH, *MEMORY) for finding in outcome.findings):
            return text, outcome
        self.reasons.append("wrong values and bad accesses are the operator's to fix")
        try:
            if not self.request.header.format or not (table := Table(text)).rows:
                raise Unrepairable("the test has no table of CASES, so its failure can't be shrunk")
            shrunk, outcome, row = mending.with_minimal_case(self._attempt(table, outcome))
        except Unrepairable as reason:
            self.reasons.append(str(reason))
            return text, outcome
        self.job.draft.update(minimal_case=row and f"{row.id}: {row.summary}")
        return (text if shrunk == text else self._sealed_if_it_was(shrunk)), outcome
