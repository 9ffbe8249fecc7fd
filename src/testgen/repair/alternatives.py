"""When no case runs at all: the ranks and dtypes that the source left open, and that we may have guessed wrongly."""

from collections.abc import Iterator

from testgen.model.contract import Certainty, Contract, TensorArgument, Values
from testgen.model.findings import Code, Finding
from testgen.model.header import TRIED_KINDS
from testgen.model.repair import EVERY_TENSOR, Change
from testgen.repair.attempt import Attempt
from testgen.repair.doubt import is_misspelt


def blocking_error(attempt: Attempt) -> Finding | None:
    """What stops the plainest case, if errors stop every case."""
    codes = [Code.KERNEL_ERROR, Code.OPERATOR_ERROR]
    if attempt.oracle not in TRIED_KINDS:  # one of those may simply be about another operator
        codes.append(Code.BAD_REFERENCE)
    errors = [finding for _, finding in attempt.showing(lambda finding: finding.code in codes)]
    if attempt.working or not errors or any(map(is_misspelt, errors)):
        return None
    return errors[0]


def alternatives(contract: Contract) -> Iterator[tuple[Change, str]]:
    """The likeliest first. Inference throws out those that the operator's checks or a spec rule out."""
    is_open = contract.dtype_certainty is not Certainty.DECLARED
    if is_open and contract.dtypes == ("float32",):
        yield Change.WITHOUT_DTYPE, "float32"
    # The first tensor is usually the data, and the rest say what to do with it.
    tensors = [tensor for tensor in reversed(contract.tensors) if not tensor.optional]
    floats = [tensor for tensor in tensors if tensor.dtype is None and tensor.values is Values.NORMAL]
    for dtype in "bool", "int64":
        yield from ((Change.TAKES, f"{tensor.name}: {dtype}") for tensor in floats if len(tensors) > 1)
    for step in -1, 1:
        yield from ((Change.TAKES, f"{t.name}: rank {len(t.shape) + step}") for t in tensors if _has_rank(t, step))
    if is_open:
        yield from ((Change.TAKES, f"{EVERY_TENSOR}: {dtype}") for dtype in ("int32", "int8", "bool", "float8_e4m3fn"))
    if "float32" not in contract.dtypes:
        yield from ((Change.TAKES, f"{tensor.name}: float32") for tensor in floats if len(tensors) > 1)


def _has_rank(tensor: TensorArgument, step: int) -> bool:
    return len(tensor.shape) + step > 0 and tensor.values is not Values.OFFSETS
