"""An operator file, analysed: what every job starts from."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from testgen import analysis, contract
from testgen.api.options import usual_spec_of
from testgen.model.contract import Contract, Narrowing
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.operator import Operator
from testgen.model.result import Result
from testgen.model.run import RunResult
from testgen.model.spec import Spec
from testgen.model.status import Status, worst
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition, Project
from testgen.source.reference import Reference
from testgen.spec import read_spec


@dataclass
class Draft:
    """A result in the making, so that a refusal still reports what was found before it."""

    result: Result
    outcome: RunResult | None = None  # the run that the verdict rests on
    is_independent: bool = True

    def update(self, **changes: object) -> None:
        self.result = replace(self.result, **changes)  # type: ignore[arg-type]

    def stop(self, finding: Finding) -> None:
        self.update(status=worst([finding.code.status, self.result.status]), findings=(finding, *self.result.findings))


@contextmanager
def drafting(operator: Path) -> Iterator[Draft]:
    with stopping(draft := Draft(Result(str(operator), Status.OK))):
        yield draft


@contextmanager
def stopping(draft: Draft) -> Iterator[None]:
    """Whatever is raised becomes the result's first finding."""
    try:
        yield
    except FindingError as error:
        draft.stop(error.finding)
    except RecursionError:
        draft.stop(
            Finding(
                Code.TOO_LARGE,
                "the code is nested too deeply to follow",
                where=Location.as_given(draft.result.operator or ""),
            )
        )
    except Exception as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if is_full or "No usable temporary directory" in str(error):
            draft.stop(Finding(Code.DISK_FULL, f"can't write a scratch file: {error}"))
            return
        frame = traceback.extract_tb(error.__traceback__)[-1]
        draft.stop(Finding(Code.INTERNAL, f"{error!r} at {Path(frame.filename).name}:{frame.lineno}"))


@dataclass(frozen=True)
class Subject:
    graph: CallGraph
    entry: Definition
    operator: Operator
    spec: Spec
    init_inputs: bool
    _contracts: dict[object, tuple[Contract, Reference | None]] = field(default_factory=dict, init=False)

    @classmethod
    def analyse(
        cls, path: Path, api: str | None, draft: Draft, *, init_inputs: bool = False, spec: Spec | None = None
    ) -> "Subject":
        spec = spec or Spec()
        graph = CallGraph(Project().load(path))
        resolution = analysis.resolve(
            graph, api or spec.api, init_inputs=init_inputs or spec.init_arguments is not None
        )
        draft.update(candidates=resolution.candidates, considered=resolution.considered)
        if resolution.chosen is None:
            assert resolution.refusal is not None
            raise FindingError.of(resolution.refusal)
        operator = analysis.describe(resolution.chosen, graph)
        draft.update(
            api_name=operator.api_name,
            api_kind=operator.api_kind,
            compute_kind=operator.compute_kind,
            kernels=tuple(kernel.name for kernel in operator.kernels),
            device_helpers=operator.device_helpers,
        )
        return cls(graph, resolution.chosen.definition, operator, spec, init_inputs)

    @property
    def sources(self) -> contract.Sources:
        return contract.Sources(self.graph, self.entry, self.spec, self.init_inputs, self.operator.device == "npu")

    def contract(self, reference: Reference | None, narrowing: Narrowing) -> Contract:
        key = id(reference), narrowing
        if key not in self._contracts:  # the reference is kept, so that its id stays its own
            self._contracts[key] = contract.infer(self.sources, reference, narrowing), reference
        return self._contracts[key][0]


def spec_for(operator: Path, option: Path | None) -> Spec:
    """The one given, or else the one beside the operator."""
    path = option or usual_spec_of(operator)
    return read_spec(path) if path else Spec()
