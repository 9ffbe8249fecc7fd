"""Every tensor lives on the CPU, and says that it is on the device."""

import functools
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from testgen.runtime.devices.fake.callers import is_pretended, pretend
from testgen.runtime.devices.fake.transfers import Transfers
from testgen.runtime.watch.interception import TorchFunction

_CPU = torch.device("cpu")
_MOVES = (torch.Tensor.to, torch._C._nn._parse_to)


class DeviceMap:
    def __init__(self, device: str, in_operator: Callable[[], bool]) -> None:
        self._transfers = Transfers(in_operator)
        self._default_is_host = True
        kind, _, index = device.partition(":")
        self.kinds = {"cuda", kind} - {"cpu"}
        self.shown = torch.device(kind if kind != "cpu" and _teach_torch(kind) else "cuda", int(index or 0))

    def to_cpu(self, device: Any) -> Any:
        if isinstance(device, torch.device):
            return _CPU if device.type in self.kinds else device
        if isinstance(device, str):
            return "cpu" if device.partition(":")[0] in self.kinds else device
        return _CPU if type(device) is int else device

    def perform(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func is torch.device:
            return func(*map(self._known_name, args), **kwargs)
        if func is torch.Tensor.cpu:
            func = torch.Tensor.to
            args = (args[0], _CPU, *args[1:])
        device = kwargs.get("device")
        if device is not None:
            kwargs = {**kwargs, "device": self.to_cpu(device)}
        if "pin_memory" in kwargs:
            kwargs = {**kwargs, "pin_memory": False}
        if func is torch.Tensor.type:
            args = tuple(map(_cpu_type, args))
        elif func in _MOVES:
            device = next((arg for arg in args if type(arg) in (str, int, torch.device)), device)
            args = tuple(map(self.to_cpu, args))
        result = func(*args, **kwargs)
        if not isinstance(result, torch.Tensor):
            return result
        to_host = str(device).startswith("cpu")
        with torch._C.DisableTorchFunction():
            if device is None:
                operands = args[0] if args and isinstance(args[0], list | tuple) else (*args, *kwargs.values())
                self._transfers.computed(result, operands, default_is_host=self._default_is_host)
                return result
            if func is torch.Tensor.to and result is args[0]:
                if not self._transfers.copies(result, to_host=to_host):
                    return result
                result = result.clone()
            if not (args and result is args[0]):
                self._transfers.place(result, host=to_host)
        return result

    def _known_name(self, name: Any) -> Any:
        """A device that torch has never heard of goes by the name that tensors claim."""
        if not isinstance(name, str):
            return name
        kind, colon, index = name.partition(":")
        return self.shown.type + colon + index if kind in self.kinds - {"cuda"} else name

    def install(self) -> None:
        os.environ["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile would generate code for a device that isn't there
        self._install_properties()
        self._install_moves()
        self._install_generator()
        self._install_autocast()
        self._install_library()

    def _install_properties(self) -> None:
        answers = {"device": self.shown, "is_cpu": False} | {f"is_{kind}": True for kind in self.kinds}
        on_cpu = torch._C.TensorBase.is_cpu.__get__  # type: ignore[attr-defined]

        def shown(name: str, answer: object) -> property:
            real = getattr(torch._C.TensorBase, name, None)

            def get(tensor: torch.Tensor) -> object:
                if is_pretended():
                    with torch._C.DisableTorchFunction():
                        if on_cpu(tensor):
                            return answer
                return real.__get__(tensor) if real else False

            return property(get)

        for name, answer in answers.items():
            setattr(torch.Tensor, name, shown(name, answer))
        pretend(torch.Tensor, "get_device", lambda tensor: self.shown.index)

    def _install_moves(self) -> None:
        def move(tensor: torch.Tensor, *_: object, memory_format: Any = torch.preserve_format, **__: object) -> Any:
            return tensor.to(self.shown, memory_format=memory_format)

        for kind in self.kinds:
            setattr(torch.Tensor, kind, move)
            setattr(torch.nn.Module, kind, lambda module, device=None: module)
        methods = {"pin_memory": lambda tensor: tensor.clone(), "record_stream": lambda tensor, stream: None}
        for name, method in methods.items():
            setattr(torch.Tensor, name, method)
        for name in dir(torch.cuda):
            if name.endswith("Tensor") and hasattr(torch, name):
                setattr(torch.cuda, name, getattr(torch, name))
        set_default = torch.set_default_device

        def set_default_device(device: Any) -> None:
            self._default_is_host = device is None or str(device) == "cpu"
            set_default(None if str(self.to_cpu(device)) == "cpu" else device)

        torch.set_default_device = set_default_device
        pretend(torch, "get_default_device", lambda: _CPU if self._default_is_host else self.shown)
        # Ahead of torch's own rules for where to load a saved tensor, and with no say in how one is saved.
        torch.serialization.register_package(
            0, lambda storage: None, lambda storage, place: storage if self.to_cpu(place) == "cpu" else None
        )

    def _install_generator(self) -> None:
        real, to_cpu = torch.Generator, self.to_cpu

        class GeneratorType(type(real)):  # type: ignore[misc]
            def __instancecheck__(cls, instance: object) -> bool:
                return isinstance(instance, real)

            def __call__(cls, device: Any = "cpu") -> torch.Generator:
                return real(to_cpu(device))

        torch.Generator = GeneratorType("Generator", (real,), {})  # type: ignore[misc]

    def _install_autocast(self) -> None:
        """The device's autocast is the CPU's, with float16 as its default."""
        start = torch.autocast.__init__

        @functools.wraps(start)
        def init(autocast: torch.autocast, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
            if device_type in self.kinds:
                device_type = "cpu"
                dtype = dtype or torch.float16
            start(autocast, device_type, dtype, *args, **kwargs)

        def on_cpu(decorator: TorchFunction) -> TorchFunction:
            return lambda *args, device_type, **kwargs: decorator(*args, device_type=self.to_cpu(device_type), **kwargs)

        torch.autocast.__init__ = init  # type: ignore[method-assign, assignment]
        for name in ("custom_fwd", "custom_bwd"):
            setattr(torch.amp, name, on_cpu(getattr(torch.amp, name)))
        enabled, dtype = torch.is_autocast_enabled, torch.get_autocast_dtype
        pretend(torch, "is_autocast_enabled", lambda device_type="cuda": enabled(self.to_cpu(device_type)))
        for name in ("get_autocast_dtype", "get_autocast_gpu_dtype"):
            pretend(torch, name, lambda kind="cuda": dtype(self.to_cpu(kind) if enabled("cpu") else kind))

    def _install_library(self) -> None:
        """An operator's kernel for the device serves CPU tensors, in place of any CPU fallback that it has."""
        register: TorchFunction = torch.library.Library.impl
        keys = {kind.upper() for kind in self.kinds} | {"PrivateUse1"}
        kernels: dict[tuple[str, str], dict[str, TorchFunction]] = {}

        @functools.wraps(register)
        def impl(
            library: torch.library.Library, op_name: Any, fn: TorchFunction, dispatch_key: str = "", **kwargs: Any
        ) -> None:
            key = dispatch_key or library.dispatch_key
            if (key not in keys and key != "CPU") or library.ns == "aten":
                register(library, op_name, fn, dispatch_key, **kwargs)
                return
            known = kernels.setdefault((library.ns, str(op_name)), {})
            known["CPU" if key == "CPU" else "device"] = fn
            name = op_name if isinstance(op_name, str) else op_name.name()
            if f"{library.ns}/{name.split('::')[-1]}/CPU" not in torch.library._impls:
                register(library, op_name, lambda *a, **k: known.get("device", fn)(*a, **k), "CPU", **kwargs)

        torch.library.Library.impl = impl  # type: ignore[method-assign, assignment]


def _teach_torch(kind: str) -> bool:
    """Whether torch knows the name now. It has room for one vendor's."""
    with suppress(RuntimeError):
        return bool(torch.device(kind))
    with suppress(RuntimeError):
        torch.utils.backend_registration.rename_privateuse1_backend(kind)
        return True
    return False


def _cpu_type(name: object) -> object:
    return name.replace("torch.cuda.", "torch.") if isinstance(name, str) else name
