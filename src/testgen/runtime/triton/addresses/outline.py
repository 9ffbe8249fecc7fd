"""What can be told of a kernel's addresses from its IR alone, once for all of its launches."""

import math
from functools import cached_property

from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.numbers import format_of
from testgen.runtime.triton.addresses.integers import Step, Wrap, step_for
from testgen.runtime.triton.emulator import blocks
from testgen.runtime.triton.emulator.ir import Operation, Value
from testgen.runtime.triton.emulator.pointer_uses import ATOMICS, STORES
from testgen.runtime.triton.emulator.writer import PURE

_ADVANCING = ("arith.addi", "arith.subi", "tt.addptr", "tt.advance")


class KernelOutline:
    def __init__(self, functions: list[Operation], entry: Operation) -> None:
        self.entry = entry
        self.functions = {op.text("sym_name"): op for op in functions}
        self._operations = [op for function in functions for op in function.walk()]
        self._steps: dict[Operation, Step | None] = {}
        self._advancing: dict[Operation, list[bool]] = {}
        self.length = len(self._operations)
        self.axes = {op.integer("axis") for op in self._operations if op.name == "tt.get_program_id"}

    def step(self, op: Operation) -> Step | None:
        if op not in self._steps:
            try:
                self._steps[op] = step_for(op)
            except KernelStop:  # it isn't emulated
                self._steps[op] = None
        return self._steps[op]

    @cached_property
    def shapes(self) -> frozenset[tuple[int, ...]]:
        """Of its blocks."""
        return frozenset(value.type.shape for op in self._operations for value in op.results)

    @cached_property
    def stores(self) -> dict[Operation, int]:
        """The bytes that each may write at once."""
        return {
            op: math.prod(op.operands[1].type.shape) * format_of(op.operands[1].type.element).size
            for op in self._operations
            if op.name in (*STORES, *ATOMICS)
        }

    @cached_property
    def _makers(self) -> dict[Value, Operation]:
        """A block's arguments count as made by the operation that holds it."""
        return {value: op for op in self._operations for value in _made_by(op)}

    def maker(self, value: Value) -> Operation:
        return self._makers[value]

    def advancing(self, loop: Operation) -> list[bool]:
        """For each value that a `for` or a `while` carries: whether every trip adds the same to it."""
        if loop not in self._advancing:
            body = loop.regions[-1][0]
            steady: set[Value] = set()
            inside = {value for op in loop.walk() for value in _made_by(op)}
            for op in body.operations:
                is_pure = op.name in PURE or op.name in (*blocks.ALIASES, "tt.get_program_id", "tt.get_num_programs")
                if is_pure and all(each in steady or each not in inside for each in op.operands):
                    steady.update(op.results)
            pairs = zip(_carried_into_body(loop), body.operations[-1].operands, strict=True)
            self._advancing[loop] = [self._advances(before, after, inside - steady) for before, after in pairs]
        return self._advancing[loop]

    def _advances(self, before: Value | None, after: Value, varying: set[Value]) -> bool:
        while after is not before:
            op = self._makers[after]
            moving = [each for each in op.operands if each in varying]
            if op.name not in _ADVANCING or len(moving) != 1:
                return False
            if op.name != "arith.addi" and moving[0] is not op.operands[0]:
                return False
            after = moving[0]
        return True

    def mend(self, wrap: Wrap) -> str:
        """The cast that keeps this operation from wrapping."""
        for value in self._origins(wrap.op):
            op = self._makers[value]
            place = f" at {op.location}" if op.location else ""
            if op.name == "arith.trunci":
                return f"Keep the value{place} in 64 bits: cast it `.to(tl.int64)`, and not to 32 bits."
            if op.name == "tt.get_program_id":
                return f"Widen the program id{place}: `tl.program_id({op.integer('axis')}).to(tl.int64)`."
            if op.name == "tt.load":
                return f"Widen the index that is loaded{place}: `tl.load(...).to(tl.int64)`."
            if op.name == "scf.for" and value is op.regions[0][0].arguments[0]:
                return f"Widen the counter of the loop{place} before it is used: `tl.cast(..., tl.int64)`."
            if op.name in ("scf.for", "scf.while"):
                return (
                    f"Make the integer that the loop{place} carries 64-bit before the loop: `tl.cast(..., tl.int64)`."
                )
        return "Widen one operand of this arithmetic, and not its result: `tl.cast(..., tl.int64)`."

    def _origins(self, start: Operation) -> list[Value]:
        """Its result, and the 32-bit values that it comes from, the nearest first."""
        found = start.results[:1] if start.name != "scf.for" else start.regions[0][0].arguments[:1]
        for value in found:
            found += [x for x in self._makers[value].operands if x.type.element == "i32" and x not in found]
        return found


def _carried_into_body(loop: Operation) -> list[Value | None]:
    """What the body calls each carried value. A `while` passes them through its test."""
    if loop.name == "scf.for":
        return list(loop.regions[0][0].arguments[1:])
    (test,), (body,) = loop.regions
    passed = dict(zip(test.operations[-1].operands[1:], body.arguments, strict=True))
    return [passed.get(each) for each in test.arguments]


def _made_by(op: Operation) -> list[Value]:
    return [*op.results, *(value for region in op.regions for block in region for value in block.arguments)]
