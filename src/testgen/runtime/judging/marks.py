"""The problem's side: work out what is expected, which never leaves this process, and hold answers against it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch

from testgen.model.case import Case
from testgen.model.findings import Code, Finding, FindingError, Severity
from testgen.model.judging import EXAMPLE, Answer, Assignment, Mark
from testgen.model.run import Phase, Policy
from testgen.runtime import trees
from testgen.runtime.accuracy import Comparison, Standard, calibrate, growth, judgement
from testgen.runtime.accuracy.float64 import Calibration, envelope
from testgen.runtime.backend import Variation
from testgen.runtime.formats import preflight
from testgen.runtime.harness import evidence
from testgen.runtime.harness.random_state import RandomState, seed_everything
from testgen.runtime.harness.session import Session
from testgen.runtime.judging import raw_results
from testgen.runtime.judging.answers import alike
from testgen.runtime.judging.calls import CallMaker

_MOST_BYTES = 1 << 30
_STRAY_SHARE = 0.01  # of an output's elements
_TF32 = 2.0**-10
_COARSEST = 2.0**-8
_FLOAT64_COPIES = 5  # of a result's size, for its calibration


@dataclass(frozen=True)
class _Expected:
    inputs: Any
    result: Any
    changed: dict[str, torch.Tensor]
    calibration: Calibration | None
    is_random: bool
    tf32: bool
    weights: tuple[str, ...]
    ends: Callable[[float], dict[str, torch.Tensor]]  # of each element's values, under a given rounding

    @property
    def size(self) -> int:
        trees_and_copies = (self.inputs, 1), ((self.result, self.changed), _FLOAT64_COPIES)
        return sum(n * tensor.nbytes for tree, n in trees_and_copies for tensor in trees.tensors(tree).values())


_kept: dict[str, _Expected | Finding] = {}  # for the next candidate


class Marker:
    def __init__(self, session: Session, assignment: Assignment, maker: CallMaker) -> None:
        self._session, self._assignment, self._maker = session, assignment, maker

    def run(self) -> None:
        answers = {answer.case_id: answer for answer in self._assignment.answers}
        module = self._session.load_operator()
        for constants, cases in alike(self._assignment.cases, self._assignment):
            built: list[Any] = []
            for case in cases:
                self._session.channel.case_id = case.id
                if repr(case) not in _kept:
                    if sum(each.size for each in _kept.values() if isinstance(each, _Expected)) > _MOST_BYTES:
                        _kept.clear()
                    try:
                        with self._session.channel.phase(Phase.TEST), self._session.blaming(Code.BAD_REFERENCE):
                            built = built or [self._maker.entrypoint(module, constants, case)]
                            _kept[repr(case)] = self._expected(built[0], case)
                    except FindingError as error:
                        _kept[repr(case)] = error.finding
                self._session.channel.send("marks", self._mark(case, _kept[repr(case)], answers.get(case.id)))

    def _expected(self, api: Any, case: Case) -> _Expected:
        session, maker = self._session, self._maker
        seed_everything()
        maker.ready(api, case)
        weights = raw_results.fingerprints(api)
        inputs = maker.inputs(case)
        before, untouched = trees.snapshot(tuple(inputs)), trees.replica(tuple(inputs))
        random_state = RandomState()
        with session.backend.watch(trees.tensors(inputs, "inputs"), Variation()) as watch:
            result = trees.snapshot(maker.call(api, inputs))
        is_random = random_state.has_moved()
        changed = raw_results.changed_inputs(before, inputs)
        if faults := [each for each in watch.findings if each.severity not in (Severity.HAZARD, Severity.LIMIT)]:
            raise FindingError.of(faults[0])
        self._refuse_void(case, result, changed, before)

        def again(*values: Any) -> Any:
            maker.ready(api, case)
            return maker.call(api, values), {path: trees.tensors(values, "inputs")[path] for path in changed}

        is_plain = not watch.launches and not is_random and session.compute
        calibration = calibrate(again, untouched) if is_plain else None
        calibration = calibration and Calibration(_by_own_paths(calibration.exact), _by_own_paths(calibration.spread))

        def ends(rounding: float) -> dict[str, torch.Tensor]:
            return _by_own_paths(envelope(again, untouched, rounding)) if calibration else {}

        return _Expected(before, result, changed, calibration, is_random, watch.tf32, weights, cache(ends))

    def _refuse_void(self, case: Case, result: Any, changed: dict[str, torch.Tensor], inputs: Any) -> None:
        leaves = [leaf for _, leaf in trees.leaves(result) if leaf is not None]
        if strange := [
            leaf for leaf in leaves if not isinstance(leaf, torch.Tensor | bool | int | float | complex | str)
        ]:
            raise FindingError(Code.BAD_REFERENCE, f"it returns a {type(strange[0]).__name__}, which has no values")
        if not leaves and not changed:
            raise FindingError(Code.BAD_REFERENCE, "it returns nothing, and changes no input")
        if case.id not in self._assignment.exact and (preflight.is_void(result) or growth.has_diverged(result, inputs)):
            raise FindingError(Code.BAD_REFERENCE, "its result is NaN, or out of all proportion to its inputs")

    def _mark(self, case: Case, expected: _Expected | Finding, answer: Answer | None) -> Mark:
        if isinstance(expected, Finding):
            return Mark(case.id, refusal=expected)
        mark = Mark(case.id, is_random=expected.is_random)
        if answer is None:
            return mark
        try:
            result, changed = raw_results.unpacked(answer.result), dict(raw_results.unpacked(answer.changed))
        except Exception:  # only code that has tampered with the worker sends such a thing
            return replace(mark, findings=(Finding(Code.MISMATCH, "its result can't be read", case.id),))
        if expected.is_random:
            result, changed = _with_values_of(expected.result, result), expected.changed
        standard = self._standard(case, expected, answer)
        given = trees.tensors(expected.inputs, "inputs")
        pairs = [("output", result, expected.result)] if expected.result is not None or not expected.changed else []
        pairs += [(path, changed.get(path, given[path]), golden) for path, golden in expected.changed.items()]
        overlooks = case.id not in self._assignment.exact
        comparisons = [_compared(*pair, standard, expected, overlooks) for pair in pairs]
        findings = [each for comparison in comparisons for each in _findings(comparison, standard, answer)]
        for path in changed:
            if path not in expected.changed and (name := self._maker.kept_input(str(path), expected.inputs)):
                message = f"the operator changed {name}, which the reference leaves alone"
                findings.append(Finding(Code.INPUT_MUTATED, message, argument=name))
        return replace(
            mark,
            findings=tuple(each.at(case.id) for each in findings),
            error_ratio=max((each.error_ratio for each in comparisons if each.error_ratio is not None), default=None),
            values=0 if expected.is_random else sum(each.values for each in comparisons),
            has_other_weights=not set(expected.weights) <= set(answer.weights),
        )

    def _standard(self, case: Case, expected: _Expected, answer: Answer) -> Standard:
        session = self._session
        policy = session.request.options.policy
        floats = (str(t.dtype) for t in trees.tensors(expected.inputs).values() if t.is_floating_point())
        tolerances = self._assignment.rules.tolerances if policy is Policy.CALIBRATED else {}
        workload = str(case.options.get(EXAMPLE))
        tolerance = tolerances.get(next(floats, "").removeprefix("torch.")) or tolerances.get(workload)
        if tolerance:  # beside small results, its `atol` would let anything pass
            results = (each for each in trees.tensors(expected.result).values() if each.is_floating_point())
            peak = min(
                (each.double().abs().nan_to_num(0, 0).max().item() for each in results if each.numel()), default=1
            )
            tolerance = replace(tolerance, atol=tolerance.atol * min(peak, 1))
        return Standard(
            policy,
            session.compute,
            expected.inputs,
            expected.calibration,
            tf32=answer.tf32 or expected.tf32,
            accuracy=session.accuracy,
            shortcuts=answer.shortcuts,
            tolerance=tolerance,
        )


def _by_own_paths(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """They were made of the pair of the result and the changed inputs."""
    results = {f"output{path[len('output[0]') :]}": t for path, t in tensors.items() if path.startswith("output[0]")}
    return results | {path[len("output[1]['") : -2]: t for path, t in tensors.items() if path.startswith("output[1]")}


def _compared(
    path: str, actual: Any, golden: Any, standard: Standard, expected: _Expected, overlooks: bool
) -> Comparison:
    """Inputs are fresh each time, so among many elements some lie where a rounding decides which way they go."""
    first = judgement.judge(actual, golden, standard, path, overlooks_undefined=overlooks)
    elements = [fault.difference.element if fault.difference else None for fault in first.faults]
    if first.passed or not all(each and each.wrong <= _STRAY_SHARE * each.total for each in elements):
        return first
    if standard.policy is not Policy.CALIBRATED:
        return first
    floats = [each for each in trees.tensors(expected.inputs).values() if each.is_floating_point()]
    rounding = max(
        [4 * torch.finfo(torch.float32).eps, _TF32 * standard.tf32, *(torch.finfo(t.dtype).eps for t in floats)]
    )
    ends, right = expected.ends(min(rounding, _COARSEST)), trees.tensors(golden, path)
    for where, tensor in trees.tensors(actual, path).items():
        if where in ends and ends[where].shape[1:] == tensor.shape:
            is_between = (ends[where][0] <= tensor.double()) & (tensor.double() <= ends[where][1])
            tensor.copy_(torch.where(is_between, right[where].double(), tensor.double()))
    second = judgement.judge(actual, golden, standard, path, overlooks_undefined=overlooks)
    return second if second.passed else first


def _with_values_of(golden: Any, actual: Any) -> Any:
    """Wherever shape and dtype agree, since random values can't be compared."""
    ours, theirs = trees.tensors(actual), trees.tensors(golden)
    twins = {id(t): theirs[path] for path, t in ours.items() if path in theirs and _form(t) == _form(theirs[path])}
    return trees.mapped(actual, lambda tensor: twins.get(id(tensor), tensor))


def _form(tensor: torch.Tensor) -> object:
    return tensor.shape, tensor.dtype


def _findings(comparison: Comparison, standard: Standard, answer: Answer) -> list[Finding]:
    findings = evidence.mismatches(comparison, "reference", list(answer.launches))
    for difference in comparison.tolerated:
        message = f"{difference}\nthat is more than rounding explains, but the problem allows {standard.tolerance}"
        findings.append(Finding(Code.IMPRECISE, message, difference=difference))
    return findings
