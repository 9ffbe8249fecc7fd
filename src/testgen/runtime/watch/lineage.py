"""Follows a call's tensors through torch and through its launches, and disturbs what the kernels store."""

import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from testgen.model.provenance import ComputeStep
from testgen.runtime import trees
from testgen.runtime.backend import Variation
from testgen.runtime.stack import user_location
from testgen.runtime.watch.allocations import FACTORIES
from testgen.runtime.watch.interception import TorchFunction
from testgen.runtime.watch.tensors import is_addressable, start_of

_MANY = 256  # elements
_LEAST_SHARE = 1 / 64
_MOVES = {"to", "cpu", "cuda", "npu", "type", "type_as", "copy_", "clone", "contiguous", "pin_memory", "pad"}
_MOVES |= {"float", "double", "half", "bfloat16", "int", "long", "bool", "reshape", "reshape_as", "flatten", "ravel"}
_MOVES |= {"__setitem__", "zero_", "fill_", "requires_grad_", "squeeze_", "unsqueeze_", "resize_", "resize_as_"}
_FROM_PYTHON = {"tensor", "as_tensor", "asarray", "new_tensor"}
_TO_PYTHON = {"numpy", "tolist", "item", "__array__", "__float__", "__int__"}
_IN_PLACE = {f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "and", "or", "xor")}


@dataclass(frozen=True)
class Descent:
    """What has gone into some memory."""

    steps: tuple[ComputeStep, ...] = ()
    has_kernel: bool = False

    def __or__(self, other: "Descent") -> "Descent":
        return Descent(tuple(dict.fromkeys([*self.steps, *other.steps])), self.has_kernel or other.has_kernel)


