"""What torch's functions and methods do to shapes. Only as much as wrappers and references commonly use."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest

from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Atom
from testgen.contract.tracing.trace import Rejected, Trace, learn
from testgen.contract.tracing.values import (
    DTYPE_ALIASES,
    DTYPE_BYTES,
    UNKNOWN,
    DType,
    Method,
    Tensor,
    Value,
    is_sizes,
    leaves,
)
from testgen.model.contract import Certainty, Trait

ATTRIBUTES = {"shape", "dtype", "device", "ndim", "T", "mT", "data", "is_cuda", "is_npu", "requires_grad", "layout"}
_ALLOCATORS = {"empty", "zeros", "ones", "full", "rand", "randn", "empty_strided"}
_KEEP_VALUES = {"detach", "cuda", "npu", "cpu", "requires_grad_", "Parameter", "as_tensor"}
_NEED_POSITIVE = {"log", "log2", "log10", "sqrt", "rsqrt", "reciprocal", "logit", "log1p", "lgamma"}
_POINTWISE = _NEED_POSITIVE | {
    *("abs", "neg", "exp", "exp2", "expm1", "sin", "cos", "tanh", "sigmoid", "erf", "relu", "gelu", "silu", "elu"),
    *("leaky_relu", "softplus", "mish", "square", "pow", "clamp", "clamp_min", "clamp_max", "clip", "round", "sign"),
    *("add", "sub", "mul", "div", "maximum", "minimum", "where", "lerp", "addcmul", "masked_fill", "mse_loss"),
}
_ACCUMULATING = {"index_add", "scatter_add", "scatter_reduce", "index_reduce", "bincount"}
_DIVISIONS = {"div", "divide", "true_divide", "floor_divide", "remainder", "fmod"}
_ALONG_AN_AXIS = {"softmax", "log_softmax", "cumsum", "cumprod", "flip"}
_REDUCTIONS = {"sum", "mean", "amax", "amin", "var", "std", "prod", "logsumexp", "argmax", "argmin", "norm"}

Rule = Callable[[Trace, Tensor, list[Value], dict[str, Value]], Value]


def loaded_from(item: Atom) -> str:
    """The argument behind a `loaded` atom, whose text is `name[serial]`."""
    return item.text.partition("[")[0]


def attribute(trace: Trace, tensor: Tensor, name: str) -> Value:
    if name in ("T", "mT"):
        return _transpose(trace, tensor, [-2, -1], {})
    if name == "shape":
        return Shape(tensor) if tensor.shape is not None else UNKNOWN
    if name == "ndim":
        return UNKNOWN if tensor.shape is None else len(tensor.shape)
    if name == "dtype":
        return tensor.dtype or UNKNOWN
    if name == "data":
        return tensor
    if name in ("is_cuda", "is_npu"):
        return True
    return UNKNOWN if name in ATTRIBUTES else Method(tensor, name)


class Shape(tuple[Value, ...]):
    """A tensor's sizes or strides. How they are indexed shows whether its rank is meant to be free."""

    tensor: Tensor

    def __new__(cls, tensor: Tensor, items: Sequence[Value] | None = None) -> "Shape":
        if items is None:
            items = tensor.shape or ()
        shape = super().__new__(cls, items)
        shape.tensor = tensor
        return shape


def axis_of(trace: Trace, tensor: Tensor, axis: Value) -> int | None:
    learn(axis, "axis")
    if axis != -1:
        trace.fixed_rank |= tensor.rank_of
    if not isinstance(axis, int) or tensor.shape is None:
        return None
    if not -len(tensor.shape) <= axis < len(tensor.shape):
        raise Rejected
    return axis % len(tensor.shape)


def elementwise(trace: Trace, *operands: Value, dtype: DType | None = None) -> Tensor:
    found = [operand for operand in operands if isinstance(operand, Tensor)]
    trace.read.update(tensor.owner for tensor in found if tensor.owner)
    trace.broadcasts += [(found[0], other) for other in found[1:]]
    shapes = [tensor.shape[::-1] for tensor in found if tensor.shape is not None]
    sizes = [next((size for size in column if size != 1), 1) for column in zip_longest(*shapes, fillvalue=1)]
    shape = tuple(sizes[::-1]) if len(shapes) == len(found) else None
    return Tensor(shape, dtype or found[0].dtype, rank_of=frozenset().union(*(tensor.rank_of for tensor in found)))


