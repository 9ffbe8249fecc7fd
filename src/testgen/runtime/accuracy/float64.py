"""Run a reference again in float64 on the CPU, to learn the true values and how sensitive they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from testgen.runtime import trees
from testgen.runtime.accuracy.host import OnHost

_PROMOTED = (torch.float16, torch.bfloat16, torch.float32)
_CASTS = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16, torch.Tensor.double)
_NUDGE = 2.0**-30  # far above float64's rounding, and too small to cross a threshold
_TRIALS = 4
_SCALAR_ROUNDING = 4 * 2.0**-23  # as spread, this allows twice the difference that it makes
_WIDE_ROUNDING = 4 * 2.0**-52
_LARGEST_EPSILON = 1e-4
_TIPPING_NUDGE = 2.0**-20
_ENVELOPE_TRIALS = 16
_TIPPING_TRIALS = 12


@dataclass(frozen=True)
class Calibration:
    """Each by the output's path."""

    exact: dict[str, torch.Tensor]
    # How far each element moves when every input moves by a relative 1: the size of the terms that it is made of.
    spread: dict[str, torch.Tensor]


class _InFloat64(TorchFunctionMode):
    """References say `.float()` to gain precision, and `.half()` for the output's sake; here neither may lose any."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func in _CASTS:
            return args[0].to(torch.float64)
        # A dtype in `view` reinterprets the bits. A deep copy goes by ids, and a promoted tensor's is soon reused.
        if func is torch.Tensor.view or func is torch.Tensor.__deepcopy__:
            return func(*args, **(kwargs or {}))
        return func(*map(_promoted, args), **{key: _promoted(value) for key, value in (kwargs or {}).items()})


def _promoted(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.dtype in _PROMOTED:  # a constant that the reference closes over
        return value.to(torch.float64)
    return torch.float64 if isinstance(value, torch.dtype) and value in _PROMOTED else value


def calibrate(reference: Callable[..., Any], inputs: Sequence[Any]) -> Calibration | None:
    """None if the reference can't work in float64."""
    rng = torch.Generator().manual_seed(0)

    def noise(values: torch.Tensor) -> torch.Tensor:
        return _NUDGE * torch.randn(values.shape, generator=rng, dtype=torch.float64, device="cpu")

    try:
        exact = _run(reference, inputs, torch.zeros_like)
        trials = [_run(reference, inputs, noise) for _ in range(_TRIALS)]
        spread = {
            path: torch.stack([(trial[path] - values).abs() for trial in trials]).amax(0).nan_to_num(0, 0) / _NUDGE
            for path, values in exact.items()
            if values.dtype == torch.float64
        }
        # A kernel gets Python's floats as float32, and `1 - beta` makes much of that rounding.
        if any(isinstance(leaf, float) for _, leaf in trees.leaves(inputs)):
            for path, values in _run(reference, [*map(_as_float32, inputs)], torch.zeros_like).items():
                if path in spread:
                    spread[path] += (values - exact[path]).abs().nan_to_num(0, 0) / _SCALAR_ROUNDING
        # In float64 that rounding is a fault, except of an epsilon, which nobody means to 16 digits.
        floats = {tensor.dtype for tensor in trees.tensors(inputs).values() if tensor.is_floating_point()}
        if floats == {torch.float64} and any(map(_is_epsilon, inputs)):
            rounded = [_as_float32(each) if _is_epsilon(each) else each for each in inputs]
            for path, values in _run(reference, rounded, torch.zeros_like).items():
                if path in spread:
                    spread[path] += (values - exact[path]).abs().nan_to_num(0, 0) / _WIDE_ROUNDING
        return Calibration(exact | _tipped_integers(reference, inputs, exact), spread)
    except Exception:  # it asserts a dtype, or uses an operation that float64 lacks
        return None


def envelope(reference: Callable[..., Any], inputs: Sequence[Any], rounding: float) -> dict[str, torch.Tensor]:
    """By output, the least and the greatest value of each element as the inputs move by a relative `rounding`.

    `spread` is a slope, which says too little of an element that lies beside a kink or a step.
    """

    def noise(values: torch.Tensor, trial: int) -> torch.Tensor:
        size = -rounding if trial % 2 else rounding
        if trial < 2:  # truncation moves them all one way
            return torch.full_like(values, size)
        rng = torch.Generator().manual_seed(trial // 2)
        return size * torch.randn(values.shape, generator=rng, dtype=torch.float64, device="cpu")

    ends: dict[str, torch.Tensor] = {}
    for trial in range(_ENVELOPE_TRIALS):
        for path, values in _run(reference, inputs, partial(noise, trial=trial)).items():
            if values.dtype == torch.float64:
                low, high = ends.get(path, (values, values))
                ends[path] = torch.stack([low.minimum(values), high.maximum(values)])
    return ends


def _is_epsilon(argument: Any) -> bool:
    return isinstance(argument, float) and 0 < argument <= _LARGEST_EPSILON


def _as_float32(argument: Any) -> Any:
    if type(argument) in (tuple, list):
        return type(argument)(map(_as_float32, argument))
    return float(np.float32(argument)) if isinstance(argument, float) else argument


def _run(
    reference: Callable[..., Any], inputs: Sequence[Any], nudge: Callable[[torch.Tensor], torch.Tensor]
) -> dict[str, torch.Tensor]:
    """`nudge` gives the relative change to make to each element."""

    def widened(tensor: torch.Tensor) -> torch.Tensor:
        values = trees.snapshot(tensor)
        if tensor.dtype in (*_PROMOTED, torch.float64):
            values = values.double() * (1 + nudge(values.double()))
        return values.requires_grad_(tensor.requires_grad)  # type: ignore[no-any-return]

    arguments = trees.mapped(inputs, widened)
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _InFloat64(), OnHost():
            return trees.tensors(trees.snapshot(reference(*arguments)), "output")
    finally:
        torch.set_default_dtype(default)


def _tipped_integers(
    reference: Callable[..., Any], inputs: Sequence[Any], exact: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """For integer outputs: the neighbour of PyTorch's value, wherever one rounding of the inputs leads to it.

    Such an element lies on the edge between two integers, and the order of float operations decides its side.
    """
    paths = [path for path, values in exact.items() if not values.is_floating_point() and not values.is_complex()]
    floats = [tensor.dtype for tensor in trees.tensors(inputs).values() if tensor.dtype in _PROMOTED]
    if not paths or not floats:
        return {}
    golden = trees.tensors(trees.snapshot(reference(*trees.replica(inputs))), "output")
    tipped = {path: exact[path] for path in paths}
    for trial in range(1, _TIPPING_TRIALS + 1):
        # A function of the value, so that equal inputs stay equal and a tie is still a tie.
        nudged = _run(reference, inputs, partial(_scrambled, trial=trial))
        for path in paths:
            neighbour = (nudged[path].long() - golden[path].long()).abs() == 1
            tipped[path] = torch.where(neighbour, nudged[path], tipped[path])
    return tipped


def _scrambled(values: torch.Tensor, trial: int) -> torch.Tensor:
    return _TIPPING_NUDGE * torch.sin(values.abs().log().nan_to_num(0, 0, 0) * 1e7 * trial + trial)
