"""The backend: a device, real or pretended, with the watchers that need no kernel language."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from testgen.model.evidence import Complaint
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.status import Status
from testgen.runtime.backend import Compilation, Variation
from testgen.runtime.devices import diagnosis, import_hooks, presence
from testgen.runtime.devices.dtypes import DtypeWatcher
from testgen.runtime.devices.fake.device import FakeDevice
from testgen.runtime.devices.fallback_warnings import FallbackWarnings
from testgen.runtime.devices.needs import Needs
from testgen.runtime.language import Language
from testgen.runtime.watch import allocations
from testgen.runtime.watch.interception import Interceptor, TorchFunction
from testgen.runtime.watch.lineage import Lineage
from testgen.runtime.watch.observation import Observation
from testgen.runtime.watch.residence import Residence
from testgen.runtime.watch.tensors import is_addressable

if TYPE_CHECKING:
    from testgen.runtime.triton.language import TritonLanguage

_ADDRESSES = {torch.Tensor.data_ptr, torch.Tensor.untyped_storage, torch.Tensor.storage}


class DeviceBackend:
    def __init__(self, device: str, *, native: bool, required: bool = False, needs: Needs | None = None) -> None:
        self.device, self.native, self.required = device, native, required
        self.emulated = not native
        self.programs_run = 0
        self.gaps: list[str] = []
        self._kind = device.partition(":")[0]
        self._watches: list[Observation] = []
        self._warnings = FallbackWarnings() if required and self._kind != "cuda" else None
        self._fake = None if native else FakeDevice(device, full_size=bool(needs and needs.full_size))
        self._triton = self._hook_triton(needed=bool(needs and needs.triton))
        self._others = import_hooks.install(self)
        performer = self._fake or DtypeWatcher(device, self._in_operator, self.gaps)
        self.interceptor = Interceptor(performer.perform, self._review)
        self.interceptor.install()
        if self._fake:
            self._fake.install()

    def _hook_triton(self, *, needed: bool) -> "TritonLanguage | None":
        """A vendor's environment may have no Triton, or one that doesn't work, and a torch operator needs none."""
        try:
            from testgen.runtime.triton.language import TritonLanguage

            language = TritonLanguage(self)
            if self._fake:
                language.pretend(self._fake.shown)
        except Exception as error:
            if needed and isinstance(error, FindingError):
                raise
            if needed:
                raise FindingError(Code.MISSING_MODULE, f"Triton can't be imported: {error}") from error
            if not (isinstance(error, ModuleNotFoundError) and error.name == "triton"):
                self.gaps.append(f"no launch of a Triton kernel would be watched: {error}"[:300])
            return None
        return language

    @property
    def _languages(self) -> list[Language]:
        return [*self._others, self._triton] if self._triton else self._others

    @property
    def watching(self) -> Observation | None:
        return self._watches[-1] if self._watches else None

    def count_program(self) -> None:
        self.programs_run += 1

    @property
    def capturing(self) -> bool:
        ask = getattr(getattr(torch, self._kind), "is_current_stream_capturing", None) if self.native else None
        return bool(ask and ask())

    def synchronise(self) -> None:
        if not self.capturing:  # waiting would be an error
            presence.synchronise(self.device)

    def out_of_reach(self, tensors: Sequence[tuple[str, torch.Tensor]]) -> str | None:
        if self._fake is None:
            return None
        placement = self._fake.placement
        with torch._C.DisableTorchFunction():
            refused = [name for name, tensor in tensors if placement.out_of_reach(tensor)]
            has_device = self._in_operator() or not all(placement.on_host(tensor) for _, tensor in tensors)
        return refused[0] if refused and has_device else None

    def _in_operator(self) -> bool:
        return bool(self.watching and self.watching.inputs)

    def versions(self) -> dict[str, str]:
        others = {name: version for each in reversed(self._languages) for name, version in each.versions().items()}
        return {"torch": str(torch.__version__), **others}

    @contextmanager
    def watch(self, inputs: Mapping[str, torch.Tensor], variation: Variation) -> Iterator[Observation]:
        watch = Observation(inputs, variation)
        if self.native and self._kind != "cpu":
            watch.residence = Residence(self._kind, inputs.values())
        if variation.disturbance:
            watch.lineage = Lineage(inputs.values(), variation, is_emulated=not self.native)
        self._watches.append(watch)
        try:
            with (
                self._warnings.listening(watch.residence) if self._warnings and watch.residence else nullcontext(),
                self._fake.placement.handed(inputs.values()) if self._fake else nullcontext(),
                self._fake.in_float64(inputs.values()) if self._fake and variation.wide else nullcontext(),
            ):
                yield watch
                self._wait()
            if watch.launches and self.native and self._kind not in ("cuda", "cpu"):
                self.gaps.append(f"tensors on {self.device} have no guard zones, so stray writes may go unseen")
        except Exception as error:
            known = error.finding if isinstance(error, FindingError) else self.diagnose(error)
            if known is None or known.code.status is not Status.FAILED:
                self._wait()  # a device that has stopped working makes any code raise
            raise
        finally:
            self._watches.pop()

    def _wait(self) -> None:
        try:
            if self.native:
                self.synchronise()
        except Exception as error:
            code = Code.DEVICE_BROKEN if self.required else Code.KERNEL_ERROR
            complaint = Complaint(f"{type(error).__name__}: {str(error).strip()[:500]}", type(error).__name__)
            message = f"waiting for the {self.device} device raises {complaint.text}"
            raise FindingError.of(self.diagnose(error) or Finding(code, message, complaint=complaint)) from error

    def diagnose(self, error: BaseException) -> Finding | None:
        for language in self._languages:
            if finding := language.diagnose(error):
                return finding
        return diagnosis.diagnose(error, pretending=not self.native)

    def compile_for(self, target: str, keep: Path | None) -> Compilation:
        parts = [language.compile_for(target, keep) for language in self._languages]
        findings = tuple(finding for part in parts for finding in part.findings)
        gaps = tuple(gap for part in parts for gap in part.gaps)
        return Compilation(sum(part.launches for part in parts), findings, gaps)

    def _review(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        if func in _ADDRESSES and self._triton:
            with torch._C.DisableTorchFunction():
                if is_addressable(args[0]):
                    self._triton.expose(args[0])
        if (watch := self.watching) and watch.lineage:
            with torch._C.DisableTorchFunction():
                watch.lineage.see(func, args, kwargs, result)
        if watch is None or watch.dry_run:
            return
        if watch.residence:
            with torch._C.DisableTorchFunction():
                watch.residence.see(func, args, kwargs, result)
        if func in allocations.FACTORIES and not self.capturing:  # poison is copied from the host, which waits
            with torch._C.DisableTorchFunction():
                self._prepare(watch, func, kwargs, result)
                if watch.lineage and self.native:  # it has moved between guard zones
                    watch.lineage.see(func, args, kwargs, result)

    def _prepare(self, watch: Observation, func: TorchFunction, kwargs: dict[str, Any], result: torch.Tensor) -> None:
        if is_addressable(result) or result.is_cpu or result.is_meta:
            if not torch._C._has_storage(result):  # as under vmap
                return
            guard = self.native and not result.is_cpu
            if allocation := allocations.prepare(func, kwargs, result, watch.variation.poison, guard=guard):
                watch.allocations[allocation.storage.data_ptr()] = allocation
            return
        try:
            if copied := allocations.copy_poison(func, kwargs, result, watch.variation.poison):
                watch.copied_poison.append(copied)
        except Exception as error:
            self.gaps.append(f"new memory on {self.device} can't be filled with poison: {type(error).__name__}")
