"""Too much time or memory: smaller shapes, then fewer cases. A hang that size doesn't explain stays."""

import math
from collections.abc import Iterator
from dataclasses import replace

from testgen.model.case import Case
from testgen.model.failures import Remedy, remedy_for
from testgen.model.findings import Finding
from testgen.model.repair import Change, Repair
from testgen.planning.resizing import shaped_like, totals
from testgen.repair.attempt import Attempt, cause


def is_slow(finding: Finding) -> bool:
    return remedy_for(finding) is Remedy.TIME


def too_large(attempt: Attempt) -> Iterator[Repair]:
    first = next(attempt.showing(is_slow), None)
    if first is None:
        return
    case, finding = first
    if any(_covers(other, case) for other in attempt.working):
        return
    resizer = attempt.resizer
    why = f"case {case.id} was too much ({cause(finding)})"
    least = replace(case, sizes=resizer.smallest(case.sizes))
    if least != case and _finishes(attempt, least):
        largest = resizer.volume(least.sizes)
        if all(repair.change is not Change.LARGEST for repair in attempt.plan.repairs):  # halfway, the first time
            largest = math.isqrt(largest * resizer.volume(case.sizes))
        yield Repair(Change.LARGEST, largest, why)
    elif _is_spare(attempt, least):
        yield Repair(Change.WITHOUT_CASE, case.id, f"{why}, even at its smallest")


def _covers(finished: Case, case: Case) -> bool:
    """Whether the same kind of case finished with sizes at least as large."""
    theirs = finished.totals
    is_alike = (finished.dtype, finished.settings) == (case.dtype, case.settings)
    return is_alike and all(theirs[name] >= size for name, size in case.totals.items())


def _finishes(attempt: Attempt, case: Case) -> bool:
    return not any(map(is_slow, attempt.probe(case).findings))


def _is_spare(attempt: Attempt, case: Case) -> bool:
    """A case may go if several tiles and a tail finish with fewer elements, and don't with as many."""
    resizer, ragged = attempt.resizer, attempt.plan.by_id.get("ragged")
    if ragged is None:
        return False
    smaller = replace(case, sizes=shaped_like(case.sizes, totals(resizer.smallest(ragged.sizes))))
    if resizer.volume(smaller.sizes) >= resizer.volume(case.sizes) or not _finishes(attempt, smaller):
        return False
    larger = resizer.nearest(case.sizes, [f"{name} > {size}" for name, size in case.totals.items() if size > 1])
    return larger is not None and not _finishes(attempt, replace(case, sizes=larger))
