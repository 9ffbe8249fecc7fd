"""What every process of a suite reports, whichever command drives it. A command adds its own in a subclass."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.runtime.devices.device_backend import DeviceBackend
from testgen.runtime.harness import blame
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.machine import Machine
from testgen.runtime.stack import user_location
from testgen.runtime.suites import journal
from testgen.runtime.watch.allocations import FACTORIES, Allocation
from testgen.runtime.watch.interception import TorchFunction
from testgen.runtime.watch.observation import Observation

_SHOWN = 8  # of a launch's tensors
# Calls that touch no values, and are many.
DESCRIPTIONS = {"__get__", "__len__", "size", "stride", "dim", "numel", "data_ptr", "element_size", "is_contiguous"}
_BETWEEN = ("testgen", "triton", "tilelang")  # a wrapper and its kernel


class Rerun(Protocol):
    def __call__(self, trial: Any, seconds: float) -> tuple[list[tuple[str, Any]] | None, float]:
        """The events of another run of the test, with its `outcome`, or None if it didn't finish; and its seconds."""


@dataclass
class Examination:
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


class Observer:
    def __init__(self, backend: DeviceBackend, watch: Observation, timeout: float, budget: float) -> None:
        self.backend, self.watch = backend, watch
        self.timeout, self.budget = timeout, budget
        self._largest = 0

    def begin(self) -> None:
        """A test is about to start in this process."""
        self._largest = 0

    def pytest_plugin(self) -> object:
        """For pytest to register, if it drives the suite."""
        return None

    def excuse(self) -> str | None:
        """Why the test's own outcome says nothing."""
        return None

    def vary(self, trial: Any) -> None:
        """This process is part of a further run of a test, which `examine` asked for."""

    def end(self) -> None:
        """The test's own code has ended."""
        self._send_launches()

    def examine(self, events: list[tuple[str, Any]], outcome: str, rerun: Rerun | None) -> Examination:
        """What more can be said of a test that ran to its end. `outcome` is passed, failed or skipped."""
        return Examination()

    def allocated(self, allocation: Allocation) -> None:
        """On the emulated device. Whoever keeps it keeps its memory."""

    # What the watch tells of.

    def found(self, finding: Finding) -> None:
        journal.send("finding", finding)

    def launching(self, tensors: Sequence[torch.Tensor]) -> None:
        pass

    def starting(self, execution: Execution) -> None:
        self._send_launches()
        sizes = [f"{region.parameter} {list(region.view.shape)}" for region in execution.regions[:_SHOWN]]
        what = f"{execution.name}, with grid {list(execution.grid)} and {', '.join(sizes) or 'no tensor'}"
        journal.send("last launch", (what, _launch_location()))

    def finished(self, execution: Execution, machine: Machine) -> None:
        pass

    # What the interceptor tells of.

    def before(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A test's sizes have to be known before it is stuck in a call, or killed for what the call allocates."""
        if (name := getattr(func, "__name__", "")) in DESCRIPTIONS:
            return
        with torch._C.DisableTorchFunction():
            shapes = _shapes(args)
        if (size := max(map(math.prod, shapes), default=0)) > self._largest or (size == self._largest > 1 << 20):
            self._largest = size
            journal.send("largest call", (f"{name} on {', '.join(map(str, shapes[:_SHOWN]))}", user_location()))

    def after(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        if self.watch.launches:
            self._send_launches()
        if self.backend.native:
            if func in FACTORIES:
                self._forget_freed()
        elif self.watch.allocations:
            self.allocated(self.watch.allocations.popitem()[1])

    def raised(self, error: Exception) -> None:
        """A test that catches this hasn't run as it would on a device."""
        finding = blame.explain(error, self.backend, Code.OPERATOR_ERROR)
        if finding.code in (Code.NOT_EMULATED, Code.OUT_OF_MEMORY):
            journal.send("shortfall", (finding, user_location()))

    def _send_launches(self) -> None:
        for launch in self.watch.launches:
            journal.send("launch", (launch, self.backend.emulated))
        self.watch.launches.clear()

    def _forget_freed(self) -> None:
        """A real device's guard zones are checked for as long as a tensor lies between them."""
        allocations = self.watch.allocations
        self.watch.copied_poison.clear()
        for start in [at for at, each in allocations.items() if not each.is_in_use]:
            del allocations[start]


def tensors_among(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif type(value) in (tuple, list):
            yield from (item for item in value if isinstance(item, torch.Tensor))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it has a shape and bytes, as one that is lazy, traced, batched or nested hasn't."""
    is_wrapped = type(tensor) not in (torch.Tensor, torch.nn.Parameter) or torch._is_functional_tensor(tensor)
    return not is_wrapped and not tensor.is_nested and torch._C._has_storage(tensor) and tensor.layout == torch.strided


def _launch_location() -> Location | None:
    frame = sys._getframe().f_back
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _BETWEEN:
        frame = frame.f_back
    return Location.of(frame.f_code.co_filename, frame.f_lineno) if frame else None


def _shapes(args: tuple[Any, ...]) -> list[list[int]]:
    """Of the tensors that a call takes, or else of the one that its numbers ask for."""
    if tensors := list(tensors_among(args)):
        return [list(tensor.shape) for tensor in tensors if is_plain(tensor)]
    sizes = next((arg for arg in args if isinstance(arg, tuple)), args)
    return [list(sizes)] if sizes and all(type(size) is int for size in sizes) else []
