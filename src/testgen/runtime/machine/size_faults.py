"""What can go wrong in a launch only because it is large."""

from dataclasses import dataclass
from enum import Enum, auto

from testgen.model.findings import Code
from testgen.model.location import Location


class Confirmation(Enum):
    """What came of running the one program on sparse memory."""

    SHOWN = auto()
    NOT_REACHED = auto()  # it has too much to do first, or its way depends on data that isn't there
    REFUTED = auto()


@dataclass(frozen=True)
class SizeFault:
    code: Code
    kernel: str
    where: Location | None
    deed: str  # in words
    excess: float = 0.0  # how many times too large the number is, if that is known
    advice: str = ""
    axis: int = 0  # of the grid

    @property
    def site(self) -> tuple[Code, str, Location | None, int]:
        """The same at every size."""
        return self.code, self.kernel, None if self.code is Code.BLOCK_TOO_LARGE else self.where, self.axis
