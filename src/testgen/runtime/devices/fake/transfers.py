"""A move between host and device makes a copy. Tests rely on that to keep an input while the operator changes it."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch

from testgen.runtime.devices.fake.callers import is_pretended_call


class Transfers:
    """Knows the memory that was made on the host. All other memory counts as the device's."""

    def __init__(self, in_operator: Callable[[], bool]) -> None:
        self._in_operator = in_operator
        self._host: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()

    def on_host(self, tensor: torch.Tensor) -> bool:
        return _has_storage(tensor) and id(tensor.untyped_storage()) in self._host

    def computed(self, result: torch.Tensor, operands: Iterable[Any], *, default_is_host: bool) -> None:
        """Note the result of a call that named no device."""
        tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
        is_on_host = all(map(self.on_host, tensors)) if tensors else default_is_host
        if is_on_host:
            self.place(result, host=True)

    def place(self, tensor: torch.Tensor, *, host: bool) -> None:
        if _has_storage(tensor):
            storage = tensor.untyped_storage()
            if host:
                self._host[id(storage)] = storage
            else:
                self._host.pop(id(storage), None)

    def copies(self, tensor: torch.Tensor, *, to_host: bool) -> bool:
        # An operator that is handed host tensors takes them for the device's, and moving them there changes nothing.
        return self.on_host(tensor) != to_host and (to_host or not self._in_operator()) and is_pretended_call()


def _has_storage(tensor: torch.Tensor) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(tensor)
