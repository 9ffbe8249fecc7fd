"""Packed sequences and padded indices: what the file says that they may hold."""

import re
from dataclasses import replace

from testgen.contract import conventions, docstrings
from testgen.contract.dimensions import Dimensions
from testgen.contract.reading import Given, ParameterKind, new_tensor
from testgen.contract.walker import Walk, Walker
from testgen.model.contract import Contract, PackedBatch, ScalarArgument, TensorArgument, Values
from testgen.model.expressions import names_in
from testgen.source import syntax

_SEQUENCES = 3  # in a packed batch: a first, a last, and one between
_BATCH = re.compile(r"(?i)b|bsz?|batch(_size)?")
_TIME = re.compile(r"(?i)[tl]|seq_?len(gth)?")
_EMPTY = re.compile(
    r"(?i)\b(may|can|might) (be|have|get|receive) (empty|0|zero|no)\b|(?<!non-)(?<!no )\bempty \w+|zero[- ]length"
)
_PADDING = re.compile(
    r"(?i)(?<![\w\]), ] )(?<![\w\[(])-1\b[^.;]*\b(pad|skip|ignor|inval|unused|mask)|\b(pad|skip|ignor)[^.;]* -1\b"
)


def allows_empty(contract: Contract, walker: Walker, walk: Walk) -> bool:
    """A kernel looks for an empty segment, the docstring speaks of one, or they are experts, which may get no token."""
    names = [tensor.name for tensor in contract.tensors if tensor.values in (Values.OFFSETS, Values.LENGTHS)]
    entries = docstrings.entries(walker.signature, walker.entry)
    return bool(names) and all(
        name in walk.trace.tested_for_zero or "expert" in name.lower() or _EMPTY.search(entries.get(name, ""))
        for name in names
    )


def sentinel(contract: Contract, walker: Walker, walk: Walk) -> tuple[str, str] | None:
    """An index tensor, and the argument or the number that marks its gaps."""
    index = next((tensor.name for tensor in contract.tensors if tensor.values is Values.INDEX), None)
    integers = [a.name for a in contract.arguments if isinstance(a, ScalarArgument) and type(a.value) is int]
    if index and (marker := next(filter(conventions.is_sentinel_name, integers), None)):
        return index, marker
    indices = [tensor.name for tensor in contract.tensors if tensor.values in (Values.INDEX, Values.DISTINCT_INDEX)]
    if signed := next((name for name in indices if name in walk.trace.signed), None):
        return signed, "-1"
    if walker.reference is not None:  # it doesn't look for negative indices, so it would count them from the end
        return None
    # Rows of padding may rightly be left as they were allocated, and we would take them for a fault.
    leaves_blanks = walk.trace.allocates_blanks or any(tensor.values is Values.BLANK for tensor in contract.tensors)
    usable = [name for name in indices if not (leaves_blanks and name in walk.trace.skipped_by)]
    return next(((name, text) for name in usable if (text := _padding(name, len(indices), walker, walk))), None)


def _padding(name: str, count: int, walker: Walker, walk: Walk) -> str | None:
    """The number that the file names as padding, for this one of `count` tensors of indices."""
    entry = docstrings.entries(walker.signature, walker.entry).get(name, "")
    for marker, value in _markers(walker, walk).items():
        if marker in entry or count == 1:
            return str(value)
    return "-1" if _PADDING.search(entry) else None


def _markers(walker: Walker, walk: Walk) -> dict[str, int]:
    """Arguments such as `pad_slot_id=-1`, and such constants if the operator's code or docstring mentions them."""
    values = {name: given.value for name, given in walk.reading.given.items()}
    used = " ".join(syntax.code(each.node) for each in walker.graph.reached(walker.entry) if each.value is None)
    for definition in walker.graph.module.definitions:
        if definition.value is not None and conventions.is_padding_name(definition.name) and definition.name in used:
            number = re.fullmatch(r"(?:tl\.constexpr\()?(-\d+)\)?", syntax.code(definition.value))
            values.setdefault(definition.name, number and int(number[1]))
    return {name: v for name, v in values.items() if conventions.is_padding_name(name) and type(v) is int and v < 0}


def with_packing(contract: Contract, walker: Walker, walk: Walk, dimensions: Dimensions) -> Contract:
    """The contract with an optional `cu_seqlens`, which cuts the time axis of a batch of one into sequences."""
    given = walk.reading.given
    unset = [p for p in walker.signature.parameters if given[p.name] == Given(ParameterKind.VALUE)]
    parameter = next((p for p in unset if p.name == "cu_seqlens" and p.name not in walker.spec.arguments), None)
    passed = {argument.name: argument for argument in contract.arguments}
    if parameter is None or parameter.positional_only or isinstance(passed.get(parameter.name), TensorArgument):
        return contract
    name = parameter.name
    shapes = [tensor.shape for tensor in contract.tensors if not tensor.optional]
    batch, time = (*next(iter(shapes), ()), "", "")[:2]
    if not (_BATCH.fullmatch(batch) and _TIME.fullmatch(time)) or (walker.reference and not walker.is_bound(name)):
        return contract
    if any(shape[:2] != (batch, time) and any(batch in names_in(size) for size in shape) for shape in shapes):
        return contract  # that tensor would need a row for each sequence
    dtype = conventions.likely_dtype(parameter) or "int32"
    offsets = replace(new_tensor(name, dtype=dtype), shape=(_SEQUENCES + 1,))
    packed = walker.accepted_walk(walk.reading.with_given(name, offsets))
    if packed is None or packed.writes != walk.writes or not _reaches_a_kernel(name, packed):
        return contract
    passed[name] = TensorArgument(name, (str(_SEQUENCES + 1),), dtype, Values.OFFSETS, limit=time, optional=True)
    needs = dict.fromkeys([f"{batch} == 1", f"{time} >= {_SEQUENCES}", *dimensions.needs(packed)])
    arguments = tuple(passed[each] for each in walker.signature.names if each in passed)
    return replace(contract, arguments=arguments, packing=PackedBatch(name, tuple(needs)))


def _reaches_a_kernel(name: str, walk: Walk) -> bool:
    return any(name in launch.tensors for launch in walk.trace.launches)
