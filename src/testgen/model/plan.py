"""What a test will check, and against what."""

import math
from dataclasses import dataclass, field

from testgen.model.contract import Scalar


@dataclass(frozen=True)
class Case:
    id: str  # also the seed
    reason: str
    dtype: str
    sizes: dict[str, int | tuple[int, ...]]
    options: dict[str, Scalar] = field(default_factory=dict)  # off their defaults; True gives an optional tensor
    values: str = "normal"  # a family of values; "ignored" for sentinels, "gradients" for a backward pass
    given: dict[str, object] = field(default_factory=dict)  # tensors written out in full
    expected: object = None

    @property
    def settings(self) -> dict[str, Scalar]:
        """The fields of its row that are off their defaults."""
        return self.options if self.values == "normal" else self.options | {"values": self.values}

    @property
    def totals(self) -> dict[str, int]:
        """The sizes, with several leading dimensions multiplied out."""
        return {name: size if isinstance(size, int) else math.prod(size) for name, size in self.sizes.items()}


@dataclass(frozen=True)
class Plan:
    cases: tuple[Case, ...]
    reshapings: dict[str, str] = field(default_factory=dict)  # each family of values in use, as an expression of x
    reshaped: tuple[str, ...] = ()  # the tensors that they apply to
    gaps: tuple[str, ...] = ()
    reaches_every_branch: bool = True


@dataclass(frozen=True)
class Oracle:
    """A reference, as source that can be pasted into a test."""

    kind: str
    name: str
    file: str
    imports: tuple[str, ...]
    source: str
    callee: str  # what to call, by its name in `source`
    arguments: tuple[tuple[str | None, str], ...]  # (keyword or None, the operator's argument)
    fixed: dict[str, Scalar] = field(default_factory=dict)  # further keywords
    returns_none: bool = False
    is_module: bool = False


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