class Lineage:
    """A launch that only copies isn't disturbed, so a result that no other launch moves is torch's."""

    def __init__(self, inputs: Iterable[torch.Tensor], variation: Variation, *, is_emulated: bool) -> None:
        self._variation, self._is_emulated = variation, is_emulated
        self._known: weakref.WeakKeyDictionary[torch.UntypedStorage, Descent] = weakref.WeakKeyDictionary()
        self._in_python = Descent()  # of all that has gone into numpy, lists and numbers
        self.copiers: set[int] = set()  # the launches that only copied, by their numbers
        self.is_whole = True  # all that the kernels stored has been disturbed
        self._launches = 0
        with torch._C.DisableTorchFunction():
            self._rng = torch.Generator().manual_seed(variation.disturbance)
            for tensor in _plain(inputs):
                self._known[tensor.untyped_storage()] = Descent()

    def descent(self, tensor: torch.Tensor) -> Descent | None:
        """None for memory that nothing was seen to make, such as a weight's."""
        if not any(True for _ in _plain([tensor])):
            return None
        storage = tensor.untyped_storage()
        # No function mode sees `from_numpy`, but its tensors don't own their memory.
        return self._known.get(storage) or (None if storage.resizable() else self._in_python)

    def descent_of_all(self, tensors: Iterable[torch.Tensor]) -> Descent | None:
        """None where they were made out of sight."""
        with torch._C.DisableTorchFunction():
            tensors = list(tensors)
            joined = self._joined(tensors)
            return None if joined == Descent() and None in map(self.descent, tensors) else joined

    def _joined(self, tensors: Iterable[torch.Tensor]) -> Descent:
        found = Descent()
        for tensor in tensors:
            found |= self.descent(tensor) or Descent()
        return found

    def see(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        name = getattr(func, "__name__", "").partition(".")[0]
        operands = list(_plain([*args, *kwargs.values()]))
        if name in _TO_PYTHON:
            is_bulk = any(tensor.numel() > 1 and tensor.is_floating_point() for tensor in operands)
            self._in_python |= self._joined(operands) | Descent(_step(name) if is_bulk else ())
            return
        writes = name in ("__setitem__", *_IN_PLACE) or (name.endswith("_") and not name.endswith("__"))
        writes |= kwargs.get("out") is not None or kwargs.get("inplace") is True
        for tensor in operands[:1] if name == "__setitem__" else _plain([result]):
            storage = tensor.untyped_storage()
            if func in FACTORIES:
                self._known[storage] = Descent()
            elif name in _FROM_PYTHON and not operands:
                self._known[storage] = self._in_python
            elif writes or not (storage in self._known or any(storage is t.untyped_storage() for t in operands)):
                self._known[storage] = self._joined(operands) | Descent(() if name in _MOVES else _step(name))

    def launching(self, tensors: Iterable[torch.Tensor]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each of a launch's tensors with its values, for `launched`."""
        with torch._C.DisableTorchFunction(), torch.no_grad():
            given = [tensor.detach() for tensor in _plain(tensors) if tensor.numel()]
            for tensor in given if self._variation.scrambles else ():
                is_ours = self.descent(tensor) is not None  # a weight or a global outlives the call
                if is_ours and tensor.is_floating_point() and _is_writable(tensor):
                    tensor.data.copy_(self._noise(tensor) * (2 * self._noise(tensor)).clamp(max=6).exp())
            return [(tensor, tensor.clone()) for tensor in given]

    def launched(self, before: Sequence[tuple[torch.Tensor, torch.Tensor]], stored_to: Collection[int] | None) -> None:
        """`stored_to` are the storages' addresses. On a real device only a change shows a store."""
        self._launches += 1
        with torch._C.DisableTorchFunction(), torch.no_grad():
            if stored_to is None:
                stored_to = {start_of(now) for now, then in before if not trees.same_bits(now, then)}
                self.is_whole &= bool(stored_to)
            self.is_whole &= {start_of(now) for now, _ in before}.issuperset(stored_to)
            written = [now for now, _ in before if start_of(now) in stored_to]
            only_copies = bool(written) and all(self._is_copied(now, before) for now in written)
            only_copies &= self._launches not in self._variation.working
            if only_copies:
                self.copiers.add(self._launches)
            else:
                for now in written:
                    self._disturb(now)
            self.note_stores([now for now, _ in before], written, computes=not only_copies)

    def note_stores(
        self, given: Sequence[torch.Tensor], written: Sequence[torch.Tensor], *, computes: bool = True
    ) -> None:
        descent = self._joined(given) | Descent(has_kernel=computes)
        for tensor in _plain(written):
            self._known[tensor.untyped_storage()] = descent

    def _is_copied(self, stored: torch.Tensor, before: Sequence[tuple[torch.Tensor, torch.Tensor]]) -> bool:
        """To leave nearly all of a tensor as it was counts too, if torch had computed it."""
        for now, then in before:
            descent = self.descent(now)
            is_computed = bool(descent and descent.steps and not descent.has_kernel)
            if descent is not None and (is_computed or now is not stored) and _is_copy(stored, then):
                return True
        return False

    def _disturb(self, tensor: torch.Tensor) -> None:
        """By finite amounts, or adding `0 * stored` to torch's result would pass for using it."""
        if not _is_writable(tensor) or not (tensor.is_floating_point() or self._is_emulated) or tensor.is_complex():
            self.is_whole = False  # a real device wouldn't survive a bad index
            return
        if tensor.is_floating_point():
            values = tensor.cpu().double().nan_to_num(0, 0, 0)
            other = (values.abs().max().clamp(1, 64) * self._noise(tensor) - values / 2).to(tensor)
        else:
            other = ~tensor if tensor.dtype is torch.bool else (tensor.long() ^ 1).to(tensor.dtype)
        tensor.data.copy_(other)

    def _noise(self, tensor: torch.Tensor) -> torch.Tensor:
        return torch.randn(tensor.shape, generator=self._rng, dtype=torch.float64, device="cpu")


def _step(name: str) -> tuple[ComputeStep, ...]:
    return (ComputeStep(name.strip("_") if name.startswith("__") else name, user_location()),)


def _is_writable(tensor: torch.Tensor) -> bool:
    return all(stride or size == 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def _is_copy(stored: torch.Tensor, source: torch.Tensor) -> bool:
    if stored.numel() != source.numel() or stored.is_complex() or source.is_complex():
        return False
    ours, theirs = (each.double().nan_to_num().flatten() for each in (stored, source.to(stored.dtype)))
    return not is_material(int((ours != theirs).sum()), len(ours))


def is_material(count: int, total: int) -> bool:
    """Whether so many of a tensor's elements are more than a token."""
    return count > 0 and (total < _MANY or count >= _LEAST_SHARE * total)


def _plain(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        for item in value if isinstance(value, tuple | list) else (value,):
            if (
                isinstance(item, torch.Tensor)
                and (item.is_meta or is_addressable(item))
                and torch._C._has_storage(item)
            ):
                yield item
