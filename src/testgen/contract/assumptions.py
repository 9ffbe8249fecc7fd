"""A contract's assumptions and gaps, in words."""

from collections.abc import Collection

from testgen.contract.walker import Walk
from testgen.model.contract import Certainty, Contract, ScalarArgument, SizeArgument, TensorArgument, Values
from testgen.model.words import listing

_HOLDS = {
    Values.POSITIVE: "positive values, as a logarithm, a root or a divisor needs",
    Values.NONZERO: "integers other than 0, as a divisor needs",
    Values.PROBABILITIES: "probabilities",
    Values.LOG_PROBABILITIES: "log-probabilities",
    Values.INDEX: "indices",
    Values.DISTINCT_INDEX: "distinct indices",
    Values.LENGTHS: "lengths",
    Values.OFFSETS: "cumulative offsets",
    Values.STARTS: "the starts of sequences",
}


def assumptions(contract: Contract, stated: Collection[str]) -> list[str]:
    """`stated` are the arguments that a spec describes."""
    open_arguments = [argument for argument in contract.arguments if argument.certainty is not Certainty.DECLARED]
    tensors = [argument for argument in open_arguments if isinstance(argument, TensorArgument)]
    first = contract.tensors[0].name if contract.tensors else None

    def shapes(certainty: Certainty) -> str:
        chosen = [
            t for t in tensors if t.certainty is certainty and (t.name != first or certainty is Certainty.GUESSED)
        ]
        return listing(f"{tensor.name} is ({', '.join(tensor.shape)})" for tensor in chosen)

    scalars = listing(f"{a.name}={a.value!r}" for a in open_arguments if isinstance(a, ScalarArgument))
    sizes = listing(f"{a.name} is {a.size}" for a in open_arguments if isinstance(a, SizeArgument) and a.size != a.name)
    undeclared = [c.condition for c in contract.constraints if c.certainty is not Certainty.DECLARED]
    ranged = [tensor for tensor in contract.tensors if tensor.name not in stated]
    rounding = "its result is rounded to the operator's" if contract.rounds_reference else ""
    notes = {
        "guessed shapes": shapes(Certainty.GUESSED),
        "from how the kernels index them": shapes(Certainty.INFERRED),
        "chosen, for want of defaults": scalars,
        "used as sizes": sizes,
        **{f"given {what}": listing(t.name for t in tensors if t.values is kind) for kind, what in _HOLDS.items()},
        "as documented, or as the reference needs": listing(
            f"{t.name} from {t.range[0]:g} to {t.range[1]:g}" for t in ranged if t.range
        ),
        "the reference gives a wider dtype": rounding,
        "needed, though not asserted": listing(condition for condition in undeclared if len(condition) < 60),
    }
    return [f"{title}: {text}" for title, text in notes.items() if text]


def gaps(walk: Walk, unvaried: list[str]) -> tuple[str, ...]:
    found = []
    if unvaried:
        found.append(f"left at the default: {listing(unvaried)}")
    if walk.trace.declared and not walk.reading.dimensions:
        found.append("the kernel is compiled for one fixed shape, so the cases vary only in their values")
    return tuple(found)
