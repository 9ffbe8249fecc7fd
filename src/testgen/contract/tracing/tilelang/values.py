"""What TileLang's own objects stand for while tracing."""

from dataclasses import dataclass

from testgen.contract.tracing import symbols
from testgen.contract.tracing.values import DTYPE_ALIASES, DTYPE_BYTES, UNKNOWN, DType, Tensor, TracedFunction, Value

TUNED = object()  # an argument that is left out, for `autotune` to supply


@dataclass(frozen=True)
class Declaration:
    """`T.Tensor(shape, dtype)`."""

    shape: Value
    dtype: Value = "float32"


@dataclass(frozen=True)
class TracedKernel:
    """A kernel that is ready to be called."""

    function: TracedFunction
    name: str
    out_idx: Value = None
    workspace_idx: Value = None  # the Ascend fork allocates these too, and doesn't return them
    options: dict[str, Value] | None = None  # for an eager-style function, the arguments that it was compiled with


@dataclass(frozen=True)
class Factory:
    """What `tilelang.jit` gives when it is called by hand."""

    function: TracedFunction
    out_idx: Value = None


@dataclass(frozen=True)
class FactoryEntry:
    """A factory as the entrypoint: one call gives it its own arguments and its kernel's."""

    function: TracedFunction
    inputs: tuple[str, ...]


@dataclass(eq=False)
class TracedBuffer:
    """A kernel's view of a tensor, or memory on the chip."""

    shape: Value
    dtype: DType | None
    tensor: Tensor | None = None
    holds: Value = UNKNOWN  # on the chip: what was last written


@dataclass(frozen=True)
class TracedRegion:
    """A buffer with an index, which may hold slices, or be the corner of a tile."""

    buffer: TracedBuffer
    index: tuple[Value, ...]


def region_of(buffer: TracedBuffer, index: Value) -> TracedRegion:
    return TracedRegion(buffer, index if isinstance(index, tuple) else (index,))


def dtype_of(value: Value) -> DType | None:
    """TileLang takes its own dtypes, torch's, and their names."""
    if isinstance(value, DType):
        return DType(value.name, follows_input=value.follows_input)
    name = DTYPE_ALIASES.get(value, value) if isinstance(value, str) else None
    return DType(name) if name in DTYPE_BYTES else None


def new_extents(names: Value, *_: Value, **__: Value) -> Value:
    """`T.dynamic("n")` and `T.const("M, N")`: sizes that the first tensor to show them will settle."""
    extents = tuple(symbols.atom("extent", f"extent({name})") for name in names.replace(",", " ").split())
    return extents if len(extents) > 1 else extents[0]
