"""What every job starts from: an operator file and one entrypoint of it, analysed."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from testgen import analysis, contract, planning
from testgen.model.contract import Contract, Narrowing
from testgen.model.operator import Considered, Operator
from testgen.model.result import Result
from testgen.model.spec import Spec
from testgen.pipeline.results import Refusal
from testgen.project.recipe import Recipe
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
    _contracts: dict[object, tuple[Contract, Reference | None]] = field(default_factory=dict, init=False)

    @property
    def path(self) -> Path:
        return self.graph.module.path

    @property
    def sources(self) -> contract.Sources:
        return contract.Sources(self.graph, self.entry, self.spec, self.init_inputs, self.operator.device == "npu")

    def contract(self, reference: Reference | None, narrowing: Narrowing) -> Contract:
        """As inferred from the source."""
        key = id(reference), narrowing
        if key not in self._contracts:  # the reference is kept, so that its id stays its own
            inferred = contract.infer(self.sources, reference, narrowing)
            self._contracts[key] = planning.reconciled(inferred, self.spec.constraints), reference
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
        )


def analyse(path: Path, api: str | None, *, init_inputs: bool, spec: Spec | None = None) -> Subject:
    spec = spec or Spec()
    graph = CallGraph(Project().load(path))
    resolution = analysis.resolve(graph, api or spec.api, init_inputs=init_inputs or spec.init_arguments is not None)
    if resolution.chosen is None:
        assert resolution.refusal is not None
        raise Refusal(resolution.refusal, candidates=resolution.candidates, considered=resolution.considered)
    operator = analysis.describe(resolution.chosen, graph)
    entry = resolution.chosen.definition
    return Subject(graph, entry, operator, spec, init_inputs, resolution.candidates, resolution.considered)


def subject_of(recipe: Recipe) -> Subject:
    spec = read_spec(recipe.spec_file) if recipe.spec_file else None
    return analyse(recipe.operator, recipe.api or recipe.kept_api, init_inputs=recipe.init_inputs, spec=spec)
