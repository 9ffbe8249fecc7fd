"""Put the contract together from the accepted readings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile

from testgen.contract import conventions, initial_reading, kernel_settings, outputs, sequences
from testgen.contract.arguments import describe_arguments, implied_constraints
from testgen.contract.assumptions import assumptions, gaps
from testgen.contract.builder import unseen
from testgen.contract.destination import with_destination
from testgen.contract.dimensions import Dimensions
from testgen.contract.discovery import LENGTHS, Discovery
from testgen.contract.dtypes import choose_dtypes
from testgen.contract.integers import Integers, explore_integers
from testgen.contract.options import VariedOptions, explore
from testgen.contract.production import real_sizes
from testgen.contract.promises import with_promises
from testgen.contract.ranks import deepened, untested_ranks
from testgen.contract.reading import Given, ParameterKind, Reading, open_shape
from testgen.contract.shapes import Shapes, free_sizes, stated_shapes
from testgen.contract.skipped_statements import skipped_statements
from testgen.contract.structure import passing_on
from testgen.contract.tensor_values import index_limits, unknowable_values
from testgen.contract.ties import tie
from testgen.contract.tracing.symbols import TooComplex
from testgen.contract.tracing.trace import Learned
from testgen.contract.tracing.values import DTYPE_BYTES, Value
from testgen.contract.walker import Walk, Walker
from testgen.model.containers import leaf_names, lies_in, root_of
from testgen.model.contract import (
    Argument,
    BuiltArgument,
    Certainty,
    Contract,
    InputBuilder,
    Narrowing,
    ScalarArgument,
    TensorArgument,
    Tiling,
)
from testgen.model.expressions import names_in
from testgen.model.findings import Code, FindingError
from testgen.model.repair import EVERY_TENSOR
from testgen.model.spec import Spec
from testgen.model.words import listing
from testgen.source import factories, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition
from testgen.source.reference import Reference


@dataclass(frozen=True)
class Sources:
    """Everything that can say something about an operator's inputs."""

    graph: CallGraph
    entry: Definition
    spec: Spec
    init_inputs: bool = False
    on_ascend: bool = False


@contextmanager
def _within_reach(spec: Spec) -> Iterator[None]:
    try:
        yield
    except TooComplex:
        if not spec.arguments:
            message = "can't work out valid inputs: the wrapper's sizes are too involved to follow"
            raise FindingError(Code.UNKNOWN_INPUTS, message, next="State the inputs in a spec.") from None
        message = "the shapes are too involved to follow: multiplied out, one may have up to 64 terms of 16 sizes each"
        raise FindingError(Code.BAD_SPEC, message, where=spec.locations.get("args:")) from None


def spare_arguments(sources: Sources) -> list[str]:
    """Those that a reference has no need of: buffers that are only written, sizes and block sizes."""
    with _within_reach(sources.spec):
        walker = initial_reading.new_walker(sources.graph, sources.entry, sources.spec, sources.init_inputs)
        walker, walk = _discover(walker)
    sizes = [name for name, given in walk.reading.given.items() if given.kind is ParameterKind.SIZE]
    blocks = [
        name for name in walk.reading.given if conventions.is_tuning_name(name) and name not in walk.reading.shapes
    ]
    spare = [*(walk.writes - walk.reads), *sizes, *blocks]
    if kernel_settings.takes_settings(sources.entry):
        spare += [name for name in walk.reading.given if name not in walk.reading.shapes]
    containers = walker.structure.containers
    roots = dict.fromkeys(map(root_of, spare))
    return [name for name in roots if set(spare).issuperset(leaf_names(name, containers))]


def infer(sources: Sources, reference: Reference | None, narrowing: Narrowing) -> Contract:
    """The best reading there is. If its `questions` aren't empty, it is only fit to be edited into a spec."""
    with _within_reach(sources.spec):
        contract = _infer(sources, reference, narrowing)
    contract = replace(contract, real=real_sizes(contract, sources.spec, sources.graph, reference))
    members = [*contract.containers, *(argument.name for argument in contract.arguments)]
    return with_promises(contract, sources.spec, list(dict.fromkeys([*contract.parameters, *members])))


