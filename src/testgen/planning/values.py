"""Values that find bugs. Each family reshapes a normal draw `x`, and is tried only where it can tell something."""

from collections.abc import Callable
from dataclasses import dataclass

from testgen.model.contract import Contract, Trait, Values

NOT_FINITE = ("minus-inf", "nan", "non-finite")  # the families that have such values
EVERY_TENSOR = "all-"  # how a family's id begins if it reshapes weights and biases too


@dataclass(frozen=True)
class Judge:
    """What is known of the reference."""

    exists: bool = False
    orders_ties_freely: bool = False  # as topk and sort do
    knows_epsilon: bool = True  # False if it has one of its own, where the operator hides another
    guards_zero: bool = False  # it is the user's, and has a floor or a test that keeps it from dividing by 0
    allows_empty: bool = False  # it is the user's, and reduces its sequences in a way that is defined for none
    defines_nan: bool = False  # it picks among its values, which torch orders with NaN, or it looks for NaN itself
    allows_impossible: bool = False  # it is the user's, and takes 0 * log(0) as 0
    classifies: bool = False  # all that it does is tell infinities or NaN from numbers


@dataclass(frozen=True)
class ValueFamily:
    id: str
    expression: str
    reason: str
    applies: Callable[[frozenset[Trait], Judge], bool]
    amplifies_rounding: bool = False  # so only float32 can tell a fault from it, after a matrix product
    dtype: str | None = None


def _normalises(traits: frozenset[Trait], judge: Judge) -> bool:
    return judge.exists and judge.knows_epsilon and {Trait.SUMS, Trait.TAKES_ROOT} <= traits


def _divides_by_row(traits: frozenset[Trait], judge: Judge) -> bool:
    reduces = bool(traits & {Trait.SUMS, Trait.TAKES_MAXIMUM}) and Trait.MULTIPLIES_MATRICES not in traits
    return _normalises(traits, judge) or (judge.guards_zero and reduces)


def _sums_plainly(traits: frozenset[Trait], judge: Judge) -> bool:
    return Trait.SUMS in traits and Trait.MULTIPLIES_MATRICES not in traits


def _only_sums(traits: frozenset[Trait], judge: Judge) -> bool:
    return judge.exists and _sums_plainly(traits, judge)


def _grows_by_summing(traits: frozenset[Trait], judge: Judge) -> bool:
    return judge.exists and bool(traits) and traits <= {Trait.SUMS, Trait.MULTIPLIES_MATRICES}


def _picks_maximum(traits: frozenset[Trait], judge: Judge) -> bool:
    return _only_maximum(traits, judge) and not judge.orders_ties_freely and Trait.TAKES_ROOT not in traits


def _only_maximum(traits: frozenset[Trait], judge: Judge) -> bool:
    return judge.exists and Trait.TAKES_MAXIMUM in traits and Trait.MULTIPLIES_MATRICES not in traits


def _ranks_nan(traits: frozenset[Trait], judge: Judge) -> bool:
    return judge.defines_nan and Trait.LOOKS_FOR_NAN in traits and Trait.MULTIPLIES_MATRICES not in traits


_LARGE = "large, so an overflow along the way shows"
_POSITION = "torch.arange(x.numel()).view(x.shape)"
FAMILIES = (
    ValueFamily("negative", "-x.abs() - 0.5", "all negative, so a padding or a start of 0 shows", lambda *_: True),
    ValueFamily("large", "100 * x", _LARGE, lambda traits, _: Trait.HALF_EXPONENTIAL not in traits, True),
    # Below 20, a sound sigmoid in float16 flushes results to zero that the dtype could still hold.
    ValueFamily("large", "100 * x + 20 * x.sign()", _LARGE, lambda traits, _: Trait.HALF_EXPONENTIAL in traits, True),
    ValueFamily("tied", "x.round()", "many equal values and zeros", lambda traits, judge: not judge.orders_ties_freely),
    ValueFamily("tiny", "1e-4 * x", "tiny, so an epsilon matters", _normalises),
    ValueFamily("zero-row", f"x * ({_POSITION} >= x.shape[-1])", "one row is all zero", _divides_by_row),
    ValueFamily("offset", "x + 100", "a mean far from 0, so padding and cancellation show", _only_sums, True),
    ValueFamily(
        "minus-inf",
        "x.masked_fill(torch.arange(x.shape[-1]) < x.shape[-1] // 2, -torch.inf)",
        "half of each row is masked with -inf",
        _only_maximum,
    ),
    ValueFamily("half-sum", "500 + 100 * x.abs()", "sums that overflow float16", _sums_plainly, dtype="float16"),
    ValueFamily(
        "far-below", "0.1 * x - 1000", "close together and far below 0, where a maximum matters", _picks_maximum
    ),
    ValueFamily("rising", "x.flatten().sort()[0].view(x.shape)", "the maximum comes last", _picks_maximum),
    ValueFamily("nan", "x.masked_fill(x == x.min(), torch.nan)", "one NaN, which the kernel looks for", _ranks_nan),
    ValueFamily(
        "non-finite",
        "(x / (x.abs() < 1)).masked_fill(x.abs() < 0.2, torch.nan)",
        "both infinities and NaN, among numbers",
        lambda _, judge: judge.classifies,
    ),
    ValueFamily("all-small", "0.1 * x", "every tensor is small, so the sums stay near 0", _grows_by_summing),
)
LONE_LARGE = ValueFamily(
    "lone-large", "100 * x", "large scores, each alone, so rounding can't blur them", lambda *_: True
)


def families(contract: Contract, judge: Judge) -> list[tuple[ValueFamily, str]]:
    """Those worth a case, each with its dtype."""
    if not reshaped(contract):
        return []
    chosen = []
    for family in FAMILIES:
        dtype = family.dtype or contract.dtypes[0]
        blurred = family.amplifies_rounding and dtype != "float32" and Trait.MULTIPLIES_MATRICES in contract.traits
        if (
            contract.precedent
            and Trait.TAKES_MAXIMUM in contract.traits
            and len(reshaped(contract)) < len(contract.tensors)
        ):
            blurred |= dtype != "float32" and (family.amplifies_rounding or bool(family.dtype))  # scores, made by sums
        is_moot = family.id.startswith(EVERY_TENSOR) and len(reshaped(contract)) == len(contract.tensors)
        if dtype in contract.dtypes and not blurred and not is_moot and family.applies(contract.traits, judge):
            chosen.append((family, dtype))
    return chosen


def reshaped(contract: Contract) -> tuple[str, ...]:
    """The tensors that carry the data: the largest and its like, but not weights or a matrix product's other side."""
    free = [t for t in contract.tensors if t.values is Values.NORMAL and not t.optional and t.shape]
    first = max(free, key=lambda tensor: len(tensor.shape), default=None)
    if first is None:
        return ()
    if Trait.MULTIPLIES_MATRICES in contract.traits:
        return (free[0].name,)
    return tuple(tensor.name for tensor in free if tensor.shape == first.shape)
