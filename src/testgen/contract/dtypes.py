"""Which dtypes to test."""

from dataclasses import dataclass, replace

from testgen.contract.reader import FLOATS, Reader, Walk
from testgen.contract.tracing.values import Tensor, leaves
from testgen.model.contract import Certainty, Narrowing
from testgen.model.words import listing
from testgen.source.weights import holds_weights


@dataclass(frozen=True)
class Dtypes:
    names: tuple[str, ...]
    certainty: Certainty = Certainty.DECLARED
    note: str = ""  # the assumption behind them
    gaps: tuple[str, ...] = ()


def choose_dtypes(reader: Reader, walk: Walk, narrowing: Narrowing) -> Dtypes:
    reading, trace = walk.reading, walk.trace

    def accepts(dtype: str) -> bool:
        return reader.walk(replace(reading, dtype=dtype), enters_kernels=False).accepted

    if reader.spec.dtypes:
        return Dtypes(reader.spec.dtypes)
    if reading.dtype not in FLOATS or not walk.accepted:
        return Dtypes((reading.dtype,))
    if all(reading.given[name].dtype for name in reading.shapes):
        return Dtypes((reading.dtype,), Certainty.INFERRED)
    accepted = [dtype for dtype in FLOATS if accepts(dtype)]
    remaining = [dtype for dtype in accepted if dtype not in narrowing.without_dtypes] or accepted
    if not accepts("float64"):
        return Dtypes(tuple(remaining))
    results = [leaf.dtype for leaf in leaves(trace.result) if isinstance(leaf, Tensor) and leaf.dtype]
    fixed = {dtype.name for dtype in results if dtype.is_float and not dtype.follows_input}
    moves = reader.reference is None or holds_weights(reader.reference.definition)  # to each case's dtype
    narrowest = (
        (trace.literal_halves, "a kernel casts to it by name"),
        (
            set() if any(d.follows_input for d in results) or walk.writes else fixed,
            "the result is always of that dtype",
        ),
        ({"float32"} if trace.computes_in_input_dtype else set(), "a kernel does its sums or math without widening"),
        ({"float32"} if trace.has_parameters and not moves else set(), "the module's parameters are of that dtype"),
    )
    chosen, reason = next(((names, why) for names, why in narrowest if names.intersection(remaining)), (remaining, ""))
    kept = [dtype for dtype in remaining if dtype in chosen]
    if narrowing.without_dtypes:
        reason = f"it raises an error on {listing(narrowing.without_dtypes)}"
    untried = [dtype for dtype in accepted if dtype not in kept]
    gaps = (f"{listing(untried)} would be accepted too, untested: assert the dtypes that are meant",) if untried else ()
    tested = f"only {listing(kept)}, since {reason}" if reason else listing(kept)
    return Dtypes(tuple(kept), Certainty.INFERRED, f"the operator checks no dtype: testing {tested}", gaps)
