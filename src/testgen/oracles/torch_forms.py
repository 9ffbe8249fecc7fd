"""The table of torch's own operators, which tools/torch_table.py derives from torch's OpInfo database; and that of
aten's overloads, from tools/aten_table.py."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from testgen.model.case import Scalar

TABLE = Path(__file__).with_name("torch_operators.jsonl")
ATEN_TABLE = TABLE.with_name("aten_operators.jsonl")


@dataclass(frozen=True)
class TorchFormal:
    name: str
    kind: str  # Tensor, float, int, ints, bool or str; in a schema also tensors or other
    required: bool
    default: Scalar = None
    keyword_only: bool = False
    values: tuple[Scalar, ...] = ()  # valid ones
    rank: int | None = None
    dtype: str | None = None
    range: tuple[float, float] | None = None
    indexes: str | None = None  # the kind of indices that it holds, into the first axis of `input`


@dataclass(frozen=True)
class TorchForm:
    """One way to call one operator."""

    names: tuple[str, ...]
    callee: str
    formals: tuple[TorchFormal, ...]
    results: tuple[str, ...]  # their dtypes; "same" follows the inputs
    overload: str = ""
    conditions: tuple[str, ...] = ()  # on the shapes
    pointwise: bool = False
    keywords: bool = False  # it takes its operands by name too
    widens: bool = False  # it rounds more than once, or lacks half precision on the CPU
    # For an overload's schema.
    is_schema: bool = False
    sampled: bool = False  # the ranks, values and conditions come from valid calls
    like: str = ""  # the parameter whose shape the result has
    dtypes: tuple[str, ...] = ()  # the only ones in which it can judge

    @property
    def is_pinned(self) -> bool:
        """It is known to be valid only at one sample's sizes."""
        return any(".shape == (" in condition for condition in self.conditions)

    @property
    def tensors(self) -> list[TorchFormal]:
        return [formal for formal in self.formals if formal.kind == "Tensor"]


def forms_named(name: str) -> list[TorchForm]:
    """Underscores don't matter."""
    return [_form(json.loads(line)) for line in _lines().get(name.replace("_", ""), ())]


def aten_form(name: str, overload: str) -> TorchForm | None:
    """For an in-place or `out` overload, the form that returns its result. A bare name may stand for the first."""
    index = _aten_lines()
    line = index.get(f"{name}.{overload}" if overload else name)
    if line is None and not overload:
        line = next((line for key, line in index.items() if key.partition(".")[0] == name and "out" not in key), None)
    if line is None:
        return None
    row = json.loads(line)
    packet, _, own = row["names"].split()[0].partition(".")
    return _form(row | {"names": packet, "overload": own, "callee": f"torch.ops.aten.{packet}", "is_schema": True})


@cache
def _aten_lines() -> dict[str, str]:
    lines = ATEN_TABLE.read_text("utf-8").splitlines()[1:]
    return {name: line for line in lines for name in line.split('"')[3].split()}


def all_forms() -> list[TorchForm]:
    return [_form(json.loads(line)) for line in TABLE.read_text("utf-8").splitlines()[1:]]


@cache
def _lines() -> dict[str, list[str]]:
    """By name, and not yet parsed, since nearly all go unused. The first line names torch's release."""
    index: dict[str, list[str]] = {}
    for line in TABLE.read_text("utf-8").splitlines()[1:]:
        for name in dict.fromkeys(line.split('"')[3].lower().replace("_", "").split()):
            index.setdefault(name, []).append(line)
    return index


def _form(row: dict[str, Any]) -> TorchForm:
    formals = tuple(TorchFormal(required="default" not in each, **_frozen(each)) for each in row.pop("parameters"))
    return TorchForm(names=tuple(row.pop("names").split()), formals=formals, **_frozen(row))


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
