"""From what a tensor held in the calls to how a test draws it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from testgen.model.contract import Certainty, TensorArgument, Values
from testgen.model.recording import Regularity, TensorNote

if TYPE_CHECKING:
    from testgen.recordings.sizes import Sizing

_STRUCTURED = {
    Regularity.PROBABILITIES: Values.PROBABILITIES,
    Regularity.LOG_PROBABILITIES: Values.LOG_PROBABILITIES,
    Regularity.UNIT_ROWS: Values.UNIT_ROWS,
    Regularity.EQUAL_HALVES: Values.EQUAL_HALVES,
}
_NORMAL = {"randn", "randn_like", "normal", "normal_"}
_UNIFORM = {"rand", "rand_like"}
_DRAWN = {"randint", "randint_like", "randperm", "bernoulli", "bernoulli_", "random_", *_UNIFORM, *_NORMAL}
# These tie a tensor's elements to each other, or to another tensor's.
_STRUCTURING = {
    *("cumsum", "cumprod", "tril", "triu", "sort", "topk", "repeat", "repeat_interleave", "expand", "pad", "eye"),
    *("mean", "sum", "var", "std", "amax", "max", "logsumexp", "norm", "rsqrt", "cos", "sin", "polar", "inverse"),
    *("masked_fill", "masked_fill_", "where", "__setitem__", "unseen"),
}
_ENOUGH = 24  # elements, for their figures to say how they were drawn


def _is_float(tensor: TensorNote) -> bool:
    return "float" in tensor.dtype or "complex" in tensor.dtype


def _is_constant(tensor: TensorNote) -> bool:
    return tensor.low == tensor.high and (math.prod(tensor.shape) > 1 or not set(tensor.made_by) & _DRAWN)


def _structure(tensor: TensorNote) -> Values | None:
    return next((values for regularity, values in _STRUCTURED.items() if regularity in tensor.regularities), None)


def _is_signed(tensor: TensorNote) -> bool:
    return tensor.low < 0 < tensor.high or (bool(tensor.made_by) and set(tensor.made_by) <= _NORMAL)


def is_uniform(tensor: TensorNote) -> bool:
    return len(tensor.made_by) == 1 and tensor.made_by[0] in _UNIFORM


def is_offsets(tensor: TensorNote) -> bool:
    is_rising = {Regularity.SORTED} <= set(tensor.regularities) and Regularity.COUNTING not in tensor.regularities
    return not _is_float(tensor) and len(tensor.shape) == 1 and is_rising and tensor.low == 0 < tensor.high


def is_drawable(tensor: TensorNote) -> bool:
    """With no help from the source."""
    is_plain = _is_float(tensor) or tensor.dtype == "bool" or bool(set(tensor.made_by) & _DRAWN)
    return (
        is_plain or is_offsets(tensor) or bool({Regularity.POSITIONS, Regularity.UNWRITTEN} & set(tensor.regularities))
    )


def strictness(tensor: TensorNote) -> int:
    if _is_constant(tensor):
        return 3
    if not _is_float(tensor):
        return 0 if tensor.low < 0 else 1  # it shows the mark of what is ignored
    return 2 if _structure(tensor) else 0 if _is_signed(tensor) else 1


def serves(drawn: TensorNote, other: TensorNote) -> bool:
    """Whether values like the first's may stand where the second's did."""
    if _is_float(drawn) != _is_float(other):
        return False
    if not _is_float(drawn):
        return is_offsets(drawn) == is_offsets(other)
    if _structure(other) or _is_constant(other) or _is_constant(drawn):
        return _structure(other) in (None, _structure(drawn))
    if _is_signed(other):
        return True
    return not _is_signed(drawn) and (drawn.high <= 0) == (other.high <= 0) and (drawn.high <= 1 or other.high > 1)


def may_have_structure(tensor: TensorNote) -> bool:
    """Which the drawn values would lack."""
    if not _is_float(tensor) or _is_constant(tensor) or Regularity.UNWRITTEN in tensor.regularities:
        return False
    is_normal = _is_signed(tensor) and tensor.made_by == ("unseen",) and tensor.requires_grad  # a weight
    is_tied = bool(set(tensor.made_by) & _STRUCTURING) and not is_normal and not _structure(tensor)
    return is_tied or Regularity.NOT_FINITE in tensor.regularities


def with_floats(
    tensor: TensorArgument, note: TensorNote, inferred: TensorArgument | None, *, may_vary: bool
) -> TensorArgument:
    """`may_vary` is false for a constant that the reference knows nothing of."""
    is_blank = inferred is not None and inferred.values is Values.BLANK
    if Regularity.UNWRITTEN in note.regularities:
        return replace(tensor, values=Values.BLANK if is_blank else Values.ZEROS)
    if _is_constant(note):
        if note.low == 0 and (is_blank or not may_vary):
            return replace(tensor, values=Values.ZEROS)
        spread = (abs(note.low) or 1) / 2 if may_vary and math.prod(note.shape) > 1 else 0  # ones and zeros hide bugs
        return _between(tensor, note.low - spread, note.low + spread)
    structure = _structure(note)
    if structure is Values.EQUAL_HALVES:
        return replace(tensor, values=structure, range=(note.low, note.high))
    if structure:
        return replace(tensor, values=structure)
    makers = set(note.made_by)
    is_few = math.prod(note.shape) < _ENOUGH
    if is_uniform(note):
        return _between(tensor, 0, 1)
    is_usual = 0.5 <= note.deviation <= 2 and abs(note.mean) < note.deviation / 2
    if (_is_signed(note) and is_usual) or (is_few and makers and makers <= _NORMAL):
        return replace(tensor, values=Values.NORMAL)
    if is_few:
        return _between(tensor, note.low, note.high)
    reach = math.sqrt(3) * note.deviation  # uniform values with the same mean and deviation
    return _between(tensor, max(note.low, note.mean - reach), min(note.high, note.mean + reach))


def _between(tensor: TensorArgument, low: float, high: float) -> TensorArgument:
    low, high = sorted(float(f"{end:.3g}") for end in (low, high))
    return replace(tensor, values=Values.BETWEEN, range=(low, high))


def with_integers(
    tensor: TensorArgument, notes: Sequence[TensorNote | None], inferred: TensorArgument | None, sizing: Sizing
) -> TensorArgument | None:
    """None if nothing says which values are valid at other sizes."""
    given = [note for note in notes if note]

    def all_are(regularity: Regularity) -> bool:
        return all(regularity in note.regularities for note in given)

    if all_are(Regularity.UNWRITTEN):
        return replace(tensor, values=Values.ZEROS)
    if given[0].dtype == "bool":
        is_constant = all(note.low == note.high == given[0].low for note in given)
        return _between(tensor, given[0].low, given[0].low) if is_constant else replace(tensor, values=Values.BOOLEAN)
    is_distinct = all_are(Regularity.DISTINCT) and any(note.made_by[:1] != ("randint",) for note in given)
    index = Values.DISTINCT_INDEX if is_distinct else Values.INDEX
    if inferred and inferred.limit and _keeps_to(inferred, notes, sizing):
        values = index if inferred.values is Values.INDEX else inferred.values
        is_plain = values is Values.INDEX and all(note.limit for note in given)
        certainty = Certainty.INFERRED if is_plain else inferred.certainty
        return replace(tensor, values=values, limit=inferred.limit, certainty=certainty)
    if all(map(is_offsets, given)) and (
        limit := _size(tuple(int(note.high) if note else None for note in notes), sizing)
    ):
        return replace(tensor, values=Values.OFFSETS, limit=limit, certainty=Certainty.GUESSED)
    if all_are(Regularity.POSITIONS) or all_are(Regularity.COUNTING):
        return replace(tensor, values=Values.POSITIONS if all_are(Regularity.POSITIONS) else Values.COUNTING)
    if all(note.limit for note in given):
        limits = tuple(note.limit if note else None for note in notes)
        is_marked = all(note.low >= 0 or len(note.made_by) > 1 for note in given)
        if is_marked and all(note.high < (note.limit or 0) for note in given) and (limit := _size(limits, sizing)):
            return replace(tensor, values=index, limit=limit)
        if len(set(limits) - {None}) == 1 and not is_distinct:
            return _between_integers(tensor, given)
    if inferred and not inferred.limit and inferred.values in (Values.INTEGER, Values.PACKED_BITS, Values.NONZERO):
        is_data = given[0].dtype in ("int8", "uint8") or inferred.values is Values.PACKED_BITS
        if is_data or set(given[0].made_by) & _DRAWN:
            return _between_integers(tensor, given)
    if given[0].dtype in ("int8", "uint8") and given[0].low < given[0].high:
        return _between_integers(tensor, given)
    return replace(tensor, values=Values.ZEROS) if all(note.low == note.high == 0 for note in given) else None


def _between_integers(tensor: TensorArgument, given: Sequence[TensorNote]) -> TensorArgument:
    low, high = min(note.low for note in given), max(note.high for note in given)
    return replace(tensor, values=Values.BETWEEN, range=(int(low), int(high)))


def _size(vector: tuple[int | None, ...], sizing: Sizing) -> str | None:
    if name := sizing.like(vector):
        return name
    expression = sizing.relation(vector)
    return expression if expression and " * " in expression and not expression[0].isdigit() else None


def _keeps_to(inferred: TensorArgument, notes: Sequence[TensorNote | None], sizing: Sizing) -> bool:
    """Whether the calls' values are of the kind that the source suggests."""
    assert inferred.limit
    if inferred.values is Values.STARTS:
        return all(note.low == 0 and Regularity.SORTED in note.regularities for note in notes if note)
    for note, limit in zip(notes, sizing.vector_of(inferred.limit), strict=True):
        if note is None:
            continue
        checks = {
            Values.LENGTHS: limit is not None and note.low >= 0 and note.high <= limit,
            Values.OFFSETS: is_offsets(note) and note.high == limit,
        }
        if not checks.get(inferred.values, limit is not None and note.high < limit):
            return False
    return True


def as_recorded(tensor: TensorArgument, note: TensorNote) -> TensorArgument:
    """The very integers, where they are known."""
    if Regularity.UNWRITTEN in note.regularities:
        return replace(tensor, values=Values.ZEROS)
    if Regularity.COUNTING in note.regularities or Regularity.POSITIONS in note.regularities:
        return replace(tensor, values=Values.COUNTING if Regularity.COUNTING in note.regularities else Values.POSITIONS)
    if note.low == note.high or (len(note.made_by) == 1 and note.made_by[0].startswith("randint")):
        return _between_integers(tensor, [note])
    if note.elements:
        return replace(tensor, values=Values.LISTED, elements=note.elements)
    if Regularity.DISTINCT in note.regularities and note.low >= 0:
        return replace(tensor, values=Values.DISTINCT_INDEX, limit=str(int(note.high) + 1))
    is_drawn = bool(set(note.made_by) & _DRAWN) and Regularity.SORTED not in note.regularities
    return replace(_between_integers(tensor, [note]), certainty=Certainty.INFERRED if is_drawn else Certainty.GUESSED)
