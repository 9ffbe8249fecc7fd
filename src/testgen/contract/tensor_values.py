"""What may be inside each tensor."""

from collections import defaultdict
from collections.abc import Iterator

from testgen.contract import conventions
from testgen.contract.footprint import Axis, sizes_along, whole
from testgen.contract.shapes import Shapes
from testgen.contract.tracing import symbols, tensors
from testgen.contract.tracing.symbols import Size
from testgen.contract.tracing.trace import Pick
from testgen.model.contract import Values


def _loaded_by(size: Size | None) -> set[str]:
    return {tensors.loaded_from(item) for item in symbols.nested(size) if item.kind == "loaded"}


def _data_axes(shapes: Shapes) -> Iterator[tuple[set[str], Axis | None, Size | None]]:
    """Each axis that other tensors' values steer: those tensors, the axis, and its size. None where unclear."""
    decoded = {id(access): axes for access, axes in shapes.decoded}
    for launch in shapes.walk.trace.launches:
        for access in launch.accesses:
            axes = decoded.get(id(access), [])
            sized = [
                (a, size) for a, size in zip(axes, sizes_along(axes, access), strict=True) if a.steered_by and size
            ]
            yield from ((axis.steered_by, axis, symbols.apply("*", size, axis.scale)) for axis, size in sized)
            if not sized and (names := _loaded_by(access.offset)):
                yield names, None, None


def index_limits(shapes: Shapes) -> dict[str, Size]:
    """For each tensor of indices, lengths or offsets whose every use is understood: the size that bounds it."""
    limits: defaultdict[str, set[Size | None]] = defaultdict(set)
    for names, axis, size in _data_axes(shapes):
        for name in names:
            shares_total = axis is not None and axis.started_by not in (None, name) and size is not None
            count = symbols.product(shapes.walk.reading.shapes[name])
            limits[name].add(symbols.apply("//", size, count) if shares_total and size is not None else size)
    for launch in shapes.walk.trace.launches:
        for loaded, index in launch.matches:
            limit = next((whole(bound.limit) for bound in launch.bounds if bound.index == index), None)
            limits[tensors.loaded_from(loaded)].add(limit if symbols.is_uniform(limit) else None)
    # One use that we can follow gives a bound; the memory watcher will tell if another needs a tighter one.
    known = {name: [size for size in sizes if size is not None] for name, sizes in limits.items()}
    known |= {name: _cautious_limits(shapes, name) for name in shapes.walk.reading.shapes if not known.get(name)}
    return {name: _least(sizes) for name, sizes in known.items() if sizes} | shapes.walk.limits


def _least(sizes: list[Size]) -> Size:
    return symbols.apply("min", *sorted(sizes, key=str)) if len(sizes) > 1 else sizes[0]


def _cautious_limits(shapes: Shapes, name: str) -> list[Size]:
    """An index below every size that it might pick from is in range, whichever that is. Lengths have no such bound."""
    reading = shapes.walk.reading
    if picks := _picks(shapes, name):
        return list({pick.limit for pick in picks})
    is_plain_index = name not in shapes.walk.trace.lengths and not conventions.is_length_name(name)
    if not (is_plain_index and _is_index(shapes, name) and _is_wide_integer(shapes, name)):
        return []
    if picked := _picked_axes(shapes, name):
        return picked
    own = symbols.unknowns(symbols.product(reading.shapes[name]))
    return [symbols.atom("dim", item.text) for item in reading.dimensions if item not in own]


def _picks(shapes: Shapes, name: str) -> list[Pick]:
    """Those where it gives a position, if there are any. One sequence's length may also bound a loop over another."""
    picks = [pick for launch in shapes.walk.trace.launches for pick in launch.picks if pick.name == name]
    return [pick for pick in picks if not pick.is_length] or picks


def _picked_axes(shapes: Shapes, name: str) -> list[Size]:
    """The sizes of the axes whose strides the index is multiplied by, if that is all that any address does with it."""
    sizes = set()
    for access in (a for launch in shapes.walk.trace.launches for a in launch.accesses if name in _loaded_by(a.offset)):
        offset = symbols.substitute(access.offset or 0, {})
        indices = symbols.atoms(offset, *symbols.INDICES)
        axes = [Axis(symbols.coefficient_of(offset, item), None) for item in indices]
        own = [i.kind == "loaded" and tensors.loaded_from(i) == name for i in indices]
        found = [size for size, is_own in zip(sizes_along(axes, access), own, strict=True) if is_own]
        if len(found) != 1 or found[0] is None:
            return []
        sizes.add(found[0])
    return list(sizes)


