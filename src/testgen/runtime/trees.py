"""Nested tuples, lists, mappings and objects that hold tensors and plain values."""

import dataclasses
import enum
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache, partial
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np
import torch

PLAIN = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device)
_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "triton", "tilelang", "tvm"} - {"argparse"}
_MAX_NESTED_OBJECTS = 4


@lru_cache(maxsize=1024)
def _slots(cls: type) -> tuple[str, ...] | None:
    """None unless all that its instances hold is in their attributes."""
    if cls is SimpleNamespace:
        return ()
    is_ours = str(cls.__module__).partition(".")[0] not in _LIBRARIES
    is_bare = cls.__new__ is object.__new__ or issubclass(cls, SimpleNamespace)  # type: ignore[comparison-overlap]
    if not is_ours or not is_bare or issubclass(cls, torch.nn.Module | enum.Enum):
        return None
    return tuple(k for base in cls.__mro__ for k, v in vars(base).items() if isinstance(v, MemberDescriptorType))


def _attributes(tree: Any, around: tuple[Any, ...]) -> dict[str, Any]:
    """Of a dataclass or a plain object; nothing for anything else. `around` are the objects that it lies in."""
    slots = _slots(type(tree))  # type: ignore[arg-type]
    if slots is None or len(around) >= _MAX_NESTED_OBJECTS or any(tree is outer for outer in around):
        return {}
    found: dict[str, Any] = {}
    for name in (*slots, "__dict__"):
        with suppress(AttributeError):
            value = object.__getattribute__(tree, name)
            found.update(value if name == "__dict__" else {name: value})
    return found


