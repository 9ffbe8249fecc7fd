"""`triton.language`, as far as it shows where a kernel reads and writes, and in what precision it computes."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from testgen.contract.tracing import builtins, operators, symbols, tensors
from testgen.contract.tracing.errors import NotFollowed, call_model
from testgen.contract.tracing.symbols import INDICES, Size, Sym
from testgen.contract.tracing.trace import Access, Bound, CallTrace, LaunchTrace, Learned, learn
from testgen.contract.tracing.values import (
    HALVES,
    UNKNOWN,
    Data,
    DType,
    OpenRange,
    Tensor,
    TracedFunction,
    Value,
    is_sizes,
)
from testgen.model.contract import Certainty, Trait
from testgen.source import syntax

_PASS_THROUGH = {"multiple_of", "max_contiguous", "max_constancy", "expand_dims", "broadcast_to", "trans", "constexpr"}
_NEED_POSITIVE = {"log", "log2", "sqrt", "rsqrt", "sqrt_rn", "log1p"}
# On half-precision operands these lose accuracy or don't compile, so the author can't have meant them for those.
_NEED_FLOAT32 = _NEED_POSITIVE | {"sum", "cumsum", "cumprod", "exp", "exp2", "sigmoid", "erf", "sin", "cos", "tanh"}
_TESTS_FOR_NAN = re.compile(r"\b(\w+) != \1\b|isnan|PropagateNan\.ALL")
_TRAITS = {
    Trait.SUMS: {"sum", "cumsum", "atomic_add"},
    Trait.TAKES_MAXIMUM: {"max", "argmax"},
    Trait.TAKES_ROOT: {"sqrt", "rsqrt", "sqrt_rn"},
    Trait.LOOKS_FOR_NAN: {"isnan"},
    Trait.MULTIPLIES_MATRICES: {"dot", "dot_scaled"},
}


@dataclass(frozen=True)
class BlockPointer:
    address: Value
    mask: tuple[Bound, ...]


def _is_power_of_two(size: Size) -> bool:
    item = symbols.lone(size)
    if item is None:
        return isinstance(size, int) and size.bit_count() == 1
    if item.kind == "if":
        return all(map(_is_power_of_two, item.args[1:]))
    if item.kind in ("min", "max", "int", "//"):
        return all(map(_is_power_of_two, item.args))
    return item.kind == "next_power_of_2" or (item.kind, item.args[:1]) in (("**", (2,)), ("<<", (1,)))


def _index_atom(kind: str, label: Value, extent: Value) -> Sym:
    if isinstance(extent, Size):
        return symbols.atom(kind, f"{kind}#{label}", extent)
    return symbols.atom(kind, f"{kind}#{label}")


class TracedLanguage:
    """One launch's view of the language."""

    def __init__(self, trace: CallTrace, launch: LaunchTrace) -> None:
        self.trace = trace
        self.launch = launch
        self.pointers: dict[str, Tensor] = {}
        self.serial = 0

    def pointer(self, tensor: Tensor) -> Sym:
        text = f"&{len(self.pointers)}"
        self.pointers[text] = tensor
        return symbols.atom("pointer", text)

    def index(self, kind: str, extent: Value) -> Sym:
        self.serial += 1
        return _index_atom(kind, self.serial, extent)

    def library(self, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
        """A function by its full name."""
        return self.call(name.rpartition(".")[2], args, kwargs)

    def call(self, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
        """`tl.name(*args)`, or the method of that name on `args[0]`."""
        self.trace.traits.update(trait for trait, names in _TRAITS.items() if name in names)
        combiners = (each for each in (*args, *kwargs.values()) if isinstance(each, TracedFunction))
        if any(_TESTS_FOR_NAN.search(syntax.code(combiner.node)) for combiner in combiners):
            self.trace.traits.add(Trait.LOOKS_FOR_NAN)
        if name.startswith("atomic_"):
            self._access(args[0] if args else kwargs.get("pointer"), kwargs.get("mask"), reads=True, writes=True)
            return Data()
        if name in _PASS_THROUGH and args:
            return args[0]
        rule: Callable[..., Value] | None = getattr(self, f"tl_{name}", None)
        if rule is not None:
            return call_model(name, rule, args, kwargs)
        if name in ("cdiv", "minimum", "maximum") and len(args) == 2 and is_sizes(args):
            return self._on_sizes(name, *args)
        data = [arg for arg in args if isinstance(arg, Data)]
        if name in _NEED_POSITIVE and data and data[0].untouched:
            self.trace.positive.add(data[0].untouched)
        raw = bool(data) and all(item.raw for item in data)
        self.trace.computes_in_input_dtype |= raw and name in _NEED_FLOAT32
        source = data[0].source if data and name in ("cdiv", "minimum", "maximum") else None
        return Data(raw and name not in ("max", "min"), source, shifted=True)  # those two widen by themselves

    def _on_sizes(self, name: str, a: Size, b: Size) -> Value:
        varying = [size for size in (a, b) if symbols.atoms(size, *INDICES)]
        if name == "minimum" and len(varying) == 1 and (bound := operators.as_bound(symbols.apply("<", a, b))):
            self.launch.bounds.append(bound)
        if name != "cdiv" and len(varying) == 1:
            return varying[0]  # a clamped index
        return symbols.apply(name.removesuffix("imum"), a, b)

    def tl_program_id(self, axis: Value = 0) -> Value:
        return _index_atom("program", axis, self.tl_num_programs(axis))

    def tl_num_programs(self, axis: Value = 0) -> Value:
        return (*self.launch.grid, 1, 1, 1)[axis] if self.launch.grid and axis in (0, 1, 2) else UNKNOWN

    def tl_arange(self, start: Value, end: Value) -> Value:
        length = operators.binary("-", end, start, self.trace)
        learn(length, "size")
        is_open = symbols.is_uniform(length) and isinstance(length, Sym) and not _is_power_of_two(length)
        if is_open and not self.trace.on_ascend:
            self.trace.demand(symbols.apply("==", symbols.apply("next_power_of_2", length), length), Certainty.INFERRED)
        lane = self.index("lane", length)
        self.launch.lanes += symbols.atoms(lane)
        return operators.binary("+", lane, start, self.trace)

    def tl_range(self, *args: Value, **kwargs: Value) -> Value:
        ends = list(args)
        if "step" in kwargs:
            ends.append(kwargs["step"])
        self.launch.counts += [end for end in ends if isinstance(end, Size)]
        for end in ends:
            if isinstance(end, Data) and end.source:
                raise Learned(end.source, "index")
            self.trace.lengths.update(tensors.loaded_from(a) for a in symbols.nested(end) if a.kind == "loaded")
        span = OpenRange.of(*ends)
        self.launch.loops.append((span.start, span.stop, span.step))
        return span

    tl_static_range = tl_range

    def tl_static_assert(self, cond: Value, msg: Value = None) -> None:
        condition = operators.truth(cond)
        tuned = list(dict.fromkeys(item for item in symbols.nested(condition) if item.kind == "tuned" and item.args))
        for config in itertools.islice(itertools.product(*(item.args for item in tuned)), builtins.MAX_UNROLLED):
            self.trace.demand(
                symbols.substitute(condition, dict(zip(tuned, config, strict=True))) if tuned else condition
            )

    def tl_load(self, pointer: Value, mask: Value = None, *_: Value, **__: Value) -> Value:
        tensor = self._access(pointer, mask, reads=True, writes=False)
        if tensor is None or tensor.dtype is None:
            return Data()
        if tensor.owner and tensor.dtype.name in ("int64", "int32"):
            self.serial += 1
            return symbols.atom("loaded", f"{tensor.owner}[{self.serial}]")
        undecided = tensor.dtype.is_float and tensor.owner not in self.trace.plain_floats
        return Data(tensor.dtype.follows_input, tensor.owner if undecided else None)

    def tl_store(self, pointer: Value, value: Value = None, mask: Value = None, *_: Value, **__: Value) -> None:
        self._access(pointer, mask, reads=False, writes=True)

    def _access(self, pointer: Value, mask: Value, *, reads: bool, writes: bool) -> Tensor | None:
        if isinstance(mask, Data) and mask.untouched:
            raise Learned(mask.untouched, "mask")
        bounds = [b for part in symbols.split(mask, "and") if (b := operators.as_bound(part))]
        if isinstance(pointer, BlockPointer):
            pointer, bounds = pointer.address, list(pointer.mask)
        bases = symbols.atoms(pointer, "pointer")
        if not bases:
            for parameter in symbols.atoms(pointer, "parameter"):
                if symbols.coefficient_of(pointer, parameter) == 1:
                    raise Learned(parameter.text, "tensor")
            self.trace.skip("the tensor that this address points into isn't known")
            return None
        tensor = self.pointers[bases[0].text]
        if tensor.owner and operators.is_lost(pointer):
            self.trace.skip(f"a part of the address isn't known, so it says nothing of the shape of {tensor.owner}")
        self.launch.accesses.append(Access(tensor, symbols.without(pointer, ["pointer"]), tuple(bounds), reads, writes))
        if writes:
            self.trace.write(tensor)
            if not symbols.atoms(pointer, "loaded"):
                self.trace.note_skipping(mask)
        if reads and tensor.owner:
            self.trace.read.add(tensor.owner)
        return tensor

    def tl_make_block_ptr(
        self, base: Value, shape: Value, strides: Value, offsets: Value, block_shape: Value, order: Value = None
    ) -> Value:
        learn(base, "tensor")
        address = base
        bounds = []
        columns = [builtins.items(column) for column in (shape, strides, offsets, block_shape)]
        known = [column for column in columns if column is not None]
        if len(known) < len(columns):
            raise NotFollowed("the shape, strides, offsets or block shape of the block pointer aren't known")
        for size, stride, offset, block in zip(*known, strict=True):
            index = operators.binary("+", offset, self.tl_arange(0, block), self.trace)
            address = operators.binary("+", address, operators.binary("*", index, stride, self.trace), self.trace)
            if is_sizes([index, size]) and (bound := operators.as_bound(symbols.apply("<", index, size))):
                bounds.append(bound)
        self.launch.bounds += bounds
        return BlockPointer(address, tuple(bounds))

    def tl_advance(self, base: Value, offsets: Value = None) -> Value:
        return base

    def tl_to(self, value: Value, dtype: Value = None, *_: Value, **__: Value) -> Value:
        literal = isinstance(dtype, DType) and not dtype.follows_input
        if literal and dtype.name in HALVES:
            self.trace.literal_halves.add(dtype.name)
        if isinstance(value, Data):
            return replace(value, raw=not literal)
        return Data() if literal and dtype.is_float else value

    tl_cast = tl_to

    def tl_zeros(self, shape: Value = None, dtype: Value = None) -> Value:
        return Data(raw=isinstance(dtype, DType) and dtype.follows_input)

    def tl_full(self, shape: Value = None, value: Value = None, dtype: Value = None) -> Value:
        return value if value is True else self.tl_zeros(shape, dtype)

    def tl_where(self, condition: Value, x: Value, y: Value) -> Value:
        if isinstance(condition, Data) and condition.untouched:
            raise Learned(condition.untouched, "mask")
        if symbols.atoms(x, *INDICES, "pointer") and not isinstance(y, Data):
            return x
        if symbols.atoms(y, "loaded") and isinstance(x, int):
            return y
        data = [item for item in (x, y) if isinstance(item, Data)]
        source = data[0].source if len(data) == 1 and (isinstance(x, int) or isinstance(y, int)) else None
        return Data(all(item.raw for item in data), source, shifted=True)

    def tl_dot(self, *_: Value, **__: Value) -> Value:
        self.launch.multiplies_matrices = True
        return Data()

    def attribute(self, value: Value, name: str) -> Value:
        """`x.dtype`, `ptr.dtype.element_ty`, `x.T`."""
        if name in ("dtype", "type"):
            return DType("input", "triton", follows_input=True)
        return value if name in ("T", "element_ty", "value") else UNKNOWN
