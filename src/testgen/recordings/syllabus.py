"""The calls that one test is made from."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from testgen.recordings.calls import Axis, FlatCall, Interface
from testgen.recordings.settings import CallGroup


@dataclass(frozen=True)
class Syllabus:
    groups: tuple[CallGroup, ...]  # the plainest first
    interface: Interface
    judged: Collection[str] | None = None  # the parameters that a reference takes
    ties: tuple[frozenset[Axis], ...] = ()
    kept: tuple[int, ...] = ()
    fixed: Collection[str] = ()  # options that the reference takes only beside some of the others

    @property
    def calls(self) -> list[FlatCall]:
        return [call for group in self.groups for call in group.calls]

    def exact(self) -> "Syllabus":
        """Only its smallest plain call."""
        base = self.groups[0]
        call = min(base.calls, key=lambda call: call.volume)
        return replace(self, groups=(CallGroup((call,), dict(call.scalars)),))
