"""What a result says of a generated test: its inputs, reference, repairs, coverage and gaps."""

from collections.abc import Iterable
from dataclasses import replace

from testgen.model.header import Header
from testgen.model.repair import gaps_of
from testgen.model.result import Result
from testgen.model.words import listing
from testgen.pipeline.references import describe_reference
from testgen.pipeline.setup import Setup
from testgen.source.reference import Reference
from testgen.testfile.generated import GeneratedTest
from testgen.testfile.loader import StoredTest, load

_NO_REFERENCE = "there is no reference, so nothing says what the values should be: give one with --ref FILE[:NAME]"
# Older tests carry these in their docstrings. A run now finds out.
_SUPERSEDED = ("risk: offsets in ", "the file's own sizes aren't tried")


def with_summary(result: Result, setup: Setup, reference: Reference | None, test: GeneratedTest) -> Result:
    contract, cases = test.contract, test.plan.planned
    sizes = [case.totals for case in cases]
    ranges = [f"{name} {min(s[name] for s in sizes)} to {max(s[name] for s in sizes)}" for name in sizes[0]]
    gaps = [*result.gaps, *test.gaps, *gaps_of(test.plan.repairs), *contract.risks]
    if reference is None:
        gaps.insert(0, _NO_REFERENCE)
    return replace(
        result,
        inputs=setup.inputs.described(contract),
        oracle=describe_reference(reference),
        repairs=tuple(map(str, test.plan.repairs)),
        assumptions=contract.assumptions,
        coverage=(
            "; ".join(filter(None, [listing(contract.dtypes), ", ".join(ranges)])),
            f"values: {listing(dict.fromkeys(case.values for case in cases))}",
        ),
        gaps=tuple(dict.fromkeys(gaps)),
    )


def with_further_gaps(test: GeneratedTest, gaps: Iterable[str]) -> GeneratedTest:
    """Its docstring also gets the risks and the gaps of choosing a reference, for `run` to repeat."""
    further = [gap for gap in dict.fromkeys([*gaps, *test.contract.risks]) if gap not in test.gaps]
    return replace(test, gaps=(*test.gaps, *further)) if further else test


def with_further_gaps_of(test: GeneratedTest, stored: StoredTest) -> GeneratedTest:
    """Those may come from a run, so they don't make two tests differ."""
    return replace(test, gaps=(*test.gaps, *stored.gaps[len(test.gaps) :]))


def with_stored_notes(result: Result, header: Header, text: str) -> Result:
    """What `gen` said of this test when it wrote it."""
    if not header.format:
        return result
    try:
        stored = load(text)
    except (SyntaxError, ValueError, RecursionError):  # running it says so
        return result
    is_unchecked = header.oracle_kind in ("none", "answers") and result.oracle.kind == "none"
    gaps = [*([_NO_REFERENCE] if is_unchecked else []), *stored.gaps, *gaps_of(stored.plan.repairs)]
    gaps = [gap for gap in gaps if not gap.startswith(_SUPERSEDED)]
    return replace(result, assumptions=(*result.assumptions, *stored.assumptions), gaps=(*result.gaps, *gaps))
