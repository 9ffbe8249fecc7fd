"""The operator against itself in float64. Rounding is no fault, so a finding needs a cause besides a difference."""

from collections.abc import Iterator
from functools import cached_property

import torch

from testgen.model.findings import Code, Finding
from testgen.runtime import trees
from testgen.runtime.accuracy import promised
from testgen.runtime.checks.evaluation import (
    FLOATS,
    Evaluation,
    element,
    evaluate,
    floats_of,
    rms,
    upstream_gradients,
)
from testgen.runtime.checks.probe import NotChecked, OutOfTime, Probe, Unsuited
from testgen.runtime.harness.own_rounding import ExactResults

_TF32 = 2.0**-10
_FLOAT32 = 32 * 2.0**-23  # its sums are long, and nothing wider backs them
_SUM_UNITS = 2  # one rounding of the result costs about a quarter of a unit
_CHAIN_UNITS = 8
_HEADROOM = 4  # a true result this far inside its dtype's range fits, whatever the rounding
_NUDGES = 3
_FEW = 32  # elements: any of them may be small only because large terms cancelled
_NOTABLE = 2.0**-6
_TIPPED = 0.02  # of the integers, which rounding may move to a neighbour


class _Pair:
    """The call in its own dtypes, and in float64."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.upstream = upstream_gradients(probe)
        self.inputs = trees.snapshot(floats_of(probe.call.target, probe.call.arguments))
        wide = evaluate(probe, wide=True, upstream=self.upstream)
        self.exact, self.arithmetic = _results(wide), wide.arithmetic
        recorded = probe.call.outcome
        self.own = trees.tensors(recorded.output, "output") or {n: recorded.inputs[n] for n in recorded.changed}
        self.watch = recorded.watch
        if self.upstream or not probe.bench.is_generated:
            narrow = evaluate(probe, wide=False, upstream=self.upstream)
            self.own, self.watch = _results(narrow), narrow.watch

    def unit(self, name: str) -> float:
        """The rounding that the call's own inputs and this result allow."""
        dtypes = [self.own[name].dtype, *(tensor.dtype for tensor in self.inputs.values())]
        return max(_TF32 if self.watch.tf32 else _FLOAT32, *(torch.finfo(dtype).eps for dtype in dtypes))

    def error(self, name: str) -> torch.Tensor:
        own, exact = self.own[name].double(), self.exact[name].double()
        error = (own - exact).abs() - promised.allowance(exact, self.probe.bench.promises.accuracy)
        return torch.where(own == exact, 0, error.clamp(min=0))

    def exceeds(self, name: str, unit: float, units: float) -> bool:
        """Whether the error is beyond that many units, both of the result and of what the inputs' rounding does."""
        exact, error = self.exact[name].double(), rms(self.error(name))
        scale = rms(exact.nan_to_num(0, 0, 0))
        if exact.numel() < _FEW:
            scale += max((rms(tensor.nan_to_num(0, 0, 0)) for tensor in self.inputs.values()), default=0)
        info = torch.finfo(self.own[name].dtype)
        allowed = units * (unit * scale + info.tiny * (1 if info.tiny < 1e-30 else info.eps))
        return not error <= allowed and not error <= allowed + units / 2 * unit * self.sensitivity[name]

    @cached_property
    def sensitivity(self) -> dict[str, float]:
        """How far each result moves when every input moves by a relative 1."""
        rng = torch.Generator().manual_seed(0)
        nudge = max(map(self.unit, (name for name in self.own if self.own[name].is_floating_point())))
        moves: dict[str, float] = dict.fromkeys(self.exact, 0.0)
        for _ in range(_NUDGES):
            shifts = {
                name: nudge
                * tensor.double().nan_to_num(0, 0, 0)
                * torch.randn(tensor.shape, generator=rng, device="cpu")
                for name, tensor in self.inputs.items()
            }
            for name, moved in _results(evaluate(self.probe, wide=True, shifts=shifts, upstream=self.upstream)).items():
                change = (moved.double() - self.exact[name].double()).nan_to_num(0, 0, 0)
                moves[name] = max(moves[name], rms(change) / nudge)
        return moves

    def witness(self, name: str, wrong: torch.Tensor) -> str:
        position = int(wrong.double().flatten().argmax())
        own, exact = (each[name].double().flatten()[position].item() for each in (self.own, self.exact))
        return f"{element(name, wrong, position)} is {own:.6g}, and {exact:.6g} when the same code runs in float64"


