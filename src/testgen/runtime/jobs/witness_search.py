"""Look through many inputs for one on which a mutant misbehaves. The operator itself goes first, and is archived."""

import random
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.run import CaseResult, Phase
from testgen.model.status import Status
from testgen.runtime import trees
from testgen.runtime.accuracy import Comparison, judgement
from testgen.runtime.backend import Variation
from testgen.runtime.checks.layouts import relaid
from testgen.runtime.formats import archive
from testgen.runtime.harness.calls import Arguments, Outcome, execute
from testgen.runtime.harness.random_state import seed_everything
from testgen.runtime.harness.session import Session
from testgen.runtime.machine.poison import POISONS

_RELAID = 0.25  # of the inputs
_HOPELESS = 16  # a mutant that raises on this many inputs, and returns on none, can't run
_CONFIGS = 1000  # each autotuner takes the choice modulo its own count

Record = Mapping[str, Any]


class WitnessSearch:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.channel = session.channel
        self._may_be_random = session.request.operator is None or session.request.operator.random
        with self.channel.phase(Phase.TEST):
            self.test = session.load_test("make_inputs", "run_operator", "build_operator_api")
            operator = session.load_operator()
            with session.blaming(Code.OPERATOR_ERROR):
                self.operator = partial(self.test.run_operator, self.test.build_operator_api(operator))

    def run(self) -> None:
        request = self.session.request
        if request.compare_with:
            self._find_witness({record["id"]: record for record in archive.load(request.compare_with)["cases"]})
        elif request.archive_to:
            end = time.monotonic() + request.options.budget
            records = [record for case in self.test.CASES if time.monotonic() < end and (record := self._record(case))]
            archive.save(request.archive_to, self.session.compute, records)

    def _record(self, case: Any) -> dict[str, Any] | None:
        """None where the operator itself raises or faults, since that is no valid input."""
        try:
            outcome = self._call(case)
        except FindingError:
            return None
        if outcome.watch.findings:
            return None
        self.channel.send("cases", CaseResult(case.id, Status.UNVERIFIED))
        result = archive.storable(outcome.output)
        return {"id": case.id, "result": result, "changed": outcome.changed, "tf32": outcome.watch.tf32}

    def _find_witness(self, originals: Mapping[str, Record]) -> None:
        """A case's status is `not_run` where the mutant raised."""
        has_witness = has_returned = False
        for number, case in enumerate((case for case in self.test.CASES if case.id in originals), 1):
            original = originals[case.id]
            ratio = None
            try:
                outcome = self._call(case)
            except FindingError as error:
                # As in the layout check, an operator may turn a layout away.
                fault = None if _is_relaid(case) else error.finding
                status = Status.NOT_RUN
            else:
                status = Status.UNVERIFIED
                has_returned = True
                fault, ratio = self._fault(case, outcome, original)
            self.channel.send("cases", CaseResult(case.id, status, ratio))
            if fault and not has_witness and self._operator_is_right(case, original):
                self.channel.report(replace(fault, message=_circumstances(case) + fault.message, case_id=case.id))
                has_witness = True
            if has_witness and (has_returned or number >= _HOPELESS):
                return

    def _call(self, case: Any) -> Outcome:
        """Under one draw of the layouts and of all that hardware may choose, which is the same for every mutant."""
        self.channel.case_id = case.id
        if self._may_be_random:  # seeding takes as long as a small launch
            seed_everything()
        draw = random.Random(f"{case.id} hardware")
        variation = Variation(draw.randrange(_CONFIGS), draw.random() < 0.5, draw.randrange(POISONS))
        variation = replace(variation, lanes=variation.poison)
        with self.session.blaming(Code.BAD_TEST):
            inputs = self.test.make_inputs(case)
            if _is_relaid(case):
                kept = self.session.request.contiguous_inputs
                inputs = tuple(_in_other_layouts(each, draw, place in kept) for place, each in enumerate(inputs))
        arguments = Arguments(inputs, {}, tuple(f"argument {index}" for index in range(len(inputs))))
        with self.channel.phase(Phase.OPERATOR), self.session.blaming(Code.OPERATOR_ERROR):
            return execute(self.session.backend, self.operator, arguments, variation)

    def _fault(self, case: Any, outcome: Outcome, original: Record) -> tuple[Finding | None, float | None]:
        """With the error as a fraction of what is allowed, unless every bit is the operator's own."""
        if outcome.watch.findings:
            return outcome.watch.findings[0], None
        if changed := [name for name in outcome.changed if name not in original["changed"]]:
            return Finding(Code.INPUT_MUTATED, f"it changes {changed[0]}"), None
        result = archive.storable(outcome.output)
        if _is_identical(result, original["result"]):
            return None, None
        comparison = self._compare(case, result, original)
        if comparison is None:
            return Finding(Code.MISMATCH, "the reference doesn't take this input"), None
        if comparison.passed:
            return None, comparison.error_ratio or 0.0
        return Finding(Code.MISMATCH, comparison.message, difference=comparison.difference), None

    def _operator_is_right(self, case: Any, original: Record) -> bool:
        comparison = self._compare(case, original["result"], original)
        return comparison is not None and comparison.passed

    def _compare(self, case: Any, result: Any, original: Record) -> Comparison | None:
        """With the reference, or without one, with the operator's own result. None if the reference raises."""
        session = self.session
        golden = original["result"]
        with self.channel.phase(Phase.TEST):
            inputs = self.test.make_inputs(case)
            standard = replace(session.standard(inputs), tf32=original["tf32"])
            if reference := getattr(self.test, "reference", None):
                try:
                    expected = trees.snapshot(reference(*self.test.make_inputs(case)))
                except Exception:
                    return None
                if calibrated := session.calibrated(standard, reference, inputs):
                    golden, standard = expected, calibrated
            return judgement.judge(result, golden, standard, "output", overlooks_undefined=True)


def _is_relaid(case: Any) -> bool:
    return random.Random(f"{case.id} layout").random() < _RELAID


def _in_other_layouts(tree: Any, draw: random.Random, contiguous: bool) -> Any:
    return trees.mapped(
        tree, lambda t: relaid(t, draw.randrange(60), contiguous=contiguous) if draw.random() < 0.7 else t
    )


def _circumstances(case: Any) -> str:
    return "with the inputs in other layouts, " if _is_relaid(case) else ""


def _is_identical(ours: Any, theirs: Any) -> bool:
    a, b = dict(trees.leaves(ours)), dict(trees.leaves(theirs))

    def same(x: Any, y: Any) -> bool:
        if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
            return trees.same_bits(x, y)
        return type(x) is type(y) and bool(x == y)

    return a.keys() == b.keys() and all(same(a[path], b[path]) for path in a)
