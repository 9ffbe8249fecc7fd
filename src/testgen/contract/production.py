"""The sizes that an operator must reach, by its spec and by its file's `get_inputs()`."""

import math
from collections.abc import Sequence

from testgen.contract.initial_reading import result_of
from testgen.contract.tracing.values import Tensor
from testgen.model.contract import Contract
from testgen.model.expressions import evaluate, names_in
from testgen.model.findings import Code, FindingError
from testgen.model.production import RealSize, SizeSource
from testgen.model.spec import Spec
from testgen.model.words import listing
from testgen.source.graph import CallGraph
from testgen.source.reference import Reference


def stated_sizes(spec: Spec, dimensions: Sequence[str]) -> list[RealSize]:
    if unknown := [name for sizes in spec.production for name in sizes if name not in dimensions]:
        message = f"`production` names {unknown[0]}, and the dimensions are {listing(dimensions) or 'all fixed'}"
        raise FindingError(Code.BAD_SPEC, message, where=spec.locations.get("production:"))
    return [RealSize(sizes, SizeSource.SPEC) for sizes in spec.production]


def real_sizes(contract: Contract, spec: Spec, graph: CallGraph, reference: Reference | None) -> tuple[RealSize, ...]:
    if contract.questions:
        return ()
    found = stated_sizes(spec, [dimension.name for dimension in contract.dimensions])
    modules = [graph.module, *([reference.definition.module] if reference and not reference.is_tried else [])]
    module = next((each for each in modules if "get_inputs" in each.bindings), None)
    if module and (sizes := _sizes_of(contract, result_of(CallGraph(module), "get_inputs"))):
        found.append(RealSize(sizes, SizeSource.GET_INPUTS))
    return tuple(found)


def _sizes_of(contract: Contract, inputs: object) -> dict[str, int] | None:
    """None unless the dimensions explain every shape."""
    given = dict(zip(contract.parameters, inputs, strict=False)) if isinstance(inputs, list | tuple) else {}
    batches = {dimension.name for dimension in contract.dimensions if dimension.ranks}
    pairs: list[tuple[str, int]] = []
    for tensor in (each for each in contract.tensors if each.name in given):
        example = given[tensor.name]
        shape = [n for n in example.shape or () if type(n) is int] if isinstance(example, Tensor) else []
        if not isinstance(example, Tensor) or example.shape is None or len(shape) < len(example.shape):
            return None
        if tensor.shape and tensor.shape[0] in batches and (leading := len(shape) - len(tensor.shape) + 1) >= 0:
            shape = [math.prod(shape[:leading]), *shape[leading:]]
        if len(shape) != len(tensor.shape):
            return None
        pairs += zip(tensor.shape, shape, strict=True)
    sizes = {name: size for name, size in pairs if name.isidentifier()}
    known = [(expression, size) for expression, size in pairs if names_in(expression) <= sizes.keys()]
    return sizes if all(size > 0 and evaluate(expression, sizes) == size for expression, size in known) else None
