"""One `T.prim_func`, translated once and called with tensors."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from tvm import tirx

from testgen.model.findings import Code
from testgen.model.launch import Launch
from testgen.runtime.gpus import GRID_LIMITS
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.machine import Machine, Program
from testgen.runtime.machine.regions import Region, Span, pointer_to
from testgen.runtime.tilelang.emulator.arguments import Binding, torch_dtype
from testgen.runtime.tilelang.emulator.dtypes import constant, kind_of, unsupported
from testgen.runtime.tilelang.emulator.expressions import Node
from testgen.runtime.tilelang.emulator.frame import Frame, Leave, Step
from testgen.runtime.tilelang.emulator.nibbles import FLOAT4
from testgen.runtime.tilelang.emulator.statements import Grid, Statements
from testgen.runtime.tilelang.emulator.threads import ThreadsNeeded
from testgen.runtime.tilelang.emulator.widening import arithmetic_of, widened
from testgen.runtime.tilelang.origin import Origin
from testgen.runtime.watch import emulated_launch
from testgen.runtime.watch.observation import Observation
from testgen.runtime.watch.tensors import start_of, view_of


class EmulatedFunction:
    def __init__(self, origin: Origin, outputs: Sequence[int], progress: Callable[[], None], *, wide: bool) -> None:
        self._origin, self._outputs, self._progress = origin, outputs, progress
        function = origin.function
        self._parameters = [function.buffer_map.get(each, each) for each in function.params]
        if len(set(self._parameters)) < len(self._parameters):
            raise unsupported("one T.Tensor object as the annotation of several parameters")
        self._narrow = arithmetic_of(function) if wide else None  # what it would do, if it weren't widened
        with widened(wide):
            try:
                self._code, self._body = self._translate(threaded=False)
            except ThreadsNeeded:
                self._code, self._body = self._translate(threaded=True)

    def _translate(self, *, threaded: bool) -> tuple[Statements, Step]:
        guarded = not self._origin.pass_configs.get("tl.disable_safe_memory_legalize")
        code = Statements(guarded=guarded, on_cpu=self._origin.is_for_cpu, threaded=threaded)
        for parameter in self._parameters:
            sizes = [*parameter.shape, *parameter.strides] if isinstance(parameter, tirx.Buffer) else []
            code.slot(parameter.data if isinstance(parameter, tirx.Buffer) else parameter)
            for variable in (variable for size in sizes for variable in tirx.analysis.undefined_vars(size)):
                code.slot(variable)
        return code, code.statement(self._origin.function.body)

    @cached_property
    def idle_outputs(self) -> dict[int, str]:
        """By their places in the result: those that its source uses, but not the code that its settings have kept."""
        outputs = [self._parameters[position] for position in self._outputs]
        unused = {n: each.name for n, each in enumerate(outputs) if self._code.slots[each.data] not in self._code.used}
        named = self._origin.names_used if 0 < len(unused) < len(outputs) else ()
        return {position: name for position, name in unused.items() if name in named}

    def call(self, args: Sequence[Any], watch: Observation | None) -> Any:
        if watch and self._narrow:
            watch.arithmetic |= self._narrow
        with widened(self._narrow is not None):
            return self._call(args, watch)

    def _call(self, args: Sequence[Any], watch: Observation | None) -> Any:
        inputs = [each for position, each in enumerate(self._parameters) if position not in self._outputs]
        if len(args) != len(inputs):
            raise KernelStop(Code.KERNEL_ERROR, f"it takes {len(inputs)} arguments, and is given {len(args)}")
        binding = Binding(self._origin.name, self._origin.location)
        tensors = []
        with torch._C.DisableTorchFunction():
            for parameter, value in zip(inputs, args, strict=True):
                if not isinstance(parameter, tirx.Buffer):
                    binding.scalar(parameter, value)
                elif value is not None or self._code.slots[parameter.data] in self._code.accessed:
                    tensors.append((parameter, value))
            binding.tensors(tensors)
        outputs = [self._parameters[position] for position in self._outputs]
        like = tensors[0][1] if tensors else None
        made = [(buffer, self._allocate(buffer, binding, like, watch)) for buffer in (*outputs, *self._code.workspaces)]
        with torch._C.DisableTorchFunction(), np.errstate(all="ignore"):
            self._run([*tensors, *made], binding, watch)
        results = [tensor for _, tensor in made[: len(outputs)]]
        return results[0] if len(results) == 1 else results

    def _allocate(self, buffer: Node, binding: Binding, like: Any, watch: Observation | None) -> torch.Tensor:
        shape = [binding.size(size) for size in buffer.shape]
        if kind_of(buffer.dtype) is FLOAT4:
            shape[-1] //= 2
        dtype = torch_dtype(buffer)
        tensor = torch.empty(shape, dtype=dtype, device="cuda") if like is None else like.new_empty(shape, dtype=dtype)
        if watch and (allocation := watch.allocations.get(start := start_of(tensor))):
            watch.allocations[start] = replace(allocation, location=self._origin.location)
        return tensor

    def _run(self, tensors: Sequence[tuple[Node, torch.Tensor]], binding: Binding, watch: Observation | None) -> None:
        slots = self._code.slots
        values = {slots[name]: constant(number, kind_of(name.dtype)) for name, number in binding.numbers.items()}
        regions = []
        for number, (buffer, tensor) in enumerate(tensors, 1):
            start = start_of(tensor)
            view = view_of(tensor)
            name = watch.input_name(start, view) if watch else None
            span = Span([view])
            regions.append(Region(buffer.name, name, start, view, readable=span, writable=span))
            values[slots[buffer.data]] = pointer_to(tensor.data_ptr(), number)
        written = frozenset(start_of(tensor) for buffer, tensor in tensors if slots[buffer.data] in self._code.written)

        def launch(grid: Grid, host: Frame) -> None:
            extents = tuple(max(int(extent(host)), 0) for extent in grid.extents)
            x, y, z = (*extents, 1, 1)[:3]
            in_range = all(0 < extent <= limit for extent, limit in zip(extents, GRID_LIMITS, strict=False))
            if not in_range and not self._origin.is_for_cpu:
                raise KernelStop(Code.KERNEL_ERROR, f"the grid {extents} is empty, or exceeds CUDA's {GRID_LIMITS}")
            execution = Execution(
                self._origin.name,
                grid=(x, y, z),
                bind=partial(_blocks, grid=grid, host=Frame(dict(host.values), launch, self._progress)),
                regions=regions,
                stored_to=written,
                settings=emulated_launch.settings_for(watch, self._progress),
                gauges=grid.gauges,
            )
            if watch:
                watch.launches.append(Launch(execution.name, extents, self._origin.config | {"threads": grid.threads}))
            emulated_launch.run(execution, [tensor for _, tensor in tensors], watch)

        self._body(Frame(values, launch, self._progress))


def _blocks(machine: Machine, grid: Grid, host: Frame) -> Program:
    def in_phases(frame: Frame) -> Generator[None, None, None]:
        """The machine resumes waiting programs in turn, so none starts a phase before all have ended the last."""
        with suppress(Leave):
            grid.phases[0](frame)
            for phase in grid.phases[1:]:
                yield
                machine.acquire()
                phase(frame)

    def run_block() -> Generator[None, None, None]:
        frame = Frame(host.values | dict(zip(grid.slots, machine.program_id, strict=False)), host.launch, host.progress)
        frame.machine, frame.marks = machine, machine.marks
        return in_phases(frame)

    return run_block
