"""From one candidate's file to its grade."""

import os
from dataclasses import replace
from pathlib import Path

from testgen.model.evidence import Aspect
from testgen.model.exercise import Exercised, MissedTarget, missed_by_all
from testgen.model.findings import Code, Finding, FindingError, Severity
from testgen.model.judging import Grade
from testgen.model.location import Location
from testgen.model.operator import ApiKind
from testgen.model.provenance import Producer, torch_compute
from testgen.model.result import Result, ValueCheck
from testgen.model.run import CaseResult, RunOptions
from testgen.model.status import Status, worst
from testgen.model.words import counted, listing
from testgen.pipeline.causes import by_cause
from testgen.pipeline.judging import faults
from testgen.pipeline.judging.candidates import Submission, read_candidate
from testgen.pipeline.judging.examination import CandidateExam, CaseAttempt, Standing, tried
from testgen.pipeline.judging.parties import Party
from testgen.pipeline.judging.posed import PosedProblem
from testgen.pipeline.keys import identified
from testgen.pipeline.verdict import placed, values_of
from testgen.repair.attempt import cause
from testgen.runner import preloading

_NO_PROGRAM = (Code.IMPORT_ERROR, Code.NOT_IMPLEMENTED, Code.COMPILE_ERROR, Code.SHARED_MEMORY)
_AT_RUN_TIME = ("grid-too-large", "memory-fault", "core-fault", "device-timeout", "device-memory")  # diagnoses
_MOST_NAMED = 3
_RANDOM = "the reference draws random numbers, so only shapes and dtypes are compared in {}"
_UNSEEN = "no Triton or TileLang kernel ran, and torch computed nothing: its kernels can't be watched"


def graded(path: Path, problem: PosedProblem, reference: Party, options: RunOptions, scratch: Path) -> Result:
    result = Result(str(path), Status.OK, assumptions=problem.assumptions, gaps=problem.gaps)
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # so there is no candidate to blame
        problem_of_path = "this is a folder" if os.path.isdir(path) else "no such file, or it can't be read"
        return Result.of(Finding(Code.UNREADABLE, problem_of_path, where=Location.of(path)), str(path))
    try:
        is_module = problem.request.header.api_kind is ApiKind.TORCH_MODULE
        submission = read_candidate(path, problem.api_name, scratch, is_module=is_module)
    except FindingError as error:
        return _Grading(result, problem, options).stopped(error.finding)
    result = submission.subject.described_in(result) if submission.subject else result
    result = replace(result, api_name=submission.api_name, candidates=())
    if submission.operator and (lines := submission.operator.demo_lines):
        skipped = f"module-level demo code isn't run: {counted(len(lines), 'statement')}, from line {lines[0]}"
        result = replace(result, assumptions=(*result.assumptions, skipped))
    if submission.stub:
        return _Grading(result, problem, options).stopped(submission.stub)
    is_for_npu = submission.operator and submission.operator.device == "npu" and not options.require
    problem = replace(problem, rules=replace(problem.rules, device="npu")) if is_for_npu else problem
    options = replace(options, place=preloading.place_for(submission.operator, options.place))
    request = replace(
        problem.request,
        operator_path=str(submission.path),
        operator=submission.operator,
        options=options,
        is_baseline=False,
        scratch=None if options.place.remote else str(scratch),
    )
    exam = CandidateExam(problem, reference, Party(reference.runner, request), submission.api_name, options.budget)
    try:
        return _Grading(result, problem, options).examined(exam, submission)
    finally:
        reference.runner.end_worker(options.place)


def located_in(result: Result, solution: Path, scratch: Path) -> Result:
    """The files of a `solution.json` are gone, so a finding points at that, and names the place in its message."""

    def moved(finding: Finding) -> Finding:
        if finding.where is None or not Path(finding.where.path).is_relative_to(scratch):
            return finding
        return replace(finding, message=f"{finding.where}: {finding.message}", where=Location.of(solution))

    return replace(result, findings=tuple(map(moved, result.findings)), notices=tuple(map(moved, result.notices)))


