"""Run a test on mutants, each in a newly forked worker, and search those that pass it."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue

from testgen.model.case import Case
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.progress import Progress
from testgen.model.result import MutantResult
from testgen.model.run import RunRequest, RunResult
from testgen.model.status import Status
from testgen.mutation.copies import Copy
from testgen.mutation.fates import Fate, Sighting, fate_of, needs_search
from testgen.mutation.mutants import Mutant, mutants_of
from testgen.mutation.rules.storage import WIDE_CAST_DROPPED
from testgen.pipeline.job import Job
from testgen.pipeline.large_sizes import can_grow, search_request, size_search
from testgen.pipeline.subject import Subject
from testgen.pipeline.witnesses import SearchInputs, SearchModel, prepare_search
from testgen.project.options import usable_cores
from testgen.runner import Runner
from testgen.source.files import checked_text

_OUT_OF_TIME = "the time budget ran out before it was settled"
_LEAST_TIMEOUT = 10.0  # seconds
_SLOWDOWN = 10  # times the whole unmutated run: a call that takes longer hangs
_MEMORY = 4.0  # GiB, unless the unmutated run needs more
_FORCED_FAILURE = b'raise RuntimeError("a forced failure")\n'
_MOST_JOBS = 4
_numbers = itertools.count()


class Workspace:
    """One copy of the operator, and the runner that works on it."""

    def __init__(self, job: Job, runner: Runner) -> None:
        self._runner = runner
        self._copy = Copy(job.operator, job.folder / f"copy-{next(_numbers)}")

    def run(self, request: RunRequest) -> RunResult:
        return self._runner.run(replace(request, operator_path=str(self._copy.operator)))

    def run_mutant(self, mutant: Mutant, request: RunRequest) -> RunResult:
        with self._copy.changed(mutant.path, mutant.source):
            return self.run(request)

    def sight(self, mutant: Mutant, request: RunRequest) -> Sighting:
        return Sighting.of(self.run_mutant(mutant, request))

    def is_felt(self, path: Path, request: RunRequest) -> bool:
        """Whether the run really uses the copy of this file, and not an installed one or the test's own import."""
        if not self._copy.holds(path):
            return False
        with self._copy.changed(path, _FORCED_FAILURE):
            return bool(self.run(request).findings)

    def limited(self, request: RunRequest) -> RunRequest:
        """For mutants: with limits that the unmutated copy is seen to pass well within."""
        request = replace(request, stops_at_first_fault=True, evidence_to=None)
        for memory in dict.fromkeys([request.options.memory or _MEMORY, request.options.memory]):
            options = replace(request.options, memory=memory, keep_ptx=None)
            started = time.monotonic()
            findings = self.run(replace(request, options=options)).findings
            if not findings:
                timeout = min(options.timeout, max(_LEAST_TIMEOUT, _SLOWDOWN * (time.monotonic() - started)))
                return replace(request, options=replace(options, timeout=timeout))
        message = (
            f"the operator passes where it lies, but an unchanged copy of its files doesn't: {findings[0].message}"
        )
        raise FindingError(Code.NO_SCORE, message, next="Make the operator independent of the folder that it is in.")


@dataclass(frozen=True)
class OverflowSearch:
    """The part of a test's run that follows the addresses at large sizes."""

    request: RunRequest
    known: frozenset[str]  # the places that overflow in the operator itself; a mutant keeps its lines

    @classmethod
    def of(cls, job: Job, workspace: Workspace, request: RunRequest, clean: RunResult) -> "OverflowSearch | None":
        if not can_grow(request.header):
            return None
        text = request.test_text or checked_text(Path(request.test_path))
        request = replace(request, test_text=text, compare_with=None, options=job.options)
        search = size_search(job, request, clean)
        if search is None or not search.bases:
            return None
        request = search_request(request, replace(search, smallest=None))
        found = workspace.run(request)
        return None if found.is_partial else cls(request, frozenset(str(each.where) for each in found.findings))

    def new_in(self, workspace: Workspace, mutant: Mutant) -> Finding | None:
        found = workspace.run_mutant(mutant, self.request).findings
        return next((f for f in found if f.code is Code.OFFSET_OVERFLOW and str(f.where) not in self.known), None)


@dataclass(frozen=True)
class Judgement:
    mutant: Mutant
    result: MutantResult
    witness: Case | None = None  # the search's input, for a survivor
    was_tried: bool = True


