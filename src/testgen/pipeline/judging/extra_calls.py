"""After `run` has compared an operator with a reference operator: the calls that the operator's own kernels ask for.

The test was planned for the reference, whose tiles and thresholds are others. These calls never enter the archive.
"""

from dataclasses import replace
from pathlib import Path

from testgen.model.case import Case
from testgen.model.findings import Code, Finding, Severity
from testgen.model.judging import CallRules
from testgen.model.production import in_words
from testgen.model.run import RunRequest, RunResult
from testgen.model.status import Status
from testgen.model.words import counted
from testgen.pipeline.exercise import by_case
from testgen.pipeline.existing import operator_in
from testgen.pipeline.gate import failing_part
from testgen.pipeline.job import Job
from testgen.pipeline.judging import faults
from testgen.pipeline.judging.examination import CandidateExam, CaseAttempt, Standing
from testgen.pipeline.judging.parties import Party
from testgen.pipeline.judging.posed import PosedProblem, conditions_of
from testgen.pipeline.large_sizes import can_grow
from testgen.planning.steering import Ending, TriedCase
from testgen.testfile.loader import StoredTest, load

_OTHER_WEIGHTS = "no further calls are compared, since the two modules draw other weights from the same seed"


def with_extra_calls(job: Job, request: RunRequest, outcome: RunResult, text: str, ref: Path | None) -> RunResult:
    is_sound = outcome.is_complete and all(f.severity in (Severity.HAZARD, Severity.LIMIT) for f in outcome.findings)
    has_kernels = request.operator and any(case.launches for case in outcome.cases)
    if not (ref and is_sound and has_kernels and outcome.backend and can_grow(request.header)) or request.case_id:
        return outcome
    stored = load(text)
    cases = [replace(case, sizes=case.sizes | request.header.sizes.constants) for case in stored.plan.cases]
    cases = [case for case in cases if case.id not in stored.plan.stated]
    if not cases or job.is_late:
        return outcome
    options = replace(request.options, compile_for=None, keep_ptx=None)
    ours = replace(request, options=options, test_text=text, compare_with=None, replaces=None, evidence_to=None)
    theirs = replace(ours, operator_path=str(ref), operator=operator_in(ref, request.header, text).operator)
    problem = _posed(replace(theirs, is_baseline=True, checks=False), stored, cases, outcome.backend.device)
    assert request.operator is not None
    candidate = Party(job.runner, ours)
    exam = CandidateExam(problem, Party.of(problem, job), candidate, request.operator.api_name, job.time_left)
    exam.answer(exam.stand_ins()[0], Standing.OWN, checks=False)
    exercise = {each.case_id: each for each in by_case(outcome, request.operator, cases)}
    planned = [TriedCase(case, Ending.CLEAN, exercise[case.id]) for case in cases if case.id in exercise]
    exam.steer(planned, [launch for case in outcome.cases for launch in case.launches], Standing.OTHER)
    exam.mark()
    job.runner.end_worker(options.place)
    outcome = _with_attempts(outcome, exam, cases, request)
    return replace(outcome, archive=None) if outcome.archive and failing_part(request, outcome) else outcome


def _posed(request: RunRequest, stored: StoredTest, cases: list[Case], device: str) -> PosedProblem:
    sizes, plain = request.header.sizes, cases[0]
    known = (real.sizes for real in sizes.real if stored.is_problem and real.sizes.keys() <= plain.sizes.keys())
    return PosedProblem(
        request,
        CallRules(device, constants=sizes.constants),
        request.operator.api_name if request.operator else request.header.api_name or "",
        large=tuple(replace(plain, id=f"real-{n + 1}", sizes=plain.sizes | each) for n, each in enumerate(known)),
        floor=plain.totals,
        conditions=sizes.where if stored.is_problem else conditions_of(request.header, cases),
    )


def _with_attempts(outcome: RunResult, exam: CandidateExam, cases: list[Case], request: RunRequest) -> RunResult:
    attempts = [each for each in exam.attempts if each.is_valid]
    if any(each.mark and each.mark.has_other_weights and each.mark.findings for each in attempts):
        return replace(outcome, gaps=(*outcome.gaps, _OTHER_WEIGHTS))
    launches = {case.id: case.launches for case in outcome.cases}
    planned = [CaseAttempt(case, Standing.OTHER, launches=launches.get(case.id, ())) for case in cases]
    unused = [each for each in attempts if each.is_by_torch and each.standing is Standing.OWN]
    unused += faults.left_to_torch([*planned, *attempts])
    shown = {each.code for each in outcome.findings}  # the check of large sizes has followed the same addresses
    left_out = {Code.KERNEL_UNUSED, Code.OUTPUT_UNWRITTEN} - shown
    found = [replace(each, case_id=None) for each in exam.at_own_sizes if each.code in left_out]
    found = found or [_of_no_case(faults.kernel_unused(each, exam.problem), each) for each in unused[:1]]
    known = {(each.code, each.where) for each in outcome.findings}
    for attempt in attempts:
        new = [each for each in _faults(attempt, exam, request) if (each.code, each.where) not in known]
        known |= {(each.code, each.where) for each in new}
        found += new
    made = f"{counted(len(attempts), 'further call')} for the operator's own tiles, compared with the reference"
    return replace(
        outcome,
        findings=(*outcome.findings, *found),
        exercise=(*outcome.exercise, *(each.raw_exercise for each in attempts if each.raw_exercise)),
        coverage=(*outcome.coverage, *([made] if attempts else []), *exam.stood_in),
        gaps=(*outcome.gaps, *exam.gaps),
        is_partial=outcome.is_partial or exam.is_partial,
    )


def _faults(attempt: CaseAttempt, exam: CandidateExam, request: RunRequest) -> list[Finding]:
    """An error may be the operator's way of refusing sizes that nothing asks for."""
    found = [each for each in faults.faults_of(attempt, exam.problem) if each.code.status is Status.FAILED]
    if attempt.standing is Standing.OTHER:
        found = found if attempt.answer else []
        constants = request.header.sizes.constants
        if any(attempt.case.sizes[name] != size for name, size in constants.items()):
            found = list(map(faults.as_hazard, found))  # no such module is built for this problem
    return [_of_no_case(each, attempt) for each in found]


def _of_no_case(finding: Finding, attempt: CaseAttempt) -> Finding:
    return replace(finding, case_id=None, witness=in_words(attempt.case.totals))
