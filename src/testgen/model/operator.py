"""What the analyzer finds in an operator file."""

from dataclasses import dataclass

from testgen.model.compat import StrEnum
from testgen.model.location import Location


class ApiKind(StrEnum):
    TRITON_WRAPPER = "triton-wrapper"
    TILELANG_WRAPPER = "tilelang-wrapper"
    TORCH_FUNCTION = "torch-function"
    TORCH_MODULE = "torch-module"


class ComputeKind(StrEnum):
    COMPUTE = "compute"
    NON_COMPUTE = "non-compute"


@dataclass(frozen=True)
class Considered:
    """A definition in the file, and why it is or isn't the entrypoint."""

    name: str
    location: str
    verdict: str


@dataclass(frozen=True)
class SkippedStatement:
    """A statement that inference didn't follow, or not wholly, so that what it asks of the inputs may be missing."""

    location: str  # as in `ops/op.py:31`
    statement: str  # its source on one line, shortened
    reason: str


@dataclass(frozen=True)
class Kernel:
    name: str
    location: Location
    language: str | None  # None where its source is in a library
    backward_only: bool = False


@dataclass(frozen=True)
class Claims:
    """What the source says of the results, which decides what a check with no reference may expect."""

    own_gradient: bool = False  # its backward pass isn't meant to be the derivative
    takes_distribution: bool = False  # its backward pass may rely on an input that sums to 1
    follows_seed: bool = False
    own_entropy: bool = False  # it draws from a source that no seed of ours reaches
    draws_in_kernel: bool = False
    shared_noise: bool = False  # one draw may be meant to serve many elements
    drops: bool = False  # it zeroes elements at random
    keep_probability: bool = False  # its `p` may be that of keeping an element
    independent_rows: bool = False
    uses_every_element: bool = False


@dataclass(frozen=True)
class Operator:
    api_name: str
    api_kind: ApiKind
    compute_kind: ComputeKind
    location: Location
    device: str  # what the source suggests
    kernels: tuple[Kernel, ...] = ()
    device_helpers: tuple[str, ...] = ()
    references: tuple[str, ...] = ()  # plain PyTorch definitions in the file that say they are references
    random: bool = False
    uses_atomics: bool = False
    has_backward: bool = False
    demo_lines: tuple[int, ...] = ()  # module-level statements that only try the operator out
    claims: Claims = Claims()
    kernel_inputs: tuple[str, ...] = ()  # where it is a factory: what the kernel that it gives is called with
