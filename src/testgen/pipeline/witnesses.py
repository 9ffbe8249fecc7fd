"""Prepare the search for mutants' witnesses, from the operator alone."""

from dataclasses import dataclass, replace

from testgen.model.case import Case
from testgen.model.containers import lies_in
from testgen.model.findings import Code, FindingError
from testgen.model.run import RunRequest
from testgen.pipeline.build import with_other_cases
from testgen.pipeline.inferred_inputs import Unanswered
from testgen.pipeline.job import Job
from testgen.pipeline.problem_sizes import measured
from testgen.pipeline.reference_trials import choose_reference
from testgen.pipeline.results import finding_for
from testgen.pipeline.setup import Setup, prepare
from testgen.pipeline.subject import subject_of
from testgen.pipeline.validation import Trial, Validator
from testgen.project.recipe import Recipe
from testgen.source.signature import signature_of


@dataclass(frozen=True)
class SearchInputs:
    request: RunRequest  # that searches the operator; a mutant's has another path
    cases: dict[str, Case]  # the inputs on which the operator itself runs clean


@dataclass(frozen=True)
class SearchModel:
    """A test that says which inputs are valid and what they should give. None of its cases is used."""

    setup: Setup
    trial: Trial


def search_model(job: Job, recipe: Recipe) -> SearchModel:
    """What `gen` would write, for the contract and the reference that its runs settle on."""
    options = replace(job.options, compile_for=None, keep_ptx=None, budget=job.time_left)
    with Job(job.operator, options, job.runner) as own:
        try:
            setup = measured(prepare(subject_of(recipe), recipe), own)
            validator = Validator(setup, own)
            trial = choose_reference(validator, setup.references).settled(validator)
            if any(finding.code in (Code.MISMATCH, Code.BAD_REFERENCE) for finding in trial.outcome.findings):
                trial = validator.settled(None)  # a reference that disagrees would rule every input out
        except Unanswered as unanswered:
            raise FindingError(Code.UNKNOWN_INPUTS, unanswered.questions[0]) from None
        except Exception as error:
            raise FindingError.of(finding_for(error, str(job.operator))) from error
    return SearchModel(setup, trial)


def prepare_search(job: Job, model: SearchModel, request: RunRequest, device: str) -> SearchInputs:
    setup, trial = model.setup, model.trial
    contract, plan = setup.inputs.search(trial.test.contract, trial.test.oracle)
    test = replace(with_other_cases(setup, trial.reference, trial.test, contract, plan), device=device)
    archive = str(job.folder / "search.pt")
    # A witness has to break what the scored test promises, whether or not its spec is at hand.
    promises = request.header.promises
    names = [argument.name for argument in contract.arguments] or signature_of(setup.subject.entry).names
    contiguous = {*promises.contiguous, *contract.promises.contiguous}
    search = RunRequest(
        str(job.folder / "inputs.py"),
        request.operator_path,
        replace(test.header, promises=promises),
        request.operator,
        replace(request.options, compile_for=None, keep_ptx=None),
        test_text=test.text,
        is_search=True,
        contiguous_inputs=tuple(place for place, name in enumerate(names) if lies_in(name, contiguous)),
    )
    options = replace(search.options, budget=job.time_left)
    outcome = job.runner.run(replace(search, archive_to=archive, options=options))
    if outcome.findings:
        raise FindingError.of(outcome.findings[0])
    if job.is_late:
        raise FindingError(Code.TOO_SLOW, "the time budget ran out first")
    if not outcome.cases:
        raise FindingError(Code.UNKNOWN_INPUTS, "the operator runs clean on none of the inputs that were inferred")
    valid = {case.id: plan.by_id[case.id] for case in outcome.cases}
    return SearchInputs(replace(search, compare_with=archive), valid)
