"""What a result says of a generated test: its inputs, reference, repairs, coverage and gaps."""

from dataclasses import replace

from testgen.model.repair import gaps_of
from testgen.model.result import Result
from testgen.model.words import listing
from testgen.pipeline.references import describe_reference
from testgen.pipeline.setup import Setup
from testgen.source.reference import Reference
from testgen.testfile.generated import GeneratedTest

_NO_REFERENCE = "there is no reference, so nothing checks the values: give one with --ref FILE[:NAME]"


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
