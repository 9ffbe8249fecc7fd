"""A recorded call with its arguments laid flat, under the names that a contract gives them."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from testgen.model.case import Scalar
from testgen.model.containers import FOLLOWS_CASE, ClassName, Container, ContainerKind, FormKind, ValueForm, member_name
from testgen.model.recording import Note, RecordedCall, Sort, TensorNote, member_path
from testgen.recordings.store import file_of

Vector = tuple[int | None, ...]  # one size in each call; None where the call lacks it
Axis = tuple[str, int]
_CONTAINERS = {Sort.LIST: ContainerKind.LIST, Sort.TUPLE: ContainerKind.TUPLE, Sort.DICT: ContainerKind.DICT}
_COMPILERS = ("triton.", "tilelang.", "tvm.")  # they take no stand-in for an object of theirs


class Unusable(Exception):
    """Why no test can make a call like this one."""


@dataclass(frozen=True)
class Interface:
    """What the source says of the entrypoint's parameters."""

    names: tuple[str, ...]
    defaults: Mapping[str, object]  # a default that isn't a literal is `...`
    star: str | None
    takes_keywords: bool
    file: str = ""  # the operator's, in full


@dataclass(eq=False)
class FlatCall:
    call: RecordedCall
    tensors: dict[str, TensorNote] = field(default_factory=dict)
    scalars: dict[str, Scalar] = field(default_factory=dict)
    forms: dict[str, ValueForm] = field(default_factory=dict)
    containers: dict[str, Container] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)  # how Python reaches each
    weights: dict[str, str] = field(default_factory=dict)  # the module's own names for those tensors that are its

    @property
    def leading(self) -> str:
        """The tensor whose dtype is the case's."""
        floats = [name for name, tensor in self.tensors.items() if "float" in tensor.dtype]
        return next(iter(floats or self.tensors))

    @property
    def dtype(self) -> str:
        return self.tensors[self.leading].dtype

    @property
    def volume(self) -> int:
        return max(math.prod(tensor.shape) for tensor in self.tensors.values())


def flattened(call: RecordedCall, interface: Interface) -> FlatCall:
    required = [name for name in interface.names if name not in interface.defaults and name != interface.star]
    strange = [name for name in call.arguments if name not in (*interface.names, interface.star)]
    if not call.arguments.keys() >= set(required) or (strange and not interface.takes_keywords):
        raise Unusable("the entrypoint's parameters have changed since")
    flat = FlatCall(call)
    for name, note in call.arguments.items():
        if note.origin.startswith(_COMPILERS) and interface.defaults.get(name) is ...:
            continue  # such as `tl.float16`; the default stands in for it
        if name != interface.star or note.members:
            _add(flat, name, name, note, interface)
    if not flat.tensors or any(0 in tensor.shape for tensor in flat.tensors.values()):
        raise Unusable("it has an empty tensor")
    for name, form in flat.forms.items():
        if form.kind is FormKind.DTYPE and flat.scalars[name] == flat.dtype:
            flat.scalars[name] = FOLLOWS_CASE
    return flat


def with_weights(call: FlatCall, used: Collection[str]) -> FlatCall:
    """With a module's parameters as further arguments, and those of its buffers that a reference uses."""
    weights = {}
    for own, tensor in call.call.weights.items():
        name = own.replace(".", "_")
        if tensor.requires_grad or name in used:
            weights[f"own_{name}" if name in call.expressions or name[0].isdigit() else name] = own
    tensors = call.tensors | {name: call.call.weights[own] for name, own in weights.items()}
    return replace(
        call, tensors=tensors, expressions=call.expressions | {name: name for name in weights}, weights=weights
    )


def _add(flat: FlatCall, name: str, expression: str, note: Note, interface: Interface) -> None:
    flat.expressions[name] = expression
    numbers = tuple(member.value for member in note.members.values())
    is_numbers = all(
        member.sort is Sort.PLAIN and type(member.value) in (int, float) for member in note.members.values()
    )
    if note.tensor:
        flat.tensors[name] = note.tensor
    elif note.sort is Sort.PLAIN:
        flat.scalars[name] = plain_value(note)
    elif note.sort in (Sort.DTYPE, Sort.DEVICE, Sort.ENUM):
        flat.scalars[name] = FOLLOWS_CASE if note.sort is Sort.DEVICE else note.value
        flat.forms[name] = ValueForm(FormKind(note.sort.value), _class_of(note, interface))
    elif note.sort in (Sort.LIST, Sort.TUPLE) and is_numbers and name != interface.star:
        flat.scalars[name] = numbers
        if note.sort is Sort.LIST:
            flat.forms[name] = ValueForm(FormKind.LIST)
    elif note.sort is Sort.UNKNOWN or note.origin.startswith(_COMPILERS):
        raise Unusable(f"no test can make its {name}, a {note.origin.rpartition(':')[2]}")
    else:
        # An object may hold more than the operator needs.
        is_loose = note.sort is Sort.OBJECT and not note.value
        members = {key: each for key, each in note.members.items() if not (is_loose and each.sort is Sort.UNKNOWN)}
        keys = tuple(int(key) if note.sort in (Sort.LIST, Sort.TUPLE) else key for key in members)
        kind = (
            ContainerKind.FIELDS
            if note.value and _class_of(note, interface)
            else _CONTAINERS.get(note.sort, ContainerKind.ATTRIBUTES)
        )
        flat.containers[name] = Container(name, kind, keys, _class_of(note, interface))
        for key, member in members.items():
            _add(flat, member_name(name, key), member_path(expression, note.sort, key), member, interface)


def _class_of(note: Note, interface: Interface) -> ClassName | None:
    """None for an object whose class can't be found again. Its attributes may be all that matters."""
    name, file = note.origin.rpartition(":")[2], file_of(note.origin)
    if not (file and name.isidentifier()):
        return ClassName(name) if note.sort is Sort.ENUM else None
    if os.path.realpath(file) == interface.file:
        return ClassName(name)
    return ClassName(name, Path(os.path.relpath(file, os.path.dirname(interface.file) or None)).as_posix())


def plain_value(note: Note) -> Scalar:
    return float(note.value) if note.origin and note.value in ("inf", "-inf", "nan") else note.value


def axes_of(calls: Sequence[FlatCall]) -> dict[Axis, Vector]:
    ranks = {name: len(tensor.shape) for call in calls for name, tensor in call.tensors.items()}

    def size(call: FlatCall, name: str, axis: int) -> int | None:
        shape = call.tensors[name].shape if name in call.tensors else ()
        return shape[axis] if len(shape) == ranks[name] else None

    return {
        (name, axis): tuple(size(call, name, axis) for call in calls) for name in ranks for axis in range(ranks[name])
    }


def agrees(vector: Vector, model: Sequence[object]) -> bool:
    """Wherever the vector has a size, the model has the same."""
    return all(size is None or size == other for size, other in zip(vector, model, strict=True))


def known(vector: Vector) -> list[int]:
    return [size for size in vector if size is not None]


def varies(vector: Vector) -> bool:
    return len(set(known(vector))) > 1


def is_same(a: object, b: object) -> bool:
    return type(a) is type(b) and a == b
