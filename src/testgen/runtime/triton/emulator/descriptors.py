"""Block pointers and tensor descriptors, as masked accesses through ordinary pointers."""

from dataclasses import dataclass, replace

import numpy as np

from testgen.model.findings import Code
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.machine import Machine
from testgen.runtime.machine.numbers import Array, Function, format_of, full
from testgen.runtime.triton.emulator import effects
from testgen.runtime.triton.emulator.elementwise import OperationRule
from testgen.runtime.triton.emulator.ir import Operation, Type

_PAD_NAN = 2  # tt.PaddingOption
ALIGNMENT = 16
# From tt.DescriptorReduceKind, for signed, unsigned and floating elements.
_REDUCTIONS = {
    1: (effects.ADD, effects.ADD, effects.FLOAT_ADD),
    2: (effects.MIN, effects.UNSIGNED_MIN, effects.MIN),
    3: (effects.MAX, effects.UNSIGNED_MAX, effects.MAX),
    6: (effects.AND,) * 3,
    7: (effects.OR,) * 3,
    8: (effects.XOR,) * 3,
}


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor or a block pointer."""

    base: Array
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offsets: tuple[int, ...] = ()  # a block pointer's; a descriptor is given them at each access
    pad_nan: bool = False
    round_to_tf32: bool = False

    def lanes(self, positions: list[Array], size: int, checked: tuple[int, ...]) -> tuple[Array, Array]:
        """Pointers and a mask for these positions along each axis."""
        pointers, mask = self.base, np.True_
        for axis, position in enumerate(positions):
            position = position.reshape(-1, *[1] * (len(positions) - axis - 1))
            pointers = pointers + position * (self.strides[axis] * size)
            if axis in checked:
                mask = mask & (position >= 0) & (position < self.shape[axis])
        return pointers, mask


def block_type(op: Operation) -> Type:
    block = op.operands[0].type.pointee
    assert block
    return block


def is_block_access(op: Operation) -> bool:
    return op.name in ("tt.load", "tt.store") and bool(block_type(op).shape)


def pads_with_nan(op: Operation) -> bool:
    return op.integer("padding", default=0) == _PAD_NAN


def checked_axes(op: Operation) -> tuple[int, ...]:
    return op.integers("boundaryCheck") if is_block_access(op) else tuple(range(len(block_type(op).shape)))


def is_by_rows(op: Operation) -> bool:
    return op.name in ("tt.descriptor_gather", "tt.descriptor_scatter")


def round_to_tf32(values: Array) -> Array:
    bits = values.view(np.int32)
    near = (bits + 0xFFF + (bits >> 13 & 1) & -1 << 13).view(np.float32)
    return np.where(np.isfinite(values), near, values)


def _groups(numbers: tuple[Array, ...], count: int) -> list[tuple[int, ...]]:
    rank = len(numbers) // count
    return [tuple(map(int, numbers[i * rank : (i + 1) * rank])) for i in range(count)]


def _make_block_pointer(base: Array, *numbers: Array) -> Descriptor:
    shape, strides, offsets = _groups(numbers, 3)
    return Descriptor(base, shape, strides, offsets)


def _advance(descriptor: Descriptor, *steps: Array) -> Descriptor:
    return replace(
        descriptor, offsets=tuple(at + int(step) for at, step in zip(descriptor.offsets, steps, strict=True))
    )


def _make_descriptor(op: Operation) -> Function:
    size = format_of(block_type(op).element).size
    pad_nan = pads_with_nan(op)

    def make(machine: Machine, base: Array, *numbers: Array) -> Descriptor:
        shape, strides = _groups(numbers, 2)
        if base % ALIGNMENT or any(stride * size % ALIGNMENT for stride in strides[:-1]):
            message = f"a descriptor's base and strides must be multiples of {ALIGNMENT} bytes; strides are {strides}"
            raise KernelStop(Code.KERNEL_ERROR, message, op.location)
        return Descriptor(base, shape, strides, pad_nan=pad_nan)

    return make


def block_lanes(op: Operation, shape: tuple[int, ...]) -> Function:
    """A function from a descriptor and an access's offsets to pointers and a mask of the accessed value's shape."""
    block = block_type(op)
    size = format_of(block.element).size
    ranges = [np.arange(length, dtype=np.int64) for length in block.shape]
    checked = checked_axes(op)

    def lanes(descriptor: Descriptor, *offsets: Array) -> tuple[Array, Array]:
        if offsets and int(offsets[-1]) * size % ALIGNMENT:
            message = f"a descriptor's last offset, {offsets[-1]} elements, is no multiple of {ALIGNMENT} bytes"
            raise KernelStop(Code.KERNEL_ERROR, message, op.location)
        if is_by_rows(op):
            positions = [full(offsets[0], shape[:1]).astype(np.int64), ranges[1] + offsets[1]]
        else:
            positions = [steps + start for steps, start in zip(ranges, offsets or descriptor.offsets, strict=True)]
        pointers, mask = descriptor.lanes(positions, size, checked)
        return pointers.reshape(shape), full(mask, pointers.shape).reshape(shape)

    return lanes


def _load(op: Operation) -> Function:
    load = effects.load(op)
    lanes = block_lanes(op, op.type.shape)
    held = format_of(op.type.element).held
    pad_nan = pads_with_nan(op)

    def run(machine: Machine, descriptor: Descriptor, *offsets: Array) -> Array:
        # A block pointer with no padding option is padded with zeros: kernels rely on that throughout.
        values = load(machine, *lanes(descriptor, *offsets), held.type(np.nan if pad_nan or descriptor.pad_nan else 0))
        return round_to_tf32(values) if descriptor.round_to_tf32 else values

    return run


def _write(op: Operation, write: Function) -> Function:
    lanes = block_lanes(op, op.operands[1].type.shape)

    def run(machine: Machine, descriptor: Descriptor, values: Array, *offsets: Array) -> None:
        pointers, mask = lanes(descriptor, *offsets)
        write(machine, pointers, values, mask)

    return run


def _reduce(op: Operation) -> Function:
    element = block_type(op).element
    signed, unsigned, floating = _REDUCTIONS[op.integer("kind")]
    if "f" in element:
        update = floating
    elif element.startswith("u"):
        update = unsigned
    else:
        update = signed
    return _write(op, effects.read_modify_write(op, update))


def _scatter(op: Operation) -> Function:
    descriptor, rows, column, values = op.operands
    reordered = replace(op, operands=[descriptor, values, rows, column])
    write = _write(reordered, effects.store(reordered))
    return lambda machine, descriptor, rows, column, values: write(machine, descriptor, values, rows, column)


PURE: dict[str, OperationRule] = {
    "tt.make_tensor_ptr": lambda op: _make_block_pointer,
    "tt.advance": lambda op: _advance,
}

EFFECTS: dict[str, OperationRule] = {
    **dict.fromkeys(("tt.load", "tt.descriptor_load", "tt.descriptor_gather"), _load),
    **dict.fromkeys(("tt.store", "tt.descriptor_store"), lambda op: _write(op, effects.store(op))),
    "tt.descriptor_scatter": _scatter,
    "tt.descriptor_reduce": _reduce,
    "tt.make_tensor_descriptor": _make_descriptor,
}
