"""Run a test before it is written for good: choose among references, and correct assumptions that prove wrong."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from testgen.api import files, mending
from testgen.api.execution import Job
from testgen.api.references import without_running, workable_contract
from testgen.api.writing import Unanswered, Writer, WrittenTest
from testgen.model.evidence import Aspect
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.repair import EMULATOR, Change, Repair
from testgen.model.run import RunRequest, RunResult
from testgen.model.status import Status
from testgen.repair import doubt
from testgen.repair.attempt import Attempt
from testgen.repair.loop import Round, proven_faults, settle
from testgen.repair.table import Table
from testgen.source.reference import Reference

_OTHER_FORM = re.compile(r"has (shape|dtype) |expected (a tensor|a sequence|a mapping|None)")

Trial = Round[WrittenTest]


def _mismatched(trial: Trial) -> set[str | None]:
    return {finding.case_id for finding in trial.outcome.findings if finding.code is Code.MISMATCH}


@dataclass(frozen=True)
class Trials:
    writer: Writer
    job: Job

    @property
    def _is_late(self) -> bool:
        return time.monotonic() > self.job.started + self.job.options.budget

    def best(self, references: list[Reference]) -> Trial:
        if not references or references[0].kind != "catalogue":
            return self._settled(next(iter(references), None))
        alone = workable_contract(self.writer.subject, None)
        # A hint settles no shape that the operator's source leaves open.
        is_open = alone is None or any(tensor.name in alone.guessed for tensor in alone.tensors)
        fitting: list[Trial] = []
        for reference in references:
            trial = self._settled(reference, thorough=reference is references[0])
            if _has_other_trouble(trial):  # so running tells us nothing about the variants
                return trial if without_running(references, self.job.draft) else self._settled(None)
            fits = _fits(trial) and not (is_open and reference.is_hint and _mismatched(trial))
            if fits:
                fitting.append(trial)
            if fits and not _mismatched(trial):
                break
            if self._is_late and reference is not references[-1]:
                gap = f"the time budget ran out before every variant of {reference.definition.name} was tried"
                self.job.draft.update(gaps=(*self.job.draft.result.gaps, gap))
                return self._settled(None)  # an untried one may be right
        closest = min(fitting, key=_distance, default=None)
        if closest is None:
            gap = f"the name suggests the catalogue's {references[0].definition.name}, which disagrees or doesn't fit"
            self.job.draft.update(gaps=(*self.job.draft.result.gaps, gap))
        if closest is not None and closest.test.reference is references[0]:
            return closest
        return self._settled(closest.test.reference if closest else None)

    def regression_against(self, reference: Reference) -> Trial | None:
        """The previous test's reference was found to fit. An operator mustn't be rid of it by going wrong."""
        trial = self._settled(reference)
        if not _mismatched(trial):
            return None
        gaps = [gap for gap in self.job.draft.result.gaps if reference.definition.name not in gap]
        self.job.draft.update(gaps=tuple(gaps))
        return trial

    def _settled(self, reference: Reference | None, *, thorough: bool = True) -> Trial:
        """Run, repair and run again, until nothing suggests that the test is at fault."""
        sources, before_guessing = self.writer.fingerprint(reference), []

        def improve(trial: Trial) -> WrittenTest | None:
            repairs = mending.new_repairs(self.attempt(trial), sources)
            if any(repair.change is Change.READING for repair in repairs):
                before_guessing.append(trial)
                repairs = [] if self._is_late else repairs
            replaced = {repair.change for repair in repairs} & {Change.READING, Change.LARGEST}
            earlier = [repair for repair in trial.test.repairs if repair.change not in replaced]
            try:
                test = self.writer.write(reference, [*earlier, *repairs]) if repairs else trial.test
            except (Unanswered, FindingError):
                return None
            before, after = ((each.contract, Table(each.text).rows) for each in (trial.test, test))
            return None if before == after else test  # a spec may have the last word

        first = self._first(reference, sources, thorough)
        trial = settle(first, improve, lambda test: self._run(test, thorough), _undoubted_faults)
        still_in_doubt = doubt.excuse(trial.test.contract, trial.test.plan, trial.outcome) != trial.outcome
        return before_guessing[0] if before_guessing and still_in_doubt else trial  # report the likeliest reading

    def _first(self, reference: Reference | None, sources: str, thorough: bool) -> Trial:
        """With the previous test's repairs, less those that a change may have outdated and this run can learn again."""
        recorded = self.writer.recorded_repairs

        def trial(repairs: Sequence[Repair]) -> Trial:
            test = self.writer.write_keeping(reference, repairs)
            return Round(test, self._run(test, thorough))

        def still_good(*places: str) -> list[Repair]:
            return [repair for repair in recorded if repair.sources == sources or repair.learned_on not in places]

        first = trial(kept := still_good(EMULATOR))
        if not any(case.status is not Status.NOT_RUN for case in first.outcome.cases) and len(kept) < len(recorded):
            return trial(recorded) if any(f.code.status is Status.NOT_RUN for f in first.outcome.findings) else first
        fewer = still_good(EMULATOR, mending.ran_on(first.outcome))
        return trial(fewer) if fewer != kept else first

    def attempt(self, trial: Trial) -> Attempt:
        prober = self.job.prober(self._request(trial.test))
        test, deadline = trial.test, self.job.deadline
        return Attempt(Table(test.text), test.contract, trial.outcome, prober, deadline, test.header.oracle_kind, True)

    def _request(self, test: WrittenTest) -> RunRequest:
        path = self.job.folder / "test" / self.writer.output.name
        files.write_scratch(path, test.text)
        return self.job.request(path, test.header, self.writer.subject.operator)

    def _run(self, test: WrittenTest, thorough: bool) -> RunResult:
        """Without `thorough`, only the comparisons: no extra checks, no compiling and no archive."""
        request = self._request(test)
        if not thorough:
            options = replace(request.options, compile_for=None)
            request = replace(request, is_baseline=True, checks=False, evidence_to=None, options=options)
        outcome = self.job.run(request, archives=thorough)
        return replace(outcome, findings=tuple(map(_about_the_reference, outcome.findings)))


