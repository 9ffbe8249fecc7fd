"""Turns a kernel's IR into a Python function with one line for each operation."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from testgen.model.findings import Code
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.numbers import Array, Function, unsigned
from testgen.runtime.triton.emulator import blocks, descriptors, effects, elementwise, ptx, reductions
from testgen.runtime.triton.emulator.ir import Block, Operation, Value
from testgen.runtime.triton.emulator.readings import Readings

PURE = {**elementwise.RULES, **blocks.RULES, **descriptors.PURE, "tt.elementwise_inline_asm": ptx.rule}
_INFIX: dict[object, str] = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.and_: "&"}
# Launches run one after another, and no GPU checks a hint.
NO_EFFECT = ("llvm.intr.assume", "grid_dependency_wait", "grid_dependency_launch_dependents")
_KNOWN_AS = {"tt.atomic_poll": "tl.atomic_poll"}


def polls(op: Operation) -> bool:
    return op.name == "scf.while" and any(effects.synchronises(x) or x.name == "tt.call" for x in op.walk())


def waits(operations: list[Operation]) -> bool:
    return any(map(effects.synchronises, operations)) and any(map(polls, operations))


def _count(op: Operation) -> Function:
    def count(start: Array, stop: Array, step: Array) -> Iterable[Array]:
        dtype = start.dtype
        if "unsignedCmp" in op.attributes:
            start, stop, step = map(unsigned, (start, stop, step))
        if start >= stop:  # a step that is negative only at run time doesn't reverse the test
            return ()
        if step <= 0:
            raise KernelStop(Code.KERNEL_ERROR, f"a loop from {start} to {stop} has the step {step}", op.location)
        counters = map(start.dtype.type, range(int(start), int(stop), int(step)))
        return counters if start.dtype == dtype else (counter.view(dtype) for counter in counters)

    return count


def _unavailable(op: Operation, stop: KernelStop) -> Function:
    def refuse(*operands: Array) -> None:
        raise KernelStop(stop.code, str(stop), op.location)

    return refuse


def _wait(op: Operation) -> Iterator[None]:
    try:
        yield
    except KernelStop as stop:
        stop.location = op.location
        raise


class PythonWriter:
    """Writes `bind`, which computes what all programs of a launch share and returns the function for one program."""

    def __init__(self, functions: list[Operation], readings: Readings, *, may_wait: bool) -> None:
        self._readings = readings
        self._functions = {op.text("sym_name"): op for op in functions}
        self._waits = may_wait  # every function is a generator, which yields to let other programs run
        self._globals: dict[str, Any] = {}
        self._names: dict[object, str] = {}
        self._uniform: set[str] = set()  # the same in every program
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._depth = 1
        self._in_region = False

    def kernel(self, entry: Operation) -> Callable[..., Any]:
        parameters = entry.regions[0][0].arguments
        self._uniform.update(map(self._name, parameters))
        for function in self._functions.values():
            self._function(self._name(function), function.regions[0], takes_arguments=function is not entry)
        return self._compiled(parameters, self._name(entry))

    def _compiled(self, parameters: Sequence[Value], program: str) -> Callable[..., Any]:
        header = f"def bind(machine, {self._list(parameters)}):"
        source = "\n".join([header, *self._prologue, *self._lines, f" return {program}"])
        exec(compile(source, "<emulated kernel>", "exec"), self._globals)
        bind: Callable[..., Any] = self._globals["bind"]
        return bind

    def _name(self, thing: object) -> str:
        return self._names.setdefault(thing, f"v{len(self._names)}")

    def _list(self, values: Sequence[Value]) -> str:
        return "".join(f"{self._name(value)}, " for value in values)

    def _global(self, thing: object) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = thing
        return name

    def _emit(self, line: str) -> None:
        self._lines.append(" " * self._depth + line)

    def _assign(self, targets: Sequence[Value], values: Sequence[Value]) -> None:
        self._emit(f"{self._list(targets)} = {self._list(values)}" if targets else "pass")

    @contextmanager
    def _suite(self, header: str) -> Iterator[None]:
        self._emit(header)
        self._depth += 1
        yield
        self._depth -= 1

    def _function(self, name: str, region: list[Block], *, takes_arguments: bool = True) -> None:
        with self._suite(f"def {name}({self._list(region[0].arguments) if takes_arguments else ''}):"):
            if self._waits and not self._in_region:
                self._emit("yield from ()")
            if len(region) == 1:
                self._emit(f"return {self._list(self._body(region[0]))}")
                return
            self._emit("block = 0")
            with self._suite("while True:"):
                for number, block in enumerate(region):
                    with self._suite(f"if block == {number}:"):
                        self._branch(block, region)

    def _branch(self, block: Block, region: list[Block]) -> None:
        operands = self._body(block)
        end = block.operations[-1]

        def jump(label: str, values: list[Value]) -> None:
            number = [each.label for each in region].index(label)
            self._assign(region[number].arguments, values)
            self._emit(f"block = {number}")

        if end.name == "cf.cond_br":
            split = 1 + end.integers("operandSegmentSizes")[1]
            with self._suite(f"if {self._name(operands[0])}:"):
                jump(end.successors[0], operands[1:split])
            with self._suite("else:"):
                jump(end.successors[1], operands[split:])
        elif end.successors:
            (label,) = end.successors
            jump(label, operands)
        else:
            self._emit(f"return {self._list(operands)}")

    def _body(self, block: Block) -> list[Value]:
        """Write all but the block's terminator, and return that one's operands."""
        writers = {"scf.for": self._for, "scf.while": self._while, "scf.if": self._if, "tt.call": self._call}
        for op in block.operations[:-1]:
            self._read(op)
            try:
                writers.get(op.name, self._operation)(op)
            except KernelStop as stop:
                self._refuse(op, stop)
        self._read(block.operations[-1])
        return block.operations[-1].operands

    def _read(self, op: Operation) -> None:
        if reading := self._readings.before.get(op):
            self._emit(f"if machine.marks: {self._global(reading.gauge)}(machine.marks, {self._list(reading.values)})")

    def _refuse(self, op: Operation, stop: KernelStop) -> None:
        """It only matters if a program gets here."""
        self._emit(f"{self._global(_unavailable(op, stop))}()")

    def _counter(self, op: Operation) -> Function:
        return _count(op)

    def _for(self, op: Operation) -> None:
        counter, *carried = op.regions[0][0].arguments
        bounds = self._list(op.operands[:3])
        self._assign(carried, op.operands[3:])
        with self._suite(f"for {self._name(counter)} in {self._global(self._counter(op))}({bounds}):"):
            self._assign(carried, self._body(op.regions[0][0]))
        self._assign(op.results, carried)

    def _while(self, op: Operation) -> None:
        (test,), (body,) = op.regions
        self._assign(test.arguments, op.operands)
        with self._suite("while True:"):
            self._emit(f"{self._name(op)} = machine.memory.writes")
            condition, *forwarded = self._body(test)
            self._emit(f"if not {self._name(condition)}: break")
            self._assign(body.arguments, forwarded)
            self._assign(test.arguments, self._body(body))
            if self._waits and polls(op) and not self._in_region:
                self._emit(
                    f"if {self._name(op)} == machine.memory.writes: yield from {self._global(lambda: _wait(op))}()"
                )
        self._assign(op.results, forwarded)

    def _if(self, op: Operation) -> None:
        for header, region in zip((f"if {self._name(op.operands[0])}:", "else:"), op.regions, strict=True):
            if region:
                with self._suite(header):
                    self._assign(op.results, self._body(region[0]))

    def _call(self, op: Operation) -> None:
        call = f"{self._name(self._functions[op.text('callee')])}({self._list(op.operands)})"
        if self._waits:
            if self._in_region:
                raise KernelStop(Code.NOT_EMULATED, "a branching combine function in a waiting kernel is not emulated")
            call = f"yield from {call}"
        self._emit(f"{self._list(op.results)} = {call}" if op.results else call)

    def _operation(self, op: Operation) -> None:
        operands = self._list(op.operands)
        targets = ", ".join(map(self._name, op.results)) + " = " if op.results else ""
        if op.name in blocks.ALIASES:
            self._pure(op, targets + self._name(op.operands[0]))
        elif op.name in PURE:
            function = PURE[op.name](op)
            if function in _INFIX:
                self._pure(op, targets + f" {_INFIX[function]} ".join(map(self._name, op.operands)))
            else:
                self._pure(op, f"{targets}{self._global(function)}({operands})")
            if blocks.uses_tf32(op):
                self._emit("machine.tf32 = True")
        elif op.name in reductions.RULES:
            self._with_region(op)
        elif op.name == "tt.get_program_id":
            self._emit(f"{targets}machine.program_id[{op.integer('axis')}]")
        elif op.name == "tt.get_num_programs":
            self._pure(op, f"{targets}{self._global(np.int32)}(machine.state.grid[{op.integer('axis')}])")
        elif op.name in effects.RULES and not descriptors.is_block_access(op):
            self._emit(f"{targets}{self._global(effects.RULES[op.name](op))}(machine, {operands})")
        elif op.name in descriptors.EFFECTS:
            self._emit(f"{targets}{self._global(descriptors.EFFECTS[op.name](op))}(machine, {operands})")
        elif op.name.endswith("barrier"):
            self._emit("machine.barrier()")
        elif not op.name.endswith(NO_EFFECT):
            raise KernelStop(Code.NOT_EMULATED, f"{_KNOWN_AS.get(op.name, f'the operation {op.name}')} is not emulated")

    def _pure(self, op: Operation, line: str) -> None:
        if all(self._name(value) in self._uniform for value in op.operands):
            self._uniform.update(map(self._name, op.results))
            self._prologue.append(" " + line)
        else:
            self._emit(line)

    def _with_region(self, op: Operation) -> None:
        outer = self._in_region
        self._in_region = True
        self._function(self._name(op), op.regions[0])
        self._in_region = outer
        apply = self._global(reductions.RULES[op.name](op))
        self._emit(f"{self._list(op.results)} = {apply}({self._name(op)}, {self._list(op.operands)})")
