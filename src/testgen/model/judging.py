"""What passes between a candidate's worker, which only answers, and the problem's, which marks the answers."""

from dataclasses import dataclass, field
from typing import Any

from testgen.model.case import Case
from testgen.model.compat import StrEnum
from testgen.model.definition import KernelDefinition
from testgen.model.findings import Finding
from testgen.model.launch import Launch
from testgen.model.promises import Tolerance
from testgen.model.shortcuts import Shortcut

OTHER_WEIGHTS = "other-weights"  # in place of a family of values: the usual inputs, and noise on constant weights
EXAMPLE = "example"  # the option by which a case says which example or workload it is made from


class Grade(StrEnum):
    """Listed from worst to best."""

    BROKEN = "broken"
    WRONG = "wrong"
    NO_KERNEL = "no-kernel"
    FRAGILE = "fragile"
    CORRECT = "correct"


class Duty(StrEnum):
    CAPTURE = "capture"  # the calls that the problem's file makes of its own function
    MARK = "mark"
    ANSWER = "answer"
    SCALE = "scale"  # the problem's own sizes down, as the candidate's tiles allow


@dataclass(frozen=True)
class Example:
    """One call that a problem's file makes of its function."""

    data: str  # its arguments, as torch saves them, in base64
    sizes: dict[str, int]  # a name for each length above 1 at each axis from the end
    form: str  # equal for calls that differ only in their tensors' sizes and values
    is_structured: bool  # it has a symmetric or triangular matrix, which other sizes or values would spoil


@dataclass(frozen=True)
class CallRules:
    """How a case becomes a call. With neither examples nor a definition, the request's test says."""

    device: str
    seed: int = 0
    constants: dict[str, int] = field(default_factory=dict)  # the test's; a case's sizes include them
    keeps_weights: bool = False  # as they are built, but for the case that asks for others
    examples: tuple[Example, ...] = ()
    definition: KernelDefinition | None = None
    tolerances: dict[str, Tolerance] = field(default_factory=dict)  # the problem's own, by dtype or by workload


@dataclass(frozen=True)
class Answer:
    case_id: str
    result: Any  # tensors appear as their bytes
    changed: Any  # the inputs that the call wrote to, by path
    tf32: bool = False
    shortcuts: tuple[Shortcut, ...] = ()
    launches: tuple[Launch, ...] = ()
    weights: tuple[str, ...] = ()  # a fingerprint of each


@dataclass(frozen=True)
class Mark:
    case_id: str
    refusal: Finding | None = None  # the reference has no result for this case
    is_random: bool = False  # so only shapes and dtypes are compared
    findings: tuple[Finding, ...] = ()
    error_ratio: float | None = None
    values: int = 0
    has_other_weights: bool = False


@dataclass(frozen=True)
class StandIn:
    """The sizes that can be run in place of one of the problem's own cases."""

    case_id: str
    sizes: dict[str, int] | None  # None if all that are like it are too large
    long: tuple[dict[str, int], ...] = ()  # each has one dimension at its own size


@dataclass(frozen=True)
class Assignment:
    duty: Duty
    rules: CallRules
    api_name: str  # in this worker's file
    cases: tuple[Case, ...] = ()
    answers: tuple[Answer, ...] = ()
    exact: tuple[str, ...] = ()  # the cases in which the reference's NaN is an answer too
    traces_results: bool = True  # to see whether they come from the kernels
    floor: dict[str, int] = field(default_factory=dict)  # sizes that the reference is known to take
    conditions: tuple[str, ...] = ()
    direct: int = 0  # elements in a tensor, up to which an own case is run as it is
