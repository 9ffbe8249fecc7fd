"""Finds where poison got into a call's outputs, by running its launches again with one source changed at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from testgen.model.findings import Code, Finding
from testgen.model.launch import Launch
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.machine import Machine, Settings
from testgen.runtime.machine.numbers import Array
from testgen.runtime.machine.poison import HARMLESS, POISONS
from testgen.runtime.machine.regions import Buffer, Region
from testgen.runtime.triton.emulator.ir import Operation
from testgen.runtime.watch.allocations import Allocation, CopiedPoison
from testgen.runtime.watch.tensors import bytes_of, is_addressable, start_of, view_of

_OTHER_FILLS = (0x00, 0x7B, 0xFB)  # as floats of any width: zero, large and positive, large and negative


@dataclass
class _Trace:
    """One launch's use of memory that nothing had written."""

    execution: Execution
    before: dict[int, Array]  # by buffer: which bytes were undefined
    after: dict[int, Array]
    readers: dict[int, tuple[Operation, Region]] = field(default_factory=dict)  # the first of each buffer
    writers: dict[int, tuple[Operation, Region]] = field(default_factory=dict)
    stored: dict[int, Array] = field(default_factory=dict)

    def __call__(self, op: Operation, region: Region, offsets: Array, *, reads: bool, writes: bool) -> None:
        if (undefined := self.after.get(region.start)) is None:
            return
        if reads and undefined[offsets].any():
            self.readers.setdefault(region.start, (op, region))
        if writes:
            self.writers[region.start] = op, region
            if region.start not in self.stored:
                self.stored[region.start] = np.zeros_like(undefined)
            self.stored[region.start][offsets] = True
            undefined[offsets] = False


