"""What inputs an operator takes. Sizes are expressions over the named dimensions."""

from dataclasses import dataclass, field, replace

from testgen.model.case import Case, Scalar
from testgen.model.compat import StrEnum
from testgen.model.containers import ClassName, Container, ValueForm, root_of
from testgen.model.expressions import holds
from testgen.model.location import Location
from testgen.model.operator import SkippedStatement
from testgen.model.precedent import Precedent
from testgen.model.production import RealSize
from testgen.model.promises import Promises


class Certainty(StrEnum):
    DECLARED = "declared"  # the operator's own checks say so
    INFERRED = "inferred"  # it follows from how the argument is used
    GUESSED = "guessed"  # so a crash on it proves nothing


class Values(StrEnum):
    NORMAL = "normal"
    POSITIVE = "positive"  # between 0.1 and 0.9: fit for a logarithm, a divisor or a probability
    PROBABILITIES = "probabilities"  # each row sums to 1
    LOG_PROBABILITIES = "log_probabilities"
    UNIT_ROWS = "unit_rows"  # each row has length 1
    EQUAL_HALVES = "equal_halves"  # each row's second half repeats its first, as in a rotary table
    BETWEEN = "between"
    BOUNDED = "bounded"  # small, and no row longer than about 1: fit for a recurrence
    INTEGER = "integer"
    PACKED_BITS = "packed_bits"  # integers in which every bit counts
    NONZERO = "nonzero"  # integers of both signs, fit for a divisor
    BOOLEAN = "boolean"
    INDEX = "index"
    DISTINCT_INDEX = "distinct_index"
    LENGTHS = "lengths"  # from 1 to the limit
    OFFSETS = "offsets"  # rising from 0 to the limit
    STARTS = "starts"  # where each of another tensor's lengths begins
    POSITIONS = "positions"  # each row counts from 0
    COUNTING = "counting"  # the whole tensor does
    LISTED = "listed"  # its elements are written out
    ZEROS = "zeros"
    BLANK = "blank"  # an output, for the operator to fill
    BUILT = "built"  # whatever the spec's builder gives


@dataclass(frozen=True)
class Dimension:
    name: str
    # Stands for the leading dimensions of tensors whose rank is free; these many of them are accepted.
    ranks: tuple[int, ...] = ()


@dataclass(frozen=True)
class Tiling:
    """A kernel walks the product of these dimensions in blocks."""

    dimensions: tuple[str, ...]
    block: int | None  # None where one block grows to hold it all


@dataclass(frozen=True)
class Constraint:
    condition: str
    certainty: Certainty
    location: Location | None = None


@dataclass(frozen=True)
class TensorArgument:
    name: str
    shape: tuple[str, ...]
    dtype: str | None = None  # None follows the case
    values: Values = Values.NORMAL
    limit: str | None = None  # of indices, lengths and offsets; for starts, the tensor of lengths
    range: tuple[float, float] | None = None
    optional: bool = False
    needs_others: bool = False  # optional, but only together with the optional tensors before it
    certainty: Certainty = Certainty.INFERRED
    elements: tuple[int, ...] = ()


@dataclass(frozen=True)
class ScalarArgument:
    name: str
    value: Scalar
    alternatives: tuple[Scalar, ...] = ()
    certainty: Certainty = Certainty.DECLARED
    needs: tuple[tuple[Scalar, str], ...] = ()  # an alternative, and a condition that it puts on the sizes
    vouched: tuple[Scalar, ...] = ()  # values that are valid by the reference, so an error on one is the operator's
    form: ValueForm | None = None  # where the values stand for a dtype, a device, a list or an enum's members


@dataclass(frozen=True)
class SizeArgument:
    """An integer, or a tuple of them, that repeats the size of a tensor."""

    name: str
    size: str | tuple[str, ...]
    certainty: Certainty = Certainty.INFERRED
    choices: tuple[int, ...] = ()  # where it is an option: its default, then the other values to try


@dataclass(frozen=True)
class BuiltArgument:
    """The spec's builder gives it, and the source shows no shape or value."""

    name: str
    is_tensor: bool = False  # surely
    certainty: Certainty = Certainty.DECLARED


