"""One run of a test that has a plan, and the means to try other cases."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from testgen.model.case import Case
from testgen.model.contract import Contract
from testgen.model.failures import Remedy, remedy_for
from testgen.model.findings import REJECTION, Code, Finding
from testgen.model.plan import Plan
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.planning.resizing import Resizer

_MAX_PROBES = 150


class Prober(Protocol):
    def __call__(self, case: Case, *, checks: bool, alone: bool) -> RunResult:
        """Run one case, with the extra checks or without, and in a worker of its own or in the last one's."""


class OutOfProbes(Exception):
    """A search has had its share of runs or of time, or the environment has given way."""


@dataclass
class Deadline:
    time: Callable[[], float]  # it moves when a call hangs
    was_missed: bool = False  # so something was left undone

    def is_missed(self) -> bool:
        """To be asked only when there is more to do."""
        self.was_missed = time.monotonic() > self.time()
        return self.was_missed


@dataclass(frozen=True)
class Attempt:
    plan: Plan
    contract: Contract
    outcome: RunResult
    prober: Prober
    deadline: Deadline
    oracle: str | None  # the kind of reference
    is_new: bool  # the test is being written, so no operator has passed it yet

    @cached_property
    def resizer(self) -> Resizer:
        return Resizer(self.contract)

    @cached_property
    def _tried(self) -> dict[str, RunResult]:
        return {}

    def probe(self, case: Case, *, checks: bool = False, alone: bool = False) -> RunResult:
        key = repr((replace(case, reason=""), checks, alone))
        if key not in self._tried:
            if len(self._tried) >= _MAX_PROBES or self.deadline.is_missed():
                raise OutOfProbes
            self._tried[key] = self.prober(case, checks=checks, alone=alone)
        if any(f.code in (Code.WORKER_LOST, Code.NO_WORKER, Code.DISK_FULL) for f in self._tried[key].findings):
            raise OutOfProbes
        return self._tried[key]

    def showing(self, matches: Callable[[Finding], bool]) -> Iterator[tuple[Case, Finding]]:
        """The cases with such a finding, leaving out those that a spec states."""
        stated = self.plan.stated | {case.id for case in self.contract.explicit_cases}
        for finding in filter(matches, self.outcome.findings):
            if finding.case_id in self.plan.by_id.keys() - stated:
                yield self.plan.by_id[str(finding.case_id)], finding

    @property
    def working(self) -> list[Case]:
        """The cases in which the operator gave a result, right or wrong."""
        stopped = {finding.case_id for finding in self.outcome.findings if stops_a_call(finding)}
        ran = [case.id for case in self.outcome.cases if case.id not in stopped and case.status is not Status.REFUSED]
        return [self.plan.by_id[name] for name in ran if name in self.plan.by_id]


def is_limit(finding: Finding) -> bool:
    return remedy_for(finding) is Remedy.SIZES


def turns_away(finding: Finding) -> bool:
    """By the operator's own check, or by a limit of its compiler's."""
    return finding.code is Code.INPUT_REJECTED or is_limit(finding)


def stops_a_call(finding: Finding) -> bool:
    errors = (Code.KERNEL_ERROR, Code.OPERATOR_ERROR, Code.CRASH, Code.TIMEOUT, Code.COMPILE_ERROR, Code.SHARED_MEMORY)
    return finding.code in errors or finding.code.status is not Status.FAILED


def cause(finding: Finding) -> str:
    """A finding's message, short enough to give as a reason."""
    text = " ".join(finding.message.removeprefix(REJECTION).split())
    return text if len(text) <= 120 else f"{text[:117]}..."
