"""The tensors that a reference can be given: an operator's arguments, and what they are copies of."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from testgen.runtime.recording import graph
from testgen.runtime.recording.graph import Provenance, TensorUse


@dataclass(frozen=True)
class Known:
    """A tensor that the reference can be given."""

    expression: str
    use: TensorUse
    family: frozenset[Provenance]  # what it is a copy of


def known_tensors(arguments: dict[str, TensorUse]) -> list[Known]:
    """Each argument; and then what it is a transposition of."""
    direct, turned = [], []
    for expression, use in arguments.items():
        chain = list(copies(use))
        direct.append(Known(expression, use, frozenset(each.origin for each in chain)))
        step = chain[-1].origin.step
        if step and step.operand and (axes := graph.axes_of(step, len(use.shape))):
            back = ", ".join(map(str, graph.inverse(axes)))
            family = frozenset(each.origin for each in copies(step.operand))
            turned.append(Known(f"{expression}.permute({back})", replace(step.operand, dtype=use.dtype), family))
    return direct + turned


def copies(use: TensorUse) -> Iterator[TensorUse]:
    """The tensor, and each earlier one that it is a copy of."""
    following: TensorUse | None = use
    while following:
        yield following
        origin = following.origin
        following = origin.step.operand if origin.step and origin.step.name in graph.COPIES else origin.inner


def without_copies(use: TensorUse) -> TensorUse:
    while (step := use.origin.step) and step.name in graph.COPIES and step.operand:
        use = step.operand
    return use
