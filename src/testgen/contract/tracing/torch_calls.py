"""Torch's functions, methods and attributes, by name. Only as many as wrappers and references commonly use."""

from collections.abc import Sequence
from dataclasses import replace

from testgen.contract.tracing import functional, symbols, views
from testgen.contract.tracing.tensors import Shape, TorchRule, axis_of, elementwise, listed_sizes, note_use
from testgen.contract.tracing.trace import CallTrace, Use, learn
from testgen.contract.tracing.values import (
    DTYPE_ALIASES,
    DTYPE_BYTES,
    UNKNOWN,
    DType,
    Method,
    OpenRange,
    Tensor,
    Value,
    holds_tensor,
    is_sizes,
)
from testgen.model.containers import ContainerKind
from testgen.model.contract import Certainty

ATTRIBUTES = {"shape", "dtype", "device", "ndim", "T", "mT", "data", "is_cuda", "is_npu", "requires_grad", "layout"}
ATTRIBUTES |= {"is_cpu", "is_meta", "is_sparse", "is_quantized", "is_nested", "real", "imag", "itemsize", "nbytes"}
_JOINS = {"cat", "concat", "concatenate", "stack", "hstack", "vstack"}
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


def attribute(trace: CallTrace, tensor: Tensor, name: str) -> Value:
    if name in ("T", "mT"):
        return views.transpose(trace, tensor, [-2, -1], {})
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


