"""A real device may lack a dtype. A test whose inputs it can't hold says nothing about the operator."""

from collections.abc import Callable
from typing import Any

import torch

from testgen.model.evidence import Complaint
from testgen.model.findings import Code, Finding
from testgen.runtime.machine.faults import attach
from testgen.runtime.watch.interception import TorchFunction


class DtypeWatcher:
    def __init__(self, device: str, in_operator: Callable[[], bool], gaps: list[str]) -> None:
        self._device, self._in_operator, self._gaps = device, in_operator, gaps

    def perform(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func is not torch.Tensor.to and "device" not in kwargs and not self._is_move(func):
            return func(*args, **kwargs)
        wanted = _wanted_dtype(args, kwargs)
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            if wanted and not self._in_operator() and self._holds(torch.float32) and not self._holds(wanted):
                name = str(wanted).removeprefix("torch.")
                complaint = Complaint(str(error).strip()[:300], is_about_dtype=True)
                message = f"the {self._device} device has no {name}: {complaint.text}"
                attach(error, Finding(Code.DTYPE_UNSUPPORTED, message, argument=name, complaint=complaint))
            raise
        if wanted is torch.float64 and getattr(result, "dtype", None) is torch.float32:  # as torch_npu does
            self._gaps.append(f"the {self._device} device has no float64, and used float32 in its place")
        return result

    def _is_move(self, func: TorchFunction) -> bool:
        return getattr(func, "__name__", "") == self._device.partition(":")[0]

    def _holds(self, dtype: torch.dtype) -> bool:
        try:
            torch.zeros(2, dtype=dtype, device="cpu").to(self._device)
        except Exception:
            return False
        return True


def _wanted_dtype(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.dtype | None:
    """The one that the call names, or else `other`'s in `x.to(other)`, or else `x`'s."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.dtype):
            return value
    tensors = [value for value in args[:2] if isinstance(value, torch.Tensor)]
    return tensors[-1].dtype if tensors else None
