"""Matrix products, convolutions, pooling, padding and norms: what they ask of their operands' shapes."""

from testgen.contract.tracing import symbols, views
from testgen.contract.tracing.tensors import TorchRule, elementwise, matmul, note_use
from testgen.contract.tracing.trace import CallTrace, WouldRaise, learn
from testgen.contract.tracing.values import (
    UNKNOWN,
    Tensor,
    Value,
    is_sizes,
)
from testgen.model.contract import Certainty


def pad(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    widths: Value = args[0] if args else kwargs.get("pad")
    note_use(trace, [tensor])
    if tensor.shape is None or not is_sizes(widths) or len(widths) > 2 * len(tensor.shape):
        return tensor.fresh(None)
    sides = [widths[2 * axis : 2 * axis + 2] for axis in reversed(range(len(tensor.shape)))]
    return tensor.fresh([symbols.fold("+", [size, *both]) for size, both in zip(tensor.shape, sides, strict=True)])


def linear(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    weight, bias = [*args, kwargs.get("bias"), None][:2]
    learn(weight, "tensor")
    learn(bias, "tensor")
    if not isinstance(weight, Tensor):
        return Tensor()
    result = matmul(trace, tensor, views.transpose(trace, weight, [-2, -1], {}))
    return elementwise(trace, result, bias)


def multiply(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    other = args[0] if args else UNKNOWN
    learn(other, "tensor")
    return matmul(trace, tensor, other)


def _require_ranks(trace: CallTrace, operands: list[Value], ranks: tuple[int, ...]) -> None:
    for operand, rank in zip(operands, ranks, strict=False):
        if isinstance(operand, Tensor) and operand.shape is not None:
            if len(operand.shape) != rank:
                raise WouldRaise
            trace.fixed_rank |= operand.rank_of
        trace.steps += 1  # so that getting the first operand right counts as progress


def of_rank(*ranks: int) -> TorchRule:
    def rule(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
        _require_ranks(trace, [tensor, *args], ranks)
        return multiply(trace, tensor, args, kwargs)

    return rule


def convolution(rank: int) -> TorchRule:
    def rule(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
        weight = args[0] if args else kwargs.get("weight")
        learn(weight, "tensor")
        _require_ranks(trace, [tensor, weight], (rank, rank))
        groups = args[5] if len(args) > 5 else kwargs.get("groups", 1)
        if isinstance(weight, Tensor) and tensor.shape and weight.shape and is_sizes([groups]):
            channels = symbols.apply("==", tensor.shape[1], symbols.apply("*", weight.shape[1], groups))
            windows = [symbols.apply("<=", w, x) for w, x in zip(weight.shape[2:], tensor.shape[2:], strict=True)]
            trace.demand(symbols.apply("and", channels, *windows), Certainty.INFERRED)
            trace.read.update(owner for owner in (tensor.owner, weight.owner) if owner)
            _require_vectors(trace, weight.shape[0], args[1] if len(args) > 1 else kwargs.get("bias"))
        return tensor.fresh(None)

    return rule


def pooling(axes: int) -> TorchRule:
    def rule(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
        given = dict(zip(("kernel_size", "stride", "padding"), args, strict=False)) | kwargs
        note_use(trace, [tensor])
        if tensor.shape is not None and len(tensor.shape) not in (axes + 1, axes + 2):
            raise WouldRaise
        sizes: list[Value] = [given.get("kernel_size"), given.get("padding", 0)]
        if tensor.shape and is_sizes(sizes):
            window = sizes[0]
            margins = symbols.apply("*", 2, sizes[1])
            fits = [symbols.apply("<=", window, symbols.apply("+", size, margins)) for size in tensor.shape[-axes:]]
            trace.demand(symbols.apply("and", symbols.apply("<=", margins, window), *fits), Certainty.INFERRED)
        return tensor.fresh(None)

    return rule


def _require_vectors(trace: CallTrace, size: Value, *operands: Value) -> None:
    for operand in operands:
        learn(operand, "tensor")
        _require_ranks(trace, [operand], (1,))
        if isinstance(operand, Tensor) and operand.shape:
            trace.demand(symbols.apply("==", operand.shape[0], size), Certainty.INFERRED)
            trace.note_read(operand)


def per_channel(*parameters: str) -> TorchRule:
    """A norm over (batch, channels, ...), with the names of its parameters after the input."""

    def rule(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
        given = dict(zip(parameters, args, strict=False)) | kwargs
        note_use(trace, [tensor])
        if tensor.shape and len(tensor.shape) > 1:
            vectors = [given.get(name) for name in parameters if name != "num_groups"]
            _require_vectors(trace, tensor.shape[1], *vectors)
        return tensor.fresh(tensor.shape)

    return rule
