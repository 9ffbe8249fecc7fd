"""What a kernel language offers in place of a launch, when a call is made without memory."""

from typing import Protocol

import torch

from testgen.model.launch import Launch
from testgen.model.location import Location
from testgen.runtime.machine.size_faults import Confirmation, SizeFault


class DryLaunch(Protocol):
    record: Launch
    function: object  # the same for every launch of one kernel
    tensors: dict[str, list[torch.Tensor]]  # by the kernel's parameter

    @property
    def where(self) -> Location | None:
        """The line that launches it."""

    def compile(self) -> SizeFault | None:
        """Any other error of the compiler's is raised. The rest can be asked only of a kernel that compiles."""

    @property
    def block_shapes(self) -> frozenset[tuple[int, ...]]: ...

    @property
    def length(self) -> int:
        """Its operations, which the time to compile it follows."""

    @property
    def written(self) -> frozenset[str]:
        """The parameters that it may store through."""

    def follow(self) -> list[SizeFault]: ...

    @property
    def unfollowed(self) -> set[Location | None]:
        """The accesses and loops that depend on values which aren't there."""

    @property
    def capacity(self) -> float:
        """The most bytes that all of its programs together can write."""

    def confirm(self, fault: SizeFault) -> Confirmation:
        """For one that `follow` gave."""
