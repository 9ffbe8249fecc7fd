"""`tilelang.language`, as far as it shows where a kernel reads and writes, and in what precision it computes."""

from collections.abc import Iterator
from dataclasses import replace

from testgen.contract.tracing import builtins, operators, symbols, tensors
from testgen.contract.tracing.errors import NotFollowed, call_model
from testgen.contract.tracing.language import TracedLanguage
from testgen.contract.tracing.symbols import INDICES, Atom, Size, Sym
from testgen.contract.tracing.tilelang.values import TracedBuffer, TracedRegion, dtype_of
from testgen.contract.tracing.trace import Access, Bound, CallTrace, LaunchTrace, Pick
from testgen.contract.tracing.values import UNKNOWN, Data, Tensor, Value, is_sizes
from testgen.model.contract import Certainty, Trait

# The nearest name in Triton, for what the two languages have in common.
_SAME_AS = {
    **dict.fromkeys(("serial", "Serial", "Pipelined", "unroll", "Unroll", "vectorized", "Vectorized"), "range"),
    "ceildiv": "cdiv",
    "min": "minimum",
    "max": "maximum",
    "if_then_else": "where",
    "Select": "where",
    "astype": "to",
    "cast": "to",
    "__exp": "exp",
    "__log": "log",
    "ln": "log",
}
_REDUCTIONS = {"sum": Trait.SUMS, "abssum": Trait.SUMS, "max": Trait.TAKES_MAXIMUM}
_PRODUCTS = ("gemm", "gemm_v0", "gemm_v1", "gemm_v2", "wgmma_gemm", "tcgen05_gemm", "mma")
_EXPONENTIALS = ("exp", "exp2", "__exp", "sigmoid")
_COPIES = ("copy", "async_copy", "tma_copy", "transpose")
_MMA_SIZE = 16
_THREADS = 128
# The largest batch, image and window of a convolution.
_IMAGES = 3
_SIDE = 20
_WINDOW = 5


