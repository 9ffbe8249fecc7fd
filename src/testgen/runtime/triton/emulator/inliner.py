"""Inlines calls where MLIR's passes can't, so that reductions stay fast and findings name the kernel's line."""

from dataclasses import replace

from testgen.model.location import Location
from testgen.runtime.triton.emulator.ir import Block, Operation, Value


def inline(module: Operation) -> Operation:
    """A function that branches to several returns stays a call."""
    (top,) = module.regions[0]
    functions = {op.text("sym_name"): op for op in top.operations if op.name == "tt.func"}
    if not any(op.name == "tt.call" for op in module.walk()):
        return module
    inliner = _Inliner(functions)
    kept = [inliner.copy(op, {}, None) for op in functions.values() if not inliner.is_inlined(op)]
    module = replace(module, regions=[[Block(operations=kept)]])
    for op in module.walk():
        for value in op.operands:
            value.used = True
    return module


class _Inliner:
    def __init__(self, functions: dict[str, Operation]) -> None:
        self._functions = functions

    def is_inlined(self, function: Operation) -> bool:
        return '"private"' in function.attributes and function.regions[0][0].operations[-1].name == "tt.return"

    def copy(self, op: Operation, values: dict[Value, Value], caller: Location | None) -> Operation:
        location = op.location or caller
        regions = [[self._block(block, values, caller) for block in region] for region in op.regions]
        operands, results = (_renamed(group, values) for group in (op.operands, op.results))
        return replace(op, operands=operands, results=results, regions=regions, location=location)

    def _block(self, block: Block, values: dict[Value, Value], caller: Location | None) -> Block:
        return Block(block.label, _renamed(block.arguments, values), self._body(block.operations, values, caller))

    def _body(
        self, operations: list[Operation], values: dict[Value, Value], caller: Location | None
    ) -> list[Operation]:
        copies = []
        for op in operations:
            callee = self._functions[op.text("callee")] if op.name == "tt.call" else None
            if callee is None or not self.is_inlined(callee):
                copies.append(self.copy(op, values, caller))
                continue
            entry = callee.regions[0][0]
            inner = dict(zip(entry.arguments, _renamed(op.operands, values), strict=True))
            *body, end = self._body(entry.operations, inner, op.location or caller)
            copies += body
            values.update(zip(op.results, end.operands, strict=True))
        return copies


def _renamed(originals: list[Value], values: dict[Value, Value]) -> list[Value]:
    return [values.setdefault(value, Value(value.type)) for value in originals]
