"""What `testgen record` notes of an operator's calls. docs/record.md describes the stored form."""

from dataclasses import dataclass, field
from typing import Any

from testgen.model.compat import StrEnum
from testgen.model.promises import Tolerance

RECORDING_FORMAT = 1
HOLE = "_{}"  # the name that stands for a plain value in a computation
PEER = "peer__"  # how the name begins that stands for another operator
SELF = "self"


class Regularity(StrEnum):
    """What holds among a tensor's values."""

    UNWRITTEN = "unwritten"  # it is as `torch.empty` left it
    UNIT_ROWS = "unit-rows"
    PROBABILITIES = "probabilities"
    LOG_PROBABILITIES = "log-probabilities"
    EQUAL_HALVES = "equal-halves"  # of each row, as in a rotary table
    NOT_FINITE = "not-finite"  # somewhere
    SORTED = "sorted"
    DISTINCT = "distinct"
    POSITIONS = "positions"  # each row counts from 0
    COUNTING = "counting"  # the whole tensor does


@dataclass(frozen=True)
class TensorNote:
    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...] = ()  # if it isn't contiguous
    requires_grad: bool = False
    low: float = 0
    high: float = 0
    mean: float = 0
    deviation: float = 0
    regularities: tuple[Regularity, ...] = ()
    made_by: tuple[str, ...] = ()  # the calls that led to it, the earliest first, without copies and casts
    limit: int | None = None  # below which its integers were drawn
    elements: tuple[int, ...] = ()  # of a small tensor of integers


class Sort(StrEnum):
    """What sort of thing an argument is."""

    PLAIN = "plain"
    TENSOR = "tensor"
    DTYPE = "dtype"
    DEVICE = "device"
    ENUM = "enum"
    LIST = "list"
    TUPLE = "tuple"
    DICT = "dict"
    OBJECT = "object"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Note:
    """One argument, or one member of it."""

    sort: Sort = Sort.PLAIN
    value: Any = None  # a dtype's or an enum member's name; for an object, whether its members are its fields
    tensor: TensorNote | None = None
    members: dict[str, "Note"] = field(default_factory=dict)  # those of a sequence are numbered
    origin: str = ""  # its class, as FILE.py:NAME or MODULE:NAME


@dataclass(frozen=True)
class Hole:
    """A plain value that a computation was given. In another call it may have another."""

    value: Any = None
    name: str = ""  # of the parameter that took it
    is_dtype: bool = False
    is_written: bool = False  # it stands in the source as a constant


@dataclass(frozen=True)
class Computation:
    """What a test held the result against: Python statements over the operator's own arguments."""

    statements: tuple[str, ...]
    outputs: dict[str, str]  # expressions; by `result`, `result[1]`, or the argument that is written
    holes: tuple[Hole, ...] = ()
    imports: dict[str, str] = field(default_factory=dict)  # by name: FILE.py:NAME or MODULE:NAME
    peers: dict[str, str] = field(default_factory=dict)  # by name: the key of another operator's call. Never stored


@dataclass(frozen=True)
class RecordedCall:
    test: str  # pytest's id, or the script
    arguments: dict[str, Note]
    names: dict[str, int] = field(default_factory=dict)  # the test's own for the sizes
    result: Note | None = None  # None if the call didn't end
    has_backward: bool = False
    constructor: dict[str, Note] | None = None  # of a module
    weights: dict[str, TensorNote] = field(default_factory=dict)
    training: bool = False
    reference: Computation | None = None
    tolerance: Tolerance | None = None
    obstacle: str = ""  # why what the result was held against is no reference

    @property
    def test_file(self) -> str:
        return self.test.partition("::")[0]

    @property
    def test_function(self) -> str:
        return self.test_file + self.test.removeprefix(self.test_file).partition("[")[0]

    @property
    def leaves(self) -> dict[str, Note]:
        """By the expression that reaches each, such as `q` or `state.tables[0]`."""
        return {path: leaf for name, note in self.arguments.items() for path, leaf in leaves_of(note, name).items()}

    @property
    def tensors(self) -> dict[str, TensorNote]:
        return {path: leaf.tensor for path, leaf in self.leaves.items() if leaf.tensor}


@dataclass(frozen=True)
class Recording:
    """One operator file's. Paths in it start from the folder that it lies in."""

    testgen_recording: int
    entrypoints: dict[str, tuple[RecordedCall, ...]]


@dataclass(frozen=True)
class NotedCall:
    """On its way from a suite's process, with absolute paths. A later one with the same key replaces it."""

    key: str
    file: str
    api: str
    call: RecordedCall | None  # None withdraws it
    launches: bool = True


def member_path(path: str, sort: Sort, key: str) -> str:
    if sort is Sort.OBJECT:
        return f"{path}.{key}"
    return f"{path}[{key!r}]" if sort is Sort.DICT else f"{path}[{key}]"


def leaves_of(note: Note, path: str) -> dict[str, Note]:
    if not note.members:
        return {path: note}
    found: dict[str, Note] = {}
    for key, member in note.members.items():
        found |= leaves_of(member, member_path(path, note.sort, key))
    return found
