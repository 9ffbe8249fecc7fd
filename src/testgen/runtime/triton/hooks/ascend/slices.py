"""`extract_slice`, `insert_slice` and `get_element`, as gathers along one axis at a time."""

from typing import Any

import triton.language as tl

from testgen.runtime.triton.hooks.ascend.builtins import builtin, plain


@builtin
def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Any:
    for axis, (offset, size, stride) in enumerate(_axes(ful, offsets, sizes, strides, _semantic)):
        shape = [size if i == axis else length for i, length in enumerate(_shape(ful))]
        steps = _semantic.mul(_positions(shape, axis, _semantic), stride, False)
        ful = _semantic.gather(ful, _semantic.add(steps, offset, False), axis)
    return ful


@builtin
def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Any:
    axes = _axes(ful, offsets, sizes, strides, _semantic)
    if sub.dtype != ful.dtype or _shape(sub) != [size for _, size, _ in axes]:
        raise ValueError(f"insert_slice is given {sub.type} for a slice of {ful.dtype} with the sizes {sizes}")

    def source(shape: list[int], axis: int) -> tuple[Any, Any]:
        """For each lane, the place in `sub` along this axis, and whether there is one."""
        offset, size, stride = axes[axis]
        distance = _semantic.sub(_positions(shape, axis, _semantic), offset, False)
        index = _semantic.floordiv(distance, max(stride, 1))
        on_step = _semantic.equal(_semantic.mul(index, stride, False), distance)
        within = _semantic.and_(_semantic.greater_equal(distance, 0), _semantic.less_than(index, size))
        return index, _semantic.and_(on_step, within)

    inside = _semantic.to_tensor(True)
    for axis in range(len(axes)):
        sub = _semantic.gather(sub, source(_shape(ful)[: axis + 1] + _shape(sub)[axis + 1 :], axis)[0], axis)
        inside = _semantic.and_(inside, source(_shape(ful), axis)[1])
    return _semantic.where(inside, sub, ful)


@builtin
def get_element(src: Any, indice: Any, _semantic: Any = None, _generator: Any = None) -> Any:
    ones = [1] * len(src.shape)
    element = _semantic.reshape(extract_slice(src, indice, ones, ones, _semantic=_semantic), [1], False)
    return _generator.call_JitFunction(tl.sum, [element], {}).to(src.dtype, _semantic=_semantic)


def _axes(block: Any, offsets: Any, sizes: Any, strides: Any, semantic: Any) -> list[tuple[Any, int, int]]:
    offsets, sizes, strides = ([plain(item) for item in plain(group)] for group in (offsets, sizes, strides))
    if not len(block.shape) == len(offsets) == len(sizes) == len(strides):
        raise ValueError(f"a slice of {block.type} needs an offset, a size and a stride for each dimension")
    for length, offset, size, stride in zip(_shape(block), offsets, sizes, strides, strict=True):
        start = offset if isinstance(offset, int) else 0
        if size < 1 or stride < 0 or start < 0 or start + (size - 1) * stride >= length:
            raise ValueError(f"a slice of {size} from {start} in steps of {stride} doesn't fit in {length} elements")
    return list(zip(map(semantic.to_tensor, offsets), sizes, strides, strict=True))


def _shape(block: Any) -> list[int]:
    return [plain(length) for length in block.shape]


def _positions(shape: list[int], axis: int, semantic: Any) -> Any:
    line = [length if i == axis else 1 for i, length in enumerate(shape)]
    return semantic.broadcast_impl_shape(semantic.reshape(semantic.arange(0, shape[axis]), line, False), shape)


BUILTINS = {"extract_slice": extract_slice, "insert_slice": insert_slice, "get_element": get_element}
