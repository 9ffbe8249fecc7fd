"""Which calls get which checks, the cheapest and most telling first, until the budget is spent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

import torch

from testgen.model.case import MINIMAL
from testgen.model.findings import Code
from testgen.model.status import Status
from testgen.model.words import counted, listing
from testgen.runtime import trees
from testgen.runtime.checks import (
    broadcasting,
    differences,
    empty,
    gradients,
    independence,
    layouts,
    padding,
    precision,
    provenance,
    randomness,
    reach,
    state,
    undefined,
    variations,
)
from testgen.runtime.checks.evaluation import upstream_gradients
from testgen.runtime.checks.probe import Bench, Check, NotChecked, OutOfTime, Probe, Unsuited
from testgen.runtime.harness.calls import Call
from testgen.runtime.harness.device_loss import DeviceLost
from testgen.runtime.harness.recorder import note_gaps

_MAX_LAYOUT_CALLS = 4
_MAX_GRADIENT_CALLS = 12
_MAX_LARGE_CALLS = 3


@dataclass(frozen=True)
class _CheckStage:
    name: str | None  # None for an autotune config: those are counted, not named
    check: Check
    select: Callable[[], list[Probe]]  # asked late, since a call that is spent drops out
    vouches: bool = False  # for the values, if most calls suit it and it can be made on all of those


def run_checks(bench: Bench, calls: list[Call]) -> None:
    repeatable = [call for call in calls if _is_plain(call)]
    if len(repeatable) < len(calls):
        bench.channel.note("gaps", "calls that take objects besides tensors and plain values get no extra checks")
    probes = _unspent([Probe(bench, call) for call in repeatable])
    configs = max((probe.call.outcome.watch.config_count for probe in probes), default=1)
    if bench.traces_results and not bench.only_memory:
        provenance.check_provenance(_distinct(probes))
    left = _stages(bench, probes, configs)
    checked: list[str] = []
    vouched: list[bool] = []
    try:
        while left:
            stage = left[0]
            ran = [_apply(stage, probe) for probe in stage.select() if not probe.is_spent]
            if stage.name and any(ran):
                checked.append(stage.name)
            if stage.vouches and ran:
                vouched.append(False not in ran and 2 * ran.count(True) >= len(ran))
            left.pop(0)
    except (OutOfTime, DeviceLost) as stop:
        name = left[0].name or "an autotune config"
        unchecked = [stage.name for stage in left if stage.name]
        configs_left = len(left) - len(unchecked)
        if configs_left:
            unchecked.append(f"{configs_left} of {configs} autotune configs")
        gap = f"the time budget ran out before checking {listing(unchecked)}: raise --budget"
        if isinstance(stop, DeviceLost):
            message = f"{stop.finding.message} (in the check of {name})"
            bench.channel.report(replace(stop.finding, message=message, case_id=bench.channel.case_id))
            gap = f"the device is past use after its fault, which cut short the checks of {listing(unchecked)}"
        bench.channel.note("gaps", gap)
        bench.channel.send("partial")
        configs -= configs_left
    note_gaps(bench.backend, bench.channel)
    if vouched and all(vouched) and not any(stage.vouches for stage in left):
        bench.channel.send("consistent")
    if configs > 1:
        checked.append(counted(configs, "autotune config"))
    if checked:
        bench.channel.note("coverage", f"checked without a reference: {listing(checked)}")


def _stages(bench: Bench, probes: list[Probe], configs: int) -> list[_CheckStage]:
    memory = _CheckStage("undefined memory", undefined.check_undefined, lambda: _unspent(probes))
    if bench.only_memory:
        return [memory]
    backward = {probe: derived for probe in probes if (derived := gradients.backward_probe(probe))}

    def if_emulated() -> list[Probe]:
        return _distinct(probes) if bench.backend.emulated else []

    stages = [
        _CheckStage("repeated calls", state.check_repeat, lambda: _distinct(probes)),
        memory,
        _CheckStage("cached results", state.check_kept_results, lambda: _distinct(probes)),
        _CheckStage("program order", variations.check_program_order, if_emulated),
        *_value_stages(bench, probes),
        _CheckStage("input layouts", layouts.check_layouts, lambda: _for_layouts(probes)),
        _CheckStage("the backward pass", gradients.check_backward, lambda: _for_backward(backward)),
    ]
    if random := [probe for probe in probes if probe.is_random]:  # first, since no other check survives a stray seed
        stages.insert(0, _CheckStage("random draws", randomness.check_draws, partial(_largest, random)))
    if bench.test and not bench.backend.native:  # a real device wouldn't survive a stray access
        stages.append(_CheckStage("empty tensors", empty.check_empty, lambda: _for_layouts(empty.batched(probes))))
        with_operands = partial(broadcasting.smallest_with_operands, probes)
        stages.append(_CheckStage("broadcasting", broadcasting.check_broadcasting, with_operands))
    for index in range(1, configs):
        check = partial(variations.check_config, index=index)
        stages.append(_CheckStage(None, check, partial(_with_config, probes, index)))
    return stages


def _value_stages(bench: Bench, probes: list[Probe]) -> Iterator[_CheckStage]:
    """What stands in for a reference. Those that vouch come last, so that the budget cuts none short before them."""
    launching = _with_launches(probes)
    if not bench.is_compared:
        if packed := [probe for probe in probes if independence.partition_of(probe)]:
            yield _CheckStage("each part alone", independence.check_independence, partial(_distinct, packed))
        if launching and not bench.backend.native:
            yield _CheckStage("a longer block", padding.PaddingCheck(launching), partial(_distinct, launching))
        if launching and bench.is_generated:
            yield _CheckStage("the inputs' ends", reach.ReachCheck(launching), lambda: reach.ragged(_distinct(probes)))
    differentiated = [each for each in (probes if bench.has_backward else launching) if upstream_gradients(each)]
    if differentiated and not (bench.is_compared and bench.compares_gradients):
        select = partial(_for_differences, differentiated)
        yield _CheckStage("finite differences", differences.check_gradients, select, vouches=True)
    if launching and not bench.is_compared:
        yield _CheckStage("itself in float64", precision.check_precision, partial(_unspent, launching), vouches=True)


def _with_config(probes: list[Probe], index: int) -> list[Probe]:
    return [probe for probe in _distinct(probes) if probe.call.outcome.watch.config_count > index]


def _largest(probes: list[Probe]) -> list[Probe]:
    def size(probe: Probe) -> int:
        outcome = probe.call.outcome
        return sum(tensor.numel() for tensor in trees.tensors([outcome.output, outcome.written]).values())

    return sorted(_distinct(probes), key=size, reverse=True)[:_MAX_LARGE_CALLS]


def _with_launches(probes: list[Probe]) -> list[Probe]:
    return [probe for probe in _unspent(probes) if probe.call.outcome.watch.launches]


def _for_differences(probes: list[Probe]) -> list[Probe]:
    return _unspent(probes)[:_MAX_GRADIENT_CALLS]


def _unspent(probes: list[Probe]) -> list[Probe]:
    return [probe for probe in probes if not probe.is_spent]


def _distinct(probes: list[Probe]) -> list[Probe]:
    """One of each set of calls that differ only in their tensors' values."""
    chosen: dict[str, Probe] = {}
    for probe in _unspent(probes):
        form = trees.outline(probe.call.arguments.by_name, lambda tensor: (tensor.shape, tensor.stride(), tensor.dtype))
        chosen.setdefault(form, probe)
    return list(chosen.values())


