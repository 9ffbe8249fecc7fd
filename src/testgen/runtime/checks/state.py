"""What an operator keeps from one call to the next."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from testgen.model.findings import Code, Finding
from testgen.runtime import trees
from testgen.runtime.checks.cancellation import difference_beyond_rounding
from testgen.runtime.checks.probe import OutOfTime, Probe
from testgen.runtime.harness import importer
from testgen.runtime.harness.calls import Arguments, detached_copy


def check_repeat(probe: Probe) -> Iterator[Finding]:
    baseline = probe.baseline
    if difference := difference_beyond_rounding(probe, probe.run(), baseline):
        yield Finding(Code.NOT_REPEATABLE, f"on the same inputs again, {difference}")
    # The test's settings may be why its own call gave something else, or the operator is right only the first time.
    elif probe.difference(baseline, probe.call.outcome, any_order=True) and (fresh := fresh_operator(probe, anew=True)):
        first, second = (probe.run(target=detached_copy(fresh)) for _ in range(2))
        if difference := probe.difference(second, first, any_order=True):
            yield Finding(Code.NOT_REPEATABLE, f"on the same inputs again, {difference}")


def check_kept_results(probe: Probe) -> Iterator[Finding]:
    """Integers are often indices, which other values may make invalid: so they change apart from the floats."""
    kinds = {tensor.is_floating_point() for tensor in probe.call.arguments.tensors.values()}
    findings = list(_kept_results(probe, floats=True in kinds))
    if not findings and len(kinds) == 2 and probe.bench.backend.emulated:  # a real device wouldn't survive a bad index
        try:
            findings = list(_kept_results(probe, floats=False))
        except OutOfTime:
            raise
        except Exception:  # it rejects them
            return
    yield from findings


def _kept_results(probe: Probe, *, floats: bool) -> Iterator[Finding]:
    """Call again on the same tensors with new values in them, which fools a cache by shape and one by address."""
    target = detached_copy(probe.call.target)
    arguments = probe.call.arguments.replica()
    first = probe.run(arguments=arguments, target=target)
    own = {
        path: tensor
        for path, tensor in trees.tensors(first.result, "output").items()
        if not any(trees.shares_memory(tensor, given) for given in arguments.tensors.values())
    }
    before = trees.snapshot(own)
    state = trees.snapshot(_declared_state(target))
    _change_values(arguments, probe.call.arguments, floats=floats)
    changed = arguments.replica()
    second = probe.run(arguments=arguments, target=target)
    if second.watch.findings:
        return  # the new values aren't valid for it, which is our doing
    if own and floats:  # two buffers that take turns show only on the third call
        probe.run(arguments=changed.replica(), target=target)
    for path, tensor in own.items():
        if not trees.same_bits(trees.snapshot(tensor), before[path]):
            yield Finding(Code.RESULT_OVERWRITTEN, f"{path} of one call was overwritten by a later call")
            return
    # The shared second import has seen the original integers already, in the round for floats.
    if (fresh := fresh_operator(probe, anew=not floats)) is None:
        launched_once = probe.call.outcome.watch.launches and not second.watch.launches
        if launched_once and not probe.difference(second, first):
            yield Finding(Code.RESULT_CACHED, "on other values it launched no kernel, and gave the earlier result")
        return
    if second.watch.launches:  # a module's buffers, such as running statistics, are meant to carry over
        _restore(fresh, state)
    if difference := probe.difference(second, probe.run(arguments=changed, target=fresh), any_order=True):
        # Unless the test has reconfigured the operator, so that a new import differs on any input.
        control = fresh_operator(probe, anew=True)
        if probe.bench.is_generated or (
            control and not probe.difference(probe.run(target=control), first, any_order=True)
        ):
            message = f"after a call with other values, it disagrees with a newly imported copy of itself: {difference}"
            yield Finding(Code.RESULT_CACHED, message)


def _declared_state(target: Callable[..., Any]) -> dict[str, torch.Tensor]:
    return dict(target.named_buffers()) if isinstance(target, torch.nn.Module) else {}


def _restore(target: Callable[..., Any], state: dict[str, torch.Tensor]) -> None:
    for name, buffer in _declared_state(target).items():
        if name in state and state[name].shape == buffer.shape:
            with torch.no_grad():
                buffer.copy_(state[name])


def _change_values(arguments: Arguments, original: Arguments, *, floats: bool) -> None:
    """Floats keep their signs and rough size, and integers their range."""
    with torch.no_grad():
        for name, source in original.tensors.items():
            values = trees.snapshot(source)  # worked out on the CPU, since a device may lack float64
            if source.is_floating_point() and floats:
                values = (0.75 * values.double().flatten().roll(1).reshape(source.shape)).to(source.dtype)
            elif not source.is_floating_point() and not floats:
                values = values.flatten().roll(1).reshape(source.shape)
            if 0 not in source.stride():  # an expanded tensor can't be written
                arguments.tensors[name].copy_(values)


def fresh_operator(probe: Probe, *, anew: bool = False) -> Callable[..., Any] | None:
    """The operator as it is before its first call. None if its file can't be imported twice."""
    entrypoint, module = probe.bench.reload(anew)
    if not callable(entrypoint):
        return None

    def renewed(*arguments: Any) -> Any:
        """The new import has classes of its own, and wouldn't know the first one's."""
        return trees.mapped(arguments, lambda tensor: tensor, partial(importer.counterpart, module=module))

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = renewed(args, kwargs)
        return entrypoint(*args, **kwargs)

    if not isinstance(probe.call.target, torch.nn.Module):
        return call
    twin: Any = detached_copy(probe.call.target)
    # The same parameters, with the new import's code and globals.
    twin.__class__ = entrypoint if isinstance(entrypoint, type) else type(entrypoint)
    twin._forward_pre_hooks, twin._forward_pre_hooks_with_kwargs = map(
        copy.copy, (twin._forward_pre_hooks, twin._forward_pre_hooks_with_kwargs)
    )  # a shallow twin shares them
    twin.register_forward_pre_hook(lambda _, args, kwargs: renewed(args, kwargs), with_kwargs=True)
    return twin  # type: ignore[no-any-return]
