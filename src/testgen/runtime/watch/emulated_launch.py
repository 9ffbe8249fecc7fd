"""Runs a launch of any language on the machine, with its watchers, and tells the watch what they saw."""

import math
from collections.abc import Callable, Iterable

import torch

from testgen.model.findings import Code
from testgen.runtime.backend import Variation
from testgen.runtime.machine import races, read_backs
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.gauges import Marks
from testgen.runtime.machine.machine import Machine, MachineSettings
from testgen.runtime.machine.memory import FindBuffer
from testgen.runtime.machine.strays import StrayReporter
from testgen.runtime.machine.watcher import Watcher
from testgen.runtime.watch.masked_lanes import masked_loads
from testgen.runtime.watch.observation import Observation
from testgen.runtime.watch.tensors import buffer_of, start_of
from testgen.runtime.watch.wrapper_paths import untraced


def watchers_for(execution: Execution) -> list[Watcher]:
    """New watchers for one watched launch. To add one, add it here."""
    watchers: list[Watcher] = [StrayReporter()]
    if math.prod(execution.grid) > 1:
        watchers.append(races.RaceDetector())
    if buffers := read_backs.buffers_read_back(execution):
        watchers.append(read_backs.ReadBackDetector(buffers))
    return watchers


def settings_for(watch: Observation | None, progress: Callable[[], None]) -> MachineSettings:
    variation = watch.variation if watch else Variation()
    return MachineSettings(
        variation.reverse_programs, variation.poison, lanes=variation.lanes, loads=variation.loads, progress=progress
    )


def run(
    execution: Execution,
    tensors: Iterable[torch.Tensor],
    watch: Observation | None,
    find_buffer: FindBuffer = lambda address: None,
) -> Machine:
    """On the tensors' own memory. `find_buffer` knows the other memory that a kernel may be given by its address."""
    if watch and watch.dry_run:
        raise KernelStop(Code.NOT_EMULATED, "only Triton's kernels can be followed without memory")
    if watch and watch.listener:
        watch.listener.starting(execution)
    tensors = list(tensors)
    before = watch.lineage.launching(tensors) if watch and watch.lineage else []
    buffers = {start_of(tensor): buffer_of(tensor.untyped_storage()) for tensor in tensors}
    watchers = watchers_for(execution) if watch else []
    machine = execution.start(buffers, find_buffer, watchers)
    if watch and watch.skips_launches:
        return machine
    if watch and watch.variation.measured and math.prod(execution.grid):
        if execution.gauges not in watch.marks:
            watch.marks[execution.gauges] = Marks(execution.gauges, execution.name)
        machine.marks = watch.marks[execution.gauges]
        machine.marks.note_launch(execution.grid)
    try:
        with untraced():
            execution.finish(machine)
    finally:
        if machine.marks and not machine.grouped:
            machine.marks.work += math.prod(execution.grid)
        if watch:
            watch.tf32 |= machine.tf32
            watch.report(read_backs.confirmed(execution, machine, races.confirmed(execution, machine)))
            watch.overflowed |= machine.overflowed
            watch.masked_loads = masked_loads(execution, machine) | watch.masked_loads
            if watch.variation.traced:
                watch.remember(execution)
    if watch and watch.listener:
        watch.listener.finished(execution, machine)
    if watch and watch.lineage:
        watch.lineage.launched(before, machine.memory.originals.keys())
    return machine