def matmul(trace: Trace, a: Value, b: Value) -> Tensor:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a.shape and b.shape):
        return Tensor()
    trace.fixed_rank |= b.rank_of
    trace.traits.add(Trait.MULTIPLIES_MATRICES)
    trace.read.update(tensor.owner for tensor in (a, b) if tensor.owner)
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    trace.demand(symbols.apply("==", a.shape[-1], b.shape[-1 - len(columns)]), Certainty.INFERRED)
    trace.broadcasts.append((Tensor(a.shape[:-2]), Tensor(b.shape[:-2])))
    return a.fresh((*a.shape[:-1], *columns))


def subscript(trace: Trace, tensor: Tensor, index: Value) -> Tensor:
    items = list(index) if isinstance(index, tuple) else [index]
    if items[:1] != [...]:
        trace.fixed_rank |= tensor.rank_of
    if tensor.shape is None or not all(item in (None, ..., slice(None)) for item in items):
        return replace(tensor, shape=None, sliced=True)
    taken = items.count(slice(None))
    if taken > len(tensor.shape):
        raise Rejected
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * (len(tensor.shape) - taken)
    sizes = iter(tensor.shape)
    shape = tuple(1 if item is None else next(sizes, 1) for item in items)
    return replace(tensor, shape=shape, order=None, sliced=tensor.sliced or bool(tensor.order))


