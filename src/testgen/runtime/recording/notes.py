"""From a live argument to the note of it."""

import dataclasses
import enum
import math
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from testgen.model.recording import Note, Regularity, Sort, TensorNote
from testgen.runtime.recording import files, graph
from testgen.runtime.recording.graph import TensorUse, TorchStep
from testgen.runtime.suites import observer

DESCRIPTIONS = {
    *observer.DESCRIPTIONS,
    *("shape", "dtype", "device", "ndim", "requires_grad", "is_cuda", "is_cpu", "layout", "is_floating_point"),
}
DEEPEST = 4
MOST_MEMBERS = 64
_MOST_ATTRIBUTES = 24
_MOST_ELEMENTS = 256
_MOST_READ = 1 << 16  # of a tensor's elements, for its figures
_MOST_MAKERS = 8
_LONGEST_TEXT = 200
_UNWRITTEN = {"empty", "empty_like", "new_empty", "empty_strided"}
_REFILLS = {"normal_", "uniform_", "fill_", "zero_", "random_", "kaiming_uniform_", "constant_", "bernoulli_"}
_MOVES = graph.COPIES | graph.RESHAPES | graph.TRANSPOSES


def note_of(value: Any, use: Callable[[torch.Tensor], TensorUse] | None, file: str = "", depth: int = 0) -> Note:
    """Without `use`, a tensor's values aren't looked at. `file` is the entrypoint's."""
    if isinstance(value, torch.Tensor):
        if not observer.is_plain(value) or value.is_meta:
            return Note(Sort.UNKNOWN, origin=origin_of(type(value)))
        return Note(Sort.TENSOR, tensor=tensor_note(value, use(value) if use else None))
    if isinstance(value, enum.Enum):
        return Note(Sort.ENUM, value.name, origin=origin_of(type(value)))
    if isinstance(value, torch.dtype):
        return Note(Sort.DTYPE, dtype_name(value))
    if isinstance(value, torch.device):
        return Note(Sort.DEVICE)
    if isinstance(value, float) and not math.isfinite(value):
        return Note(value=repr(value), origin="builtins:float")
    if value is None:
        return Note()
    for kind in bool, int, float, str:
        if isinstance(value, kind) and len(str(value)) <= _LONGEST_TEXT:
            return Note(value=kind(value))
    sort, members = members_of(value, file)
    if sort is Sort.UNKNOWN or depth >= DEEPEST:
        return Note(Sort.UNKNOWN, origin=origin_of(type(value)))
    noted = {key: note_of(member, use, file, depth + 1) for key, member in members.items()}
    if sort is not Sort.OBJECT:
        return Note(sort, members=noted)
    has_fields = isinstance(value, tuple) or (dataclasses.is_dataclass(value) and _has_only_fields(value, members))
    return Note(sort, has_fields or None, members=noted, origin=origin_of(type(value)))


def _has_only_fields(value: Any, members: dict[str, Any]) -> bool:
    return {each.name for each in dataclasses.fields(value) if each.init} == members.keys()


def members_of(value: Any, file: str) -> tuple[Sort, dict[str, Any]]:
    """Of an object with many attributes, such as a model's configuration, those that the file mentions."""
    sort, members = Sort.UNKNOWN, {}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        sort, members = Sort.OBJECT, value._asdict()
    elif isinstance(value, tuple | list):
        sort = Sort.LIST if isinstance(value, list) else Sort.TUPLE
        members = {str(place): item for place, item in enumerate(value[: MOST_MEMBERS + 1])}
    elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
        sort, members = Sort.DICT, value
    elif not callable(value) and not isinstance(value, torch.Tensor | enum.Enum | type(sys)):
        names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
        if len(names) > _MOST_ATTRIBUTES:
            names = [name for name in names if name in files.words_in(file)]
        members = {name: getattr(value, name) for name in names if name.isidentifier() and hasattr(value, name)}
        sort = Sort.OBJECT if members else Sort.UNKNOWN
    return (sort, members) if len(members) <= MOST_MEMBERS else (Sort.UNKNOWN, {})


def origin_of(definition: Any) -> str:
    """A function's or a class's."""
    module = sys.modules.get(definition.__module__)
    return origin_in(vars(module) if module else {"__name__": definition.__module__}, definition.__qualname__)


def origin_in(namespace: dict[str, Any], name: str) -> str:
    file = namespace.get("__file__")
    if file and files.is_in_project(file):
        return f"{os.path.realpath(file)}:{name}"
    module = str(namespace["__name__"])
    package = module.partition(".")[0]
    is_exported = name in namespace and vars(sys.modules.get(package, sys)).get(name) is namespace[name]
    return f"{package if is_exported else module}:{name}"


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tensor_note(tensor: torch.Tensor, use: TensorUse | None) -> TensorNote:
    note = TensorNote(tuple(tensor.shape), dtype_name(tensor.dtype))
    if use is None or not tensor.numel():
        return note
    makers = list(_makers(use))
    note = replace(
        note,
        strides=() if tensor.is_contiguous() else tuple(tensor.stride()),
        requires_grad=tensor.requires_grad,
        made_by=tuple(step.name if step else "unseen" for step in reversed(makers[:_MOST_MAKERS])),
    )
    if is_unwritten(use):
        return replace(note, regularities=(Regularity.UNWRITTEN,))
    values = tensor.detach()
    if values.is_floating_point() or values.is_complex():
        return _with_floats(note, values)
    return _with_integers(replace(note, limit=_limit(makers[-1])), values.cpu().long())