def _infer(sources: Sources, reference: Reference | None, narrowing: Narrowing) -> Contract:
    walker = initial_reading.new_walker(sources.graph, sources.entry, sources.spec, sources.init_inputs)
    walker = replace(walker, reference=reference, skipped_guesses=narrowing.guesses, on_ascend=sources.on_ascend)
    walker, walk = _discover(walker)
    if walker.builder and not walk.accepted:  # what it was seen to build may be why
        walker, walk = _discover(replace(walker, spec=unseen(walker.spec, sources.spec)))
    spec, structure, reference = walker.spec, walker.structure, walker.reference
    walk = _as_taken(walker, walk, narrowing)
    base = tie(walker, walk) if walk.accepted else Shapes(walk)
    if (blocked := _with_example_blocks(base)) != base.walk.reading and (other := walker.accepted_walk(blocked)):
        walk = walker.accepted_walk(_with_example_blocks(base, walk.reading)) or walk
        base = tie(walker, other, base)
    questions = _questions(walker, base)
    is_settled = walk.accepted and not questions
    integers = explore_integers(walker, walk.reading, base) if is_settled else Integers(base)
    base = integers.base
    options = explore(walker, base) if is_settled else VariedOptions(base, [base.walk])
    options.values |= {name: [*walks, *options.values.get(name, ())] for name, walks in integers.walks.items()}
    sizes = [given.value for given in options.full.walk.reading.given.values() if given.kind is ParameterKind.SIZE]
    dimensions = Dimensions(walker, options.full, options.walks, [*sizes, *index_limits(options.full).values()])
    writes = [
        name for name in base.walk.reading.writable if name in base.walk.writes or lies_in(name, narrowing.writes)
    ]
    mutates = outputs.meant_writes(walker, base.walk, writes)
    arguments = describe_arguments(walker, options, dimensions, mutates, narrowing)
    arguments = tuple(integers.described(argument, dimensions) for argument in arguments)
    dtypes = choose_dtypes(walker, base.walk, narrowing)
    if "float64" in dtypes.names:
        arguments = tuple(map(_inexact, arguments))
    parameters = structure.signature.parameters
    by_position = [p for p in parameters if p.positional_only or not (p.default or p.keyword_only)]
    passed = {*structure.containers, *(argument.name for argument in arguments)}
    constraints = [*dimensions.constraints()]
    constraints += [c for c in implied_constraints(arguments) if all(c.condition != k.condition for k in constraints)]
    left_out = {constraint.condition for constraint in spec.constraints}
    is_stated = bool(spec.arguments) and walk.reading.is_stated
    known = {*left_out, *dimensions.implied(options.full.walk)}
    suspected = [c.condition for c in constraints if c.certainty is Certainty.GUESSED and c.condition not in known]
    if is_stated:
        left_out.update(suspected)
    contract = Contract(
        arguments=arguments,
        positional=len(list(takewhile(passed.__contains__, (each.name for each in by_position)))),
        is_factory=bool(factories.kernel_inputs(sources.entry)),
        containers=structure.holding(passed),
        parameters=tuple(structure.signature.names),
        starred=next((parameter.name for parameter in parameters if parameter.starred), None),
        dimensions=dimensions.dimensions(),
        constraints=(*spec.constraints, *(c for c in constraints if c.condition not in left_out)),
        inferred_objects=(
            *(name for name in structure.containers if name not in spec.containers),
            *(name for name in structure.forms if walk.reading.given[name].chosen),
        ),
        builder=walker.builder,
        is_stated=is_stated,
        suspected=tuple(suspected) if is_stated else (),
        tilings=dimensions.tilings() or _tilings_of(walker.builder),
        branches=dimensions.branches(),
        levels=dimensions.levels(),
        steps=dimensions.steps(),
        alignments=dimensions.alignments(),
        dtypes=dtypes.names,
        dtype_certainty=dtypes.certainty,
        writes=tuple(writes),
        mutates=tuple(mutates),
        returns_none=base.walk.trace.result is None,
        traits=frozenset(base.walk.traits),
        explicit_cases=spec.cases,
        init_arguments=", ".join(map(repr, walker.init_arguments)) if walker.init_arguments else None,
        questions=questions,
        has_loops=any(launch.loops for launch in base.walk.trace.launches),
        guards_accesses=any(launch.is_tiled for launch in base.walk.trace.launches),
        in_place=options.in_place,
        together=options.together,
        apart=tuple(options.apart),
        risks=tuple(dtypes.gaps),
        skipped=skipped_statements(base.walk.trace, reference),
    )
    _check_names(contract, spec)
    contract = replace(
        outputs.lined_up(contract, walker, base.walk, options.full.walk),
        sentinel=sequences.sentinel(contract, walker, base.walk),
        allows_empty=sequences.allows_empty(contract, walker, base.walk),
    )
    if is_settled:
        contract = with_destination(contract, walker, base.walk, dimensions)
        contract = sequences.with_packing(contract, walker, base.walk, dimensions)
    varied = (*integers.walks, *(tensor.name for tensor in contract.tensors))
    unvaried = [name for name in options.unvaried if name not in varied]
    lengths = [
        f"{name} has {len(structure.containers[name].keys)} items in every case" for name in structure.chosen_lengths
    ]
    assumed = assumptions(contract, spec.arguments)
    if dtypes.note:
        assumed.append(dtypes.note)
    return replace(
        contract,
        assumptions=tuple(assumed),
        gaps=(*gaps(base.walk, unvaried), *lengths, *contract.gaps, *untested_ranks(contract, walker, base.walk)),
    )