def call(trace: CallTrace, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """`torch.name(*args)`, or the method of that name on `args[0]`."""
    trace.write(kwargs.get("out"))
    trace.allocates_blanks |= "empty" in name.split("_")
    if name in _ALLOCATORS:
        return _allocate(trace, Tensor(dtype=DType("float32")), args, kwargs)
    if name in ("Size", "is_tensor"):
        return tuple(args[0]) if name == "Size" and args and is_sizes(args[0]) else UNKNOWN
    if name in ("result_type", "promote_types"):  # known where there is nothing to promote
        dtypes = [each.dtype if isinstance(each, Tensor) else each for each in args]
        return dtypes[0] if len(dtypes) == 2 and isinstance(dtypes[0], DType) and dtypes[0] == dtypes[1] else UNKNOWN
    if name == "arange" and len(args) in (1, 2, 3) and is_sizes(args):
        ends = OpenRange.of(*args)
        return Tensor((symbols.apply("cdiv", symbols.apply("-", ends.stop, ends.start), ends.step),))
    if name == "randint":
        return _allocate(trace, Tensor(dtype=DType("int64")), args[-1:], kwargs)
    if name in _JOINS and args:
        learn(args[0], "object", Use(ContainerKind.LIST))
        if name in ("cat", "concat", "concatenate", "stack") and isinstance(args[0], tuple | list):
            _demand_alike(trace, args[0], None if name == "stack" else [*args[1:], kwargs.get("dim", 0)][0])
    plain = name.removesuffix("_")
    trace.accumulates |= plain in _ACCUMULATING or kwargs.get("accumulate") is True
    if args and (plain in _POINTWISE or plain in _RULES or name.endswith("_like")):
        learn(args[0], "tensor")
    if not args or not isinstance(args[0], Tensor):
        return _unmodelled(trace, name, args)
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
            note_use(trace, args[1:])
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
    return _RULES[name](trace, tensor, rest, kwargs) if name in _RULES else _unmodelled(trace, name, args)


def _demand_alike(trace: CallTrace, items: Sequence[Value], axis: Value) -> None:
    """Arguments that are joined agree in every size, but for that along the axis if there is one."""
    tensors = [item for item in items if isinstance(item, Tensor) and item.owner and "." in item.owner]
    shapes = [tensor.shape for tensor in tensors if tensor.shape is not None]
    if len(shapes) < max(len(items), 2):
        return
    free = None if axis is None else axis_of(trace, tensors[0], axis)
    for shape in shapes[1:] if axis is None or free is not None else ():
        trace.demand(len(shape) == len(shapes[0]))
        for place in (place for place in range(len(shape)) if place != free):
            trace.demand(symbols.apply("==", shapes[0][place], shape[place]), Certainty.INFERRED)


def _unmodelled(trace: CallTrace, name: str, args: list[Value]) -> Value:
    note_use(trace, args)
    if holds_tensor(args):
        trace.skip(f"testgen has no rule for `{name}`, so its result is unknown")
    return UNKNOWN


def _allocate(trace: CallTrace, like: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    shape = listed_sizes(args or [kwargs.get("size")])
    dtype = kwargs.get("dtype") or like.dtype
    if is_sizes(shape):
        trace.allocated.append(tuple(shape))
    rank_of = args[0].tensor.rank_of if args and isinstance(args[0], Shape) else like.rank_of
    return Tensor(
        tuple(shape) if is_sizes(shape) else None, dtype if isinstance(dtype, DType) else None, rank_of=rank_of
    )


def _along_axis(trace: CallTrace, name: str, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    position = 1 if name == "norm" else 0  # a norm takes its order first
    given = kwargs.get("dim", kwargs.get("axis", args[position] if len(args) > position else None))
    trace.note_read(tensor)
    is_whole = tensor.dtype is not None and not tensor.dtype.is_float
    if name.startswith("arg") or (is_whole and name.endswith(("sum", "prod"))):
        tensor = replace(tensor, dtype=DType("int64"))
    if isinstance(kwargs.get("dtype"), DType) and is_whole:
        tensor = replace(tensor, dtype=kwargs["dtype"])
    if given is None:
        return tensor.fresh(tensor.shape if name in _ALONG_AN_AXIS else ())
    axis = axis_of(trace, tensor, given)
    if name in _ALONG_AN_AXIS or axis is None or tensor.shape is None:
        return tensor.fresh(tensor.shape if name in _ALONG_AN_AXIS else None)
    kept = (1,) if kwargs.get("keepdim", kwargs.get("keepdims", args[1:2] == [True])) is True else ()
    return tensor.fresh(tensor.shape[:axis] + kept + tensor.shape[axis + 1 :])


def _to(trace: CallTrace, tensor: Tensor, args: list[Value], kwargs: dict[str, Value]) -> Tensor:
    given = [item.dtype if isinstance(item, Tensor) else item for item in (*args, kwargs.get("dtype"))]
    dtype = next((item for item in given if isinstance(item, DType)), tensor.dtype)
    return replace(tensor, dtype=dtype, copied=tensor.copied or dtype != tensor.dtype)


def _query(trace: CallTrace, tensor: Tensor, items: Sequence[Value] | None, args: list[Value]) -> Value:
    if items is None:
        return UNKNOWN
    if not args:
        return Shape(tensor, items)
    axis = axis_of(trace, tensor, args[0])
    return UNKNOWN if axis is None else items[axis]


_RULES: dict[str, TorchRule] = {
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
    **dict.fromkeys(("view", "reshape"), views.reshape),
    **dict.fromkeys(
        ("view_as", "reshape_as"),
        lambda trace, t, args, _: views.reshape(trace, t, [getattr(next(iter(args), None), "shape", None)], {}),
    ),
    **dict.fromkeys(("flatten", "ravel"), views.flatten),
    "squeeze": views.squeeze,
    "unsqueeze": views.unsqueeze,
    "permute": views.permute,
    "transpose": views.transpose,
    "t": lambda trace, t, *_: views.transpose(trace, t, [0, 1], {}),
    "movedim": lambda trace, t, args, kwargs: views.transpose(trace, t, args, kwargs, move=True),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to"), views.expand),
    "broadcast_tensors": views.broadcast,
    "pad": functional.pad,
    "matmul": functional.multiply,
    "mm": functional.of_rank(2, 2),
    "bmm": functional.of_rank(3, 3),
    "mv": functional.of_rank(2, 1),
    "dot": functional.of_rank(1, 1),
    "linear": functional.linear,
    **{f"{kind}_pool{axes}d": functional.pooling(axes) for kind in ("max", "avg") for axes in (1, 2, 3)},
    "group_norm": functional.per_channel("num_groups", "weight", "bias"),
    **dict.fromkeys(
        ("batch_norm", "instance_norm"), functional.per_channel("running_mean", "running_var", "weight", "bias")
    ),
    **{f"conv{axes}d": functional.convolution(axes + 2) for axes in (1, 2, 3)},
}
