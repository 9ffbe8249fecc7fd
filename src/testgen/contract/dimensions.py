"""Name the dimensions, and find their block sizes and limits."""

import ast
import keyword
from collections.abc import Iterable, Iterator
from dataclasses import replace

from testgen.contract.footprint import size_at, whole
from testgen.contract.levels import at_largest_blocks, upper_levels
from testgen.contract.reading import ParameterKind, open_shape
from testgen.contract.shapes import Shapes
from testgen.contract.tensor_values import index_limits
from testgen.contract.tracing import symbols, tensors
from testgen.contract.tracing.symbols import Atom, Size, TooComplex
from testgen.contract.tracing.trace import LaunchTrace
from testgen.contract.walker import Walk, Walker
from testgen.model.contract import Certainty, Constraint, Dimension, TensorArgument, Tiling, Trait, Values
from testgen.model.expressions import FUNCTIONS, parse

_RESERVED = {"id", "why", "dtype", "l", "O", "I", "count", "index", "values", *FUNCTIONS}
_LETTERS = "MNKBHDPQRSTUVW"
_USUAL_BLOCK = 32
_SMALL_DIVISOR = 8  # `N // 2` splits a row; `n // 1024` counts blocks, and may well be the bug


class Dimensions:
    def __init__(self, walker: Walker, shapes: Shapes, walks: list[Walk], pinned: list[Size]) -> None:
        self.walks = walks
        self.longest = _longest_sequences(walker, shapes)
        stated = [
            a.limit
            for a in walker.spec.arguments.values()
            if isinstance(a, TensorArgument) and a.values is not Values.STARTS
        ]
        stated += [size for a in walker.spec.arguments.values() if isinstance(a, TensorArgument) for size in a.shape]
        stated += walker.builder.dimensions if walker.builder else ()
        extra = [item for text in filter(None, stated) for item in symbols.unknowns(symbols.from_expression(text))]
        self.atoms = list(dict.fromkeys([*shapes.walk.reading.dimensions, *extra]))
        self.leading, self.ranks = _leading_dimension(walker, shapes.walk, walks, pinned)
        self.names = self._names(walker, shapes.walk)

    def _names(self, walker: Walker, walk: Walk) -> dict[Atom, str]:
        """What the wrapper calls them, where it does."""
        sizes = {symbols.lone(g.value): name for name, g in walk.reading.given.items() if g.kind is ParameterKind.SIZE}
        taken = _RESERVED | set(walker.signature.names) - set(sizes.values())
        names = {item: item.text for item in self.atoms if "." not in item.text and item not in sizes}  # the spec's
        names |= {
            item: item.text
            for item in self.atoms
            for g in walk.reading.given.values()
            if g.pinned and item in symbols.unknowns(g.value)
        }
        taken |= set(names.values())
        for item in self.atoms:
            if item in names:
                continue
            documented = item.text.removeprefix("doc.") if item.text.startswith("doc.") else ""
            name = "batch" if item == self.leading else sizes.get(item) or walk.trace.names.get(item, documented)
            name = name.replace(".", "_")  # an integer in a container
            if name.isascii() and name[:1].isalpha() and len(name) < 16 and not keyword.iskeyword(name):
                if name not in taken:
                    names[item] = name
                taken.add(name)
        letters = "N" + _LETTERS if len(self.atoms) - len(names) == 1 and self.atoms[-1] not in names else _LETTERS
        spare = (
            name for name in (*letters, *(f"D{n}" for n in range(len(self.atoms) + len(taken)))) if name not in taken
        )
        return {item: names.get(item) or next(spare) for item in self.atoms}

    def text(self, size: Size) -> str:
        renamed = {item: symbols.atom("dim", name) for item, name in self.names.items()}
        return ast.unparse(parse(symbols.source(symbols.substitute(size, renamed))))  # without needless brackets

    def is_ours(self, size: object) -> bool:
        if not symbols.is_uniform(size) or not all(item in self.names for item in symbols.unknowns(size)):
            return False
        try:
            return bool(self.text(size))  # type: ignore[arg-type]
        except TooComplex:  # with its strides spelled out
            return False

    def dimensions(self) -> tuple[Dimension, ...]:
        return tuple(Dimension(name, self.ranks if item == self.leading else ()) for item, name in self.names.items())

    def constraints(self) -> tuple[Constraint, ...]:
        found: dict[str, Constraint] = {}
        for walk in self.walks:
            for demand in walk.trace.demands:
                scope, node = demand.place
                if self.is_ours(demand.condition) and (text := self.text(demand.condition)) != "True":
                    found.setdefault(text, Constraint(text, demand.certainty, scope.module.locate(node)))
            for text in self._texts(_divisibilities(walk)):
                found.setdefault(text, Constraint(text, Certainty.GUESSED))
        return tuple(found.values())

    def implied(self, walk: Walk) -> list[str]:
        """The divisibilities that the arguments' own shapes ask for."""
        sizes = [size for shape in walk.reading.shapes.values() for size in shape]
        quotients = (item for size in sizes for item in symbols.nested(size) if item.kind == "//")
        return self._texts(symbols.apply("==", symbols.apply("%", *item.args), 0) for item in quotients)

    def needs(self, walk: Walk) -> list[str]:
        """What another walk asks of the sizes, results that aren't empty included."""
        conditions = [demand.condition for demand in walk.trace.demands]
        conditions += _divisibilities(walk)
        conditions += [symbols.apply(">=", size, 1) for shape in walk.trace.allocated for size in shape]
        known = {"True", *(constraint.condition for constraint in self.constraints())}
        return [text for text in self._texts(conditions) if text not in known]

    def branches(self) -> tuple[str, ...]:
        return self._undecided(self.walks[0].trace.branches)

    def levels(self) -> tuple[str, ...]:
        return self._undecided(level for launch in self.walks[0].trace.launches for level in upper_levels(launch))

    def steps(self) -> tuple[str, ...]:
        """The dimensions that a kernel's loop walks one element at a time."""
        loops = [loop for launch in self.walks[0].trace.launches for loop in launch.loops]
        ends = [end for *bounds, step in loops if step in (1, -1) for end in bounds if isinstance(end, symbols.Sym)]
        walked = {item for end in ends for item in symbols.atoms(end, "dim")}
        return tuple(name for item, name in self.names.items() if item in walked)

    def alignments(self) -> tuple[str, ...]:
        trace = self.walks[0].trace
        items = (item for size in (*trace.sizes, *trace.branches) for item in symbols.nested(size))
        rests = (symbols.apply("%", *item.args) for item in items if item.kind == "%" and isinstance(item.args[1], int))
        return tuple(dict.fromkeys(self.text(symbols.apply("==", rest, 0)) for rest in rests if self.is_ours(rest)))

    def _texts(self, conditions: Iterable[Size]) -> list[str]:
        """Those that are about our dimensions alone, each once."""
        return list(dict.fromkeys(map(self.text, filter(self.is_ours, conditions))))

    def _undecided(self, conditions: Iterable[Size]) -> tuple[str, ...]:
        return tuple(text for text in self._texts(conditions) if text not in ("True", "False"))

    def tilings(self) -> tuple[Tiling, ...]:
        found: dict[tuple[str, ...], set[int | None]] = {}
        # An option such as `dim` moves the blocks to another axis, which mustn't make every case large along both.
        launches = next((walk.trace.launches for walk in self.walks if walk.trace.launches), [])
        for extent, length in (pair for launch in launches for pair in _tiled(launch)):
            lengths = [self.longest.get(tensors.loaded_from(item)) for item in symbols.atoms(extent, "loaded")]
            extent = whole(next((longest for longest in lengths if longest), extent))
            scale = 1
            if (division := symbols.lone(extent, "//")) and isinstance(division.args[1], int):
                extent, scale = division.args[0], division.args[1]
            factors = symbols.atoms(extent)
            if factors and self.is_ours(extent) and symbols.product(_as_dim(item) for item in factors) == extent:
                key = tuple(name for item, name in self.names.items() if item in factors)
                block = _block_size(length)
                found.setdefault(key, set()).add(block and block * scale)
        if not found and Trait.MULTIPLIES_MATRICES in self.walks[0].traits and any(x.is_tiled for x in launches):
            # Its blocks couldn't be followed, as through padding, yet there must be some along each matrix.
            sides = [size for shape in self.walks[0].reading.shapes.values() for size in shape[-2:]]
            found = {(self.names[item],): {_USUAL_BLOCK} for size in sides if (item := symbols.lone(size, "dim"))}
        return tuple(Tiling(key, max(filter(None, blocks), default=None)) for key, blocks in found.items() if key)


