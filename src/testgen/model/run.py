"""What the runner asks of a worker, and what comes back."""

from dataclasses import dataclass, field
from typing import Any

from testgen.model.case import Case
from testgen.model.compat import StrEnum
from testgen.model.exercise import CaseExercise
from testgen.model.findings import Finding, Severity
from testgen.model.header import Header
from testgen.model.judging import Answer, Assignment, Example, Mark, StandIn
from testgen.model.launch import Launch
from testgen.model.operator import Operator
from testgen.model.problem import Measurement, Sizing
from testgen.model.production import DEVICE_MEMORY, SizeSearch, ValueTrial
from testgen.model.promises import Accuracy, Tolerance
from testgen.model.provenance import ResultSource
from testgen.model.serial import INTERNAL
from testgen.model.shortcuts import Shortcut
from testgen.model.status import Status


class Policy(StrEnum):
    CALIBRATED = "calibrated"
    NPU_CONTRACT = "npu-contract"


class Phase(StrEnum):
    """What the worker is doing, and so whose fault a crash or a hang is."""

    SETUP = "setup"
    DEVICE = "device"
    IMPORT = "import"
    TEST = "test"
    OPERATOR = "operator"
    CHECK = "check"
    COMPILE = "compile"


@dataclass(frozen=True)
class Place:
    """Where workers run. By default, in this interpreter."""

    python: str | None = None
    remote: str | None = None  # [user@]host[:port]
    workdir: str | None = None
    preload: tuple[str, ...] = ()  # slow imports, for the keeper to make once before it forks many workers
    # Candidates have a keeper of their own, which has never seen an expected value.
    is_apart: bool = False
    sandbox: str | None = None  # the only folder that its workers can write to
    triton: str | None = None  # the release to use, such as 3.6, whichever one the interpreter has


@dataclass(frozen=True)
class RunOptions:
    policy: Policy = Policy.CALIBRATED
    timeout: float = 60.0  # seconds for one operator call
    budget: float = 120.0  # seconds for all of an operator's runs, after which extra checks are left out
    require: str | None = None
    device_module: str | None = None  # importing it makes the device known to torch
    compile_for: str | None = None
    keep_ptx: str | None = None
    memory: float | None = None  # GiB for a worker; by default most of what is free
    device_memory: float = DEVICE_MEMORY  # GiB; a shape that needs more is no finding
    production: tuple[dict[str, int], ...] = ()  # sizes that the operator must reach
    place: Place = Place()
    slot: int = 0  # workers in different slots take different devices, where there are several
    fail_on: Severity = Severity.HAZARD
    longest: float | None = None  # seconds for one request, whatever its worker says that it is doing
    checks_past_faults: bool = False  # a call that has gone wrong still gets the other checks


@dataclass(frozen=True)
class RunRequest:
    test_path: str
    operator_path: str
    header: Header
    operator: Operator | None  # None where the source doesn't show the entrypoint
    options: RunOptions
    case_id: str | None = None
    archive_to: str | None = None
    compare_with: str | None = None
    is_baseline: bool = False  # only its results are wanted: it isn't the operator under test
    is_candidate: bool = False  # it is meant to replace the operator that the test was written for
    checks: bool = True  # the extra ones, which repeat calls
    checks_only_memory: bool = False  # of those, only the one for undefined memory
    scratch: str | None = None  # a folder for the compiler's files, which is removed even if the worker is killed
    may_defer_checks: bool = False  # a run that goes wrong may be followed by a better one, which needs the time more
    test_text: str | None = None  # runs as if it lay at `test_path`, where no file need be
    trial_case: Case | None = None  # runs in place of all the test's CASES
    sizing: Sizing | None = None
    size_search: SizeSearch | None = None
    assignment: Assignment | None = None
    calibrates: bool = False  # the archive also gets the operator's results in float64
    evidence_to: str | None = None  # a folder for the tensors of every comparison
    digests: dict[str, str] = field(default_factory=dict)  # of what an archive is made from
    reuse: str | None = None  # an archive that spares the run, if it was made from the same
    replaces: str | None = None  # the file in the place where the archive would be kept
    stops_at_first_fault: bool = False
    known_faults: tuple[Finding, ...] = ()  # the unmutated operator has them too, so they stop nothing
    is_search: bool = False  # for a mutant's witness, among the test's CASES
    contiguous_inputs: tuple[int, ...] = ()  # in a search: which of those that `make_inputs` gives have to stay so


