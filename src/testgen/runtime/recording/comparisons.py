"""Where a test compares two tensors: which call's result one of them is, what it should equal, and how closely."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from testgen.model.promises import Tolerance
from testgen.model.words import words
from testgen.runtime.recording import files, graph
from testgen.runtime.recording.graph import Activation, CallSite, Provenance, TensorUse, TorchStep

_STATED = {"allclose", "isclose", "equal", "helper"}
_HELPER_WORDS = {"assert", "close", "allclose", "compare", "diff", "err", "similarity"}
_COMPARING = {*_STATED, "eq", "__eq__", "ne", "__ne__", "sub", "subtract", "dist", "mse_loss", "cosine_similarity"}
_TORCH_DEFAULTS = {"rtol": 1e-5, "atol": 1e-8}
_MOST_PEELED = 8


@dataclass(frozen=True)
class Expectation:
    """What one of a call's results, or a tensor that its kernel was given, should equal."""

    call: Activation
    path: tuple[Any, ...] | None  # in its result
    actual: TensorUse
    expected: TensorUse


def compared(step: TorchStep) -> tuple[TensorUse, TensorUse] | None:
    first, second = (*step.args, None, None)[:2]
    if (
        step.name in _COMPARING
        and isinstance(first, TensorUse)
        and isinstance(second, TensorUse)
        and first.shape == second.shape
    ):
        return first, second
    return None


def as_comparison(helper: Activation) -> TorchStep | None:
    """A helper may measure the distance in a way of its own, as by a cosine. Its name says what it is for."""
    tensors = [each for each in helper.arguments.values() if isinstance(each, TensorUse)]
    if len(tensors) != 2 or not _HELPER_WORDS.intersection(words(helper.code.co_name)):
        return None
    return TorchStep(None, "helper", tuple(tensors), {}, CallSite(helper, helper.code.co_firstlineno, 0))


def is_stated(step: TorchStep) -> bool:
    """A difference may also be a model's own arithmetic."""
    return step.name in _STATED


def expectations(actual: TensorUse, expected: TensorUse, peeled: int = 0) -> Iterator[Expectation]:
    """Back from a compared tensor, through whatever can be undone or was done to both sides alike."""
    origin = actual.origin
    if origin.returned_by and origin.inner:
        yield Expectation(origin.returned_by, origin.path, actual, expected)
        yield from expectations(origin.inner, expected, peeled)
    elif origin.launched_by and origin.inner:
        yield from (Expectation(each, None, origin.inner, expected) for each in origin.launched_by.lineage)
    elif (step := origin.step) and step.name in graph.COPIES and step.operand:
        yield from expectations(step.operand, expected, peeled)
    elif step and peeled < _MOST_PEELED and (pair := _peeled(step, expected) or _undone(step, expected)):
        yield from expectations(*pair, peeled + 1)


def _peeled(step: TorchStep, expected: TensorUse) -> tuple[TensorUse, TensorUse] | None:
    """The operands in which two like steps differ."""
    theirs = expected.origin.step
    while theirs is None or theirs.name in graph.COPIES:
        inner = theirs.operand if theirs else expected.origin.returned_by and expected.origin.inner
        if not inner:
            return None
        expected, theirs = inner, inner.origin.step
    if (
        theirs is step
        or theirs.name != step.name
        or len(theirs.args) != len(step.args)
        or theirs.kwargs.keys() != step.kwargs.keys()
    ):
        return None
    pairs = [
        *zip(step.args, theirs.args, strict=True),
        *((step.kwargs[key], theirs.kwargs[key]) for key in step.kwargs),
    ]
    different = [(ours, other) for ours, other in pairs if not _is_alike(ours, other)] or pairs[:1]
    if len(different) != 1:
        return None
    ours, other = different[0]
    return (
        (ours, other)
        if isinstance(ours, TensorUse) and isinstance(other, TensorUse) and ours.shape == other.shape
        else None
    )


def _is_alike(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, TensorUse) and isinstance(theirs, TensorUse):
        return ours.shape == theirs.shape and ours.has_values_of(theirs)
    return not any(graph.uses_in((ours, theirs))) and repr(ours) == repr(theirs)


def _undone(step: TorchStep, expected: TensorUse) -> tuple[TensorUse, TensorUse] | None:
    if step.operand is None:
        return None
    shape = step.operand.shape
    if axes := graph.axes_of(step, len(shape)):
        back = TorchStep(torch.Tensor.permute, "permute", (expected, *graph.inverse(axes)), {}, None)
    elif step.name in graph.RESHAPES:
        back = TorchStep(torch.Tensor.reshape, "reshape", (expected, shape), {}, None)
    else:
        return None
    return step.operand, TensorUse(Provenance(0, step=back), shape, expected.dtype, None)


def outermost(step: TorchStep) -> CallSite | None:
    """Where the test called the helpers that led to it."""
    site = step.site
    while site and site.activation.site and not site.activation.has_launched:
        site = site.activation.site
    return site


def tolerance_at(step: TorchStep) -> Tolerance | None:
    """The call's own figures; else those that a helper around it was given; else the bound in the same statement."""
    if step.name in ("allclose", "isclose"):
        given = _TORCH_DEFAULTS | dict(zip(_TORCH_DEFAULTS, step.args[2:], strict=False)) | step.kwargs
        return Tolerance(rtol=float(given["rtol"]), atol=float(given["atol"]))
    if step.site is None:
        return None
    found = None
    for helper in step.site.activation.lineage:
        if helper.has_launched or len(list(graph.uses_in(helper.arguments))) < 2:
            break
        found = _given_to(helper) or found
    if found is None and step.site.activation.has_launched:
        constants = files.constants_at(step.site.activation.code.co_filename, step.site.line)
        bounds = [each for each in constants if type(each) is float and 0 < each < 1]
        return Tolerance(atol=bounds[0]) if len(bounds) == 1 else None
    return found


def _given_to(helper: Activation) -> Tolerance | None:
    figures = {name.lower(): value for name, value in helper.arguments.items() if type(value) is float and value >= 0}
    tolerance = Tolerance(rtol=figures.get("rtol", 0.0), atol=figures.get("atol", figures.get("tol", 0.0)))
    tolerance = replace(tolerance, ratio=next((value for name, value in figures.items() if "ratio" in name), 0.0))
    return tolerance if tolerance != Tolerance() else None
