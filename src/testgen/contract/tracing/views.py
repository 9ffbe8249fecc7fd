"""Torch's functions that give a tensor another shape over the same values."""

from dataclasses import replace

from testgen.contract.tracing import symbols
from testgen.contract.tracing.tensors import axis_of, listed_sizes, subscript
from testgen.contract.tracing.trace import CallTrace, WouldRaise, learn
from testgen.contract.tracing.values import (
    DType,
    Tensor,
    Value,
    is_sizes,
)
from testgen.model.contract import Certainty


def reshape(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    if isinstance(dtype := args[0] if args else kwargs.get("dtype"), DType):
        return replace(tensor, dtype=dtype)
    shape = listed_sizes(args)
    if tensor.shape is None or not is_sizes(shape):
        return replace(tensor.packed(), shape=None, rank_of=frozenset())
    total = symbols.product(tensor.shape)
    given = symbols.product(size for size in shape if size != -1)
    fits = (
        symbols.apply("==", symbols.apply("%", total, given), 0) if -1 in shape else symbols.apply("==", total, given)
    )
    trace.demand(fits, Certainty.INFERRED)
    sizes = tuple(symbols.apply("//", total, given) if size == -1 else size for size in shape)
    return replace(tensor.packed(), shape=sizes, rank_of=frozenset())


def permute(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    axes = [axis for given in listed_sizes(args) if (axis := axis_of(trace, tensor, given)) is not None]
    if tensor.shape is None or len(axes) < len(listed_sizes(args)):
        return replace(tensor, shape=None)
    if sorted(axes) != list(range(len(tensor.shape))):
        raise WouldRaise
    order = tuple(axes.index(axis) for axis in tensor.order or range(len(axes)))
    shape = tuple(tensor.shape[axis] for axis in axes)
    return replace(tensor, shape=shape, order=None if list(order) == sorted(order) else order)


def transpose(
    trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value], move: bool = False
) -> Tensor:
    is_vector = tensor.shape is not None and len(tensor.shape) < 2
    if args[:1] == args[1:2] or (is_vector and args in ([0, 1], [-2, -1])):  # as `.t()` and `.T` allow
        return tensor
    a, b = (axis_of(trace, tensor, given) for given in [*args, None, None][:2])
    if a is None or b is None or tensor.shape is None:
        return replace(tensor, shape=None)
    axes = list(range(len(tensor.shape)))
    if move:
        axes.insert(b, axes.pop(a))
    else:
        axes[a], axes[b] = b, a
    return permute(trace, tensor, [axes], {})


def flatten(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    first = args[0] if args else kwargs.get("start_dim", 0)
    last = args[1] if len(args) > 1 else kwargs.get("end_dim", -1)
    if tensor.shape is None or not isinstance(first, int) or not isinstance(last, int):
        return replace(tensor, shape=None)
    if first != 0:
        trace.fixed_rank |= tensor.rank_of
    after = tensor.shape[last:][1:]
    return reshape(trace, tensor, [[*tensor.shape[:first], -1, *after]], {})


def unsqueeze(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    axis = args[0] if args else kwargs.get("dim")
    if not isinstance(axis, int) or abs(axis) > 8:
        return replace(tensor, shape=None)
    whole = [slice(None)] * (axis if axis >= 0 else -axis - 1)
    return subscript(trace, tensor, (*whole, None) if axis >= 0 else (..., None, *whole))


def squeeze(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    axis = axis_of(trace, tensor, args[0] if args else kwargs.get("dim"))
    if axis is None or tensor.shape is None or tensor.order:
        return replace(tensor, shape=None)
    trace.demand(symbols.apply("==", tensor.shape[axis], 1), Certainty.INFERRED)
    return replace(tensor, shape=tensor.shape[:axis] + tensor.shape[axis + 1 :])


def expand(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    shape = args[0].shape if args and isinstance(args[0], Tensor) else listed_sizes(args)
    if shape is None or not is_sizes(shape) or -1 in shape:
        return replace(tensor, shape=None)
    expanded = replace(tensor, shape=tuple(shape), order=None, sliced=True)
    for own, wanted in zip((tensor.shape or ())[::-1], shape[::-1], strict=False):
        fits = symbols.apply("or", symbols.apply("==", own, 1), symbols.apply("==", own, wanted))
        trace.demand(fits, Certainty.INFERRED)
    trace.fixed_rank |= tensor.rank_of
    if tensor.owner and not tensor.sliced and len(tensor.shape or ()) == len(shape):
        trace.expanded.add(tensor.owner)
    return expanded


def broadcast(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> tuple[Value, ...]:
    for other in args:
        learn(other, "tensor")
    return tensor, *(expand(trace, other, [tensor], {}) if isinstance(other, Tensor) else other for other in args)
