"""What a run says is wrong with a test's own assumptions. Wrong values never do: they are the verdict."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from testgen.model.case import FLOATS, GRADIENTS, Case
from testgen.model.containers import lies_in
from testgen.model.contract import Argument, Certainty, ScalarArgument, Values
from testgen.model.failures import UNKNOWN, Remedy, remedy_for
from testgen.model.findings import STRAYS, Code
from testgen.model.header import TRIED_KINDS
from testgen.model.repair import EMULATOR, Change, Repair, narrowing_of
from testgen.model.run import RunResult
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.repair.attempt import Attempt, OutOfProbes, cause, stops_a_call
from testgen.repair.divergence import diverged_cases, may_come_of
from testgen.repair.doubt import ERRORS, is_misspelt, is_unprepared, lacks_a_tensor
from testgen.repair.precedents import as_in_the_calls
from testgen.repair.rejections import turned_away
from testgen.repair.slowness import too_large


def remedies(attempt: Attempt, sources: str, allowed: Collection[Change] = tuple(Change)) -> list[Repair]:
    """From the first rule that has something new to say. `sources` is a digest of what they are learned from."""
    attempt = _with_cases_for_compiler_errors(attempt)
    known = {repair.essence for repair in attempt.plan.repairs}
    for rule in _RULES:
        found: dict[object, Repair] = {}
        with suppress(OutOfProbes):
            for repair in rule(attempt):
                if repair.change in allowed and repair.essence not in known:
                    found.setdefault(repair.essence, repair)
        if found:
            sources = "" if rule is too_large else sources  # which makes them provisional
            return [replace(repair, learned_on=ran_on(attempt.outcome), sources=sources) for repair in found.values()]
    return []


def ran_on(outcome: RunResult) -> str:
    backend = outcome.backend
    return backend.device.partition(":")[0] if backend and not backend.emulated else EMULATOR


def _with_cases_for_compiler_errors(attempt: Attempt) -> Attempt:
    """--compile-for comes after all the cases, so each has to be tried alone to see which an error belongs to."""
    if not any(f.case_id is None and remedy_for(f) in (Remedy.SIZES, Remedy.DTYPE) for f in attempt.outcome.findings):
        return attempt
    findings = list(attempt.outcome.findings)
    with suppress(OutOfProbes):
        for case in attempt.working:
            findings += [f.at(case.id) for f in attempt.probe(case).findings if f.case_id is None]
    return replace(attempt, outcome=replace(attempt.outcome, findings=tuple(findings)))


def _undefined(attempt: Attempt) -> set[str]:
    return {case.id for case in attempt.outcome.cases if case.reference_undefined}


def _bounded_values(attempt: Attempt) -> Iterator[Repair]:
    diverged = diverged_cases(attempt.contract, attempt.plan, attempt.outcome)
    ordinary = {case.id for case in attempt.plan.cases if case.values == "normal"}
    if _undefined(attempt) & diverged & ordinary or any(may_come_of(f, diverged) for f in attempt.outcome.findings):
        yield Repair(Change.BOUNDED, 1, "the result diverges on ordinary ones")


def _positive_values(attempt: Attempt) -> Iterator[Repair]:
    ordinary = {case.id for case in attempt.plan.cases if case.values == "normal"}
    contract = attempt.contract
    signed = (Values.NORMAL, Values.BOUNDED)
    may_be_signed = not contract.arguments or any(tensor.values in signed for tensor in contract.tensors)
    if may_be_signed and 2 * len(_undefined(attempt) & ordinary) >= len(ordinary) > 0:
        yield Repair(Change.POSITIVE, 1, "the reference is undefined on values of both signs")


def _undefined_cases(attempt: Attempt) -> Iterator[Repair]:
    void = {case.id for case in attempt.outcome.cases if case.reference_undefined and case.status is Status.REFUSED}
    if len(void) >= attempt.plan.row_count:
        return
    for case in attempt.plan.cases:
        if case.id in _undefined(attempt) and case.values in attempt.plan.families:
            yield Repair(Change.WITHOUT_VALUES, case.values, "the reference is undefined on them")
        elif case.id in void:
            yield Repair(Change.WITHOUT_CASE, case.id, "the reference is empty or all NaN there")


def _unseen_writes(attempt: Attempt) -> Iterator[Repair]:
    for finding in attempt.outcome.findings:
        if (
            finding.code is Code.INPUT_MUTATED
            and finding.argument
            and not lies_in(finding.argument, attempt.contract.writes)
        ):
            yield Repair(Change.WRITES, finding.argument, "the source didn't show that the operator writes to it")


def _suspected_conditions(attempt: Attempt) -> Iterator[Repair]:
    """A guess that a full spec has overruled, if every case that fails breaks it."""
    failed = {case.id for case in attempt.outcome.cases if case.status in (Status.FAILED, Status.REFUSED)}
    stated = attempt.plan.stated | {case.id for case in attempt.contract.explicit_cases}
    for condition in attempt.contract.suspected if attempt.is_new else ():
        broken = {case.id for case in attempt.plan.cases if not attempt.resizer.meets(case.sizes, condition)}
        if failed and failed <= broken and not broken & stated and len(broken) < len(attempt.outcome.cases):
            yield Repair(Change.REQUIRE, condition, "the operator divides a size so, and only other sizes fail")


def _dtypes(attempt: Attempt) -> Iterator[Repair]:
    working = {case.dtype for case in attempt.working}
    # In a test that exists, an error in one dtype may be a regression.
    is_claimed = attempt.contract.dtype_certainty is Certainty.DECLARED or not attempt.is_new
    for case, finding in attempt.showing(lambda finding: bool(working)):
        if case.dtype in working:
            # What is claimed of the data says nothing of an optional tensor's dtype.
            is_our_mix = attempt.is_new and case.options and case.dtype != attempt.contract.dtypes[0]
            if is_our_mix and finding.code in ERRORS and finding.complaint.concerns_dtype:
                yield Repair(Change.WITHOUT_CASE, case.id, f"its options don't take {case.dtype} ({cause(finding)})")
            continue
        if finding.code is Code.DTYPE_UNSUPPORTED:
            yield Repair(Change.WITHOUT_DTYPE, case.dtype, f"the device lacks it ({cause(finding)})")
        elif finding.code is Code.BAD_REFERENCE and attempt.is_new and case.dtype not in FLOATS:
            yield Repair(Change.WITHOUT_DTYPE, case.dtype, f"the reference doesn't take it ({cause(finding)})")
        elif not is_claimed and finding.code in ERRORS and finding.complaint.concerns_dtype:
            yield Repair(
                Change.WITHOUT_DTYPE, case.dtype, f"the operator doesn't claim it, and raises ({cause(finding)})"
            )


def _stretched(attempt: Attempt) -> Iterator[Repair]:
    """An error on a rank or an option that was our own idea."""
    errors = list(attempt.showing(lambda finding: finding.code is Code.OPERATOR_ERROR and bool(attempt.working)))
    mistyped = {
        case.id
        for case, error in errors
        if error.complaint.error_type == "TypeError" and _guesses_a_type(attempt, case)
    }
    stretched = {
        case.id for case, _ in errors if attempt.is_new and (case.id in mistyped or _is_our_idea(attempt, case))
    }
    on_plain_inputs = {error.where for case, error in errors if case.id not in stretched}
    for case, error in errors:
        is_expected = is_unprepared(error) or (case.id.startswith("rank-") and error.diagnosis != UNKNOWN)
        if case.id in stretched and (is_expected or case.id in mistyped) and error.where not in on_plain_inputs:
            yield Repair(Change.WITHOUT_CASE, case.id, f"the operator isn't prepared for it ({cause(error)})")


def _flags_without_tensors(attempt: Attempt) -> Iterator[Repair]:
    """A flag that we switched on may be meant to go with an optional tensor that this case doesn't give."""
    flags = {a.name for a in attempt.contract.arguments if isinstance(a, ScalarArgument)}
    for case, error in attempt.showing(lambda finding: lacks_a_tensor(finding) and bool(attempt.working)):
        if attempt.is_new and flags & case.options_of(flags).keys() and _is_our_idea(attempt, case):
            yield Repair(Change.WITHOUT_CASE, case.id, f"it takes a tensor that the case lacks ({cause(error)})")