def _discover(start: Walker) -> tuple[Walker, Walk]:
    """The walker that knows the arguments' structure, and its settled walk."""
    for name in (name for name in start.spec.containers if start.sample_of(name)):
        raise start.refusal(f"the reference takes one tensor for {name}")
    example = initial_reading.example_of(start)
    attempts = []
    for length in LENGTHS:
        attempts.append(_with_structure(start, example, length))
        walker, walk = attempts[-1]
        if walk.accepted:
            return walker, walk
        if not walker.structure.chosen_lengths:
            break
    return attempts[0]


def _with_structure(start: Walker, example: dict[str, Value], length: int) -> tuple[Walker, Walk]:
    discovery = Discovery(start, example, length)
    discovers = True
    while True:  # ends, since the containers may have only so many members
        names = discovery.structure.signature.names
        reference = start.reference and passing_on(start.reference, start.entry, names)
        walker = replace(start, structure=discovery.structure, reference=reference)
        try:
            return walker, _settle(replace(walker, discovers=discovers), example)
        except Learned as lesson:
            discovers = discovery.learn(lesson)


def _settle(walker: Walker, example: dict[str, Value]) -> Walk:
    walk = walker.settle(initial_reading.first_reading(walker, example))
    if walk.accepted and not walk.trace.launches and walker.graph.kernels(walker.entry):
        # These inputs take a fallback; others may reach the kernel.
        others = (walker.walk(move, enters_kernels=False) for move in walker.moves(walk))
        with_launch = next((other for other in others if other.trace.launches), None)
        if with_launch is not None and (settled := walker.settle(with_launch.reading)).accepted:
            walk = settled
    if not walk.accepted:
        return replace(walk, reading=walker.decide(walk))
    walk = deepened(walker, walk)
    tensors = {name: walk.reading.given[name] for name in walk.reading.shapes}
    dtypes = {given.dtype for given in tensors.values()}
    if (
        len(dtypes) == 1
        and (dtype := dtypes.pop())
        and not any(given.pinned or given.role for given in tensors.values())
    ):
        # One dtype for all of them is the case's dtype.
        following = {name: replace(given, dtype=None) for name, given in tensors.items()}
        return walker.walk(Reading({**walk.reading.given, **following}, dtype))
    return walk


