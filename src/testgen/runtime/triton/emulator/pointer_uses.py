"""Which of a kernel's parameters its accesses may go through. Too many only costs time."""

from dataclasses import dataclass

from testgen.runtime.triton.emulator.ir import Operation, Value

_LOADS = ("tt.load", "tt.atomic_load", "tt.descriptor_load", "tt.descriptor_gather")
STORES = ("tt.store", "tt.descriptor_store", "tt.descriptor_scatter")
ATOMICS = ("tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_store", "tt.descriptor_reduce")


@dataclass(frozen=True)
class PointerUses:
    """Each holds the parameters' positions."""

    loaded: frozenset[int]
    stored: frozenset[int]  # by a plain store
    updated: frozenset[int]  # by an atomic


def pointer_uses(parameters: list[Value], operations: list[Operation]) -> PointerUses:
    sources = _sources(operations)

    def used_by(names: tuple[str, ...]) -> frozenset[int]:
        origins = _origins([op.operands[0] for op in operations if op.name in names], sources)
        return frozenset(i for i, value in enumerate(parameters) if value in origins)

    return PointerUses(used_by(_LOADS), used_by(STORES), used_by(ATOMICS))


def _sources(operations: list[Operation]) -> dict[Value, list[Value]]:
    sources: dict[Value, list[Value]] = {}
    passed = [x for op in operations if op.successors or op.name in ("tt.call", "tt.return") for x in op.operands]
    for op in operations:
        inner = [block for region in op.regions for block in region]
        given = op.operands + [x for block in inner for x in block.operations[-1].operands]
        made = op.results + [x for block in inner for x in block.arguments]
        for i, value in enumerate(made):
            if op.name == "scf.for":  # its results, its counter, then its carried values
                slot = i % (len(op.results) + 1)
                sources[value] = given[3 + slot :: len(op.results)] if slot < len(op.results) else []
            else:
                sources[value] = passed if op.name in ("tt.func", "tt.call") else given
    return sources


def _origins(pending: list[Value], sources: dict[Value, list[Value]]) -> set[Value]:
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()).type.pointee and value not in found:
            found.add(value)
            pending += sources[value]
    return found
