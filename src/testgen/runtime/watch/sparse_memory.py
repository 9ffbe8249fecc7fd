"""Tensors of any size that take no memory until they are touched, and what is known of their values.

They are ordinary CPU tensors on reserved addresses, so views, autograd and the emulator need know nothing of them.
"""

import mmap
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import torch

from testgen.model.location import Location
from testgen.runtime.machine.numbers import Array
from testgen.runtime.stack import user_location
from testgen.runtime.watch.tensors import buffer_of

_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13 on


class Obstacle(Enum):
    MEMORY = auto()
    VALUES = auto()  # the wrapper looks at values that aren't there
    NARROW_INDICES = auto()  # an index doesn't fit its tensor's dtype
    LENGTH = auto()  # the wrapper's work, or the compiler's, grows with the size
    ERROR = auto()


class Obstructed(BaseException):
    """A call without memory can't go on. No Exception, so that no fallback of the operator's catches it."""

    def __init__(self, obstacle: Obstacle, excess: float = 0.0) -> None:
        self.obstacle, self.excess = obstacle, excess
        self.where: Location | None = user_location()
        _raised.append(self)


_raised: list[Obstructed] = []


@contextmanager
def ending_at_obstacle() -> Iterator[None]:
    """A bare `except` does catch it, and what the operator does next says nothing about a real call."""
    _raised.clear()
    try:
        yield
    finally:
        if _raised:
            first = _raised[0]
            _raised.clear()
            raise first


@dataclass(frozen=True)
class Progression:
    """Element `i` of the storage is `start + i * step`."""

    start: int
    step: int
    size: int  # of an element, in bytes

    def at(self, index: Array) -> Array:
        return self.start + index * self.step


# None where nothing is known. A storage that isn't listed holds its values.
_contents: weakref.WeakKeyDictionary[torch.UntypedStorage, Progression | None] = weakref.WeakKeyDictionary()


def holds_values(tensor: torch.Tensor) -> bool:
    return tensor.untyped_storage() not in _contents


def progression_of(tensor: torch.Tensor) -> Progression | None:
    found = _contents.get(tensor.untyped_storage())
    return found if found and found.size == tensor.element_size() else None


def describe(tensor: torch.Tensor, contents: Progression | None) -> None:
    """For all of its storage."""
    _contents[tensor.untyped_storage()] = contents


def write_out(tensor: torch.Tensor, progression: Progression) -> None:
    """Put a small view's values into its memory."""
    index: Array = np.int64(tensor.storage_offset())
    for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
        index = np.add.outer(index, np.arange(length) * stride)
    buffer_of(tensor.untyped_storage()).typed(np.dtype(f"i{progression.size}"))[index] = progression.at(index)


def integers_at(tensor: torch.Tensor, index: Array, dtype: np.dtype[np.generic]) -> Array | None:
    """Elements of its storage, if they are known."""
    if holds_values(tensor):
        return buffer_of(tensor.untyped_storage()).typed(dtype)[index]
    progression = progression_of(tensor)
    return progression.at(index).astype(dtype) if progression and progression.size == dtype.itemsize else None


class SparseMemory:
    """Counts what a device would need."""

    def __init__(self, limit: float) -> None:
        self.peak = 0  # bytes
        self.largest = 0  # elements in one tensor
        # What `torch.empty` made and no operator of torch's has written since, with the bytes that kernels may have.
        self.blanks: weakref.WeakKeyDictionary[torch.UntypedStorage, float] = weakref.WeakKeyDictionary()
        self._limit = limit
        self._live = 0
        self._round = 0

    def restart(self, held: int) -> None:
        """Count anew, from these many bytes."""
        self._round += 1
        self._live = self.peak = held
        self.largest = 0

    def lower(self, limit: float) -> None:
        """Another limit, for which what has been freed no longer counts."""
        self._limit, self.peak = limit, self._live
        if self._live > limit:
            raise Obstructed(Obstacle.MEMORY, self._live / limit)

    def like(self, model: torch.Tensor) -> torch.Tensor:
        """With the shape, the strides and the dtype of a meta tensor, and no known values."""
        size = model.untyped_storage().nbytes()
        if self._live + size > self._limit:
            raise Obstructed(Obstacle.MEMORY, (self._live + size) / self._limit)
        if not size:
            return torch.empty_strided(model.shape, model.stride(), dtype=model.dtype)
        try:
            pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
        except OSError:  # this system doesn't overcommit
            raise Obstructed(Obstacle.MEMORY) from None
        if hasattr(mmap, "MADV_NOHUGEPAGE"):
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        self._count(self._round, size)
        self.largest = max(self.largest, model.numel())
        weakref.finalize(pages, self._count, self._round, -size)
        storage = torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()
        tensor = torch.empty(0, dtype=model.dtype).set_(storage, model.storage_offset(), model.shape, model.stride())
        describe(tensor, None)
        return tensor

    def _count(self, since: int, size: int) -> None:
        if since == self._round:
            self._live += size
            self.peak = max(self.peak, self._live)
