"""Where inputs that were generalised from recorded calls prove invalid, go back towards those calls."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from testgen.model.case import Case
from testgen.model.expressions import holds
from testgen.model.findings import Code
from testgen.model.precedent import Precedent
from testgen.model.repair import Change, Repair
from testgen.model.status import Status
from testgen.repair.attempt import Attempt, cause
from testgen.repair.doubt import excuse

_INVALID = (Code.BAD_REFERENCE, Code.INPUT_REJECTED)


def as_in_the_calls(attempt: Attempt) -> Iterator[Repair]:
    precedent = attempt.contract.precedent
    if precedent is None or precedent.is_exact or not attempt.is_new:
        return
    turned_away = list(attempt.showing(lambda finding: finding.code in _INVALID))
    dtypes = {case.dtype for case in attempt.working}
    learned: list[Repair] = []
    for case, finding in turned_away:
        if any(repair.change is Change.REQUIRE and not holds(str(repair.value), case.totals) for repair in learned):
            continue
        why = f"the reference takes no others ({cause(finding)})"
        is_plain_too = any(
            not precedent.habits.departures(other) and other.sizes == case.sizes for other, _ in turned_away
        )
        refused = f"the reference doesn't take it ({cause(finding)})"
        if dtypes and case.dtype not in dtypes and finding.complaint.concerns_dtype:
            learned.append(Repair(Change.WITHOUT_DTYPE, case.dtype, refused))  # only autocast may have let it pass
        elif precedent.habits.departures(case) and attempt.working:
            if not is_plain_too:  # or it is the sizes that it takes badly
                learned.append(Repair(Change.WITHOUT_CASE, case.id, refused))
        else:
            own = [f"{name} == {size}" for name, size in precedent.sizes.items() if case.totals.get(name, size) != size]
            learned += _conditions(
                attempt, case, [*precedent.habits.broken_by(case), *_orders(precedent, case), *own], why
            )
    known = {repair.essence for repair in attempt.plan.repairs}
    yield from learned
    doubted = excuse(attempt.contract, attempt.plan, attempt.outcome)
    refusal = next((each for each in doubted.findings if each.code in (*_INVALID, Code.UNKNOWN_INPUTS)), None)
    if refusal and all(repair.essence in known for repair in learned):
        yield Repair(Change.AS_RECORDED, 1, f"other sizes may be invalid ({cause(refusal)})")


def _orders(precedent: Precedent, case: Case) -> list[str]:
    """Where the case has two sizes the other way round. Two that were close are the likeliest to be related."""
    pairs = itertools.permutations([name for name in precedent.sizes if name in case.totals], 2)
    ratios = {(a, b): precedent.sizes[a] / precedent.sizes[b] for a, b in pairs if case.totals[a] < case.totals[b]}
    return [f"{a} >= {b}" for a, b in sorted(ratios, key=ratios.__getitem__) if 1 <= ratios[a, b] < 2]


def _conditions(attempt: Attempt, case: Case, broken: list[str], why: str) -> Iterator[Repair]:
    """The fewest of the calls' habits, or else of one call's sizes, with which the case is taken."""

    def is_taken(conditions: list[str]) -> bool:
        sizes = attempt.resizer.nearest(case.sizes, conditions)
        if sizes is None:
            return False
        findings = attempt.probe(replace(case, sizes=sizes)).findings
        return all(finding.code.status is Status.FAILED for finding in findings)

    # Those that the working cases meet are the likeliest, and cost them nothing.
    broken = sorted(broken, key=lambda each: sum(not holds(each, other.totals) for other in attempt.working))
    needed = next(([each] for each in broken if is_taken([each])), None)
    if needed is None:
        if not broken or not is_taken(broken):
            if attempt.working and case.options:
                yield Repair(Change.WITHOUT_CASE, case.id, why)
            return
        needed = broken
        for condition in reversed(broken):
            if is_taken(rest := [each for each in needed if each != condition]):
                needed = rest
    for condition in needed:
        if not case.options or all(holds(condition, other.totals) for other in attempt.working):
            yield Repair(Change.REQUIRE, condition, why)
        else:  # it goes with this case's options, and the others mustn't lose their sizes to it
            yield Repair(Change.RESIZE, f"{case.id}: {condition}", why)
