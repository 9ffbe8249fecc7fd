"""A contract from recorded calls and the source together."""

import math
from dataclasses import replace

from testgen import contract
from testgen.model.containers import root_of
from testgen.model.contract import (
    Certainty,
    Constraint,
    Contract,
    Dimension,
    Narrowing,
    ScalarArgument,
    TensorArgument,
    Values,
)
from testgen.model.expressions import holds, names_in
from testgen.model.findings import FindingError
from testgen.model.production import RealSize, SizeSource
from testgen.model.words import counted, listing
from testgen.pipeline.teaching import RECORDED, Teaching
from testgen.recordings import constructors
from testgen.recordings.lessons import Lesson, lesson_of, open_spec
from testgen.source.graph import CallGraph, references
from testgen.source.modules import Definition
from testgen.source.reference import Reference
from testgen.source.signature import signature_of

_RECOMPUTING = ("torch.utils.checkpoint", "torch.autograd.backward", "torch.autograd.grad")
_MOST_CALLS = 3
_NO_GRADIENTS = "gradients aren't compared, since the backward pass may call the module again"


def recorded_contract(
    sources: contract.Sources, teaching: Teaching, reference: Reference | None, narrowing: Narrowing
) -> Contract:
    syllabus = teaching.syllabus_for(reference)
    key, model = id(reference), syllabus.groups[0].model
    followed = None if model.weights else reference  # it takes the module's weights, which inference doesn't pass
    if key not in teaching.readings:
        reading = _inferred(replace(sources, spec=replace(open_spec(syllabus, sources.spec), production=())), followed)
        teaching.readings[key] = reading, reference
    lesson = lesson_of(syllabus, teaching.readings[key][0], sources.spec, is_exact=narrowing.as_recorded)
    spec = replace(
        lesson.spec, arguments={n: each for n, each in lesson.spec.arguments.items() if n not in lesson.weights}
    )
    recorded = teaching.recorded if reference and reference.kind == RECORDED else None
    if recorded and recorded.written and spec.outputs is None:
        spec = replace(spec, outputs=recorded.written)
    stated = replace(sources, spec=replace(spec, production=()))  # its names are known only with the lesson
    found = _inferred(stated, followed, replace(narrowing, guesses=0, taken=())) or _bare(stated)
    found = replace(_with_lesson(found, lesson), init_arguments=constructors.source(model.call))
    names = [dimension.name for dimension in found.dimensions]
    found = replace(found, real=(*contract.stated_sizes(sources.spec, names), *_largest_calls(lesson, names)))
    if found.weights and found.differentiable and _recomputes(teaching.graph, sources.entry):
        found = replace(found, differentiable=(), uncompared=(), gaps=(*found.gaps, _NO_GRADIENTS))
    if recorded:
        found = replace(
            found, selection=recorded.selection, selected_output=None, output_dtype=None, rounds_reference=False
        )
        found = replace(found, returns_none=bool(recorded.written), unreturned=())
    elif (result := syllabus.groups[0].model.call.result) is not None:
        found = replace(found, returns_none=result.sort == "plain" and result.value is None)
    calls = counted(len(syllabus.calls), "call")
    learned = f"inputs as in {calls} of {teaching.path.name}" + (
        ", at one call's own sizes" if lesson.precedent.is_exact else ""
    )
    return replace(found, assumptions=(learned, *found.assumptions), gaps=(*found.gaps, *teaching.gaps(syllabus)))


def _largest_calls(lesson: Lesson, names: list[str]) -> list[RealSize]:
    """The largest of all, and the largest in each dimension."""
    samples = [{name: sample[name] for name in names if name in sample} for sample in lesson.samples]
    samples = sorted(filter(None, samples), key=lambda sizes: -math.prod(sizes.values()))
    chosen = samples[:1]
    for sample in samples:
        if any(size > max(each.get(name, 0) for each in chosen) for name, size in sample.items()):
            chosen.append(sample)
    return [RealSize(sizes, SizeSource.RECORDING) for sizes in chosen[:_MOST_CALLS] if min(sizes.values()) > 0]


