"""Stands between a test and its operator, and records each call so that it can be checked and repeated."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from testgen.model.containers import lies_in, root_of
from testgen.model.findings import Code, Finding
from testgen.model.run import CallForm, Phase
from testgen.runtime import trees
from testgen.runtime.backend import UNWRAPPED, Backend, Variation
from testgen.runtime.harness import blame
from testgen.runtime.harness.calls import Arguments, Call, Outcome, detached_copy, execute
from testgen.runtime.harness.random_state import RandomState
from testgen.runtime.process.channel import Channel

_MAX_ANNOUNCED = 1000
_MAX_KEPT_CALLS = 64
_MAX_KEPT_BYTES = 2**30


class Recorder:
    def __init__(
        self,
        backend: Backend,
        channel: Channel,
        mutates: tuple[str, ...] | None,
        mutates_if: str | None = None,
        kernel_inputs: tuple[str, ...] = (),
    ) -> None:
        self.mutates_if = mutates_if
        self.kernel_inputs = kernel_inputs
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
        if self.kernel_inputs:
            return _Proxy(api, lambda args, kwargs: self._kernel_of(api, args, kwargs))
        return _Proxy(api, lambda args, kwargs: self._call(api, None, args, kwargs)) if callable(api) else api

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._inside = True
        try:
            yield
        finally:
            self._inside = False

    def _kernel_of(self, factory: Any, args: tuple[Any, ...], settings: dict[str, Any]) -> Callable[..., Any]:
        """Building a kernel and running it are one call, so that a repeat can build it with another config."""

        def build_and_run(*inputs: Any, **kwargs: Any) -> Any:
            kernel = factory(*args, **kwargs)
            setattr(kernel, UNWRAPPED, True)
            return kernel(*inputs)

        places = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in self.kernel_inputs]
        vars(build_and_run)["__signature__"] = inspect.Signature(places)
        return lambda *inputs: self._call(build_and_run, None, inputs, settings)

    def _call(self, function: Callable[..., Any], module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._inside:
            return function(*args, **kwargs)
        self.count += 1
        if self.count <= _MAX_ANNOUNCED:  # a hand-written test has no table in which to look up a call that hangs
            self.channel.send("calls", _form(self.channel.case_id, (args, kwargs)))
        arguments = Arguments(args, kwargs, positional_names(function, len(args)))
        untouched = arguments.replica()
        random_state = RandomState()
        target = function if module is None else detached_copy(module)
        try:
            with self.paused(), self.channel.phase(Phase.OPERATOR):
                outcome = execute(self.backend, function, arguments, Variation(measured=True))
        except (Exception, SystemExit) as error:
            self.raised[error] = blame.explain(error, self.backend, Code.OPERATOR_ERROR)
            raise
        findings = [*outcome.watch.findings, *self._unmeant_changes(arguments, untouched, outcome)]
        self.pending.append(Call(target, untouched, random_state, outcome, random_state.has_moved(), findings))
        self.pending[-1].watch_gradients()
        return outcome.result

    def _unmeant_changes(self, arguments: Arguments, untouched: Arguments, outcome: Outcome) -> list[Finding]:
        inputs = arguments.tensors
        if self.mutates_if and arguments.by_name.get(self.mutates_if) is False:
            meant = []
        elif self.mutates is not None and all(_is_given(root_of(name), arguments) for name in self.mutates):
            # A constructor may keep a field under another name, and then any tensor of its object may be the one.
            names = [n if any(lies_in(path, [n]) for path in inputs) else root_of(n) for n in self.mutates]
            meant = [tensor for path, tensor in inputs.items() if lies_in(path, names)]
        elif outcome.result is not None:
            meant = list(trees.tensors(outcome.result).values())
        else:
            meant = list(inputs.values())
        findings = []
        for name in outcome.changed:
            if not any(trees.shares_memory(inputs[name], tensor) for tensor in meant):
                before = trees.snapshot(untouched.tensors[name])
                after = outcome.inputs[name]
                count = 0
                if before.shape == after.shape:
                    count = int((trees.bits(before) != trees.bits(after)).any(-1).sum())
                message = f"the operator changed its input {name}: {count} of {after.numel()} elements differ"
                findings.append(Finding(Code.INPUT_MUTATED, message, argument=name))
        return findings

    def take(self, case_id: str | None) -> list[Call]:
        """The calls that belong to the case that has just ended."""
        calls = self.pending
        self.pending = []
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

    def forget(self) -> None:
        """The calls so far, which have had their checks."""
        self.kept, self._kept_bytes = [], 0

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


def _is_given(parameter: str, arguments: Arguments) -> bool:
    return any(lies_in(name, [parameter]) for name in arguments.by_name)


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


def positional_names(function: Callable[..., Any], count: int) -> tuple[str, ...]:
    kernel = getattr(function, "jit_impl", function)  # TileLang's decorators hide an eager kernel's parameters
    if type(kernel).__name__ == "JITImpl" and hasattr(kernel, "signature"):
        return tuple(kernel.signature.parameters)[:count]
    owner = getattr(function, "__self__", None)
    applied = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    try:
        parameters = inspect.signature(owner.forward if applied else getattr(function, "_init_fn", function)).parameters  # type: ignore[union-attr]
    except (TypeError, ValueError):
        parameters = {}  # type: ignore[assignment]
    names = [p.name for p in parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if applied and "setup_context" not in vars(owner):
        names = names[1:]
    is_decorator = [p.kind.name for p in parameters.values()] == ["VAR_POSITIONAL", "VAR_KEYWORD"]
    star = next((p.name for p in parameters.values() if p.kind is p.VAR_POSITIONAL), None)
    if star and not is_decorator:
        names += [f"{star}[{index}]" for index in range(count - len(names))]
    return (*names, *(f"argument {index}" for index in range(len(names), count)))[:count]
