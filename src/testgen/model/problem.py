"""A module whose file says what it takes, in `get_inputs()` and `get_init_inputs()`, as KernelBench's do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    """An integer in the file that can be made smaller."""

    name: str
    value: int
    is_batch: bool
    varies: bool  # only the inputs depend on it, so each case can have its own


@dataclass(frozen=True)
class ProblemCode:
    """The file's code at other sizes, in the parts that a test places apart."""

    imports: tuple[str, ...]
    constants: tuple[str, ...]  # the same in every case
    per_case: tuple[str, ...]  # ending with get_inputs
    definitions: tuple[str, ...]  # get_init_inputs, and the reference with its helpers
    shared: tuple[str, ...]  # constants that the operator's class reads
    has_init: bool
    draws_uniformly: bool
    sizes: dict[str, int]  # the fixed ones, each of which is a constant of that name
    drawn_dtype: str = "float32"  # of the inputs that follow a case's dtype


@dataclass(frozen=True)
class Sizing:
    """Asks a worker to measure a test's first case on the reference, instead of running the test."""

    runs: bool  # without it, nothing is allocated


@dataclass(frozen=True)
class Measurement:
    problem: str = ""  # why these sizes or values aren't valid
    inputs: int = 0  # elements in the largest
    parameters: int = 0
    outputs: int = 0
    dtype: str = "float32"
    is_varied: bool = False  # the output isn't one constant
    changed: tuple[int, ...] = ()  # the positions of the inputs that were written to