def is_doubtful(shapes: Shapes, name: str) -> bool:
    """It holds indices, and we can't follow every use of them."""
    followed = [axis is not None for names, axis, _ in _data_axes(shapes) if name in names]
    matched = any(
        tensors.loaded_from(item) == name for launch in shapes.walk.trace.launches for item, _ in launch.matches
    )
    return _is_index(shapes, name) and not (all(followed) and (followed or matched))


def _is_index(shapes: Shapes, name: str) -> bool:
    trace = shapes.walk.trace
    given = shapes.walk.reading.given[name]
    addresses = any(name in _loaded_by(access.offset) for launch in trace.launches for access in launch.accesses)
    is_used = name in trace.read or not trace.launches
    if name in trace.declared and not _is_wide_integer(shapes, name) and not addresses:
        return False  # whatever it is called
    is_label = given.dtype in ("int32", "int64") and conventions.is_label_name(name)
    return (
        addresses
        or is_label
        or (conventions.is_index_name(name) and is_used)
        or given.role == "index"
        or name in trace.lengths
    )


def unknowable_values(shapes: Shapes) -> list[str]:
    """Tensors of lengths, offsets or indices whose valid values we can't tell."""
    given = shapes.walk.reading.given
    limits = index_limits(shapes)
    indices = [name for name in shapes.walk.reading.shapes if not given[name].pinned and _is_index(shapes, name)]
    return [name for name in indices if name not in limits or not _is_wide_integer(shapes, name)]


def _is_wide_integer(shapes: Shapes, name: str) -> bool:
    return (shapes.walk.reading.given[name].dtype or shapes.walk.reading.dtype) in ("int32", "int64")


def contents_of(shapes: Shapes, name: str, *, positive: bool, is_output: bool) -> tuple[Values, str | None]:
    """The kind of values, and for starts the tensor of lengths that they follow from."""
    walk = shapes.walk
    dtype = walk.reading.given[name].dtype or walk.reading.dtype
    if _is_index(shapes, name) and name in index_limits(shapes):
        return _steering_values(shapes, name)
    if dtype == "bool":
        return Values.BOOLEAN, None
    if name in walk.trace.unpacked:
        return Values.PACKED_BITS, None
    if "float" not in dtype:
        return Values.NONZERO if name in walk.trace.divisors else Values.INTEGER, None
    scattered = any(a.tensor.owner == name and _loaded_by(a.offset) for a, _ in shapes.footprints)
    if is_output and name not in walk.reads and shapes.covered(name) and not scattered:
        return Values.BLANK, None
    return conventions.named_domain(name) or (Values.POSITIVE if positive else Values.NORMAL), None


def _steering_values(shapes: Shapes, name: str) -> tuple[Values, str | None]:
    if picks := _picks(shapes, name):
        if conventions.is_offsets_name(name) and len(shapes.walk.reading.shapes[name]) == 1:
            return Values.OFFSETS, None
        if picks[0].is_length:
            return Values.LENGTHS, None
    for names, axis, _ in _data_axes(shapes):
        if axis is None or name not in names or not axis.sized_by:
            continue
        if axis.started_by != name and picks:  # it is also compared with a position, as under a causal mask
            continue
        if axis.started_by != name:
            return Values.LENGTHS, None
        return (Values.OFFSETS, None) if axis.sized_by == name else (Values.STARTS, axis.sized_by)
    # Equal indices would make plain stores race, unless each program has a row of its own besides.
    stores = [axes for access, axes in shapes.decoded if access.writes and not access.reads]
    scatters = any(
        name in (axis.started_by for axis in axes) and not _has_own_row(shapes, name, axes) for axes in stores
    )
    return Values.DISTINCT_INDEX if scatters and not shapes.walk.trace.accumulates else Values.INDEX, None


def _has_own_row(shapes: Shapes, name: str, axes: list[Axis]) -> bool:
    return symbols.product(shapes.walk.reading.shapes[name]) in (axis.extent for axis in axes)