def _apply(stage: _CheckStage, probe: Probe) -> bool | None:
    """Whether the check could be made. None if the call doesn't suit it."""
    channel = probe.bench.channel
    try:
        for finding in stage.check(probe):  # one by one, so that running out of time loses none
            if finding.code.status is not Status.FAILED:
                channel.note("gaps", f"an extra check was given up: {finding.message}")
                return False
            probe.shown.append(finding)
            if finding.code is Code.NOT_REPEATABLE and probe.is_random:
                gap = "the operator draws random numbers that can't be seeded, so it gets no extra checks"
                channel.note("gaps", gap)
                continue
            if finding.code is Code.NOT_REPEATABLE and probe.bench.checks_past_faults:
                channel.note("gaps", "a call that isn't repeatable gets no further checks")
            probe.bench.reported.add(finding.code)
            channel.report(probe.at_case(finding))
    except OutOfTime:
        raise
    except Unsuited:
        return None
    except NotChecked as obstacle:
        channel.note("gaps", f"the check against {stage.name} was given up: {obstacle}")
        return False
    except Exception as error:
        probe.bench.require_device(error)
        diagnosis = probe.bench.backend.diagnose(error)
        reason = diagnosis.message if diagnosis else f"{type(error).__name__}: {error}"[:200]
        channel.note("gaps", f"an extra check was given up, since a repeated call raised {reason}")
        return False
    return True


def _is_plain(call: Call) -> bool:
    """Any other object may hold state that a repeated call would disturb."""
    return all(isinstance(leaf, (torch.Tensor, Enum, *trees.PLAIN)) for _, leaf in trees.leaves(call.arguments.by_name))


def _for_backward(derived: dict[Probe, Probe]) -> list[Probe]:
    """Two kinds take no other call's turn: a shrunk case must show its fault again, and a wrong gradient its cause."""
    always = [
        backward
        for forward, backward in derived.items()
        if (forward.call.case_id or "").startswith(MINIMAL)
        or any(finding.code is Code.GRADIENT_MISMATCH for finding in forward.shown)
    ]
    return [*_unspent(always), *_for_layouts([probe for probe in derived.values() if probe not in always])]


def _for_layouts(probes: list[Probe]) -> list[Probe]:
    """One call for each combination of tensors, ranks and kernels: the smallest in which no axis is trivial."""

    def awkwardness(probe: Probe) -> tuple[int, int]:
        shapes = [tensor.shape for tensor in probe.call.arguments.tensors.values()]
        return sum(size == 1 for shape in shapes for size in shape), sum(shape.numel() for shape in shapes)

    chosen: dict[object, Probe] = {}
    for probe in sorted(_unspent(probes), key=awkwardness):
        ranks = [(name, tensor.dim()) for name, tensor in probe.call.arguments.tensors.items()]
        chosen.setdefault((*ranks, *(launch.kernel for launch in probe.call.outcome.watch.launches)), probe)
    return list(chosen.values())[:_MAX_LAYOUT_CALLS]
