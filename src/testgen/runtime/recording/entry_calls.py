"""One call of an entrypoint, from its arguments to its reference."""

import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from testgen.model.recording import SELF, Note, NotedCall, RecordedCall, Sort, member_path
from testgen.runtime.recording import files, notes
from testgen.runtime.recording.comparisons import Expectation
from testgen.runtime.recording.graph import Activation, TensorUse, spelt
from testgen.runtime.recording.known import known_tensors
from testgen.runtime.recording.slices import Slicer
from testgen.runtime.recording.spelling import NoReference
from testgen.runtime.recording.tracer import Tracer

_MOST_NAMES = 12


@dataclass(frozen=True)
class EntryName:
    file: str
    api: str
    hides_first: bool  # `self`, `cls` or `ctx`


@dataclass(eq=False)
class EntryCall:
    name: EntryName
    key: str
    call: RecordedCall
    tensors: dict[str, TensorUse]
    slicer: Slicer
    launches: bool
    error: BaseException | None = None
    held: list[Expectation] = field(default_factory=list)

    def noted(self, *, is_valid: bool = True) -> NotedCall:
        return NotedCall(self.key, self.name.file, self.name.api, self.call if is_valid else None, self.launches)

    def with_reference(self, others: Mapping[Activation, "EntryCall"]) -> None:
        """Only where there is no plain one does another operator stand in it."""
        obstacle = self._slice()
        if self.slicer.computation is None:
            functions = {each: other for each, other in others.items() if other.launches and not each.built}
            self.slicer.peers = {
                each: (other.key, list(other.call.arguments))
                for each, other in functions.items()
                if other.call.arguments.keys() <= each.arguments.keys()
            }
            self._slice()
        self.call = replace(self.call, reference=self.slicer.computation, obstacle=obstacle)

    def _slice(self) -> str:
        obstacle = ""
        for expectation in self.held:
            try:
                if output := self._output(expectation):
                    self.slicer.add(output, expectation.expected, expectation.actual.dtype)
            except NoReference as error:
                obstacle = obstacle or str(error)
        return "" if self.slicer.computation else obstacle

    def _output(self, expectation: Expectation) -> str | None:
        if expectation.path is not None:
            return "result" + spelt(expectation.path)
        written = expectation.actual
        while written.origin.launched_by and written.origin.inner:
            written = written.origin.inner
        return next((name for name, use in self.tensors.items() if use.origin is written.origin), None)


def entry_name(activation: Activation) -> EntryName | None:
    """None for what no test could call by name."""
    file = activation.code.co_filename
    name = files.name_of(activation.code) if files.is_in_project(file) else ()
    if activation.built:
        kind = activation.built.kind
        own = getattr(sys.modules.get(kind.__module__), "__file__", None) or file
        is_named = bool(name) and kind.__qualname__ == kind.__name__ and files.is_in_project(own)
        return EntryName(os.path.realpath(own), kind.__name__, hides_first=True) if is_named else None
    owner = activation.namespace.get(name[0]) if name else None
    if len(name) == 1:
        return EntryName(os.path.realpath(file), name[0], hides_first=False)
    if len(name) != 2 or not isinstance(owner, type):
        return None
    if issubclass(owner, torch.autograd.Function):
        is_old_style = "setup_context" not in vars(owner)
        return EntryName(os.path.realpath(file), f"{name[0]}.apply", is_old_style) if name[1] == "forward" else None
    method = inspect.getattr_static(owner, name[1], None)
    if isinstance(method, staticmethod | classmethod):
        return EntryName(os.path.realpath(file), ".".join(name), isinstance(method, classmethod))
    return None


def arguments_of(activation: Activation, name: EntryName) -> dict[str, Any]:
    """`*args` stays one tuple, and what `**kwargs` holds goes by its own names."""
    arguments = dict(list(activation.live.items())[name.hides_first :])
    if activation.code.co_flags & inspect.CO_VARKEYWORDS and arguments:
        rest = arguments.popitem()[1]
        arguments |= rest if isinstance(rest, dict) else {}
    return arguments


def tensors_by_path(value: Any, path: str, file: str, depth: int = 0) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif depth < notes.DEEPEST:
        sort, members = notes.members_of(value, file)
        for key, member in members.items():
            yield from tensors_by_path(member, member_path(path, sort, key), file, depth + 1)


def begin(activation: Activation, name: EntryName, tracer: Tracer, test: str, key: str) -> EntryCall | None:
    """None if the call shows nothing of valid inputs."""
    arguments = arguments_of(activation, name)
    live = {
        path: tensor for each, value in arguments.items() for path, tensor in tensors_by_path(value, each, name.file)
    }
    # A direct argument was sampled as the call began.
    uses = {path: activation.arguments.get(path) or tracer.use(tensor) for path, tensor in live.items()}
    if not uses or any(use.origin.is_stand_in and not use.dtype.is_floating_point for use in uses.values()):
        return None
    by_identity = {id(live[path]): use for path, use in uses.items()}
    noted = {
        each: notes.note_of(value, lambda tensor: by_identity[id(tensor)], name.file)
        for each, value in arguments.items()
    }
    call = RecordedCall(test, noted, _names_of_sizes(tracer, activation, uses))
    if built := activation.built:
        module = next(iter(activation.live.values()))
        weights = dict(module.named_parameters()) | dict(module.named_buffers())
        constructor = built.arguments and {
            each: notes.note_of(value, None, name.file) for each, value in built.arguments.items()
        }
        call = replace(
            call,
            constructor=constructor if built.arguments is not None else {"": Note(Sort.UNKNOWN)},
            weights={each: notes.tensor_note(tensor, activation.weights[each]) for each, tensor in weights.items()},
            training=built.training,
        )
        uses |= {f"{SELF}.{each.replace('.', '_')}": use for each, use in activation.weights.items()}
    plain = {each: value for each, value in activation.arguments.items() if each in arguments}
    slicer = Slicer(activation, known_tensors(uses), plain, tracer.extracted)
    return EntryCall(name, key, call, uses, slicer, activation.has_launched)


def _names_of_sizes(tracer: Tracer, activation: Activation, uses: dict[str, TensorUse]) -> dict[str, int]:
    sizes = {size for use in uses.values() for size in use.shape}
    names: dict[str, int] = {}
    for frame, caller in tracer.frames:
        if caller is activation:
            break
        found = {name: value for name, value in frame.f_locals.items() if type(value) is int and value in sizes}
        names |= {name: value for name, value in found.items() if name.isidentifier() and name[0] != "_"}
    return dict(list(names.items())[:_MOST_NAMES])