@dataclass(frozen=True)
class BackendInfo:
    device: str
    emulated: bool
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CaseResult:
    id: str
    status: Status
    error_ratio: float | None = None  # the worst error as a fraction of what is allowed
    launches: tuple[Launch, ...] = ()
    reference_undefined: bool = False  # it gives NaN or overflows here, so the inputs are outside its domain
    values: int = 0  # how many numbers were compared
    launch_count: int | None = None  # of a suite's test, whose `launches` has only the first of each kernel
    own_outcome: str | None = None  # passed, failed or skipped, by the suite's asserts alone; None if it was stopped
    skip_reason: str | None = None
    # What is expected, or with no reference the output, is vastly larger than the inputs.
    diverged: bool = field(default=False, metadata=INTERNAL, repr=False)


@dataclass(frozen=True)
class CallForm:
    """The arguments of one call that a hand-written test made."""

    case_id: str | None
    sizes: tuple[int, ...]  # of every tensor in turn
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class RecordedComparison:
    """One comparison, with all that it takes to make it again. Tensors appear by the digests of their bytes."""

    case_id: str | None
    path: str
    against: str  # reference or baseline
    policy: Policy
    compute: bool
    tf32: bool
    overlooks_undefined: bool
    message: str
    error_ratio: float | None
    actual: Any
    reference: Any
    inputs: Any
    calibration: Any  # the float64 results, and their sensitivity to the inputs
    accuracy: Accuracy | None = None  # that the operator promises
    tolerance: Tolerance | None = None  # of the project's own tests, where it let a difference through
    shortcuts: tuple[Shortcut, ...] = ()
    dtype_close: bool = False


@dataclass(frozen=True)
class ArchiveChange:
    """What a run's archive makes of each case in the file that it would replace."""

    is_archive: bool
    agreeing: int = 0
    differing: dict[str, str] = field(default_factory=dict)  # how, by the case's id
    unmatched: int = 0  # the run has no such case, or gives it other inputs
    api: str | None = None  # the entrypoint that made that file, if it says

    @property
    def total(self) -> int:
        return self.agreeing + len(self.differing) + self.unmatched

    @property
    def is_none(self) -> bool:
        return self.is_archive and self.agreeing == self.total


@dataclass(frozen=True)
class RunResult:
    backend: BackendInfo | None = None
    cases: tuple[CaseResult, ...] = ()
    findings: tuple[Finding, ...] = ()  # one for each case that shows it
    exercise: tuple[CaseExercise, ...] = ()  # of the cases whose kernels were emulated
    assumptions: tuple[str, ...] = ()
    coverage: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    evidence: tuple[RecordedComparison, ...] = ()
    tolerances: dict[str, str] = field(default_factory=dict)
    calls: tuple[CallForm, ...] = ()
    measurement: Measurement | None = None
    trials: tuple[ValueTrial, ...] = ()
    examples: tuple[Example, ...] = ()
    answers: tuple[Answer, ...] = ()
    marks: tuple[Mark, ...] = ()
    stand_ins: tuple[StandIn, ...] = ()
    provenance: tuple[ResultSource, ...] = ()
    is_complete: bool = False  # the worker said that it had finished
    is_partial: bool = False  # something was left out that another run may get to, as for lack of time
    read: dict[str, str] = field(default_factory=dict)  # digests of the user's files that it opened, by path
    archive_change: ArchiveChange | None = None
    baseline_has_same_source: bool = False
    reused: bool = False
    checks_deferred: bool = False  # so no verdict may rest on this run
    allowed_tf32: bool = False  # some kernel's matrix product rounds to it
    is_consistent: bool = False  # the checks of values that need no reference were all made
    archive: str | None = None  # where it lies until the verdict is known
    output: str = ""  # the end of what the test and the operator printed
