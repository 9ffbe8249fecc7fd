"""Results as raw bytes, on their way from the process that made them to the one that compares them."""

import base64
from typing import Any

import torch

from testgen.runtime import trees
from testgen.runtime.formats import weights
from testgen.runtime.harness import evidence


def plain(result: Any) -> Any:
    """A snapshot. A subclass of Tensor could work out its values only now, or answer any comparison with yes."""

    def own_values(tensor: torch.Tensor) -> Any:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) or not trees.is_cpu_or_cuda(tensor)
        return tensor if is_plain and not tensor.is_meta else NotImplemented

    return trees.snapshot(trees.mapped(result, own_values) if _has_subclass(result) else result)


def _has_subclass(result: Any) -> bool:
    return any(type(tensor) is not torch.Tensor or tensor.is_meta for tensor in trees.tensors(result).values())


def packed(tree: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return evidence.encode(tree, lambda data: base64.b64encode(data).decode())


def unpacked(node: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return evidence.decode(node, base64.b64decode)


def changed_inputs(before: Any, inputs: Any) -> dict[str, torch.Tensor]:
    old, now = trees.tensors(before, "inputs"), trees.tensors(trees.snapshot(tuple(inputs)), "inputs")
    return {path: now[path] for path in old if path in now and not trees.same_bits(old[path], now[path])}


def fingerprints(api: Any) -> tuple[str, ...]:
    """Of a module's parameters, the same in any arrangement of each."""
    held = trees.snapshot([each for each in weights.of(api).values() if isinstance(each, torch.nn.Parameter)])
    return tuple(f"{each.numel()} {each.abs().double().sum().item():.6g}" for each in held)
