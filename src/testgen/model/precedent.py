"""What recorded calls add to a contract, and what a test remembers of them."""

from dataclasses import dataclass, field

from testgen.model.case import GRADIENTS, Case, Scalar
from testgen.model.expressions import holds, names_in
from testgen.model.promises import Tolerance

_AS_RECORDED = ("normal", "ignored")


@dataclass(frozen=True)
class Habits:
    """What held in every recorded call. None of it is a precondition, but a fault beyond it is only a hazard."""

    sizes: tuple[str, ...] = ()  # conditions
    dtypes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # those that the calls vary
    gradients: bool = False
    tolerances: dict[str, Tolerance] = field(default_factory=dict)  # by dtype

    def broken_by(self, case: Case) -> list[str]:
        """The conditions on its sizes."""
        return [condition for condition in self.sizes if not _holds(condition, case)]

    def departures(self, case: Case) -> list[str]:
        """In words, how it differs from them in anything but its sizes."""
        known = {_plain(name) for name in self.options}
        found = [f"{name}={value!r}" for name, value in case.options.items() if _plain(name) not in known]
        if case.dtype not in self.dtypes:
            found.append(case.dtype)
        if case.values not in _AS_RECORDED and not (case.values == GRADIENTS and self.gradients):
            found.append("gradients" if case.values == GRADIENTS else f"{case.values} values")
        return found


def _holds(condition: str, case: Case) -> bool:
    return not names_in(condition) <= case.sizes.keys() or holds(condition, case.totals)


def _plain(name: str) -> str:
    """A test's own name for an argument may differ from the operator's."""
    return name.replace(".", "_").strip("_")


@dataclass(frozen=True)
class RecordedSetting:
    """Options that go together, since a call had them so."""

    options: dict[str, Scalar]  # where they differ from the plainest call's; True gives an optional tensor
    needs: tuple[str, ...]  # conditions on the sizes
    test: str


@dataclass(frozen=True)
class Precedent:
    settings: tuple[RecordedSetting, ...]  # the plainest first
    habits: Habits
    sizes: dict[str, int]  # of the smallest call
    origins: dict[str, str]  # by argument: what it was learned from, in words
    tests: tuple[str, ...]  # their files
    unfaithful: tuple[str, ...] = ()  # tensors whose recorded values may have a structure that drawn ones lack
    aligned: tuple[str, ...] = ()  # offsets that were whole tiles in every call, which drawn ones aren't
    unsigned: str | None = None  # the data, if only `torch.rand` kept it from being negative
    training: bool = False  # the mode of a module
    is_exact: bool = False  # the sizes and the integers are those of one call

    def needs(self, case: Case) -> tuple[str, ...] | None:
        """None if no call had its options."""
        own = {_plain(name): value for name, value in case.options.items()}
        own = {name: own[name] for name in map(_plain, self.habits.options) if name in own}
        alike = (each for each in self.settings if {_plain(k): v for k, v in each.options.items()} == own)
        return next((each.needs for each in alike), None)

    @property
    def richest(self) -> RecordedSetting:
        """The one with the most tensors, of those that ask nothing of the sizes."""
        free = [each for each in self.settings if not each.needs]
        return max(free, key=lambda each: sum(value is True for value in each.options.values()))
