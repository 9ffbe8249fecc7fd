"""TileLang's side of the backend: a call goes to the device if its tensors are there, or to the emulator."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tilelang
import torch

from testgen.model.findings import Code, Finding
from testgen.model.launch import Launch
from testgen.model.status import Status
from testgen.runtime.backend import UNWRAPPED, Compilation
from testgen.runtime.gpus import EMULATED, parse_target
from testgen.runtime.language import Host
from testgen.runtime.machine.faults import KernelStop, attach, attached, blame_emulator
from testgen.runtime.tilelang import errors, frames, jit
from testgen.runtime.tilelang.moved_modules import MovedModules
from testgen.runtime.tilelang.origin import Origin

if TYPE_CHECKING:
    from testgen.runtime.tilelang.compilation import Builds
    from testgen.runtime.tilelang.emulator.prim_func import EmulatedFunction

_OLDEST = (0, 1, 16)  # whose IR the emulator knows
_VERSION = str(getattr(tilelang, "__version__", "0"))


class TileLang:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._functions: dict[tuple[Origin, bool], EmulatedFunction] = {}
        self._launched: dict[Origin, None] = {}
        self._built: dict[str, Builds] = {}  # by target
        self._tuned: set[str] = set()
        self._is_known = tuple(int(p) for p in _VERSION.partition("+")[0].split(".")[:3] if p.isdecimal()) >= _OLDEST
        jit.route_calls(self._call)
        jit.name_kernels()
        if self._is_known:
            frames.install(lambda: bool(host.watching and host.watching.notes_calls))
        if not host.native and self._is_known:
            self._pretend()

    def _pretend(self) -> None:
        from tilelang.backend.target import register_target_detector

        from testgen.runtime.tilelang import autotune, compilation, rewrites

        jit.skip_compilation()
        rewrites.reuse()
        sys.meta_path.append(MovedModules(self._host.gaps.append))
        autotune.pin(self._choose_config)
        register_target_detector("cuda", lambda: compilation.tvm_target(EMULATED), override=True)

    def versions(self) -> dict[str, str]:
        return {"tilelang": _VERSION}

    def diagnose(self, error: BaseException) -> Finding | None:
        finding = errors.diagnose(error, emulating=not self._host.native)
        if finding and finding.code.status is Status.FAILED and not (self._host.native or self._is_known):
            message = f"TileLang {_VERSION} is not emulated, only 0.1.16 and later: {finding.message}"
            return Finding(Code.NOT_EMULATED, message, where=finding.where)
        return finding

    def compile_for(self, target: str, keep: Path | None) -> Compilation:
        if not self._is_known:
            return Compilation(0, (), (f"kernels of TileLang {_VERSION} are not compiled for other targets",))
        from tvm.ir import structural_hash

        from testgen.runtime.tilelang import compilation

        distinct = {(structural_hash(each.function), repr(each.pass_configs)): each for each in self._launched}
        self._launched = {}
        built = self._built.setdefault(target, {})
        return compilation.compile_all(distinct, built, parse_target(target), keep, self._tuned)

    def _choose_config(self, name: str, count: int) -> int:
        self._tuned.add(name)
        watch = self._host.watching
        return watch.choose_config(count) if watch else 0

    def _call(self, kernel: Any, args: tuple[Any, ...], natively: Callable[[], Any]) -> Any:
        origin = jit.origin(kernel)
        host = self._host
        if host.watching:
            self._launched[origin] = None
        with torch._C.DisableTorchFunction():
            tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
            on_cpu = bool(tensors) and all(tensor.is_cpu for tensor in tensors)
            if host.watching and host.watching.listener:
                host.watching.listener.launching(tensors)
        if not host.native or (on_cpu and not origin.is_for_cpu):
            return self._emulate(origin, kernel, args)
        result = natively()
        if watch := host.watching:
            watch.launches.append(Launch(origin.name, (1,), origin.config))  # only the binary knows its grid
            watch.tf32 |= origin.uses_tf32
            host.synchronise()  # so that a fault is raised by the launch that caused it
            if watch.lineage:
                watch.lineage.is_whole = False  # its outputs are made out of sight
        return result

    def _emulate(self, origin: Origin, kernel: Any, args: tuple[Any, ...]) -> Any:
        self._host.emulated = True
        try:
            watch = self._host.watching
            function = self._function(origin, kernel, wide=bool(watch and watch.variation.wide))
            tensors = [(f"argument {i}", arg) for i, arg in enumerate(args, 1) if isinstance(arg, torch.Tensor)]
            if not origin.is_for_cpu and (name := self._host.out_of_reach(tensors)):
                raise KernelStop(Code.KERNEL_ERROR, f"it is launched with a tensor that is on the host, as {name}")
            result = function.call(args, watch)
            for position, name in function.idle_outputs.items() if hasattr(kernel, UNWRAPPED) else ():
                result[position].zero_()
                self._host.gaps.append(f"{name} is taken to be 0 where the settings leave out the code that writes it")
            return result
        except Exception as error:
            finding = attached(error) or blame_emulator(error, origin.name, origin.location)
            attach(error, finding)
            # An operator that catches the error and falls back to torch must not pass as if its kernel had run.
            if self._host.watching and finding.code.status in (Status.NOT_RUN, Status.ERROR):
                self._host.watching.report([finding])
            raise

    def _function(self, origin: Origin, kernel: Any, *, wide: bool) -> "EmulatedFunction":
        if origin.target in ("ascend", "pto", "npu", "npuir", "ascendc"):
            raise KernelStop(Code.NOT_EMULATED, errors.ASCEND)
        if not self._is_known:
            raise KernelStop(Code.NOT_EMULATED, f"TileLang {_VERSION} is not emulated, only 0.1.16 and later")
        if (origin, wide) not in self._functions:
            from testgen.runtime.tilelang.emulator.prim_func import EmulatedFunction

            function = EmulatedFunction(origin, kernel.out_idx, self._host.count_program, wide=wide)
            jit.check_semantics(origin)
            self._functions[origin, wide] = function
        return self._functions[origin, wide]
