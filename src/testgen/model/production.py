"""Sizes beyond a test's own: those that an operator may be given, and those that it must reach."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

from testgen.model.case import Case
from testgen.model.compat import StrEnum

DEVICE_MEMORY = 192.0  # GiB
LARGEST_SIZE = 1 << 40
MOST_SHAPES = 16


class SizeSource(StrEnum):
    """What says that an operator must reach a size. The values are stored in tests."""

    FLAG = "flag"
    SPEC = "spec"
    GET_INPUTS = "get_inputs"
    RECORDING = "recording"

    @property
    def words(self) -> str:
        return {"flag": "--production", "spec": "the spec", "get_inputs": "get_inputs()"}.get(self, "a recorded call")


@dataclass(frozen=True)
class RealSize:
    """Something says that the operator must reach these sizes."""

    sizes: dict[str, int]  # of some or all of the dimensions
    source: SizeSource

    def __str__(self) -> str:
        return f"{in_words(self.sizes)}, which {self.source.words} gives"


@dataclass(frozen=True)
class SizeRules:
    """What a test's header says of the sizes that its cases don't have."""

    where: tuple[str, ...] = ()  # conditions that valid sizes meet
    needs: dict[str, tuple[str, ...]] = field(default_factory=dict)  # further ones, for a case's options; by its id
    constants: dict[str, int] = field(default_factory=dict)  # fixed in the test, since a module is built on them
    real: tuple[RealSize, ...] = ()

    @property
    def conditions(self) -> list[str]:
        return [*self.where, *(need for needs in self.needs.values() for need in needs)]


@dataclass(frozen=True)
class SizeBase:
    """A case that ran clean, from which larger ones are grown."""

    case: Case
    needs: tuple[str, ...]  # conditions that its options put on the sizes
    # To take in its place, if the operator does: in the narrowest dtype, with a backward pass and further kernels.
    richer: tuple[Case, ...] = ()


@dataclass(frozen=True)
class SizeSearch:
    """Asks a worker to look at large sizes, instead of running the test."""

    bases: tuple[SizeBase, ...]  # whose addresses are followed
    plain: SizeBase  # with the fewest options
    smallest: Case | None  # the plain case at the least sizes, if values are to be checked
    conditions: tuple[str, ...]
    habits: tuple[str, ...]  # further conditions, for the cases whose values are checked
    free: tuple[tuple[str, ...], ...]  # the dimensions that may grow; those of one group stay equal
    seen: dict[str, tuple[int, ...]]  # the sizes of each dimension and constant, among the cases
    constants: dict[str, int]
    real: tuple[RealSize, ...]
    is_problem: bool  # its inputs come from `get_inputs()`, so nothing says which sizes are valid
    is_judged: bool  # a reference or a reference operator will check the values
    has_strays: bool  # a small case reads or writes out of bounds
    seconds: float

    @property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """Each free dimension's."""
        return {name: group for group in self.free for name in group}


@dataclass(frozen=True)
class ValueTrial:
    """A case with one large dimension, which is small enough to run."""

    case: Case
    constants: dict[str, int]  # those that differ from the test's
    large: dict[str, int]
    source: SizeSource | None  # what asks for that size, if anything does
    is_threshold: bool = False  # it lies beside a size at which the wrapper takes another path


def in_words(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def with_constants(text: str, values: Mapping[str, int]) -> str:
    """A test's text, with other numbers in the first statements that give these names theirs."""
    if not values:
        return text
    places: dict[str, ast.Constant] = {}
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            targets, given = (getattr(side, "elts", [side]) for side in (target, statement.value))
            for name, number in zip(targets, given, strict=False):
                if isinstance(name, ast.Name) and name.id in values and isinstance(number, ast.Constant):
                    places.setdefault(name.id, number)
    lines = text.encode().splitlines(keepends=True)  # columns count bytes
    for label, node in sorted(places.items(), key=lambda item: -item[1].col_offset):
        line = lines[node.lineno - 1]
        lines[node.lineno - 1] = line[: node.col_offset] + b"%d" % values[label] + line[node.end_col_offset :]
    return b"".join(lines).decode()
