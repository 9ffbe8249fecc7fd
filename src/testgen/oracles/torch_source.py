"""Write a reference that calls one of torch's own operators."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from testgen.oracles.torch_forms import TABLE, TorchForm, TorchFormal
from testgen.source.modules import Definition, Module

_WIDTH = 88
_IMPORTS = "import torch\nimport torch.nn.functional as F\n\n\n"


class Delivery(Enum):
    RETURNED = auto()
    IN_PLACE = auto()
    INTO_OUT = auto()


@dataclass(frozen=True)
class TorchCall:
    form: TorchForm
    taken: Collection[str]  # the parameters that the operator has too
    delivery: Delivery = Delivery.RETURNED
    broadcasts: bool = False

    @property
    def formals(self) -> list[TorchFormal]:
        return [formal for formal in self.form.formals if formal.name in self.taken]

    @property
    def first(self) -> str:
        """The tensor whose dtype the result has."""
        tensors = self.form.tensors
        return next((formal.name for formal in tensors if formal.dtype != "bool"), tensors[0].name)

    @property
    def name(self) -> str:
        suffix = {Delivery.RETURNED: "", Delivery.IN_PLACE: "_", Delivery.INTO_OUT: "_out"}[self.delivery]
        return f"torch_{self.form.names[0].strip('_')}{suffix}"

    def definition(self) -> Definition:
        module = Module.of_text(TABLE, _IMPORTS + self.source())
        return next(definition for definition in module.definitions if definition.name == self.name)

    def source(self) -> str:
        parameters = [formal.name for formal in self.formals if formal.required]
        parameters += ["out"] * (self.delivery is Delivery.INTO_OUT)
        parameters += [f"{f.name}={_literal(f.default)}" for f in self.formals if not f.required]
        lines = [
            wrapped(f"def {self.name}(", parameters, "):", ""),
            f'    """PyTorch\'s own {self.form.names[0]}."""',
            *(f"    assert {condition}" for condition in self._conditions()),
            *self._body(),
        ]
        return "\n".join(lines) + "\n"

    def _conditions(self) -> list[str]:
        optional = {formal.name for formal in self.form.tensors if not formal.required}
        conditions = []
        for condition in self._broadcasting() if self.broadcasts else self.form.conditions:
            names = list(dict.fromkeys(re.findall(r"(\w+)\.(?:shape|dim)", condition)))
            if all(name in self.taken for name in names):
                conditions.append("".join(f"{name} is None or " for name in names if name in optional) + condition)
        if self.delivery is Delivery.INTO_OUT and self.form.pointwise and not self.broadcasts:
            conditions.append(f"out.shape == {self.first}.shape")
        elif self.delivery is Delivery.INTO_OUT and self.form.like:
            conditions.append(f"out.shape == {self.form.like}.shape")
        return conditions

    def _broadcasting(self) -> list[str]:
        """The first operand may have one column, unless it takes the result, and the second may have one row."""
        first, second, *others = (formal.name for formal in self.form.tensors)
        conditions = [f"{first}.dim() == 2 and {second}.dim() == 2", f"{second}.shape[0] in (1, {first}.shape[0])"]
        if self.delivery is Delivery.IN_PLACE:
            conditions.append(f"{first}.shape[1] == {second}.shape[1]")
        else:
            conditions.append(f"{first}.shape[1] in (1, {second}.shape[1])")
        conditions += [f"{other}.shape == {second}.shape" for other in others]
        if self.delivery is Delivery.INTO_OUT:
            conditions.append(f"out.shape == ({first}.shape[0], {second}.shape[1])")
        return conditions

    def _body(self) -> list[str]:
        form = self.form
        widened = [f for f in self.formals if form.widens and f.kind == "Tensor" and f.dtype is None]
        lines = [f"    {f.name} = None if {f.name} is None else {f.name}.float()" for f in widened if not f.required]
        arguments = []
        for formal in self.formals:
            value = f"{formal.name}.float()" if formal in widened and formal.required else formal.name
            # By name, the operands are hidden from inference, which would fix the rank of an unknown function's.
            by_position = formal.required and not formal.keyword_only and not form.keywords
            arguments.append(value if by_position else f"{formal.name}={value}")
        if self.delivery is Delivery.RETURNED and form.results[1:] and not form.widens and form.is_schema:
            return [wrapped(f"return {form.callee}(", arguments, ")", "    ")]
        names = ["result"] if len(form.results) == 1 else ["first", "second"]
        casts = [f".to({self.first}.dtype)" if form.widens and dtype == "same" else "" for dtype in form.results]
        if self.delivery is Delivery.RETURNED and not any(casts) and len(names) == 1:
            return [*lines, wrapped(f"return {form.callee}(", arguments, ")", "    ")]
        lines.append(wrapped(f"{', '.join(names)} = {form.callee}(", arguments, ")", "    "))
        if self.delivery is Delivery.RETURNED:
            return [*lines, f"    return {', '.join(name + cast for name, cast in zip(names, casts, strict=True))}"]
        target = "out" if self.delivery is Delivery.INTO_OUT else self.formals[0].name
        return [*lines, f"    assert result.shape == {target}.shape", f"    return {target}.copy_(result)"]


def _literal(value: object) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def wrapped(opening: str, items: list[str], closing: str, indent: str) -> str:
    """As ruff would format it."""
    joined = ", ".join(items)
    if len(line := f"{indent}{opening}{joined}{closing}") <= _WIDTH:
        return line
    inner = [joined] if len(indent + joined) + 4 <= _WIDTH else [f"{item}," for item in items]
    return "\n".join([indent + opening, *(f"{indent}    {each}" for each in inner), indent + closing])