class _Grading:
    def __init__(self, result: Result, problem: PosedProblem, options: RunOptions) -> None:
        self._result, self._problem, self._options = result, problem, options

    def _attributed(self, finding: Finding) -> Finding:
        return faults.attributed(finding, self._options, self._problem.rules.device)

    def stopped(self, finding: Finding) -> Result:
        finding = self._attributed(finding)
        grade = Grade.BROKEN if finding.code.status is Status.FAILED else None
        return replace(self._result, status=finding.code.status, grade=grade, findings=(finding,))

    def examined(self, exam: CandidateExam, submission: Submission) -> Result:
        """Each step is taken only while the grade may still be better than `wrong`."""
        problem = self._problem
        alike, long = exam.stand_ins()
        own = exam.answer([*problem.own, *alike], Standing.OWN, checks=True)
        exam.mark()
        for attempt in own:
            if attempt.case in alike and (
                not attempt.is_valid or any(f.code is Code.TOO_SLOW for f in attempt.findings)
            ):
                exam.fall_back(attempt)
        exam.mark()
        if self._grade(exam) in (Grade.FRAGILE, Grade.CORRECT, Grade.NO_KERNEL):
            exam.answer(long, Standing.LONG, checks=False)
            exam.mark()
        if self._grade(exam) in (Grade.FRAGILE, Grade.CORRECT):
            exam.answer(problem.others, Standing.OTHER, checks=True)
            exam.mark()
        if self._grade(exam) is Grade.CORRECT or (self._grade(exam) is Grade.FRAGILE and not problem.has_own_sizes):
            launches = [launch for each in exam.attempts for launch in each.launches if each.standing is Standing.OWN]
            planned = sorted(exam.attempts, key=lambda each: (each.case.values != "normal", not each.launches))
            standing = Standing.OTHER if problem.has_own_sizes else Standing.OWN
            exam.steer([tried(each) for each in planned if each.standing is not Standing.LONG], launches, standing)
            exam.mark()
        return self._concluded(exam, submission)

    def _own_faults(self, exam: CandidateExam) -> list[Finding]:
        unused = self._unused(exam)  # calls with memory show the cause better
        found = [*exam.stops, *(each for each in exam.at_own_sizes if not (unused and each.code is Code.KERNEL_UNUSED))]
        for attempt in exam.attempts:
            if attempt.standing is not Standing.OTHER:
                found += self._faults_of(attempt)
        return [*map(self._attributed, found), *unused]

    def _faults_of(self, attempt: CaseAttempt) -> list[Finding]:
        found = list(faults.faults_of(attempt, self._problem))
        if attempt.answer:  # so it crashed only in a check, as on another layout
            found = [faults.as_hazard(each) if each.code is Code.CRASH else each for each in found]
        # Only a case that the problem itself gives must be taken, and must run here.
        is_given = attempt.standing is Standing.OWN and attempt.is_planned
        if not (is_given and self._problem.has_own_sizes):
            found = [each for each in found if not faults.is_refusal(each)]
        return [each for each in found if is_given or self._attributed(each).code.status is Status.FAILED]

    def _other_faults(self, exam: CandidateExam) -> list[Finding]:
        others = (each for each in exam.attempts if each.standing is Standing.OTHER)
        return [faults.as_hazard(self._attributed(found)) for each in others for found in self._faults_of(each)]

    def _unused(self, exam: CandidateExam) -> list[Finding]:
        answered = [
            each for each in exam.attempts if each.standing is not Standing.OTHER and each.answer and each.is_valid
        ]
        is_emulated = not exam.backend or exam.backend.emulated
        if not any(each.launches and not each.is_by_torch for each in answered):
            unused = [each for each in answered if each.is_by_torch] or (answered if is_emulated else [])
        elif self._problem.has_own_sizes:
            unused = [each for each in answered if each.is_by_torch and each.standing is Standing.OWN]
        else:
            unused = faults.left_to_torch(answered)
        return [faults.kernel_unused(each, self._problem) for each in unused]

    def _grade(self, exam: CandidateExam) -> Grade | None:
        found = self._own_faults(exam)
        own = [each for each in exam.attempts if each.standing is Standing.OWN and each.is_valid]
        wrong = [each for each in found if each.severity is Severity.WRONG and each.code is not Code.KERNEL_UNUSED]
        if wrong:
            has_result = any(each.answer and each.launches for each in own)
            return Grade.BROKEN if not has_result and any(map(_is_no_program, wrong)) else Grade.WRONG
        if any(each.code.status is not Status.FAILED for each in found):
            return None
        if any(each.code is Code.KERNEL_UNUSED for each in found):
            return Grade.NO_KERNEL
        if not any(each.launches and each.mark and each.mark.values for each in own):
            return None
        is_fragile = any(each.severity is Severity.HAZARD for each in (*found, *self._other_faults(exam)))
        return Grade.FRAGILE if is_fragile else Grade.CORRECT

    def _concluded(self, exam: CandidateExam, submission: Submission) -> Result:
        grade = self._grade(exam)
        attempts = [each for each in exam.attempts if each.is_valid]
        found = [*self._own_faults(exam), *self._other_faults(exam)]
        gaps = [*exam.gaps, *self._gaps(attempts)]
        if grade is None and all(each.code.status is Status.FAILED for each in found):
            grade, more = self._without_verdict(exam)
            found += more
        if grade is not None:
            gaps += [f"not all could be checked: {cause(each)}" for each in found if each.severity is None]
            found = [each for each in found if each.severity]
        if grade in (Grade.BROKEN, Grade.WRONG):
            found = [each for each in found if each.code is not Code.KERNEL_UNUSED]
        cases = [_case_result(each, found) for each in attempts]
        found = list(identified([placed(each, cases, submission.operator) for each in found], str(submission.path)))
        failing = [each for each in found if not each.severity or each.severity.rank <= self._options.fail_on.rank]
        statuses = [each.code.status for each in failing if grade or not each.severity]
        order = [each.case.id for each in attempts]
        is_unverified = any(each.mark and each.mark.is_random for each in attempts) and grade is None
        return replace(
            self._result,
            grade=grade,
            status=worst(statuses or [Status.UNVERIFIED if is_unverified else Status.PASSED]),
            values=values_of(cases, found) if grade is not Grade.BROKEN else ValueCheck.UNCHECKED,
            backend=exam.backend,
            cases=tuple(cases),
            findings=by_cause(failing, order),
            notices=by_cause([each for each in found if each not in failing], order),
            assumptions=tuple(dict.fromkeys([*self._result.assumptions, *exam.assumptions])),
            coverage=tuple(dict.fromkeys([*_coverage(attempts, cases), *exam.stood_in, *exam.coverage])),
            gaps=tuple(dict.fromkeys([*self._result.gaps, *gaps])),
            exercised=_exercised(attempts),
            output=exam.output,
        )

    def _without_verdict(self, exam: CandidateExam) -> tuple[Grade | None, list[Finding]]:
        own = [each for each in exam.attempts if each.standing is Standing.OWN]
        answered = [each for each in own if each.answer and each.is_valid]
        if any(each.launches for each in answered):
            if any(each.mark and each.mark.is_random for each in answered):
                return None, []
            return None, [Finding(Code.NOTHING_COMPARED, "the reference's results hold no number to compare")]
        if answered:
            return None, [Finding(Code.NOT_EMULATED, _UNSEEN, next="Write the kernels in Triton or TileLang.")]
        if refusals := [f for each in own if each.is_valid for f in each.findings if faults.is_refusal(f)]:
            found = [self._attributed(each) for each in refusals]
            return Grade.BROKEN if any(map(_is_no_program, found)) else Grade.WRONG, found
        if refusal := next((each.mark.refusal for each in own if each.mark and each.mark.refusal), None):
            message = f"the problem's reference has no result at sizes that can be run: {refusal.message}"
            return None, [Finding(Code.BAD_REFERENCE, message, next="Make the problem's sizes smaller.")]
        message = (
            "the problem's own sizes are too large to run, and at smaller ones the operator refuses, or runs other code"
        )
        return None, [Finding(Code.TOO_SLOW, message, next="Judge it on a copy of the problem with smaller sizes.")]

    def _gaps(self, attempts: list[CaseAttempt]) -> list[str]:
        def named(chosen: list[CaseAttempt]) -> str:
            more = [f"{len(chosen) - _MOST_NAMED} more"] if chosen[_MOST_NAMED:] else []
            return listing([*(each.case.id for each in chosen[:_MOST_NAMED]), *more])

        gaps = []
        if random := [each for each in attempts if each.mark and each.mark.is_random]:
            gaps.append(_RANDOM.format(named(random)))
        unjudged = [each for each in attempts if not each.answer and not self._faults_of(each)]
        if unjudged:
            gaps.append(f"the operator gives no result in {named(unjudged)}: {cause(unjudged[0].findings[0])}")
        if by_torch := [each for each in attempts if each.is_by_torch and each.standing is Standing.OTHER]:
            gaps.append(f"the result is torch's in {named(by_torch)}")
        return gaps


