"""Other ranks for which the wrapper has code of its own. A test's tensors keep one rank, so these are gaps."""

import re
from dataclasses import replace

import libcst as cst

from testgen.contract.reader import Reader, Walk
from testgen.contract.reading import open_shape
from testgen.model.contract import Contract
from testgen.model.findings import FindingError
from testgen.model.naming import listing
from testgen.source import syntax

_RANK = re.compile(r"(\w+)\.(?:ndim\b|dim\(\))|\blen\((\w+)\.shape\)")


def untested_ranks(contract: Contract, reader: Reader, walk: Walk) -> tuple[str, ...]:
    shapes = walk.reading.shapes
    forks = [node for node in reader.signature.function.body if isinstance(node, cst.If | cst.IfExp)]
    tests = [syntax.code(fork.test) for fork in forks if not _only_raises(fork)]
    name = next((n for test in tests for found in _RANK.findall(test) for n in found if n in shapes), None)
    if name is None:
        return ()
    rank = len(shapes[name])
    tested = {rank, *(count + 1 for dimension in contract.dimensions for count in dimension.ranks)}
    alike = [other for other, shape in shapes.items() if len(shape) == rank]
    others = [
        str(other)
        for other in range(1, 6)
        if other not in tested and (_accepts(reader, walk, [name], other) or _accepts(reader, walk, alike, other))
    ]
    gap = f"the wrapper branches on the rank of {name}, and no case has {listing(others, 'or')} dimensions"
    return (gap,) if others else ()


def _only_raises(fork: cst.If | cst.IfExp) -> bool:
    return fork.orelse is None and syntax.code(fork.body).strip().startswith("raise")


def _accepts(reader: Reader, walk: Walk, names: list[str], rank: int) -> bool:
    reading = walk.reading
    for name in names:
        reading = reading.changed(name, shape=open_shape(name, rank))
    try:
        return replace(reader, reference=None).walk(reading, enters_kernels=False).accepted
    except FindingError:
        return False
