"""The arguments' shapes in one walk, and how well each is supported."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from testgen.contract.footprint import Axis, footprint, size_at
from testgen.contract.reading import ParameterKind, Reading
from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Size
from testgen.contract.tracing.trace import Access, Demand
from testgen.contract.walker import Walk
from testgen.model.contract import Certainty


@dataclass
class Shapes:
    """A walk in which nothing is left to tie, and how well each tensor's shape is supported."""

    walk: Walk
    checked: set[str] = field(default_factory=set)  # tied by a check, or by what torch requires
    fallbacks: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.decoded = [
            (access, axes)
            for launch in self.walk.trace.launches
            for access in launch.accesses
            if (axes := footprint(access, launch)) is not None
        ]
        self.footprints = [(access, axes) for access, axes in self.decoded if access.tensor.owner]
        furthest: dict[str | None, float] = {}
        for access, axes in self.footprints:
            if axes and axes[0].reaches_furthest:
                furthest[access.tensor.owner] = max(furthest.get(access.tensor.owner, 0), _reach(axes))
        self.footprints = [p for p in self.footprints if _reach(p[1]) >= furthest.get(p[0].tensor.owner, 0)]
        self.footprints.sort(key=lambda pair: -len(pair[1]))
        # A dimension that only reaches a kernel inside a stride tells it nothing about where to stop.
        self.used = {item for size in self.walk.trace.sizes for item in symbols.unknowns(size, skip="stride")}
        # Those for which a check offers a choice: a batch that is 1 or another tensor's, a table that may be longer.
        # The catalogue can't offer a wider row, since a kernel needn't be told the stride.
        widths = {item for shape in self.walk.reading.shapes.values() for item in map(symbols.lone, shape[-1:])}
        self.offered = {
            item
            for demand in filter(_offers_choice, self.walk.trace.demands)
            for item in symbols.unknowns(demand.condition)
            if not (item in widths and demand in self.walk.catalogue_demands and _bounds_a_size(demand))
        }

    def covered(self, name: str) -> bool:
        """Some kernel walks over exactly this tensor."""
        return any(access.tensor.owner == name and covers(axes, access) for access, axes in self.footprints)

    def is_guess(self, name: str) -> bool:
        shapes = self.walk.reading.shapes
        if self.walk.reading.given[name].pinned or name in self.walk.trace.declared:
            return False
        if self.covered(name):
            return name not in self.checked and self._is_adrift(name)
        if name in self.fallbacks:
            return True
        passed = {owner for launch in self.walk.trace.launches for owner in launch.tensors}
        if self.walk.trace.launches and name not in passed and name in self.walk.reads:
            return False  # only torch sees it, and torch checks its shapes
        shared = {item for other in self.checked - {name} for size in shapes[other] for item in symbols.unknowns(size)}
        known = self.used | self.offered | shared
        own = symbols.unknowns(symbols.product(shapes[name]))
        understood = known.issuperset(own)
        is_tied = name in self.checked or len(shapes) == 1 or (bool(own) and self.offered.issuperset(own))
        return not (understood and is_tied) if self.walk.trace.launches else not self._is_plain(name)

    def _is_adrift(self, name: str) -> bool:
        """It shares no size with another argument, and a kernel that knows none of its sizes reads what comes of it."""
        sizes = {other: set(symbols.unknowns(symbols.product(s))) for other, s in self.walk.reading.shapes.items()}
        own = sizes.pop(name)
        if not sizes or any(own & theirs for theirs in sizes.values()):
            return False
        for launch in self.walk.trace.launches:
            told = [*launch.grid, *launch.counts, *(bound.limit for bound in launch.bounds)]
            known = {item for size in told for item in symbols.unknowns(size)}
            read = [symbols.product(a.tensor.shape or ()) for a in launch.accesses if a.reads]
            if known and not known & own and any(own.intersection(symbols.unknowns(size)) for size in read):
                return True
        return False

    def is_as_sure_as(self, before: "Shapes") -> bool:
        return all(before.is_guess(name) or not self.is_guess(name) for name in before.walk.reading.shapes)

    def _is_plain(self, name: str) -> bool:
        """Without kernels, torch's own checks stand guard, and any shape that they accept will do."""
        return name in self.checked or name == next(iter(self.walk.reading.shapes))


def _offers_choice(demand: Demand) -> bool:
    return _bounds_a_size(demand) or bool(symbols.lone(demand.condition, "or"))


def _bounds_a_size(demand: Demand) -> bool:
    order = symbols.lone(demand.condition, "<=", ">=")
    return order is not None and demand.certainty is Certainty.DECLARED and all(map(symbols.unknowns, order.args))


def _reach(axes: list[Axis]) -> float:
    return size_at(symbols.product(axis.extent or 1 for axis in axes), 1000)


def stated_shapes(reading: Reading) -> set[str]:
    """The tensors whose shapes the spec or the documentation gives."""
    documented = {name for name, shape in reading.shapes.items() if any("doc." in str(size) for size in shape)}
    documented |= {
        n for n, shape in reading.shapes.items() if shape == reading.given[n].documented and _has_names(shape)
    }
    return documented | {name for name in reading.shapes if reading.given[name].pinned}


def _has_names(shape: tuple[Size, ...]) -> bool:
    return bool(symbols.unknowns(symbols.product(shape)))


def covers(axes: list[Axis], access: Access) -> bool:
    memory = access.tensor.memory_shape
    if memory is None:
        return False
    if any(axis.extent is None for axis in axes):
        sizes = [size for size in memory if size != 1]
        steps = [symbols.product(sizes[index + 1 :]) for index in range(len(sizes))]
        pairs = zip(axes, sizes, steps, strict=False)
        return len(axes) == len(sizes) and all(a.extent in (None, size) and a.step == step for a, size, step in pairs)
    return symbols.product(axis.extent or 1 for axis in axes) == symbols.product(memory)


def free_sizes(reading: Reading, limits: Iterable[Size]) -> set[str]:
    """Integer parameters that are used as sizes, yet measure no tensor and bound no index."""
    measured = [*limits, *(size for shape in reading.shapes.values() for size in shape)]
    known = {item for size in measured for item in symbols.unknowns(size)}
    sizes = {name: given.value for name, given in reading.given.items() if given.kind is ParameterKind.SIZE}
    return {name for name, size in sizes.items() if not known.issuperset(symbols.unknowns(size))}