def _is_no_program(finding: Finding) -> bool:
    if finding.difference and finding.difference.aspect is Aspect.STRUCTURE:
        return finding.difference.actual == repr(None)  # a placeholder
    if finding.code is Code.KERNEL_ERROR:
        return finding.diagnosis not in _AT_RUN_TIME
    return finding.code in _NO_PROGRAM or (finding.code in (Code.CRASH, Code.TIMEOUT) and finding.case_id is None)


def _case_result(attempt: CaseAttempt, found: list[Finding]) -> CaseResult:
    mark, case_id = attempt.mark, attempt.case.id
    assert mark is not None
    own = [each.code.status for each in found if each.case_id == case_id and each.severity is not Severity.LIMIT]
    clean = Status.PASSED if mark.values else Status.UNVERIFIED if attempt.answer else Status.SKIPPED
    return CaseResult(case_id, worst([clean, *own]), mark.error_ratio, attempt.launches, values=mark.values)


def _coverage(attempts: list[CaseAttempt], cases: list[CaseResult]) -> list[str]:
    if not attempts:
        return []
    own = sum(each.standing is not Standing.OTHER for each in attempts)
    clean = sum(each.status in (Status.PASSED, Status.UNVERIFIED) for each in cases)
    lines = [f"{clean} of {counted(len(cases), 'call')} ran clean; {own} had the problem's own kind of inputs"]
    traced = [each.provenance for each in attempts if each.provenance and each.standing is Standing.OWN]
    if by_kernels := [each for each in traced if each.producer is Producer.KERNELS]:
        lines.append(torch_compute(by_kernels))
    return lines


def _exercised(attempts: list[CaseAttempt]) -> Exercised | None:
    cases = [each.exercise for each in attempts if each.exercise]
    missed = tuple(MissedTarget(each.where.shown, each.what, each.where) for each in missed_by_all(cases))
    reached = len({target for case in cases for target in case.reached})
    return Exercised(reached, reached + len(missed), missed) if cases else None