def call(trace: Trace, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """`torch.name(*args)`, or the method of that name on `args[0]`."""
    trace.write(kwargs.get("out"))
    if name in _ALLOCATORS:
        return _allocate(trace, Tensor(dtype=DType("float32")), args, kwargs)
    if name in ("Size", "is_tensor"):
        return tuple(args[0]) if name == "Size" and args and is_sizes(args[0]) else UNKNOWN
    if name == "randint":
        return _allocate(trace, Tensor(dtype=DType("int64")), args[-1:], kwargs)
    plain = name.removesuffix("_")
    trace.accumulates |= plain in _ACCUMULATING or kwargs.get("accumulate") is True
    if args and (plain in _POINTWISE or plain in _RULES or name.endswith("_like")):
        learn(args[0], "tensor")
    if not args or not isinstance(args[0], Tensor):
        return _unmodelled(trace, args)
    tensor, rest = args[0], args[1:]
    if plain in _DIVISIONS and rest and isinstance(rest[0], Tensor) and rest[0].owner:
        trace.divisors.add(rest[0].owner)
    if name in _KEEP_VALUES:
        return tensor
    if name.endswith("_like") or name.removeprefix("new_") in _ALLOCATORS:
        return _allocate(trace, tensor, [tensor.shape] if name.endswith("_like") else rest, kwargs)
    if name in DTYPE_ALIASES or name in DTYPE_BYTES:
        return _to(trace, tensor, [DType(DTYPE_ALIASES.get(name, name))], {})
    if name != plain or kwargs.get("inplace") is True:
        trace.write(tensor)
        if plain in _POINTWISE or plain == "copy":
            elementwise(trace, *args)
        else:
            _unmodelled(trace, args[1:])
        return tensor
    if name == "topk" and tensor.shape and rest and isinstance(rest[0], symbols.Size):
        axis = axis_of(trace, tensor, rest[1] if len(rest) > 1 else kwargs.get("dim", -1))
        trace.demand(axis is None or symbols.apply(">=", tensor.shape[axis], rest[0]), Certainty.INFERRED)
    if name in _POINTWISE:
        if name in _NEED_POSITIVE and tensor.owner:
            trace.positive.add(tensor.owner)
        sides = [side.dtype for side in rest if isinstance(side, Tensor)]
        picks = name == "where" and tensor.dtype == DType("bool")
        return elementwise(trace, *args, dtype=next(iter(sides), DType("float32")) if picks else None)
    if name in _ALONG_AN_AXIS or name in _REDUCTIONS:
        return _along_axis(trace, name, tensor, rest, kwargs)
    return _RULES[name](trace, tensor, rest, kwargs) if name in _RULES else _unmodelled(trace, args)


def _unmodelled(trace: Trace, args: list[Value]) -> Value:
    found = [leaf for leaf in leaves(args) if isinstance(leaf, Tensor)]
    for tensor in found:
        trace.fixed_rank |= tensor.rank_of  # it may well count axes from the front
        trace.note_read(tensor)
    return UNKNOWN


def _sizes(args: list[Value]) -> list[Value]:
    return list(args[0]) if args and isinstance(args[0], tuple | list) else args


def _allocate(trace: Trace, like: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    shape = _sizes(args or [kwargs.get("size")])
    dtype = kwargs.get("dtype") or like.dtype
    if is_sizes(shape):
        trace.allocated.append(tuple(shape))
    rank_of = args[0].tensor.rank_of if args and isinstance(args[0], Shape) else like.rank_of
    return Tensor(
        tuple(shape) if is_sizes(shape) else None, dtype if isinstance(dtype, DType) else None, rank_of=rank_of
    )


def _along_axis(trace: Trace, name: str, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    position = 1 if name == "norm" else 0  # a norm takes its order first
    given = kwargs.get("dim", kwargs.get("axis", args[position] if len(args) > position else None))
    trace.note_read(tensor)
    if given is None:
        return tensor.fresh(tensor.shape if name in _ALONG_AN_AXIS else ())
    axis = axis_of(trace, tensor, given)
    if name in _ALONG_AN_AXIS or axis is None or tensor.shape is None:
        return tensor.fresh(tensor.shape if name in _ALONG_AN_AXIS else None)
    kept = (1,) if kwargs.get("keepdim", kwargs.get("keepdims", args[1:2] == [True])) is True else ()
    return tensor.fresh(tensor.shape[:axis] + kept + tensor.shape[axis + 1 :])


def _to(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    given = [item.dtype if isinstance(item, Tensor) else item for item in (*args, kwargs.get("dtype"))]
    dtype = next((item for item in given if isinstance(item, DType)), tensor.dtype)
    return replace(tensor, dtype=dtype, copied=tensor.copied or dtype != tensor.dtype)


def _query(trace: Trace, tensor: Tensor, items: Sequence[Value] | None, args: list[Value]) -> Value:
    if items is None:
        return UNKNOWN
    if not args:
        return Shape(tensor, items)
    axis = axis_of(trace, tensor, args[0])
    return UNKNOWN if axis is None else items[axis]


def _reshape(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    if args and isinstance(args[0], DType):
        return replace(tensor, dtype=args[0])
    shape = _sizes(args)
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


def _permute(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    axes = [axis for given in _sizes(args) if (axis := axis_of(trace, tensor, given)) is not None]
    if tensor.shape is None or len(axes) < len(_sizes(args)):
        return replace(tensor, shape=None)
    if sorted(axes) != list(range(len(tensor.shape))):
        raise Rejected
    order = tuple(axes.index(axis) for axis in tensor.order or range(len(axes)))
    shape = tuple(tensor.shape[axis] for axis in axes)
    return replace(tensor, shape=shape, order=None if list(order) == sorted(order) else order)


def _transpose(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value], move: bool = False) -> Tensor:
    if args[:1] == args[1:2] or (tensor.shape is not None and len(tensor.shape) < 2):
        return tensor
    a, b = (axis_of(trace, tensor, given) for given in [*args, None, None][:2])
    if a is None or b is None or tensor.shape is None:
        return replace(tensor, shape=None)
    axes = list(range(len(tensor.shape)))
    if move:
        axes.insert(b, axes.pop(a))
    else:
        axes[a], axes[b] = b, a
    return _permute(trace, tensor, [axes], {})


def _flatten(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    first = args[0] if args else kwargs.get("start_dim", 0)
    last = args[1] if len(args) > 1 else kwargs.get("end_dim", -1)
    if tensor.shape is None or not isinstance(first, int) or not isinstance(last, int):
        return replace(tensor, shape=None)
    if first != 0:
        trace.fixed_rank |= tensor.rank_of
    after = tensor.shape[last:][1:]
    return _reshape(trace, tensor, [[*tensor.shape[:first], -1, *after]], {})


def _unsqueeze(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    axis = args[0] if args else kwargs.get("dim")
    if not isinstance(axis, int) or abs(axis) > 8:
        return replace(tensor, shape=None)
    whole = [slice(None)] * (axis if axis >= 0 else -axis - 1)
    return subscript(trace, tensor, (*whole, None) if axis >= 0 else (..., None, *whole))


def _squeeze(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    axis = axis_of(trace, tensor, args[0] if args else kwargs.get("dim"))
    if axis is None or tensor.shape is None or tensor.order:
        return replace(tensor, shape=None)
    trace.demand(symbols.apply("==", tensor.shape[axis], 1), Certainty.INFERRED)
    return replace(tensor, shape=tensor.shape[:axis] + tensor.shape[axis + 1 :])


def _expand(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    shape = args[0].shape if args and isinstance(args[0], Tensor) else _sizes(args)
    if shape is None or not is_sizes(shape) or -1 in shape:
        return replace(tensor, shape=None)
    expanded = replace(tensor, shape=tuple(shape), order=None, sliced=True)
    for own, wanted in zip((tensor.shape or ())[::-1], shape[::-1], strict=False):
        fits = symbols.apply("or", symbols.apply("==", own, 1), symbols.apply("==", own, wanted))
        trace.demand(fits, Certainty.INFERRED)
    trace.fixed_rank |= tensor.rank_of
    return expanded


def _pad(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    widths: Value = args[0] if args else kwargs.get("pad")
    _unmodelled(trace, [tensor])
    if tensor.shape is None or not is_sizes(widths) or len(widths) > 2 * len(tensor.shape):
        return tensor.fresh(None)
    sides = [widths[2 * axis : 2 * axis + 2] for axis in reversed(range(len(tensor.shape)))]
    return tensor.fresh([symbols.fold("+", [size, *both]) for size, both in zip(tensor.shape, sides, strict=True)])


def _broadcast(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> tuple[Value, ...]:
    for other in args:
        learn(other, "tensor")
    return tensor, *(_expand(trace, other, [tensor], {}) if isinstance(other, Tensor) else other for other in args)


def _linear(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    weight, bias = [*args, kwargs.get("bias"), None][:2]
    learn(weight, "tensor")
    learn(bias, "tensor")
    if not isinstance(weight, Tensor):
        return Tensor()
    result = matmul(trace, tensor, _transpose(trace, weight, [-2, -1], {}))
    return elementwise(trace, result, bias)


def _multiply(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    other = args[0] if args else UNKNOWN
    learn(other, "tensor")
    return matmul(trace, tensor, other)


def _require_ranks(trace: Trace, operands: list[Value], ranks: tuple[int, ...]) -> None:
    for operand, rank in zip(operands, ranks, strict=False):
        if isinstance(operand, Tensor) and operand.shape is not None:
            if len(operand.shape) != rank:
                raise Rejected
            trace.fixed_rank |= operand.rank_of
        trace.steps += 1  # so that getting the first operand right counts as progress


def _of_rank(*ranks: int) -> Rule:
    def rule(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
        _require_ranks(trace, [tensor, *args], ranks)
        return _multiply(trace, tensor, args, kwargs)

    return rule


def _convolution(rank: int) -> Rule:
    def rule(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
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


def _pooling(axes: int) -> Rule:
    def rule(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
        given = dict(zip(("kernel_size", "stride", "padding"), args, strict=False)) | kwargs
        _unmodelled(trace, [tensor])
        if tensor.shape is not None and len(tensor.shape) not in (axes + 1, axes + 2):
            raise Rejected
        sizes: list[Value] = [given.get("kernel_size"), given.get("padding", 0)]
        if tensor.shape and is_sizes(sizes):
            window = sizes[0]
            margins = symbols.apply("*", 2, sizes[1])
            fits = [symbols.apply("<=", window, symbols.apply("+", size, margins)) for size in tensor.shape[-axes:]]
            trace.demand(symbols.apply("and", symbols.apply("<=", margins, window), *fits), Certainty.INFERRED)
        return tensor.fresh(None)

    return rule


def _require_vectors(trace: Trace, size: Value, *operands: Value) -> None:
    for operand in operands:
        learn(operand, "tensor")
        _require_ranks(trace, [operand], (1,))
        if isinstance(operand, Tensor) and operand.shape:
            trace.demand(symbols.apply("==", operand.shape[0], size), Certainty.INFERRED)
            trace.note_read(operand)


def _per_channel(*parameters: str) -> Rule:
    """A norm over (batch, channels, ...), with the names of its parameters after the input."""

    def rule(trace: Trace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
        given = dict(zip(parameters, args, strict=False)) | kwargs
        _unmodelled(trace, [tensor])
        if tensor.shape and len(tensor.shape) > 1:
            vectors = [given.get(name) for name in parameters if name != "num_groups"]
            _require_vectors(trace, tensor.shape[1], *vectors)
        return tensor.fresh(tensor.shape)

    return rule


_RULES: dict[str, Rule] = {
    "size": lambda trace, t, args, kwargs: _query(trace, t, t.shape, [*args, *kwargs.values()]),
    "stride": lambda trace, t, args, kwargs: _query(trace, t, t.strides(), [*args, *kwargs.values()]),
    **dict.fromkeys(("dim", "ndimension"), lambda trace, t, *_: attribute(trace, t, "ndim")),
    **dict.fromkeys(("numel", "nelement"), lambda _, t, *__: UNKNOWN if t.shape is None else symbols.product(t.shape)),
    "element_size": lambda _, t, *__: DTYPE_BYTES[t.dtype.name] if t.dtype else UNKNOWN,
    "is_floating_point": lambda _, t, *__: t.dtype.is_float if t.dtype else UNKNOWN,
    "is_complex": lambda *_: False,
    "is_contiguous": lambda _, t, *__: UNKNOWN if t.order or t.sliced else True,
    **dict.fromkeys(("data_ptr", "get_device", "storage_offset"), lambda *_: UNKNOWN),
    "contiguous": lambda _, t, *__: t.packed(),
    "clone": lambda _, t, *__: replace(t.packed(), copied=True),
    **dict.fromkeys(("to", "type", "type_as"), _to),
    **dict.fromkeys(("view", "reshape"), _reshape),
    **dict.fromkeys(
        ("view_as", "reshape_as"),
        lambda trace, t, args, _: _reshape(trace, t, [getattr(next(iter(args), None), "shape", None)], {}),
    ),
    **dict.fromkeys(("flatten", "ravel"), _flatten),
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "permute": _permute,
    "transpose": _transpose,
    "t": lambda trace, t, *_: _transpose(trace, t, [0, 1], {}),
    "movedim": lambda trace, t, args, kwargs: _transpose(trace, t, args, kwargs, move=True),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to"), _expand),
    "broadcast_tensors": _broadcast,
    "pad": _pad,
    "matmul": _multiply,
    "mm": _of_rank(2, 2),
    "bmm": _of_rank(3, 3),
    "mv": _of_rank(2, 1),
    "dot": _of_rank(1, 1),
    "linear": _linear,
    **{f"{kind}_pool{axes}d": _pooling(axes) for kind in ("max", "avg") for axes in (1, 2, 3)},
    "group_norm": _per_channel("num_groups", "weight", "bias"),
    **dict.fromkeys(("batch_norm", "instance_norm"), _per_channel("running_mean", "running_var", "weight", "bias")),
    **{f"conv{axes}d": _convolution(axes + 2) for axes in (1, 2, 3)},
}
