"""Where a test's inputs come from. A new source of inputs meets this protocol, and `setup.prepare` chooses it."""

from collections.abc import Sequence
from typing import Protocol

from testgen.model.contract import Contract, Narrowing
from testgen.model.findings import Code, FindingError
from testgen.model.header import SUCCESSOR
from testgen.model.plan import ModuleSetup, Oracle, Plan
from testgen.model.problem import ProblemCode
from testgen.model.repair import Repair
from testgen.model.spec import Spec
from testgen.model.words import listing
from testgen.pipeline.subject import Subject
from testgen.planning.resizing import Resizer
from testgen.source.reference import Reference


class InputSource(Protocol):
    @property
    def code(self) -> ProblemCode | None:
        """What builds the inputs, if the test doesn't draw the contract's arguments."""

    @property
    def gaps(self) -> tuple[str, ...]: ...

    def contract(self, reference: Reference | None, narrowing: Narrowing) -> Contract: ...

    def takes(self, repair: Repair) -> bool:
        """Whether such a repair means anything for these inputs."""

    def oracle(self, reference: Reference, contract: Contract) -> Oracle: ...

    def module(self, reference: Reference | None, contract: Contract, oracle: Oracle | None) -> ModuleSetup | None: ...

    def plan(
        self,
        reference: Reference | None,
        contract: Contract,
        oracle: Oracle | None,
        repairs: Sequence[Repair],
        earlier: Plan,
    ) -> Plan:
        """With the repairs made, and the found cases of the earlier test's plan."""

    def search(self, contract: Contract, oracle: Oracle | None) -> tuple[Contract, Plan]:
        """Many unplanned inputs, among which to look for mutants' witnesses."""

    def described(self, contract: Contract) -> tuple[str, ...]: ...


def with_found_cases(plan: Plan, earlier: Plan, contract: Contract) -> Plan:
    """With the earlier test's cases that once showed a fault, as long as they are valid inputs."""
    found = [case for case in earlier.cases if case.is_found]
    if not found:
        return plan
    resizer = Resizer(contract)
    families = {"normal", *plan.families, *(case.values for case in plan.cases)}
    usual = plan.cases[0].sizes
    return plan.with_cases(
        case
        for case in found
        if list(case.sizes) == [dimension.name for dimension in contract.dimensions]
        and all(type(size) is type(usual[name]) for name, size in case.sizes.items())
        and case.settings.keys() <= set(plan.optional_fields)
        and case.values in families
        and case.dtype in contract.dtypes
        and resizer.is_valid(case.sizes)
    )


def supported(dtypes: tuple[str, ...], allowed: tuple[str, ...], *, is_declared: bool) -> tuple[str, ...]:
    """Those that the `dtypes` setting allows."""
    kept = tuple(dtype for dtype in dtypes if dtype in allowed or not allowed or "float" not in dtype)
    if not kept and is_declared:
        message = f"the operator takes only {listing(dtypes)}, and the `dtypes` setting has {listing(allowed)}"
        raise FindingError(Code.UNKNOWN_INPUTS, message, next="Change the setting for this path.")
    return kept or allowed


def mode_note(spec: Spec) -> str:
    if spec.training:
        return "the module is in train mode"
    return "the module is in eval mode; `training: true` in a spec changes that"


def module_setup(subject: Subject, oracle: Oracle | None, contract: Contract, *, has_weights: bool) -> ModuleSetup:
    entry = subject.entry
    return ModuleSetup(
        init_arguments=contract.init_arguments or "",
        reference=oracle.callee if oracle and oracle.is_module else None,
        has_weights=has_weights,
        training=contract.precedent.training if contract.precedent else subject.spec.training,
        moves=has_weights and contract.dtypes != ("float32",),
        successor=SUCCESSOR if entry.name == "Model" and SUCCESSOR not in entry.module.bindings else None,
    )
