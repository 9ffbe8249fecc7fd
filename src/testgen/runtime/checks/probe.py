"""What the checks share: making a recorded call again, and telling whether two outcomes differ."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import torch

from testgen.model.failures import diagnosed
from testgen.model.findings import Code, Finding, Severity
from testgen.model.location import Location
from testgen.model.operator import Claims
from testgen.model.promises import Promises
from testgen.model.run import Phase
from testgen.runtime import trees
from testgen.runtime.accuracy import Standard, compare
from testgen.runtime.backend import Backend, Variation
from testgen.runtime.harness import blame
from testgen.runtime.harness.calls import Arguments, Call, Outcome, detached_copy, execute
from testgen.runtime.harness.device_loss import DeviceLost, is_lost
from testgen.runtime.process.channel import Channel

_LIBRARY_SLACK = 64.0  # torch picks its algorithms by layout, and later layers magnify their roundings
_ATOMIC_SLACK = 16.0  # each atomic addition rounds, in whatever order the programs come


class OutOfTime(Exception):
    """The run's budget is spent."""


class NotChecked(Exception):
    """A check can't be made, or can't tell, for the reason given. That is a gap."""


class Unsuited(Exception):
    """The call is no test of what the check looks for, though others may be."""


@dataclass(frozen=True)
class Bench:
    """What every probe of one run has in common."""

    backend: Backend
    channel: Channel
    deadline: float
    path: str  # the operator's file
    # The entrypoint and the module of a second import of the operator; if asked, of yet another.
    reload: Callable[[bool], tuple[Any, ModuleType | None]]
    is_generated: bool
    is_random: bool
    uses_atomics: bool
    promises: Promises
    checks_past_faults: bool
    claims: Claims
    has_backward: bool  # of its own
    is_compared: bool  # the values have been held to a reference
    is_catalogued: bool  # its reference is the catalogue's
    compares_gradients: bool  # all of them, which only a generated test is sure to do
    test: ModuleType | None  # if it is a generated one, and further inputs are wanted of it
    only_memory: bool = False
    is_candidate: bool = False
    traces_results: bool = True  # to see whether they come from the kernels
    reported: set[Code] = field(default_factory=set)
    used_loads: set[Location | None] = field(default_factory=set)  # whose masked lanes have been seen to matter

    def require_device(self, error: Exception) -> None:
        """Raises if the error has cost the device. Any other error of a repeated call may be the check's own doing."""
        if self.backend.native:
            finding = diagnosed(blame.explain(error, self.backend, Code.OPERATOR_ERROR))
            if is_lost(self.backend, finding):
                raise DeviceLost(finding) from error


class Probe:
    def __init__(self, bench: Bench, call: Call) -> None:
        self.bench, self.call = bench, call
        self.is_random = bench.is_random or call.is_random
        self.shown = list(call.findings)

    @property
    def is_spent(self) -> bool:
        """After one fault, further checks mostly repeat it in other words. A hazard leaves the ordinary call right."""
        if any(finding.code is Code.NOT_REPEATABLE for finding in self.shown):
            return True
        if self.is_random and Code.SEED_IGNORED in self.bench.reported:
            return True
        mild = Severity.HAZARD, Severity.LIMIT
        return not self.bench.checks_past_faults and any(each.severity not in mild for each in self.shown)

    def run(
        self,
        variation: Variation | None = None,
        arguments: Arguments | None = None,
        target: Callable[..., Any] | None = None,
    ) -> Outcome:
        """The recorded call again, on new copies of its arguments unless others are given.

        Its findings are only those that the call hasn't shown before.
        """
        if time.monotonic() > self.bench.deadline:
            raise OutOfTime
        target = target or detached_copy(self.call.target)
        arguments = arguments or self.call.arguments.replica()
        self.call.random_state.restore()
        self.bench.channel.case_id = self.call.case_id
        with self.bench.channel.phase(Phase.CHECK), torch.no_grad():
            try:
                outcome = execute(self.bench.backend, target, arguments, variation or Variation())
            except Exception as error:
                self.bench.require_device(error)
                raise
        known = {(finding.code, finding.where) for finding in self.shown}
        outcome.watch.findings = [each for each in outcome.watch.findings if (each.code, each.where) not in known]
        return outcome

    @cached_property
    def baseline(self) -> Outcome:
        """A hand-written test may have made the call under autocast or other settings, so compare like with like."""
        return self.call.outcome if self.bench.is_generated else self.run()

    def difference(self, outcome: Outcome, expected: Outcome, *, any_order: bool = False) -> str:
        """Empty if they agree as well as two correct runs must.

        With `any_order`, atomics may have summed in another order, or handed out slots in another.
        """
        # Beside a result, an input that only one of them changed was scratch space, and the other used a copy.
        both = [name for name in expected.changed if name in outcome.changed and not self.call.is_backward]
        written = dict.fromkeys([*expected.changed, *outcome.changed] if expected.result is None else both)
        pairs = [
            ("output", outcome.output, expected.output),
            *((n, outcome.inputs[n], expected.inputs[n]) for n in written),
        ]
        standard = Standard(inputs=expected.inputs, tf32=outcome.watch.tf32 or expected.watch.tf32)
        shortcuts = tuple(outcome.watch.shortcuts | expected.watch.shortcuts)
        standard = replace(standard, accuracy=self.bench.promises.accuracy, shortcuts=shortcuts)
        is_single = all(t.element_size() > 2 for t in trees.tensors(expected.output).values())
        if is_single and not outcome.watch.launches and not expected.watch.launches:
            standard = replace(standard, slack=_LIBRARY_SLACK)
        for name, actual, golden in pairs:
            if _identical(actual, golden):
                continue
            comparison = compare(_comparable(actual), _comparable(golden), standard, name)
            if not comparison.passed and any_order and self.bench.uses_atomics:
                ours, theirs = (trees.mapped(_comparable(tree), _sorted) for tree in (actual, golden))
                if compare(ours, theirs, replace(standard, slack=_ATOMIC_SLACK), name).passed:
                    continue
            if not comparison.passed:
                return comparison.message
        return ""

    def at_case(self, finding: Finding) -> Finding:
        return replace(finding, case_id=self.call.case_id)


Check = Callable[[Probe], Iterator[Finding]]


def _identical(a: Any, b: Any) -> bool:
    ours, theirs = dict(trees.leaves(a)), dict(trees.leaves(b))
    tensors = all(isinstance(leaf, torch.Tensor) for leaf in (*ours.values(), *theirs.values()))
    return tensors and ours.keys() == theirs.keys() and all(trees.same_bits(ours[key], theirs[key]) for key in ours)


def _comparable(tree: Any) -> Any:
    """Without the objects that are new on every call and have no value to compare, such as a compiled kernel."""
    if isinstance(tree, dict):
        return {key: _comparable(item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return [_comparable(item) for item in tree]
    return tree if isinstance(tree, (torch.Tensor, *trees.PLAIN)) else None


def _sorted(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        return tensor
    wide = tensor.double() if tensor.is_floating_point() else tensor.long()
    return wide.flatten().sort().values.to(tensor.dtype)