class Inquiry:
    def __init__(
        self,
        allocations: Mapping[int, Allocation],
        history: Sequence[Execution],
        launches: Sequence[Launch],
        outputs: Mapping[str, torch.Tensor],
    ) -> None:
        self._allocations, self._launches = allocations, launches
        self._outputs = {name: x for name, x in outputs.items() if is_addressable(x) and x.numel()}
        self._stored = {start: np.zeros(each.storage.nbytes(), np.bool_) for start, each in allocations.items()}
        self._writers: dict[int, tuple[str, Operation, Region]] = {}
        self._runs = [run for execution in history if (run := self._trace(execution))]

    def explain(self) -> Finding:
        if finding := self._unwritten_output():
            return finding
        # A source that changes an output's own memory beats one that changes only what lies between launches.
        outputs, indirect = set(map(start_of, self._outputs.values())), None
        for trace, machine in self._runs:
            for finding, changed in self._sources(trace, machine):
                if changed & outputs:
                    return finding
                indirect = indirect or (finding if changed else None)
        return indirect or self._unwritten_intermediate() or self._unknown()

    def _undefined(self, start: int, data: Array) -> Array:
        """The bytes that still hold the poison, and that no kernel wrote: torch's writes show only in the values."""
        pattern = np.frombuffer(self._allocations[start].pattern, np.uint8)
        if len(data) != len(self._stored[start]):  # resized since
            return np.zeros(len(data), np.bool_)
        return np.repeat((data.reshape(-1, len(pattern)) == pattern).all(1), len(pattern)) & ~self._stored[start]

    def _undefined_now(self, start: int) -> Array:
        return self._undefined(start, bytes_of(self._allocations[start].storage).cpu().numpy())

    def _trace(self, execution: Execution) -> tuple[_Trace, Machine] | None:
        before = {at: self._undefined(at, each.data) for at, each in execution.initial.items() if at in self._stored}
        trace = _Trace(execution, before, {start: undefined.copy() for start, undefined in before.items()})
        machine = execution.replay(replace(_plain(execution), tracer=trace))
        for start, stored in trace.stored.items():
            if len(stored) == len(self._stored[start]):
                self._stored[start] |= stored
            self._writers[start] = execution.name, *trace.writers[start]
        return (trace, machine) if machine else None

    def _sources(self, trace: _Trace, machine: Machine) -> Iterator[tuple[Finding, set[int]]]:
        """Each source of poison in a launch, with the buffers whose contents depend on it."""
        execution, lanes = trace.execution, machine.undefined_lanes
        settings = replace(_plain(execution), lane_poisons=dict.fromkeys(lanes, HARMLESS))
        machine = (execution.replay(settings) if lanes else None) or machine

        def changed(others: list[Machine | None]) -> set[int]:
            starts = set()
            for other in filter(None, others):
                for start, buffer in machine.buffers.items():
                    if ((buffer.data != other.buffers[start].data) & ~trace.after.get(start, np.False_)).any():
                        starts.add(start)
            return starts

        for start, (op, region) in trace.readers.items():
            data, made = execution.initial[start].data, self._allocations[start].location
            refills = [Buffer(start, np.where(trace.before[start], np.uint8(fill), data)) for fill in _OTHER_FILLS]
            verb = "accumulates into" if op.results and op.name.startswith("tt.atomic_") else "reads"
            message = f"{execution.name} {verb} {region.label}, which was allocated empty at {made} and not yet written"
            finding = Finding(Code.UNINITIALISED_READ, message, where=op.location, argument=region.argument)
            yield finding, changed([execution.replay(settings, {start: refill}) for refill in refills])
        for op, source in lanes.items():
            others = [
                replace(settings, lane_poisons={**settings.lane_poisons, op: poison}) for poison in range(POISONS)
            ]
            yield masked_lane(execution, op, source, "the result"), changed(list(map(execution.replay, others)))

    def _unwritten_output(self) -> Finding | None:
        for name, tensor in self._outputs.items():
            if (start := start_of(tensor)) in self._allocations:
                places = np.argwhere(view_of(tensor).over(self._undefined_now(start)).all(-1))
                if len(places):
                    where = f"{places[0].tolist()}" + (f" to {places[-1].tolist()}" if len(places) > 1 else "")
                    amount = f"{len(places)} of the {tensor.numel()} elements of {name}"
                    return self._unwritten(start, f"{amount} (index {where})")
        return None

    def _unwritten_intermediate(self) -> Finding | None:
        """Poison that torch, not a kernel, carried into the outputs."""
        for start in sorted(self._allocations, key=lambda start: start not in self._writers):
            allocation = self._allocations[start]
            undefined = self._undefined_now(start)[:: len(allocation.pattern)]
            if undefined.any():
                amount = f"{undefined.sum()} of the {len(undefined)} elements"
                origin = f"the tensor allocated at {allocation.location}, which the result is computed from"
                return self._unwritten(start, f"{amount} (first at offset {undefined.argmax()}) of {origin}")
        return None

    def _unwritten(self, start: int, what: str) -> Finding:
        if start not in self._writers:
            return Finding(Code.OUTPUT_UNWRITTEN, f"nothing writes {what}", where=self._allocations[start].location)
        kernel, op, region = self._writers[start]
        message = f"{kernel} never writes {what}"
        return Finding(Code.OUTPUT_UNWRITTEN, message, where=op.location, argument=region.argument)

    def _unknown(self) -> Finding:
        kernels = ", ".join(dict.fromkeys(launch.kernel for launch in self._launches)) or "the operator"
        message = f"the result of {kernels} depends on memory that was never initialised"
        if any(allocation.guarded is not None for allocation in self._allocations.values()):
            message += ", or that lies outside a tensor"
        location = next((allocation.location for allocation in self._allocations.values()), None)
        return Finding(Code.UNINITIALISED_READ, message, where=location)


def left_poisoned(copied: Sequence[CopiedPoison], outputs: Mapping[str, torch.Tensor]) -> Finding:
    """Where memory can't be addressed, the outputs' own bits are all there is to go by."""
    for name, tensor in outputs.items():
        values = tensor.cpu().detach().contiguous().reshape(-1).view(torch.uint8).numpy()
        for each in (each for each in copied if len(each.pattern) == tensor.element_size()):
            left = (values.reshape(-1, len(each.pattern)) == np.frombuffer(each.pattern, np.uint8)).all(1)
            if left.any():
                first = [int(i) for i in np.unravel_index(left.argmax(), tensor.shape)]
                message = f"nothing writes {left.sum()} of the {len(left)} elements of {name} (first at index {first})"
                return Finding(Code.OUTPUT_UNWRITTEN, message, where=each.location)
    message = "the result depends on memory that was never initialised"
    return Finding(Code.UNINITIALISED_READ, message, where=copied[0].location)


def masked_lane(execution: Execution, load: Operation, source: Region | None, dependent: str) -> Finding:
    if load.name == "tl.alloc":  # TileLang's on-chip memory; the attributes hold the buffer's name
        message = f"{execution.name}: {dependent} depends on elements of {load.attributes} that were never written"
        return Finding(Code.UNINITIALISED_READ, message, where=load.location)
    what = f" of {source.label}" if source else ""
    message = f"{execution.name}: {dependent} depends on the masked-off lanes of a load{what} that has no `other`"
    return Finding(Code.MASKED_LANE_USED, message, where=load.location, argument=source.argument if source else None)


def _plain(execution: Execution) -> Settings:
    return replace(execution.settings, races=False)
