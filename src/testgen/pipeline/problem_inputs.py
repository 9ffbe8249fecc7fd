"""Inputs that come from a file's own `get_inputs()`, as those of KernelBench's problems do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from testgen import problems
from testgen.contract import stated_sizes, with_promises
from testgen.model.case import Case
from testgen.model.contract import Contract, Narrowing
from testgen.model.expressions import names_in
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.plan import ModuleSetup, Oracle, Plan
from testgen.model.problem import ProblemCode
from testgen.model.production import RealSize, SizeSource
from testgen.model.repair import Change, Repair
from testgen.model.solver import solve
from testgen.model.words import listing
from testgen.mutation.search import cases_around
from testgen.pipeline.inputs import mode_note, module_setup, supported, with_found_cases
from testgen.pipeline.references import workable_contract
from testgen.pipeline.subject import Subject
from testgen.planning.resizing import Resizer, sizes_only
from testgen.problems.choice import Choice, holding
from testgen.project.recipe import Recipe
from testgen.repair.narrowing import repaired
from testgen.source import kinds
from testgen.source.modules import Module
from testgen.source.reference import Reference
from testgen.source.signature import signature_of
from testgen.source.weights import holds_weights
from testgen.testfile.editor import Unrepairable
from testgen.testfile.table import RESERVED_NAMES, tabulated_for_problem

_UNCHECKED = "nothing has checked that the module takes these sizes: generate without --no-validate"


def problem_file(subject: Subject, references: Sequence[Reference]) -> Module | None:
    """The file whose `get_inputs()` to go by, unless reading the kernels gives a stronger test."""
    reference = next((each for each in references if not each.is_tried), None)
    is_module = kinds.is_module_class(subject.entry) and (not reference or kinds.is_module_class(reference.definition))
    spec = subject.spec
    if not is_module or spec.arguments or spec.builder or spec.cases or spec.init_arguments is not None:
        return None
    module = reference.definition.module if reference else subject.graph.module
    if "get_inputs" not in module.bindings:
        return None
    is_bare = not holds_weights(subject.entry) and not kinds.required_constructor_arguments(subject.entry)
    if is_bare and subject.operator.kernels:
        inferred = workable_contract(subject, next(iter(references), None))
        if inferred and not inferred.guessed and inferred.init_arguments is None:
            return None
    return module


def problem_inputs(subject: Subject, recipe: Recipe, file: Module, reference: Reference | None) -> "ProblemInputs":
    return ProblemInputs(subject, recipe, cache(partial(_read, subject, file, reference)), reference)


def _read(subject: Subject, file: Module, reference: Reference | None) -> problems.Problem:
    entry = subject.entry
    problem = problems.Problem(
        file.tree.code,
        init=subject.init_inputs,
        reference=reference.definition.name if reference else None,
        operator=(entry.module.tree.code, entry.name),
    )
    if kinds.required_constructor_arguments(entry) and not problem.has_init:
        message = f"{entry.name} needs constructor arguments, and {file.path.name} has no get_init_inputs()"
        raise FindingError(Code.CONSTRUCTOR_ARGUMENTS, message, where=entry.location)
    problem.check_names(RESERVED_NAMES | {"rand", "id", "why", "values"}, Location.of(file.path))
    return problem


@dataclass(frozen=True)
class ProblemInputs:
    subject: Subject
    recipe: Recipe
    read: Callable[[], problems.Problem]  # cached; not at once, since it may refuse a file that can be inspected
    reference: Reference | None
    measured: Choice | None = None  # the sizes and cases that runs have shown to work
    half: str | None = None  # the dtype that its kernels take, where they turn down that of `get_inputs()`

    @property
    def problem(self) -> problems.Problem:
        return self.read()

    @cached_property
    def conditions(self) -> list[str]:
        """The spec's `dims` and `where`, which go by the file's own names for its sizes."""
        own = {size.name: size.value for size in self.problem.sizes}
        for constraint in self.subject.spec.constraints:
            if unknown := sorted(names_in(constraint.condition) - own.keys()):
                message = f"the file has no size {unknown[0]} that can be changed; it has {listing(own) or 'none'}"
                raise FindingError(Code.BAD_SPEC, message, where=constraint.location)
        conditions = [constraint.condition for constraint in self.subject.spec.constraints]
        if solve(own, conditions) is None:
            where = self.subject.spec.constraints[0].location
            raise FindingError(Code.BAD_SPEC, f"found no sizes with {listing(conditions)}", where=where)
        return conditions

    @cached_property
    def choice(self) -> Choice:
        return self.measured or problems.guess(self.problem, self.conditions)

    @cached_property
    def code(self) -> ProblemCode:
        return replace(self.problem.code(self.choice.sizes), drawn_dtype=self.choice.measurement.dtype)

    @property
    def gaps(self) -> tuple[str, ...]:
        return () if self.measured else (_UNCHECKED,)

    @property
    def _resized(self) -> list[str]:
        sizes = self.choice.sizes
        changed = [size for size in self.problem.sizes if size.value != sizes[size.name]]
        return [f"{size.name} {size.value} to {sizes[size.name]}" for size in changed]

    def contract(self, reference: Reference | None, narrowing: Narrowing) -> Contract:
        measurement = self.choice.measurement
        wanted = self.subject.spec.dtypes or (self.half or measurement.dtype,)
        dtypes = supported(wanted, self.recipe.dtypes, is_declared=False)
        assumptions = [f"inputs come from get_inputs(), with {listing(self._resized) or 'its own sizes'}"]
        if self.half:
            assumptions.append(f"the operator rejects float32, so inputs and weights are cast to {self.half}")
        names = signature_of(self.subject.entry).names
        spec, varying = self.subject.spec, list(self.choice.cases[0].sizes)
        own = {size.name: size.value for size in self.problem.sizes}
        own = holding(own, self.conditions)
        contract = replace(
            sizes_only(varying, dtypes),
            constraints=tuple(each for each in spec.constraints if names_in(each.condition) <= set(varying)),
            real=(*stated_sizes(spec, list(own)), *([RealSize(own, SizeSource.GET_INPUTS)] if own else [])),
            writes=tuple(names),  # what it may write has been measured, and isn't to be learned
            mutates=tuple(names[index] for index in measurement.changed if index < len(names)),
            init_arguments="*get_init_inputs()" if self.code.has_init else None,
            assumptions=(*assumptions, mode_note(self.subject.spec)),
        )
        return with_promises(contract, self.subject.spec, names)

    def takes(self, repair: Repair) -> bool:
        return repair.change not in (Change.POSITIVE, Change.READING, Change.TAKES, Change.BOUNDED)

    def oracle(self, reference: Reference, contract: Contract) -> Oracle:
        """Its source is among the problem's code."""
        definition = reference.definition
        return Oracle(
            reference.kind, reference.label, definition.module.path.name, (), "", definition.name, (), is_module=True
        )

    def module(self, reference: Reference | None, contract: Contract, oracle: Oracle | None) -> ModuleSetup:
        setup = module_setup(self.subject, oracle, contract, has_weights=self.choice.measurement.parameters > 0)
        return replace(setup, shared=self.code.shared, keeps_state=self.problem.keeps_state)

    def plan(
        self,
        reference: Reference | None,
        contract: Contract,
        oracle: Oracle | None,
        repairs: Sequence[Repair],
        earlier: Plan,
    ) -> Plan:
        whole = self.contract(reference, Narrowing())  # these cases can't be planned again, only repaired
        plan = with_found_cases(self._in_every_dtype(self.choice.cases, whole), earlier, whole)
        try:
            return repaired(plan, contract, self.recipe.mode, repairs) if repairs else plan
        except Unrepairable:
            message = "too few cases are left once those that it rejects are gone"
            raise FindingError(Code.UNKNOWN_INPUTS, message) from None

    def search(self, contract: Contract, oracle: Oracle | None) -> tuple[Contract, Plan]:
        return contract, self._in_every_dtype(
            [case for case in cases_around(self.choice.cases) if Resizer(contract).is_valid(case.sizes)], contract
        )

    def _in_every_dtype(self, cases: Sequence[Case], contract: Contract) -> Plan:
        first, *others = contract.dtypes
        cases = [replace(case, dtype=first) for case in cases]
        model = next((case for case in cases if case.id == "ragged"), cases[0])
        for dtype in others:
            cases.append(
                replace(model, id=f"{model.id}-{dtype}", reason=f"the {model.id} case in {dtype}", dtype=dtype)
            )
        return tabulated_for_problem(Plan(tuple(cases)), draws_uniformly=self.code.draws_uniformly)

    def described(self, contract: Contract) -> tuple[str, ...]:
        sizes = ", ".join(dimension.name for dimension in contract.dimensions)
        return (f"inputs: ({sizes}) {listing(contract.dtypes, 'or')}",)
