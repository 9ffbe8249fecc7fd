"""What a spec says that an operator needs and gives. A test carries it in its header, and each result repeats it."""

import math
from dataclasses import dataclass

from testgen.model.containers import lies_in
from testgen.model.words import listing

_LOOSEST = 0.25  # twice the step of the coarsest float; beyond it, another function altogether would pass


@dataclass(frozen=True)
class Accuracy:
    """Each float may be off by `atol + rtol * |expected|`, on top of rounding."""

    reason: str
    rtol: float = 0.0
    atol: float = 0.0

    @property
    def problem(self) -> str | None:
        """Why it can't be a promise. Whether `atol` is too loose shows only beside the operator's results."""
        if not all(0 <= figure < math.inf for figure in (self.rtol, self.atol)):
            return "`rtol` and `atol` must be finite, and not negative"
        if not self.rtol and not self.atol:
            return "the accuracy needs an `rtol` or an `atol` above 0"
        if self.rtol > _LOOSEST:
            return f"an `rtol` of {self.rtol:g} would let wrong results pass: the most is {_LOOSEST:g}"
        if not self.reason.strip():
            return "the accuracy needs a `reason`, which every result repeats"
        return None

    def __str__(self) -> str:
        return listing(f"{name} {figure:g}" for name, figure in (("rtol", self.rtol), ("atol", self.atol)) if figure)


@dataclass(frozen=True)
class Tolerance:
    """What a project's own tests allow. `ratio` bounds the error's root mean square, beside the expected values'."""

    rtol: float = 0.0
    atol: float = 0.0
    ratio: float = 0.0

    def joined(self, other: "Tolerance | None") -> "Tolerance":
        if other is None:
            return self
        return Tolerance(max(self.rtol, other.rtol), max(self.atol, other.atol), max(self.ratio, other.ratio))

    def __str__(self) -> str:
        return listing(f"{name} {figure:g}" for name, figure in vars(self).items() if figure)


@dataclass(frozen=True)
class Promises:
    contiguous: tuple[str, ...] = ()  # the arguments that callers always pass so
    accuracy: Accuracy | None = None

    @property
    def assumptions(self) -> tuple[str, ...]:
        notes = []
        if self.contiguous:
            notes.append(f"declared contiguous, so tried with no other strides: {listing(self.contiguous)}")
        if self.accuracy:
            notes.append(f"promised accuracy, on top of rounding: {self.accuracy} ({self.accuracy.reason})")
        return tuple(notes)

    def is_contiguous(self, path: str) -> bool:
        """`path` is an argument's name, or leads to a tensor within one, as `xs[0]` does."""
        return lies_in(path, self.contiguous)
