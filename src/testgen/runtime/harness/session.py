"""What running a test of either format shares: the operator, the comparisons and each case's verdict."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from testgen.model.case import Case
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.launch import Launch
from testgen.model.location import Location
from testgen.model.operator import ComputeKind
from testgen.model.promises import Tolerance
from testgen.model.run import CaseResult, Phase, Policy, RecordedComparison, RunRequest
from testgen.model.shortcuts import Shortcut
from testgen.model.status import Status, worst
from testgen.runtime import trees
from testgen.runtime.accuracy import Comparison, Standard, calibrate, compare, growth, host, judgement, promised
from testgen.runtime.backend import Backend, Variation
from testgen.runtime.harness import blame, evidence, importer, own_rounding
from testgen.runtime.harness.calls import Call
from testgen.runtime.harness.device_loss import DeviceLost, is_lost
from testgen.runtime.harness.random_state import RandomState, seed_everything
from testgen.runtime.harness.recorder import Recorder
from testgen.runtime.machine.gauges import Marks, exercise_of
from testgen.runtime.process.channel import Channel
from testgen.runtime.watch import wrapper_paths

_MAX_LAUNCHES = 32  # recorded for one case
_ONLY_ROUNDING = "the same code agrees with the reference in float64, so it only rounds more than the reference does"
# Operators, kept from one trial case to the next along with their translated kernels.
_imported: dict[str, ModuleType] = {}


@dataclass
class Tally:
    """What has been seen of the current case."""

    findings: list[Finding] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    marks: list[Marks] = field(default_factory=list)
    evidence: list[RecordedComparison] = field(default_factory=list)
    reference_undefined: bool = False
    diverged: bool = False


class Session:
    def __init__(self, request: RunRequest, backend: Backend, channel: Channel) -> None:
        self.request, self.backend, self.channel = request, backend, channel
        self.header = request.header
        kernel_inputs = request.operator.kernel_inputs if request.operator else ()
        self.recorder = Recorder(backend, channel, self.header.mutates, self.header.mutates_if, kernel_inputs)
        self.compute = self.header.compute_kind is ComputeKind.COMPUTE
        self.tally = Tally()
        self.results: list[CaseResult] = []
        self.launched: set[str] = set()
        self.values_compared = 0
        self.skipped_comparisons = False
        self.discriminates = False  # some case would fail an output that is the same everywhere
        self.answers: Mapping[str, Any] = {}  # a generated test's known answers, by case
        self._constant: torch.Tensor | None = None
        self.has_findings = False
        self.has_stopped_case = False  # something raised before a case was through
        self.has_mismatch = False
        self.saw_changed_inputs = False
        self.tf32 = False
        self.shortcuts: tuple[Shortcut, ...] = ()
        # The other policy gives the verdicts of pipelines that know nothing of promises.
        self.accuracy = self.header.promises.accuracy if request.options.policy is Policy.CALIBRATED else None
        # A call's outputs when the same code runs in float64, if they can be had.
        self.in_float64: Callable[[Call], own_rounding.ExactResults | None] = lambda call: None
        self.blind_spots = promised.BlindSpots(self.accuracy if self.compute else None)

    def load_operator(self) -> ModuleType:
        path = self.request.operator_path
        if path not in _imported:
            _imported[path] = self.import_operator()
        return _imported[path]

    def import_operator(self) -> ModuleType:
        seed_everything()
        skipped = self.request.operator.demo_lines if self.request.operator else ()
        with self.channel.phase(Phase.IMPORT), self.blaming(Code.IMPORT_ERROR):
            return importer.load(Path(self.request.operator_path), skipped)

    def load_test(self, *hooks: str) -> ModuleType:
        with self.blaming(Code.BAD_TEST):
            test = importer.load(Path(self.request.test_path), text=self.request.test_text)
        if missing := [hook for hook in hooks if not callable(getattr(test, hook, None))]:
            message = f"a {self.header.mode} test must define {missing[0]}()"
            raise FindingError(Code.BAD_TEST, message, where=Location.of(self.request.test_path, 1))
        self.answers = getattr(test, "ANSWERS", {}) if self.header.format else {}
        # A hand-written standalone test calls its reference itself, and may need the result on the device.
        if callable(getattr(test, "reference", None)) and (self.header.format or self.header.mode == "differential"):
            vars(test)["reference"] = host.independent(test.reference, self.backend)
        if self.request.trial_case:
            with self.blaming(Code.BAD_TEST):
                vars(test)["CASES"] = [row_of(self.request.trial_case, test.Case)]
        return test

    @contextmanager
    def blaming(self, code: Code) -> Iterator[None]:
        """Turn what the user's code raises into a finding, of this kind unless it is known better."""
        try:
            yield
        except (Exception, SystemExit) as error:
            finding = self.recorder.raised.get(error) or blame.explain(error, self.backend, code)
            if finding.code is Code.BAD_TEST and self.recorder.pending and _from_backward(error):
                finding = blame.explain(error, self.backend, Code.OPERATOR_ERROR)
            raise FindingError.of(finding) from error

    @contextmanager
    def case(self, case_id: str | None) -> Iterator[None]:
        """Run one case. A finding ends the case and not the run. Launches outside the operator are watched too."""
        self.channel.case_id = case_id
        seed_everything()
        stop = None
        try:
            with (
                self.channel.phase(Phase.TEST),
                self.backend.watch({}, Variation(measured=True)) as watch,
                nullcontext() if self.backend.native else wrapper_paths.traced(self.request.operator_path, watch.marks),
            ):
                yield
        except FindingError as error:
            stop = error.finding
            self.tally.findings.append(stop)
            self.has_stopped_case = True
        self.tally.findings += watch.findings
        self.tally.launches += watch.launches
        self.tally.marks += watch.marks.values()
        self.end_case(case_id)
        if stop and is_lost(self.backend, stop):
            raise DeviceLost(stop)

    def end_case(self, case_id: str | None) -> None:
        tally = self.tally
        self.tally = Tally()
        calls = self.recorder.take(case_id)
        findings = [*(finding for call in calls for finding in call.findings), *tally.findings]
        for finding in findings:
            self.report(replace(finding, case_id=case_id))
        launches = [*(launch for call in calls for launch in call.outcome.watch.launches), *tally.launches]
        self.launched.update(launch.kernel for launch in launches)
        if marks := [*(each for call in calls for each in call.outcome.watch.marks.values()), *tally.marks]:
            self.channel.send("exercise", exercise_of(case_id, marks))
        values = sum(comparison.values for comparison in tally.comparisons)
        self.values_compared += values
        for item in tally.evidence:
            self.channel.send("evidence", replace(item, case_id=case_id))
        if case_id is not None:
            clean = Status.PASSED if tally.comparisons else Status.UNVERIFIED
            ratios = [comparison.error_ratio for comparison in tally.comparisons if comparison.error_ratio is not None]
            status = worst([clean, *(finding.code.status for finding in findings)])
            distinct = tuple({repr(launch): launch for launch in launches}.values())[:_MAX_LAUNCHES]
            result = CaseResult(case_id, status, max(ratios, default=None), distinct, tally.reference_undefined, values)
            self.results.append(replace(result, diverged=self._has_diverged(tally, calls)))
            self.channel.send("cases", self.results[-1])

    def _has_diverged(self, tally: Tally, calls: list[Call]) -> bool:
        if tally.comparisons or not self.header.format:
            return tally.diverged
        return any(growth.has_diverged(call.outcome.output, call.outcome.inputs) for call in calls)

    def report(self, finding: Finding) -> None:
        self.has_findings = True
        self.has_mismatch |= finding.code is Code.MISMATCH
        self.channel.report(finding)

    def standard(self, inputs: Any, *, compute: bool | None = None) -> Standard:
        """What the calls made so far in this case are held to."""
        if self.recorder.pending:  # a test may make one call and then several comparisons
            self.tf32 = any(call.outcome.watch.tf32 for call in self.recorder.pending)
            self.shortcuts = tuple(sorted({s for call in self.recorder.pending for s in call.outcome.watch.shortcuts}))
        for shortcut in self.shortcuts:
            self.channel.note("assumptions", shortcut.assumption)
        if self.tf32:
            self.channel.send("tf32")
            self.channel.note("assumptions", "TF32 rounding is allowed where a matrix product uses it on float32")
        compute = self.compute if compute is None else compute
        policy = self.request.options.policy
        standard = Standard(policy, compute, trees.snapshot(inputs), tf32=self.tf32, accuracy=self.accuracy)
        return replace(standard, shortcuts=self.shortcuts, tolerance=self._tolerance(standard))

    def _tolerance(self, standard: Standard) -> Tolerance | None:
        """That of the recorded tests in the dtype of the first float input, which is the case's."""
        if self.header.habits is None or standard.policy is not Policy.CALIBRATED:
            return None
        floats = (str(each.dtype) for each in trees.tensors(standard.inputs).values() if each.is_floating_point())
        return self.header.habits.tolerances.get(next(floats, "").removeprefix("torch."))

    def calibrated(
        self, standard: Standard, reference: Callable[..., Any] | None, inputs: Sequence[Any]
    ) -> Standard | None:
        """The standard with the reference's float64 figures; None if its values are random and mean nothing."""
        if reference is None or self.channel.case_id in self.answers:
            return standard
        random_state = RandomState()
        calibration = calibrate(reference, inputs) if standard.compute else None
        if random_state.has_moved():
            self.skipped_comparisons = True
            self.channel.note("gaps", "the reference draws random numbers, so its values aren't compared")
            return None
        if calibration is None and standard.compute and standard.policy is Policy.CALIBRATED:
            self.channel.note("assumptions", "the reference doesn't run in float64, so the bound is the one by dtype")
        return replace(standard, calibration=calibration)

    def hold(
        self, actual: Any, golden: Any, standard: Standard, against: str = "reference", path: str = "output"
    ) -> Comparison:
        """Compare, and put the outcome on the current case's account."""
        overlooks = bool(self.header.format)  # only where testgen chose the inputs
        comparison = judgement.judge(actual, golden, standard, path, overlooks_undefined=overlooks)
        excuse = f"that is more than rounding explains, but the project's tests allow {standard.tolerance}"
        if tolerance := self._own_rounding(comparison, actual, golden, standard, path):
            standard, excuse = replace(standard, tolerance=tolerance), _ONLY_ROUNDING
            comparison = judgement.judge(actual, golden, standard, path, overlooks_undefined=overlooks)
        self.tally.diverged |= overlooks and growth.has_diverged(golden, standard.inputs)
        self.blind_spots.look_at(golden, path, self.channel.case_id)
        if comparison.overlooked:
            self.tally.reference_undefined = True
            self.channel.note("gaps", f"case {self.channel.case_id} isn't compared where the reference is undefined")
        if comparison.values or not comparison.passed or trees.tensors(golden):
            self.tally.comparisons.append(comparison)
            if folder := self.request.evidence_to:
                details = {"path": path, "against": against, "overlooks_undefined": overlooks}
                self.tally.evidence.append(
                    evidence.capture(Path(folder), actual, golden, standard, comparison, **details)
                )
        calls = self.recorder.pending or self.recorder.kept[-1:]
        if not comparison.passed:
            launches = [launch for call in calls for launch in call.outcome.watch.launches]
            self.tally.findings += evidence.mismatches(comparison, against, launches)
        for difference in comparison.tolerated:
            self.tally.findings.append(Finding(Code.IMPRECISE, f"{difference}\n{excuse}", difference=difference))
        self.saw_changed_inputs |= any(call.outcome.changed for call in calls)
        if not self.discriminates:
            self._try_a_constant(trees.snapshot(golden), standard, path)
        return comparison

    def _own_rounding(
        self, comparison: Comparison, actual: Any, golden: Any, standard: Standard, path: str
    ) -> Tolerance | None:
        """Another algorithm than the reference's may round a little more, as a chunked scan does."""
        is_calibrated = standard.calibration and standard.policy is Policy.CALIBRATED
        if not (own_rounding.is_slight(comparison) and is_calibrated and len(self.recorder.pending) == 1):
            return None
        exact = self.in_float64(replace(self.recorder.pending[0], case_id=self.channel.case_id))
        if exact is None:
            return None
        return own_rounding.tolerance_for(actual, exact, lambda twin: compare(twin, golden, standard, path))

    def _try_a_constant(self, golden: Any, standard: Standard, path: str) -> None:
        """Would an operator that always gives the first expected value have passed this comparison too?"""
        first = next((t.flatten()[0] for t in trees.tensors(golden).values() if t.numel()), None)
        if self._constant is None:
            self._constant = first
        constant = self._constant
        if constant is None or constant.is_complex():
            self.discriminates = True
        else:
            imitation = trees.mapped(golden, lambda tensor: constant.to(tensor.dtype).expand(tensor.shape))
            self.discriminates = not compare(imitation, golden, standard, path).passed

    def selected(self, ids: Sequence[str]) -> Sequence[str]:
        wanted = self.request.case_id
        if wanted is not None and wanted not in ids:
            raise FindingError(Code.USAGE, f"the test has no case {wanted!r}", next=f"Choose from: {', '.join(ids)}.")
        return ids if wanted is None else [wanted]


def row_of(case: Case, row_type: Any) -> Any:
    fields = {"id": case.id, "dtype": getattr(torch, case.dtype), **case.sizes, **case.settings}
    if "why" in row_type._fields:
        fields["why"] = case.reason
    return row_type(**{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()})


def _from_backward(error: BaseException) -> bool:
    """The test starts the backward pass, but the code that runs in it is the operator's."""
    names = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return "_engine_run_backward" in names
