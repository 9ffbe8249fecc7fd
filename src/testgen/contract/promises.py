"""A spec's promises, held against the entrypoint that they are about."""

from collections.abc import Sequence
from dataclasses import replace

from testgen.model.contract import Argument, Contract, ScalarArgument, SizeArgument
from testgen.model.findings import Code, FindingError
from testgen.model.spec import Spec
from testgen.model.words import listing


def with_promises(contract: Contract, spec: Spec, parameters: Sequence[str]) -> Contract:
    """A parameter that no case passes may still be a tensor."""
    plain = [argument.name for argument in contract.arguments if _is_plain(argument)]
    tensors = [name for name in parameters if name not in plain or contract.questions]
    if strange := [name for name in spec.promises.contiguous if name not in tensors]:
        message = f"`contiguous` names {strange[0]!r}, which isn't one of the tensor arguments, {listing(tensors)}"
        raise FindingError(Code.BAD_SPEC, message, where=spec.locations.get("contiguous:"))
    return replace(contract, promises=spec.promises, assumptions=(*contract.assumptions, *spec.promises.assumptions))


def _is_plain(argument: Argument) -> bool:
    return isinstance(argument, SizeArgument) or (isinstance(argument, ScalarArgument) and argument.value is not None)
