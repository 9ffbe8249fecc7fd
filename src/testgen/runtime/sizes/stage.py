"""The test and the operator, made ready for calls without memory."""

import functools
import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import torch

from testgen.model.case import Case
from testgen.model.production import with_constants
from testgen.runtime import trees
from testgen.runtime.harness import importer
from testgen.runtime.harness.recorder import positional_names
from testgen.runtime.harness.session import row_of


class Scene(Protocol):
    """For one choice of the constants."""

    @property
    def weights(self) -> Sequence[torch.Tensor]: ...

    def inputs(self, case: Case) -> Sequence[Any]: ...

    def named(self, inputs: Sequence[Any]) -> dict[str, torch.Tensor]: ...

    def run(self, inputs: Sequence[Any], *, of_reference: bool) -> Any:
        """Returns the operator's result."""


class Scenery(Protocol):
    def scene(self, constants: Mapping[str, int], dtype: str) -> Scene: ...


@dataclass(frozen=True)
class _TestScene:
    test: ModuleType
    api: Any  # None where the operator isn't to be called
    weights: Sequence[torch.Tensor]

    def inputs(self, case: Case) -> Sequence[Any]:
        made: Sequence[Any] = self.test.make_inputs(row_of(case, self.test.Case))
        return made

    def named(self, inputs: Sequence[Any]) -> dict[str, torch.Tensor]:
        parameters = list(inspect.signature(self.test.run_operator).parameters.values())[1:]
        names: Sequence[str] = [each.name for each in parameters]
        if any(each.kind is each.VAR_POSITIONAL for each in parameters):
            names = positional_names(getattr(self.api, "forward", self.api), len(inputs))
        pairs = zip(names, inputs, strict=False)
        return {path: tensor for name, value in pairs for path, tensor in trees.tensors(value, name).items()}

    def run(self, inputs: Sequence[Any], *, of_reference: bool) -> Any:
        if of_reference:
            self.test.reference(*inputs)
        elif self.api is not None:
            return self.test.run_operator(self.api, *inputs)
        return None


class Stage:
    def __init__(self, path: str, text: str, operator: ModuleType | None, api_name: str) -> None:
        self._path, self._text, self._operator, self._api_name = Path(path), text, operator, api_name
        self._scenes: dict[object, Scene] = {}
        supplied = sys.modules["npu_compare"] = ModuleType("npu_compare")
        vars(supplied)["compare_case_result"] = None  # a standalone test imports it, and nothing is compared here

    def scene(self, constants: Mapping[str, int], dtype: str) -> Scene:
        """Asked during a call, so that a module's weights have no memory either."""
        key = *constants.items(), dtype
        if key not in self._scenes:
            test = importer.load(self._path, text=with_constants(self._text, constants))
            vars(test)["with_gradients"] = _backward
            api = self._api(test, dtype)
            weights = [*api.parameters(), *api.buffers()] if isinstance(api, torch.nn.Module) else ()
            self._scenes = {key: _TestScene(test, api, weights)}  # a module may share constants
        return self._scenes[key]

    def _api(self, test: ModuleType, dtype: str) -> Any:
        if self._operator is None:
            return None
        if not hasattr(test, "build_operator_api"):
            return functools.reduce(getattr, self._api_name.split("."), self._operator)
        api = test.build_operator_api(self._operator)
        follows_case = hasattr(test, "ready") and "dtype" in inspect.signature(test.ready).parameters
        return api.to(getattr(torch, dtype)) if follows_case else api


def _backward(output: Any, *inputs: torch.Tensor | None) -> Any:
    """In place of the test's own, whose draws would count as the operator's memory."""
    leaves = [each for each in inputs if each is not None and each.requires_grad]
    outputs = [each for each in trees.tensors(output).values() if each.requires_grad][:1]
    if leaves and outputs:
        upstream = [torch.empty(each.shape, dtype=each.dtype, device=each.device) for each in outputs]
        return output, torch.autograd.grad(outputs, leaves, upstream, allow_unused=True)
    return output
