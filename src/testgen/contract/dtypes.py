"""Which dtypes to test."""

import re
from dataclasses import dataclass, replace

from testgen.contract.tracing.values import Tensor, leaves
from testgen.contract.walker import OTHER_DTYPES, Walk, Walker
from testgen.model.case import FLOATS
from testgen.model.contract import Certainty, Narrowing
from testgen.model.words import listing
from testgen.source import syntax
from testgen.source.weights import holds_weights


@dataclass(frozen=True)
class Dtypes:
    names: tuple[str, ...]
    certainty: Certainty = Certainty.DECLARED
    note: str = ""  # the assumption behind them
    gaps: tuple[str, ...] = ()


def choose_dtypes(walker: Walker, walk: Walk, narrowing: Narrowing) -> Dtypes:
    reading = walk.reading
    trace = walk.trace

    def accepts(dtype: str) -> bool:
        return walker.walk(replace(reading, dtype=dtype), enters_kernels=False).accepted

    if walker.spec.dtypes:
        return Dtypes(walker.spec.dtypes)
    if reading.dtype not in FLOATS or not walk.accepted:
        return Dtypes((reading.dtype,))
    is_built = walker.builder is not None and "dtype" in walker.builder.parameters
    if all(reading.given[name].dtype for name in reading.shapes) and not is_built:
        return Dtypes((reading.dtype,), Certainty.INFERRED)
    accepted = [dtype for dtype in FLOATS if accepts(dtype)]
    if judged := [dtype for dtype in accepted if walker.reference and dtype in walker.reference.dtypes]:
        others = [dtype for dtype in accepted if dtype not in judged]
        gap = f"{listing(others)} would be accepted too, untested, since the reference can't judge them"
        return Dtypes(tuple(judged), Certainty.INFERRED, gaps=(gap,) if others else ())
    remaining = [dtype for dtype in accepted if dtype not in narrowing.without_dtypes] or accepted
    if trace.listed_dtypes and not all(map(accepts, ("float64", *FLOATS, "int16", "bool"))) and _lists_floats(walk):
        others = [dtype for dtype in OTHER_DTYPES if dtype in trace.listed_dtypes and accepts(dtype)]
        tried = [dtype for dtype in others if dtype not in narrowing.without_dtypes and _can_judge(walker, walk, dtype)]
        left = [dtype for dtype in others if dtype not in (*tried, *narrowing.without_dtypes)]
        gap = f"a check lists {listing(left)}, untested, since the reference or the values don't suit it"
        return Dtypes((*remaining, *tried), gaps=(gap,) if left else ())
    if not accepts("float64"):
        return Dtypes(tuple(remaining))
    results = [leaf.dtype for leaf in leaves(trace.result) if isinstance(leaf, Tensor) and leaf.dtype]
    fixed = {dtype.name for dtype in results if dtype.is_float and not dtype.follows_input}
    moves = walker.reference is None or holds_weights(walker.reference.definition)  # to each case's dtype
    if trace.literal_halves.intersection(remaining):
        chosen, reason = trace.literal_halves, "a kernel casts to it by name"
    elif fixed.intersection(remaining) and not walk.writes and not any(dtype.follows_input for dtype in results):
        chosen, reason = fixed, "the result is always of that dtype"
    elif "float32" in remaining and trace.computes_in_input_dtype:
        chosen, reason = {"float32"}, "a kernel does its sums or math without widening"
    elif "float32" in remaining and trace.has_parameters and not moves:
        chosen, reason = {"float32"}, "the module's parameters are of that dtype"
    else:
        chosen, reason = set(remaining), ""
    kept = [dtype for dtype in remaining if dtype in chosen]
    if narrowing.without_dtypes:
        reason = f"it raises an error on {listing(narrowing.without_dtypes)}"
    untried = [dtype for dtype in accepted if dtype not in kept]
    gaps = (f"{listing(untried)} would be accepted too, untested: assert the dtypes that are meant",) if untried else ()
    tested = f"only {listing(kept)}, since {reason}" if reason else listing(kept)
    return Dtypes(tuple(kept), Certainty.INFERRED, f"the operator checks no dtype: testing {tested}", gaps)


def _lists_floats(walk: Walk) -> bool:
    """A list of what is taken, and not of what is turned away."""
    return walk.reading.dtype in walk.trace.listed_dtypes


def _can_judge(walker: Walker, walk: Walk, dtype: str) -> bool:
    reference = walker.reference
    is_users = reference is not None and reference.kind != "catalogue"
    if dtype == "float64":  # a reference that goes through float32 asks for no more than that
        return not (
            reference and is_users and re.search(r"\.float\(\)|float32", syntax.code(reference.definition.node))
        )
    # The catalogue says nothing of how integers round, and our positive values and divisors would become 0.
    is_plain = not walk.trace.positive and not walk.trace.divisors and not walk.trace.has_parameters
    return is_plain and (reference is None or is_users)
