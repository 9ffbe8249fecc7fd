"""From an analysed operator to the text of its test."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from testgen import oracles, planning, render
from testgen.api import mending
from testgen.api.options import GenerateOptions
from testgen.api.subject import Subject
from testgen.model.contract import Certainty, Contract
from testgen.model.expressions import names_in
from testgen.model.findings import Code, FindingError
from testgen.model.header import FORMAT, Header, parse_header, sealed
from testgen.model.plan import ModuleSetup, Oracle, Plan
from testgen.model.repair import Repair, narrowing_of
from testgen.model.words import listing
from testgen.mutation.values import with_families
from testgen.planning.resizing import Resizer
from testgen.repair.applying import narrowed
from testgen.repair.table import KEPT, Row, Table
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.reference import Reference
from testgen.source.signature import signature_of
from testgen.source.weights import holds_weights

_FREE_TIES = {"topk", "sort", "argsort", "median", "mode", "kthvalue", "unique"}
_SUMS = {"sum", "mean", "index_add", "index_add_", "embedding_bag", "segment_reduce"}
_ZERO_LOG_ZERO = {"xlogy", "entr", "kl_div", "where"}
_GUARD = re.compile(r"\beps|\de-\d|\.tiny\b|(==|!=|>) 0\b")


@dataclass(frozen=True)
class WrittenTest:
    reference: Reference | None
    contract: Contract
    plan: Plan
    header: Header
    text: str
    gaps: tuple[str, ...]
    repairs: tuple[Repair, ...]


class Unanswered(Exception):
    """The contract has questions that only a spec can answer."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract


