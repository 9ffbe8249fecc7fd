"""Whether a call's result comes from its kernels."""

from dataclasses import dataclass
from enum import Enum

from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.model.words import listing

_MOST_NAMED = 8


class Producer(Enum):
    KERNELS = "kernels"
    UNCLEAR = "unclear"  # nothing is computed, or no disturbance could show in this result
    NO_LAUNCH = "no launch"
    IGNORED = "ignored"  # the result hardly moves with what the kernels store
    COPIED = "copied"  # they only copy, before or after torch computes

    @property
    def is_torch(self) -> bool:
        return self not in (Producer.KERNELS, Producer.UNCLEAR)


@dataclass(frozen=True)
class ComputeStep:
    """A torch call that computes something, as opposed to viewing, casting or allocating."""

    name: str
    where: Location | None

    def __str__(self) -> str:
        return f"{self.name} at {self.where}" if self.where else self.name


@dataclass(frozen=True)
class ResultSource:
    case_id: str | None
    producer: Producer
    steps: tuple[ComputeStep, ...] = ()  # on the way from the inputs to the result
    kernels: tuple[str, ...] = ()
    caught: Finding | None = None  # a launch's error, which the operator caught

    @property
    def finding(self) -> Finding:
        kernels = listing(self.kernels)
        reason = {
            Producer.NO_LAUNCH: "no kernel runs",
            Producer.IGNORED: f"what {kernels} stores has next to no effect",
            Producer.COPIED: f"{kernels} only copies",
        }[self.producer]
        lines = [f"{reason}: the result comes from torch's {in_words(self.steps)}" if self.steps else reason]
        if self.caught:
            lines.append(f"the operator catches this error: {self.caught.message}")
        where = self.steps[-1].where if self.steps else None
        return Finding(Code.KERNEL_UNUSED, "\n".join(lines), self.case_id, where=where)


def in_words(steps: tuple[ComputeStep, ...]) -> str:
    more = [f"{len(steps) - _MOST_NAMED} more"] if steps[_MOST_NAMED:] else []
    return listing([*steps[:_MOST_NAMED], *more])


def torch_compute(found: list[ResultSource]) -> str:
    """A line of coverage, for calls whose results come from their kernels."""
    steps = tuple(dict.fromkeys(step for each in found for step in each.steps))
    left = f"torch computes on the way: {in_words(steps)}" if steps else "torch computes nothing on the way"
    return f"the result follows what the kernels store; {left}"
