"""What the source shows of one operator. Executes nothing."""

from dataclasses import replace

from testgen.model.contract import Narrowing
from testgen.model.findings import Code, FindingError
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.pipeline.problem_inputs import ProblemInputs
from testgen.pipeline.references import describe_reference, without_running
from testgen.pipeline.results import noted, stopped
from testgen.pipeline.setup import prepare
from testgen.pipeline.subject import subject_of
from testgen.project.recipe import Recipe
from testgen.spec import spec_text


def inspect_operator(recipe: Recipe) -> Result:
    result = Result(str(recipe.operator), Status.OK)
    try:
        subject = subject_of(recipe)
        result = replace(subject.described_in(result), considered=subject.considered)
        setup = prepare(subject, recipe)
        reference, gaps = without_running(setup.references)
        result = noted(result, gaps=[*setup.gaps, *gaps])
        oracle = describe_reference(reference)
        if isinstance(setup.inputs, ProblemInputs):
            return replace(result, inputs=("what get_inputs() gives, at smaller sizes",), oracle=oracle)
        contract = subject.contract(reference, Narrowing())
        return replace(
            noted(result, gaps=[*contract.questions.values(), *contract.gaps, *contract.risks]),
            inputs=setup.inputs.described(contract),
            oracle=oracle,
            assumptions=contract.assumptions,
            spec=spec_text(subject.operator.api_name, contract),
            skipped_statements=contract.skipped,
        )
    except Exception as error:
        if isinstance(error, FindingError) and error.finding.code is Code.UNKNOWN_INPUTS and result.api_name:
            return noted(result, gaps=[error.finding.message])  # the entrypoint is known all the same
        return stopped(result, error)
