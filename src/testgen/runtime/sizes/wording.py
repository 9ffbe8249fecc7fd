"""What a search of large sizes has shown, in words."""

import math

from testgen.model.findings import Code, Finding, Severity
from testgen.model.location import Location
from testgen.model.production import RealSize, in_words
from testgen.model.words import listing
from testgen.runtime.machine.size_faults import Confirmation
from testgen.runtime.sizes.calls import DryCall
from testgen.runtime.sizes.growth import Exploration, Occurrence
from testgen.runtime.sizes.witnesses import SizeWitness
from testgen.runtime.watch.sparse_memory import Obstacle

_MOST_NAMED = 3
_BEYOND_32_BITS = 1 << 32  # elements
_CONFIRMATIONS = {
    Confirmation.SHOWN: "confirmed by running that program on sparse memory",
    Confirmation.NOT_REACHED: "not confirmed: on sparse memory, that program couldn't be run so far",
    None: "not confirmed: the time ran out",
}
_OBSTACLES = {
    Obstacle.VALUES: "the wrapper needs real values",
    Obstacle.LENGTH: "the wrapper's or the compiler's work grows with the size",
    Obstacle.NARROW_INDICES: "an index doesn't fit its dtype",
    Obstacle.MEMORY: "no device would hold it",
}


def gib(size: float) -> str:
    figure = size / 2**30
    return f"{figure:.3g} GiB" if figure >= 0.01 else "under 0.01 GiB"


def obstacle_in_words(call: DryCall) -> str:
    if call.error:
        return call.error.message.splitlines()[0][:200]
    if call.obstacle is None:
        return "it launches no kernel"
    return _obstacle(call.obstacle, call.where)


def _obstacle(obstacle: Obstacle, where: Location | None) -> str:
    return _OBSTACLES[obstacle] + (f" at {where}" if where else "")


def finding_of(witness: SizeWitness, occurrence: Occurrence, real: RealSize | None) -> Finding:
    """`occurrence` is the witness's own, or that of another line with the same cause."""
    fault, shown = occurrence.fault, witness.occurrence
    title = "smallest failing shape" if witness.is_smallest and occurrence is shown else "a failing shape"
    lines = [f"{fault.kernel}: {fault.deed}", f"{title}: {_shape(occurrence)}"]
    if occurrence is shown and fault.code not in (Code.GRID_LIMIT, Code.BLOCK_TOO_LARGE, Code.OUTPUT_UNWRITTEN):
        lines.append(_CONFIRMATIONS[witness.confirmation])
    if real:
        lines.append(f"it also fails at {real}")
    return Finding(
        fault.code,
        "\n".join(lines),
        where=fault.where,
        next=fault.advice,
        witness=f"{shown.fault.kernel} {shown.fault.where} {shown.fault.axis}",
        size_severity=Severity.WRONG if real else Severity.LIMIT,
    )


def _shape(occurrence: Occurrence) -> str:
    case, shapes = occurrence.caller.case, occurrence.call.shapes
    largest = sorted(shapes, key=lambda name: -math.prod(shapes[name]))[:_MOST_NAMED]
    tensors = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if name in largest)
    parts = [f"{tensors} in {case.dtype}", *(f"{name}={value!r}" for name, value in case.options.items())]
    return f"{', '.join(parts)} ({in_words(_grown(occurrence))}), which takes {gib(occurrence.peak)}"


def _grown(occurrence: Occurrence) -> dict[str, int]:
    start = occurrence.caller.start
    return {name: size for name, size in occurrence.call.sizes.items() if size != start[name]}


def _bound(occurrence: Occurrence) -> str:
    others = {name: size for name, size in occurrence.call.sizes.items() if name not in _grown(occurrence)}
    return f"below {in_words(_grown(occurrence))}" + (f" (at {in_words(others)})" if others else "")


def soundness(found: Exploration, witnesses: list[SizeWitness]) -> str | None:
    if witnesses:
        least: dict[object, str] = {}  # for each kind of fault
        for each in sorted((witness.occurrence for witness in witnesses), key=lambda each: each.peak):
            least.setdefault(each.fault.code, _bound(each))
        return f"addresses are sound only {listing(dict.fromkeys(least.values()))}"
    if not found.reach:
        return None
    sizes = listing(in_words({name: size}) for name, size in found.reach.items())
    return f"addresses are sound up to {gib(found.peak)} of tensors, and up to {sizes}" + (
        ", but for the gaps" if found.unfollowed else ""
    )


def gaps_of(found: Exploration) -> list[str]:
    gaps = []
    if found.largest < _BEYOND_32_BITS:
        for obstacle, where in found.obstacles.items():
            reason = _obstacle(obstacle, where)
            gaps.append(f"addresses weren't checked with over {found.largest} elements in a tensor: {reason}")
    if places := sorted({str(where) for where in found.unfollowed if where}):
        named = [*places[:_MOST_NAMED], *([f"{len(places) - _MOST_NAMED} more"] if places[_MOST_NAMED:] else [])]
        reason = "they depend on values or trips that can't be worked out"
        gaps.append(f"at large sizes, the addresses at {listing(named)} weren't checked: {reason}")
    return gaps
