"""What a run says is wrong with a test's own assumptions. Wrong values never do: they are the verdict."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from testgen.model.contract import Argument, Certainty, ScalarArgument, Values
from testgen.model.failures import UNKNOWN, Remedy, remedy_for
from testgen.model.findings import Code
from testgen.model.repair import Change, Repair, narrowing_of
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.repair.attempt import Attempt, OutOfProbes, cause
from testgen.repair.doubt import ERRORS, is_unprepared
from testgen.repair.rejected import turned_away
from testgen.repair.slow import too_large
from testgen.repair.table import Row

_OUT_OF_BOUNDS = (Code.OUT_OF_BOUNDS_READ, Code.OUT_OF_BOUNDS_WRITE, Code.OUT_OF_BOUNDS_ATOMIC)


def remedies(attempt: Attempt, allowed: Collection[Change] = tuple(Change)) -> list[Repair]:
    """From the first rule that has something new to say."""
    attempt = _with_cases_for_compiler_errors(attempt)
    known = {repair.essence for repair in attempt.table.repairs}
    for rule in _RULES:
        found: dict[object, Repair] = {}
        with suppress(OutOfProbes):
            for repair in rule(attempt):
                if repair.change in allowed and repair.essence not in known:
                    found.setdefault(repair.essence, repair)
        if found:
            return list(found.values())
    return []


def _with_cases_for_compiler_errors(attempt: Attempt) -> Attempt:
    """--compile-for comes after all the cases, so each has to be tried alone to see which an error belongs to."""
    if not any(f.case_id is None and remedy_for(f) in (Remedy.SIZES, Remedy.DTYPE) for f in attempt.outcome.findings):
        return attempt
    findings = list(attempt.outcome.findings)
    with suppress(OutOfProbes):
        for row in attempt.working:
            findings += [f.at(row.id) for f in attempt.probe(row).findings if f.case_id is None]
    return replace(attempt, outcome=replace(attempt.outcome, findings=tuple(findings)))


def _undefined(attempt: Attempt) -> set[str]:
    return {case.id for case in attempt.outcome.cases if case.reference_undefined}


def _positive_values(attempt: Attempt) -> Iterator[Repair]:
    ordinary = {row.id for row in attempt.table.rows.values() if row.values == "normal"}
    has_signed_floats = any(tensor.values is Values.NORMAL for tensor in attempt.contract.tensors)
    if has_signed_floats and 2 * len(_undefined(attempt) & ordinary) >= len(ordinary) > 0:
        yield Repair(Change.POSITIVE, 1, "the reference is undefined on values of both signs")


def _undefined_cases(attempt: Attempt) -> Iterator[Repair]:
    void = {case.id for case in attempt.outcome.cases if case.reference_undefined and case.status is Status.REFUSED}
    for row in attempt.table.rows.values() if len(void) < attempt.table.count else ():
        if row.id in _undefined(attempt) and row.values in attempt.table.families:
            yield Repair(Change.WITHOUT_VALUES, row.values, "the reference is undefined on them")
        elif row.id in void:
            yield Repair(Change.WITHOUT_CASE, row.id, "the reference is empty or all NaN there")


def _unseen_writes(attempt: Attempt) -> Iterator[Repair]:
    for finding in attempt.outcome.findings:
        if finding.code is Code.INPUT_MUTATED and finding.argument and finding.argument not in attempt.contract.writes:
            yield Repair(Change.WRITES, finding.argument, "the source didn't show that the operator writes to it")


def _dtypes(attempt: Attempt) -> Iterator[Repair]:
    working = {row.dtype for row in attempt.working}
    # In a test that exists, an error in one dtype may be a regression.
    is_claimed = attempt.contract.dtype_certainty is Certainty.DECLARED or not attempt.is_new
    for row, finding in attempt.showing(lambda finding: bool(working)):
        if row.dtype in working:
            continue
        if finding.code is Code.DTYPE_UNSUPPORTED:
            yield Repair(Change.WITHOUT_DTYPE, row.dtype, f"the device lacks it ({cause(finding)})")
        elif not is_claimed and finding.code in ERRORS and finding.complaint.concerns_dtype:
            yield Repair(
                Change.WITHOUT_DTYPE, row.dtype, f"the operator doesn't claim it, and raises ({cause(finding)})"
            )


def _stretched(attempt: Attempt) -> Iterator[Repair]:
    """An error on a rank or an option that was our own idea."""
    errors = list(attempt.showing(lambda finding: finding.code is Code.OPERATOR_ERROR and bool(attempt.working)))
    mistyped = {
        row.id for row, error in errors if error.complaint.error_type == "TypeError" and _guesses_a_type(attempt, row)
    }
    stretched = {row.id for row, _ in errors if attempt.is_new and (row.id in mistyped or _is_our_idea(attempt, row))}
    on_plain_inputs = {error.where for row, error in errors if row.id not in stretched}
    for row, error in errors:
        is_expected = is_unprepared(error) or (row.id.startswith("rank-") and error.diagnosis != UNKNOWN)
        if row.id in stretched and (is_expected or row.id in mistyped) and error.where not in on_plain_inputs:
            yield Repair(Change.WITHOUT_CASE, row.id, f"the operator isn't prepared for it ({cause(error)})")


def _integers_beyond_the_reference(attempt: Attempt) -> Iterator[Repair]:
    """Only the reference could vouch for another value of an integer option."""
    for row, error in attempt.showing(lambda finding: finding.code is Code.BAD_REFERENCE and bool(attempt.working)):
        chosen = [a for a in attempt.contract.arguments if row.id.startswith(f"{a.name}-") and _has_other_integers(a)]
        if chosen and attempt.is_new:
            yield Repair(Change.WITHOUT_CASE, row.id, f"the reference doesn't take it ({cause(error)})")


def _has_other_integers(argument: Argument) -> bool:
    values = (*getattr(argument, "alternatives", ()), *getattr(argument, "choices", ()))
    return any(type(value[0] if isinstance(value, tuple) and value else value) is int for value in values)


def _guesses_a_type(attempt: Attempt, row: Row) -> bool:
    """A default of None doesn't say whether an axis is an integer or a list of them."""
    unset = {a.name for a in attempt.contract.arguments if isinstance(a, ScalarArgument) and a.value is None}
    return any(name.strip("_") in unset for name in row.settings)