def _longest_sequences(walker: Walker, shapes: Shapes) -> dict[str, Size]:
    """A kernel that walks a loaded length in blocks tiles whatever bounds that length."""
    stated = [a for a in walker.spec.arguments.values() if isinstance(a, TensorArgument)]
    sequences = [a for a in stated if a.limit and a.values in (Values.LENGTHS, Values.OFFSETS)]
    return index_limits(shapes) | {a.name: symbols.from_expression(a.limit or "") for a in sequences}


def _as_dim(item: Atom) -> Size:
    return symbols.atom("dim", item.text) if item.kind == "dim" else 0


def _tiled(launch: LaunchTrace) -> Iterator[tuple[Size, Size]]:
    """Each extent that a launch walks in blocks, with the block's length."""
    for bound in launch.bounds:
        for lane in symbols.atoms(bound.index, "lane"):
            step = symbols.coefficient_of(bound.index, lane)  # `3 * i < 3 * n` walks n records
            records = symbols.divide(bound.limit, step) if isinstance(step, int) and step > 1 else None
            yield records or bound.limit, lane.args[0] if lane.args else 0
    counts = [
        *launch.grid,
        *(item.args[0] for a in launch.accesses for item in symbols.atoms(a.offset, "loop") if item.args),
    ]
    for count in counts:
        yield from (
            (item.args[0], item.args[1]) for item in symbols.atoms(count, "cdiv", "//") if _is_block(item.args[1])
        )
    for length in (length for lane in launch.lanes for length in lane.args):
        if len(unknowns := symbols.unknowns(length)) == 1:
            yield symbols.atom("dim", unknowns[0].text), length


