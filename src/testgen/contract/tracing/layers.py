"""torch.nn's layers, as far as their weights fix the shape of an input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from testgen.contract.tracing import symbols, tensors, torch_calls
from testgen.contract.tracing.trace import CallTrace, WouldRaise, learn
from testgen.contract.tracing.values import UNKNOWN, DType, Instance, Tensor, Value
from testgen.model.contract import Certainty


@dataclass(frozen=True)
class Forward:
    """What calling a layer does."""

    apply: Callable[[CallTrace, Tensor], Value]

    def __call__(self, trace: CallTrace, args: list[Value]) -> Value:
        given = args[0] if args else UNKNOWN
        learn(given, "tensor")
        return self.apply(trace, given) if isinstance(given, Tensor) else UNKNOWN


def _layer(
    weight: tuple[int, ...], bias: tuple[int, ...], apply: Callable[[CallTrace, Tensor], Value], **more: Value
) -> Instance:
    held = {"weight": Tensor(weight, DType("float32")), "bias": Tensor(bias, DType("float32"))}
    return Instance(attributes={**held, **more, "forward": Forward(apply)})


def _has_sizes(trace: CallTrace, tensor: Tensor, sizes: dict[int, int], ranks: tuple[int, ...] = ()) -> Tensor:
    if tensor.shape is not None:
        if ranks and len(tensor.shape) not in ranks:
            raise WouldRaise
        for axis, size in sizes.items():
            own = tensor.shape[tensors.axis_of(trace, tensor, axis) or 0]
            trace.demand(symbols.apply("==", own, size), Certainty.INFERRED)
    return tensors.elementwise(trace, tensor)


def _linear(inputs: int, outputs: int) -> Instance:
    def apply(trace: CallTrace, tensor: Tensor) -> Value:
        return torch_calls.call(trace, "linear", [tensor, Tensor((outputs, inputs))], {})

    return _layer((outputs, inputs), (outputs,), apply, in_features=inputs, out_features=outputs)


def _convolution(axes: int, inputs: int, outputs: int, window: int | tuple[int, ...]) -> Instance:
    sides = window if isinstance(window, tuple) else (window,) * axes
    weight = (outputs, inputs, *sides)
    return _layer(weight, (outputs,), lambda trace, x: torch_calls.call(trace, f"conv{axes}d", [x, Tensor(weight)], {}))


def _over_last_axes(shape: int | tuple[int, ...]) -> Instance:
    sizes = shape if isinstance(shape, tuple) else (shape,)
    apply = partial(_has_sizes, sizes=dict(enumerate(sizes, -len(sizes))))
    return _layer(sizes, sizes, apply, normalized_shape=sizes)


def _over_channels(ranks: tuple[int, ...], channels: int) -> Instance:
    statistics = dict.fromkeys(("running_mean", "running_var"), Tensor((channels,), DType("float32")))
    return _layer((channels,), (channels,), partial(_has_sizes, sizes={1: channels}, ranks=ranks), **statistics)


# Each with the names of the arguments that it is built from.
_LAYERS: dict[str, tuple[Callable[..., Instance], tuple[str, ...]]] = {
    "Linear": (_linear, ("in_features", "out_features")),
    **{f"Conv{n}d": (partial(_convolution, n), ("in_channels", "out_channels", "kernel_size")) for n in (1, 2, 3)},
    **dict.fromkeys(("LayerNorm", "RMSNorm"), (_over_last_axes, ("normalized_shape",))),
    "BatchNorm1d": (partial(_over_channels, (2, 3)), ("num_features",)),
    **{f"BatchNorm{n}d": (partial(_over_channels, (n + 2,)), ("num_features",)) for n in (2, 3)},
    "GroupNorm": (lambda _, channels: _over_channels((), channels), ("num_groups", "num_channels")),
}


def construct(name: str, args: list[Value], kwargs: dict[str, Value]) -> Instance | None:
    if name == "Sequential":
        return Instance(attributes={"forward": Forward(partial(_in_turn, args))})
    build, names = _LAYERS.get(name, (None, ()))
    given = dict(zip(names, args, strict=False)) | kwargs
    values = [tuple(value) if isinstance(value := given.get(key), list) else value for key in names]
    is_known = all(type(part) is int for value in values for part in (value if isinstance(value, tuple) else [value]))
    return build(*values) if build and is_known and kwargs.get("groups", 1) == 1 else None


def _in_turn(members: list[Value], trace: CallTrace, value: Value) -> Value:
    for member in members:
        forward = member.attributes.get("forward") if isinstance(member, Instance) else None
        value = forward(trace, [value]) if isinstance(forward, Forward) else UNKNOWN
    return value