def _unpacked(attempt: Attempt) -> Iterator[Repair]:
    """Offsets often come with tables that are made from them, and that we don't pass."""
    packing = attempt.contract.packing
    for case, error in attempt.showing(lambda finding: finding.code in ERRORS and bool(attempt.working)):
        if packing and case.options.get(packing.name) and attempt.is_new and not is_misspelt(error):
            yield Repair(Change.WITHOUT_CASE, case.id, f"it takes more than {packing.name} ({cause(error)})")


def _integers_beyond_the_reference(attempt: Attempt) -> Iterator[Repair]:
    """Only the reference could vouch for another value of an integer option."""
    for case, error in attempt.showing(lambda finding: finding.code is Code.BAD_REFERENCE and bool(attempt.working)):
        chosen = [a for a in attempt.contract.arguments if case.id.startswith(f"{a.name}-") and _has_other_integers(a)]
        if chosen and attempt.is_new:
            yield Repair(Change.WITHOUT_CASE, case.id, f"the reference doesn't take it ({cause(error)})")


def _has_other_integers(argument: Argument) -> bool:
    values = (*getattr(argument, "alternatives", ()), *getattr(argument, "choices", ()))
    return any(type(value[0] if isinstance(value, tuple) and value else value) is int for value in values)


def _guesses_a_type(attempt: Attempt, case: Case) -> bool:
    """A default of None doesn't say whether an axis is an integer or a list of them."""
    unset = {a.name for a in attempt.contract.arguments if isinstance(a, ScalarArgument) and a.value is None}
    return any(name in unset for name in case.options_of(unset))


