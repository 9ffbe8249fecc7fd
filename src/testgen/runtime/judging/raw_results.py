"""Results as raw bytes, on their way from the process that made them to the one that compares them."""

import base64
from typing import Any

import torch

from testgen.runtime import trees
from testgen.runtime.formats import weights
from testgen.runtime.harness import evidence


def plain(result: Any) -> Any:
    """A snapshot, without the tensors that have no bytes of their own."""
    if odd_type(result):
        result = trees.mapped(result, lambda tensor: type(tensor).__name__ if odd_type(tensor) else tensor)
    return trees.snapshot(result)


def odd_type(result: Any) -> str | None:
    """A subclass of Tensor could work out its values only when asked, or answer any comparison with yes."""
    for tensor in trees.tensors(result).values():
        is_subclass = type(tensor) not in (torch.Tensor, torch.nn.Parameter)
        if tensor.is_meta or (is_subclass and trees.is_cpu_or_cuda(tensor)):  # other devices may need subclasses
            return type(tensor).__name__
    return None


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
