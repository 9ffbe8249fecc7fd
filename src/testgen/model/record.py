"""What `--report` keeps of a run: enough to reach its verdict again. references/report.md describes the format."""

from dataclasses import dataclass

from testgen.model.acceptance import Acceptance
from testgen.model.findings import Finding
from testgen.model.launch import Launch
from testgen.model.result import OracleInfo
from testgen.model.run import BackendInfo, Policy, RecordedComparison

FORMAT = "testgen-report"
VERSION = 2  # a report with no notices and no promised accuracy is still written as version 1


@dataclass(frozen=True)
class FileDigest:
    path: str
    sha256: str | None  # None if it couldn't be read


@dataclass(frozen=True)
class RecordedCase:
    id: str
    seed: int
    status: str
    error_ratio: float | None
    comparisons: int
    launches: tuple[Launch, ...]


@dataclass(frozen=True)
class StoredTensor:
    size: int  # in bytes
    base64: str | None  # or else it is in the tensor file
    offset: int | None


@dataclass(frozen=True)
class Record:
    format: str
    schema_version: int
    status: str  # for readers; a replay ignores it, like every other status and error figure
    reason: str
    complete: bool
    testgen: str
    operator: FileDigest
    test: FileDigest | None
    api_name: str | None
    oracle: OracleInfo
    independent: bool  # false where the operator was its own baseline
    backend: BackendInfo | None
    required_device: str | None
    policy: Policy
    tolerances: dict[str, str]  # the comparator's constants, in hexadecimal
    seed: int  # of the global generators
    case_count: int
    cases: tuple[RecordedCase, ...]
    observations: tuple[Finding, ...]  # the findings that don't follow from the tensors
    assumptions: tuple[str, ...]
    gaps: tuple[str, ...]
    comparisons: tuple[RecordedComparison, ...]
    tensor_file: str | None
    tensors: dict[str, StoredTensor]  # by the SHA-256 of their bytes
    notices: tuple[Finding, ...] = ()  # those that don't follow from the tensors
    accepted: tuple[Acceptance, ...] = ()  # the mismatches that are notices


@dataclass(frozen=True)
class ReplayRequest:
    folder: str  # holds each tensor's bytes under its digest
    comparisons: tuple[RecordedComparison, ...]
    cases: tuple[RecordedCase, ...]
