"""Parts of a recording are written into a test, so each must be the sort of text that it is taken for."""

import ast
import keyword
import math
import re
from collections.abc import Iterator

from testgen.model.recording import Computation, Note, RecordedCall, Sort, TensorNote

_DTYPE = re.compile(r"(b?float|u?int|complex|bool)\w*", re.ASCII)
_OUTPUT = re.compile(r"\w+(\.\w+|\[\d+\]|\['[\w .-]*'\])*")
_PLAIN = (bool, int, float, str, type(None))
_MOST_AXES = 16


def flaw_of(call: RecordedCall) -> str | None:
    return next(_flaws(call), None)


def _is_name(text: object) -> bool:
    return isinstance(text, str) and all(
        part.isidentifier() and not keyword.iskeyword(part) for part in text.split(".")
    )


def _flaws(call: RecordedCall) -> Iterator[str]:
    for name in *call.arguments, *call.names, *filter(None, call.constructor or ()):
        if not _is_name(name) or "." in name:
            yield f"{name!r} isn't a name"
    yield from (
        f"{name!r} isn't a weight's name" for name in call.weights if not _is_name("_" + name.replace(".", "_"))
    )
    for note in *call.arguments.values(), *(call.constructor or {}).values(), *filter(None, [call.result]):
        yield from _of_note(note)
    for tensor in call.weights.values():
        yield from _of_tensor(tensor)
    if call.tolerance and not all(0 <= figure < math.inf for figure in vars(call.tolerance).values()):
        yield "a tolerance is negative or not finite"
    if call.reference:
        yield from _of_computation(call.reference)


def _of_note(note: Note) -> Iterator[str]:
    if type(note.value) not in _PLAIN or (note.sort is Sort.TENSOR) != (note.tensor is not None):
        yield f"a {note.sort} argument holds something else"
    if note.sort is Sort.DTYPE and not _DTYPE.fullmatch(str(note.value)):
        yield f"{note.value!r} isn't a dtype"
    names = [note.value] if note.sort is Sort.ENUM else note.members if note.sort is Sort.OBJECT else []
    yield from (f"{name!r} isn't a name" for name in names if not str(name).isidentifier())
    if note.sort in (Sort.LIST, Sort.TUPLE) and list(note.members) != [str(n) for n in range(len(note.members))]:
        yield f"the members of a {note.sort} aren't numbered from 0"
    if note.tensor:
        yield from _of_tensor(note.tensor)
    for member in note.members.values():
        yield from _of_note(member)


def _of_tensor(tensor: TensorNote) -> Iterator[str]:
    if not _DTYPE.fullmatch(tensor.dtype):
        yield f"{tensor.dtype!r} isn't a dtype"
    if len(tensor.shape) > _MOST_AXES or min(tensor.shape, default=0) < 0:
        yield f"{list(tensor.shape)} isn't a shape of up to {_MOST_AXES} dimensions"
    if (
        not all(map(math.isfinite, (tensor.low, tensor.high, tensor.mean, tensor.deviation)))
        or tensor.low > tensor.high
    ):
        yield "a tensor's values have no range"
    if tensor.elements and len(tensor.elements) != math.prod(tensor.shape):
        yield "a tensor's elements don't fill its shape"


def _of_computation(reference: Computation) -> Iterator[str]:
    for name, origin in reference.imports.items():
        place, _, member = origin.rpartition(":")
        if not (_is_name(name) and _is_name(member) and (place.endswith(".py") or _is_name(place))):
            yield f"{origin!r} isn't FILE.py:NAME or MODULE:NAME"
    for hole in reference.holes:
        if type(hole.value) not in _PLAIN or (hole.is_dtype and not _DTYPE.fullmatch(str(hole.value))):
            yield f"{hole.value!r} isn't a plain value"
    yield from (f"{output!r} isn't an output" for output in reference.outputs if not _OUTPUT.fullmatch(output))
    try:
        trees = [ast.parse(statement) for statement in reference.statements]
        expressions = [ast.parse(expression, mode="eval") for expression in reference.outputs.values()]
    except (SyntaxError, ValueError):
        yield "its reference isn't Python"
        return
    holes = (node.id for tree in (*trees, *expressions) for node in ast.walk(tree) if isinstance(node, ast.Name))
    if any(re.fullmatch(r"_\d+", name) and int(name[1:]) >= len(reference.holes) for name in holes):
        yield "its reference lacks a value"
    if not expressions or not all(len(t.body) == 1 and isinstance(t.body[0], ast.Assign | ast.With) for t in trees):
        yield "its reference isn't assignments that lead to an output"
