"""`testgen inspect`: what the source shows."""

from pathlib import Path

from testgen.api.problem_writing import problem_file
from testgen.api.references import describe_reference, find_references, without_running
from testgen.api.subject import Subject, drafting, spec_for
from testgen.model.contract import Contract, Narrowing, ScalarArgument, SizeArgument, Values
from testgen.model.findings import Code, FindingError
from testgen.model.result import Result
from testgen.model.words import listing
from testgen.spec import spec_text


def inspect(
    path: Path, api: str | None = None, *, init_inputs: bool = False, spec: Path | None = None, ref: str | None = None
) -> Result:
    with drafting(path) as draft:
        subject = Subject.analyse(path, api, draft, init_inputs=init_inputs, spec=spec_for(path, spec))
        try:
            references = find_references(subject, ref, draft)
            if problem_file(subject, references):
                own = next((reference for reference in references if reference.kind != "catalogue"), None)
                draft.update(inputs=("what get_inputs() gives, at smaller sizes",), oracle=describe_reference(own))
                return draft.result
            reference = without_running(references, draft)
            contract = subject.contract(reference, Narrowing())
        except FindingError as error:
            if error.finding.code is not Code.UNKNOWN_INPUTS:
                raise
            draft.update(gaps=(*draft.result.gaps, error.finding.message))  # the entrypoint is known all the same
        else:
            draft.update(
                inputs=describe_inputs(contract),
                oracle=describe_reference(reference),
                assumptions=contract.assumptions,
                gaps=(*draft.result.gaps, *contract.questions.values(), *contract.gaps, *contract.risks),
                spec=spec_text(subject.operator.api_name, contract),
            )
    return draft.result


def describe_inputs(contract: Contract) -> tuple[str, ...]:
    batches = {dimension.name: f"*{dimension.name}" for dimension in contract.dimensions if dimension.ranks}
    lines = []
    for argument in contract.arguments:
        if isinstance(argument, ScalarArgument):
            text = listing(map(repr, (argument.value, *argument.alternatives)), "or")
        elif isinstance(argument, SizeArgument):
            text = listing(map(str, argument.choices), "or") or str(argument.size)
        else:
            text = f"({', '.join(batches.get(size, size) for size in argument.shape)})"
            text += f" {argument.dtype or listing(contract.dtypes, 'or')}" + ", optional" * argument.optional
            text += f", {argument.values.replace('_', ' ')}" * (argument.values is not Values.NORMAL)
            if bound := argument.limit or argument.range:
                text += f" {'of' if argument.values is Values.STARTS else 'within'} {bound}"
        lines.append(f"{argument.name}: {text}" + ", written" * (argument.name in contract.mutates))
    return (*lines, *(f"where {constraint.condition}" for constraint in contract.constraints))
