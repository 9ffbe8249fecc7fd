"""Finds plain loads and stores of different programs that meet at one element."""

from dataclasses import dataclass

import numpy as np

from testgen.runtime.machine.numbers import Array, Format

_SEVERAL = -1


@dataclass(frozen=True)
class Conflict:
    element: int  # in the buffer
    other: int  # the other program's serial number, or less than 1 when there were several
    both_write: bool


class Shadow:
    """Who has touched each element of one buffer in this launch. Programs count from 1."""

    def __init__(self, length: int) -> None:
        self._writer = np.zeros(length, np.int32)
        self._reader = np.zeros(length, np.int32)
        self._written = False

    def read(self, program: int, index: Array) -> Conflict | None:
        readers = self._reader[index]
        self._reader[index] = np.where((readers == 0) | (readers == program), program, _SEVERAL)
        if not self._written:
            return None
        writers = self._writer[index]
        return _first(index, writers, (writers != 0) & (writers != program), both_write=False)

    def write(self, program: int, index: Array, old: Array, new: Array, kind: Format) -> Conflict | None:
        writers, readers = self._writer[index], self._reader[index]
        self._writer[index] = program
        self._written = True
        if not (np.count_nonzero(writers) or np.count_nonzero(readers)):
            return None
        old, new = kind.decode(old), kind.decode(new)
        changed = (old != new) & ((old == old) | (new == new))
        # A write that changes nothing doesn't take the element over: a later, different one still conflicts.
        shared = (writers != 0) & (writers != program)
        self._writer[index[shared & ~changed]] = _SEVERAL
        return _first(index, writers, changed & shared, both_write=True) or _first(
            index, readers, changed & (readers != 0) & (readers != program), both_write=False
        )


def _first(index: Array, others: Array, clash: Array, *, both_write: bool) -> Conflict | None:
    if not np.count_nonzero(clash):
        return None
    lane = clash.argmax()
    return Conflict(int(index[lane]), int(others[lane]), both_write)
