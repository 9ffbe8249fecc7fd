"""What a run asks of its device, besides its name."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Needs:
    module: str | None = None  # a name or a file, whose import makes the device known to torch
    folders: tuple[Path, ...] = ()  # where that module may lie if it isn't installed
    triton: bool = False  # the operator's source has Triton kernels
    slot: int = 0  # which of several devices to take, where the test names none
    full_size: bool = False  # an absent GPU claims all of an A100's multiprocessors, as a project's own tests expect
    emulates: bool = False  # even where the device is there
    may_fall_back: bool = False  # even on a required device
