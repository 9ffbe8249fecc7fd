"""Run a differential test: archive its results, and hold them against a reference or a baseline."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.shortcuts import Shortcut
from testgen.runtime import trees
from testgen.runtime.accuracy import Standard, calibrate, compare
from testgen.runtime.accuracy.float64 import Calibration
from testgen.runtime.backend import Variation
from testgen.runtime.formats import archive, preflight, weights
from testgen.runtime.formats.baseline import Baseline, check_inputs, origin
from testgen.runtime.formats.caught_errors import report_caught_errors
from testgen.runtime.harness.session import Session


class Differential:
    def __init__(self, session: Session) -> None:
        self.session = session
        path = session.request.compare_with
        self.baseline = Baseline(path, session.request) if path else None
        self.made_from = origin(session.request, session.backend)
        self.parameters: dict[str, torch.Tensor] = {}
        self.test = session.load_test("build_operator_api", "build_differential_test_cases")
        self.digest = hashlib.sha256(Path(session.request.operator_path).read_bytes()).hexdigest()
        self.has_values = False

    def entrypoint(self, operator: ModuleType) -> Any:
        with self.session.blaming(Code.BAD_TEST):
            return self.test.build_operator_api(operator)

    def expected_results(self) -> Iterable[tuple[str, Any]]:
        has_reference = self.session.header.oracle_kind not in (None, "none")
        if self.baseline is None or has_reference:
            return preflight.references(self.session, self.test)
        return self.baseline.results

    def prepare(self, api: Any, operator: ModuleType) -> None:
        if self.baseline is not None:
            unpaired = weights.adopt(api, self.baseline.parameters, lambda: self.entrypoint(operator))
            if unpaired:
                self.baseline.doubts.append(f"its module has no parameter like {unpaired[0]}")
            if weights.is_ambiguous(api, self.baseline.parameters):
                self.baseline.doubts.append(
                    "its module names weights of one shape differently, so they can't be paired"
                )
        self.parameters = weights.to_archive(api)

    def run(self, api: Any) -> None:
        session = self.session
        request = self.session.request
        # Watched, so that an output made with torch.empty holds the same bytes in every run.
        with session.blaming(Code.BAD_TEST), session.backend.watch({}, Variation()):
            cases = self._validated(self.test.build_differential_test_cases(api))
        expected = self.baseline.cases(list(cases), compute=session.compute) if self.baseline else {}
        records = []
        for case_id in session.selected(list(cases)):
            with session.case(case_id):
                records.append(self._run_case(api, cases[case_id], expected.get(case_id)))
        report_caught_errors(session)
        if session.has_stopped_case and not records:
            return
        if callable(api) and not session.recorder.count and not session.launched:
            raise FindingError(Code.NOTHING_COMPARED, "the test never calls the operator")
        if not self.has_values and not session.has_stopped_case:
            raise FindingError(Code.NOTHING_COMPARED, "no case returns a value or changes an input")
        if request.archive_to and not session.has_stopped_case:
            further = {"operator_sha256": self.digest, "made_from": self.made_from, "parameters": self.parameters}
            api_name = session.header.api_name
            archive.save(request.archive_to, session.compute, records, api=api_name, **archive.storable(further))
        if self.baseline is None:
            return
        if self.baseline.made_from.get("emulated") == "true" and not session.backend.emulated:
            session.channel.note("assumptions", "the baseline's results come from the emulator")
        if self.baseline.operator_digest == self.digest:
            session.channel.send("same_source")

    def _validated(self, built: Any) -> dict[str, Mapping[str, Any]]:
        def refusal(problem: str) -> FindingError:
            return FindingError(Code.BAD_TEST, problem, where=Location.of(self.session.request.test_path))

        if isinstance(built, str | Mapping) or not isinstance(built, Iterable):
            raise refusal("build_differential_test_cases must return an iterable of cases")
        cases: dict[str, Mapping[str, Any]] = {}
        for number, case in enumerate(built, 1):
            if not (isinstance(case, Mapping) and isinstance(case.get("id"), str) and case["id"].strip()):
                raise refusal(f"case {number} isn't a mapping with a non-empty `id`")
            if not (isinstance(case.get("inputs"), tuple | list) and callable(case.get("fn"))):
                raise refusal(f"case {case['id']!r} needs `inputs`, a tuple or a list, and a callable `fn`")
            if case["id"] in cases:
                raise refusal(f"the case id {case['id']!r} is used twice")
            cases[case["id"]] = case
        if not cases:
            raise refusal("build_differential_test_cases gave no cases")
        return cases

    def _run_case(self, api: Any, case: Mapping[str, Any], expected: Mapping[str, Any] | None) -> dict[str, Any]:
        session = self.session
        before = trees.snapshot(tuple(case["inputs"]))
        untouched = trees.replica(tuple(case["inputs"]))
        golden = case["expected"] if case["id"] in session.answers else self._golden(case["inputs"])
        with session.blaming(Code.BAD_TEST):
            result = trees.snapshot(case["fn"]())
        if strange := [leaf for _, leaf in trees.leaves(result) if archive.storable(leaf) is not leaf]:
            raise FindingError(
                Code.BAD_TEST, f"the case returns a {type(strange[0]).__name__}, which can't be archived"
            )
        old = trees.tensors(before, "inputs")
        now = trees.tensors(trees.snapshot(tuple(case["inputs"])), "inputs")
        changed = {path: now[path] for path in old if not trees.same_bits(old[path], now[path])}
        self.has_values |= bool(changed) or any(leaf is not None for _, leaf in trees.leaves(result))
        standard = session.standard(before)
        held = None
        if golden is not None:
            held = session.calibrated(standard, getattr(self.test, "reference", None), untouched)
        agrees = held is not None and session.hold(result, golden, held).passed
        calibration = self._own_calibration(api, untouched) if session.request.calibrates else None
        if result is None:  # all that the operator does is in its inputs
            result = next(iter(now.values())) if len(now) == 1 else tuple(now.values())
        if expected is not None:
            check_inputs(expected, before, changed)
            # Two results that both meet the reference may lie on opposite sides of it.
            if not (agrees and held and compare(expected["result"], golden, replace(held, tf32=True)).passed):
                self._hold_baseline(archive.storable(result), now, changed, expected, standard)
        record = {"id": case["id"], "inputs": before, "result": result, "changed": changed, "tf32": session.tf32}
        if session.shortcuts:
            record["shortcuts"] = [shortcut.value for shortcut in session.shortcuts]
        if calibration:
            record["calibration"] = {"exact": calibration.exact, "spread": calibration.spread}
        return archive.storable(record)  # type: ignore[no-any-return]

    def _own_calibration(self, api: Any, inputs: Any) -> Calibration | None:
        """Of a baseline that is plain PyTorch, and so as good as a reference."""
        recorder = self.session.recorder
        if any(call.outcome.watch.launches or call.is_random for call in recorder.pending):
            return None
        with recorder.paused():
            return calibrate(partial(self.test.run_operator, api), inputs)

    def _golden(self, inputs: Any) -> Any:
        """The reference's result, if the test has a reference."""
        session = self.session
        reference = getattr(self.test, "reference", None)
        if not callable(reference) or session.header.oracle_kind == "none":
            return None
        try:
            with session.blaming(Code.BAD_REFERENCE):
                return trees.snapshot(reference(*trees.replica(tuple(inputs))))
        except FindingError as error:
            if session.header.oracle_kind is not None:
                raise
            session.channel.note("gaps", f"the test's reference() isn't used: {error.finding.message}")
            return None

    def _hold_baseline(
        self, result: Any, now: dict[str, Any], changed: dict[str, Any], expected: Mapping[str, Any], standard: Standard
    ) -> None:
        session = self.session
        doubts = self.baseline.doubts if self.baseline else []
        if expected["result"] is None:
            raise FindingError(Code.NOTHING_COMPARED, "the baseline's result is None, so there is nothing to compare")
        standard = replace(standard, tf32=standard.tf32 or bool(expected.get("tf32")))
        theirs = [shortcut for shortcut in Shortcut if shortcut in expected.get("shortcuts", ())]
        standard = replace(standard, shortcuts=(*standard.shortcuts, *theirs))
        if "calibration" in expected and not compare(result, expected["result"], standard).passed:
            standard = replace(standard, calibration=Calibration(**expected["calibration"]))
        if doubts and not (comparison := compare(result, expected["result"], standard)).passed:
            raise FindingError(Code.BAD_ARCHIVE, f"{comparison.message}; but the baseline may be why: {doubts[0]}")
        session.hold(result, expected["result"], standard, "baseline")
        if "changed" not in expected:
            return
        for path in now:
            if path in expected["changed"]:
                session.hold(now[path], expected["changed"][path], standard, "baseline", path)
            elif path in changed and session.header.mutates is None:
                message = f"the operator changed {path}, which the baseline leaves alone"
                session.tally.findings.append(Finding(Code.INPUT_MUTATED, message, argument=path))
