"""The record of one kernel launch."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, ...]
    # Constexpr arguments and launch options, an autotuner's choices included. Other types appear as their repr.
    config: dict[str, bool | int | float | str | None] = field(default_factory=dict)


def largest_tile(launches: Iterable[Launch]) -> int:
    """The largest power of two among their constants, which is all that shows of a kernel's tiles."""
    values = (value for launch in launches for name, value in launch.config.items() if not name.startswith("num_"))
    return max((value for value in values if type(value) is int and value > 0 and value.bit_count() == 1), default=1)
