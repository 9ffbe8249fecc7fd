"""Inputs that are inferred from the operator's source, the reference and the spec."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from testgen import oracles, planning
from testgen.contract import passing_on
from testgen.model.case import REACH, WITNESS
from testgen.model.containers import Container, ContainerKind
from testgen.model.contract import (
    Argument,
    BuiltArgument,
    Certainty,
    Contract,
    Narrowing,
    ScalarArgument,
    SizeArgument,
    Values,
)
from testgen.model.findings import Code, Finding
from testgen.model.operator import Operator
from testgen.model.plan import ModuleSetup, Oracle, Plan
from testgen.model.repair import Repair, narrowing_of
from testgen.model.words import listing
from testgen.mutation.search import search_plan, with_free_floats
from testgen.mutation.values import with_families
from testgen.pipeline.input_code import copy_for_inputs
from testgen.pipeline.inputs import mode_note, module_setup, supported, with_found_cases
from testgen.pipeline.results import Refusal
from testgen.pipeline.subject import Subject
from testgen.pipeline.teaching import RECORDED
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.reference import Reference
from testgen.source.signature import signature_of
from testgen.source.weights import holds_weights
from testgen.spec import spec_text
from testgen.testfile.table import RESERVED_NAMES, tabulated

_FREE_TIES = {"topk", "sort", "argsort", "median", "mode", "kthvalue", "unique"}
_SUMS = {"sum", "mean", "index_add", "index_add_", "embedding_bag", "segment_reduce"}
_ZERO_LOG_ZERO = {"xlogy", "entr", "kl_div", "where"}
_WITH_NAN = {
    *("max", "min", "amax", "amin", "argmax", "argmin", "cummax", "cummin", "maximum", "minimum", "fmax", "fmin"),
    *("isnan", "nan_to_num", "nansum", "nanmean"),
}
_CLASSIFIERS = {"isfinite", "isinf", "isposinf", "isneginf", "isnan"}
_GUARD = re.compile(r"\beps|\de-\d|\.tiny\b|(==|!=|>) 0\b")


class Unanswered(Refusal):
    """The contract has questions that only a spec can answer."""

    def __init__(self, operator: Operator, contract: Contract) -> None:
        self.questions = list(contract.questions.values())
        message = "\n".join([f"can't work out valid inputs for {operator.api_name}:", *self.questions])
        finding = Finding(Code.UNKNOWN_INPUTS, message, where=operator.location)
        super().__init__(finding, spec=spec_text(operator.api_name, contract))


@dataclass(frozen=True)
class InferredInputs:
    subject: Subject
    allowed_dtypes: tuple[str, ...]
    code = None
    gaps = ()

    def contract(self, reference: Reference | None, narrowing: Narrowing) -> Contract:
        contract = self.subject.contract(reference, narrowing)
        if contract.questions:
            raise Unanswered(self.subject.operator, contract)
        is_declared = contract.dtype_certainty is Certainty.DECLARED
        dtypes = supported(contract.dtypes, self.allowed_dtypes, is_declared=is_declared)
        assumptions = list(contract.assumptions)
        if dtypes != contract.dtypes:
            assumptions.append(f"by the `dtypes` setting, only {listing(dtypes)}")
        if kinds.is_module_class(self.subject.entry) and not contract.precedent:
            assumptions.append(mode_note(self.subject.spec))
        return replace(contract, dtypes=dtypes, assumptions=tuple(assumptions))

    def takes(self, repair: Repair) -> bool:
        return True

    def oracle(self, reference: Reference, contract: Contract) -> Oracle:
        reference = passing_on(reference, self.subject.entry, contract.parameters)
        _, present = copy_for_inputs(self.subject, contract)
        return oracles.copy_reference(reference, [*contract.passed, *contract.weights], RESERVED_NAMES, present)

    def module(self, reference: Reference | None, contract: Contract, oracle: Oracle | None) -> ModuleSetup | None:
        entry = self.subject.entry
        if not kinds.is_module_class(entry):
            return None
        # A function or a known answer stands for the module only as it is built.
        if reference:
            has_weights = holds_weights(reference.definition)
        else:
            has_weights = holds_weights(entry) and not contract.explicit_cases
        return module_setup(self.subject, oracle, contract, has_weights=has_weights)

    def plan(
        self,
        reference: Reference | None,
        contract: Contract,
        oracle: Oracle | None,
        repairs: Sequence[Repair],
        earlier: Plan,
    ) -> Plan:
        plan = planning.plan(contract, _judge(reference), narrowing_of(repairs))
        gaps = list(plan.gaps)
        module = self.module(reference, contract, oracle)
        if module and holds_weights(self.subject.entry) and not module.has_weights and not contract.weights:
            gaps.append("the module's weights keep their first values, since the reference has none to match")
        if self.subject.operator.has_backward and not contract.differentiable:
            gaps.append("gradients aren't checked")
        plan = replace(plan, gaps=tuple(gaps), repairs=tuple(repairs))
        # Only for searched cases: the planner has families of its own by some of the searches' names.
        searched = [case.values for case in earlier.cases if case.id.startswith((WITNESS, REACH))]
        plan = with_families(plan, contract, searched)
        return with_found_cases(tabulated(plan, contract, oracle), earlier, contract)

    def search(self, contract: Contract, oracle: Oracle | None) -> tuple[Contract, Plan]:
        contract = with_free_floats(contract)
        return contract, tabulated(search_plan(contract, has_reference=oracle is not None), contract, oracle)

    def described(self, contract: Contract) -> tuple[str, ...]:
        lines = [
            f"{name}: {each.cls.name if each.cls else _kind_of(each)}" for name, each in contract.containers.items()
        ]
        for argument in contract.arguments:
            line = f"{argument.name}: {_described(argument, contract)}"
            lines.append(f"{line}, written" if argument.name in contract.mutates else line)
        return (*lines, *(f"where {constraint.condition}" for constraint in contract.constraints))


def _kind_of(container: Container) -> str:
    return "an object" if container.kind is ContainerKind.ATTRIBUTES else f"a {container.kind} of {len(container.keys)}"


def _described(argument: Argument, contract: Contract) -> str:
    if isinstance(argument, ScalarArgument):
        values = listing(map(repr, (argument.value, *argument.alternatives)), "or")
        return f"{values}, as {argument.form.cls or f'a {argument.form.kind}'}" if argument.form else values
    if isinstance(argument, BuiltArgument):
        return "built"
    if isinstance(argument, SizeArgument):
        return listing(map(str, argument.choices), "or") or str(argument.size)
    batches = {dimension.name: f"*{dimension.name}" for dimension in contract.dimensions if dimension.ranks}
    shape = ", ".join(batches.get(size, size) for size in argument.shape)
    text = f"({shape}) {argument.dtype or listing(contract.dtypes, 'or')}"
    if argument.optional:
        text += ", optional"
    if argument.values is not Values.NORMAL:
        text += f", {argument.values.replace('_', ' ')}"
    if bound := argument.limit or argument.range:
        text += f" {'of' if argument.values is Values.STARTS else 'within'} {bound}"
    return text


def _judge(reference: Reference | None) -> planning.Judge:
    if reference is None:
        return planning.Judge()
    reached = CallGraph(reference.definition.module).reached(reference.definition)
    called = {syntax.code(call.func).rpartition(".")[2] for definition in reached for call in definition.calls}
    epsilons = [name for name in signature_of(reference.definition).names if name.startswith("eps")]
    is_users = reference.kind != "catalogue"
    # A test takes torch's epsilon for the kernel's own only because its values are far from both.
    borrows_epsilon = reference.kind == RECORDED and "normalize" in called
    return planning.Judge(
        exists=True,
        guards_zero=is_users and any(_GUARD.search(syntax.code(definition.node)) for definition in reached),
        allows_empty=is_users and bool(called & _SUMS),
        allows_impossible=is_users and bool(called & _ZERO_LOG_ZERO),
        defines_nan=bool(called & _WITH_NAN) and not called & {"exp", "softmax", "log_softmax", *_FREE_TIES},
        classifies=bool(called) and called <= _CLASSIFIERS,
        orders_ties_freely=bool(called & _FREE_TIES),
        knows_epsilon=(is_users and not borrows_epsilon)
        or (bool(epsilons) and set(epsilons) <= set(reference.binding)),
    )
