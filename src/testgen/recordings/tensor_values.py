"""What sort of values a recorded tensor held, and how a test draws floats like them."""

import math
from dataclasses import replace

from testgen.model.contract import TensorArgument, Values
from testgen.model.recording import Regularity, TensorNote

_STRUCTURED = {
    Regularity.PROBABILITIES: Values.PROBABILITIES,
    Regularity.LOG_PROBABILITIES: Values.LOG_PROBABILITIES,
    Regularity.UNIT_ROWS: Values.UNIT_ROWS,
    Regularity.EQUAL_HALVES: Values.EQUAL_HALVES,
}
_NORMAL = {"randn", "randn_like", "normal", "normal_"}
_UNIFORM = {"rand", "rand_like"}
DRAWN = {"randint", "randint_like", "randperm", "bernoulli", "bernoulli_", "random_", *_UNIFORM, *_NORMAL}
# These tie a tensor's elements to each other, or to another tensor's.
_STRUCTURING = {
    *("cumsum", "cumprod", "tril", "triu", "sort", "topk", "repeat", "repeat_interleave", "expand", "pad", "eye"),
    *("mean", "sum", "var", "std", "amax", "max", "logsumexp", "norm", "rsqrt", "cos", "sin", "polar", "inverse"),
    *("masked_fill", "masked_fill_", "where", "__setitem__", "unseen"),
}
_ENOUGH = 24  # elements, for their figures to say how they were drawn


def is_float(tensor: TensorNote) -> bool:
    return "float" in tensor.dtype or "complex" in tensor.dtype


def _is_constant(tensor: TensorNote) -> bool:
    return tensor.low == tensor.high and (math.prod(tensor.shape) > 1 or not set(tensor.made_by) & DRAWN)


def _structure(tensor: TensorNote) -> Values | None:
    return next((values for regularity, values in _STRUCTURED.items() if regularity in tensor.regularities), None)


def _is_signed(tensor: TensorNote) -> bool:
    return tensor.low < 0 < tensor.high or (bool(tensor.made_by) and set(tensor.made_by) <= _NORMAL)


def is_uniform(tensor: TensorNote) -> bool:
    return len(tensor.made_by) == 1 and tensor.made_by[0] in _UNIFORM


def is_offsets(tensor: TensorNote) -> bool:
    is_rising = {Regularity.SORTED} <= set(tensor.regularities) and Regularity.COUNTING not in tensor.regularities
    return not is_float(tensor) and len(tensor.shape) == 1 and is_rising and tensor.low == 0 < tensor.high


def is_drawable(tensor: TensorNote) -> bool:
    """With no help from the source."""
    is_plain = is_float(tensor) or tensor.dtype == "bool" or bool(set(tensor.made_by) & DRAWN)
    return (
        is_plain or is_offsets(tensor) or bool({Regularity.POSITIONS, Regularity.UNWRITTEN} & set(tensor.regularities))
    )


def strictness(tensor: TensorNote) -> int:
    if _is_constant(tensor):
        return 3
    if not is_float(tensor):
        return 0 if tensor.low < 0 else 1  # it shows the mark of what is ignored
    return 2 if _structure(tensor) else 0 if _is_signed(tensor) else 1


def serves(drawn: TensorNote, other: TensorNote) -> bool:
    """Whether values like the first's may stand where the second's did."""
    if is_float(drawn) != is_float(other):
        return False
    if not is_float(drawn):
        return is_offsets(drawn) == is_offsets(other)
    if _structure(other) or _is_constant(other) or _is_constant(drawn):
        return _structure(other) in (None, _structure(drawn))
    if _is_signed(other):
        return True
    return not _is_signed(drawn) and (drawn.high <= 0) == (other.high <= 0) and (drawn.high <= 1 or other.high > 1)


def may_have_structure(tensor: TensorNote) -> bool:
    """Which the drawn values would lack."""
    if not is_float(tensor) or _is_constant(tensor) or Regularity.UNWRITTEN in tensor.regularities:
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
        return between(tensor, note.low - spread, note.low + spread)
    structure = _structure(note)
    if structure is Values.EQUAL_HALVES:
        return replace(tensor, values=structure, range=(note.low, note.high))
    if structure:
        return replace(tensor, values=structure)
    makers = set(note.made_by)
    is_few = math.prod(note.shape) < _ENOUGH
    if is_uniform(note):
        return between(tensor, 0, 1)
    is_usual = 0.5 <= note.deviation <= 2 and abs(note.mean) < note.deviation / 2
    if (_is_signed(note) and is_usual) or (is_few and makers and makers <= _NORMAL):
        return replace(tensor, values=Values.NORMAL)
    if is_few:
        return between(tensor, note.low, note.high)
    reach = math.sqrt(3) * note.deviation  # uniform values with the same mean and deviation
    return between(tensor, max(note.low, note.mean - reach), min(note.high, note.mean + reach))


def between(tensor: TensorArgument, low: float, high: float) -> TensorArgument:
    low, high = sorted(float(f"{end:.3g}") for end in (low, high))
    return replace(tensor, values=Values.BETWEEN, range=(low, high))