def _is_block(divisor: Size) -> bool:
    return bool(symbols.lone(divisor, "tuned")) or (isinstance(divisor, int) and divisor > 1)


def _block_size(length: Size) -> int | None:
    """The largest that a block gets; None if it grows with the input, or can't be told."""
    length = at_largest_blocks(length)
    if not symbols.is_uniform(length):
        return None
    size = size_at(length, 2**22)
    return int(size) if size == size_at(length, 2**24) and size > 1 else None


def _divisibilities(walk: Walk) -> list[Size]:
    return [symbols.apply("==", symbols.apply("%", *division.args), 0) for division in _exact_divisions(walk)]


def _exact_divisions(walk: Walk) -> Iterator[Atom]:
    """Quotients that serve as a size: a remainder would be data that nothing handles."""
    sizes = [size for shape in (*walk.trace.allocated, *walk.reading.shapes.values()) for size in shape]
    for launch in walk.trace.launches:
        # A limit of `n // 8 * 8` is no size of its own: it is n with its tail dropped, which is the bug.
        sizes += [whole(bound.limit) for bound in launch.bounds]
        sizes += [length for lane in launch.lanes for length in lane.args]
        sizes += [
            item.args[1]
            for a in launch.accesses
            for item in symbols.nested(a.offset)
            if item.kind == "part" and item.args
        ]
    for item in (item for size in sizes for item in symbols.nested(size) if item.kind == "//"):
        divisor = item.args[1]
        if len(symbols.terms(item.args[0])) > 1:  # `(length - window) // stride` counts windows, and may leave a rest
            continue
        if symbols.lone(divisor, "dim") or (isinstance(divisor, int) and divisor <= _SMALL_DIVISOR):
            yield item


def _leading_dimension(
    walker: Walker, full: Walk, walks: list[Walk], pinned: list[Size]
) -> tuple[Atom | None, tuple[int, ...]]:
    """The dimension, if any, that could as well be several or none, and how many are accepted."""
    reading = full.reading
    first = next(iter(reading.shapes.values()), ())
    leading = symbols.lone(first[0], "dim") if len(first) == 2 else None
    holders = [name for name, shape in reading.shapes.items() if any(leading in symbols.unknowns(s) for s in shape)]
    elsewhere = [*pinned, *(reading.shapes[name][-1] for name in holders)]
    if (
        leading is None
        or walker.spec.cases
        or walker.spec.constraints
        or any(reading.given[name].pinned for name in holders)
        or any(len(reading.shapes[name]) != 2 or reading.shapes[name][0] != first[0] for name in holders)
        or any(leading in symbols.unknowns(size) for size in elsewhere)
        or any(walk.trace.fixed_rank.intersection(holders) for walk in walks)
    ):
        return None, ()

    def accepts(count: int) -> bool:
        lead = open_shape("batch", count)
        given = {n: replace(g, shape=(*lead, g.shape[-1])) if n in holders else g for n, g in reading.given.items()}
        trace = walker.walk(replace(reading, given=given), enters_kernels=False).trace
        same_course = len(trace.launches) == len(full.trace.launches) and len(trace.demands) <= len(full.trace.demands)
        return trace.rejection is None and same_course and not trace.fixed_rank.intersection(holders)

    ranks = tuple(count for count in (0, 1, 2) if accepts(count))
    return (leading, ranks) if 1 in ranks and len(ranks) > 1 else (None, ())
