"""Reads a `definition.json` with its workloads, in SOL-ExecBench's form or FlashInfer's."""

import ast
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testgen.model import expressions
from testgen.model.definition import KernelDefinition, Operand, Supply
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.production import LARGEST_SIZE
from testgen.model.promises import Tolerance
from testgen.problems.problem import needed_for

_MAX_BYTES = 16 << 20
_KINDS = ("random", "scalar", "safetensors", "custom")
_USUAL_TOLERANCE = 1e-2  # of both harnesses
_ADVICE = "Correct the problem's files; docs/judge.md says what is read of them."


@dataclass(frozen=True)
class DefinedProblem:
    definition: KernelDefinition
    reference: str  # Python source with a function `run`
    workloads: tuple[dict[str, int], ...]  # the axes that vary
    tolerances: tuple[Tolerance, ...]
    conditions: tuple[str, ...]  # the constraints that are about axes alone, with the constants filled in


def read_json(path: Path, *, by_line: bool = False) -> Any:
    try:
        if path.is_file() and path.stat().st_size > _MAX_BYTES:
            raise FindingError(Code.TOO_LARGE, f"the file is over {_MAX_BYTES >> 20} MiB", where=Location.of(path))
        data = path.read_bytes() if path.is_file() else None
    except OSError as error:
        raise FindingError(Code.UNREADABLE, f"can't read the file: {error.strerror}", where=Location.of(path)) from None
    if data is None:
        raise FindingError(Code.UNREADABLE, "no such file", where=Location.of(path), next="Check the path.")
    number = 0
    try:
        if not by_line:
            return json.loads(data)
        lines = []
        for number, line in enumerate(data.decode("utf-8-sig").splitlines()):
            if line.strip():
                lines.append((number + 1, json.loads(line)))
        return lines
    except (ValueError, RecursionError) as error:
        where = Location.of(path, number + getattr(error, "lineno", 1))
        message = f"the file isn't JSON in UTF-8: {getattr(error, 'msg', error)}"
        raise FindingError(Code.SYNTAX_ERROR, message, where=where, next="Correct it, and save it as UTF-8.") from None


@contextmanager
def _reading(where: Location) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise FindingError(Code.BAD_REFERENCE, f"{error} is missing", where=where, next=_ADVICE) from None
    except (TypeError, ValueError, AttributeError, SyntaxError, ArithmeticError) as error:
        raise FindingError(
            Code.BAD_REFERENCE, f"the problem can't be read: {error}", where=where, next=_ADVICE
        ) from None


def read_definition(path: Path) -> DefinedProblem:
    document = read_json(path)
    with _reading(Location.of(path)):
        axes = document["axes"]
        constants = {name: _size(name, axis["value"]) for name, axis in axes.items() if axis["type"] == "const"}
        derived = {name: str(axis["expression"]) for name, axis in axes.items() if axis["type"] == "expr"}
        free = [name for name in axes if name not in constants and name not in derived]
        inputs, outputs = (tuple(_operands(document[key], axes)) for key in ("inputs", "outputs"))
        reference, custom = document["reference"], document.get("custom_inputs_entrypoint") or ""
        custom_code = needed_for(reference, custom)
        for expression in derived.values():
            expressions.check(expression)
        conditions = tuple(_conditions(document.get("constraints") or [], constants, free))
    file = _workload_file(path)
    rows = read_json(file, by_line=True)
    if not rows:
        raise FindingError(Code.BAD_REFERENCE, "the file has no workload", where=Location.of(file), next=_ADVICE)
    workloads, supplies, tolerances = [], [], []
    for number, row in rows:
        with _reading(Location.of(file, number)):
            workload = row.get("workload", row)
            workloads.append({name: _size(name, workload["axes"][name]) for name in free})
            supplies.append({name: _supply(each, file) for name, each in (workload.get("inputs") or {}).items()})
            stated = workload.get("tolerance") or {}
            tolerances.append(
                Tolerance(*(float(stated.get(key, _USUAL_TOLERANCE)) for key in ("max_rtol", "max_atol")))
            )
    definition = KernelDefinition(
        constants,
        derived,
        inputs,
        outputs,
        tuple(supplies),
        is_flashinfer="workload" in rows[0][1],
        is_sampling=document.get("op_type") == "sampling",
        custom_code=custom_code,
        custom_name=custom,
    )
    with _reading(Location.of(path)):
        definition.axes(workloads[0])
    return DefinedProblem(definition, reference, tuple(workloads), tuple(tolerances), conditions)


def _size(name: str, value: object) -> int:
    if type(value) is not int or not 0 <= value <= LARGEST_SIZE:
        raise ValueError(f"the axis {name} is {value!r}, and must be a whole number")
    return value


def _operands(stated: dict[str, Any], axes: dict[str, Any]) -> Iterator[Operand]:
    for name, each in stated.items():
        shape = None if each["shape"] is None else tuple(map(str, each["shape"]))
        if unknown := [axis for axis in shape or () if axis not in axes and not axis.isdecimal()]:
            raise ValueError(f"{name} has the axis {unknown[0]}, which isn't among `axes`")
        yield Operand(name, shape, str(each["dtype"]), str(each.get("description") or ""))


def _conditions(stated: list[str], constants: dict[str, int], free: list[str]) -> Iterator[str]:
    class Filling(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return ast.Constant(constants[node.id]) if node.id in constants else node

    for text in stated:
        with suppress(SyntaxError, ValueError):  # it is about a tensor's values
            condition = ast.unparse(Filling().visit(ast.parse(text, mode="eval")))
            expressions.check(condition)
            if set() < expressions.names_in(condition) <= set(free):
                yield condition


def _workload_file(path: Path) -> Path:
    """Beside it; or, in FlashInfer's layout, at its own place under `workloads` instead of `definitions`."""
    parts = path.absolute().with_suffix(".jsonl").parts
    mirrored = [Path(*parts[:i], "workloads", *parts[i + 1 :]) for i, part in enumerate(parts) if part == "definitions"]
    places = [path.with_suffix(".jsonl"), path.with_name("workload.jsonl"), *mirrored[::-1]]
    return next((each for each in places if each.is_file()), places[1])


def _supply(stated: dict[str, Any], file: Path) -> Supply:
    kind = stated["type"]
    if kind not in _KINDS:
        raise ValueError(f"an input's type is {kind!r}, and must be one of {', '.join(_KINDS)}")
    if kind == "scalar":
        if not isinstance(value := stated["value"], bool | int | float) or not math.isfinite(value):
            raise ValueError(f"a scalar's value is {value!r}, and must be a finite number")
        return Supply(kind, value)
    if kind != "safetensors":
        return Supply(kind)
    places = (folder / stated["path"] for folder in file.absolute().parents)
    if (found := next((each for each in places if each.is_file()), None)) is None:
        raise ValueError(f"there is no {stated['path']} in its folder or any above")
    return Supply(kind, path=str(found), key=str(stated["tensor_key"]))


def volume(definition: KernelDefinition, sizes: dict[str, int]) -> int:
    """The elements of the largest tensor."""
    axes = definition.axes(sizes)
    shapes = (each.shape or () for each in (*definition.inputs, *definition.outputs))
    return max((math.prod(axes[axis] if axis in axes else int(axis) for axis in shape) for shape in shapes), default=1)
