"""Writes that many lanes may make to one element: atomics and reducers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from tvm import tirx

from testgen.runtime.machine.accesses import AccessSite
from testgen.runtime.machine.numbers import Array, Format, full
from testgen.runtime.tilelang.emulator import maths
from testgen.runtime.tilelang.emulator.buffers import DeclaredBuffer
from testgen.runtime.tilelang.emulator.dtypes import converter, unsupported
from testgen.runtime.tilelang.emulator.expressions import Expressions, Node, call_name
from testgen.runtime.tilelang.emulator.frame import Compute, Frame, Step, both
from testgen.runtime.tilelang.emulator.nibbles import FLOAT4
from testgen.runtime.tilelang.emulator.sequences import InOrder
from testgen.runtime.tilelang.emulator.tile import Tile
from testgen.runtime.tilelang.emulator.tile_operations import common_shape

_ATOMICS = {"add": "sum", "max": "max", "min": "min", "or": "bitor"}


def _combine_at(memory: Array, offsets: Array, values: Array, operation: str, kind: Format, *, keep: bool) -> Array:
    """Update one lane after another. With `keep`, return what each of them found."""
    combine = maths.combiner(operation, kind)
    if isinstance(combine, np.ufunc) and not keep:
        combine.at(memory, offsets, values)
        return values
    found = np.empty_like(values)
    waiting = np.arange(len(offsets))
    while len(waiting):
        firsts = np.unique(offsets[waiting], return_index=True)[1]
        lanes = waiting[firsts]
        waiting = np.delete(waiting, firsts)
        found[lanes] = kind.decode(memory[offsets[lanes]])
        memory[offsets[lanes]] = kind.encode(combine(found[lanes], values[lanes]))
    return found


def _update(
    frame: Frame,
    place: DeclaredBuffer,
    site: AccessSite,
    indices: Sequence[Array],
    value: Array,
    operation: str,
    *,
    keep: bool,
) -> Array:
    if place.kind is FLOAT4:
        raise unsupported("an atomic update of a 4-bit number", site.location)
    offsets, values = place.targets(frame, site, indices, value)
    combine = partial(_combine_at, operation=operation, kind=place.kind, keep=keep)
    if place.scope != "global":
        return combine(frame.values[place.slot].data.view(place.kind.stored), offsets, values)
    found = np.zeros_like(values)
    pointers = place.pointers(frame, offsets)
    for access in frame.machine.memory.atomic(site, pointers, place.kind):
        found[access.lanes] = combine(access.buffer.typed(place.kind.stored), access.index, values[access.lanes])
    return found


def element_update(code: Expressions, target: Node, value: Node, operation: str, *, keep: bool = False) -> Compute:
    place = code.place(target.buffer)
    indices = code.indices(target)
    site = code.site()
    operand = code.converted(value, place.kind)

    def update(frame: Frame) -> Array:
        at = [index(frame) for index in indices]
        found = _update(frame, place, site, at, operand(frame), operation, keep=keep)
        if not keep:
            return None
        frame.machine.acquire()
        active = both(frame.mask, place.locate(frame, at, guard=place.guarded)[1])
        result = np.full(frame.shape, place.padding)
        result[full(np.True_ if active is None else active, frame.shape)] = found
        return result[()]

    return update


def _element_atomic(operation: str, keep: bool, code: Expressions, node: Node) -> Compute:
    if call_name(node.args[0]) != "tl.access_ptr":
        raise unsupported("an atomic through an address")
    if not code.in_parallel and code.threads > 1 and (keep or operation == "sum"):
        code.need_threads("an atomic update")  # each of them makes it
    if keep:
        code.polls += 1
    return element_update(code, node.args[0].args[0], node.args[1], operation, keep=keep)


def _vector_atomic(count: int, code: Expressions, node: Node) -> Step:
    """`T.atomic_addx4` is given the first elements of two runs."""
    if any(call_name(each) != "tl.access_ptr" for each in node.args):
        raise unsupported("an atomic through an address")
    if not code.in_parallel and code.threads > 1:
        code.need_threads("an atomic update")
    target, source = (each.args[0] for each in node.args)

    def later(first: Node, step: int) -> Node:
        *leading, last = first.indices
        return tirx.BufferLoad(first.buffer, [*leading, last + step])

    return InOrder([element_update(code, later(target, step), later(source, step), "sum") for step in range(count)])


def _tile_atomic(operation: str, code: Expressions, node: Node) -> Step:
    target = Tile(code, node.args[1])
    site = code.site()
    source = Tile(code, node.args[0]) if call_name(node.args[0]) == "tl.region" else None
    shape_of = common_shape(source, target) if source else target.shape
    scalar = None if source else code.converted(node.args[0], target.kind)

    def update(frame: Frame) -> None:
        shape = shape_of(frame)
        if source:
            value = converter(source.kind, target.kind)(source.read(frame, shape))
        else:
            assert scalar
            value = scalar(frame)
        _update(frame, target.place, site, target.indices(frame, shape), value, operation, keep=False)

    return update


def _start_reducer(code: Expressions, node: Node) -> Step:
    tile = Tile(code, node.args[0])
    identity = maths.identity(code.reducers[tile.place.slot], tile.kind)
    first = code.converted(node.args[1], tile.kind) if len(node.args) > 1 else lambda frame: identity
    return lambda frame: tile.write(frame, first(frame))


def _update_reducer(code: Expressions, node: Node) -> Step:
    target, value = node.args
    return element_update(code, target, value, code.reducers[code.slot(target.buffer.data)])


OPERATIONS: dict[str, Callable[[Expressions, Node], Step]] = {
    **{f"tl.atomic_{name}_elem_op": partial(_element_atomic, how, False) for name, how in _ATOMICS.items()},
    **{f"tl.atomic_{name}_ret_elem_op": partial(_element_atomic, how, True) for name, how in _ATOMICS.items()},
    **{f"tl.atomic_addx{count}_elem_op": partial(_vector_atomic, count) for count in (2, 4)},
    **{f"tl.tileop.atomic{name}": partial(_tile_atomic, how) for name, how in _ATOMICS.items()},
    "tl.tileop.reducer_init": _start_reducer,
    "tl.reducer_update": _update_reducer,
}
