"""What one watch has seen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

import torch

from testgen.model.findings import Code, Finding
from testgen.model.launch import Launch
from testgen.model.location import Location
from testgen.model.shortcuts import Shortcut
from testgen.runtime.backend import Arithmetic, Variation
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.gauges import Gauges, Marks
from testgen.runtime.machine.machine import Machine
from testgen.runtime.machine.regions import View
from testgen.runtime.watch.allocations import Allocation, CopiedPoison
from testgen.runtime.watch.dry_launch import DryLaunch
from testgen.runtime.watch.lineage import Lineage
from testgen.runtime.watch.residence import Residence
from testgen.runtime.watch.tensors import is_addressable, start_of, view_of
from testgen.runtime.watch.undefined_memory import Inquiry, left_poisoned

_HISTORY_BYTES = 256 << 20  # later launches aren't kept, and can't be named as the source of poison


class LaunchListener(Protocol):
    """Takes what a watch would keep, so that one can last as long as a suite."""

    def found(self, finding: Finding) -> None: ...

    def launching(self, tensors: Sequence[torch.Tensor]) -> None:
        """On any device, before anything is compiled."""

    def starting(self, execution: Execution) -> None: ...

    def finished(self, execution: Execution, machine: Machine) -> None:
        """An emulated launch has run to its end. It can be replayed only until this returns."""


class Observation:
    def __init__(self, inputs: Mapping[str, torch.Tensor], variation: Variation) -> None:
        self.variation = variation
        self.launches: list[Launch] = []
        self.findings: list[Finding] = []
        self.masked_loads: dict[Location | None, Finding] = {}
        self.marks: dict[Gauges, Marks] = {}
        self.config_count = 1
        self._tf32 = False
        self.shortcuts: set[Shortcut] = set()
        self.overflowed = False
        self.arithmetic = Arithmetic()
        self.allocations: dict[int, Allocation] = {}  # by address
        self.copied_poison: list[CopiedPoison] = []
        self.residence: Residence | None = None  # on a real device
        self.lineage: Lineage | None = None  # of a disturbed call
        self.failed_launch: Finding | None = None
        self.keeps_launches = not variation.is_trial  # for `compile_for`
        self.skips_launches = False  # emulated ones store nothing
        self.dry_run: Callable[[DryLaunch], None] | None = None  # takes each launch, where tensors have no memory
        self.listener: LaunchListener | None = None
        self.notes_calls = False  # for a recording
        self._history: list[Execution] = []
        self._history_bytes = 0
        self.inputs = dict(inputs)  # kept, so that no later tensor takes an input's address
        self._inputs: dict[int, dict[str, View]] = {}
        with torch._C.DisableTorchFunction():
            for name, tensor in inputs.items():
                if is_addressable(tensor) and tensor.numel():
                    self._inputs.setdefault(start_of(tensor), {})[name] = view_of(tensor)

    def inputs_at(self, start: int) -> Mapping[str, View]:
        return self._inputs.get(start, {})

    def input_name(self, start: int, view: View) -> str | None:
        """The input that a view was most likely taken from, where several share its storage."""

        def fit(item: tuple[str, View]) -> tuple[bool, bool, int]:
            return item[1] == view, item[1].offset <= view.offset < item[1].end, item[1].offset

        inputs = self.inputs_at(start)
        return max(inputs.items(), key=fit)[0] if inputs else None

    def choose_config(self, count: int) -> int:
        """Which of an autotuner's configs to run."""
        self.config_count = max(self.config_count, count)
        return self.variation.config % count

    def report(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if self.listener:
                self.listener.found(finding)
            elif not any((seen.code, seen.where) == (finding.code, finding.where) for seen in self.findings):
                self.findings.append(finding)

    def remember(self, execution: Execution) -> None:
        if self.listener:
            return
        self._history_bytes += sum(len(buffer.data) for buffer in execution.initial.values())
        if self._history_bytes <= _HISTORY_BYTES:
            execution.freeze()
            self._history.append(execution)

    @property
    def tf32(self) -> bool:
        return self._tf32 or bool(self.residence and self.residence.tf32)

    @tf32.setter
    def tf32(self, is_used: bool) -> None:
        self._tf32 = is_used

    @property
    def reached_device(self) -> bool:
        return self.residence is None or self.residence.reached

    def fallback(self, outputs: list[torch.Tensor], *, returns: bool) -> Finding | None:
        found = self.residence and self.residence.fallback(outputs, returns=returns, launched=bool(self.launches))
        return Finding(Code.CPU_FALLBACK, f"the operator {found[0]}", where=found[1]) if found else None

    def explain_undefined(self, outputs: Mapping[str, torch.Tensor]) -> list[Finding]:
        if self.copied_poison:
            return [left_poisoned(self.copied_poison, outputs)]
        poisoned = {
            at: each for at, each in self.allocations.items() if each.poisoned and each.storage.data_ptr() == at
        }
        with torch._C.DisableTorchFunction():
            return Inquiry(poisoned, self._history, self.launches, outputs).explain()
