"""Whether a result comes from the kernels: it has to move when what they store is disturbed."""

from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch

from testgen.model.provenance import Producer, ResultSource, torch_compute
from testgen.runtime import trees
from testgen.runtime.backend import Variation
from testgen.runtime.checks.probe import OutOfTime, Probe
from testgen.runtime.harness.calls import Outcome
from testgen.runtime.harness.device_loss import DeviceLost
from testgen.runtime.watch.lineage import Descent, Lineage, is_material
from testgen.runtime.watch.observation import Observation
from testgen.runtime.watch.tensors import is_addressable

_DISTURBANCES = 3  # a small result may survive one by chance
_MOST_CALLS = 8


def check_provenance(probes: list[Probe]) -> None:
    """A finding only if no call's result comes from the kernels, since an operator may leave some inputs to torch."""
    launching = [probe for probe in probes if probe.call.outcome.watch.launches]
    found: list[ResultSource] = []
    with suppress(OutOfTime, DeviceLost):  # the next check meets the same, and says so
        for probe in launching:
            if len(found) == _MOST_CALLS and not any(each.producer.is_torch for each in found):
                return
            found.append(provenance_of(probe))
            if found[-1].producer is Producer.KERNELS:
                probe.bench.channel.note("coverage", torch_compute(found[-1:]))
                return
        if first := next((each for each in found if each.producer.is_torch), None):
            bench = launching[0].bench
            if first.producer is Producer.COPIED and not bench.is_candidate:  # a library may mean it
                bench.channel.note("gaps", first.finding.message)
            else:
                bench.channel.report(first.finding)


def provenance_of(probe: Probe) -> ResultSource:
    watch = probe.call.outcome.watch
    kernels = tuple(dict.fromkeys(launch.kernel for launch in watch.launches))
    found = ResultSource(probe.call.case_id, Producer.UNCLEAR, kernels=kernels, caught=watch.failed_launch)
    if not all(map(is_addressable, _results(probe.call.outcome).values())):
        return found
    try:
        return _disturbed(probe, found, frozenset())
    except (OutOfTime, DeviceLost):
        raise
    except Exception:  # it trips over the disturbed values, so it reads them
        return replace(found, producer=Producer.KERNELS) if kernels else found


def _disturbed(probe: Probe, found: ResultSource, working: frozenset[int]) -> ResultSource:
    for seed in range(1, _DISTURBANCES + 1):
        outcome = probe.run(Variation(disturbance=seed, working=working, is_trial=True))
        lineage = _lineage(outcome)
        descent = lineage.descent_of_all(_results(outcome).values())
        found = replace(found, steps=descent.steps if descent else ())
        if not found.kernels:
            return replace(found, producer=Producer.NO_LAUNCH) if descent != Descent() else found
        if _has_moved(probe, outcome, is_shared=bool(found.steps)):
            return replace(found, producer=Producer.KERNELS)
        if lineage.copiers and not working and seed == 1:
            # With nothing computed by torch, to copy is the operator's whole work.
            scrambled = probe.run(Variation(disturbance=1, scrambles=True, is_trial=True)) if found.steps else None
            if seeming := frozenset(lineage.copiers - (_lineage(scrambled).copiers if scrambled else set())):
                return _disturbed(probe, found, seeming)
    if not lineage.is_whole or descent == Descent() or (descent and descent.has_kernel and _may_hide(probe.baseline)):
        return found
    return replace(found, producer=Producer.COPIED if lineage.copiers else Producer.IGNORED)


def _lineage(outcome: Outcome) -> Lineage:
    lineage = cast(Observation, outcome.watch).lineage
    assert lineage is not None
    return lineage


def _results(outcome: Outcome) -> dict[str, torch.Tensor]:
    return trees.tensors(outcome.result, "output") or outcome.written


def _has_moved(probe: Probe, outcome: Outcome, *, is_shared: bool) -> bool:
    baseline = probe.baseline
    if not probe.difference(outcome, baseline, any_order=True):
        return False
    if not is_shared:
        return True
    ours, theirs = (_values(each) for each in (outcome, baseline))
    for path, old in theirs.items():
        new = ours.get(path)
        if new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
            return True
        if is_material(int((trees.bits(new) != trees.bits(old)).any(-1).sum()), old.numel()):
            return True
    return not theirs


def _values(outcome: Outcome) -> dict[str, torch.Tensor]:
    return trees.tensors(outcome.output) | {name: outcome.inputs[name] for name in outcome.changed}


def _may_hide(outcome: Outcome) -> bool:
    """Whether what torch does after the kernels could swallow any disturbance, as an argmax or a saturation may."""

    def is_coarse(tensor: torch.Tensor) -> bool:
        if not tensor.is_floating_point():
            return True
        distinct = torch.unique(tensor.double().nan_to_num())
        return len(distinct) <= 2 and (tensor.numel() > 2 or bool((distinct == distinct.round()).all()))

    return all(map(is_coarse, _values(outcome).values()))
