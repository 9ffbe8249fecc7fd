"""Carries out a launch on the CPU."""

import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from testgen.model.failures import GRID_TOO_LARGE
from testgen.model.findings import Code, Finding
from testgen.runtime.backend import Arithmetic
from testgen.runtime.gpus import EMULATED, GRID_LIMITS
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.faults import KernelStop, attach
from testgen.runtime.machine.groups.launch import Grouping, is_worth_grouping
from testgen.runtime.machine.machine import Machine
from testgen.runtime.machine.numbers import format_of
from testgen.runtime.machine.regions import Buffer, Region, Span, View, pointer_to
from testgen.runtime.triton import kernel_cache
from testgen.runtime.triton.emulator import ir
from testgen.runtime.triton.emulator.descriptors import Descriptor
from testgen.runtime.triton.emulator.inliner import inline
from testgen.runtime.triton.emulator.statements import statements_in
from testgen.runtime.triton.emulator.translator import TranslatedKernel
from testgen.runtime.triton.emulator.widening import widen
from testgen.runtime.triton.hooks import errors, frontend
from testgen.runtime.triton.hooks.fingerprint import fingerprint
from testgen.runtime.triton.hooks.launches import Request
from testgen.runtime.watch import emulated_launch
from testgen.runtime.watch.base_addresses import BaseAddresses
from testgen.runtime.watch.observation import Observation
from testgen.runtime.watch.tensors import buffer_of, start_of, tensors_in, view_of


