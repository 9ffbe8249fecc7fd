"""Two modules can be compared only with the same parameters, and one seed doesn't ensure that."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from testgen.runtime import trees

_MAX_ARCHIVED = 2**24


def of(api: Any) -> dict[str, torch.Tensor]:
    if not isinstance(api, torch.nn.Module):
        return {}
    named = (*api.named_parameters(), *api.named_buffers())
    return {name: tensor for name, tensor in named if not torch.nn.parameter.is_lazy(tensor)}


def to_archive(api: Any) -> dict[str, torch.Tensor]:
    """None of a large network's, which has to rely on the seed."""
    held = of(api)
    return trees.snapshot(held) if sum(tensor.numel() for tensor in held.values()) <= _MAX_ARCHIVED else {}


def adopt(api: Any, theirs: Mapping[str, torch.Tensor], build_again: Callable[[], Any]) -> list[str]:
    """Give the module the baseline's random parameters, and return those that have no counterpart.

    What isn't random stays as it is: a wrong constant is a bug.
    """
    ours = of(api)
    unlike = [name for name in ours if theirs and not (name in theirs and _same_values(ours[name], theirs[name]))]
    strangers = [name for name in unlike if not any(_same_values(ours[name], other) for other in theirs.values())]
    if not strangers or not theirs:
        return []
    torch.manual_seed(1)
    again = of(build_again())
    random = [name for name in strangers if name in again and not _same_values(ours[name], again[name])]
    by_order = [t.shape for t in ours.values()] == [t.shape for t in theirs.values()] and ours.keys() != theirs.keys()
    pairs = dict(zip(ours, theirs.values(), strict=True)) if by_order else theirs
    paired = [name for name in random if name in pairs and pairs[name].shape == ours[name].shape]
    with torch.no_grad():
        for name in paired:
            ours[name].copy_(pairs[name])
    return [name for name in random if name not in paired]


def is_ambiguous(api: Any, theirs: Mapping[str, torch.Tensor]) -> bool:
    """Whether weights have other names than the baseline's, and could change places among themselves."""
    shapes = [t.shape for name, t in of(api).items() if theirs and name not in theirs and t.dim() > 1]
    return len(set(shapes)) < len(shapes)


def _same_values(a: torch.Tensor, b: torch.Tensor) -> bool:
    """In any arrangement, since a faster module may keep a weight transposed."""
    if a.numel() != b.numel():
        return False
    a, b = trees.snapshot(a), trees.snapshot(b).to(a.dtype)
    if trees.same_bits(a, b):
        return True
    return not a.is_complex() and torch.equal(a.double().flatten().sort()[0], b.double().flatten().sort()[0])
