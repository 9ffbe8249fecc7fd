"""What can be wrong, whose fault it is, and what to do next."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from testgen.model.compat import StrEnum
from testgen.model.evidence import Complaint, Difference
from testgen.model.location import Location
from testgen.model.serial import INTERNAL
from testgen.model.status import Status


class Severity(StrEnum):
    """Listed from worst to mildest."""

    WRONG = "wrong"  # an ordinary valid input gives a wrong result or a crash
    HAZARD = "hazard"  # wrong only on an unusual input that it accepts, or right only by the hardware's grace
    LIMIT = "limit"  # right within a range of sizes, and nothing says that it must go beyond

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Code(StrEnum):
    """A finding's stable name, with the verdict that it implies and the usual next step."""

    status: Status
    advice: str

    def __new__(cls, value: str, status: Status, advice: str) -> "Code":
        code = str.__new__(cls, value)
        code._value_, code.status, code.advice = value, status, advice
        return code

    @property
    def severity(self) -> Severity | None:
        """None unless the fault is the operator's."""
        if self.status is not Status.FAILED or self in (Code.WEAK_TEST, Code.DEVICE_BROKEN):
            return None
        if self in (Code.EMPTY_INPUT, Code.INPUT_UNUSED, Code.PARTIAL_BROADCAST, Code.IMPRECISE):
            return Severity.LIMIT
        if self in (Code.OFFSET_OVERFLOW, Code.GRID_LIMIT, Code.BLOCK_TOO_LARGE):
            return Severity.LIMIT
        hazards = Code.LAYOUT_DEPENDENT, Code.MASKED_LANE_USED, Code.MISSING_BARRIER, Code.NEEDLESS_OVERFLOW
        return Severity.HAZARD if self in hazards else Severity.WRONG

    # The operator's fault.
    MISMATCH = "mismatch", Status.FAILED, "Fix the operator; the test is this bug's regression test."
    OUT_OF_BOUNDS_READ = "out-of-bounds-read", Status.FAILED, "Mask the load, or assert against this shape."
    OUT_OF_BOUNDS_WRITE = "out-of-bounds-write", Status.FAILED, "Mask the store, or assert against this shape."
    OUT_OF_BOUNDS_ATOMIC = "out-of-bounds-atomic", Status.FAILED, "Mask the atomic, or assert against this shape."
    OUTPUT_UNWRITTEN = "output-unwritten", Status.FAILED, "Check that the grid and the store masks cover the output."
    UNINITIALISED_READ = "uninitialised-read", Status.FAILED, "Allocate the buffer with zeros, or write it first."
    MASKED_LANE_USED = "masked-lane-used", Status.FAILED, "Give the load an `other=` that is neutral for its use."
    MISSING_BARRIER = "missing-barrier", Status.FAILED, "Put `tl.debug_barrier()` between the store and the load."
    WRITE_RACE = "write-race", Status.FAILED, "Give each element one writer, or use an atomic."
    READ_RACE = "read-race", Status.FAILED, "Programs run in any order: use a second launch, or an atomic."
    ORDER_DEPENDENT = "order-dependent", Status.FAILED, "Programs run in any order: remove the dependence on it."
    CONFIG_DEPENDENT = "config-dependent", Status.FAILED, "Fix the kernel or the grid for this config, or remove it."
    LAYOUT_DEPENDENT = "layout-dependent", Status.FAILED, "Use the strides, call .contiguous(), or assert against it."
    INPUT_MUTATED = "input-mutated", Status.FAILED, "Write to a new tensor, or say in the docstring that it's in place."
    RESULT_CACHED = "result-cached", Status.FAILED, "Compute the result from the arguments on every call."
    RESULT_OVERWRITTEN = "result-overwritten", Status.FAILED, "Allocate a new output on every call."
    NOT_REPEATABLE = "not-repeatable", Status.FAILED, "Look for state that is kept between calls, or for a race."
    GRADIENT_MISMATCH = "gradient-mismatch", Status.FAILED, "Make the backward pass the forward pass's derivative."
    NARROW_ACCUMULATOR = "narrow-accumulator", Status.FAILED, "Accumulate in float32, and round once at the end."
    NEEDLESS_OVERFLOW = (
        "needless-overflow",
        Status.FAILED,
        "Work in float32, or subtract the maximum first.",
    )
    BATCH_DEPENDENT = "batch-dependent", Status.FAILED, "Check each sequence's or row's offsets, masks and state."
    BLOCK_DEPENDENT = "block-dependent", Status.FAILED, "Keep the padding lanes out of every sum and count."
    INPUT_DROPPED = "input-dropped", Status.FAILED, "Check that the grid and the loops cover the last, partial block."
    INPUT_UNUSED = "input-unused", Status.FAILED, "Unless that is meant, cover the last, partial block."
    SEED_IGNORED = "seed-ignored", Status.FAILED, "Draw from the seed's value alone."
    REPEATED_NOISE = "repeated-noise", Status.FAILED, "Give each element its own offset in the random stream."
    WRONG_RATE = "wrong-rate", Status.FAILED, "Check how the draw is compared with the probability."
    EMPTY_INPUT = "empty-input", Status.FAILED, "Return early for an empty tensor, or assert against it."
    PARTIAL_BROADCAST = "partial-broadcast", Status.FAILED, "Broadcast every operand, or assert against this shape."
    IMPRECISE = "imprecise", Status.FAILED, "Unless that is meant, keep sums and other intermediate values in float32."
    OFFSET_OVERFLOW = "offset-overflow", Status.FAILED, "Cast the index to `tl.int64` before it is multiplied."
    GRID_LIMIT = "grid-limit", Status.FAILED, "Put this size on the grid's first axis, or assert against it."
    BLOCK_TOO_LARGE = "block-too-large", Status.FAILED, "Cap the block and loop over it, or assert against this size."
    NEVER_LAUNCHED = "never-launched", Status.FAILED, "Check the condition that chooses between kernel and fallback."
    KERNEL_UNUSED = "kernel-unused", Status.FAILED, "Compute the result in the kernel, and return what it stores."
    NOT_IMPLEMENTED = "not-implemented", Status.FAILED, "Write the entrypoint that the problem asks for."
    KERNEL_ERROR = "kernel-error", Status.FAILED, "Fix the kernel, or assert against this input."
    COMPILE_ERROR = "compile-error", Status.FAILED, "Fix the kernel for this target."
    SHARED_MEMORY = "shared-memory-exceeded", Status.FAILED, "Use smaller blocks or fewer stages on this target."
    OPERATOR_ERROR = "operator-error", Status.FAILED, "Fix the operator, or assert against this input."
    IMPORT_ERROR = "import-error", Status.FAILED, "Fix the operator file so that it can be imported."
    CRASH = "crash", Status.FAILED, "Rerun the case with --case to see the operator's last output."
    DEVICE_BROKEN = "device-broken", Status.FAILED, "Check the device and its driver, and run the test again."
    CPU_FALLBACK = "cpu-fallback", Status.FAILED, "Do the work on the required device, or leave out --require."
    TEST_FAILED = "test-failed", Status.FAILED, "The suite's own verdict: see its output."
    TIMEOUT = "timeout", Status.FAILED, "Look for an endless loop, or raise --timeout."

    # The test's fault.
    WEAK_TEST = "weak-test", Status.FAILED, "Add the survivors' witnesses as cases; `testgen gen --strengthen` does."

    # Nobody's fault, and only ever a notice.
    NO_LONGER_OCCURS = "no-longer-occurs", Status.OK, "Delete it from the file, or run `testgen accept`, which does."

    STALE = "stale", Status.STALE, "Run `testgen gen` without --check, and commit the test."

    # The input's fault.
    USAGE = "usage", Status.REFUSED, "See `testgen --help`."
    UNREADABLE = "unreadable-file", Status.REFUSED, "Give the path of a Python source file."
    SYNTAX_ERROR = "syntax-error", Status.REFUSED, "Fix the file so that Python can parse it."
    TOO_LARGE = "too-large", Status.REFUSED, "Move the operator into a smaller, flatter file."
    NO_OPERATOR = "no-operator", Status.REFUSED, "Give a file that defines an operator, or name one with --api."
    NO_ENTRYPOINT = "no-entrypoint", Status.REFUSED, "Add a Python function that launches the kernel."
    AMBIGUOUS_ENTRYPOINT = "ambiguous-entrypoint", Status.REFUSED, "Choose one with --api NAME, or all with --all-apis."
    CONSTRUCTOR_ARGUMENTS = (
        "constructor-arguments",
        Status.REFUSED,
        "Test a function with --api NAME; or build the module, from get_init_inputs() with --init-inputs or from `init`"
        " in a spec.",
    )
    UNKNOWN_INPUTS = (
        "unknown-inputs",
        Status.REFUSED,
        "State the inputs in a spec: save it as <op>.testgen.yaml beside the operator, or pass it with --spec.",
    )
    INPUT_REJECTED = "input-rejected", Status.REFUSED, "Change the case so that it meets the operator's checks."
    BAD_REFERENCE = "bad-reference", Status.REFUSED, "Give a plain PyTorch function with --ref FILE:NAME."
    BAD_SPEC = "bad-spec", Status.REFUSED, "Fix the spec; `testgen inspect --print-spec` writes one to start from."
    BAD_RECORDING = "bad-recording", Status.REFUSED, "Make it anew, with `testgen record --force`."
    BAD_TEST = "bad-test", Status.REFUSED, "Fix the test, or write a new one with `testgen gen`."
    NOTHING_COMPARED = "nothing-compared", Status.REFUSED, "Make each case compare or return the operator's output."
    BAD_ARCHIVE = "bad-archive", Status.REFUSED, "Make a new baseline: run this test on the reference operator."
    BAD_REPORT = "bad-report", Status.REFUSED, "Give a whole report, as `testgen run --report` wrote it."
    NO_SCORE = "no-score", Status.REFUSED, "See the gaps for what is missing, or leave out --min-score."
    CANNOT_WRITE = "cannot-write", Status.REFUSED, "Choose another path with -o."

    # The environment's fault.
    MISSING_MODULE = "missing-module", Status.NOT_RUN, "Install it into the environment that runs testgen."
    DEVICE_ABSENT = "device-absent", Status.NOT_RUN, "Run the test on a machine that has the device."
    NOT_EMULATED = "not-emulated", Status.NOT_RUN, "Run the test on a real device."
    TRITON_VERSION = "triton-version", Status.NOT_RUN, "Try another release of Triton, as with --triton 3.8."
    OUT_OF_MEMORY = "out-of-memory", Status.NOT_RUN, "Use smaller cases, or a machine with more memory."
    TOO_SLOW = "too-slow", Status.NOT_RUN, "Raise --timeout, use smaller cases, or run on a real device."
    DTYPE_UNSUPPORTED = (
        "dtype-unsupported",
        Status.NOT_RUN,
        "`testgen repair` leaves out a dtype that the device lacks.",
    )
    DISK_FULL = "disk-full", Status.NOT_RUN, "Free some disk space, or point TMPDIR elsewhere."
    NO_WORKER = "no-worker", Status.NOT_RUN, "Check --python, or that ssh reaches the host and its Python unprompted."
    WORKER_LOST = "worker-lost", Status.NOT_RUN, "Nothing is known about the operator: run it again."

    INTERNAL = "internal-error", Status.ERROR, "This is a bug in testgen: please report it with the operator file."