class TileLanguage(TracedLanguage):
    def __init__(self, trace: CallTrace, launch: LaunchTrace) -> None:
        super().__init__(trace, launch)
        self.takes_halves = False
        self.extents: dict[Atom, Size] = {}
        self.unchecked: list[
            tuple[Size, Size]
        ] = []  # a declared size that a later tensor may settle, and the given one
        self.input_dtypes: list[Value] = []  # what the kernel calls the dtype that follows the case

    def resolved(self, value: Value) -> Value:
        if type(value) in (tuple, list) and any(map(_has_extent, value)):
            return type(value)(map(self.resolved, value))
        return symbols.substitute(value, self.extents) if _has_extent(value) else value

    def buffer(self, shape: Value, dtype: Value, tensor: Tensor | None = None) -> TracedBuffer:
        known = dtype_of(dtype)
        if known and any(dtype is other for other in self.input_dtypes):
            known = replace(known, follows_input=True)
        return TracedBuffer((shape,) if isinstance(shape, Size) else shape, known, tensor)

    def demand_whole(self, shape: Value) -> None:
        """An axis of `S // chunk` has no place for a remainder. `(length - window) // stride` may leave one."""
        for size in shape or ():
            if (part := symbols.lone(size, "//")) and len(symbols.terms(part.args[0])) == 1:
                self.trace.demand(symbols.apply("==", symbols.apply("%", *part.args), 0), Certainty.INFERRED)

    def library(self, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
        verb = name.rpartition(".")[2]
        if ".language." in name or verb == "range":
            return self.call(verb, args, kwargs)
        return builtins.call(self.trace, name, args, kwargs)

    def call(self, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
        if rule := getattr(self, f"t_{name}", None):
            return call_model(name, rule, args, kwargs)
        if name in _COPIES:
            operands = [*args, *(kwargs[key] for key in ("src", "dst") if key in kwargs)]
            return call_model(name, self._copy, operands[:2], {})
        if name in _PRODUCTS:
            return self._product(*args[:3])
        if name.startswith("alloc_"):
            operands = [*args, *(kwargs[key] for key in ("shape", "dtype") if key in kwargs)]
            return call_model(name, self.buffer, operands[:2], {})
        if name.startswith("reduce_"):
            operands = [*args, kwargs.get("out")]
            return call_model(name, self._reduce, [name.removeprefix("reduce_"), *operands[:2]], {})
        if name.startswith("atomic_"):
            if name.startswith("atomic_add"):
                self.trace.traits.add(Trait.SUMS)
            shape = _extents(args[1]) if len(args) > 1 else None
            self.read(args[0], shape)
            value = self.read(args[1]) if len(args) > 1 else Data()
            seen = len(self.launch.accesses)
            self.write(args[0], value, shape)
            self.launch.accesses[seen:] = [replace(access, reads=True) for access in self.launch.accesses[seen:]]
            return Data()
        if dtype := dtype_of(name):  # `T.float32(x)`
            return args[0] if isinstance(args[0], Size) and not dtype.is_float else self.tl_to(args[0], dtype)
        if name in _EXPONENTIALS and self.takes_halves:
            self.trace.traits.add(Trait.HALF_EXPONENTIAL)
        if _SAME_AS.get(name) == "range":
            return self.tl_range(*args[: 2 if name == "Pipelined" else 3], **kwargs)
        return super().call(_SAME_AS.get(name, name), [self.read(arg) for arg in args], kwargs)

    def attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, TracedBuffer) and name in ("shape", "dtype"):
            return getattr(value, name) or UNKNOWN
        return UNKNOWN

    def read(self, source: Value, tile: Value = None) -> Value:
        """What a buffer or a region holds. Anything else stands for itself."""
        if not isinstance(source, TracedBuffer | TracedRegion):
            return source
        buffer = source.buffer if isinstance(source, TracedRegion) else source
        raw = bool(buffer.dtype and buffer.dtype.follows_input)
        if buffer.tensor is None:
            held = buffer.holds
            if symbols.atoms(held, *INDICES):
                return held
            return replace(held, raw=raw) if type(held) is Data else Data(raw)
        self._note(source, tile, writes=False)
        self.trace.note_read(buffer.tensor)
        owner = buffer.tensor.owner
        dtype = buffer.tensor.dtype
        if owner and dtype and dtype.name in ("int32", "int64"):
            self.serial += 1
            return symbols.atom("loaded", f"{owner}[{self.serial}]")
        return Data(raw, owner if dtype and dtype.is_float and owner not in self.trace.plain_floats else None)

    def write(self, target: Value, value: Value, tile: Value = None) -> None:
        if isinstance(buffer := target.buffer if isinstance(target, TracedRegion) else target, TracedBuffer):
            buffer.holds = value
            if buffer.tensor is not None:
                self._note(target, tile, writes=True)
                self.trace.write(buffer.tensor)

    def _note(self, place: TracedBuffer | TracedRegion, tile: Value, *, writes: bool) -> None:
        """An access as a Triton kernel would spell it. TileLang masks each index by the size of its axis."""
        buffer = place.buffer if isinstance(place, TracedRegion) else place
        assert buffer.tensor is not None
        sizes = buffer.shape
        positions = self._positions(place, tile)
        if not (is_sizes(sizes) and is_sizes(positions) and len(sizes) == len(positions)):
            if owner := buffer.tensor.owner:
                self.trace.skip(f"a part of the index isn't known, so it says nothing of the shape of {owner}")
            self.launch.accesses.append(Access(buffer.tensor, None, (), not writes, writes))
            return
        self.launch.picks += [pick for pair in zip(positions, sizes, strict=True) for pick in _picks(*pair)]
        steps = [symbols.product(sizes[axis + 1 :]) for axis in range(len(sizes))]
        offset = symbols.fold("+", [0, *(symbols.apply("*", *pair) for pair in zip(positions, steps, strict=True))])
        limited = {
            item for b in self.launch.bounds if symbols.atoms(b.limit, "loaded") for item in symbols.atoms(b.index)
        }
        mask = [
            Bound(position, size)
            for position, size in zip(positions, sizes, strict=True)
            if (indices := symbols.atoms(position, *INDICES))
            and not any(item.kind == "loaded" or item in limited for item in indices)
        ]
        self.launch.bounds += [bound for bound in mask if symbols.atoms(bound.index, "lane")]
        self.launch.accesses.append(Access(buffer.tensor, offset, tuple(mask), not writes, writes))

    def _positions(self, place: TracedBuffer | TracedRegion, tile: Value) -> Value:
        """The index along each axis. A tile that is given by its corner lies along the last axes."""
        region = (
            place if isinstance(place, TracedRegion) else TracedRegion(place, (slice(None),) * len(place.shape or ()))
        )
        extents = _extents(region) or [*[1] * len(region.index), *(tile or ())][-len(region.index) :]
        starts = [(item.start or 0) if isinstance(item, slice) else item for item in region.index]
        return [
            start if extent == 1 else operators.binary("+", start, self.t_Parallel(extent)[0], self.trace)
            for start, extent in zip(starts, extents, strict=True)
        ]

    def _copy(self, source: Value, target: Value) -> None:
        self.write(target, self.read(source, _extents(target)), _extents(source))

    def _product(self, *operands: Value) -> None:
        self.trace.traits.add(Trait.MULTIPLIES_MATRICES)
        for size in (size for operand in operands for size in _extents(operand) or () if isinstance(size, Sym)):
            self.trace.demand(symbols.apply("==", symbols.apply("%", size, _MMA_SIZE), 0), Certainty.INFERRED)
        if len(operands) < 3:
            raise NotFollowed("a matrix product is followed only with its three buffers given by position")
        self.write(operands[2], Data())

    def _reduce(self, operation: str, source: Value, target: Value) -> None:
        if operation in _REDUCTIONS:
            self.trace.traits.add(_REDUCTIONS[operation])
        # The compiler finds no thread layout for a fragment of any other size.
        for size in _extents(source) or ():
            if isinstance(size, Sym) and not symbols.lone(size, "next_power_of_2"):
                power = symbols.apply("==", symbols.apply("next_power_of_2", size), size)
                whole = symbols.apply("==", symbols.apply("%", size, _THREADS), 0)
                self.trace.demand(symbols.apply("or", power, whole), Certainty.INFERRED)
        self.write(target, Data())
        self.trace.computes_in_input_dtype |= operation.endswith("sum") and self.read(target) == Data(raw=True)

    # One method for each name in `tilelang.language` that has a rule of its own.

    def t_Kernel(self, *grid: Value, is_npu: Value = False, **_: Value) -> Value:
        self.launch.grid += grid
        self.trace.sizes += [size for size in grid if isinstance(size, Sym)]
        blocks = [self.index("program", extent) for extent in grid]
        if is_npu is True:  # each block also gets the index of one of its two vector cores
            blocks.append(self.index("program", 2))
        return tuple(blocks) if len(blocks) > 1 else blocks[0]

    def t_Parallel(self, *extents: Value, **_: Value) -> list[Value]:
        lanes = [self.index("lane", extent) for extent in extents]
        self.launch.lanes += [item for lane in lanes for item in symbols.atoms(lane)]
        self.launch.counts += [extent for extent in extents if isinstance(extent, Size)]
        return [tuple(lanes) if len(lanes) > 1 else lanes[0]]

    def t_grid(self, *extents: Value) -> list[Value]:
        turns = [self.index("loop", extent) for extent in extents]
        return [tuple(turns) if len(turns) > 1 else turns[0]]

    def t_Persistent(self, domain: Value, *_: Value, **__: Value) -> list[Value]:
        return self.t_grid(*domain)

    def t_get_thread_binding(self, *_: Value, **__: Value) -> Value:
        return self.index("lane", UNKNOWN)

    def t_alloc_var(self, *_: Value, **__: Value) -> Value:
        return Data()

    def t_empty(self, *shape: Value, dtype: Value = "float32") -> TracedBuffer:
        if isinstance(shape[0], tuple | list):
            if len(shape) > 1:
                dtype = shape[1]
            shape = tuple(shape[0])
        return self.output(shape, dtype)

    def output(self, shape: Value, dtype: Value) -> TracedBuffer:
        buffer = self.buffer(shape, dtype)
        known = tuple(buffer.shape) if is_sizes(buffer.shape) and all(map(symbols.is_uniform, buffer.shape)) else None
        if known:
            self.trace.allocated.append(known)
            self.demand_whole(known)
        windowed = [size for size in known or () if symbols.unknowns(size) and min(symbols.terms(size).values()) < 0]
        for size in windowed:
            self.trace.demand(symbols.apply(">=", size, 1), Certainty.INFERRED)
        if known and len(windowed) > 1:  # only inputs are capped, and an image's channels can grow a hundredfold
            sides = [(a, symbols.coefficient_of(size, a)) for size in windowed for a in symbols.atoms(size, "dim")]
            limits = [(symbols.atom("dim", a.text), _SIDE if sign == 1 else _WINDOW) for a, sign in sides]
            limits.append((known[0], _IMAGES))
            for size, most in limits:
                if isinstance(size, Sym):
                    self.trace.demand(symbols.apply("<=", size, most), Certainty.INFERRED)
        if buffer.dtype and any(buffer.dtype == dtype_of(other) for other in self.input_dtypes):
            buffer.dtype = replace(buffer.dtype, follows_input=True)  # it may only happen to: see `outputs.lined_up`
        buffer.tensor = Tensor(known, buffer.dtype)
        return buffer

    def t_fill(self, buffer: Value, value: Value = 0) -> None:
        self.write(buffer, Data())

    t_clear = t_fill

    def t_cumsum(self, src: Value, dst: Value = None, *_: Value, **__: Value) -> None:
        self.trace.traits.add(Trait.SUMS)
        self.trace.computes_in_input_dtype |= getattr(self.read(src), "raw", False)
        self.write(dst or src, Data())

    def t_Cast(self, dtype: Value, value: Value) -> Value:
        return self.tl_to(value, dtype)

    def t_floordiv(self, a: Value, b: Value) -> Value:
        return operators.binary("//", a, b, self.trace)

    def t_floormod(self, a: Value, b: Value) -> Value:
        return operators.binary("%", a, b, self.trace)

    def t_assume(self, condition: Value) -> None:
        self.trace.demand(operators.truth(condition))

    def tl_to(self, value: Value, dtype: Value = None, *_: Value, **__: Value) -> Value:
        known = self.buffer((), dtype).dtype
        if isinstance(value, Data):
            return replace(value, raw=bool(known and known.follows_input))
        return Data() if known is None or known.is_float else value


def takes_regions(name: str) -> bool:
    verb = name.rpartition(".")[2]
    return name.startswith("tilelang.") and (verb in (*_COPIES, "fill", "clear") or verb.startswith("atomic_"))


def _picks(position: Size, size: Size) -> Iterator[Pick]:
    if not symbols.is_uniform(size):
        return
    direct = symbols.atoms(position, "loaded")
    for item in (item for item in symbols.nested(position) if item.kind == "loaded"):
        step = symbols.coefficient_of(position, item) if item in direct else 1
        if symbols.is_uniform(step) and not (isinstance(step, int) and step < 1):
            limit = size if step == 1 else symbols.apply("cdiv", size, step)
            yield Pick(tensors.loaded_from(item), limit, is_length=item not in direct)


def _has_extent(value: Value) -> bool:
    return any(item.kind == "extent" for item in symbols.nested(value))


def _extents(place: Value) -> list[Value] | None:
    """None for an element, or for a tile that is given by its corner."""
    if isinstance(place, TracedBuffer):
        return list(place.shape) if isinstance(place.shape, tuple | list) else None
    if not isinstance(place, TracedRegion) or not any(isinstance(item, slice) for item in place.index):
        return None
    sizes = _extents(place.buffer) or [UNKNOWN] * len(place.index)
    return [_length(item, size) for item, size in zip(place.index, sizes, strict=False)]


def _length(item: Value, size: Value) -> Value:
    if not isinstance(item, slice):
        return 1
    ends = [size if item.stop is None else item.stop, item.start or 0]
    return symbols.apply("-", *ends) if is_sizes(ends) else UNKNOWN
