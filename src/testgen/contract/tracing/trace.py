"""What one walk through the operator recorded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import libcst as cst

from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Atom, Size
from testgen.contract.tracing.values import UNKNOWN, Tensor, Value
from testgen.model.containers import ContainerKind, FormKind
from testgen.model.contract import Certainty, Trait
from testgen.source.modules import Definition

CodePlace = tuple[Definition, cst.CSTNode]


class WouldRaise(Exception):
    """The operator would raise on these inputs."""


@dataclass(frozen=True)
class Use:
    """A parameter is used as a container: with this key or attribute, or as that many items if the number is known."""

    kind: ContainerKind
    key: str | int = 0


class Learned(Exception):
    """The way a parameter is used shows what kind it is. The walk starts again with that."""

    def __init__(self, name: str, kind: str, use: Use | FormKind | Definition | None = None) -> None:
        self.name = name
        self.kind = kind
        self.use = use  # what sort of object it is; a Definition is its class


@dataclass(frozen=True)
class Demand:
    condition: Size
    certainty: Certainty
    place: CodePlace


@dataclass(frozen=True)
class Wanted:
    """What the declaration that rejected an argument says it should be."""

    name: str | None
    rank: int | None = None
    dtype: str | None = None


@dataclass(frozen=True)
class Skip:
    """Something in this statement wasn't followed. It is located only if it is reported, since that is slow."""

    place: CodePlace
    reason: str


@dataclass(frozen=True)
class Bound:
    """`index < limit`, seen in a kernel."""

    index: Size
    limit: Size


@dataclass(frozen=True)
class Access:
    tensor: Tensor
    offset: Size | None  # None where it couldn't be followed
    mask: tuple[Bound, ...]
    reads: bool
    writes: bool


@dataclass(frozen=True)
class Pick:
    """A tensor's integers steer an axis that a kernel indexes by itself."""

    name: str
    limit: Size  # below which they stay inside it
    is_length: bool  # they say how far a loop goes, and not where


@dataclass
class LaunchTrace:
    kernel: str
    grid: tuple[Value, ...]
    bounds: list[Bound] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    lanes: list[Atom] = field(default_factory=list)
    matches: list[tuple[Atom, Size]] = field(default_factory=list)  # a loaded integer tested against an index
    picks: list[Pick] = field(default_factory=list)
    tensors: set[str] = field(default_factory=set)  # the arguments that it is given
    counts: list[Size] = field(default_factory=list)  # what loops and integer divisions were given
    loops: list[tuple[Value, Value, Value]] = field(default_factory=list)  # start, stop and step
    divisions: list[tuple[Size, Size]] = field(default_factory=list)
    multiplies_matrices: bool = False
    is_tiled: bool = False  # TileLang's


@dataclass
class CallTrace:
    on_ascend: bool = False  # where a block may have any length
    steps: int = 0
    place: CodePlace | None = None  # the statement that was begun last, which a demand or a rejection is put down to
    open_statements: list[CodePlace] = field(default_factory=list)  # those begun and not finished, the innermost last
    skips: set[Skip] = field(default_factory=set)
    rejection: CodePlace | None = None
    wanted: Wanted | None = None
    result: Value = UNKNOWN
    path: list[Value] = field(default_factory=list)  # the conditions of the enclosing branches

    demands: list[Demand] = field(default_factory=list)
    broadcasts: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    branches: list[Size] = field(default_factory=list)
    launches: list[LaunchTrace] = field(default_factory=list)
    sizes: list[Size] = field(default_factory=list)  # what grids and kernels were told
    allocated: list[tuple[Size, ...]] = field(default_factory=list)
    names: dict[Atom, str] = field(default_factory=dict)  # what the wrapper calls each dimension

    # By argument name.
    written: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    fixed_rank: set[str] = field(default_factory=set)
    declared: set[str] = field(default_factory=set)  # a kernel states their shapes, and checks them
    positive: set[str] = field(default_factory=set)
    divisors: set[str] = field(default_factory=set)
    unpacked: set[str] = field(default_factory=set)  # a kernel shifts their values to get at the fields in them
    expanded: set[str] = field(default_factory=set)  # torch code broadcasts each of their axes
    signed: set[str] = field(default_factory=set)  # torch code asks which of their values are negative
    differentiable: set[str] = field(default_factory=set)
    scalars: set[str] = field(default_factory=set)  # a kernel takes them as constants
    integers: set[str] = field(default_factory=set)  # a kernel compares them with its indices
    numbers: set[str] = field(default_factory=set)  # a kernel compares, multiplies or divides them
    plain_floats: set[str] = field(default_factory=set)  # not to be taken for indices or masks
    lengths: set[str] = field(default_factory=set)  # their values bound a loop or a mask

    tested_for_zero: set[str] = field(default_factory=set)  # a kernel asks whether a length is 0, or an index negative
    skipped_by: set[str] = field(default_factory=set)  # their values decide whether a kernel stores at all
    listed_dtypes: set[str] = field(default_factory=set)  # a check names them among those that it takes
    allocates_blanks: bool = False  # with `torch.empty` or its like
    traits: set[Trait] = field(default_factory=set)
    literal_halves: set[str] = field(default_factory=set)  # half dtypes that a kernel casts to by name
    computes_in_input_dtype: bool = False
    accumulates: bool = False  # torch adds up what equal indices send to one place
    has_parameters: bool = False  # the entrypoint is a module with tensors of its own

    @contextmanager
    def inside(self, scope: Definition, statement: cst.CSTNode) -> Iterator[None]:
        self.open_statements.append((scope, statement))
        try:
            yield
        finally:
            self.open_statements.pop()

    def skip(self, reason: str) -> None:
        """Note that the current statement, or a part of it, isn't followed."""
        if self.open_statements:
            self.skips.add(Skip(self.open_statements[-1], reason))

    def demand(self, condition: Value, certainty: Certainty = Certainty.DECLARED) -> None:
        """Inputs must meet this, if they take the current path."""
        if condition is False:
            raise WouldRaise
        if self.place and all(symbols.is_uniform(item) for item in (condition, *self.path)):
            guarded = symbols.apply("or", *map(symbols.negate, self.path), condition)
            self.demands += [Demand(c, certainty, self.place) for c in symbols.split(guarded, "and") if c is not True]
        elif self.place and isinstance(condition, Size) and symbols.is_uniform(condition) and condition is not True:
            # On a path that we can't decide, meeting it anyway is the safe side.
            self.demands.append(Demand(condition, Certainty.INFERRED, self.place))

    def note_skipping(self, condition: Value) -> None:
        loaded = (item for item in symbols.nested(condition) if item.kind == "loaded")
        self.skipped_by.update(item.text.partition("[")[0] for item in loaded)

    def note_read(self, tensor: Tensor) -> None:
        if tensor.owner:
            self.read.add(tensor.owner)

    def write(self, tensor: Value) -> None:
        if isinstance(tensor, Tensor) and tensor.owner and not tensor.copied:
            self.written.add(tensor.owner)


def learn(value: Value, kind: str, use: Use | FormKind | Definition | None = None) -> None:
    """If `value` is a parameter that we know nothing of yet, it is of this kind."""
    refines_number = kind in ("axis", "size")
    if parameter := symbols.lone(value, "parameter", "number" if refines_number else "parameter"):
        raise Learned(parameter.text, kind, use)
