"""What every job starts from: an operator file and one entrypoint of it, analysed."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from testgen import analysis, contract, planning
from testgen.model.contract import Contract, Narrowing
from testgen.model.operator import Considered, Operator
from testgen.model.result import Result
from testgen.model.spec import Spec
from testgen.pipeline.recorded_contract import recorded_contract
from testgen.pipeline.results import Refusal
from testgen.pipeline.teaching import Teaching, teaching_of
from testgen.project.recipe import Recipe
from testgen.recordings.store import read_recording
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition, Project
from testgen.source.reference import Reference
from testgen.spec import read_spec


@dataclass(frozen=True)
class Subject:
    graph: CallGraph
    entry: Definition
    operator: Operator
    spec: Spec
    init_inputs: bool
    candidates: tuple[str, ...]
    considered: tuple[Considered, ...]
    teaching: Teaching | None = None
    gaps: tuple[str, ...] = ()
    _contracts: dict[object, tuple[Contract, Reference | None]] = field(default_factory=dict, init=False)

    @property
    def path(self) -> Path:
        return self.graph.module.path

    @property
    def sources(self) -> contract.Sources:
        return contract.Sources(self.graph, self.entry, self.spec, self.init_inputs, self.operator.device == "npu")

    def contract(self, reference: Reference | None, narrowing: Narrowing) -> Contract:
        """As inferred from the source, and from the recorded calls if there are any."""
        key = id(reference), narrowing
        if key not in self._contracts:  # the reference is kept, so that its id stays its own
            if self.teaching:
                found = recorded_contract(self.sources, self.teaching, reference, narrowing)
            else:
                found = planning.reconciled(contract.infer(self.sources, reference, narrowing), self.spec.constraints)
            self._contracts[key] = found, reference
        return self._contracts[key][0]

    def described_in(self, result: Result) -> Result:
        return replace(
            result,
            api_name=self.operator.api_name,
            api_kind=self.operator.api_kind,
            compute_kind=self.operator.compute_kind,
            kernels=tuple(kernel.name for kernel in self.operator.kernels),
            device_helpers=self.operator.device_helpers,
            candidates=self.candidates,
            recording=str(self.teaching.path) if self.teaching else None,
        )


def analyse(
    path: Path, api: str | None, *, init_inputs: bool, spec: Spec | None = None, recording: Path | None = None
) -> Subject:
    spec = spec or Spec()
    graph = CallGraph(Project().load(path))
    is_built = init_inputs or spec.init_arguments is not None
    resolution = analysis.resolve(graph, api or spec.api, init_inputs=is_built)
    teaching = None
    gaps: list[str] = []
    if recording and not init_inputs:
        # A recorded call also says how to build a module.
        recorded = analysis.resolve(graph, api or spec.api, init_inputs=True)
        calls = read_recording(recording).entrypoints if recorded.candidates or recorded.chosen else {}
        called = [name for name in recorded.candidates if name in calls]
        if len(called) == 1 and not recorded.chosen:  # it settles a tie
            recorded = analysis.resolve(graph, called[0], init_inputs=True)
        if recorded.chosen:
            teaching, gaps = teaching_of(recording, calls, graph, recorded.chosen.definition, spec)
        resolution = recorded if teaching else resolution
    if resolution.chosen is None:
        assert resolution.refusal is not None
        refusal = replace(resolution.refusal, message="\n".join([resolution.refusal.message, *gaps]))
        raise Refusal(refusal, candidates=resolution.candidates, considered=resolution.considered)
    operator = analysis.describe(resolution.chosen, graph)
    entry, candidates, considered = resolution.chosen.definition, resolution.candidates, resolution.considered
    return Subject(graph, entry, operator, spec, init_inputs, candidates, considered, teaching, tuple(gaps))


def subject_of(recipe: Recipe) -> Subject:
    spec = read_spec(recipe.spec_file) if recipe.spec_file else None
    api = recipe.api or recipe.kept_api
    return analyse(recipe.operator, api, init_inputs=recipe.init_inputs, spec=spec, recording=recipe.recording_file)