def leaves(tree: Any, path: str = "", *, dots: bool = False, around: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The paths are those of its snapshot. With `dots`, they spell attributes as the operator's code does."""
    if dots and isinstance(tree, tuple) and hasattr(tree, "_fields"):
        for name, item in zip(tree._fields, tree, strict=True):
            yield from leaves(item, f"{path}.{name}", dots=dots, around=around)
    elif isinstance(tree, Mapping | tuple | list):
        for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(item, f"{path}[{key!r}]", dots=dots, around=around)
    elif attributes := _attributes(tree, around):
        for name, item in attributes.items():
            yield from leaves(
                item, f"{path}.{name}" if dots else f"{path}[{name!r}]", dots=dots, around=(*around, tree)
            )
    else:
        yield path, tree


def tensors(tree: Any, path: str = "", *, dots: bool = False) -> dict[str, torch.Tensor]:
    return {where: leaf for where, leaf in leaves(tree, path, dots=dots) if isinstance(leaf, torch.Tensor)}


def outline(tree: Any, describe: Callable[[torch.Tensor], Any]) -> str:
    """Equal for trees that differ only in what `describe` leaves out."""
    return repr([(path, describe(leaf) if isinstance(leaf, torch.Tensor) else leaf) for path, leaf in leaves(tree)])


def mapped(tree: Any, change: Callable[[torch.Tensor], Any], reclass: Callable[[type], Any] = lambda cls: cls) -> Any:
    """The same containers around changed tensors. `reclass` may put another class in the place of each object's."""

    def rebuilt(node: Any, around: tuple[Any, ...]) -> Any:
        if isinstance(node, torch.Tensor):
            return change(node)
        if isinstance(node, enum.Enum):
            return reclass(type(node)).__members__.get(node.name, node)
        if isinstance(node, Mapping):
            return {key: rebuilt(item, around) for key, item in node.items()}
        if isinstance(node, tuple | list):
            items = [rebuilt(item, around) for item in node]
            return reclass(type(node))._make(items) if hasattr(node, "_make") else type(node)(items)
        if attributes := _attributes(node, around):
            cls = reclass(type(node))
            twin = cls.__new__(cls)
            for name, item in attributes.items():
                store = vars(twin).__setitem__ if name not in (_slots(cls) or ()) else partial(object.__setattr__, twin)
                store(name, rebuilt(item, (*around, node)))
            return twin
        return node

    return rebuilt(tree, ())


def is_cpu_or_cuda(tensor: torch.Tensor) -> bool:
    """Their memory is plain bytes. `is_cuda` can't tell: torch_npu's `transfer_to_npu` makes it true on an NPU."""
    return tensor.is_cpu or tensor.device.type == "cuda"


def _unwatched(*tensors: torch.Tensor) -> AbstractContextManager[Any]:
    """Our own copying needn't go through the backend's function mode, which triples its cost."""
    return torch._C.DisableTorchFunction() if all(type(t) is torch.Tensor for t in tensors) else nullcontext()


def snapshot(tree: Any, around: tuple[Any, ...] = ()) -> Any:
    """The values as they are now, on the CPU, in plain containers."""
    if isinstance(tree, torch.Tensor):
        if not is_cpu_or_cuda(tree):
            tree = _downloaded(tree)
        with _unwatched(tree):
            dense = tree.detach() if tree.layout == torch.strided else tree.detach().to_dense()
            return dense.resolve_conj().resolve_neg().to("cpu", copy=True, memory_format=torch.contiguous_format)
    if isinstance(tree, np.ndarray | np.generic) and tree.dtype.kind in "biufc":
        return torch.from_numpy(np.array(tree)) if isinstance(tree, np.ndarray) else tree.item()
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        tree = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    elif not isinstance(tree, Mapping) and (attributes := _attributes(tree, around)):
        tree, around = attributes, (*around, tree)
    if isinstance(tree, Mapping):
        return {key: snapshot(item, around) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [snapshot(item, around) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    return tree


def _downloaded(tensor: torch.Tensor) -> torch.Tensor:
    """By a plain copy, since a young backend may have no other operation, not even `detach`."""
    with torch.no_grad():
        copy = tensor.cpu()
    return copy if type(copy) is torch.Tensor else copy.as_subclass(torch.Tensor)


def _through_host(tensor: torch.Tensor) -> torch.Tensor:
    """A copy on a device whose storage can't be handled. It has the same strides if the device can give them."""
    values: torch.Tensor = snapshot(tensor)
    if not tensor.is_contiguous():
        with suppress(Exception):
            reach = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
            offsets = torch.arange(reach, device="cpu").as_strided(tensor.shape, tensor.stride())
            memory = values.new_zeros(reach).index_put_((offsets,), values)
            view: torch.Tensor = memory.to(tensor.device).as_strided(tensor.shape, tensor.stride())
            if same_bits(snapshot(view), values):
                return view
    return values.to(tensor.device)


def replica(tree: Any) -> Any:
    """A copy that an operator can't tell from the original: same device, strides and shared storage."""
    storages: dict[int, torch.UntypedStorage] = {}
    copies: dict[int, torch.Tensor] = {}

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) in copies:
            return copies[id(tensor)]
        if not is_cpu_or_cuda(tensor) and not tensor.is_meta and tensor.layout == torch.strided:
            twin = _through_host(tensor)
        elif (
            type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided or tensor.is_conj()
        ):
            twin = tensor.detach().clone()
        else:
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in storages:
                storages[storage.data_ptr()] = storage.clone()  # type: ignore[no-untyped-call]
            place = (tensor.storage_offset(), tensor.shape, tensor.stride())
            twin = tensor.new_zeros(0).set_(storages[storage.data_ptr()], *place)
        return copies.setdefault(id(tensor), twin.requires_grad_(tensor.requires_grad))

    return mapped(tree, copy)


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """Each element's bytes, as one more dimension."""
    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1).clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).reshape(*tensor.shape, tensor.element_size())


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    with _unwatched(a, b):
        return a.dtype == b.dtype and a.shape == b.shape and torch.equal(bits(a), bits(b))


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.layout == b.layout == torch.strided and _memory(a) == _memory(b) != 0


def _memory(tensor: torch.Tensor) -> int:
    """Its storage's address. A wrapper has none, but autograd knows what it is a view of."""
    with suppress(RuntimeError):
        if (address := tensor.untyped_storage().data_ptr()) or tensor.is_cpu:
            return address
    return id(tensor if tensor._base is None else tensor._base)
