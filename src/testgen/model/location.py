"""A place in a file."""

import os
from dataclasses import dataclass, field

from testgen.model.serial import INTERNAL


@dataclass(frozen=True)
class Location:
    path: str  # absolute
    line: int | None = None
    label: str = field(default="", metadata=INTERNAL)  # what a person is shown of the path

    @classmethod
    def of(cls, path: str | os.PathLike[str], line: int | None = None) -> "Location":
        """Shown by the file's name alone, as in `op.py:31`."""
        return cls(os.path.abspath(path), line, os.path.basename(path))

    @classmethod
    def as_given(cls, path: str | os.PathLike[str], line: int | None = None) -> "Location":
        """Shown as the user typed it, for a complaint about the file itself."""
        return cls(os.path.abspath(path), line, os.fspath(path))

    def __str__(self) -> str:
        label = self.label or os.path.basename(self.path)
        return label if self.line is None else f"{label}:{self.line}"