def _undoubted_faults(trial: Trial) -> list[Finding]:
    contract = trial.test.contract
    faults = proven_faults(doubt.excuse(contract, trial.test.plan, trial.outcome))
    return [fault for fault in faults if fault.code is not Code.INPUT_MUTATED or fault.argument in contract.writes]


def _about_the_reference(finding: Finding) -> Finding:
    """The only code of the user's in a test that we have just written is its reference."""
    if finding.code not in (Code.BAD_TEST, Code.BAD_REFERENCE):
        return finding
    hint = "Fix the reference, or state in a spec what inputs it takes."
    message = f"the reference fails on these inputs: {finding.message}"
    return Finding(
        Code.BAD_REFERENCE,
        message,
        finding.case_id,
        next=hint,
        diagnosis=finding.diagnosis,
        complaint=finding.complaint,
    )


def _distance(trial: Trial) -> tuple[int, float]:
    ratios = sorted(case.error_ratio for case in trial.outcome.cases if isinstance(case.error_ratio, float))
    return len(_mismatched(trial)), ratios[len(ratios) // 2] if ratios else 0


def _has_other_trouble(trial: Trial) -> bool:
    """No case got as far as a comparison, for a reason that no other reference would change."""
    compared = any(case.error_ratio is not None for case in trial.outcome.cases) or _mismatched(trial)
    return not compared and not any(f.code in (Code.BAD_REFERENCE, Code.INPUT_REJECTED) for f in trial.outcome.findings)


def _fits(trial: Trial) -> bool:
    """Whether a catalogue's reference is about this operator at all, so that a mismatch is the operator's fault."""
    reference, findings = trial.test.reference, trial.outcome.findings
    if any(finding.code in (Code.BAD_REFERENCE, Code.NOTHING_COMPARED) for finding in findings):
        return False
    reshaped = [f for f in findings if f.difference and f.difference.aspect is not Aspect.VALUES]
    # Another shape in a few ordinary cases is a bug like any other. With a flag or a dtype, it is a convention.
    plan, usual = trial.test.plan, trial.test.contract.dtypes[0]
    special = {case.id for case in plan.cases if case.options.keys() - {"dim", "axis"} or case.dtype != usual}
    if reshaped and (2 * len(reshaped) >= len(trial.outcome.cases) or any(f.case_id in special for f in reshaped)):
        return False
    if 2 * sum(case.reference_undefined for case in trial.outcome.cases) > len(trial.outcome.cases):
        return False
    if trial.test.contract.guessed:
        return not _mismatched(trial)
    if reference is not None and not reference.is_hint:
        return True
    ordinary = [case for case in trial.test.plan.cases if case.values == "normal" and not case.options]
    plain = [case.id for case in ordinary if max(case.totals.values(), default=2) > 1]
    agreed = [case_id not in _mismatched(trial) for case_id in plain]
    # One small case can agree by chance; and a hint says nothing of what the operator's options mean.
    is_convincing = all(agreed[:2]) or (any(agreed[:1]) and 2 * sum(agreed) > len(agreed))
    about_options = all(agreed) and any(
        case.options and case.id in _mismatched(trial) for case in trial.test.plan.cases
    )
    return is_convincing and not about_options
