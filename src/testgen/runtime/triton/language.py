"""Triton kernels: each launch goes to the device if its tensors are there, or else to the emulator."""

import operator
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import triton

from testgen.model.evidence import Complaint
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.status import Status
from testgen.runtime.backend import Compilation
from testgen.runtime.gpus import ASCEND, EMULATED, parse_target
from testgen.runtime.language import Host
from testgen.runtime.machine.faults import KernelStop, attach, attached, attached_in_chain, blame_emulator, chain
from testgen.runtime.stack import error_location, user_location
from testgen.runtime.triton import hooks, native, shortcuts
from testgen.runtime.triton.addresses.launch import DryTritonLaunch
from testgen.runtime.triton.compilation import LaunchLog
from testgen.runtime.triton.doubling import with_doubled
from testgen.runtime.triton.emulation import Emulator, spoilt_by_tuning
from testgen.runtime.triton.hooks import autotune, compiled, driver, errors, frontend, history, launches, timing
from testgen.runtime.triton.hooks.launches import Request
from testgen.runtime.watch.observation import Observation
from testgen.runtime.watch.tensors import tensors_in
from testgen.runtime.watch.wrapper_paths import untraced


class TritonLanguage:
    def __init__(self, host: Host) -> None:
        if hooks.VERSION < hooks.OLDEST:
            raise FindingError(Code.TRITON_VERSION, f"Triton {triton.__version__} is too old: testgen needs 3.2")
        self.tuning: autotune.Tuning | None = None
        self._host = host
        self._emulator = Emulator(host.count_program, is_ascend=host.device.startswith("npu"))
        self._log = LaunchLog()
        self._turn = threading.RLock()  # the front end is driven through Triton's globals
        self.expose = self._emulator.expose
        launches.install(self._launch)
        compiled.install(self._launch)
        autotune.install(self)

    def pretend(self, shown: torch.device) -> None:
        if "ascend" in triton.backends.backends:
            message = "Triton-Ascend runs kernels only on its device, and the emulator needs a stock Triton"
            raise FindingError(Code.TRITON_VERSION, message, next="Run on an NPU, or add --triton 3.8.")
        timing.install()
        if self._host.device.partition(":")[0] == "npu":
            from testgen.runtime.triton.hooks import ascend

            ascend.install()
            driver.install(driver.AbsentAscendDriver(ASCEND, shown))
        else:
            driver.install(driver.AbsentDriver(EMULATED, shown))

    def versions(self) -> dict[str, str]:
        return {"triton": triton.__version__}

    def diagnose(self, error: BaseException) -> Finding | None:
        if finding := attached_in_chain(error):
            return finding
        # A module that tries one import after another ends in an error of its own, so look at what it raised from.
        suspects = chain(error)[:2] if error.__cause__ else [error]
        for each in suspects:
            if change := history.explain(each, {}):
                return replace(change, where=error_location(each, frontend.LIBRARY))
        return None

    def compile_for(self, target: str, keep: Path | None) -> Compilation:
        return self._log.compile(parse_target(target), keep)

    def choose_config(self, count: int) -> int:
        return self.watching.choose_config(count) if self.watching else 0

    @property
    def watching(self) -> Observation | None:
        return self._host.watching

    def _launch(self, request: Request) -> Any:
        try:
            arguments = request.bind()
        except TypeError as error:
            message = f"{request.name}: {error}"
            attach(error, Finding(Code.KERNEL_ERROR, message, where=request.location, complaint=Complaint(str(error))))
            raise
        if self.watching and (doubled := self.watching.variation.doubled) and doubled[0] == request.name:
            request = with_doubled(request, doubled[1])
            arguments = request.bind()
        grid = request.grid(arguments) if callable(request.grid) and not request.warmup else request.grid
        request = replace(request, grid=grid)
        with torch._C.DisableTorchFunction():
            tensors = [(name, tensor) for name, value in arguments.items() for tensor in tensors_in(value)]
            on_device = self._host.native and not (tensors and all(tensor.is_cpu for _, tensor in tensors))
        if not on_device and not request.is_direct:
            for hook in request.function.pre_run_hooks:
                hook(*request.args, **request.kwargs)
        if not request.warmup and (name := self._host.out_of_reach(tensors)):
            raise _host_pointer(request, name)
        with self._turn, self._explaining(request, on_device), torch._C.DisableTorchFunction():
            if self.watching and self.watching.listener and not request.warmup:
                self.watching.listener.launching([tensor for _, tensor in tensors])
            if on_device:
                return self._run_on_device(request, arguments)
            return self._emulate(request, arguments)

    def _emulate(self, request: Request, arguments: dict[str, Any]) -> Any:
        self._host.emulated = True
        self._note(request)
        if self.watching and self.watching.skips_launches:
            return compiled.Emulated(request, arguments, self._launch)
        if self.watching and self.watching.dry_run:
            if not request.warmup:
                self._record(request, arguments)
                self.watching.dry_run(DryTritonLaunch(self._emulator, request, arguments, self.watching.launches[-1]))
            return compiled.Emulated(request, arguments, self._launch)
        with untraced():
            source, kernel = self._emulator.compile(request)
        if self.watching and self.watching.variation.wide:
            kernel = self._emulator.in_float64(source, self.watching)
        if not request.warmup:
            grid = self._record(request, arguments)
            execution, machine = self._emulator.run(request, source, kernel, arguments, grid, self.watching)
            if self.watching and self.tuning and self.tuning.restored is not None:
                self.watching.report(spoilt_by_tuning(request, execution, machine, self.tuning.restored))
        return compiled.Emulated(request, arguments, self._launch)

    def _run_on_device(self, request: Request, arguments: dict[str, Any]) -> Any:
        self._note(request)
        lineage = self.watching.lineage if self.watching and not request.warmup else None
        if lineage and self._host.capturing:  # nothing runs until the graph is replayed, out of sight
            lineage.is_whole, lineage = False, None
        before = lineage.launching(t for value in arguments.values() for t in tensors_in(value)) if lineage else []
        if request.binary:
            request.binary.start()
            kernel = request.binary.kernel
        else:
            run = {"grid": request.grid, "warmup": request.warmup}
            with compiled.already_seen():
                kernel = launches.stock_run(request.function, *request.args, **run, **request.kwargs)
        if (watch := self.watching) and not request.warmup:
            self._record(request, arguments)
            watch.tf32 |= native.uses_tf32(kernel)
            watch.shortcuts |= shortcuts.taken_by(kernel)
            if not self._host.capturing:
                self._host.synchronise()  # so that a fault is raised by the launch that caused it
                watch.report(native.overruns(request, arguments, watch))
        if lineage:
            lineage.launched(before, None)
        return kernel

    def _note(self, request: Request) -> None:
        if self.watching and self.watching.keeps_launches and not request.warmup:
            self._log.add(replace(request, binary=None), self.tuning)  # which would keep the tensors

    def _record(self, request: Request, arguments: dict[str, Any]) -> tuple[int, ...]:
        try:
            grid = tuple(operator.index(request.grid[axis]) for axis in range(max(min(len(request.grid), 3), 1)))
        except (TypeError, IndexError, KeyError) as error:
            raise KernelStop(Code.KERNEL_ERROR, f"the grid {request.grid!r} is not one to three integers") from error
        if self.watching:
            self.watching.launches.append(request.record(arguments, grid))
        return grid

    @contextmanager
    def _explaining(self, request: Request, on_device: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            finding = attached(error) or _blame(error, request, on_device)
            attach(error, finding)
            # An operator that catches the error and falls back to torch must not pass as if its kernel had run.
            if self.watching and finding.code.status is not Status.FAILED:
                self.watching.report([finding])
            elif self.watching:
                self.watching.failed_launch = self.watching.failed_launch or finding
            raise


def _host_pointer(request: Request, name: str) -> ValueError:
    """What Triton's launcher raises."""
    position = request.function.arg_names.index(name)
    error = ValueError(f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)")
    message = f"{request.name} is launched with a tensor that is on the host, as {name}"
    complaint = Complaint(str(error), "ValueError")
    attach(
        error, Finding(Code.KERNEL_ERROR, message, where=user_location(outside=frontend.LIBRARY), complaint=complaint)
    )
    return error


def _blame(error: Exception, request: Request, on_device: bool) -> Finding:
    if isinstance(error, FindingError):
        return error.finding
    if on_device and not isinstance(error, KernelStop):
        too_big = isinstance(error, triton.OutOfResources) and error.name == "shared memory"
        return errors.explain(error, request, Code.SHARED_MEMORY if too_big else Code.KERNEL_ERROR)
    return blame_emulator(error, request.name, request.location)
