"""When a generated test fails, decide whether one of its own assumptions could be why."""

import re
from dataclasses import replace

from testgen.model.contract import Certainty, Contract, Values
from testgen.model.findings import Code, Finding, Severity
from testgen.model.plan import Plan
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.model.words import listing

ERRORS = (Code.KERNEL_ERROR, Code.OPERATOR_ERROR, Code.INPUT_REJECTED, Code.BAD_REFERENCE)
# Inputs of the wrong shape or meaning can't cause these. A layout is tried only on values that ran clean.
_CERTAIN = (
    *(Code.RESULT_CACHED, Code.RESULT_OVERWRITTEN, Code.IMPORT_ERROR, Code.INPUT_MUTATED, Code.LAYOUT_DEPENDENT),
    *(Code.DEVICE_BROKEN, Code.CPU_FALLBACK, Code.SEED_IGNORED, Code.REPEATED_NOISE),
)
_NOT_ABOUT_SHAPES = ("AttributeError", "TypeError", "UnboundLocalError")
_MISSPELT = re.compile(r"NameError|module '[\w.]+' has no attribute|is not defined")
# How Python and torch say no to a rank, a shape or a None that the wrapper never expected.
_UNPREPARED = re.compile(
    r"IndexError|UnboundLocalError|NoneType|values to unpack|must match|invalid for input|[Dd]imension|Expected \dD"
)


def is_unprepared(finding: Finding) -> bool:
    return finding.code is Code.OPERATOR_ERROR and bool(_UNPREPARED.search(finding.complaint.text))


def lacks_a_tensor(finding: Finding) -> bool:
    """A kernel was given None for a pointer that it uses."""
    return finding.code is Code.KERNEL_ERROR and "NoneType" in finding.complaint.text


def is_misspelt(finding: Finding) -> bool:
    return bool(_MISSPELT.search(finding.complaint.text))


def excuse(contract: Contract, plan: Plan, outcome: RunResult) -> RunResult:
    """Turn findings that rest on a guess into a refusal that names the guess."""
    faults = [f for f in outcome.findings if f.code.status is Status.FAILED and f.severity is not Severity.LIMIT]
    doubt = _doubt(contract, plan, outcome, faults)
    if doubt is None:
        return outcome
    first = next(finding for finding in faults if finding.code not in _CERTAIN)
    message = f"{doubt}, so this may be the test's fault and not the operator's: {first.message}"
    refusal = Finding(Code.UNKNOWN_INPUTS, message, first.case_id, argument=first.argument, where=first.where)
    # A layout's fault stands by itself, but not on inputs that other cases have put in doubt.
    certain = [fault for fault in faults if fault.code in _CERTAIN and fault.code is not Code.LAYOUT_DEPENDENT]
    others = [finding for finding in outcome.findings if finding not in faults]
    cases = tuple(replace(c, status=Status.REFUSED) if c.status is Status.FAILED else c for c in outcome.cases)
    return replace(outcome, findings=(*certain, refusal, *others), cases=cases)