def _as_taken(walker: Walker, walk: Walk, narrowing: Narrowing) -> Walk:
    """With the dtypes and ranks that a run found to work, if neither the checks nor what is stated rule them out."""
    reading = walk.reading
    for name, form in narrowing.taken:
        is_rank = form.startswith("rank ") and form[5:].isdigit() and len(form) == 6
        if name == EVERY_TENSOR and form in DTYPE_BYTES and not walker.spec.dtypes:
            reading = replace(reading, dtype=form)
        elif name in reading.shapes and form in DTYPE_BYTES and not reading.given[name].pinned:
            reading = reading.changed(name, dtype=form)
        elif name in reading.shapes and is_rank and name not in stated_shapes(reading):
            reading = reading.changed(name, shape=open_shape(name, int(form[5:])))
    return walk if reading == walk.reading else walker.accepted_walk(reading) or walk


def _with_example_blocks(shapes: Shapes, reading: Reading | None = None) -> Reading:
    """An integer that measures no tensor, and is the length of a block, is as the file's own call has it."""
    reading = reading or shapes.walk.reading
    lengths = [length for launch in shapes.walk.trace.launches for lane in launch.lanes for length in lane.args]
    lengths += [step for launch in shapes.walk.trace.launches for _, _, step in launch.loops]
    for name in sorted(free_sizes(shapes.walk.reading, index_limits(shapes).values())):
        given = shapes.walk.reading.given[name]
        if type(given.example) is int and given.value in lengths:
            reading = reading.with_given(name, Given(ParameterKind.VALUE, given.example, chosen=True))
    return reading


def _questions(walker: Walker, base: Shapes) -> dict[str, str]:
    """By argument; under an empty name, what concerns the call as a whole."""
    given = base.walk.reading.given
    rejection = base.walk.trace.rejection
    questions = {
        name: f"what is {name}? It isn't a tensor or a plain value"
        for name in given
        if given[name].kind is ParameterKind.OBJECT
    }
    empty = [name for name in walker.structure.open if not walker.structure.containers[name].keys]
    questions |= {name: f"what does {name} hold? The source names none of its members" for name in empty}
    for name in unknowable_values(base):
        questions[name] = f"which values are valid in {name}? It holds indices, lengths or offsets"
    # A spec that states every argument has the last word: the operator's real checks will judge it.
    if rejection is not None and not base.walk.reading.is_stated:
        scope, node = rejection
        questions[""] = f"which inputs get past `{syntax.code(node)[:100]}` at {scope.module.locate(node)}?"
    return questions


def _tilings_of(builder: InputBuilder | None) -> tuple[Tiling, ...]:
    """Where no block is seen, its last dimension still gets long cases."""
    return (Tiling(builder.dimensions[-1:], None),) if builder and builder.dimensions else ()


def _inexact(argument: Argument) -> Argument:
    if not isinstance(argument, ScalarArgument) or argument.certainty is not Certainty.INFERRED:
        return argument
    return replace(argument, value=conventions.INEXACT_FLOAT) if argument.value == conventions.ANY_FLOAT else argument


def _check_names(contract: Contract, spec: Spec) -> None:
    known = [dimension.name for dimension in contract.dimensions]
    for constraint in spec.constraints:
        if unknown := sorted(names_in(constraint.condition).difference(known)):
            message = f"no argument has a dimension {unknown[0]}; they have {listing(known)}"
            raise FindingError(Code.BAD_SPEC, message, where=constraint.location)
    tensors = [each.name for each in contract.arguments if isinstance(each, TensorArgument | BuiltArgument)]
    if strange := [name for name in spec.outputs or () if not any(lies_in(tensor, [name]) for tensor in tensors)]:
        message = f"the output {strange[0]!r} isn't one of the tensor arguments, {listing(tensors)}"
        raise FindingError(Code.BAD_SPEC, message, where=spec.locations.get("outputs:"))
