"""The shapes, strides and dtypes that one of torch's operators would give, worked out with no values."""

from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

Operator = Any  # an OpOverload


class PlainDispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import dynamo to turn it off


@cache
def use_native_rules() -> None:
    """For good. torch covers its own rules with some in Python, which import sympy and dynamo: 2.5 s and 140 MB."""
    torch._meta_registrations._meta_lib_dont_use_me_use_register_meta._destroy()  # type: ignore[no-untyped-call]


def quick_shapes(func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result as meta tensors, or None if no quick rule gives it. An error of the call's own is raised."""
    if func._opname == "randperm" and "out" not in kwargs:
        return torch.empty(args[0], dtype=kwargs.get("dtype") or torch.int64, device="meta")
    try:
        return _on_meta(func, args, kwargs)
    except NotImplementedError:
        if torch.Tag.pointwise not in func.tags:
            return None
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    shape = torch.broadcast_tensors(*map(_meta, tensors))[0].shape  # type: ignore[no-untyped-call]
    args, kwargs = tree_map_only(torch.Tensor, lambda x: torch.ones((1,) * x.dim(), dtype=x.dtype), (args, kwargs))
    return tree_map_only(torch.Tensor, lambda x: x.new_empty(shape, device="meta"), func(*args, **kwargs))


def slow_shapes(func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """By torch's rule in Python, or None if it has none."""
    if _python_rule(func) is None:
        return None
    with _PythonRules():
        return _on_meta(func, args, kwargs)


class _PythonRules(PlainDispatchMode):  # type: ignore[no-untyped-call]
    """They call further operators that have no other rule."""

    def __torch_dispatch__(self, func: Operator, types: object, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return func(*args, **(kwargs or {}))
        except NotImplementedError:
            if (rule := _python_rule(func)) is None:
                raise
        with self:
            return rule(*args, **(kwargs or {}))


def _python_rule(func: Operator) -> Operator | None:
    tables = torch._decomp.global_decomposition_table
    return next((tables[kind][func] for kind in ("meta", "post_autograd") if func in tables[kind]), None)


def _meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _on_meta(func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = tree_map_only(torch.Tensor, _meta, (args, kwargs))
    if any(argument.name == "device" and argument.kwarg_only for argument in func._schema.arguments):
        kwargs["device"] = torch.device("meta")
    if "generator" in kwargs:
        kwargs["generator"] = None
    return func(*args, **kwargs)