def _is_our_idea(attempt: Attempt, case: Case) -> bool:
    """The user's own reference vouches for the options that it takes, and a known shape for an optional tensor."""
    if case.values == GRADIENTS and _works_forward(attempt, case):
        return False
    case = replace(case, options=case.options_of(argument.name for argument in attempt.contract.arguments))
    options = {name.strip("_") for name in case.settings} - {"values"}
    sure = {t.name.strip("_") for t in attempt.contract.tensors if t.name not in attempt.contract.guessed}
    scalars = (a for a in attempt.contract.arguments if isinstance(a, ScalarArgument) and a.name in case.options)
    sure |= {argument.name for argument in scalars if case.options[argument.name] in argument.vouched}
    return case.id.startswith("rank-") or (bool(options - sure) and attempt.oracle in ("none", *TRIED_KINDS))


def _works_forward(attempt: Attempt, case: Case) -> bool:
    """Then the operator takes these options, and it is the backward pass that isn't prepared."""
    with suppress(OutOfProbes):
        return not any(map(stops_a_call, attempt.probe(replace(case, values="normal")).findings))
    return False


def _rejections(attempt: Attempt) -> Iterator[Repair]:
    """Where nothing ran and a shape is a guess, the guess is the likelier fault."""
    return turned_away(attempt) if attempt.working or not attempt.contract.guessed else iter(())


def _next_guess(attempt: Attempt) -> Iterator[Repair]:
    guessed = attempt.contract.guessed
    if (
        guessed
        and not attempt.contract.precedent
        and any(finding.code in ERRORS + STRAYS for finding in attempt.outcome.findings)
    ):
        number = narrowing_of(attempt.plan.repairs).guesses + 2
        yield Repair(Change.READING, number, f"the likelier ones of {listing(guessed)} led to errors")


_RULES: tuple[Callable[[Attempt], Iterator[Repair]], ...] = (
    _bounded_values,
    _positive_values,
    _undefined_cases,
    _unseen_writes,
    _suspected_conditions,
    _dtypes,
    _stretched,
    _flags_without_tensors,
    _unpacked,
    _integers_beyond_the_reference,
    _rejections,
    as_in_the_calls,
    _next_guess,
    too_large,
)
