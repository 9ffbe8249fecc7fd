"""Follows the addresses at the sizes that the operator must reach."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from testgen.model.expressions import holds, names_in
from testgen.model.findings import Code, Finding, Severity
from testgen.model.production import RealSize, SizeSource
from testgen.runtime.sizes.caller import DryCaller
from testgen.runtime.sizes.calls import Depth, DryCall, Question
from testgen.runtime.sizes.growth import Occurrence
from testgen.runtime.sizes.witnesses import ShapeShrinker
from testgen.runtime.sizes.wording import gib, obstacle_in_words
from testgen.runtime.watch.sparse_memory import Obstacle

_MOST_CONFIGS = 64


@dataclass
class Demands:
    """What the real sizes have shown."""

    faults: dict[object, tuple[Occurrence, RealSize]] = field(default_factory=dict)  # by site
    errors: list[Finding] = field(default_factory=list)
    followed: list[RealSize] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    def follow(self, caller: DryCaller, needs: tuple[str, ...], real: RealSize, *, is_plain: bool) -> None:
        """Other options than the plain ones may rule a size out."""
        suits = all(holds(need, real.sizes) for need in needs if names_in(need) <= real.sizes.keys())
        sizes = caller.resolve(real.sizes, overrules=True) if suits else None
        call = sizes and caller.call(sizes, Question(Depth.ADDRESSES))
        if not call:
            if is_plain:
                self.gaps.append(f"no valid sizes were found with {real}")
            return
        for each in call, *_other_grids(caller, call):
            for site in (site for site in each.faults if site not in caller.usual.faults):
                occurrence = Occurrence(caller, dict(real.sizes), each, site)
                if not ShapeShrinker(occurrence, ()).follows_from_other_sizes():
                    self.faults.setdefault(site, (occurrence, real))
        if is_plain:
            self._conclude(caller, call, real)

    def _conclude(self, caller: DryCaller, call: DryCall, real: RealSize) -> None:
        asked = str(real)
        # The operator took a recorded call, so if it refuses one like it, the likeness is at fault.
        is_refused = call.error and call.error.code is Code.INPUT_REJECTED and real.source is not SizeSource.RECORDING
        if caller.got_through(call) or call.unlaunched:
            self.followed.append(real)
        elif call.error and (is_refused or call.error.code is Code.KERNEL_ERROR):
            code = Code.OPERATOR_ERROR if is_refused else call.error.code
            message = f"at {asked}: {call.error.message}"
            advice = "Make the operator take these sizes, or correct them."
            self.errors.append(
                replace(
                    call.error, code=code, message=message, next=advice, witness=asked, size_severity=Severity.WRONG
                )
            )
        elif call.obstacle is Obstacle.MEMORY:
            self.gaps.append(f"no device of {gib(caller.bench.memory)} holds {asked}: raise --device-memory")
        else:
            self.gaps.append(f"the addresses weren't checked at {asked}: {obstacle_in_words(call)}")


def _other_grids(caller: DryCaller, call: DryCall) -> Iterator[DryCall]:
    """An autotuner launches every config."""
    for config in range(1, min(call.config_count, _MOST_CONFIGS)):
        yield caller.call(call.sizes, Question(config=config))
