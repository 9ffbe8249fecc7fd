"""Find the sizes and the dtype at which a problem works, by running its reference."""

from dataclasses import replace

from testgen import problems
from testgen.model.case import Case
from testgen.model.findings import Code, FindingError
from testgen.model.problem import Measurement, Sizing
from testgen.model.run import RunRequest
from testgen.model.status import Status
from testgen.pipeline.build import build
from testgen.pipeline.job import Job
from testgen.pipeline.problem_inputs import ProblemInputs
from testgen.pipeline.setup import Setup
from testgen.problems.choice import Choice

_TOO_MUCH = (Code.OUT_OF_MEMORY, Code.TOO_SLOW, Code.BAD_TEST)


def measured(setup: Setup, job: Job) -> Setup:
    """The same setup, unless it is a problem's."""
    inputs = setup.inputs
    if not isinstance(inputs, ProblemInputs):
        return setup
    problem = inputs.problem

    def request(trial: ProblemInputs) -> RunRequest:
        test = build(replace(setup.afresh("differential"), inputs=trial), inputs.reference)
        return job.request(setup.recipe.output, test.header, setup.subject.operator, test.text)

    def measure(sizes: dict[str, int], values: str = "normal", *, runs: bool = True) -> Measurement:
        varying = {size.name: sizes[size.name] for size in problem.sizes if size.varies}
        case = Case("plain", "a trial", "float32", dict(varying), values=values)
        trial = replace(inputs, measured=Choice(sizes, (case,), Measurement()))
        outcome = job.try_out(replace(request(trial), sizing=Sizing(runs)))
        if outcome.findings and outcome.findings[0].code not in _TOO_MUCH:
            raise FindingError.of(outcome.findings[0])
        return outcome.measurement or Measurement(problem=outcome.findings[0].message)

    def is_accepted(trial: ProblemInputs) -> bool:
        outcome = job.try_out(replace(request(trial), case_id="plain", checks=False))
        return all(finding.code is not Code.INPUT_REJECTED for finding in outcome.findings)

    try:
        choice = problems.choose(problem, measure, inputs.conditions, has_reference=inputs.reference is not None)
    except FindingError as error:
        if error.finding.code.status in (Status.REFUSED, Status.ERROR):
            raise
        return setup  # the test's own run will say why
    sized = replace(inputs, measured=choice)
    is_stated = setup.subject.spec.dtypes or setup.recipe.dtypes
    if not is_stated and setup.subject.operator.kernels and choice.measurement.dtype == "float32":
        # KernelBench's harness casts a problem to half precision for kernels that take nothing else.
        casts = (replace(sized, half=half) for half in (None, "float16", "bfloat16"))
        sized = next(filter(is_accepted, casts), sized)
    return replace(setup, inputs=sized)
