"""Calls as SOL-ExecBench and FlashInfer make them from a definition and a workload."""

import inspect
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import torch

from testgen.model.case import Case
from testgen.model.definition import KernelDefinition, Operand, Supply
from testgen.model.findings import Code, FindingError
from testgen.model.judging import EXAMPLE, Assignment
from testgen.runtime.judging import draws
from testgen.runtime.judging.calls import generator_for, named


class DefinitionCalls:
    def __init__(self, assignment: Assignment, definition: KernelDefinition, *, is_reference: bool) -> None:
        self._name, self._rules = assignment.api_name, assignment.rules
        self._definition, self._is_reference = definition, is_reference
        self._axes: dict[str, int] = {}
        self._takes_outputs = False

    def entrypoint(self, module: ModuleType, constants: Mapping[str, int], case: Case) -> Any:
        """It is handed its outputs if it can't be called without."""
        api = named(module, self._name)
        try:
            signature = inspect.signature(getattr(api, "_init_fn", api))
        except ValueError:
            return api
        needed = [p for p in signature.parameters.values() if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
        takes_any = any(each.kind is each.VAR_POSITIONAL for each in needed)
        self._takes_outputs = len(needed) > len(self._definition.inputs) and not takes_any
        return api

    def ready(self, api: Any, case: Case) -> None:
        """A function has no state to put back."""

    def inputs(self, case: Case) -> Sequence[Any]:
        definition = self._definition
        supplies = definition.supplies[int(str(case.options[EXAMPLE]))]
        self._axes = definition.axes(case.totals)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(generator_for(self._rules.seed, case).initial_seed())
            custom = self._custom(supplies) if any(each.kind == "custom" for each in supplies.values()) else {}
            made = [self._input(each, supplies.get(each.name, Supply()), custom, case) for each in definition.inputs]
        return [each.to(self._rules.device) if isinstance(each, torch.Tensor) else each for each in made]

    def _custom(self, supplies: Mapping[str, Supply]) -> Mapping[str, Any]:
        names: dict[str, Any] = {}
        exec(compile(self._definition.custom_code, "<custom inputs>", "exec"), names)
        scalars = {name: each.value for name, each in supplies.items() if each.kind == "scalar"}
        made: Mapping[str, Any] = names[self._definition.custom_name](self._axes | scalars, torch.device("cpu"))
        return made

    def _input(self, operand: Operand, supply: Supply, custom: Mapping[str, Any], case: Case) -> Any:
        if supply.kind == "scalar":
            return supply.value
        if supply.kind == "custom":
            return custom[operand.name]
        if supply.kind == "safetensors":
            from safetensors.torch import load_file

            tensor = load_file(supply.path)[supply.key]
            if list(tensor.shape) != self._shape(operand):
                message = f"{supply.key} has the shape {tuple(tensor.shape)}, and its axes say {self._shape(operand)}"
                raise FindingError(Code.BAD_REFERENCE, message)
            return tensor
        drawn = draws.drawn(operand, self._shape(operand), self._definition, is_large=case.values == "large")
        return drawn.item() if operand.shape is None else drawn

    def _shape(self, operand: Operand) -> list[int]:
        return [self._axes[axis] if axis in self._axes else int(axis) for axis in operand.shape or ()]

    def call(self, api: Any, inputs: Sequence[Any]) -> Any:
        """The outputs in the definition's order."""
        outputs = self._definition.outputs
        result: Any
        with torch.no_grad():
            if self._takes_outputs:
                result = [self._blank(each) for each in outputs]
                api(*inputs, *result)
            else:
                result = api(*inputs)
        if isinstance(result, Mapping) and all(each.name in result for each in outputs):
            result = [result[each.name] for each in outputs]
        elif not isinstance(result, tuple | list):
            result = [result]
        if len(result) == len(outputs):
            result = [self._as_declared(*pair) for pair in zip(result, outputs, strict=True)]
        return result[0] if len(result) == 1 == len(outputs) else tuple(result)

    def _blank(self, operand: Operand) -> torch.Tensor:
        dtype = draws.dtype_of(operand)
        garbage = torch.nan if dtype.is_floating_point else 1
        fill = garbage if self._definition.is_flashinfer else 0
        return torch.full(self._shape(operand), fill, dtype=dtype, device=self._rules.device)

    def _as_declared(self, value: Any, operand: Operand) -> Any:
        if type(value) in (bool, int, float):
            return torch.tensor(value, dtype=draws.dtype_of(operand))
        return value.to(draws.dtype_of(operand)) if self._is_reference and isinstance(value, torch.Tensor) else value

    def kept_input(self, path: str, inputs: Sequence[Any]) -> str | None:
        return {f"inputs[{n}]": each.name for n, each in enumerate(self._definition.inputs)}.get(path, path)
