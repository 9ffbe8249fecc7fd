"""Find a reading that the operator's own checks accept: learn what each parameter is, then search."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import libcst as cst

from testgen.contract import conventions, documented_shapes
from testgen.contract.reading import Given, ParameterKind, Reading, new_tensor, open_shape, stated
from testgen.contract.structure import Structure, call_by_name
from testgen.contract.tracing import symbols
from testgen.contract.tracing.expressions import OutOfSteps
from testgen.contract.tracing.interpreter import Interpreter
from testgen.contract.tracing.trace import CallTrace, Demand, Learned, Wanted, WouldRaise
from testgen.contract.tracing.values import UNKNOWN, TracedFrame, Value
from testgen.model.case import FLOATS
from testgen.model.containers import root_of
from testgen.model.contract import InputBuilder, Trait
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.spec import Spec
from testgen.source import syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition
from testgen.source.reference import Reference, TensorSample
from testgen.source.signature import Parameter, Signature, signature_of

OTHER_DTYPES = ("int64", "int32", "int8", "uint8", "bool", "int16", "float64", "float8_e4m3fn", "float8_e5m2")
_ROLE_DTYPES = {"index": "int64", "mask": "bool", "integer": "int32"}
_RANKS = (2, 1, 3, 4, 5, 0)
_OTHER_NUMBERS = (0.25, 1.5, 0.0, 1, 2, 4, 0, 16)
_MAX_MOVES = 60


@dataclass
class Walk:
    """A reading, and what the operator and then the reference do with it."""

    reading: Reading
    trace: CallTrace
    writes: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    host_writes: set[str] = field(default_factory=set)  # by torch's in-place operations, which autograd sees
    traits: set[Trait] = field(default_factory=set)
    differentiable: set[str] = field(default_factory=set)
    reference_writes: set[str] = field(default_factory=set)
    reference_result: Value = UNKNOWN
    catalogue_demands: list[Demand] = field(default_factory=list)  # those of the trace's that are our own words
    limits: dict[str, symbols.Size] = field(default_factory=dict)  # of indices and lengths, as the reference states

    @property
    def accepted(self) -> bool:
        return self.trace.rejection is None


@dataclass(frozen=True)
class Walker:
    graph: CallGraph
    entry: Definition
    structure: Structure
    init_arguments: list[Value]
    spec: Spec  # with what its builder gives
    builder: InputBuilder | None = None
    reference: Reference | None = None
    skipped_guesses: int = 0
    on_ascend: bool = False
    discovers: bool = False  # a lesson that would change the structure is raised, for the caller to act on

    @property
    def signature(self) -> Signature:
        """With the members of each container in its place."""
        return self.structure.flat

    @property
    def binding(self) -> dict[str, str]:
        return self.reference.binding if self.reference else {}

    @cached_property
    def documented(self) -> dict[str, tuple[symbols.Size, ...]]:
        """The shapes that annotations and docstrings give, in the spec's dimensions where it has them."""
        given = {name: stated(argument) for name, argument in self.spec.arguments.items()}
        return documented_shapes.joined(documented_shapes.shapes(self.signature, self.entry), Reading(given).shapes)

    def is_bound(self, name: str) -> bool:
        """Whether the reference gets this argument."""
        return root_of(name) in self.binding.values()

    def reference_uses(self, name: str) -> bool:
        """One that only repeats the operator's signature says nothing of this argument."""
        theirs = [their for their, our in self.binding.items() if our == root_of(name)]
        body = signature_of(self.reference.definition).function.body if self.reference else []
        return sum(isinstance(node, cst.Name) and node.value in theirs for node in body) > len(theirs)

    def sample_of(self, name: str) -> TensorSample | None:
        return self.reference.tensors.get(name) if self.reference else None

    def values_of(self, name: str) -> tuple[Value, ...]:
        """Those that the reference knows to be valid."""
        return self.reference.values.get(name, ()) if self.reference else ()

    def vouched_for(self, name: str) -> tuple[Value, ...]:
        """Those that the operator has to take, since it is surely the reference's like."""
        return self.values_of(name) if self.reference and not self.reference.is_hint else ()

    def default_of(self, parameter: Parameter, scope: Definition | None = None) -> Value:
        interpreter = Interpreter(self.graph, CallTrace(), enters_kernels=False)
        frame = TracedFrame(scope or self.structure.scope_of(parameter.name), {})
        return interpreter.evaluate(parameter.default, frame) if parameter.default else UNKNOWN

    def at_default(self, parameter: Parameter) -> Given:
        value, form = self.default_of(parameter), self.structure.forms.get(parameter.name)
        return Given(ParameterKind.VALUE, value.name, form=form) if form else Given(ParameterKind.VALUE, value)

    def supplied(self, parameter: Parameter, kind: str | None = None) -> Given:
        """What to pass for a parameter of this kind, or else of its annotated one."""
        usual = conventions.usual_value(parameter.name)
        if parameter.name in self.spec.arguments:
            return stated(self.spec.arguments[parameter.name])
        if form := self.structure.forms.get(parameter.name):
            return Given(ParameterKind.VALUE, self.structure.choices(form)[0], chosen=True, form=form)
        if parameter.name == "normalized_shape":
            return Given(ParameterKind.LAST_SHAPE)
        if (sample := self.sample_of(parameter.name)) and sample.rank is not None:
            return new_tensor(parameter.name, sample.rank, conventions.likely_dtype(parameter) or sample.dtype)
        if values := self.values_of(parameter.name):
            return Given(ParameterKind.VALUE, values[0], chosen=True)
        match kind or conventions.annotated_kind(parameter):
            case "tensor":
                return new_tensor(parameter.name, dtype=conventions.likely_dtype(parameter))
            case "float":
                return Given(
                    ParameterKind.VALUE, usual if isinstance(usual, float) else conventions.ANY_FLOAT, chosen=True
                )
            case "flag":
                return Given(ParameterKind.VALUE, False, chosen=True)
            case "axis":
                return Given(ParameterKind.VALUE, -1, chosen=True)
            case "size" if conventions.is_block_name(parameter.name):
                return Given(ParameterKind.VALUE, conventions.BLOCK_SIZE, chosen=True)
            case "size":
                return Given(ParameterKind.SIZE, symbols.atom("dim", parameter.name))
            case "text" if choices := conventions.text_choices(parameter, self.graph.reached(self.entry)):
                return Given(ParameterKind.VALUE, choices[0], chosen=True)
            case "int" | "number":
                return Given(ParameterKind.NUMBER)
            case None:
                return Given(ParameterKind.UNDECIDED)
        return Given(ParameterKind.OBJECT)

    def walk(self, reading: Reading, *, enters_kernels: bool = True) -> Walk:
        floats: set[str] = set()
        while True:  # ends, since each lesson settles a parameter for good
            try:
                return self._walk_once(reading, enters_kernels, floats)
            except Learned as lesson:
                if self._restructures(lesson):
                    raise
                known = reading.given[lesson.name]
                if known.kind is not ParameterKind.TENSOR:
                    parameter = self.signature.parameters[self.signature.names.index(lesson.name)]
                    supplied = self.supplied(parameter, lesson.kind)
                    kept = known.example if supplied.kind is ParameterKind.SIZE else None
                    reading = reading.with_given(lesson.name, replace(supplied, example=kept))
                elif known.role or known.pinned:  # it has to stay floats, so the kernel must be converting them
                    floats.add(lesson.name)
                else:
                    reading = reading.changed(lesson.name, role=lesson.kind, dtype=_ROLE_DTYPES[lesson.kind])
            except OutOfSteps:
                raise self.refusal("its code is too long to follow") from None

    def _restructures(self, lesson: Learned) -> bool:
        """An optional argument that is an object stays at its default."""
        is_optional = any(each.name == lesson.name and each.default for each in self.signature.parameters)
        return self.discovers and lesson.use is not None and not is_optional

    def accepted_walk(self, reading: Reading, *, enters_kernels: bool = True) -> Walk | None:
        """For a reading that is only being tried: None if it is rejected, or can't be followed."""
        try:
            walk = self.walk(reading, enters_kernels=enters_kernels)
        except FindingError:
            return None
        return walk if walk.accepted else None

    def _walk_once(self, reading: Reading, enters_kernels: bool, floats: set[str]) -> Walk:
        trace = CallTrace(on_ascend=self.on_ascend, plain_floats=floats)
        walk = Walk(reading, trace)
        interpreter = Interpreter(self.graph, trace, enters_kernels=enters_kernels)
        try:
            arguments = self.structure.assembled(reading, interpreter)
            operator = interpreter.entrypoint(self.entry, self.init_arguments)
            trace.result = call_by_name(interpreter, operator, self.structure.signature, arguments)
            walk.writes = trace.written
            walk.reads = set(trace.read)
            kernel_writes = {a.tensor.owner for launch in trace.launches for a in launch.accesses if a.writes}
            walk.host_writes = walk.writes - kernel_writes
            walk.traits = set(trace.traits)
            walk.differentiable = set(trace.differentiable)
            trace.written = walk.reference_writes  # what is written from here on is the reference's doing
            trace.signed = set()  # only the reference can vouch for what a negative index means
            if self.reference is not None:
                shared = {theirs: arguments[ours] for theirs, ours in self.binding.items()}
                callee = interpreter.entrypoint(self.reference.definition, self.init_arguments)
                own = len(trace.demands)
                taken = signature_of(self.reference.definition).taking(self.binding)
                walk.reference_result = call_by_name(interpreter, callee, taken, shared | self.reference.fixed)
                walk.catalogue_demands = trace.demands[own:] if self.reference.kind == "catalogue" else []
                walk.limits = _stated_limits(self.reference, reading)
        except WouldRaise:
            trace.rejection = trace.place or (self.entry, self.entry.node)
        except Learned as lesson:
            if self.discovers or lesson.name in reading.given:
                raise
            trace.rejection = trace.place or (self.entry, self.entry.node)  # an object lacks what these inputs need
        except OutOfSteps:
            if not reading.is_stated:  # else the part that was followed will do
                raise
        return walk

    def settle(self, reading: Reading) -> Walk:
        """The nearest accepted reading in which every parameter is decided; else the one that got furthest."""
        walk = self._climb(reading)
        while walk.accepted and (decided := self.decide(walk)) != walk.reading:
            walk = self._climb(decided)
        return walk

    def _climb(self, reading: Reading) -> Walk:
        """Take any change that gets further through the checks, until all of them pass."""
        for _ in range(_MAX_MOVES):
            walk = self.walk(reading)
            if walk.accepted:
                break
            # Kernels are slow to walk, and rarely what rejects.
            quick = not self.walk(walk.reading, enters_kernels=False).accepted
            reached = self.walk(walk.reading, enters_kernels=not quick).trace.steps
            attempts = (self.walk(move, enters_kernels=not quick) for move in self.moves(walk))
            better = next((attempt for attempt in attempts if attempt.accepted or attempt.trace.steps > reached), None)
            if better is None:
                break
            reading = better.reading
        return walk

    def moves(self, walk: Walk) -> Iterator[Reading]:
        """Readings that differ in one respect, the likeliest first."""
        reading = walk.reading
        rejection = walk.trace.rejection
        about_dtype = rejection is not None and "dtype" in syntax.code(rejection[1])
        families = (_dtype_moves, _rank_moves) if about_dtype else (_rank_moves, _dtype_moves)
        for family in (partial(_wanted_moves, walk.trace.wanted), *families):
            yield from (move for move in family(reading) if move != reading and move.keeps_pins(reading))
        for parameter in self.signature.parameters:
            given = reading.given[parameter.name]
            if given.kind is ParameterKind.VALUE and given.value is None and not given.pinned:  # required after all
                supplied = self.supplied(parameter)
                shape = self.documented.get(parameter.name)
                if shape and supplied.kind is ParameterKind.TENSOR and not supplied.pinned:
                    yield reading.with_given(parameter.name, supplied.as_documented(shape))
                yield reading.with_given(parameter.name, supplied)
            elif given.chosen:
                yield from (reading.changed(parameter.name, value=v) for v in self.other_values(parameter, given.value))

    def other_values(self, parameter: Parameter, value: Value) -> list[Value]:
        if form := self.structure.forms.get(parameter.name):
            return [choice for choice in self.structure.choices(form) if choice != value]
        if isinstance(value, str):
            return [
                text for text in conventions.text_choices(parameter, self.graph.reached(self.entry)) if text != value
            ]
        return [not value] if isinstance(value, bool) else [n for n in _OTHER_NUMBERS if type(n) is type(value)]

    def decide(self, walk: Walk) -> Reading:
        """Close the parameters that no single use gave away."""
        trace = walk.trace
        reading = walk.reading
        conditions = [demand.condition for demand in trace.demands]
        sizes = [c for c in conditions if any(item.kind == "dim" for item in symbols.unknowns(c))]
        sizes += [size for shape in trace.allocated for size in shape]
        for launch in trace.launches:
            sizes += launch.counts
            sizes += [*launch.grid, *(b.limit for b in launch.bounds), *(a.offset for a in launch.accesses if a.offset)]
        as_size = {item.text for size in sizes for item in symbols.unknowns(size)}
        as_number = {item.text for size in (*conditions, *trace.branches) for item in symbols.unknowns(size)}
        for parameter in self.signature.parameters:
            name = parameter.name
            kind = reading.given[name].kind
            usual = conventions.usual_value(name)
            if kind not in (ParameterKind.UNDECIDED, ParameterKind.NUMBER):
                continue
            is_integer = name in as_size | trace.integers or (
                kind is ParameterKind.UNDECIDED and name in trace.numbers and usual is None
            )
            if is_integer and conventions.is_start_name(name):
                given = Given(ParameterKind.VALUE, 0, chosen=True)
            elif is_integer and not isinstance(usual, int):
                given = replace(self.supplied(parameter, "size"), example=reading.given[name].example)
            elif type(example := reading.given[name].example) is int and not isinstance(usual, int):
                given = Given(ParameterKind.VALUE, example, chosen=True)
            elif conventions.annotated_kind(parameter) == "int" and not isinstance(usual, int):
                given = Given(ParameterKind.VALUE, conventions.ANY_INTEGER, chosen=True, guessed=True)
            elif kind is ParameterKind.NUMBER or name in as_number or usual is not None:
                given = Given(ParameterKind.VALUE, conventions.ANY_FLOAT if usual is None else usual, chosen=True)
            elif conventions.is_flag_name(name) or name in trace.scalars:
                given = self.supplied(parameter, "flag")
            else:
                given = self.supplied(parameter, "tensor")
            reading = reading.with_given(name, given)
        return reading

    def refusal(self, reason: str, location: Location | None = None) -> FindingError:
        message = f"can't work out valid inputs for {self.entry.name}: {reason}"
        return FindingError(Code.UNKNOWN_INPUTS, message, where=location or self.entry.location)


