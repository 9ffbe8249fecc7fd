"""Repairs to a generated test that has been edited since, made to its rows and to nothing else."""

from collections.abc import Sequence
from dataclasses import replace

from testgen.model.contract import Certainty, Constraint, Contract
from testgen.model.header import LEAST_CASES
from testgen.model.repair import Change, Repair, narrowing_of
from testgen.planning.resizing import Resizer
from testgen.repair.editing import Unrepairable
from testgen.repair.table import Row, Table


def narrowed(contract: Contract, repairs: Sequence[Repair]) -> Contract:
    narrowing = narrowing_of(repairs)
    learned = tuple(Constraint(condition, Certainty.DECLARED) for condition in narrowing.conditions)
    dtypes = tuple(dtype for dtype in contract.dtypes if dtype not in narrowing.without_dtypes)
    return replace(contract, constraints=contract.constraints + learned, dtypes=dtypes or contract.dtypes)


def applied(table: Table, contract: Contract, mode: str, repairs: Sequence[Repair]) -> str:
    if any(repair.change is Change.POSITIVE for repair in repairs):
        raise Unrepairable(f"the test needs {repairs[0]}; that takes a change to make_inputs, which may be yours")
    contract = narrowed(contract, [*table.repairs, *repairs])
    changes = {row.id: _changed(row, contract, repairs) for row in table.rows.values() if row.id not in table.stated}
    changes = {name: row for name, row in changes.items() if row != table.rows[name]}
    if table.count - list(changes.values()).count(None) < min(table.count, LEAST_CASES[mode]):
        raise Unrepairable(f"the test would have fewer than {LEAST_CASES[mode]} cases {repairs[0]}")
    return Table(table.with_changes(changes)).with_repairs(repairs)


def _changed(row: Row, contract: Contract, repairs: Sequence[Repair]) -> Row | None:
    narrowing, resizer = narrowing_of(repairs), Resizer(contract)
    if row.id in narrowing.without_cases or row.values in narrowing.without_values:
        return None
    if row.dtype in narrowing.without_dtypes:
        if row.id.endswith(row.dtype) or contract.dtypes[0] == row.dtype:  # it is there for nothing but its dtype
            return None
        row = replace(row, dtype=contract.dtypes[0])
    own = [condition for name, condition in narrowing.resized if name == row.id]
    if own or not all(resizer.meets(row.sizes, condition) for condition in narrowing.conditions):
        row = replace(row, sizes=resizer.nearest(row.sizes, own) or row.sizes)
    return replace(row, sizes=resizer.within(row.sizes, narrowing.largest)) if narrowing.largest else row
