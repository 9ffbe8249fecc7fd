"""From the calls' shapes to named dimensions and how they relate.

Two axes are kept apart only where the calls or the source show that they may differ. Tying them can cost a bug, and
parting them wrongly makes an invalid input.
"""

import itertools
import keyword
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from testgen.model.contract import Certainty, Contract, TensorArgument
from testgen.model.expressions import FUNCTIONS, evaluate, names_in
from testgen.recordings import tensor_values
from testgen.recordings.calls import Axis, FlatCall, Vector, agrees, axes_of, known, varies

_RESERVED = {"id", "why", "dtype", "l", "O", "I", "count", "index", "values", *FUNCTIONS}
_LETTERS = "MNKBHDPQRSTUVW"
_DIVISORS = (2, 4, 8, 16, 32, 64, 128, 256)
_LEAST_ALIGNED = 8  # that a smaller size is even says nothing
_USUAL_LEAST = 16


@dataclass
class CallSizes:
    calls: Sequence[FlatCall]
    columns: dict[str, Vector] = field(default_factory=dict)  # by dimension
    shapes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    from_source: set[str] = field(default_factory=set)  # tensors whose shapes the source gives too
    doubtful: set[str] = field(default_factory=set)  # tensors with a size that may follow from others unseen
    conditions: list[str] = field(default_factory=list)

    def vector_of(self, expression: str) -> Vector:
        return tuple(_value(expression, self.sample(number)) for number in range(len(self.calls)))

    def sample(self, number: int) -> dict[str, int]:
        return {name: size for name, column in self.columns.items() if (size := column[number]) is not None}

    def like(self, vector: Vector) -> str | None:
        """The dimension that has these sizes. Where several have, they become one."""
        names = [name for name, column in self.columns.items() if agrees(vector, column)]
        self.tie(names)
        return next(iter(names), None)

    def tie(self, sizes: Collection[str]) -> None:
        first, *others = [*dict.fromkeys(sizes)] or [""]
        pairs = (f"{first} == {other}" for other in others if agrees_where_known(*map(self.vector_of, (first, other))))
        self.conditions += [each for each in pairs if each not in self.conditions]

    def relation(self, vector: Vector, numbers: Collection[int] = ()) -> str | None:
        """The simplest expression that has these sizes."""
        return next(
            (text for text in _expressions(self.columns, numbers) if agrees(vector, self.vector_of(text))), None
        )


def agrees_where_known(a: Vector, b: Vector) -> bool:
    shared = [(x, y) for x, y in zip(a, b, strict=True) if x is not None and y is not None]
    return bool(shared) and all(x == y for x, y in shared)


def _value(expression: str, sizes: dict[str, int]) -> int | None:
    try:
        return int(evaluate(expression, sizes))
    except (KeyError, ArithmeticError, ValueError, TypeError):
        return None


def _expressions(columns: dict[str, Vector], numbers: Collection[int]) -> Iterator[str]:
    names = [name for name, column in columns.items() if max(known(column)) > 1]
    yield from (f"{name} + 1" for name in columns)
    yield from (f"{name} - 1" for name in names)
    yield from (f"{a} * {b}" for a, b in itertools.combinations(names, 2))
    for number in dict.fromkeys([*numbers, 2]):
        yield from (f"{number} * {name}" for name in names)
        yield from (f"cdiv({name}, {number})" for name in names)
    yield from (f"{a} + {b}" for a, b in itertools.combinations(names, 2))
    yield from (f"{a} * {b} * {c}" for a, b, c in itertools.combinations(names, 3))
    varying = [name for name in names if varies(columns[name])]
    for number in 3, *_DIVISORS[1:]:
        yield from (f"{number} * {name}" for name in varying)
        yield from (f"cdiv({name}, {number})" for name in varying)
    yield from (f"{a} * {a}" for a in varying)


