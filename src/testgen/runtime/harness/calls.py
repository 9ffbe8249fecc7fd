"""Stand between a test and its operator, and record each call so that it can be checked and repeated."""

import copy
import inspect
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from testgen.model.findings import Code, Finding
from testgen.model.run import CallForm, Phase
from testgen.runtime import trees
from testgen.runtime.backend import Backend, Variation, Watch
from testgen.runtime.harness import blame
from testgen.runtime.process.channel import Channel

_MAX_ANNOUNCED = 1000
_MAX_KEPT_CALLS = 64
_MAX_KEPT_BYTES = 2**30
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
        return {path: t for name, value in self.by_name.items() for path, t in trees.tensors(value, name).items()}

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


class RandomState:
    def __init__(self) -> None:
        self._python, self._numpy, self._torch = random.getstate(), np.random.get_state(), torch.get_rng_state()
        self._devices: dict[Any, torch.Tensor] = {}
        for module in _device_modules():
            with suppress(Exception):  # a young backend has no generator
                self._devices[module] = module.get_rng_state()

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        torch.set_rng_state(self._torch)
        for module, state in self._devices.items():
            with suppress(Exception):
                module.set_rng_state(state)

    def has_moved(self) -> bool:
        now = RandomState()
        states = zip([self._torch, *self._devices.values()], [now._torch, *now._devices.values()], strict=False)
        return now._python != self._python or not all(map(_same_state, states))


def _same_state(pair: tuple[Any, Any]) -> bool:
    return not all(isinstance(state, torch.Tensor) for state in pair) or torch.equal(*pair)


def _device_modules() -> list[Any]:
    """`torch.cuda` and its like, for the devices in use."""
    modules = [getattr(torch, kind, None) for kind in ("cuda", "xpu", torch._C._get_privateuse1_backend_name())]
    started = [module for module in modules if module and getattr(module, "is_initialized", lambda: True)()]
    return [*started, torch.mps] if torch.backends.mps.is_available() else started


def seed_everything() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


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


