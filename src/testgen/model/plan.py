"""What a test will check, and against what."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from testgen.model.case import Case, Scalar
from testgen.model.containers import ClassName
from testgen.model.repair import Repair


@dataclass(frozen=True)
class Plan:
    """A test's cases and repairs. This is what gets edited; text is made from it last."""

    cases: tuple[Case, ...]
    reshapings: dict[str, str] = field(default_factory=dict)  # each family of values in use, as an expression of x
    reshaped: tuple[str, ...] = ()  # the tensors that they apply to
    gaps: tuple[str, ...] = ()
    reaches_every_branch: bool = True
    repairs: tuple[Repair, ...] = ()
    # The rest describes the test's table, and is filled in by `testfile`.
    optional_fields: tuple[str, ...] = ()  # those that a case's settings may name
    families: tuple[str, ...] = ()  # of values that the test can draw
    stated: frozenset[str] = frozenset()  # cases whose inputs or answers are written out, so their sizes can't change
    unread: int = 0  # rows that a person has written in another form; they run as they are, and can't be repaired

    @cached_property
    def by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases}

    @property
    def planned(self) -> list[Case]:
        return [case for case in self.cases if not case.is_found or case.id in self.stated]

    @property
    def row_count(self) -> int:
        return len(self.cases) + self.unread

    @property
    def dimensions(self) -> list[str]:
        return list(self.cases[0].sizes) if self.cases else []

    @property
    def dtypes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(case.dtype for case in self.cases))

    def with_cases(self, cases: Iterable[Case]) -> "Plan":
        """With those of these that it hasn't got, at the end."""
        return replace(self, cases=(*self.cases, *(case for case in cases if case.id not in self.by_id)))


@dataclass(frozen=True)
class Oracle:
    """A reference, as source that can be pasted into a test."""

    kind: str
    name: str
    file: str
    imports: tuple[str, ...]
    source: str
    callee: str  # what to call, by its name in `source`
    arguments: tuple[tuple[str | None, str], ...]  # (keyword, None or "*"; the operator's argument)
    fixed: dict[str, Scalar] = field(default_factory=dict)  # further keywords
    returns_none: bool = False
    is_module: bool = False
    test: str = ""  # that it was recorded in
    origin: str = ""  # where it came from, if `file` doesn't say


@dataclass(frozen=True)
class CopiedClass:
    """The class of an argument. The operator gets an instance of its own class, and the reference one of the copy."""

    name: str
    file: str | None  # without its folder; None for a library's, which both sides share
    copy: str | None  # its name in the test; None where a namespace stands in for it
    inner: str = ""  # such as `.Mode`, where the class is nested in the one that is named


@dataclass(frozen=True)
class InputCode:
    """The user's code that a test needs for its inputs, as source that can be pasted into it."""

    imports: tuple[str, ...] = ()
    source: str = ""
    classes: dict[ClassName, CopiedClass] = field(default_factory=dict)
    builder: str = ""  # what `source` calls the spec's builder


@dataclass(frozen=True)
class ModuleSetup:
    """How a test builds a module, and the module that is its reference."""

    init_arguments: str = ""  # as source
    reference: str | None = None  # its class
    has_weights: bool = False  # which the test makes non-trivial, and the same on both sides
    training: bool = False
    moves: bool = False  # to each case's dtype
    keeps_state: bool = False  # `forward` sets attributes
    shared: tuple[str, ...] = ()  # the file's constants that the class reads
    successor: str | None = None  # the class to test instead, in a later file that has it
