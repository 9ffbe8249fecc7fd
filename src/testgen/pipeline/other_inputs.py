"""An error that stops every case is ours if other ranks or dtypes avoid it, and the operator's if none do."""

from collections.abc import Callable
from dataclasses import replace

from testgen.model.contract import Contract
from testgen.model.findings import Code, Finding
from testgen.model.repair import Repair
from testgen.model.run import RunResult
from testgen.repair.alternatives import alternatives, blocking_error
from testgen.repair.attempt import Attempt, OutOfProbes, cause, stops_a_call
from testgen.repair.remedies import ran_on
from testgen.testfile.generated import GeneratedTest

_MOST_TRIED = 16


def search(
    attempt: Attempt,
    sources: str,
    rebuilt: Callable[[Repair], GeneratedTest | None],
    attempt_of: Callable[[GeneratedTest], Attempt],
) -> GeneratedTest | RunResult:
    """A test that runs; or else the outcome, whose errors now say whether any input avoids them."""
    error = blocking_error(attempt)
    if error is None or attempt.contract.precedent:  # recorded ranks and dtypes are no guess
        return attempt.outcome
    why = f"the first guess led to an error ({cause(error)})"
    candidates = list(alternatives(attempt.contract))
    is_settled = len(candidates) <= _MOST_TRIED
    is_avoidable = False
    for change, value in candidates[:_MOST_TRIED]:
        test = rebuilt(Repair(change, value, why, ran_on(attempt.outcome), sources))
        if test is None or _inputs(test.contract) == _inputs(attempt.contract):
            continue
        try:
            findings = attempt_of(test).probe(test.plan.cases[0]).findings
        except OutOfProbes:
            is_settled = False
            break
        if all(finding.code is Code.MISMATCH for finding in findings):
            return test
        stops = list(filter(stops_a_call, findings))
        is_avoidable |= not stops
        is_settled &= not any(_is_past(stop, error) for stop in stops)
    if not is_avoidable and not is_settled:
        return attempt.outcome
    marked = (
        replace(each, complaint=replace(each.complaint, is_avoidable=is_avoidable)) if _is_like(each, error) else each
        for each in attempt.outcome.findings
    )
    return replace(attempt.outcome, findings=tuple(marked))


def _inputs(contract: Contract) -> object:
    return contract.dtypes, [(len(tensor.shape), tensor.dtype) for tensor in contract.tensors]


def _is_like(finding: Finding, error: Finding) -> bool:
    return (finding.code, finding.where) == (error.code, error.where)


def _is_past(stop: Finding, error: Finding) -> bool:
    return bool(
        stop.where and error.where and stop.code is error.code and (stop.where.line or 0) > (error.where.line or 0)
    )