Argument = TensorArgument | ScalarArgument | SizeArgument | BuiltArgument
BUILDER_SUPPLIES = ("dtype", "generator", "rng", "device")


@dataclass(frozen=True)
class InputBuilder:
    """The spec's function that builds some of a case's inputs."""

    function: ClassName
    parameters: tuple[str, ...]  # dimensions, scalar arguments, and any of BUILDER_SUPPLIES
    dimensions: tuple[str, ...]
    keys: dict[str, str | int]  # by the operator's parameter, where it is in the result


class Trait(StrEnum):
    """What the kernels do, which decides what values are worth trying."""

    SUMS = "sums"
    TAKES_MAXIMUM = "takes-maximum"
    TAKES_ROOT = "takes-root"
    HALF_EXPONENTIAL = "half-exponential"  # TileLang, unlike Triton, lets a kernel take one without widening
    LOOKS_FOR_NAN = "looks-for-nan"
    MULTIPLIES_MATRICES = "multiplies-matrices"


@dataclass(frozen=True)
class ExplicitCase:
    id: str
    reason: str
    location: Location
    dtype: str | None = None
    sizes: dict[str, int] = field(default_factory=dict)
    given: dict[str, object] = field(default_factory=dict)  # scalars, and tensors as nested lists
    expected: object = None


@dataclass(frozen=True)
class PackedBatch:
    """An optional tensor of offsets. It is given without other optional tensors, and only at these sizes."""

    name: str
    needs: tuple[str, ...]