class Emulator:
    def __init__(self, progress: Callable[[], None], *, is_ascend: bool) -> None:
        self._progress = progress
        self._is_ascend = is_ascend
        self._bases = BaseAddresses()
        self._specialisers: dict[tuple[int, bool], frontend.Specialiser] = {}
        self._functions: list[Any] = []  # kept, so that their ids stay theirs
        self._kernels: dict[frontend.Specialisation, TranslatedKernel | None] = {}  # None: it doesn't compile
        self._texts: dict[frontend.Specialisation, str] = {}
        self._wide: dict[frontend.Specialisation, tuple[TranslatedKernel, Arithmetic]] = {}
        self._exposed: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()

    def expose(self, tensor: torch.Tensor) -> None:
        """The tensor's address was asked for, so a kernel may get it as a number."""
        if tensor.is_cpu and tensor.layout == torch.strided:
            self._exposed[start_of(tensor)] = tensor.untyped_storage()

    def compile(self, request: Request) -> tuple[frontend.Specialisation, TranslatedKernel]:
        """Of the two ways to build a kernel, the first serves more launches and the second is what a GPU gets."""
        if getattr(request.function, "is_gluon", bool)():
            raise KernelStop(Code.NOT_EMULATED, "Gluon kernels are not emulated")
        built = self._build(request, strict=False) or self._build(request, strict=True)
        assert built, "a strict build raises its errors"
        return built

    def _build(self, request: Request, *, strict: bool) -> tuple[frontend.Specialisation, TranslatedKernel] | None:
        key = id(request.function), strict
        if key not in self._specialisers:
            self._specialisers[key] = frontend.Specialiser(request.function, EMULATED, by_value=strict)
            self._functions.append(request.function)
        source = None
        try:
            source = self._specialisers[key](request.args, request.named)
            if source in self._kernels:
                return (source, kernel) if (kernel := self._kernels[source]) else None
            text = self._ir(source, asserts=not strict)
        except Exception as error:
            if strict and not frontend.works():
                message = f"testgen can't use the front end of this Triton: {error!r}"
                raise KernelStop(Code.TRITON_VERSION, message) from error
            if strict:
                attach(error, errors.explain(error, request, Code.KERNEL_ERROR))
                raise
            if source:
                self._kernels[source] = None
            return None
        kernel = self._kernels[source] = TranslatedKernel(inline(ir.parse(text, frontend.LIBRARY)), statements_in(text))
        self._texts[source] = text
        return source, kernel

    def in_float64(self, source: frontend.Specialisation, watch: Observation) -> TranslatedKernel:
        """The twin of a compiled kernel."""
        if source not in self._wide:
            module = inline(ir.parse(self._texts[source], frontend.LIBRARY))
            arithmetic = widen(module)
            self._wide[source] = TranslatedKernel(module, ()), arithmetic
        kernel, arithmetic = self._wide[source]
        watch.arithmetic |= arithmetic
        return kernel

    def _ir(self, source: frontend.Specialisation, *, asserts: bool) -> str:
        key = None if self._is_ascend else fingerprint(source, asserts=asserts)  # its hooks change the language
        if key and (text := kernel_cache.read(key)):
            return text
        with errors.noting_diagnostics():
            text = frontend.generic_ir(source, asserts=asserts)
        if key:
            kernel_cache.write(key, text)
        return text

    def run(
        self,
        request: Request,
        source: frontend.Specialisation,
        kernel: TranslatedKernel,
        arguments: dict[str, Any],
        grid: tuple[int, ...],
        watch: Observation | None,
    ) -> tuple[Execution, Machine]:
        x, y, z = (max(length, 0) for length in (*grid, 1, 1)[:3])
        if x * y * z and any(map(operator.gt, grid, GRID_LIMITS)):
            raise KernelStop(
                Code.KERNEL_ERROR, f"the grid {grid} exceeds CUDA's limits of {GRID_LIMITS}", rule=GRID_TOO_LARGE
            )
        leaves = leaves_of(source, arguments)
        tensors = {i: tensor for i, (_, value) in enumerate(leaves) for tensor in tensors_in(value)}
        if watch and watch.variation.wide:
            _require_wide(tensors, kernel)
        regions = _regions(tensors, [leaf[0] for leaf in leaves], watch, self._bases)
        values = values_of(leaves, kernel, list(regions))

        def buffers(positions: frozenset[int]) -> frozenset[int]:
            return frozenset(region.start for i, region in regions.items() if i in positions)

        uses = kernel.uses
        grouping = None
        if is_worth_grouping(x * y * z, kernel.lanes):
            written = buffers(uses.stored | uses.updated)
            grouping = Grouping(lambda machine: kernel.bind_group(machine, *values), kernel.group_size, written)
        execution = Execution(
            request.name,
            grid=(x, y, z),
            bind=lambda machine: kernel.bind(machine, *values),
            regions=list(regions.values()),
            stored_to=buffers(uses.stored),
            settings=emulated_launch.settings_for(watch, self._progress),
            casts_pointers=kernel.casts_pointers,
            loaded_from=buffers(uses.loaded | uses.updated),
            has_threads=not self._is_ascend and request.kwargs.get("num_warps") != 1,  # a warp moves in step
            grouping=grouping,
            gauges=kernel.readings.gauges,
        )
        return execution, emulated_launch.run(execution, tensors.values(), watch, self._find)

    def _find(self, address: int) -> Buffer | None:
        storages = list(self._exposed.values())
        return next((buffer_of(each) for each in storages if 0 <= address - each.data_ptr() < each.nbytes()), None)


def spoilt_by_tuning(
    request: Request, execution: Execution, machine: Machine, restored: frozenset[str]
) -> list[Finding]:
    """An autotuner times its configs on the caller's own tensors, so a kernel that updates one does it many times."""
    is_faulty = any(code is not Code.MISSING_BARRIER for code, _ in machine.state.findings)
    if is_faulty or not (region := execution.changed_by_repeating(machine, restored)):
        return []
    message = f"{request.name} updates {region.label} on every timing run of its autotuner, so the first call is wrong"
    advice = "Name the tensors that the kernel updates in the autotuner's `restore_value` or `reset_to_zero`."
    return [Finding(Code.NOT_REPEATABLE, message, where=request.location, argument=region.argument, next=advice)]