REJECTION = "the operator rejects this input: "  # how the message of an input-rejected finding opens
STRAYS = (Code.OUT_OF_BOUNDS_WRITE, Code.OUT_OF_BOUNDS_ATOMIC, Code.OUT_OF_BOUNDS_READ)
RACES = (Code.WRITE_RACE, Code.READ_RACE)
MEMORY = (*STRAYS, *RACES, Code.UNINITIALISED_READ, Code.OUTPUT_UNWRITTEN, Code.MASKED_LANE_USED, Code.MISSING_BARRIER)


@dataclass(frozen=True)
class ErrorMap:
    """An output as rows and columns, scaled down. A cell is `.` if right, and else its worst error from 1 to 4."""

    shape: tuple[int, ...]
    rows: tuple[str, ...]


@dataclass(frozen=True)
class Identity:
    """What a fault is and which statement has it, but not its line number, folder or case."""

    code: Code
    argument: str = ""
    output: str = ""
    file: str = ""  # its name, unless it is the operator's
    function: str = ""  # for a layout, the kernels that the call launches
    statement: str = ""
    repeat: int = 0  # how many equal statements come before it in the function


@dataclass(frozen=True)
class Finding:
    """`message`, `location`, `also` and `next` are for people. Decisions read the other fields.

    A run gives one for each occurrence: each case, output or layout. A result has one for each cause.
    """

    code: Code
    message: str
    case_id: str | None = None
    location: str | None = None  # "ops/op.py:31", made from `where`
    argument: str | None = None  # the entrypoint's argument where known, else the kernel's
    next: str = ""
    diagnosis: str | None = None  # for an error or a crash: the rule that knows its message, or "unknown"
    error_map: ErrorMap | None = None
    where: Location | None = None
    key: str = ""  # the same for the same fault after its lines have moved; given as the result is finished
    severity: Severity | None = None  # that of its code, unless its inputs are unusual or large
    also: tuple[str, ...] = ()  # in words, where else the same cause shows
    accepted: str | None = None  # the reason with which it was accepted
    difference: Difference | None = field(default=None, metadata=INTERNAL, repr=False)
    complaint: Complaint = field(default=Complaint(), metadata=INTERNAL, repr=False)
    unwritten: str = field(default="", metadata=INTERNAL, repr=False)  # the output that is left so
    layout: str = field(default="", metadata=INTERNAL, repr=False)
    kernels: tuple[str, ...] = field(default=(), metadata=INTERNAL, repr=False)  # of the call that had the layout
    extent: tuple[float, ...] = field(default=(), metadata=INTERNAL, repr=False)  # elements, and their total error
    identity: Identity | None = field(default=None, metadata=INTERNAL, repr=False)
    is_acceptable: bool = field(default=False, metadata=INTERNAL, repr=False)
    is_unusual: bool = field(default=False, metadata=INTERNAL, repr=False)  # only on inputs unlike the recorded ones
    is_obsolete: bool = field(default=False, metadata=INTERNAL, repr=False)  # no Triton from 3.2 on has what it uses
    # Of a fault beyond the cases' sizes: a label that those with one cause share, and whether that size is asked for.
    witness: str = field(default="", metadata=INTERNAL, repr=False)
    size_severity: Severity | None = field(default=None, metadata=INTERNAL, repr=False)
    occurrences: tuple["Finding", ...] = field(default=(), metadata=INTERNAL, repr=False)  # of a cause

    def __post_init__(self) -> None:
        is_milder = self.is_unusual and self.code.severity is Severity.WRONG
        object.__setattr__(
            self, "severity", self.size_severity or (Severity.HAZARD if is_milder else self.code.severity)
        )
        if not self.next:
            object.__setattr__(self, "next", self.code.advice)
        if self.where:  # again in each process that it reaches, so it holds for the folder in which it is read
            object.__setattr__(self, "location", self.where.shown)

    def at(self, case_id: str | None) -> "Finding":
        return replace(self, case_id=case_id)


def occurrences_of(findings: Iterable[Finding]) -> list[Finding]:
    return [occurrence for finding in findings for occurrence in finding.occurrences or (finding,)]


class FindingError(Exception):
    """Stops the work on one operator, with the finding that says why."""

    def __init__(self, code: Code, message: str, *, where: Location | None = None, next: str = "") -> None:
        super().__init__(message)
        self.finding = Finding(code, message, where=where, next=next)

    @classmethod
    def of(cls, finding: Finding) -> "FindingError":
        error = cls(finding.code, finding.message)
        error.finding = finding
        return error
