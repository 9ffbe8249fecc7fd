"""From a problem's file to its cases: a KernelBench file, a reference function, or a definition with workloads."""

from dataclasses import replace
from pathlib import Path

from testgen.model.case import GRADIENTS, Case
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.header import FORMAT, Header
from testgen.model.judging import OTHER_WEIGHTS, Assignment, CallRules, Duty, Mark
from testgen.model.location import Location
from testgen.model.operator import ApiKind
from testgen.model.promises import Tolerance
from testgen.model.run import RunRequest
from testgen.model.status import Status
from testgen.model.words import counted
from testgen.pipeline.build import build
from testgen.pipeline.job import Job
from testgen.pipeline.judging.parties import Party, marks_of
from testgen.pipeline.judging.posed import PosedProblem, conditions_of
from testgen.pipeline.problem_inputs import ProblemInputs
from testgen.pipeline.problem_sizes import measured
from testgen.pipeline.setup import Setup, prepare
from testgen.pipeline.subject import Subject, subject_of
from testgen.pipeline.validation import Validator
from testgen.planning import size_bases
from testgen.planning.values import EVERY_TENSOR, NOT_FINITE
from testgen.problems import definitions, variations
from testgen.project.options import Options
from testgen.project.recipe import Recipe
from testgen.source.modules import Project

# KernelBench's own.
_TOLERANCES = {"float32": Tolerance(1e-4, 1e-4), "float16": Tolerance(1e-2, 1e-2), "bfloat16": Tolerance(1e-2, 1e-2)}
_NO_TEST = "pass\n"
_TRAINING = "the modules are in train mode, as KernelBench leaves them"
_EVALUATING = "the modules are in eval mode, since in train mode the reference draws random numbers"


def pose(path: Path, options: Options, job: Job, seed: int) -> PosedProblem:
    """Raises unless the reference has a result for some case of its own."""
    if path.is_dir():
        path /= "definition.json"
    rules = CallRules(options.require or options.device or "cuda", seed, keeps_weights=True)
    if path.suffix.lower() == ".json":
        return _admitted(_defined(path, job, rules), job)
    recipe = Recipe.of(path, job.folder / "differential_test.py", "differential", replace(options, ref="none"))
    names = Project().load(path).bindings
    api = recipe.api or ("Model" if "Model" in names and "get_inputs" in names else None)
    recipe = replace(recipe, api=api, init_inputs="get_init_inputs" in names, style=None)
    subject = subject_of(recipe)
    if not (options.require or options.device):
        rules = replace(rules, device=subject.operator.device)
    if problem := _by_examples(subject, recipe, job, rules):
        return _admitted(problem, job)
    if subject.operator.api_kind is ApiKind.TORCH_MODULE and "get_inputs" in names:
        return _by_own_inputs(subject, recipe, job, rules)
    return _admitted(_inferred(prepare(subject, recipe), job, rules), job)


def _bare_request(path: Path, name: str, job: Job, subject: Subject | None = None) -> RunRequest:
    header = Header("differential", api_name=name, format=FORMAT)
    operator = subject.operator if subject else None
    return _as_reference(
        RunRequest(str(job.folder / "calls.py"), str(path), header, operator, job.options), job, _NO_TEST
    )


def _as_reference(request: RunRequest, job: Job, text: str) -> RunRequest:
    options = replace(job.options, compile_for=None, keep_ptx=None)
    scratch = None if options.place.remote else str(job.folder)
    return replace(request, options=options, test_text=text, is_baseline=True, checks=False, scratch=scratch)


def _defined(path: Path, job: Job, rules: CallRules) -> PosedProblem:
    read = definitions.read_definition(path)
    file = job.folder / "reference.py"
    file.write_text(read.reference, encoding="utf-8")
    own, large, others = variations.of_workloads(read)
    tolerances = {str(number): each for number, each in enumerate(read.tolerances)}
    left = len({repr(each) for each in read.workloads}) - len(own) - len(large)
    return PosedProblem(
        _bare_request(file, "run", job),
        replace(rules, definition=read.definition, tolerances=tolerances),
        "run",
        tuple(own),
        tuple(large),
        tuple(others),
        conditions=read.conditions,
        gaps=(f"{counted(left, 'workload')} of {len(read.workloads)} aren't tried",) if left > 0 else (),
    )


def _by_examples(subject: Subject, recipe: Recipe, job: Job, rules: CallRules) -> PosedProblem | None:
    """A spec or a recording says more than the file's examples do."""
    operator = subject.operator
    if operator.api_kind is ApiKind.TORCH_MODULE or "." in operator.api_name or recipe.spec_file or subject.teaching:
        return None
    request = _bare_request(subject.path, operator.api_name, job, subject)
    examples = Party(job.runner, request).ask(Assignment(Duty.CAPTURE, rules, operator.api_name), alone=True).examples
    if not examples:
        return None
    own, others = variations.of_examples(examples)
    return PosedProblem(
        request,
        replace(rules, examples=examples),
        operator.api_name,
        own=tuple(own),
        others=tuple(others),
        assumptions=(f"the problem's own inputs are those of the {counted(len(own), 'call')} that its file makes",),
    )


