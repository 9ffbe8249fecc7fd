"""What runs have taught a test about its own assumptions."""

from collections.abc import Iterable
from dataclasses import dataclass

from testgen.model.compat import StrEnum
from testgen.model.contract import Narrowing

EMULATOR = "emulator"
EVERY_TENSOR = "*"


class Change(StrEnum):
    """The names are stored in tests."""

    REQUIRE = "require"  # a condition on the sizes
    RESIZE = "resize"  # the same for one case, as "id: condition"
    LARGEST = "largest"  # elements in a tensor
    POSITIVE = "positive"
    WRITES = "writes"
    READING = "reading"
    TAKES = "takes"  # a tensor's dtype or rank, as "mask: bool" or "weight: rank 1"
    BOUNDED = "bounded"
    AS_RECORDED = "as_recorded"
    WITHOUT_DTYPE = "without_dtype"
    WITHOUT_VALUES = "without_values"
    WITHOUT_CASE = "without_case"


@dataclass(frozen=True)
class Repair:
    change: Change
    value: str | int
    why: str
    learned_on: str = ""  # the emulator or a device
    sources: str = ""  # a digest of the operator, the spec and the reference at the time

    @property
    def condition(self) -> str | None:
        return str(self.value).rpartition(": ")[2] if self.change in (Change.REQUIRE, Change.RESIZE) else None

    @property
    def is_provisional(self) -> bool:
        """It comes of a lack of time or memory, and so may say more of the machine than of the sources."""
        return self.change is Change.LARGEST or (self.change is Change.WITHOUT_CASE and not self.sources)

    @property
    def essence(self) -> tuple[Change, str | int]:
        return self.change, self.value

    @property
    def words(self) -> str:
        return _WORDS[self.change].format(self.value)

    def __str__(self) -> str:
        return f"{self.words}, because {self.why}"


_WORDS = {
    Change.REQUIRE: "only sizes with {}",
    Change.RESIZE: "other sizes for {}",
    Change.LARGEST: "smaller shapes, of up to {} elements where the tiles allow",
    Change.POSITIVE: "only positive values",
    Change.WRITES: "{} is written",
    Change.READING: "reading {} of the guessed shapes",
    Change.TAKES: "inputs with {}",
    Change.BOUNDED: "only small values",
    Change.AS_RECORDED: "only the sizes and integers of one recorded call",
    Change.WITHOUT_DTYPE: "without {}",
    Change.WITHOUT_VALUES: "without {} values",
    Change.WITHOUT_CASE: "without the case {}",
}
NUMERIC = (Change.LARGEST, Change.READING, Change.POSITIVE, Change.BOUNDED, Change.AS_RECORDED)


def gaps_of(repairs: Iterable[Repair]) -> list[str]:
    narrowed = [repair.words for repair in repairs if repair.change not in (Change.WRITES, Change.READING)]
    return [f"repairs narrowed the cases, so the rest is untested: {'; '.join(narrowed)}"] if narrowed else []


def narrowing_of(repairs: Iterable[Repair]) -> Narrowing:
    values: dict[Change, list[str]] = {change: [] for change in Change}
    for repair in repairs:
        values[repair.change].append(str(repair.value))
    return Narrowing(
        without_dtypes=tuple(values[Change.WITHOUT_DTYPE]),
        positive=bool(values[Change.POSITIVE]),
        writes=tuple(values[Change.WRITES]),
        without_values=tuple(values[Change.WITHOUT_VALUES]),
        without_cases=tuple(values[Change.WITHOUT_CASE]),
        guesses=max(map(int, values[Change.READING]), default=1) - 1,
        taken=tuple((name, rest) for name, _, rest in (text.partition(": ") for text in values[Change.TAKES])),
        bounded=bool(values[Change.BOUNDED]),
        as_recorded=bool(values[Change.AS_RECORDED]),
        conditions=tuple(values[Change.REQUIRE]),
        resized=tuple((name, rest) for name, _, rest in (text.rpartition(": ") for text in values[Change.RESIZE])),
        largest=min(map(int, values[Change.LARGEST]), default=None),
    )
