"""Asking the two workers: the candidate's for answers, and the reference's for marks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from testgen.model.case import Case
from testgen.model.findings import Code, Finding
from testgen.model.judging import Answer, Assignment, Duty, Mark
from testgen.model.run import RunRequest, RunResult
from testgen.pipeline.job import Job
from testgen.pipeline.judging.posed import PosedProblem
from testgen.runner import Runner


@dataclass
class Party:
    """One file, whose requests share a worker."""

    runner: Runner
    request: RunRequest
    worker: object = field(default_factory=object)

    @classmethod
    def of(cls, problem: PosedProblem, job: Job) -> "Party":
        """The reference. Its worker keeps what it has worked out for one candidate, for the next."""
        request = problem.request
        return cls(job.runner, request, (request.operator_path, request.test_text, problem.rules.seed, job.folder))

    def ask(self, assignment: Assignment, *, alone: bool = False, **changes: Any) -> RunResult:
        request = replace(self.request, assignment=assignment, **changes)
        try:
            outcome = self.runner.run(request, share=None if alone else self.worker)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            self.runner.end_keeper(request.options.place)
            message = f"its process sent something that is no message of testgen's ({type(error).__name__})"
            return RunResult(findings=(Finding(Code.CRASH, message),))
        is_emulated = outcome.backend and outcome.backend.emulated
        if request.options.compile_for or (outcome.findings and not is_emulated):
            self.runner.end_worker(request.options.place)  # a device's fault may stick to the process
        return outcome


def marks_of(
    reference: Party, problem: PosedProblem, cases: Sequence[Case], answers: Sequence[Answer]
) -> dict[str, Mark]:
    """One for each case, with or without an answer. A case on which the reference's worker dies is refused."""
    marks: dict[str, Mark] = {}
    while left := [case for case in cases if case.id not in marks]:
        given = tuple(answer for answer in answers if answer.case_id not in marks)
        outcome = reference.ask(
            Assignment(Duty.MARK, problem.rules, problem.api_name, tuple(left), given, problem.exact)
        )
        marks |= {mark.case_id: mark for mark in outcome.marks}
        if unmarked := [case for case in left if case.id not in marks]:
            stop = next(iter(outcome.findings), Finding(Code.WORKER_LOST, "the reference's worker stopped"))
            marks |= {case.id: Mark(case.id, stop) for case in (unmarked[:1] if stop.case_id else unmarked)}
    return marks