@dataclass(frozen=True)
class Writer:
    subject: Subject
    options: GenerateOptions
    output: Path
    known_gaps: tuple[str, ...]
    previous: str = ""  # the test that this one replaces
    operator_label: str | None = None  # for the header, if not the path from the test

    @property
    def operator_path(self) -> Path:
        return self.subject.graph.module.path

    @cached_property
    def _earlier(self) -> tuple[Header | None, Table]:
        """The previous test, if it is one of ours, and of the same entrypoint."""
        with suppress(FindingError, SyntaxError, ValueError, RecursionError):
            header = parse_header(self.previous, "")
            if header.format and header.api_name == self.subject.operator.api_name:
                return header, Table(self.previous)
        return None, Table("")

    @property
    def recorded_repairs(self) -> tuple[Repair, ...]:
        return self._earlier[1].repairs

    def recorded_reference(self, references: Sequence[Reference]) -> Reference | None:
        """The one of these that the previous test has."""
        header = self._earlier[0]
        return next((each for each in references if header and header.oracle == f"{each.kind} {each.label}"), None)

    def fingerprint(self, reference: Reference | None) -> str:
        spec = Path(self.subject.spec.path).read_text("utf-8", "replace") if self.subject.spec.path else ""
        source = f"{reference.label} {syntax.code(reference.definition.node)}" if reference else ""
        return mending.fingerprint(self.operator_path, spec, source)

    def write_keeping(self, reference: Reference | None, repairs: Sequence[Repair]) -> WrittenTest:
        """Without the repairs, if the operator has changed so much that no sizes meet them."""
        with suppress(*((FindingError, Unanswered) if repairs else ())):
            return self.write(reference, repairs)
        return self.write(reference)

    def write(self, reference: Reference | None, repairs: Sequence[Repair] = ()) -> WrittenTest:
        operator = self.subject.operator
        contract = self.subject.contract(reference, narrowing_of(repairs))
        if contract.questions:
            raise Unanswered(contract)
        repairs = self.applicable(repairs, contract)
        if (dtypes := self.supported(contract.dtypes, contract.dtype_certainty)) != contract.dtypes:
            note = f"by the `dtypes` setting, only {listing(dtypes)}"
            contract = replace(contract, dtypes=dtypes, assumptions=(*contract.assumptions, note))
        contract, narrowing = narrowed(contract, repairs), narrowing_of(repairs)
        plan = planning.plan(contract, _judge(reference), narrowing)
        plan = with_families(plan, contract, [row.values for row in self._earlier[1].rows.values()])
        passed = [argument.name for argument in contract.arguments]
        oracle = oracles.copy_reference(reference, passed, render.RESERVED_NAMES) if reference else None
        has_answers = any(case.expected is not None for case in plan.cases)
        header = self.header(oracle, contract.mutates, "answers from the spec" if has_answers else "none")
        module, notes = self.module_setup(contract, reference, oracle), []
        if module:
            contract = replace(contract, assumptions=(*contract.assumptions, self.mode_note))
            if holds_weights(self.subject.entry) and not module.has_weights:
                notes.append("the module's weights keep their first values, since the reference has none to match")
        notes += ["gradients aren't checked"] * (operator.has_backward and not contract.differentiable)
        gaps = (*self.known_gaps, *contract.gaps, *plan.gaps, *notes)
        text = render.render(header, self.options.device or operator.device, contract, plan, oracle, module, gaps)
        text = self.with_kept_rows(text, contract)
        text = sealed(Table(text).with_repairs(repairs)) if repairs else text
        return WrittenTest(reference, contract, plan, header, text, (*gaps, *mending.gaps_of(repairs)), tuple(repairs))

    def supported(self, dtypes: tuple[str, ...], certainty: Certainty) -> tuple[str, ...]:
        allowed = self.options.dtypes
        kept = tuple(dtype for dtype in dtypes if dtype in allowed or not allowed or "float" not in dtype)
        if not kept and certainty is Certainty.DECLARED:
            message = f"the operator takes only {listing(dtypes)}, and the `dtypes` setting has {listing(allowed)}"
            raise FindingError(Code.UNKNOWN_INPUTS, message, next="Change the setting for this path.")
        return kept or allowed

    def applicable(self, repairs: Sequence[Repair], contract: Contract) -> list[Repair]:
        dimensions = {dimension.name for dimension in contract.dimensions}
        return [repair for repair in repairs if names_in(repair.condition or "0") <= dimensions]

    def header(self, oracle: Oracle | None, mutates: tuple[str, ...], otherwise: str = "none") -> Header:
        operator = self.subject.operator
        return Header(
            mode=self.options.mode,
            compute_kind=operator.compute_kind,
            api_name=operator.api_name,
            api_kind=operator.api_kind,
            kernels=tuple(kernel.name for kernel in operator.kernels),
            oracle=f"{oracle.kind} {oracle.name}" if oracle else otherwise,
            mutates=mutates,
            operator=self.operator_label or Path(os.path.relpath(self.operator_path, self.output.parent)).as_posix(),
            format=FORMAT,
            options=self.options.remembered,
            sources=self.options.sources,
        )

    @property
    def mode_note(self) -> str:
        if self.subject.spec.training:
            return "the module is in train mode"
        return "the module is in eval mode; `training: true` in a spec changes that"

    def module_setup(
        self, contract: Contract, reference: Reference | None, oracle: Oracle | None
    ) -> ModuleSetup | None:
        entry = self.subject.entry
        if not kinds.is_module_class(entry):
            return None
        twin = oracle.callee if oracle and oracle.is_module else None
        # A function or a known answer stands for the module only as it is built.
        is_free = holds_weights(reference.definition) if reference else not contract.explicit_cases
        has_weights = is_free and (holds_weights(entry) or bool(reference))
        return ModuleSetup(
            init_arguments=contract.init_arguments or "",
            reference=twin,
            has_weights=has_weights,
            training=self.subject.spec.training,
            moves=has_weights and contract.dtypes != ("float32",),
            successor="ModelNew" if entry.name == "Model" and "ModelNew" not in entry.module.bindings else None,
        )

    def with_kept_rows(self, text: str, contract: Contract) -> str:
        if not any(name.startswith(KEPT) for name in self._earlier[1].rows):
            return text
        return sealed((table := Table(text)).with_rows(self._kept_rows(table, contract)))

    def _kept_rows(self, table: Table, contract: Contract) -> list[Row]:
        """Cases that once showed a fault, as long as they are valid inputs."""
        return [
            row
            for row in self._earlier[1].rows.values()
            if row.id.startswith(KEPT)
            and row.id not in table.rows
            and list(row.sizes) == table.dimensions
            and all(type(size) is type(next(iter(table.rows.values())).sizes[name]) for name, size in row.sizes.items())
            and row.settings.keys() <= table.defaults.keys()
            and row.values in ("normal", *table.families, *(other.values for other in table.rows.values()))
            and row.dtype in contract.dtypes
            and Resizer(contract).is_valid(row.sizes)
        ]


def _judge(reference: Reference | None) -> planning.Judge:
    if reference is None:
        return planning.Judge()
    reached = CallGraph(reference.definition.module).reached(reference.definition)
    called = {syntax.code(call.func).rpartition(".")[2] for definition in reached for call in definition.calls}
    epsilons = [name for name in signature_of(reference.definition).names if name.startswith("eps")]
    is_users = reference.kind != "catalogue"
    return planning.Judge(
        exists=True,
        guards_zero=is_users and any(_GUARD.search(syntax.code(definition.node)) for definition in reached),
        allows_empty=is_users and bool(called & _SUMS),
        allows_impossible=is_users and bool(called & _ZERO_LOG_ZERO),
        orders_ties_freely=bool(called & _FREE_TIES),
        knows_epsilon=is_users or (bool(epsilons) and set(epsilons) <= set(reference.binding)),
    )
