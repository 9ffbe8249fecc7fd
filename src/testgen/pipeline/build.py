"""From a setup and a reference to a test."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.model.contract import Contract
from testgen.model.expressions import names_in
from testgen.model.findings import FindingError
from testgen.model.header import FORMAT, Header
from testgen.model.plan import Oracle, Plan
from testgen.model.production import SizeRules
from testgen.model.repair import Repair, narrowing_of
from testgen.pipeline.input_code import copy_for_inputs
from testgen.pipeline.setup import Setup
from testgen.project.staleness import noted_files
from testgen.repair.narrowing import narrowed
from testgen.source.reference import Reference
from testgen.testfile.generated import GeneratedTest


def build(setup: Setup, reference: Reference | None, repairs: Sequence[Repair] = ()) -> GeneratedTest:
    inputs = setup.inputs
    contract = inputs.contract(reference, narrowing_of(repairs))
    dimensions = {dimension.name for dimension in contract.dimensions}
    repairs = [each for each in repairs if inputs.takes(each) and names_in(each.condition or "0") <= dimensions]
    contract = narrowed(contract, repairs)
    oracle = inputs.oracle(reference, contract) if reference else None
    plan = inputs.plan(reference, contract, oracle, repairs, setup.earlier)
    return GeneratedTest(
        header=_header(setup, contract, plan, oracle, reference.files if reference else ()),
        device=setup.recipe.device or setup.subject.operator.device,
        contract=contract,
        plan=plan,
        oracle=oracle,
        module=inputs.module(reference, contract, oracle),
        problem=inputs.code,
        input_code=copy_for_inputs(setup.subject, contract)[0],
        gaps=(*setup.gaps, *inputs.gaps, *contract.gaps, *plan.gaps),
    )


def build_keeping(setup: Setup, reference: Reference | None, repairs: Sequence[Repair]) -> GeneratedTest:
    """Without the repairs, if the operator has changed so much that no sizes meet them."""
    try:
        return build(setup, reference, repairs)
    except FindingError:
        if not repairs:
            raise
    return build(setup, reference)


def with_other_cases(
    setup: Setup, reference: Reference | None, test: GeneratedTest, contract: Contract, plan: Plan
) -> GeneratedTest:
    """A differential test with the same inputs and reference, which imports nothing of a runner's."""
    return replace(
        test,
        header=replace(test.header, mode="differential"),
        contract=contract,
        plan=plan,
        module=setup.inputs.module(reference, contract, test.oracle),
    )


def _header(setup: Setup, contract: Contract, plan: Plan, oracle: Oracle | None, files: Sequence[Path]) -> Header:
    operator, recipe = setup.subject.operator, setup.recipe
    origin = "none"
    if oracle:
        origin = f"{oracle.kind} {oracle.name}"
    elif any(case.expected is not None for case in plan.cases):
        origin = "answers from the spec"
    return Header(
        mode=recipe.mode,
        compute_kind=operator.compute_kind,
        api_name=operator.api_name,
        api_kind=operator.api_kind,
        kernels=tuple(kernel.name for kernel in operator.kernels),
        oracle=origin,
        mutates=contract.in_place[1] if contract.in_place else contract.mutates,
        mutates_if=contract.in_place[0] if contract.in_place else None,
        uncompared=contract.uncompared,
        operator=recipe.operator_label or Path(os.path.relpath(setup.subject.path, recipe.output.parent)).as_posix(),
        format=FORMAT,
        options=recipe.remembered,
        entrypoints=recipe.entrypoints,
        sources=recipe.sources,
        promises=contract.promises,
        habits=contract.precedent.habits if contract.precedent else None,
        sizes=_size_rules(setup, contract, plan),
        oracle_files=noted_files(files, recipe.output),
    )


def _size_rules(setup: Setup, contract: Contract, plan: Plan) -> SizeRules:
    learned = {repair.condition for repair in plan.repairs}  # the test has these among its repairs
    trivial = {f"{dimension.name} >= 1" for dimension in contract.dimensions}
    needs = {
        case.id: tuple(need for need in dict.fromkeys(contract.needs(case) or ()) if need not in trivial)
        for case in plan.cases
        if case.options
    }
    return SizeRules(
        where=tuple(dict.fromkeys(each.condition for each in contract.constraints if each.condition not in learned)),
        needs={name: conditions for name, conditions in needs.items() if conditions},
        constants=setup.inputs.code.sizes if setup.inputs.code else {},
        real=contract.real,
    )
