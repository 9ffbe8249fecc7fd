"""A reference, and how to call it with the operator's arguments."""

from dataclasses import dataclass, field
from pathlib import Path

from testgen.model.case import Scalar
from testgen.model.contract import Values
from testgen.model.header import TRIED_KINDS
from testgen.source.modules import Definition


@dataclass(frozen=True)
class TensorSample:
    """What a reference knows of a tensor argument, beyond what its code shows."""

    rank: int | None = None  # to start from
    dtype: str | None = None
    range: tuple[float, float] | None = None
    values: Values | None = None  # where no range says it
    limit: tuple[tuple[str, int], ...] = ()  # of indices, lengths or offsets: the product of these tensors' axes
    cancels: bool = False  # kernels that work in chunks get its gradient as a small difference of large sums
    required: bool = False  # even if the operator gives it a default


@dataclass(frozen=True)
class Reference:
    kind: str  # in-file, ref, spec, project or catalogue
    definition: Definition
    binding: dict[str, str]  # its parameters to the operator's
    fixed: dict[str, Scalar] = field(default_factory=dict)  # keywords that select a variant
    is_hint: bool = False  # only suggested by a name, so disagreeing with it proves nothing
    overload: str | None = None  # where it is one of torch's own operators
    test: str = ""  # where it was recorded: the test that compares with it
    dtypes: tuple[str, ...] = ()  # the only ones in which it can judge
    # Both by the operator's parameters.
    tensors: dict[str, TensorSample] = field(default_factory=dict)
    values: dict[str, tuple[Scalar, ...]] = field(default_factory=dict)  # valid ones; a required one gets the first
    held: tuple[str, ...] = ()  # options that must keep their value, since the shapes suit no other
    origin: str = ""  # where it came from, if its definition's place doesn't say: it completes "NAME ..."
    files: tuple[Path, ...] = ()  # what it rests on, where no option names them

    @property
    def is_tried(self) -> bool:
        """Nobody offered it for this operator, so a run has to show that it fits."""
        return self.kind in TRIED_KINDS

    @property
    def label(self) -> str:
        variant = ", ".join(f"{name}={value!r}" for name, value in self.fixed.items())
        return self.definition.name + (f"({variant})" if variant else "")