def _by_own_inputs(subject: Subject, recipe: Recipe, job: Job, rules: CallRules) -> PosedProblem:
    is_stated = "training" in subject.spec.locations
    for training in (subject.spec.training,) if is_stated else (True, False):
        moded = replace(subject, spec=replace(subject.spec, training=training))
        setup = measured(prepare(moded, recipe), job)
        if not isinstance(setup.inputs, ProblemInputs):
            return _admitted(_inferred(setup, job, rules), job)
        problem = _kernelbench(setup, setup.inputs, job, rules)
        mode = f"the modules are in {'train' if training else 'eval'} mode, as the spec says"
        problem = replace(problem, assumptions=(mode if is_stated else _TRAINING if training else _EVALUATING,))
        plain = (*problem.own, *problem.others)[0]
        if not marks_of(Party.of(problem, job), problem, [plain], ())[plain.id].is_random:
            break
    return _admitted(problem, job)


def _kernelbench(setup: Setup, inputs: ProblemInputs, job: Job, rules: CallRules) -> PosedProblem:
    test = build(setup, None)
    constants = test.header.sizes.constants
    cases = [replace(case, sizes=case.sizes | constants) for case in test.plan.cases]
    plain = cases[0]
    if test.problem and test.problem.draws_uniformly:
        cases.append(replace(plain, id="large", reason="so an overflow along the way shows", values="large"))
    if test.module and test.module.has_weights:
        cases.append(replace(plain, id=OTHER_WEIGHTS, reason="noise on constant weights", values=OTHER_WEIGHTS))
    stated = [real.sizes for real in test.header.sizes.real] + list(job.options.production) or [{}]
    if unknown := [name for sizes in stated for name in sizes if name not in plain.sizes]:
        raise FindingError(Code.USAGE, f"--production names {unknown[0]}, which is no size of the problem's")
    file_sizes = {size.name: size.value for size in inputs.problem.sizes}
    own = [
        replace(
            plain, id=f"own-{n + 1}" if n else "own", reason="its own sizes", sizes=plain.sizes | file_sizes | sizes
        )
        for n, sizes in enumerate(stated)
    ]
    small = [case for case in own if case.sizes == plain.sizes]
    request = job.request(setup.recipe.output, test.header, setup.subject.operator)
    return PosedProblem(
        _as_reference(request, job, test.text),
        replace(rules, constants=constants, tolerances=_TOLERANCES),
        setup.subject.operator.api_name,
        own=tuple(small),
        large=tuple(case for case in own if case not in small),
        others=tuple(case for case in cases if all((case.sizes, case.values) != (c.sizes, c.values) for c in small)),
        floor=plain.totals,
        conditions=tuple(inputs.conditions),
    )


def _inferred(setup: Setup, job: Job, rules: CallRules) -> PosedProblem:
    """Its own cases are the ordinary ones, in the first dtype and at the usual ranks."""
    test = Validator(setup, job).settled(None, thorough=False).test
    cases = [case for case in test.plan.cases if not case.values.endswith(GRADIENTS) and not _is_infinite(case)]
    if not cases:
        raise FindingError(Code.UNKNOWN_INPUTS, "found no inputs for the problem")
    first = cases[0]

    def is_own(case: Case) -> bool:
        has_usual_ranks = all(_rank(size) == _rank(first.sizes[name]) for name, size in case.sizes.items())
        return case.id in test.plan.stated or (
            case.values == "normal" and case.dtype == first.dtype and has_usual_ranks
        )

    stated = [real.sizes for real in test.header.sizes.real] + list(job.options.production)
    base = size_bases.plain_base([case for case in cases if is_own(case)] or cases, test.header.sizes).case
    large = [
        replace(base, id=f"production-{n + 1}", sizes=base.sizes | sizes)
        for n, sizes in enumerate(stated)
        if sizes.keys() <= base.sizes.keys() and all(isinstance(size, int) for size in base.sizes.values())
    ]
    request = job.request(setup.recipe.output, test.header, setup.subject.operator)
    return PosedProblem(
        _as_reference(request, job, test.text),
        replace(rules, keeps_weights=False),
        setup.subject.operator.api_name,
        own=tuple(case for case in cases if is_own(case)),
        large=tuple(large),
        others=tuple(case for case in cases if not is_own(case)),
        conditions=conditions_of(test.header, cases),
        has_own_sizes=False,
        assumptions=("the problem gives no inputs, so they are inferred from its source", *test.contract.assumptions),
    )


def _rank(size: int | tuple[int, ...]) -> int:
    return 1 if isinstance(size, int) else len(size)


def _is_infinite(case: Case) -> bool:
    return case.values.removeprefix(EVERY_TENSOR) in NOT_FINITE


def _admitted(problem: PosedProblem, job: Job) -> PosedProblem:
    """Without the cases that the reference refuses."""
    cases = [*problem.own, *problem.others]
    marks = marks_of(Party.of(problem, job), problem, cases, ())
    own, others = ([case for case in group if not marks[case.id].refusal] for group in (problem.own, problem.others))
    if cases and not own and (problem.own or not others):
        raise FindingError.of(_at_fault(marks[cases[0].id], problem))
    refused = [marks[case.id] for case in problem.own if case not in own] if problem.has_own_sizes else []
    gaps = [f"case {each.case_id} isn't tried: {_at_fault(each, problem).message}" for each in refused]
    return replace(problem, own=tuple(own), others=tuple(others), gaps=(*problem.gaps, *gaps))


def _at_fault(mark: Mark, problem: PosedProblem) -> Finding:
    refusal = mark.refusal
    assert refusal is not None
    message = f"the problem's reference has no result: {refusal.message}"
    where = None if problem.rules.definition else refusal.where or Location.of(problem.request.operator_path)
    if refusal.code.status in (Status.NOT_RUN, Status.ERROR):
        return replace(refusal, message=message, where=where, case_id=None)
    return Finding(Code.BAD_REFERENCE, message, where=where, next="Correct the problem, or state its inputs in a spec.")