def sizing_of(
    calls: Sequence[FlatCall], inferred: Contract | None, fixed: Collection[int], taken: Collection[str]
) -> CallSizes:
    """`inferred` is the source's own reading. `fixed` are the sizes that a module is built with."""
    sizing = CallSizes(calls)
    axes = axes_of(calls)
    ranks = {name: len(tensor.shape) for call in calls for name, tensor in call.tensors.items()}
    sure = [t for t in (inferred.tensors if inferred else ()) if t.certainty is not Certainty.GUESSED or t.limit]
    _take_from_source(sizing, [tensor for tensor in sure if ranks.get(tensor.name) == len(tensor.shape)], axes)
    model = calls[0]
    # The tensors that carry the data name the dimensions, and the others follow from them.
    for name in sorted(
        ranks.keys() - sizing.shapes.keys(), key=lambda name: (name != model.leading, -ranks[name], name)
    ):
        is_first = not sizing.columns and not sizing.shapes
        shape = []
        for vector in (axes[name, axis] for axis in range(ranks[name])):
            constant = None if varies(vector) else known(vector)[0]
            if constant and (constant in fixed or name in model.weights):
                size: str | None = str(constant)
            elif is_first:  # two small sizes of one tensor are equal by chance
                size = sizing.like(vector) if max(known(vector)) >= _USUAL_LEAST else None
            else:
                size = sizing.like(vector) or _derived(name, vector, sizing)
            if size is None:
                size = _name_for(vector, calls, {*taken, *sizing.columns})
                sizing.columns[size] = vector
            shape.append(size)
        sizing.shapes[name] = tuple(shape)
    _fix(sizing, fixed)
    sizing.shapes = {name: sizing.shapes[name] for name in ranks}
    return sizing


def _derived(tensor: str, vector: Vector, sizing: CallSizes) -> str | None:
    """A size that equals no other. None makes it a dimension of its own."""
    numbers = [value for value in sizing.calls[0].scalars.values() if type(value) is int and value > 1]
    is_offsets = any(tensor_values.is_offsets(call.tensors[tensor]) for call in sizing.calls if tensor in call.tensors)
    if not varies(vector) and known(vector)[0] < _LEAST_ALIGNED and not is_offsets:
        return str(known(vector)[0])  # so small a size fits some relation by chance
    size = _exact(sizing.relation(vector, numbers), vector, sizing)
    if size is None or not varies(vector):
        sizing.doubtful.add(tensor)
    return size


def _exact(expression: str | None, vector: Vector, sizing: CallSizes) -> str | None:
    """A quotient that never left a remainder may not allow one."""
    if expression is None or not expression.startswith("cdiv("):
        return expression
    name, divisor = expression[5:-1].split(", ")
    if any(size and size % int(divisor) for size, own in zip(sizing.columns[name], vector, strict=True) if own):
        return expression
    sizing.conditions.append(f"{name} % {divisor} == 0")
    return f"{name} // {divisor}"


def _take_from_source(sizing: CallSizes, tensors: list[TensorArgument], axes: dict[Axis, Vector]) -> None:
    """Each shape that fits every call."""
    for tensor in sorted(
        tensors, key=lambda tensor: not all(size.isidentifier() or size.isdigit() for size in tensor.shape)
    ):
        trial = CallSizes(sizing.calls, dict(sizing.columns))
        for axis, size in enumerate(tensor.shape):
            name, _, shift = size.partition(" + ")
            if name.isidentifier() and (shift.isdigit() or not shift):
                own = [each and each - int(shift or 0) for each in axes[tensor.name, axis]]
                before = trial.columns.get(name, own)
                trial.columns[name] = tuple(a if a is not None else b for a, b in zip(before, own, strict=True))
        is_sound = all(min(known(column)) > 0 for column in trial.columns.values())
        if is_sound and all(
            agrees(axes[tensor.name, axis], trial.vector_of(size)) for axis, size in enumerate(tensor.shape)
        ):
            sizing.columns, sizing.shapes[tensor.name] = trial.columns, tensor.shape
            sizing.from_source.add(tensor.name)


def _fix(sizing: CallSizes, fixed: Collection[int]) -> None:
    """A size that the module was built with stays, unless the source shows that another axis is that size."""
    spelt = {int(size) for name in sizing.from_source for size in sizing.shapes[name] if size.isdigit()}
    for name, column in sizing.columns.items():
        if not varies(column) and (size := known(column)[0]) in fixed and size > 1 and size not in spelt:
            sizing.conditions.append(f"{name} == {size}")