def _require_wide(tensors: dict[int, torch.Tensor], kernel: TranslatedKernel) -> None:
    for position, tensor in tensors.items():
        pointee = kernel.parameters[position].pointee
        if pointee and (pointee.element == "f64") != (tensor.dtype is torch.float64):
            raise KernelStop(Code.NOT_EMULATED, "a kernel takes floats that the call neither made nor was given")


def leaves_of(source: frontend.Specialisation, arguments: dict[str, Any]) -> list[tuple[str, Any]]:
    """A name and a value for each of the IR's parameters."""
    return [leaf for each in source.runtime_arguments(arguments) for leaf in _leaves(*each)]


def values_of(leaves: list[tuple[str, Any]], kernel: TranslatedKernel, tensors: list[int]) -> list[object]:
    """`tensors` are the positions of those that have regions, in the regions' order."""
    numbers = {position: number for number, position in enumerate(tensors, 1)}
    pairs = enumerate(zip(leaves, kernel.parameters, strict=True))
    return [_value(value, kind, numbers.get(position, 0)) for position, ((_, value), kind) in pairs]


def _leaves(name: str, value: Any, kind: Any) -> Iterator[tuple[str, Any]]:
    """An argument as the IR's parameters take it."""
    if isinstance(kind, tuple):
        for i, (item, item_kind) in enumerate(zip(value, kind, strict=True)):
            yield from _leaves(f"{name}[{i}]", item, item_kind)
    elif kind == "nvTmaDesc":
        raise KernelStop(Code.NOT_EMULATED, "experimental TMA descriptors are not emulated")
    elif kind.startswith("tensordesc"):
        yield from ((name, each) for each in (value, *value.shape, *value.strides))
    elif kind != "constexpr":
        yield name, value


def _value(value: Any, kind: ir.Type, number: int) -> object:
    if kind.element == "descriptor":
        return Descriptor(
            pointer_to(value.base.data_ptr(), number),
            tuple(value.shape),
            tuple(value.strides),
            pad_nan=getattr(value, "padding", None) == "nan",
            round_to_tf32=getattr(value, "round_f32_to_tf32", False),
        )
    if kind.element == "ptr":
        return pointer_to(value.data_ptr() if hasattr(value, "data_ptr") else value or 0, number)
    held = format_of(kind.element)
    try:
        with np.errstate(all="ignore"):
            exact = np.float64(value) if held.held.kind == "f" else np.uint64(operator.index(value) % 2**64)
            return held.round(exact)[()]
    except (TypeError, ValueError) as error:
        raise KernelStop(Code.KERNEL_ERROR, f"an argument annotated as {kind.element} is {value!r}") from error


def _regions(
    tensors: dict[int, torch.Tensor], names: list[str], watch: Observation | None, bases: BaseAddresses
) -> dict[int, Region]:
    """A kernel may write the views that it is given. It may also read the rest of an input, or of a private tensor."""
    places = {i: (start_of(tensor), view_of(tensor)) for i, tensor in tensors.items()}
    spans: dict[int, tuple[Span, Span]] = {}
    for i, (start, _) in places.items():
        if not tensors[i].is_cpu:
            raise KernelStop(Code.NOT_EMULATED, f"{names[i]} is on {tensors[i].device}, where it can't be emulated")
        if start not in spans:
            given = [j for j, (other, _) in places.items() if other == start]
            inputs = list(watch.inputs_at(start).values()) if watch else []
            whole = View(0, (tensors[i].untyped_storage().nbytes(),), (1,), 1)
            readable = Span([*(places[j][1] for j in given), *(inputs or [whole])])
            spans[start] = readable, bases.writable([(tensors[j], places[j][1]) for j in given], inputs)
    return {
        i: Region(names[i], watch.input_name(start, view) if watch else None, start, view, *spans[start])
        for i, (start, view) in places.items()
    }
