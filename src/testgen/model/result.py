"""The answer for one operator, as every command reports it."""

from dataclasses import dataclass, field

from testgen.model.acceptance import Acceptance
from testgen.model.compat import StrEnum
from testgen.model.environment import Environment, SkillCopy
from testgen.model.exercise import Exercised
from testgen.model.findings import Finding
from testgen.model.judging import Grade
from testgen.model.operator import ApiKind, ComputeKind, Considered, SkippedStatement
from testgen.model.run import BackendInfo, CaseResult
from testgen.model.serial import INTERNAL
from testgen.model.status import Status


class ValueCheck(StrEnum):
    """What is known of the operator's values on ordinary inputs, whatever else was found."""

    MATCHED = "matched"
    CONSISTENT = "consistent"  # there is no reference, and the checks that need none held
    UNCHECKED = "unchecked"
    WRONG = "wrong"


@dataclass(frozen=True)
class OracleInfo:
    kind: str = "none"  # ref, spec, in-file, catalogue, answers, test, operator, archive or none
    source: str | None = None


@dataclass(frozen=True)
class MutantResult:
    rule: str
    location: str
    before: str
    after: str
    fate: str  # killed, survived, no-witness, cannot-run or undecided
    cause: str | None = None  # values, memory, crash or timeout
    witness: str | None = None  # the input on which it misbehaves
    evidence: str = ""


@dataclass(frozen=True)
class Score:
    total: int
    witnessed: int
    killed: int
    no_witness: int
    cannot_run: int
    undecided: int  # testgen or the environment couldn't judge them, or the budget ran out first
    causes: dict[str, int]  # of the kills
    searched: int  # inputs
    each: tuple[MutantResult, ...]
    unsettled: int = 0  # those of the undecided for which the budget ran out


@dataclass(frozen=True)
class Result:
    operator: str | None
    status: Status
    api_name: str | None = None
    api_kind: ApiKind | None = None
    kernels: tuple[str, ...] = ()
    device_helpers: tuple[str, ...] = ()
    compute_kind: ComputeKind | None = None
    candidates: tuple[str, ...] = ()
    considered: tuple[Considered, ...] = ()
    inputs: tuple[str, ...] = ()
    test_file: str | None = None
    archive: str | None = None
    oracle: OracleInfo = field(default_factory=OracleInfo)
    backend: BackendInfo | None = None
    cases: tuple[CaseResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    minimal_case: str | None = None  # what a failure was shrunk to, as "id: its dtype and sizes"
    repairs: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    coverage: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    spec: str | None = None  # what was inferred, as YAML to edit
    output: str = ""
    diff: str | None = None  # from --diff
    mutants: Score | None = None
    skills: tuple[SkillCopy, ...] = ()
    environment: Environment | None = None
    skipped_statements: tuple[SkippedStatement, ...] = ()  # from `inspect`
    notices: tuple[Finding, ...] = ()  # findings that don't decide the status: accepted, or milder than --fail-on
    values: ValueCheck = ValueCheck.UNCHECKED
    command: tuple[str, ...] = ()  # the suite or script that `sanitize` ran
    exercised: Exercised | None = None  # None where no kernel was emulated
    recording: str | None = None  # the file that `record` wrote, or that the inputs were learned from
    grade: Grade | None = None  # from `judge`, unless it couldn't tell
    seed: int | None = None  # from `judge`: `--seed` draws the same inputs again
    outdated: tuple[Acceptance, ...] = field(default=(), metadata=INTERNAL, repr=False)  # what no longer occurs

    @classmethod
    def of(cls, finding: Finding, operator: str | None = None) -> "Result":
        """Where one finding stopped the work before it began."""
        return cls(operator, finding.code.status, findings=(finding,))
