"""Makes calls without memory that differ from one clean case only in their sizes."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from testgen.model.case import Case
from testgen.model.expressions import holds, integers_in, names_in
from testgen.model.findings import Code
from testgen.model.production import SizeSearch
from testgen.model.run import Phase
from testgen.model.solver import Sizes, solve
from testgen.runtime.backend import Variation
from testgen.runtime.devices.device_backend import DeviceBackend
from testgen.runtime.harness import blame
from testgen.runtime.process.channel import Channel
from testgen.runtime.sizes.calls import Depth, DryCall, KnownKernel, LaunchTaker, Question, tracing
from testgen.runtime.sizes.stage import Scenery
from testgen.runtime.watch.allowance import Allowance
from testgen.runtime.watch.shape_mode import ShapeMode
from testgen.runtime.watch.sparse_memory import Obstacle, Obstructed, SparseMemory, ending_at_obstacle

Group = tuple[str, ...]  # dimensions that stay equal

_ADDRESSES = Question(Depth.ADDRESSES)
_FIRST_STEPS = 200_000
_DRAWING = 16  # times the memory of the inputs, which the test's own draws may take on the way


class SearchLate(Exception):
    """The time for the search is spent."""


@dataclass
class Workbench:
    """What all calls of one search share."""

    search: SizeSearch
    stage: Scenery
    backend: DeviceBackend
    channel: Channel
    memory: float  # bytes that a device may have
    deadline: float
    kernels: dict[object, KnownKernel] = field(default_factory=dict)


class DryCaller:
    def __init__(self, bench: Workbench, case: Case, conditions: Sequence[str], first: Question = _ADDRESSES) -> None:
        self.bench, self.case = bench, case
        self.start: Sizes = case.totals | bench.search.constants
        self.conditions = [each for each in conditions if names_in(each) <= self.start.keys()]
        self._calls: dict[object, DryCall] = {}
        self._resolved: dict[object, Sizes | None] = {}
        self._steps: int | None = None
        self.usual = self.call(self.start, first)
        self._steps = 4 * self.usual.steps + 600

    def resolve(self, pinned: Mapping[str, int], *, overrules: bool = False) -> Sizes | None:
        """Valid sizes with these among them. With `overrules`, no condition on them alone counts."""
        key = *pinned.items(), overrules
        if key not in self._resolved:
            own = [each for each in self.conditions if names_in(each) <= pinned.keys()]
            others = [each for each in self.conditions if each not in own]
            wanted: Sizes | None = {**pinned, **{k: v for k, v in self.start.items() if k not in pinned}}
            assert wanted is not None
            if not overrules and not all(holds(each, pinned) for each in own):
                wanted = None
            elif not all(holds(each, wanted) for each in others):
                free = self.bench.search.groups.keys() - pinned.keys()
                wanted = solve(wanted, [*(f"{k} == {v}" for k, v in wanted.items() if k not in free), *others])
            self._resolved[key] = wanted and {name: wanted[name] for name in self.start}
        return self._resolved[key]

    def at_least(self, pinned: Mapping[str, int], group: Group, size: int) -> Sizes | None:
        """`pinned`, with the group at the first valid size from this one on."""
        steps = {
            n for each in self.conditions if names_in(each) & set(group) for n in integers_in(each) if 1 < n < size
        }
        steps |= {1 << power for power in range(size.bit_length() + 1)}
        for value in sorted({-(-size // step) * step for step in steps}):
            larger = {**pinned, **dict.fromkeys(group, value)}
            if all(holds(each, larger) for each in self.conditions if names_in(each) <= larger.keys()):
                return larger if self.resolve(larger) else None
        return None

    def at(self, pinned: Mapping[str, int] | None, question: Question | None = None) -> DryCall | None:
        """None if no valid sizes have these."""
        sizes = None if pinned is None else self.resolve(pinned)
        return None if sizes is None else self.call(sizes, question or Question())

    def case_at(self, sizes: Sizes) -> Case:
        def shaped(old: int | Sequence[int], size: int) -> int | tuple[int, ...]:
            return size if isinstance(old, int) else (*[1] * (len(old) - 1), size)

        changed = {
            name: shaped(old, sizes[name]) for name, old in self.case.sizes.items() if sizes[name] != self.start[name]
        }
        return replace(self.case, sizes=self.case.sizes | changed)

    def constants_at(self, sizes: Sizes) -> Sizes:
        return {name: sizes[name] for name, usual in self.bench.search.constants.items() if sizes[name] != usual}

    def got_through(self, call: DryCall) -> bool:
        """As far as the case itself does."""
        is_as_usual = (call.obstacle, call.where) == (self.usual.obstacle, self.usual.where)
        return (call.obstacle is None or (is_as_usual and call.obstacle is Obstacle.VALUES)) and not call.unlaunched

    def forget(self) -> None:
        """The calls so far, whose estimates of blocks may be outdated."""
        self._calls.clear()

    def call(self, sizes: Sizes, question: Question) -> DryCall:
        key = *sizes.items(), question
        if key not in self._calls:
            if time.monotonic() > self.bench.deadline:
                raise SearchLate
            with self.bench.channel.phase(Phase.CHECK):
                self._calls[key] = self._made(sizes, question)
        return self._calls[key]

    def _made(self, sizes: Sizes, question: Question) -> DryCall:
        bench, call = self.bench, DryCall(sizes, question.config)
        memory = SparseMemory(_DRAWING * bench.memory)
        steps = _FIRST_STEPS if question.of_reference else self._steps or _FIRST_STEPS
        allowance = Allowance(steps, 0.1 + min(steps, 4000) / 4000 if self._steps else 0)
        mode = bench.backend.interceptor.listener = ShapeMode(memory, allowance)
        try:
            with ending_at_obstacle(), mode:
                self._run(call, question, memory, allowance)
        except Obstructed as stop:
            call.obstacle, call.where, call.excess = stop.obstacle, stop.where, stop.excess
        except (Exception, SystemExit) as error:
            call.obstacle, call.error = Obstacle.ERROR, blame.explain(error, bench.backend, Code.OPERATOR_ERROR)
        finally:
            bench.backend.interceptor.listener = None
        call.peak, call.largest, call.steps = memory.peak, max(memory.largest, call.largest), allowance.spent
        return call

    def _run(self, call: DryCall, question: Question, memory: SparseMemory, allowance: Allowance) -> None:
        bench = self.bench
        with bench.backend.watch({}, Variation(is_trial=True)) as watch, allowance.unlimited():
            watch.dry_run = lambda launch: None  # a constructor's, which no case's size changes
            scene = bench.stage.scene(self.constants_at(call.sizes), self.case.dtype)
        memory.restart(sum(each.nbytes for each in scene.weights))
        with allowance.timed():
            inputs = scene.inputs(self.case_at(call.sizes))
            named = scene.named(inputs)
            call.shapes = {name: tuple(tensor.shape) for name, tensor in named.items()}
            call.largest = max((tensor.numel() for tensor in (*named.values(), *scene.weights)), default=0)
            memory.lower(bench.memory)
            variation = Variation(question.config, disturbance=int(question.follows_result), is_trial=True)
            with bench.backend.watch(named, variation) as watch:
                limits_grid = not bench.backend.device.startswith("npu")
                watch.dry_run = taker = LaunchTaker(call, question, bench.kernels, memory, allowance, limits_grid)
                taker.lineage = watch.lineage
                try:
                    with tracing(question.traces, call.path):
                        taker.check_output(scene.run(inputs, of_reference=question.of_reference))
                finally:
                    call.config_count = watch.config_count