def _stated_limits(reference: Reference, reading: Reading) -> dict[str, symbols.Size]:
    shapes = reading.shapes
    return {
        name: symbols.product(shapes[other][axis] for other, axis in sample.limit)
        for name, sample in reference.tensors.items()
        if sample.limit and name in shapes and all(axis < len(shapes.get(other, ())) for other, axis in sample.limit)
    }


def _wanted_moves(wanted: Wanted | None, reading: Reading) -> Iterator[Reading]:
    if wanted is None or wanted.name is None or wanted.name not in reading.shapes:
        return
    if wanted.rank is not None:
        yield reading.changed(wanted.name, shape=open_shape(wanted.name, wanted.rank))
        return
    if wanted.dtype in FLOATS:
        yield replace(reading, dtype=wanted.dtype)
    yield reading.changed(wanted.name, dtype=wanted.dtype)


def _rank_moves(reading: Reading) -> Iterator[Reading]:
    shapes = reading.shapes
    for name in shapes:
        yield from (reading.changed(name, shape=open_shape(name, rank)) for rank in _RANKS if rank != len(shapes[name]))
    for old in dict.fromkeys(map(len, shapes.values())):
        for rank in _RANKS:
            if rank == old:
                continue
            alike = {n: replace(reading.given[n], shape=open_shape(n, rank)) for n in shapes if len(shapes[n]) == old}
            yield replace(reading, given={**reading.given, **alike})


def _dtype_moves(reading: Reading) -> Iterator[Reading]:
    yield from (replace(reading, dtype=dtype) for dtype in FLOATS)
    for name in reading.shapes:
        yield from (reading.changed(name, dtype=dtype) for dtype in (*OTHER_DTYPES[:5], *FLOATS, *OTHER_DTYPES[5:]))
    yield from (replace(reading, dtype=dtype) for dtype in OTHER_DTYPES)
