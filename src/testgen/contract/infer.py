"""Put the contract together from the accepted readings."""

from dataclasses import dataclass, replace

from testgen.contract import conventions, outputs, starting
from testgen.contract.arguments import describe_arguments, implied_constraints
from testgen.contract.destination import with_destination
from testgen.contract.dimensions import Dimensions
from testgen.contract.dtypes import choose_dtypes
from testgen.contract.integers import Integers, explore_integers
from testgen.contract.notes import assumptions, gaps, risks
from testgen.contract.options import Options, explore
from testgen.contract.ranks import deepened, untested_ranks
from testgen.contract.reader import Reader, Walk
from testgen.contract.reading import Kind, Reading
from testgen.contract.shapes import Shapes, tie
from testgen.contract.skipped import skipped_statements
from testgen.contract.tensor_values import index_limits, unknowable_values
from testgen.model.contract import Contract, Narrowing, ScalarArgument, Values
from testgen.model.expressions import names_in
from testgen.model.findings import Code, FindingError
from testgen.model.spec import Spec
from testgen.model.words import listing
from testgen.source import syntax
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


def spare_arguments(sources: Sources) -> list[str]:
    """Those that a reference has no need of: buffers that are only written, sizes and block sizes."""
    walk = _settle(starting.new_reader(sources.graph, sources.entry, sources.spec, sources.init_inputs))
    sizes = [name for name, given in walk.reading.given.items() if given.kind is Kind.SIZE]
    blocks = [name for name in walk.reading.given if conventions.is_tuning_name(name)]
    return [*(walk.writes - walk.reads), *sizes, *blocks]


def infer(sources: Sources, reference: Reference | None, narrowing: Narrowing) -> Contract:
    """The best reading there is. If its `questions` aren't empty, it is only fit to be edited into a spec."""
    spec = sources.spec
    reader = starting.new_reader(sources.graph, sources.entry, spec, sources.init_inputs)
    reader = replace(reader, reference=reference, skipped_guesses=narrowing.guesses, on_ascend=sources.on_ascend)
    walk = _settle(reader)
    base = tie(reader, walk) if walk.accepted else Shapes(walk)
    questions = _questions(reader, base)
    is_settled = walk.accepted and not questions
    integers = explore_integers(reader, walk.reading, base) if is_settled else Integers(base)
    base = integers.base
    options = explore(reader, base) if is_settled else Options(base, [base.walk])
    options.values |= {name: list(walks) for name, walks in integers.walks.items()}
    sizes = [given.value for given in options.full.walk.reading.given.values() if given.kind is Kind.SIZE]
    dimensions = Dimensions(reader, options.full, options.walks, [*sizes, *index_limits(options.full).values()])
    writes = [name for name in base.walk.reading.shapes if name in base.walk.writes or name in narrowing.writes]
    mutates = outputs.meant_writes(reader, base.walk, writes)
    arguments = describe_arguments(reader, options, dimensions, mutates, narrowing)
    arguments = tuple(integers.described(argument, dimensions) for argument in arguments)
    dtypes = choose_dtypes(reader, base.walk, narrowing)
    by_position = [p for p in reader.signature.parameters if p.positional_only or not (p.default or p.keyword_only)]
    constraints = [*dimensions.constraints(), *implied_constraints(arguments)]
    stated = {constraint.condition for constraint in spec.constraints}
    contract = Contract(
        arguments=arguments,
        positional=sum(parameter.name in {argument.name for argument in arguments} for parameter in by_position),
        dimensions=dimensions.dimensions(),
        constraints=(*spec.constraints, *(c for c in constraints if c.condition not in stated)),
        tilings=dimensions.tilings(),
        branches=dimensions.branches(),
        levels=dimensions.levels(),
        alignments=dimensions.alignments(),
        dtypes=dtypes.names,
        dtype_certainty=dtypes.certainty,
        writes=tuple(writes),
        mutates=tuple(mutates),
        returns_none=base.walk.trace.result is None,
        traits=frozenset(base.walk.traits),
        explicit_cases=spec.cases,
        init_arguments=", ".join(map(repr, reader.init_arguments)) if reader.init_arguments else None,
        questions=questions,
        together=options.together,
        risks=(*dtypes.gaps, *risks(base.walk)),
        skipped=skipped_statements(base.walk.trace, reference),
    )
    _check_names(contract, spec)
    contract = outputs.lined_up(replace(contract, sentinel=_sentinel(contract, base.walk)), reader, base.walk)
    if is_settled:
        contract = with_destination(contract, reader, base.walk, dimensions)
    unvaried = [name for name in options.unvaried if name not in (*integers.walks, contract.destination)]
    assumed = assumptions(contract)
    if dtypes.note:
        assumed.append(dtypes.note)
    return replace(
        contract,
        assumptions=tuple(assumed),
        gaps=(*gaps(base.walk, unvaried), *contract.gaps, *untested_ranks(contract, reader, base.walk)),
    )


