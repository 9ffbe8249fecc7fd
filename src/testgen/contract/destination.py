"""An optional `out=`, which means what it does in torch: the result goes there."""

from dataclasses import replace

from testgen.contract.dimensions import Dimensions
from testgen.contract.reading import Given, ParameterKind
from testgen.contract.tracing.values import Tensor
from testgen.contract.walker import Walk, Walker
from testgen.model.contract import Certainty, Contract, TensorArgument, Values
from testgen.model.expressions import names_in


def with_destination(contract: Contract, walker: Walker, walk: Walk, dimensions: Dimensions) -> Contract:
    """The contract with such an argument, if the operator takes one that is shaped like its result."""
    given = walk.reading.given
    result = walk.trace.result
    name = next((n for n in ("out", "output") if n in given and given[n] == Given(ParameterKind.VALUE)), None)
    if name is None or name in walker.spec.arguments or walker.spec.outputs is not None:
        return contract
    if contract.mutates or contract.differentiable or not isinstance(result, Tensor) or result.shape is None:
        return contract
    if not (result.dtype and result.dtype.is_float and all(map(dimensions.is_ours, result.shape))):
        return contract
    shape = tuple(map(dimensions.text, result.shape))
    batches = {dimension.name for dimension in contract.dimensions if dimension.ranks}
    if any(size not in batches and names_in(size) & batches for size in shape):
        return contract
    if not _only_fills(
        name, Given(ParameterKind.TENSOR, shape=result.shape, dtype=contract.output_dtype), walker, walk
    ):
        return contract
    tensor = TensorArgument(name, shape, contract.output_dtype, Values.BLANK, optional=True)
    passed = {argument.name: argument for argument in contract.arguments}
    passed[name] = replace(tensor, certainty=Certainty.DECLARED)
    arguments = tuple(passed[each] for each in walker.signature.names if each in passed)
    return replace(contract, arguments=arguments, destination=name, writes=(*contract.writes, name), mutates=(name,))


def _only_fills(name: str, tensor: Given, walker: Walker, walk: Walk) -> bool:
    """The call is accepted as it was, with the same result, and what the tensor held doesn't count."""
    other = replace(walker, reference=None).accepted_walk(walk.reading.with_given(name, tensor))
    if other is None:
        return False
    known = [True, *(demand.condition for demand in walk.trace.demands)]
    asks_more = any(demand.condition not in known for demand in other.trace.demands)
    if asks_more or name in other.reads or not other.writes <= {name, *walk.writes}:
        return False
    result = other.trace.result
    if not isinstance(result, Tensor) or result.shape != tensor.shape:
        return False
    if name in other.writes:  # and is the result itself, not a buffer on the way to it
        return result.owner == name and not result.copied and not result.sliced
    return any(access.writes for launch in other.trace.launches for access in launch.accesses)  # seen to be ignored