class Recorder:
    def __init__(self, backend: Backend, channel: Channel, mutates: tuple[str, ...] | None) -> None:
        self.backend, self.channel, self.mutates = backend, channel, mutates
        self.pending: list[Call] = []  # made since the last case ended
        self.kept: list[Call] = []
        self.count = 0
        self.raised: dict[BaseException, Finding] = {}
        self._kept_bytes = 0
        self._inside = False
        self._reached_device = False
        note_gaps(backend, channel)

    def wrap(self, api: Any) -> Any:
        """What to hand to the test in the operator's place."""
        if isinstance(api, torch.nn.Module):  # it has to stay a module, for `.to()` and the like
            forward = api.forward
            api.forward = lambda *args, **kwargs: self._call(forward, api, args, kwargs)
            return api
        return _Proxy(api, lambda args, kwargs: self._call(api, None, args, kwargs)) if callable(api) else api

    def _call(self, function: Callable[..., Any], module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._inside:
            return function(*args, **kwargs)
        self.count += 1
        if self.count <= _MAX_ANNOUNCED:  # a hand-written test has no table in which to look up a call that hangs
            self.channel.send("calls", _form(self.channel.case_id, (args, kwargs)))
        arguments = Arguments(args, kwargs, _positional_names(function, len(args)))
        untouched, random_state = arguments.replica(), RandomState()
        target = function if module is None else detached_copy(module)
        self._inside = True
        try:
            with self.channel.phase(Phase.OPERATOR):
                outcome = execute(self.backend, function, arguments, Variation())
        except (Exception, SystemExit) as error:
            self.raised[error] = blame.explain(error, self.backend, Code.OPERATOR_ERROR)
            raise
        finally:
            self._inside = False
        findings = [*outcome.watch.findings, *self._unmeant_changes(arguments, untouched, outcome)]
        self.pending.append(Call(target, untouched, random_state, outcome, random_state.has_moved(), findings))
        return outcome.result

    def _unmeant_changes(self, arguments: Arguments, untouched: Arguments, outcome: Outcome) -> list[Finding]:
        inputs, returned = arguments.tensors, list(trees.tensors(outcome.result).values())
        if self.mutates is not None and arguments.by_name.keys() >= set(self.mutates):
            meant = [tensor for name, tensor in inputs.items() if name.partition("[")[0] in self.mutates]
        else:
            meant = returned if outcome.result is not None else list(inputs.values())
        findings = []
        for name in outcome.changed:
            if not any(trees.shares_memory(inputs[name], tensor) for tensor in meant):
                before, after = trees.snapshot(untouched.tensors[name]), outcome.inputs[name]
                count = (
                    int((trees.bits(before) != trees.bits(after)).any(-1).sum()) if before.shape == after.shape else 0
                )
                message = f"the operator changed its input {name}: {count} of {after.numel()} elements differ"
                findings.append(Finding(Code.INPUT_MUTATED, message, argument=name))
        return findings

    def take(self, case_id: str | None) -> list[Call]:
        """The calls that belong to the case that has just ended."""
        calls, self.pending = self.pending, []
        self._check_reach(calls, case_id)
        note_gaps(self.backend, self.channel)
        for call in calls:
            call.case_id = case_id
            call.findings = [replace(finding, case_id=case_id) for finding in call.findings]
            weights = call.target.parameters() if isinstance(call.target, torch.nn.Module) else ()
            self._kept_bytes += sum(
                3 * t.numel() * t.element_size() for t in (*call.arguments.tensors.values(), *weights)
            )
            if len(self.kept) < _MAX_KEPT_CALLS and self._kept_bytes < _MAX_KEPT_BYTES:
                self.kept.append(call)
            else:
                self.channel.note("gaps", "the calls are too many or too large to repeat them all for the extra checks")
        return calls

    def _check_reach(self, calls: list[Call], case_id: str | None) -> None:
        """One call of a case on the device is enough: a test may run the operator on the CPU for its reference."""
        reached = any(call.outcome.watch.reached_device for call in calls)
        self._reached_device |= reached
        if reached or not calls or (case_id is None and self._reached_device):
            return
        message = f"the test gives the operator no tensor on {self.backend.device}, and the operator puts none there"
        if self.backend.required:
            calls[0].findings.append(Finding(Code.DEVICE_ABSENT, message, next="Make the inputs on the device."))
        else:
            self.backend.gaps.append(message)


def _form(case_id: str | None, arguments: Any) -> CallForm:
    given = trees.tensors(arguments).values()
    sizes = tuple(int(size) for tensor in given for size in tensor.shape)
    return CallForm(case_id, sizes, tuple(str(tensor.dtype).removeprefix("torch.") for tensor in given))


def note_gaps(backend: Backend, channel: Channel) -> None:
    while backend.gaps:
        channel.note("gaps", backend.gaps.pop(0))


class _Proxy:
    def __init__(self, api: Any, call: Callable[[tuple[Any, ...], dict[str, Any]], Any]) -> None:
        self.__wrapped__, self._call = api, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


def detached_copy(target: Callable[..., Any]) -> Callable[..., Any]:
    """A module's own copy, without the recorder in it. A function is its own."""
    if not isinstance(target, torch.nn.Module):
        return target
    try:
        state = [tensor for tensor in (*target.parameters(), *target.buffers()) if not tensor.is_cpu]
        copies = {id(tensor): trees.replica(tensor) for tensor in state if not tensor.is_cuda}
        if sum(parameter.numel() for parameter in target.parameters()) > _MAX_COPIED_PARAMETERS:
            copies |= {id(parameter): parameter for parameter in target.parameters()}  # a call hardly ever writes them
        twin = copy.deepcopy(target, copies)
    except Exception:  # it holds something that can't be copied, so at least leave the original as it is
        twin = copy.copy(target)
    vars(twin).pop("forward", None)
    return twin


def _positional_names(function: Callable[..., Any], count: int) -> tuple[str, ...]:
    owner = getattr(function, "__self__", None)
    applied = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    try:
        parameters = inspect.signature(owner.forward if applied else getattr(function, "_init_fn", function)).parameters  # type: ignore[union-attr]
    except (TypeError, ValueError):
        parameters = {}  # type: ignore[assignment]
    names = [p.name for p in parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if applied and "setup_context" not in vars(owner):
        names = names[1:]
    return (*names, *(f"argument {index}" for index in range(len(names), count)))[:count]
