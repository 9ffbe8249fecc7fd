"""One comparison as a test makes it, and as a replay makes it again."""

from dataclasses import replace
from typing import Any

from testgen.runtime.accuracy import calibrated, domain, npu_contract
from testgen.runtime.accuracy.compare import Comparison, Standard, compare


def judge(actual: Any, golden: Any, standard: Standard, path: str, *, overlooks_undefined: bool) -> Comparison:
    places = domain.undefined_places(golden, standard, path) if overlooks_undefined else {}
    actual = domain.overlooking(actual, golden, places, path) if places else actual
    return replace(compare(actual, golden, standard, path), overlooked=bool(places))


def tolerances() -> dict[str, str]:
    """Every constant that a bound is made from, to the bit."""
    return {name: float(value).hex() for name, value in (calibrated.constants() | npu_contract.constants()).items()}
