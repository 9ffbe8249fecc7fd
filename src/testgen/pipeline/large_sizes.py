"""After a test's own run: follow its addresses at large sizes, and check its values at the real ones."""

import time
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import STRAYS, Code, FindingError, Severity
from testgen.model.header import Header
from testgen.model.production import RealSize, SizeSearch, SizeSource
from testgen.model.repair import Change
from testgen.model.run import RunRequest, RunResult
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.pipeline.gate import failing_part
from testgen.pipeline.job import Job
from testgen.pipeline.large_values import with_values_checked
from testgen.planning import size_bases
from testgen.testfile.loader import load

_SHARE = 1 / 6  # of the time so far, which the search has even where the other checks have spent the budget
_LEAST_SECONDS = 4.0
_MEMORY = 3.0  # GiB; it needs next to none, so more means a wrapper that builds a list as long as a tensor
_UNFIT = (*STRAYS, Code.KERNEL_ERROR, Code.OPERATOR_ERROR)  # wrong values leave the addresses worth following
_UNCHECKED = "addresses at large sizes weren't checked: "


def with_large_sizes(
    job: Job, request: RunRequest, outcome: RunResult, text: str, ref: Path | None = None
) -> RunResult:
    """`ref` is the operator that the test's results were compared with."""
    if request.case_id is not None or not outcome.is_complete or not any(case.launches for case in outcome.cases):
        return outcome
    statuses = {finding.code.status for finding in outcome.findings if finding.severity is not Severity.LIMIT}
    if statuses and Status.FAILED not in statuses:
        return outcome  # the inputs or the environment are in doubt
    if not can_grow(request.header):
        if job.options.production:
            raise FindingError(Code.USAGE, "--production needs a generated test, in one of the two formats")
        return _with_gap(outcome, _UNCHECKED + "only a generated test, in one of the two formats, can be grown")
    request = replace(request, test_text=text, compare_with=None, replaces=None, evidence_to=None)
    request = replace(request, options=replace(request.options, compile_for=None))
    search = size_search(job, request, outcome, is_judged=ref is not None or request.header.has_reference)
    if search is None:
        return _with_gap(outcome, _UNCHECKED + "no ordinary case ran clean")
    if not search.bases:
        outcome = _with_gap(outcome, _UNCHECKED + "only Triton's kernels can be followed")
        if not (search.real and search.smallest):
            return outcome
    found = job.runner.run(search_request(request, search))
    strays = {(each.code, each.where) for each in outcome.findings if each.code in STRAYS}  # shown at a small size
    faults = tuple(each for each in found.findings if each.witness and (each.code, each.where) not in strays)
    errors = [f"the check of large sizes was cut short: {each.message}" for each in found.findings if not each.witness]
    outcome = replace(
        outcome,
        findings=(*outcome.findings, *faults),
        coverage=(*outcome.coverage, *found.coverage),
        gaps=(*outcome.gaps, *found.gaps, *errors),
        is_partial=outcome.is_partial or found.is_partial,
    )
    outcome = with_values_checked(job, request, outcome, search, found.trials, ref)
    return replace(outcome, archive=None) if outcome.archive and failing_part(request, outcome) else outcome


def can_grow(header: Header) -> bool:
    return bool(header.format) and not header.style


def search_request(request: RunRequest, search: SizeSearch) -> RunRequest:
    options = replace(request.options, require=None, memory=min(request.options.memory or _MEMORY, _MEMORY))
    return replace(request, size_search=search, options=options)


def size_search(job: Job, request: RunRequest, outcome: RunResult, *, is_judged: bool = False) -> SizeSearch | None:
    """None if no case is fit to start from."""
    header, stored = request.header, load(request.test_text or "")
    plan = stored.plan
    unfit = {finding.case_id for finding in outcome.findings if not finding.severity or finding.code in _UNFIT}
    launches = {case.id: case.launches for case in outcome.cases if case.launches}
    is_wrong = any(finding.severity is Severity.WRONG for finding in outcome.findings)
    varied = [case for case in plan.cases if case.id not in plan.stated]
    ordinary = [case for case in varied if case.id in launches and size_bases.is_ordinary(case)]
    cases = [case for case in ordinary if case.id not in unfit]
    if not cases:
        return None
    rules, plain = header.sizes, size_bases.plain_base(cases, header.sizes)
    required = [str(repair.condition) for repair in plan.repairs if repair.change is Change.REQUIRE]
    conditions = tuple(dict.fromkeys([*rules.where, *required]))
    habits = size_bases.lasting(header.habits.sizes if header.habits else (), plain.case.totals)
    languages = {kernel.language for kernel in request.operator.kernels} if request.operator else set()
    smallest = size_bases.smallest_like(plain.case, cases, [*conditions, *plain.needs, *habits])
    seen = {name: tuple({case.totals[name] for case in cases}) for name in plain.case.sizes}
    astray = {finding.case_id for finding in outcome.findings if finding.code in STRAYS}
    # An option whose case strays may do so for its sizes alone, so it is followed at those of a clean one.
    moved = [
        replace(case, sizes=plain.case.sizes)
        for case in ordinary
        if case.id in astray and case.options and not size_bases.needs_of(case, varied, rules)
    ]
    return SizeSearch(
        bases=() if "tilelang" in languages else tuple(size_bases.bases_of([*cases, *moved], launches, rules)),
        plain=plain,
        smallest=None if is_wrong else smallest,  # the same fault would show again
        conditions=conditions,
        habits=habits,
        free=size_bases.free_groups(varied),
        seen=seen | {name: (size,) for name, size in rules.constants.items()},
        constants=rules.constants,
        real=_real_sizes(job, rules.real, [*plain.case.sizes, *rules.constants]),
        is_problem=stored.is_problem,
        is_judged=is_judged,
        has_strays=bool(astray),
        seconds=max(job.time_left, min(job.options.budget, _LEAST_SECONDS), _SHARE * (time.monotonic() - job.started)),
    )


def _real_sizes(job: Job, stated: tuple[RealSize, ...], dimensions: list[str]) -> tuple[RealSize, ...]:
    if unknown := [name for sizes in job.options.production for name in sizes if name not in dimensions]:
        message = f"--production names {unknown[0]}, and the dimensions are {listing(dimensions) or 'all fixed'}"
        raise FindingError(Code.USAGE, message, next="Use the names that `testgen inspect` shows.")
    flagged = (RealSize(sizes, SizeSource.FLAG) for sizes in job.options.production)
    known = (
        real for real in stated if real.sizes and all(n in dimensions and size > 0 for n, size in real.sizes.items())
    )
    return (*flagged, *known)


def _with_gap(outcome: RunResult, gap: str) -> RunResult:
    return replace(outcome, gaps=(*outcome.gaps, gap))