def _is_our_idea(attempt: Attempt, row: Row) -> bool:
    """The user's own reference vouches for the options that it takes, and a known shape for an optional tensor."""
    options = {name.strip("_") for name in row.settings} - {"values"}
    sure = {t.name.strip("_") for t in attempt.contract.tensors if t.name not in attempt.contract.guessed}
    return row.id.startswith("rank-") or (bool(options - sure) and attempt.oracle in ("none", "catalogue"))


def _rejections(attempt: Attempt) -> Iterator[Repair]:
    """Where nothing ran and a shape is a guess, the guess is the likelier fault."""
    return turned_away(attempt) if attempt.working or not attempt.contract.guessed else iter(())


def _next_guess(attempt: Attempt) -> Iterator[Repair]:
    guessed = attempt.contract.guessed
    if guessed and any(finding.code in ERRORS + _OUT_OF_BOUNDS for finding in attempt.outcome.findings):
        number = narrowing_of(attempt.table.repairs).guesses + 2
        yield Repair(Change.READING, number, f"the likelier ones of {listing(guessed)} led to errors")


_RULES: tuple[Callable[[Attempt], Iterator[Repair]], ...] = (
    _positive_values,
    _undefined_cases,
    _unseen_writes,
    _dtypes,
    _stretched,
    _integers_beyond_the_reference,
    _rejections,
    _next_guess,
    too_large,
)
