"""What Python's own operators and indexing do to a tensor's shape, and what the rules for torch share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest

from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Atom
from testgen.contract.tracing.trace import CallTrace, WouldRaise, learn
from testgen.contract.tracing.values import (
    DType,
    Tensor,
    Value,
    leaves,
)
from testgen.model.contract import Certainty, Trait

TorchRule = Callable[[CallTrace, Tensor, list[Value], dict[str, Value]], Value]


def loaded_from(item: Atom) -> str:
    """The argument behind a `loaded` atom, whose text is `name[serial]`."""
    return item.text.partition("[")[0]


class Shape(tuple[Value, ...]):
    """A tensor's sizes or strides. How they are indexed shows whether its rank is meant to be free."""

    tensor: Tensor

    def __new__(cls, tensor: Tensor, items: Sequence[Value] | None = None) -> "Shape":
        if items is None:
            items = tensor.shape or ()
        shape = super().__new__(cls, items)
        shape.tensor = tensor
        return shape


def axis_of(trace: CallTrace, tensor: Tensor, axis: Value) -> int | None:
    learn(axis, "axis")
    if axis != -1:
        trace.fixed_rank |= tensor.rank_of
    if not isinstance(axis, int) or tensor.shape is None:
        return None
    if not -len(tensor.shape) <= axis < len(tensor.shape):
        raise WouldRaise
    return axis % len(tensor.shape)


def elementwise(trace: CallTrace, *operands: Value, dtype: DType | None = None) -> Tensor:
    found = [operand for operand in operands if isinstance(operand, Tensor)]
    trace.read.update(tensor.owner for tensor in found if tensor.owner)
    trace.broadcasts += [(found[0], other) for other in found[1:]]
    shapes = [tensor.shape[::-1] for tensor in found if tensor.shape is not None]
    sizes = [next((size for size in column if size != 1), 1) for column in zip_longest(*shapes, fillvalue=1)]
    shape = tuple(sizes[::-1]) if len(shapes) == len(found) else None
    return Tensor(shape, dtype or found[0].dtype, rank_of=frozenset().union(*(tensor.rank_of for tensor in found)))


def matmul(trace: CallTrace, a: Value, b: Value) -> Tensor:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a.shape and b.shape):
        return Tensor()
    trace.fixed_rank |= b.rank_of
    trace.traits.add(Trait.MULTIPLIES_MATRICES)
    trace.read.update(tensor.owner for tensor in (a, b) if tensor.owner)
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    trace.demand(symbols.apply("==", a.shape[-1], b.shape[-1 - len(columns)]), Certainty.INFERRED)
    trace.broadcasts.append((Tensor(a.shape[:-2]), Tensor(b.shape[:-2])))
    return a.fresh((*a.shape[:-1], *columns))


def subscript(trace: CallTrace, tensor: Tensor, index: Value) -> Tensor:
    items = list(index) if isinstance(index, tuple) else [index]
    if items[:1] != [...]:
        trace.fixed_rank |= tensor.rank_of
    if tensor.shape is None or not all(item in (None, ..., slice(None)) for item in items):
        return replace(tensor, shape=None, sliced=True)
    taken = items.count(slice(None))
    if taken > len(tensor.shape):
        raise WouldRaise
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * (len(tensor.shape) - taken)
    sizes = iter(tensor.shape)
    shape = tuple(1 if item is None else next(sizes, 1) for item in items)
    return replace(tensor, shape=shape, order=None, sliced=tensor.sliced or bool(tensor.order))


def note_use(trace: CallTrace, args: list[Value]) -> None:
    """The tensors among these go to a function that may read them, and may well count their axes from the front."""
    for leaf in leaves(args):
        if isinstance(leaf, Tensor):
            trace.fixed_rank |= leaf.rank_of
            trace.note_read(leaf)


def listed_sizes(args: list[Value]) -> list[Value]:
    """Torch takes `f(2, 3)` for `f((2, 3))`."""
    return list(args[0]) if args and isinstance(args[0], tuple | list) else args
