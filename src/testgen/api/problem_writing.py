"""Tests for modules that come with `get_inputs()`, as KernelBench's do."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from testgen import problems, render
from testgen.api import files
from testgen.api.execution import Job
from testgen.api.mending import gaps_of
from testgen.api.references import workable_contract
from testgen.api.subject import Subject
from testgen.api.writing import Writer, WrittenTest
from testgen.model.contract import Certainty, Contract, Dimension, TensorArgument
from testgen.model.findings import Code, FindingError
from testgen.model.header import sealed
from testgen.model.location import Location
from testgen.model.plan import Case, ModuleSetup, Oracle, Plan
from testgen.model.problem import Measurement, Sizing
from testgen.model.repair import Change, Repair
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.problems.choosing import Choice
from testgen.repair.applying import applied
from testgen.repair.editing import Unrepairable
from testgen.repair.table import Table
from testgen.source import kinds
from testgen.source.modules import Module
from testgen.source.reference import Reference
from testgen.source.signature import signature_of
from testgen.source.weights import holds_weights

_UNCHECKED = "nothing has checked that the module takes these sizes: generate without --no-validate"


def problem_file(subject: Subject, references: Sequence[Reference]) -> Module | None:
    """The file whose `get_inputs()` to go by, unless reading the kernels gives a stronger test."""
    reference = next((each for each in references if each.kind != "catalogue"), None)
    is_module = kinds.is_module_class(subject.entry) and (not reference or kinds.is_module_class(reference.definition))
    if not is_module or subject.spec.arguments or subject.spec.cases or subject.spec.init_arguments is not None:
        return None
    module = reference.definition.module if reference else subject.graph.module
    if "get_inputs" not in module.bindings:
        return None
    is_bare = not holds_weights(subject.entry) and not kinds.required_constructor_arguments(subject.entry)
    inferred = (
        workable_contract(subject, next(iter(references), None)) if is_bare and subject.operator.kernels else None
    )
    return None if inferred and not inferred.guessed and inferred.init_arguments is None else module


@dataclass(frozen=True, kw_only=True)
class ProblemWriter(Writer):
    problem: problems.Problem
    choice: Choice
    half: str | None = None  # the dtype that its kernels take, where they turn down that of `get_inputs()`

    @classmethod
    def of(cls, writer: Writer, module: Module, reference: Reference | None, job: Job | None) -> "ProblemWriter":
        """With a job, the sizes are found by running the reference."""
        subject = writer.subject
        tested = subject.entry.module.tree.code, subject.entry.name
        name = reference.definition.name if reference else None
        problem = problems.Problem(module.tree.code, init=subject.init_inputs, reference=name, operator=tested)
        if kinds.required_constructor_arguments(subject.entry) and not problem.has_init:
            message = (
                f"{subject.entry.name} needs constructor arguments, and {module.path.name} has no get_init_inputs()"
            )
            raise FindingError(Code.CONSTRUCTOR_ARGUMENTS, message, where=subject.entry.location)
        problem.check_names(render.RESERVED_NAMES | {"rand", "id", "why", "values"}, Location.as_given(module.path))
        fields = {name: getattr(writer, name) for name in Writer.__dataclass_fields__}
        unchecked = cls(**fields, problem=problem, choice=problems.guess(problem))
        if job is None:
            return replace(unchecked, known_gaps=(*writer.known_gaps, _UNCHECKED))
        try:
            choice = problems.choose(problem, unchecked._measurer(reference, job), has_reference=reference is not None)
        except FindingError as error:
            if error.finding.code.status in (Status.REFUSED, Status.ERROR):
                raise
            return replace(unchecked, known_gaps=(*writer.known_gaps, _UNCHECKED))  # the test's own run will say why
        return replace(unchecked, choice=choice)._in_accepted_dtype(reference, job)

    def _in_accepted_dtype(self, reference: Reference | None, job: Job) -> "ProblemWriter":
        """KernelBench's harness casts a problem to half precision for kernels that take nothing else."""
        is_stated = self.subject.spec.dtypes or self.options.dtypes
        if is_stated or not self.subject.operator.kernels or self.choice.measurement.dtype != "float32":
            return self
        for half in None, "float16", "bfloat16":
            options = replace(self.options, mode="differential")
            test = replace(self, half=half, previous="", options=options).write(reference)
            files.write_scratch(path := job.folder / "test" / self.output.name, test.text)
            request = replace(job.request(path, test.header, self.subject.operator), case_id="plain", checks=False)
            if all(finding.code is not Code.INPUT_REJECTED for finding in job.try_out(request).findings):
                return replace(self, half=half)
        return self

    def _measurer(self, reference: Reference | None, job: Job) -> problems.Measure:
        def measure(sizes: dict[str, int], values: str = "normal", *, runs: bool = True) -> Measurement:
            varying = {size.name: sizes[size.name] for size in self.problem.sizes if size.varies}
            case = Case("plain", "a trial", "float32", dict(varying), values=values)
            options = replace(self.options, mode="differential")  # which imports nothing of a runner's
            trial = replace(self, previous="", options=options, choice=Choice(sizes, (case,), Measurement()))
            test = trial.write(reference)
            files.write_scratch(path := job.folder / "test" / self.output.name, test.text)
            request = replace(job.request(path, test.header, self.subject.operator), sizing=Sizing(runs))
            outcome = job.try_out(request)
            for finding in outcome.findings[:1]:
                if finding.code not in (Code.OUT_OF_MEMORY, Code.TOO_SLOW, Code.BAD_TEST):
                    raise FindingError.of(finding)
            return outcome.measurement or Measurement(problem=outcome.findings[0].message)

        return measure

    def write(self, reference: Reference | None, repairs: Sequence[Repair] = ()) -> WrittenTest:
        subject, choice, code = self.subject, self.choice, self.problem.code(self.choice.sizes)
        dtypes = self.supported(subject.spec.dtypes or (self.half or choice.measurement.dtype,), Certainty.INFERRED)
        cases = [replace(case, dtype=dtypes[0]) for case in choice.cases]
        model = next((case for case in cases if case.id == "ragged"), cases[0])
        cases += [
            replace(model, id=f"{model.id}-{d}", reason=f"the {model.id} case in {d}", dtype=d) for d in dtypes[1:]
        ]
        plan, dimensions = Plan(tuple(cases)), tuple(cases[0].sizes)
        names = signature_of(subject.entry).names
        changed = [
            f"{s.name} {s.value} to {choice.sizes[s.name]}"
            for s in self.problem.sizes
            if s.value != choice.sizes[s.name]
        ]
        contract = Contract(
            arguments=(TensorArgument("inputs", dimensions),),
            positional=1,
            dimensions=tuple(map(Dimension, dimensions)),
            constraints=(),
            tilings=(),
            branches=(),
            dtypes=dtypes,
            dtype_certainty=Certainty.DECLARED,
            writes=tuple(names),  # what it may write has been measured, and isn't to be learned
            mutates=tuple(names[index] for index in choice.measurement.changed if index < len(names)),
            assumptions=(
                f"inputs come from get_inputs(), with {listing(changed) or 'its own sizes'}",
                *[f"the operator rejects float32, so inputs and weights are cast to {self.half}"] * bool(self.half),
                self.mode_note,
            ),
        )
        oracle = None
        if reference is not None:
            file, name = reference.definition.module.path.name, reference.definition.name
            oracle = Oracle(reference.kind, reference.label, file, (), "", name, (), is_module=True)
        header, has_weights = self.header(oracle, contract.mutates), choice.measurement.parameters > 0
        setup = replace(
            self.module_setup(contract, reference, oracle) or ModuleSetup(),
            init_arguments="*get_init_inputs()" * code.has_init,
            shared=code.shared,
            keeps_state=self.problem.keeps_state,
            has_weights=has_weights,
            moves=has_weights and dtypes != ("float32",),
        )
        gaps = (*self.known_gaps, *["the file's own sizes aren't tried"] * bool(changed))
        device, notes = self.options.device or subject.operator.device, (contract.assumptions, gaps)
        text = render.render_problem(header, device, code, setup, plan, oracle, notes, choice.measurement.dtype)
        usable = [r for r in self.applicable(repairs, contract) if r.change not in (Change.POSITIVE, Change.READING)]
        text = self.with_kept_rows(text, contract)
        with suppress(Unrepairable):
            repaired = sealed(applied(Table(text), contract, header.mode, usable)) if usable else text
            return WrittenTest(reference, contract, plan, header, repaired, (*gaps, *gaps_of(usable)), tuple(usable))
        raise FindingError(Code.UNKNOWN_INPUTS, "too few cases are left once those that it rejects are gone")