def _recomputes(graph: CallGraph, entry: Definition) -> bool:
    """By then the module has its own weights back, and no longer the case's."""
    names = (each.external(node) for each in graph.reached(entry) for node in references(each))
    return any(name.startswith(_RECOMPUTING) for name in names)


def _inferred(
    sources: contract.Sources, reference: Reference | None, narrowing: Narrowing | None = None
) -> Contract | None:
    """The calls are valid whether or not the source can be followed."""
    try:
        return contract.infer(sources, reference, narrowing or Narrowing())
    except FindingError:
        return None


def _bare(sources: contract.Sources) -> Contract:
    spec = sources.spec
    signature = signature_of(sources.entry).taking(set(map(root_of, [*spec.arguments, *spec.containers])))
    passed = set(map(root_of, spec.arguments))
    by_position = [p for p in signature.parameters if p.positional_only or not (p.default or p.keyword_only)]
    return Contract(
        arguments=tuple(spec.arguments.values()),
        positional=sum(parameter.name in passed for parameter in by_position),
        containers=spec.containers,
        parameters=tuple(signature.names),
        dimensions=(),
        constraints=spec.constraints,
        tilings=(),
        branches=(),
        dtypes=spec.dtypes,
        dtype_certainty=Certainty.DECLARED,
        gaps=("the source couldn't be followed, so the cases know nothing of its blocks",),
        promises=spec.promises,
    )


def _with_lesson(found: Contract, lesson: Lesson) -> Contract:
    stated = lesson.spec.arguments
    arguments = tuple(stated.get(argument.name, argument) for argument in found.arguments)
    arguments += tuple(stated[name] for name in lesson.weights)
    tensors = [argument for argument in arguments if isinstance(argument, TensorArgument)]
    named = dict.fromkeys(name for tensor in tensors for size in tensor.shape for name in sorted(names_in(size)))
    known = {dimension.name: dimension for dimension in found.dimensions}

    def is_sound(condition: str) -> bool:
        """A recorded call is proof of a valid input, whatever the source seems to ask."""
        return all(not names_in(condition) <= sizes.keys() or holds(condition, sizes) for sizes in lesson.samples)

    constraints = [each for each in found.constraints if is_sound(each.condition)]
    conditions = {each.condition for each in constraints}
    constraints += [Constraint(each, Certainty.GUESSED) for each in lesson.conditions if each not in conditions]
    differentiable = found.differentiable
    if lesson.differentiated:
        asked = [
            t.name for t in tensors if t.name in lesson.differentiated and t.values not in (Values.BLANK, Values.ZEROS)
        ]
        is_read = (
            {t.name for t in tensors if not t.optional and t.name not in lesson.weights} if differentiable else set()
        )
        differentiable = tuple(name for name in asked if name in differentiable or name not in is_read)
    varied = [
        argument.name for argument in arguments if isinstance(argument, ScalarArgument) and argument.name in stated
    ]
    return replace(
        found,
        arguments=arguments,
        dimensions=tuple(known.get(name, Dimension(name)) for name in dict.fromkeys([*known, *named])),
        constraints=tuple(constraints),
        differentiable=differentiable,
        uncompared=tuple(name for name in found.uncompared if name in differentiable),
        sentinel=lesson.sentinel or found.sentinel,
        together={name: value for name, value in found.together.items() if name not in varied},
        weights=lesson.weights,
        suspected=tuple(each for each in found.suspected if is_sound(each)),
        questions={},
        precedent=lesson.precedent,
        assumptions=tuple(_assumptions(tensors, lesson)),
    )


def _assumptions(tensors: list[TensorArgument], lesson: Lesson) -> list[str]:
    guessed = listing(f"{t.name} is ({', '.join(t.shape)})" for t in tensors if t.certainty is Certainty.GUESSED)
    notes = {
        "guessed from the calls": guessed,
        "kept as in the calls, since nothing shows that they may differ": listing(lesson.conditions),
    }
    return [f"{title}: {text}" for title, text in notes.items() if text]