@dataclass(frozen=True)
class Experiment:
    job: Job
    request: RunRequest  # from `Workspace.limited`
    search: SearchInputs | None
    mutants: Sequence[Mutant]
    assumptions: Sequence[str] = ()
    gaps: Sequence[str] = ()
    overflows: OverflowSearch | None = None

    @property
    def searched(self) -> int:
        return len(self.search.cases) if self.search else 0

    def judge(self, workspace: Workspace, mutant: Mutant) -> Judgement:
        tested = workspace.sight(mutant, self.request)
        overflows = self.overflows if mutant.rule == WIDE_CAST_DROPPED and not tested.fault else None
        if overflows and (overflow := overflows.new_in(workspace, mutant)):
            deed, shape = overflow.message.splitlines()[:2]
            result = _result(mutant, Fate.KILLED, f"{overflow.code}: {deed}")
            return Judgement(mutant, replace(result, cause="memory", witness=shape.partition(": ")[2]))
        searched = self.look_for_witness(workspace, mutant) if needs_search(tested) else None
        fate = fate_of(tested, searched)
        decisive = tested if tested.fault or searched is None else searched
        fault = decisive.fault
        if fault is None:
            evidence = "" if searched else "it passes the test, and there was no search"
            if searched and decisive.rounds_differently:
                evidence = "its results differ, but only within rounding"
            return Judgement(mutant, _result(mutant, fate, evidence))
        result = _result(mutant, fate, f"{fault.code}: {fault.message}".splitlines()[0])
        if fate not in (Fate.KILLED, Fate.SURVIVED):
            return Judgement(mutant, result)
        case = self.search.cases.get(fault.case_id or "") if fate is Fate.SURVIVED and self.search else None
        witness = case.summary if case else fault.case_id
        return Judgement(mutant, replace(result, cause=decisive.cause, witness=witness), case)

    def look_for_witness(self, workspace: Workspace, mutant: Mutant) -> Sighting | None:
        if self.search is None:
            return None
        options = replace(self.request.options, compile_for=None)
        return workspace.sight(mutant, replace(self.search.request, options=options))

    def judge_all(self, jobs: int, progress: Progress, killed: Sequence[Judgement] = ()) -> list[Judgement]:
        """Until the budget is spent, and but for those `killed` already. They go in a scattered order."""
        mutants = self.mutants
        stopped = threading.Event()
        pending: SimpleQueue[Mutant] = SimpleQueue()
        done = {each.mutant: each for each in killed}
        for index in sorted(range(len(mutants)), key=lambda index: index * 0.618034 % 1):
            if mutants[index] not in done:
                pending.put(mutants[index])
        errors: list[Exception] = []

        def work(runner: Runner | None) -> None:
            try:
                with nullcontext(runner) if runner else Runner() as own:
                    workspace = Workspace(self.job, own)
                    while not self.job.is_late and not stopped.is_set():
                        mutant = pending.get_nowait()
                        done[mutant] = self.judge(workspace, mutant)
                        progress.mutant_done(len(done), len(mutants))
            except Empty:
                return
            except Exception as error:
                errors.append(error)
                stopped.set()

        threads = [threading.Thread(target=work, args=(None,), daemon=True) for _ in range(min(jobs, len(mutants)) - 1)]
        try:
            for thread in threads:
                thread.start()
            work(self.job.runner)
            for thread in threads:
                thread.join()
        finally:
            stopped.set()
        if errors:
            raise errors[0]
        return [done.get(mutant) or _untried(mutant) for mutant in mutants]


def _untried(mutant: Mutant) -> Judgement:
    return Judgement(mutant, _result(mutant, Fate.UNDECIDED, _OUT_OF_TIME), was_tried=False)


def _result(mutant: Mutant, fate: Fate, evidence: str) -> MutantResult:
    return MutantResult(mutant.rule, mutant.location, mutant.before, mutant.after, fate, evidence=evidence)


def quick_kills(
    job: Job, subject: Subject, request: RunRequest, clean: RunResult, jobs: int, progress: Progress
) -> tuple[Experiment, list[Judgement]]:
    """By the test's most telling case, and then by all. With no checks and no search, only a kill is final."""
    ids = [case.id for case in clean.cases] if request.header.format and not request.header.style else []
    telling = next((each for each in ids if each.startswith("ragged")), None)
    experiment = set_up(job, subject, replace(request, case_id=telling), clean, None)
    killed = _kills(experiment.judge_all(jobs, progress))
    if telling and not job.is_late:
        whole = replace(experiment.request, case_id=None, options=job.options)
        experiment = replace(experiment, request=Workspace(job, job.runner).limited(whole))
        killed = _kills(experiment.judge_all(jobs, progress, killed))
    return experiment, killed


def _kills(judgements: list[Judgement]) -> list[Judgement]:
    return [each for each in judgements if each.result.fate == Fate.KILLED]


def set_up(
    job: Job, subject: Subject, request: RunRequest, clean: RunResult, model: Callable[[], SearchModel] | None
) -> Experiment:
    """`clean` is the unmutated operator's run of `request`, in which nothing was found that fails it.

    Without a `model`, only the test's own cases are run.
    """
    assumptions = []
    gaps = []
    if clean.archive and any(case.status is not Status.PASSED for case in clean.cases):
        request = replace(request, compare_with=clean.archive)
        assumptions.append("the test has no reference, so mutants are held against the unmutated operator's results")
    request = replace(request, options=replace(request.options, place=job.options.place))  # with what it preloads
    workspace = Workspace(job, job.runner)
    request = workspace.limited(replace(request, known_faults=clean.findings, checks=request.checks and bool(model)))
    mutants = mutants_of(subject.graph, subject.entry)
    for path in dict.fromkeys(mutant.path for mutant in mutants):
        if not workspace.is_felt(path, request):
            gaps.append(f"{path.name} isn't mutated, since the test passes even where importing its copy raises")
            mutants = [mutant for mutant in mutants if mutant.path != path]
    if model is None:
        return Experiment(job, request, None, mutants, assumptions, gaps)
    search = None
    try:
        if mutants and not job.is_late:
            device = clean.backend.device if clean.backend else subject.operator.device
            search = prepare_search(job, model(), replace(request, options=job.options), device)
    except FindingError as error:
        if error.finding.code is Code.BAD_SPEC or error.finding.code.status is Status.ERROR:
            raise
        reason = error.finding.message.splitlines()[0]
        if not job.is_late:
            gaps.append(f"there is no score, since no witnesses could be searched for ({reason}): give a --spec")
    drops_casts = any(mutant.rule == WIDE_CAST_DROPPED for mutant in mutants)
    overflows = OverflowSearch.of(job, workspace, request, clean) if drops_casts else None
    return Experiment(job, request, search, mutants, assumptions, gaps, overflows)


def default_jobs(job: Job, clean: RunResult) -> int:
    """A real device gets one worker at a time, and so does another host."""
    is_here = clean.backend and clean.backend.emulated and not job.options.place.remote
    return min(usable_cores(), _MOST_JOBS) if is_here else 1
