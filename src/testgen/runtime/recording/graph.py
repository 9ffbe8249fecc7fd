"""Where each tensor of a test came from. The graph holds a few values of each tensor, and never the tensor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import torch

_SAMPLED = 96
_STRIDE = 2654435761  # spreads the samples over rows and columns alike

COPIES = {
    *("to", "float", "double", "half", "bfloat16", "type", "type_as", "long", "int", "cpu", "cuda", "npu", "clone"),
    *("detach", "detach_", "contiguous", "requires_grad_", "data", "as_tensor", "resolve_conj", "resolve_neg"),
}
RESHAPES = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "view_as", "reshape_as", "ravel"}
TRANSPOSES = {"transpose", "swapaxes", "t", "T", "mT", "permute"}


@dataclass(eq=False)
class Activation:
    """One run of a Python function."""

    code: CodeType
    namespace: dict[str, Any]  # its module's
    caller: Activation | None
    site: CallSite | None
    arguments: dict[str, Any]  # with a `TensorUse` for each tensor
    live: dict[str, Any]  # the very objects, until it returns
    built: Construction | None = None  # of the module whose `forward` it is
    weights: dict[str, TensorUse] = field(default_factory=dict)  # that module's
    has_launched: bool = False
    failed_at: int = 0  # the line at which an exception last passed through it
    visits: Counter[int] = field(default_factory=Counter)  # of its instructions
    has_grad_mode: bool = field(default_factory=torch.is_grad_enabled)  # as it began
    repeats: Counter[tuple[int, object]] = field(default_factory=Counter)  # by instruction and what it called

    @property
    def lineage(self) -> Iterator[Activation]:
        activation: Activation | None = self
        while activation:
            yield activation
            activation = activation.caller


@dataclass(frozen=True)
class CallSite:
    """The place of a call."""

    activation: Activation
    line: int
    instruction: int


@dataclass(frozen=True)
class Construction:
    kind: type
    arguments: dict[str, Any] | None  # None if it was built unseen
    site: CallSite | None
    training: bool = False
    buffers: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class TorchStep:
    function: Any
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    site: CallSite | None
    is_in_place: bool = False

    @property
    def operand(self) -> TensorUse | None:
        return self.args[0] if self.args and isinstance(self.args[0], TensorUse) else None


@dataclass(eq=False)
class Provenance:
    """With none of a step, a function and a launch, the tensor was made unseen."""

    time: int
    step: TorchStep | None = None
    returned_by: Activation | None = None
    path: tuple[Any, ...] = ()  # to it, in what the step or the function gave
    launched_by: Activation | None = None  # a kernel was given its memory
    inner: TensorUse | None = None  # the same tensor, inside the function or before the launch
    is_stand_in: bool = False  # it comes of a launch that was left out


@dataclass(frozen=True, eq=False)
class TensorUse:
    """A tensor, as it was when something took it."""

    origin: Provenance
    shape: tuple[int, ...]
    dtype: torch.dtype
    sample: torch.Tensor | None  # of its elements in their logical order, so a reshape has the same

    def has_values_of(self, other: TensorUse) -> bool:
        """Up to a cast."""
        if (
            self.sample is None
            or other.sample is None
            or torch.Size(self.shape).numel() != torch.Size(other.shape).numel()
        ):
            return False
        if (
            self.dtype.is_floating_point != other.dtype.is_floating_point
            or self.dtype.is_complex != other.dtype.is_complex
        ):
            return False
        narrow = (
            min(self.dtype, other.dtype, key=lambda dtype: dtype.itemsize) if self.dtype.is_floating_point else None
        )
        ours, theirs = (each if narrow is None else each.to(narrow).double() for each in (self.sample, other.sample))
        return bool((ours == theirs).all())

    @property
    def is_constant(self) -> bool:
        return self.sample is not None and self.sample.numel() > 1 and bool((self.sample == self.sample[0]).all())


class FieldName(str):
    """A step of a path that leads into an object."""


def spelt(path: tuple[Any, ...]) -> str:
    return "".join(f".{key}" if isinstance(key, FieldName) else f"[{key!r}]" for key in path)


def sample_of(tensor: torch.Tensor) -> torch.Tensor | None:
    count = tensor.numel()
    if not count or tensor.is_meta:
        return None
    places = torch.arange(min(count, _SAMPLED), device=tensor.device)
    if count > _SAMPLED:
        places = places * _STRIDE % count
    values = tensor.detach()
    if values.dtype.itemsize == 1 and values.is_floating_point():  # `take` lacks these types
        return values.view(torch.uint8).take(places).view(values.dtype).cpu().float()
    return values.take(places).cpu()


def uses_in(tree: Any) -> Iterator[TensorUse]:
    if isinstance(tree, TensorUse):
        yield tree
    elif isinstance(tree, tuple | list | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from uses_in(item)


def axes_of(step: TorchStep, rank: int) -> list[int] | None:
    """For a transposition, the operand's axis behind each of the result's."""
    numbers = [*step.args[1:], *step.kwargs.values()]
    if len(numbers) == 1 and isinstance(numbers[0], tuple | list):
        numbers = list(numbers[0])
    axes = list(range(rank))
    if step.name not in TRANSPOSES or not rank or not all(type(number) is int for number in numbers):
        return None
    if step.name == "permute":
        return [number % rank for number in numbers]
    if step.name in ("t", "T"):
        return axes[::-1]
    first, second = numbers or (-2, -1)
    axes[first], axes[second] = axes[second], axes[first]
    return axes


def inverse(axes: list[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]
