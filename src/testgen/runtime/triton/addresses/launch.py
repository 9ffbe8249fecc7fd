"""A launch that isn't run. Its kernel is compiled only once something is asked that needs it."""

import ast
import bisect
import itertools
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

import torch

from testgen.model.findings import Code
from testgen.model.launch import Launch
from testgen.model.location import Location
from testgen.runtime.machine.faults import attached
from testgen.runtime.machine.size_faults import Confirmation, SizeFault
from testgen.runtime.stack import user_location
from testgen.runtime.triton.addresses.accesses import AccessChecker, PointerArgument
from testgen.runtime.triton.addresses.confirmation import confirm
from testgen.runtime.triton.addresses.follower import Follower
from testgen.runtime.triton.addresses.integers import Tracked
from testgen.runtime.triton.addresses.outline import KernelOutline
from testgen.runtime.triton.emulation import Emulator, leaves_of, values_of
from testgen.runtime.triton.emulator.translator import TranslatedKernel
from testgen.runtime.triton.hooks import frontend, unrolling
from testgen.runtime.triton.hooks.launches import Request
from testgen.runtime.watch.tensors import start_of, tensors_in

_TOO_MANY_LANES = re.compile(r"numel \((\d+)\) exceeds triton maximum tensor numel \((\d+)\)")
_SHARES = (0.83, 0.61, 0.47, 0.29)  # of the way through a grid
_outlines: WeakKeyDictionary[TranslatedKernel, KernelOutline] = WeakKeyDictionary()


def _unread_constants(function: Any) -> frozenset[str]:
    """Such as one that is only an autotuner's key. Its value would have the same kernel compiled again."""
    return _unread_in(function.src, tuple(param.name for param in function.params if param.is_constexpr))


@cache
def _unread_in(source: str, names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(names) - {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _ends(writes: Callable[[tuple[int, int, int]], bool], axis: int, length: int) -> list[int]:
    """The first and the last program along an axis; and where the grid is padded, the last that writes anything."""

    def is_idle(number: int) -> bool:
        x, y, z = (number if each == axis else 0 for each in range(3))
        return not writes((x, y, z))

    if is_idle(0) or not is_idle(length - 1):
        return sorted({0, length - 1})
    return sorted({0, bisect.bisect(range(length - 1), False, key=is_idle) - 1, length - 1})


class DryTritonLaunch:
    def __init__(self, emulator: Emulator, request: Request, arguments: dict[str, Any], record: Launch) -> None:
        unread = _unread_constants(request.function)
        self.record = replace(record, config={name: v for name, v in record.config.items() if name not in unread})
        self.function: object = request.function
        self.tensors = {name: list(tensors_in(value)) for name, value in arguments.items()}
        self._emulator, self._request, self._arguments = emulator, request, arguments
        x, y, z = (max(length, 0) for length in (*record.grid, 1, 1)[:3])
        self._grid = x, y, z

    @property
    def where(self) -> Location | None:
        return user_location(outside=frontend.LIBRARY)

    @cached_property
    def _compiled(self) -> tuple[frontend.Specialisation, TranslatedKernel]:
        unread = _unread_constants(self._request.function)
        named = {name: 1 if name in unread else value for name, value in self._arguments.items()}
        with unrolling.limited():
            return self._emulator.compile(replace(self._request, args=(), kwargs=self._request.kwargs | named))

    def compile(self) -> SizeFault | None:
        try:
            self._compiled  # noqa: B018
        except Exception as error:
            finding = attached(error)
            if finding is None or not (found := _TOO_MANY_LANES.search(finding.complaint.text)):
                raise
            deed = f"a block has {found[1]} elements, and Triton compiles none with more than {found[2]}"
            return SizeFault(
                Code.BLOCK_TOO_LARGE, self.record.kernel, finding.where, deed, int(found[1]) / int(found[2])
            )
        return None

    @property
    def _outline(self) -> KernelOutline:
        kernel = self._compiled[1]
        if kernel not in _outlines:
            _outlines[kernel] = KernelOutline(kernel.functions, kernel.entry)
        return _outlines[kernel]

    @property
    def block_shapes(self) -> frozenset[tuple[int, ...]]:
        return self._outline.shapes

    @property
    def length(self) -> int:
        return self._outline.length

    @cached_property
    def _leaves(self) -> list[tuple[str, Any]]:
        return leaves_of(self._compiled[0], self._arguments)

    @cached_property
    def _written(self) -> frozenset[int]:
        uses = self._compiled[1].uses
        return uses.stored | uses.updated

    @property
    def written(self) -> frozenset[str]:
        return frozenset(self._leaves[position][0].partition("[")[0] for position in self._written)

    @cached_property
    def _bound(self) -> tuple[list[object], dict[int, PointerArgument]]:
        """The kernel's arguments; and those that are tensors, by their pointers' numbers."""
        tensors: dict[int, torch.Tensor] = {
            position: tensor for position, (_, value) in enumerate(self._leaves) for tensor in tensors_in(value)
        }
        written = {start_of(tensor) for position, tensor in tensors.items() if position in self._written}
        given = {}
        for number, (position, tensor) in enumerate(tensors.items(), 1):
            start, name = start_of(tensor), self._leaves[position][0]
            end = start + tensor.untyped_storage().nbytes()
            given[number] = PointerArgument(name, tensor, start, end, start in written)
        return values_of(self._leaves, self._compiled[1], list(tensors)), given

    @cached_property
    def _followed(self) -> tuple[AccessChecker, Follower]:
        """The programs at the corners of the grid."""
        values, given = self._bound
        checker = AccessChecker(self.record.kernel, self._grid, self._outline, given)
        follower = Follower(self._outline, checker, self._grid, [Tracked(value) for value in values])
        if not all(self._grid):
            return checker, follower
        writes = cache(follower.follow)
        ends = [_ends(writes, axis, n) if axis in self._outline.axes else [0] for axis, n in enumerate(self._grid)]
        for x, y, z in itertools.product(*ends):
            writes((x, y, z))
        if checker.absorbed:  # it may have come round to positive again, and an earlier program's not
            program, excess = checker.absorbed
            for share in min(1.5 / excess, 1), *_SHARES:
                x, y, z = (int(number * share) for number in program)
                follower.follow((x, y, z))
        return checker, follower

    def follow(self) -> list[SizeFault]:
        return [fault for fault, _ in self._followed[0].faults.values()]

    @property
    def unfollowed(self) -> set[Location | None]:
        checker, follower = self._followed
        return checker.unknown | {op.location for op in follower.unfinished}

    @property
    def capacity(self) -> float:
        repeats = self._followed[1].repeats
        most = max(repeats.values(), default=math.inf)  # for a store that no followed program makes
        return math.prod(self._grid) * sum(size * repeats.get(op, most) for op, size in self._outline.stores.items())

    def confirm(self, fault: SizeFault) -> Confirmation:
        checker, follower = self._followed
        plain = [op for op, is_plain in follower.plain_loops.items() if is_plain]
        return confirm(self._compiled[1], self._grid, *self._bound, checker.faults[fault.site][1], plain)
