"""Which of an entrypoint's calls are worth keeping: the few that differ the most."""

import itertools
import math
from collections.abc import Sequence

from testgen.model.recording import RecordedCall


def few_of(calls: Sequence[RecordedCall], most: int) -> list[RecordedCall]:
    left = {number: _traits(call) for number, call in enumerate(calls)}
    sizes = [sum(math.prod(tensor.shape) for tensor in call.tensors.values()) for call in calls]
    if left:  # it says how large the operator's inputs must be able to get
        left[sizes.index(max(sizes))]["largest"] = 2
    chosen: list[int] = []
    while left and len(chosen) < most:
        best = max(left, key=lambda number: (sum(left[number].values()), -sizes[number]))
        shown = left.pop(best)
        if not shown:
            break
        chosen.append(best)
        left = {
            number: {key: worth for key, worth in each.items() if key not in shown} for number, each in left.items()
        }
    return [calls[number] for number in sorted(chosen)]


def _traits(call: RecordedCall) -> dict[object, float]:
    """What a call shows, and how much that is worth. It shows more where it has a reference."""
    leaves = call.leaves
    given = {path: len(leaf.tensor.shape) if leaf.tensor else leaf.value for path, leaf in leaves.items()}
    sizes = {size for tensor in call.tensors.values() for size in tensor.shape}
    options = {
        path: value
        for path, value in given.items()
        if path in call.tensors or not (type(value) is int and value in sizes)
    }
    form = (
        repr([(path, value) for path, value in options.items() if not isinstance(value, float)]),
        repr(call.constructor),
    )
    dtypes = tuple(tensor.dtype for tensor in call.tensors.values())
    traits: dict[object, float] = {form: 2, (form, dtypes): 1, dtypes: 2, (form, call.has_backward): 1}
    traits |= {(path, repr(value)): 0.25 if isinstance(value, float) else 2 for path, value in options.items()}
    shapes = tuple(tensor.shape for tensor in call.tensors.values())
    traits |= {(form, shapes): 0.5, shapes: 1}
    axes = [((path, axis), size) for path, tensor in call.tensors.items() for axis, size in enumerate(tensor.shape)]
    pairs = [(a, b) for (a, m), (b, n) in itertools.combinations(axes, 2) if m != n]
    traits |= dict.fromkeys(pairs, 16 / max(len(pairs), 1))
    has_reference = call.reference is not None
    return {(key, has_reference): worth * (3 if has_reference else 1) for key, worth in traits.items()}
