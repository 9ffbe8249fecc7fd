"""How a test draws integers like a recorded tensor's: indices, lengths and offsets follow the size that bounds them."""

from collections.abc import Sequence
from dataclasses import replace

from testgen.model.contract import Certainty, TensorArgument, Values
from testgen.model.recording import Regularity, TensorNote
from testgen.recordings.sizes import CallSizes
from testgen.recordings.tensor_values import DRAWN, between, is_offsets


def with_integers(
    tensor: TensorArgument, notes: Sequence[TensorNote | None], inferred: TensorArgument | None, sizing: CallSizes
) -> TensorArgument | None:
    """None if nothing says which values are valid at other sizes."""
    given = [note for note in notes if note]

    def all_are(regularity: Regularity) -> bool:
        return all(regularity in note.regularities for note in given)

    if all_are(Regularity.UNWRITTEN):
        return replace(tensor, values=Values.ZEROS)
    if given[0].dtype == "bool":
        is_constant = all(note.low == note.high == given[0].low for note in given)
        return between(tensor, given[0].low, given[0].low) if is_constant else replace(tensor, values=Values.BOOLEAN)
    is_distinct = all_are(Regularity.DISTINCT) and any(note.made_by[:1] != ("randint",) for note in given)
    index = Values.DISTINCT_INDEX if is_distinct else Values.INDEX
    if inferred and inferred.limit and _keeps_to(inferred, notes, sizing):
        values = index if inferred.values is Values.INDEX else inferred.values
        is_plain = values is Values.OFFSETS or (values is Values.INDEX and all(note.limit for note in given))
        certainty = Certainty.INFERRED if is_plain else inferred.certainty
        return replace(tensor, values=values, limit=inferred.limit, certainty=certainty)
    if all(map(is_offsets, given)) and (
        limit := _size(tuple(int(note.high) if note else None for note in notes), sizing)
    ):
        return replace(tensor, values=Values.OFFSETS, limit=limit, certainty=Certainty.GUESSED)
    if all_are(Regularity.POSITIONS) or all_are(Regularity.COUNTING):
        return replace(tensor, values=Values.POSITIONS if all_are(Regularity.POSITIONS) else Values.COUNTING)
    limits = tuple(note.limit if note else None for note in notes)
    if any(limits):
        is_marked = all(note.low >= 0 or note.made_by != ("randint",) for note in given)
        bounded = replace(tensor, values=index, limit=_size(limits, sizing))
        if is_marked and bounded.limit and _keeps_to(bounded, notes, sizing):
            return bounded
        if len(set(limits) - {None}) == 1 and not is_distinct:
            return _between_integers(tensor, given)
    if inferred and not inferred.limit and inferred.values in (Values.INTEGER, Values.PACKED_BITS, Values.NONZERO):
        is_data = given[0].dtype in ("int8", "uint8") or inferred.values is Values.PACKED_BITS
        if is_data or set(given[0].made_by) & DRAWN:
            return _between_integers(tensor, given)
    if given[0].dtype in ("int8", "uint8") and given[0].low < given[0].high:
        return _between_integers(tensor, given)
    return replace(tensor, values=Values.ZEROS) if all(note.low == note.high == 0 for note in given) else None


def _between_integers(tensor: TensorArgument, given: Sequence[TensorNote]) -> TensorArgument:
    """The range that every call reaches, since an option may set the bound."""
    low, high = max(note.low for note in given), min(note.high for note in given)
    if low > high:
        low, high = given[0].low, given[0].high
    return replace(tensor, values=Values.BETWEEN, range=(int(low), int(high)))


def _size(vector: tuple[int | None, ...], sizing: CallSizes) -> str | None:
    if name := sizing.like(vector):
        return name
    expression = sizing.relation(vector)
    return expression if expression and " * " in expression and not expression[0].isdigit() else None


def _keeps_to(inferred: TensorArgument, notes: Sequence[TensorNote | None], sizing: CallSizes) -> bool:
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


def unchanged(tensor: TensorArgument, notes: Sequence[TensorNote]) -> TensorArgument | None:
    """None unless every call's integers follow one rule, at any size."""
    drawn = [as_recorded(tensor, note) for note in notes]
    is_rule = drawn[0].values in (Values.ZEROS, Values.COUNTING, Values.POSITIONS) or notes[0].low == notes[0].high == 0
    return drawn[0] if is_rule and len(set(drawn)) == 1 else None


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
    is_drawn = bool(set(note.made_by) & DRAWN) and Regularity.SORTED not in note.regularities
    return replace(_between_integers(tensor, [note]), certainty=Certainty.INFERRED if is_drawn else Certainty.GUESSED)
