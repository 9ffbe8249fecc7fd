"""Turns a kernel's IR into what the machine runs."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from testgen.runtime.machine.machine import Program
from testgen.runtime.triton.emulator.groups.writer import GroupWriter
from testgen.runtime.triton.emulator.ir import Operation
from testgen.runtime.triton.emulator.pointer_uses import pointer_uses
from testgen.runtime.triton.emulator.readings import Readings
from testgen.runtime.triton.emulator.statements import SourceStatement
from testgen.runtime.triton.emulator.writer import PythonWriter, waits

_LANES_IN_A_GROUP = 1 << 17  # of its largest block: enough to hide Python's cost, and few enough to stay in the cache
_MOST_IN_A_GROUP = 1 << 12


class TranslatedKernel:
    """Each form is written when it is first needed. Both take the machine and the arguments."""

    def __init__(self, module: Operation, statements: Sequence[SourceStatement]) -> None:
        operations = list(module.walk())
        self.functions = [op for op in operations if op.name == "tt.func"]
        self.entry = next(op for op in self.functions if '"private"' not in op.attributes)
        self._waits = waits(operations)
        self.readings = Readings(self.functions, statements)
        parameters = self.entry.regions[0][0].arguments
        self.parameters = tuple(value.type for value in parameters)
        self.uses = pointer_uses(parameters, operations)
        self.casts_pointers = any(op.name in ("tt.bitcast", "tt.int_to_ptr") and op.type.pointee for op in operations)
        self.lanes = max((math.prod(value.type.shape) for op in operations for value in op.results), default=1)
        self.group_size = min(max(_LANES_IN_A_GROUP // self.lanes, 1), _MOST_IN_A_GROUP)

    @cached_property
    def bind(self) -> Callable[..., Program]:
        with np.errstate(all="ignore"):
            return PythonWriter(self.functions, self.readings, may_wait=self._waits).kernel(self.entry)

    @cached_property
    def bind_group(self) -> Callable[..., Any]:
        with np.errstate(all="ignore"):
            return GroupWriter(self.functions, self.readings, may_wait=self._waits).kernel(self.entry)
