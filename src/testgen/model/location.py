"""A place in a file."""

import os
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    path: str  # absolute
    line: int | None = None

    @classmethod
    def of(cls, path: str | os.PathLike[str], line: int | None = None) -> "Location":
        return cls(os.path.abspath(path), line)

    @property
    def shown(self) -> str:
        """As in `ops/op.py:31`: relative if it lies under the current folder, and else absolute, so that it opens."""
        return self._with_line(_from_here(self.path))

    def __str__(self) -> str:
        """As in `op.py:31`, for a sentence: that may be made on another host, and be kept in a test."""
        return self._with_line(os.path.basename(self.path))

    def _with_line(self, path: str) -> str:
        return path if self.line is None else f"{path}:{self.line}"


def _from_here(path: str) -> str:
    with suppress(OSError, ValueError):  # the current folder is gone, or this can't be a path
        here = os.path.join(os.getcwd(), "")
        for spelling in str, os.path.realpath:  # the current folder is known only without its links
            if (spelt := os.path.join(spelling(path), "")).startswith(here):
                return spelt[len(here) : -1] or os.curdir
    return path