def _settle(reader: Reader) -> Walk:
    walk = reader.settle(starting.first_reading(reader))
    if walk.accepted and not walk.trace.launches and reader.graph.kernels(reader.entry):
        # These inputs take a fallback; others may reach the kernel.
        others = (reader.walk(move, enters_kernels=False) for move in reader.moves(walk))
        launching = next((other for other in others if other.trace.launches), None)
        if launching is not None and (settled := reader.settle(launching.reading)).accepted:
            walk = settled
    if not walk.accepted:
        return replace(walk, reading=reader.decide(walk))
    walk = deepened(reader, walk)
    tensors = {name: walk.reading.given[name] for name in walk.reading.shapes}
    dtypes = {given.dtype for given in tensors.values()}
    if (
        len(dtypes) == 1
        and (dtype := dtypes.pop())
        and not any(given.pinned or given.role for given in tensors.values())
    ):
        # One dtype for all of them is the case's dtype.
        following = {name: replace(given, dtype=None) for name, given in tensors.items()}
        return reader.walk(Reading({**walk.reading.given, **following}, dtype))
    return walk


def _questions(reader: Reader, base: Shapes) -> dict[str, str]:
    """By argument; under an empty name, what concerns the call as a whole."""
    given = base.walk.reading.given
    rejection = base.walk.trace.rejection
    questions = {
        name: f"what is {name}? It isn't a tensor or a plain value" for name in given if given[name].kind is Kind.OBJECT
    }
    for name in unknowable_values(base):
        questions[name] = f"which values are valid in {name}? It holds indices, lengths or offsets"
    # A spec that states every argument has the last word: the operator's real checks will judge it.
    if rejection is not None and not all(g.pinned or (g.kind is Kind.VALUE and not g.chosen) for g in given.values()):
        scope, node = rejection
        questions[""] = f"which inputs get past `{syntax.code(node)[:100]}` at {scope.module.locate(node)}?"
    return questions


def _sentinel(contract: Contract, walk: Walk) -> tuple[str, str] | None:
    index = next((tensor.name for tensor in contract.tensors if tensor.values is Values.INDEX), None)
    scalars = [argument for argument in contract.arguments if isinstance(argument, ScalarArgument)]
    marker = next((a.name for a in scalars if conventions.is_sentinel_name(a.name) and type(a.value) is int), None)
    if index and marker:
        return index, marker
    indices = (tensor.name for tensor in contract.tensors if tensor.values in (Values.INDEX, Values.DISTINCT_INDEX))
    return next(((name, "-1") for name in indices if name in walk.trace.signed), None)


def _check_names(contract: Contract, spec: Spec) -> None:
    known = [dimension.name for dimension in contract.dimensions]
    for constraint in spec.constraints:
        if unknown := sorted(names_in(constraint.condition).difference(known)):
            message = f"no argument has a dimension {unknown[0]}; they have {listing(known)}"
            raise FindingError(Code.BAD_SPEC, message, where=constraint.location)
    tensors = [tensor.name for tensor in contract.tensors]
    if strange := [name for name in spec.outputs or () if name not in tensors]:
        message = f"the output {strange[0]!r} isn't one of the tensor arguments, {listing(tensors)}"
        raise FindingError(Code.BAD_SPEC, message, where=spec.locations["outputs:"])
