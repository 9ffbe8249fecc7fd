"""Carries out torch's operators without memory. Small tensors keep real values, and large ones only their shapes.

Every outcome of a random draw is a valid input, so integers are drawn at the ends of their range.
"""

import math
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from testgen.runtime.watch.allowance import Allowance
from testgen.runtime.watch.interception import TorchFunction
from testgen.runtime.watch.result_shapes import Operator, PlainDispatchMode, quick_shapes, slow_shapes
from testgen.runtime.watch.sparse_memory import (
    Obstacle,
    Obstructed,
    Progression,
    SparseMemory,
    describe,
    holds_values,
    progression_of,
    write_out,
)

_MOST_INTEGERS = 1 << 18  # in a tensor that keeps its values: wrappers count labels, and cut sequences into chunks
_MOST_FLOATS = 1 << 12
_LONGEST_LIST = 1 << 13
_ALL_BITS = 1 << 62  # an integer this large is a pattern of bits, and no index
_ONLY_DESCRIBE = ("_unsafe_view", "set_", "sym_size", "sym_stride", "sym_numel", "is_same_size", "is_pinned")
_EMPTY = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
_FILLS = {"zeros": 0, "ones": 1, "zeros_like": 0, "ones_like": 1, "new_zeros": 0, "new_ones": 1}
_COPIES = ("_to_copy", "clone")
_READERS = (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.__repr__)
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