def _results(evaluation: Evaluation) -> dict[str, torch.Tensor]:
    gradients = {f"the gradient of {name}": each for name, each in evaluation.gradients.items() if each is not None}
    return {**evaluation.outputs, **gradients}


def check_precision(probe: Probe) -> Iterator[Finding]:
    pair = _Pair(probe)
    if not pair.own or {n: t.shape for n, t in pair.own.items()} != {n: t.shape for n, t in pair.exact.items()}:
        raise NotChecked("its results aren't tensors of the same shapes there")
    if any(tensor.is_complex() for tensor in pair.own.values()):
        raise NotChecked("its results are complex")
    floats = [name for name, tensor in pair.own.items() if tensor.dtype in FLOATS]
    if not all(_fits(pair.exact[name], pair.own[name]) for name in floats):
        raise Unsuited
    for name in floats:
        if finding := _overflow(pair, name) or _narrow_sum(pair, name):
            yield finding
            return
    for name, own in pair.own.items():
        if own.is_floating_point():
            is_off = pair.exceeds(name, max(pair.unit(name), pair.arithmetic.epsilon), _CHAIN_UNITS)
        else:
            is_off = int((own != pair.exact[name]).sum()) > _TIPPED * own.numel()
        if is_off:
            raise NotChecked(f"{name} differs there, which the operator's own rounding may explain")


def results_in_float64(probe: Probe) -> ExactResults | None:
    """With the gradients that the test asked for. None where its kernels round to TF32, whole numbers or 8 bits."""
    watch = probe.call.outcome.watch
    if not watch.launches or watch.tf32 or probe.is_random:
        return None
    try:
        wide = evaluate(probe, wide=True, upstream=probe.call.upstream)
    except (NotChecked, OutOfTime, Unsuited):
        return None
    tensors = [each for each in (*wide.outputs.values(), *wide.gradients.values()) if each is not None]
    is_single = wide.arithmetic.epsilon <= torch.finfo(torch.float32).eps
    return None if wide.arithmetic.rounds else ExactResults(tensors, is_single)


def _fits(exact: torch.Tensor, own: torch.Tensor) -> bool:
    """An infinity that both give is meant, as a mask is."""
    is_inside = exact.abs() <= torch.finfo(own.dtype).max / _HEADROOM
    return bool((is_inside | (exact.isinf() & (own.double() == exact))).all())


def _overflow(pair: _Pair, name: str) -> Finding | None:
    """An infinity on the way shows as one in the result, as NaN, or as zeros where something was divided by it."""
    own, exact = pair.own[name].double(), pair.exact[name]
    wrong = exact.isfinite() & ~own.isfinite()
    if not wrong.any() and pair.watch.overflowed:
        notable = exact.isfinite() & (exact.abs() > _NOTABLE)
        wrong = notable & (own == 0)
        is_lost = int(wrong.sum()) >= max(_FEW, 0.9 * int(notable.sum()))
        if not is_lost or pair.arithmetic.rounds or not pair.exceeds(name, pair.unit(name), _CHAIN_UNITS):
            return None
    if not wrong.any():
        return None
    message = f"{pair.witness(name, wrong)}; {int(wrong.sum())} of {wrong.numel()} elements are lost"
    if not pair.watch.overflowed:  # as in `log(exp(-200))`, which PyTorch's own formulas share
        raise NotChecked(f"{message}, though no kernel overflows")
    return Finding(Code.NEEDLESS_OVERFLOW, message)


def _narrow_sum(pair: _Pair, name: str) -> Finding | None:
    places = pair.arithmetic.half_sums
    if not places or pair.arithmetic.rounds or not pair.exceeds(name, pair.unit(name), _SUM_UNITS):
        return None
    message = f"a sum is kept in half precision: {pair.witness(name, pair.error(name))}"
    return Finding(Code.NARROW_ACCUMULATOR, message, where=places[0])
