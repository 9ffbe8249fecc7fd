"""Repairs, made to a contract and to cases that exist already."""

from collections.abc import Sequence
from dataclasses import replace

from testgen.model.case import Case
from testgen.model.contract import Certainty, Constraint, Contract, Narrowing
from testgen.model.header import LEAST_CASES
from testgen.model.plan import Plan
from testgen.model.repair import Change, Repair, narrowing_of
from testgen.planning.resizing import Resizer
from testgen.testfile.editor import Unrepairable


def narrowed(contract: Contract, repairs: Sequence[Repair]) -> Contract:
    narrowing = narrowing_of(repairs)
    learned = tuple(Constraint(condition, Certainty.DECLARED) for condition in narrowing.conditions)
    dtypes = tuple(dtype for dtype in contract.dtypes if dtype not in narrowing.without_dtypes)
    return replace(contract, constraints=contract.constraints + learned, dtypes=dtypes or contract.dtypes)


def repaired(plan: Plan, contract: Contract, mode: str, repairs: Sequence[Repair]) -> Plan:
    """For cases that can't be planned again. `contract` is narrowed by these repairs and by the plan's own."""
    if any(repair.change is Change.POSITIVE for repair in repairs):
        raise Unrepairable(f"the test needs {repairs[0]}; that takes a change to make_inputs, which may be yours")
    narrowing, resizer = narrowing_of(repairs), Resizer(contract)
    cases = [
        case if case.id in plan.stated else _changed(case, contract.dtypes[0], narrowing, resizer)
        for case in plan.cases
    ]
    result = replace(plan, cases=tuple(filter(None, cases)), repairs=(*plan.repairs, *repairs))
    if result.row_count < min(plan.row_count, LEAST_CASES[mode]):
        raise Unrepairable(f"the test would have fewer than {LEAST_CASES[mode]} cases {repairs[0]}")
    return result


def _changed(case: Case, usual_dtype: str, narrowing: Narrowing, resizer: Resizer) -> Case | None:
    if case.id in narrowing.without_cases or case.values in narrowing.without_values:
        return None
    if case.dtype in narrowing.without_dtypes:
        if case.id.endswith(case.dtype) or case.dtype == usual_dtype:  # it is there for nothing but its dtype
            return None
        case = replace(case, dtype=usual_dtype)
    own = [condition for name, condition in narrowing.resized if name == case.id]
    if own or not all(resizer.meets(case.sizes, condition) for condition in narrowing.conditions):
        case = replace(case, sizes=resizer.nearest(case.sizes, own) or case.sizes)
    if narrowing.largest:
        case = replace(case, sizes=resizer.within(case.sizes, narrowing.largest))
    return case
