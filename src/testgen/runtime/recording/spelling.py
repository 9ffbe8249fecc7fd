"""One step of torch's, as Python would be written for it."""

import inspect
from typing import Any

import torch
from torch.overrides import resolve_name

from testgen.runtime.recording import graph
from testgen.runtime.recording.graph import TorchStep

_SIGNS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "matmul": "@",
    "remainder": "%",
    "pow": "**",
    "__pow__": "**",
    "__floordiv__": "//",
    "__and__": "&",
    "__or__": "|",
    "__rshift__": ">>",
    "__lshift__": "<<",
    "__eq__": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
_REFLECTED = {"__rsub__": "-", "__rdiv__": "/", "__rtruediv__": "/", "__rpow__": "**"}
_AUGMENTED = {"__iadd__": "add_", "__isub__": "sub_", "__imul__": "mul_", "__itruediv__": "div_"}
_PROPERTIES = {"T", "mT", "H", "mH", "real", "imag", "data"}


class NoReference(Exception):
    """Why an expected value can't be computed from the operator's arguments alone."""


def expression_of(step: TorchStep, args: list[str], keywords: list[str]) -> str:
    if step.operand and len(args) == 2 and not keywords:
        if step.name in _SIGNS and _is_method(step):
            return f"{args[0]} {_SIGNS[step.name]} {args[1]}"
        if step.name in _REFLECTED:
            return f"{args[1]} {_REFLECTED[step.name]} {args[0]}"
        if step.name == "__getitem__":
            return f"{args[0]}[{args[1]}]"
    if step.name == "__invert__":
        return f"~{args[0]}"
    if step.is_in_place and args:
        args = [f"{args[0]}.clone()", *args[1:]]
    if step.name in _PROPERTIES:
        return f"{args[0]}.{step.name}"
    if step.operand and _is_method(step):
        return f"{args[0]}.{_AUGMENTED.get(step.name, step.name)}({', '.join([*args[1:], *keywords])})"
    return f"{_torch_name(step)}({', '.join([*args, *keywords])})"


def without_defaults(step: TorchStep) -> dict[str, Any]:
    """Torch's own Python functions pass on every keyword."""
    parameters = (
        inspect.signature(step.function).parameters
        if step.kwargs and inspect.isfunction(inspect.unwrap(step.function))
        else {}
    )
    unset = [name for name, each in parameters.items() if each.default is None or name.startswith("_")]
    return {key: value for key, value in step.kwargs.items() if not (key in unset and (value is None or key[0] == "_"))}


def _is_method(step: TorchStep) -> bool:
    return (
        getattr(torch.Tensor, step.name, None) is step.function
        or step.name.startswith("__")
        or step.name in graph.COPIES
    )


def _torch_name(step: TorchStep) -> str:
    for namespace in "torch.nn.functional", "torch", "torch.linalg", "torch.special", "torch.fft":
        owner: Any = torch
        for part in namespace.split(".")[1:]:
            owner = getattr(owner, part)
        for name in step.name, step.name.partition("_")[2], step.name.replace("_", ""):
            if vars(owner).get(name) is step.function:
                return f"{namespace}.{name}"
    name = resolve_name(step.function) or ""
    if name.startswith("aten."):
        return f"torch.ops.{name}"
    if not name.startswith("torch."):
        raise NoReference(f"it calls {step.name}, which isn't torch's own")
    return name
