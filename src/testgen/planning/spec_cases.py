"""The cases that a spec writes out."""

from collections.abc import Iterator
from typing import cast

from testgen.model.case import Case, Scalar
from testgen.model.contract import Contract, ExplicitCase, ScalarArgument, TensorArgument
from testgen.model.findings import Code, FindingError
from testgen.planning.shapes import MODEST
from testgen.planning.tiles import Tiles


def explicit_cases(contract: Contract, tiles: Tiles) -> Iterator[Case]:
    for explicit in contract.explicit_cases:
        yield _case(explicit, contract, tiles)


def _case(explicit: ExplicitCase, contract: Contract, tiles: Tiles) -> Case:
    def refusal(problem: str) -> FindingError:
        return FindingError(Code.BAD_SPEC, f"case {explicit.id}: {problem}", where=explicit.location)

    if unknown := [name for name in explicit.sizes if name not in tiles.names]:
        raise refusal(f"there is no dimension {unknown[0]}; they are {', '.join(tiles.names)}")
    conditions = [f"{name} == {size}" for name, size in explicit.sizes.items()]
    options: dict[str, Scalar] = {}
    given: dict[str, object] = {}
    arguments = {argument.name: argument for argument in contract.arguments}
    for name, value in explicit.given.items():
        argument = arguments.get(name)
        if isinstance(argument, TensorArgument):
            shape = _shape_of(value)
            if shape is None or len(shape) != len(argument.shape):
                raise refusal(f"{name} must be nested lists of numbers, of shape ({', '.join(argument.shape)})")
            conditions += [f"{size} == {length}" for size, length in zip(argument.shape, shape, strict=True)]
            given[name] = value
            if argument.optional:
                options[name] = True
        elif isinstance(argument, ScalarArgument):
            options[name] = cast(Scalar, value)
        else:
            raise refusal(f"{name} isn't a tensor or a scalar that the test passes")
    if explicit.expected is not None:
        drawn = [t.name for t in contract.tensors if not t.optional and t.name not in (*given, *contract.mutates)]
        if drawn:
            raise refusal(f"an expected result needs every input written out, and {drawn[0]} isn't")
    sizes = tiles.sizes(MODEST, ragged=True, also=conditions)
    if sizes is None:
        raise refusal(f"no valid sizes have {' and '.join(dict.fromkeys(conditions))}")
    dtype = explicit.dtype or contract.dtypes[0]
    return Case(explicit.id, explicit.reason, dtype, dict(sizes), options, given=given, expected=explicit.expected)


def _shape_of(value: object) -> tuple[int, ...] | None:
    if not isinstance(value, list):
        return () if isinstance(value, int | float) else None
    inner = {_shape_of(item) for item in value}
    shape = inner.pop() if len(inner) == 1 else None
    return None if shape is None else (len(value), *shape)