def _doubt(contract: Contract, plan: Plan, outcome: RunResult, faults: list[Finding]) -> str | None:
    doubtful = [fault for fault in faults if fault.code not in _CERTAIN]
    if not doubtful or any(map(is_misspelt, doubtful)):
        return None
    if any(fault.complaint.is_avoidable for fault in doubtful):
        return "the source doesn't settle the tensors' ranks and dtypes"
    unfaithful = contract.precedent.unfaithful if contract.precedent else ()
    if unfaithful and _mismatches_throughout(outcome, doubtful):
        return f"the recorded {listing(unfaithful)} may have a structure that drawn values lack"
    if _compiles_for_nothing(contract, doubtful):
        return None
    if contract.precedent and (aligned := contract.precedent.aligned):
        return f"the recorded {listing(aligned)} held only whole tiles, and drawn ones don't"
    # A reference that accepts the inputs vouches for them, as long as the kernel stays inside them.
    steered = any(tensor.limit and tensor.name in contract.guessed for tensor in contract.tensors)
    is_vouched_for = not (steered and contract.guards_accesses)
    others = [fault for fault in doubtful if fault.code is not Code.MISMATCH or not is_vouched_for]
    # A tensor's masked lanes don't depend on another tensor's guessed shape, as long as that one is large enough.
    shapes = [tensor.name for tensor in contract.tensors if tensor.values is Values.NORMAL]
    only_lanes = set(contract.guessed) <= set(shapes) and all(
        fault.code is Code.MASKED_LANE_USED and fault.argument not in (None, *contract.guessed) for fault in others
    )
    is_confirmed = set(contract.guessed) <= set(shapes) and _only_on_other_values(plan, outcome, doubtful)
    is_beside = all(_is_beside_the_guesses(fault, contract, plan, doubtful) for fault in others)
    if contract.guessed and not (is_beside or only_lanes or is_confirmed):
        return f"the source doesn't settle what {listing(contract.guessed)} should be"
    if not plan.reaches_every_branch and any(fault.code is Code.NEVER_LAUNCHED for fault in doubtful):
        return "no small case takes every path through the wrapper"
    nothing_ran = not any(case.status.exit_code == 0 or case.error_ratio is not None for case in outcome.cases)
    errors = all(fault.code in ERRORS and fault.complaint.concerns_dtype for fault in doubtful)
    if nothing_ran and errors and contract.dtype_certainty is not Certainty.DECLARED:
        return "the operator doesn't say which dtypes it takes"
    if nothing_ran and contract.inferred_objects and all(fault.code in ERRORS for fault in doubtful):
        return f"the source doesn't settle what {listing(contract.inferred_objects)} should be"
    if nothing_ran and not contract.precedent and all(map(is_unprepared, doubtful)):
        return "the wrapper isn't prepared for any of the inferred inputs"
    return None


def _mismatches_throughout(outcome: RunResult, faults: list[Finding]) -> bool:
    mismatched = {fault.case_id for fault in faults if fault.code is Code.MISMATCH}
    return 2 * len(mismatched) > len(outcome.cases)


def _is_beside_the_guesses(fault: Finding, contract: Contract, plan: Plan, faults: list[Finding]) -> bool:
    """An option leads to a fault that no shape causes, and the same guesses are fine without the option."""
    case = plan.by_id.get(fault.case_id or "")
    is_in_python = fault.code is Code.OPERATOR_ERROR and fault.complaint.error_type in _NOT_ABOUT_SHAPES
    if case is None or not (is_in_python or fault.code is Code.GRADIENT_MISMATCH):
        return False
    plain = {other.id for other in plan.planned if not other.options and other.values == case.values}
    required = {tensor.name for tensor in contract.tensors if not tensor.optional}
    return bool(plain) and plain.isdisjoint(each.case_id for each in faults) and required.issuperset(contract.guessed)


def _compiles_for_nothing(contract: Contract, faults: list[Finding]) -> bool:
    """A guessed number or a None may become a kernel's constant, and the search for other inputs varies neither."""
    return set(contract.guessed) <= {tensor.name for tensor in contract.tensors} and all(
        fault.code is Code.KERNEL_ERROR
        and fault.complaint.is_avoidable is False
        and not _UNPREPARED.search(fault.complaint.text)
        and (fault.complaint.concerns_dtype or not contract.guessed)
        for fault in faults
    )


def _only_on_other_values(plan: Plan, outcome: RunResult, faults: list[Finding]) -> bool:
    """Every case with ordinary values met the reference, which shows that the guessed shapes are right."""
    passed = {case.id for case in outcome.cases if case.status is Status.PASSED}
    ordinary = {case.id for case in plan.planned if case.values == "normal" or case.options}
    return ordinary <= passed and all(fault.case_id not in (None, *ordinary) for fault in faults)