class ShapeMode(PlainDispatchMode):  # type: ignore[no-untyped-call]
    """It is also the listener for the few torch calls that read values without an operator."""

    def __init__(self, memory: SparseMemory, allowance: Allowance) -> None:
        super().__init__()
        self._memory, self._allowance = memory, allowance

    def before(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if func in _READERS and not _has_values(args[0]):
            raise Obstructed(Obstacle.VALUES)
        if func is torch.Tensor.tolist and args[0].numel() > _LONGEST_LIST:
            raise Obstructed(Obstacle.LENGTH, args[0].numel() / _LONGEST_LIST)

    def after(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        pass

    def raised(self, error: Exception) -> None:
        pass

    def __torch_dispatch__(self, func: Operator, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._allowance.spend()
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if func.namespace != "aten":  # a custom operator is the wrapper's own code
            with self:
                return func.redispatch(_CPU, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            if func.is_view or torch.Tag.inplace_view in func.tags or _name(func) in _ONLY_DESCRIBE:
                return func(*args, **kwargs)
            return self._compute(func, args, kwargs)

    def _compute(self, func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, written = _name(func), _written(func, args, kwargs)
        read = [] if name in (*_EMPTY, *_FILLS, "full_like", "new_full") else _tensors((args, kwargs))
        is_known = all(map(_has_values, read)) and all(map(holds_values, written))
        if written and not is_known:
            for tensor in written:
                self._memory.blanks.pop(tensor.untyped_storage(), None)
            return _forget(func, written)
        needs_values = torch.Tag.data_dependent_output in func.tags or (
            torch.Tag.dynamic_output_shape in func.tags and not _is_indexed_by_numbers(name, args)
        )
        if needs_values and (not is_known or (name == "repeat_interleave" and args[0].sum() > _MOST_INTEGERS)):
            raise Obstructed(Obstacle.VALUES)
        shapes = None if needs_values or written else quick_shapes(func, args, kwargs)
        may_be_large = shapes is None and not (written or needs_values) and _sizes_in((args, kwargs)) > _MOST_INTEGERS
        if is_known and not may_be_large and all(map(_is_small, _tensors(shapes))):
            return _with_values(func, args, kwargs)
        if shapes is None:
            with self._allowance.paused():
                shapes = slow_shapes(func, args, kwargs)
        if shapes is None:
            raise Obstructed(Obstacle.VALUES)
        result = tree_map_only(torch.Tensor, self._memory.like, shapes)
        if name in _EMPTY:
            self._memory.blanks[result.untyped_storage()] = 0
        if isinstance(result, torch.Tensor) and _is_integer(result) and result.numel():
            describe(result, _progression(name, args, result))
        return result


def _name(func: Operator) -> str:
    return str(func._opname)


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _sizes_in(tree: Any) -> int:
    """The product of the integers among the arguments, which is all that hints at the size of the result."""
    return math.prod(max(leaf, 1) for leaf in tree_leaves(tree) if type(leaf) is int)


def _is_integer(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _is_small(tensor: torch.Tensor) -> bool:
    return tensor.numel() <= (_MOST_INTEGERS if _is_integer(tensor) else _MOST_FLOATS)


def _has_values(tensor: torch.Tensor) -> bool:
    """If it is a small part of a progression, it gets them now."""
    with torch._C.DisableTorchFunction():
        if not _is_small(tensor):
            return False
        if progression := progression_of(tensor):
            write_out(tensor, progression)
        return bool(progression) or holds_values(tensor)


def _is_indexed_by_numbers(name: str, args: tuple[Any, ...]) -> bool:
    return name == "index" and all(each.dtype not in (torch.bool, torch.uint8) for each in _tensors(args[1:]))


def _written(func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    if not func._schema.is_mutable:
        return []
    given = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
    names = [each.name for each in func._schema.arguments if each.alias_info and each.alias_info.is_write]
    return _tensors([given.get(name) for name in names])


def _forget(func: Operator, written: list[torch.Tensor]) -> Any:
    returns = func._schema.returns
    if not all(each.alias_info for each in returns) or not all(tensor.numel() for tensor in written):
        raise Obstructed(Obstacle.VALUES)  # it has further results, or would resize its `out`
    for tensor in written:
        describe(tensor, None)
    return tuple(written[: len(returns)]) if len(returns) > 1 else written[0] if returns else None


def _with_values(func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, result = _name(func), func(*args, **kwargs)
    if name in _EMPTY:
        result.zero_()
    elif name == "randperm":
        result.copy_(torch.arange(len(result) - 1, -1, -1))
    elif name == "randint" and result.numel():
        low, high = _range_of_draw(args)
        result.fill_(high).view(-1)[: int(result.numel() > 1)] = low
    elif name == "_to_copy" and result.numel() and _is_integer(args[0]):
        _require_fit(int(args[0].max()), result.dtype)
    return result


def _range_of_draw(args: tuple[Any, ...]) -> tuple[int, int]:
    low, beyond = args[:2] if isinstance(args[1], int) else (0, args[0])
    return low, beyond - 1


def _require_fit(largest: int, dtype: torch.dtype) -> None:
    if dtype in (torch.int32, torch.int16) and torch.iinfo(dtype).max < largest < _ALL_BITS:
        raise Obstructed(Obstacle.NARROW_INDICES, largest / torch.iinfo(dtype).max)


def _progression(name: str, args: tuple[Any, ...], result: torch.Tensor) -> Progression | None:
    """What a large tensor of integers holds, where that is simple."""
    count = result.numel()
    if name in _FILLS:
        start, step = _FILLS[name], 0
    elif name in ("full", "full_like", "new_full"):
        start, step = int(args[-1]), 0
    elif name == "randint":
        start, step = _range_of_draw(args)[1], 0
    elif name == "randperm":
        start, step = count - 1, -1
    elif name == "arange":
        start, step = int(args[0]) if args[1:] else 0, int(args[2]) if args[2:] else 1
    elif name in _COPIES and (source := progression_of(args[0])) and (args[0].is_contiguous() or not source.step):
        start, step = source.at(args[0].storage_offset()), source.step
    else:
        return None
    _require_fit(max(start, start + step * (count - 1)), result.dtype)
    is_plain = abs(start) < _ALL_BITS and (result.dtype is not torch.bool or (start in (0, 1) and not step))
    return Progression(start, step, result.element_size()) if is_plain else None
