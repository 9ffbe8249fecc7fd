"""One case of a test."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

Scalar = bool | int | float | str | tuple[int | float, ...] | None
MINIMAL, WITNESS, REACH = "minimal", "witness", "reach"
FOUND = MINIMAL, WITNESS, f"{REACH}-"  # how the ids begin of cases that were found and not planned
RECORDED = "recorded"  # the id of the case that is most like a recorded call
FLOATS = ("float32", "float16", "bfloat16")  # those that a test has unless the operator says otherwise
GRADIENTS = "gradients"  # how the name ends of each family of values that asks for a backward pass


@dataclass(frozen=True)
class Case:
    """One row of a test's CASES: as it is planned, loaded, tried in a worker, repaired and rendered.

    The planner keys `options` and `given` by the operator's arguments. From `testfile.tabulated` on, they are keyed by
    the test's own names for those, which differ only where a name is reserved, or is a path into a container.
    """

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

    @property
    def is_found(self) -> bool:
        return self.id.startswith(FOUND)

    @property
    def summary(self) -> str:
        return ", ".join([self.dtype, *(f"{name}={value!r}" for name, value in (self.sizes | self.settings).items())])

    def options_of(self, arguments: Iterable[str]) -> dict[str, Scalar]:
        """Keyed by these names of the operator's, whichever kind of key the case has."""
        names = {name.replace(".", "_").strip("_"): name for name in arguments}
        return {names.get(key.replace(".", "_").strip("_"), key): value for key, value in self.options.items()}

    def without(self, settings: Iterable[str]) -> "Case":
        """With these fields back at their defaults."""
        dropped = set(settings)
        options = {name: value for name, value in self.options.items() if name not in dropped}
        return replace(self, options=options, values="normal" if "values" in dropped else self.values)
