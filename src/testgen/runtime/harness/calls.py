"""One call of the operator: its arguments, what came of it, and how to make it again."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from testgen.model.findings import Finding
from testgen.runtime import trees
from testgen.runtime.backend import Backend, Variation, Watch
from testgen.runtime.harness.random_state import RandomState

_MAX_COPIED_PARAMETERS = 2**22


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: tuple[str, ...]  # of `args`

    @property
    def by_name(self) -> dict[str, Any]:
        return dict(zip(self.names, self.args, strict=True)) | self.kwargs

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        found = (trees.tensors(value, name, dots=True) for name, value in self.by_name.items())
        return {path: tensor for each in found for path, tensor in each.items()}

    def replica(self) -> "Arguments":
        args, kwargs = trees.replica((self.args, self.kwargs))
        return Arguments(args, kwargs, self.names)

    def swapped(self, old: torch.Tensor, new: torch.Tensor) -> "Arguments":
        args, kwargs = trees.mapped((self.args, self.kwargs), lambda tensor: new if tensor is old else tensor)
        return Arguments(args, kwargs, self.names)


@dataclass
class Outcome:
    """One execution of the operator."""

    watch: Watch
    result: Any  # the very objects that it returned
    output: Any  # a snapshot of them
    inputs: dict[str, torch.Tensor]  # a snapshot from after the call
    changed: list[str]
    written: dict[str, torch.Tensor]  # the very tensors that it changed


@dataclass
class Call:
    """A call that the test made, with all that is needed to make it again."""

    target: Callable[..., Any]  # for a module, a copy of it from just before the call
    arguments: Arguments  # untouched copies
    random_state: RandomState
    outcome: Outcome
    is_random: bool
    findings: list[Finding] = field(default_factory=list)
    case_id: str | None = None
    is_backward: bool = False  # the target also takes an upstream gradient, and gives the gradients
    upstream: dict[str, torch.Tensor] = field(default_factory=dict)  # the first gradient that reached each output

    def watch_gradients(self) -> None:
        upstream = self.upstream  # a hook that held the call would keep its tensors alive

        def keep(path: str, gradient: torch.Tensor | None) -> None:
            if gradient is not None:
                upstream.setdefault(path, gradient.detach().clone())

        for path, output in trees.tensors(self.outcome.result, "output").items():
            if output.grad_fn:
                output.register_hook(partial(keep, path))  # type: ignore[no-untyped-call]


def execute(backend: Backend, target: Callable[..., Any], arguments: Arguments, variation: Variation) -> Outcome:
    inputs = arguments.tensors
    before = trees.snapshot(inputs)
    with backend.watch(inputs, variation) as watch:
        result = target(*arguments.args, **arguments.kwargs)
    after = trees.snapshot(inputs)
    changed = [name for name in inputs if not trees.same_bits(before[name], after[name])]
    written = {name: inputs[name] for name in changed}
    if fallback := watch.fallback([*trees.tensors(result).values(), *written.values()], returns=result is not None):
        if backend.required:
            watch.findings.append(fallback)
        else:
            backend.gaps.append(f"the {backend.device} device isn't what is tested where {fallback.message}")
    return Outcome(watch, result, trees.snapshot(result), after, changed, written)


def detached_copy(target: Callable[..., Any]) -> Callable[..., Any]:
    """A module's own copy, without the recorder in it. A function is its own."""
    if not isinstance(target, torch.nn.Module):
        return target
    try:
        state = [tensor for tensor in (*target.parameters(), *target.buffers()) if not tensor.is_cpu]
        copies = {id(tensor): trees.replica(tensor) for tensor in state if tensor.device.type != "cuda"}
        if sum(parameter.numel() for parameter in target.parameters()) > _MAX_COPIED_PARAMETERS:
            copies |= {id(parameter): parameter for parameter in target.parameters()}  # a call hardly ever writes them
        twin = copy.deepcopy(target, copies)
    except Exception:  # it holds something that can't be copied, so at least leave the original as it is
        twin = copy.copy(target)
    vars(twin).pop("forward", None)
    return twin