@dataclass(frozen=True)
class Contract:
    arguments: tuple[Argument, ...]
    positional: int  # how many of `passed` go by position; the rest go by name
    dimensions: tuple[Dimension, ...]
    constraints: tuple[Constraint, ...]
    tilings: tuple[Tiling, ...]
    branches: tuple[str, ...]  # conditions on which the wrapper takes another path
    dtypes: tuple[str, ...]
    dtype_certainty: Certainty
    containers: dict[str, Container] = field(default_factory=dict)  # by name, the nested ones too
    parameters: tuple[str, ...] = ()  # the operator's, in order
    starred: str | None = None  # the one of them that is `*args`
    is_factory: bool = False  # it takes those that go by name, and gives a kernel that takes the others
    inferred_objects: tuple[str, ...] = ()  # the containers, dtypes and enums that no spec or default settles
    builder: InputBuilder | None = None
    is_stated: bool = False  # the spec leaves no tensor and no required argument to inference
    suspected: tuple[str, ...] = ()  # then, guesses at what the sizes must meet; only a run can impose one
    levels: tuple[str, ...] = ()  # conditions on which programs come in several rounds, groups or stages
    steps: tuple[str, ...] = ()  # dimensions that a loop walks one element at a time
    alignments: tuple[str, ...] = ()  # conditions such as `K % 16 == 0`, on which a kernel may skip its masks
    writes: tuple[str, ...] = ()  # what the operator does to its arguments
    mutates: tuple[str, ...] = ()  # what it is meant to do to them
    unreturned: tuple[str, ...] = ()  # those of `mutates` that aren't in its result
    destination: str | None = None  # an optional tensor that takes the result, as `out=` does
    in_place: tuple[str, tuple[str, ...]] | None = None  # a flag, and what the operator writes only when it is set
    packing: PackedBatch | None = None
    has_loops: bool = False  # a kernel has one, and so may be a recurrence
    guards_accesses: bool = False  # as TileLang does, so staying inside its tensors says nothing of its indices
    allows_empty: bool = False  # the file shows that a sequence may have no elements
    together: dict[str, Scalar] = field(default_factory=dict)  # options that can all be off their defaults at once
    apart: tuple[str, ...] = ()  # options under which the optional tensors would need other shapes
    returns_none: bool = False
    selected_output: int | None = None  # where the reference computes just one of several outputs
    selection: str = ""  # the same for a recorded reference, as a subscript
    output_dtype: str | None = None  # where it doesn't follow the inputs'
    rounds_reference: bool = False  # it only computes in a wider dtype, and doesn't cast back
    differentiable: tuple[str, ...] = ()
    uncompared: tuple[str, ...] = ()  # those of them whose gradients only finite differences can judge
    differentiates_every_output: bool = False  # and not just the first
    sentinel: tuple[str, str] | None = None  # an index tensor, and the argument or the number that marks its gaps
    traits: frozenset[Trait] = frozenset()
    explicit_cases: tuple[ExplicitCase, ...] = ()
    init_arguments: str | None = None  # the constructor's arguments, as source
    weights: dict[str, str] = field(default_factory=dict)  # arguments that stand in for a module's, and its names
    questions: dict[str, str] = field(default_factory=dict)  # by argument: what only a spec can answer
    assumptions: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()  # what the source suggests, and no case shows
    promises: Promises = field(default_factory=Promises)
    real: tuple[RealSize, ...] = ()  # sizes that it must reach
    precedent: Precedent | None = None  # where it comes from recorded calls
    skipped: tuple[SkippedStatement, ...] = field(default=(), compare=False)  # only to be shown; decides nothing

    @property
    def passed(self) -> list[str]:
        """The operator's parameters that a test gives a value."""
        roots = dict.fromkeys(map(root_of, [*(argument.name for argument in self.arguments), *self.containers]))
        return [name for name in self.parameters if name in roots] or list(roots)

    @property
    def tensors(self) -> list[TensorArgument]:
        return [argument for argument in self.arguments if isinstance(argument, TensorArgument)]

    @property
    def optional_inputs(self) -> list[TensorArgument]:
        return [tensor for tensor in self.unpacked_tensors if tensor.optional and tensor.name != self.destination]

    @property
    def unpacked_tensors(self) -> list[TensorArgument]:
        """All but the offsets of `packing`."""
        return [tensor for tensor in self.tensors if not (self.packing and self.packing.name == tensor.name)]

    def needs(self, case: Case) -> list[str] | None:
        """The conditions that its options put on its sizes, or None if the options don't go together."""
        case = replace(case, options=case.options_of(argument.name for argument in self.arguments))
        scalars = (a for a in self.arguments if isinstance(a, ScalarArgument) and a.name in case.options)
        needs = [need for a in scalars for value, need in a.needs if value == case.options[a.name]]
        if self.packing and case.options.get(self.packing.name):
            needs += self.packing.needs
        if self.precedent:
            if (recorded := self.precedent.needs(case)) is None:
                return None
            needs += recorded
        is_alone = case.options.keys() & set(self.apart) or (self.packing and case.options.get(self.packing.name))
        return None if is_alone and any(case.options.get(tensor.name) for tensor in self.optional_inputs) else needs

    def admits(self, case: Case) -> bool:
        """Whether its options go with its sizes and with each other. The constraints are another matter."""
        needs = self.needs(case)
        return needs is not None and all(holds(need, case.totals) for need in needs)

    @property
    def guessed(self) -> list[str]:
        return [argument.name for argument in self.arguments if argument.certainty is Certainty.GUESSED]


@dataclass(frozen=True)
class Narrowing:
    """What a run showed to be wrong with an assumption, for the next attempt."""

    without_dtypes: tuple[str, ...] = ()
    positive: bool = False  # the reference is undefined on values of both signs
    writes: tuple[str, ...] = ()
    without_values: tuple[str, ...] = ()  # families on which the reference is undefined
    without_cases: tuple[str, ...] = ()  # the operator turns them away
    guesses: int = 0  # how many readings of the guessed shapes have been tried
    taken: tuple[tuple[str, str], ...] = ()  # a tensor, and the dtype or the rank with which the operator runs
    bounded: bool = False  # a recurrence diverges on ordinary values
    as_recorded: bool = False  # only one recorded call's own sizes and integers are known to be valid
    conditions: tuple[str, ...] = ()  # on the sizes
    resized: tuple[tuple[str, str], ...] = ()  # a case, and a condition on its sizes alone
    largest: int | None = None  # elements in a tensor, where larger ones take too long
