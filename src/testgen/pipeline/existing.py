"""A test that exists already, generated or hand-written, and the operator that it is to run on."""

from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.header import SUCCESSOR, Header, parse_header
from testgen.model.operator import Operator
from testgen.model.result import Result
from testgen.model.run import RunRequest, RunResult
from testgen.pipeline.job import Job
from testgen.pipeline.results import Refusal
from testgen.pipeline.subject import Subject, analyse
from testgen.pipeline.verdict import conclude
from testgen.source.files import checked_text
from testgen.source.modules import Project

# The test says what to call, so a file whose entrypoint the analyzer can't find may still run.
_ANALYSIS_ONLY = (Code.USAGE, Code.NO_OPERATOR, Code.NO_ENTRYPOINT, Code.AMBIGUOUS_ENTRYPOINT)


@dataclass(frozen=True)
class Lookup:
    """What the source shows of the entrypoint that a test names."""

    subject: Subject | None
    refusal: FindingError | None = None

    @property
    def operator(self) -> Operator | None:
        return self.subject.operator if self.subject else None

    def required(self) -> Subject:
        if self.refusal:
            raise FindingError.of(self.refusal.finding)
        assert self.subject is not None
        return self.subject


def operator_in(path: Path, header: Header, test_text: str) -> Lookup:
    checked_text(path)
    takes_successor = header.format and header.api_name == "Model" and f'"{SUCCESSOR}"' in test_text
    has_successor = takes_successor and SUCCESSOR in Project().load(path).bindings
    try:
        return Lookup(analyse(path, SUCCESSOR if has_successor else header.api_name, init_inputs=True))
    except FindingError as error:
        if error.finding.code not in _ANALYSIS_ONLY:
            raise
        return Lookup(None, error)


@dataclass(frozen=True)
class ExistingTest:
    text: str
    request: RunRequest  # that runs it
    lookup: Lookup

    def described_in(self, result: Result) -> Result:
        header = self.request.header
        if self.lookup.subject:
            result = self.lookup.subject.described_in(result)
        else:
            refusal = self.lookup.refusal
            candidates = refusal.candidates if isinstance(refusal, Refusal) else ()
            result = replace(result, kernels=header.kernels, candidates=candidates)
        api_kind = header.api_kind or result.api_kind
        return replace(
            result, api_name=result.api_name or header.api_name, api_kind=api_kind, compute_kind=header.compute_kind
        )

    def concluded(self, result: Result, outcome: RunResult) -> Result:
        return conclude(result, self.request, outcome, self.text)


def open_test(test: Path, job: Job) -> ExistingTest:
    text = checked_text(test)
    header = parse_header(text, str(test))
    lookup = operator_in(job.operator, header, text)
    return ExistingTest(text, job.request(test, header, lookup.operator), lookup)