def _makers(use: TensorUse) -> Iterator[TorchStep | None]:
    """The latest first. None stands for a kernel, and for what was done unseen."""
    while True:
        origin = use.origin
        step = origin.step
        if origin.inner and (origin.returned_by or (use.has_values_of(origin.inner) and not origin.is_stand_in)):
            use = replace(origin.inner, sample=use.sample)
            continue
        if step is None or step.name not in _MOVES:
            yield step
        operands = list(graph.uses_in((step.args, step.kwargs))) if step else []
        if step is None or not operands or step.name in _REFILLS or step.name.endswith("_like") or "new_" in step.name:
            return
        use = operands[-1] if step.name == "copy_" else max(operands, key=lambda each: math.prod(each.shape))


def is_unwritten(use: TensorUse) -> bool:
    step = next(_makers(use), None)
    return step is not None and step.name in _UNWRITTEN


def fill_stand_in(tensor: torch.Tensor) -> None:
    """Ordinary values in place of those that a kernel would have stored."""
    values = torch.zeros(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    if tensor.is_floating_point():
        some = torch.randn(min(len(values), _MOST_READ), generator=torch.Generator().manual_seed(0)).to(values.dtype)
        for part in torch.split(values, _MOST_READ):
            part.copy_(some[: len(part)])
    else:
        values.zero_()


def overwrite(tensor: Any, values: Any) -> None:
    """Either may be a tensor's numpy array."""
    tensor, values = torch.as_tensor(tensor), torch.as_tensor(values)
    if 0 not in tensor.stride() or tensor.numel() == 1:  # an expanded one can't be written
        tensor.data.copy_(values.detach())


def holds_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, tuple | list) and any(map(holds_tensor, value)))


def _limit(step: TorchStep | None) -> int | None:
    if step is None or step.name not in ("randint", "randint_like", "randperm"):
        return None
    numbers = [each for each in (*step.args, step.kwargs.get("high")) if type(each) is int]
    return numbers[-1] if numbers else None


def _rounded(figure: torch.Tensor) -> float:
    return float(f"{figure.item():.3g}")


def _with_floats(note: TensorNote, values: torch.Tensor) -> TensorNote:
    rows = values.reshape(-1, values.shape[-1] if values.dim() else 1)
    rows = rows[:: max(1, rows.numel() // _MOST_READ) | 1].cpu()
    rows = torch.view_as_real(rows).flatten(1).double() if rows.is_complex() else rows.double()
    finite = rows[rows.isfinite()]
    found = [] if len(finite) == rows.numel() else [Regularity.NOT_FINITE]
    if not len(finite):
        return replace(note, regularities=tuple(found))
    width, slack = rows.shape[1], 8 * max(torch.finfo(values.dtype).eps, 1e-5) if values.element_size() > 1 else 0

    def is_one(totals: torch.Tensor) -> bool:
        return bool(((totals - 1).abs() < min(slack, 0.02)).all())

    if width > 1 and finite.min() < finite.max():
        checks = {
            Regularity.PROBABILITIES: finite.min() >= 0 and is_one(rows.sum(1)),
            Regularity.LOG_PROBABILITIES: is_one(rows.exp().sum(1)),
            Regularity.UNIT_ROWS: is_one(rows.norm(dim=1)),
            Regularity.EQUAL_HALVES: width % 2 == 0 and torch.equal(*rows.chunk(2, 1)),
        }
        found += [regularity for regularity, holds in checks.items() if holds]
    low, high, mean, deviation = map(_rounded, (finite.min(), finite.max(), finite.mean(), finite.std(correction=0)))
    return replace(note, regularities=tuple(found), low=low, high=high, mean=mean, deviation=deviation)


def _with_integers(note: TensorNote, values: torch.Tensor) -> TensorNote:
    flat = values.flatten()
    some = flat[:_MOST_READ]
    checks = {
        Regularity.SORTED: (flat[1:] >= flat[:-1]).all(),
        Regularity.DISTINCT: len(torch.unique(some)) == len(some),
        Regularity.POSITIONS: values.dim() > 0 and (values == torch.arange(values.shape[-1])).all(),
        Regularity.COUNTING: (flat == torch.arange(len(flat))).all(),
    }
    return replace(
        note,
        low=int(flat.min()),
        high=int(flat.max()),
        regularities=tuple(regularity for regularity, holds in checks.items() if holds),
        elements=tuple(flat.tolist()) if len(flat) <= _MOST_ELEMENTS else (),
    )