def _name_for(vector: Vector, calls: Sequence[FlatCall], taken: Collection[str]) -> str:
    theirs = [name for call in calls for name in call.call.names]
    alike = (n for n in theirs if agrees_where_known(vector, tuple(call.call.names.get(n) for call in calls)))
    spare = (*alike, *_LETTERS, *(f"D{number}" for number in range(len(taken) + 1)))
    return next(
        n
        for n in spare
        if n.isascii() and len(n) < 16 and n not in {*taken, *_RESERVED} and not keyword.issoftkeyword(n)
    )


def habits_of(sizing: CallSizes) -> list[str]:
    """What held in every call."""
    found = equalities(sizing, range(len(sizing.calls)))
    for name, column in sizing.columns.items():
        sizes = known(column)
        least, most = min(sizes), max(sizes)
        if most == 1:
            found.append(f"{name} == 1")
        elif least > 1:
            found.append(f"{name} >= {_USUAL_LEAST if least >= _USUAL_LEAST else 2}")
        if most >= _LEAST_ALIGNED:
            found.append(f"{name} <= {most}")
        if least >= _LEAST_ALIGNED:
            divisors = [divisor for divisor in _DIVISORS if math.gcd(*sizes) % divisor == 0 and divisor <= 64]
            found += [f"{name} % {divisor} == 0" for divisor in divisors[-1:]]
            if all(size.bit_count() == 1 for size in sizes):
                found.append(f"{name} == next_power_of_2({name})")
    return found


def groupings(sizing: CallSizes) -> list[str]:
    """A dimension equals a small one in some calls and is a multiple of it in the rest, as grouped heads are."""
    found = []
    for a, b in itertools.permutations(sizing.columns, 2):
        pairs = [(x, y) for x, y in zip(sizing.columns[a], sizing.columns[b], strict=True) if x and y]
        is_grouped = all(x % y == 0 for x, y in pairs) and {x == y for x, y in pairs if y > 1} == {True, False}
        if is_grouped and _are_fellows(sizing, a, b) and min(y for _, y in pairs if y > 1) < _USUAL_LEAST:
            found.append(f"{a} % {b} == 0")
    return found


def _are_fellows(sizing: CallSizes, a: str, b: str) -> bool:
    """The same axis of two tensors, counted from the last."""
    ours, theirs = ({shape[::-1].index(name) for shape in sizing.shapes.values() if name in shape} for name in (a, b))
    return bool(ours & theirs) and not _share_a_tensor(sizing, a, b)


def equalities(sizing: CallSizes, numbers: Collection[int]) -> list[str]:
    """Between dimensions, in these calls. Small sizes are equal by chance."""
    columns = {name: tuple(column[number] for number in numbers) for name, column in sizing.columns.items()}
    pairs = itertools.combinations([name for name in columns if known(columns[name])], 2)
    found = []
    for a, b in pairs:
        is_chance = max(known(columns[a])) < _LEAST_ALIGNED and not varies(columns[a]) and _share_a_tensor(sizing, a, b)
        if agrees_where_known(columns[a], columns[b]) and not is_chance:
            found.append(f"{a} == {b}")
    return found


def _share_a_tensor(sizing: CallSizes, a: str, b: str) -> bool:
    return any({a, b} <= {name for size in shape for name in names_in(size)} for shape in sizing.shapes.values())


def loose_dimensions(sizing: CallSizes) -> set[str]:
    """Those that only one further tensor has, and that the source says nothing of."""
    holders = {name: [t for t, shape in sizing.shapes.items() if name in shape] for name in sizing.columns}
    settled = {*sizing.from_source, sizing.calls[0].leading}
    return {name for name, tensors in holders.items() if len(tensors) == 1 and tensors[0] not in settled}


def entangled_dimensions(sizing: CallSizes, options: Collection[str]) -> list[str]:
    """Small ones of further tensors that change only when an integer option does, as a filter with its padding."""
    leading = {name for size in sizing.shapes[sizing.calls[0].leading] for name in names_in(size)}
    found = []
    for name, column in sizing.columns.items():
        if name in leading or not varies(column) or max(known(column)) >= _USUAL_LEAST:
            continue
        for option in options:
            pairs = {(call.scalars.get(option), size) for call, size in zip(sizing.calls, column, strict=True) if size}
            values = [value for value, _ in pairs]
            if all(type(value) is int and value >= 0 for value in values) and len(set(values)) == len(pairs):
                found.append(name)
    return list(dict.fromkeys(found))
