"""Builds the graph, from Python's calls and returns and from torch's calls."""

import dataclasses
import dis
import inspect
import itertools
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import CodeType, FrameType
from typing import Any, Protocol

import torch

from testgen.runtime import trees
from testgen.runtime.recording import graph, notes
from testgen.runtime.recording.graph import Activation, CallSite, Construction, Provenance, TensorUse, TorchStep
from testgen.runtime.suites.observer import is_plain

_UNFOLLOWED = {
    *("torch", "triton", "tilelang", "tvm", "testgen", "numpy", "pytest", "_pytest", "pluggy", "sympy"),
    *sys.stdlib_module_names,
} - {"test"}
_NUMPY_COMPARISONS = {"assert_allclose", "allclose", "assert_array_equal", "assert_array_almost_equal"}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MOST_VISITS = 24  # of one instruction; a longer loop is no reference by itself, so its steps aren't traced
_IN_PLACE = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ior__", "__iand__"}
_UNTRACED = TorchStep(None, "", (), {}, None)
_EXTRACTIONS = {"item", "tolist", "__int__", "__float__", "__index__"}


class TraceListener(Protocol):
    def entered(self, activation: Activation) -> None: ...

    def left(self, activation: Activation, result: Any, error: BaseException | None) -> None: ...

    def stepping(self, step: TorchStep, args: tuple[Any, ...]) -> None:
        """Torch is about to carry it out on these."""


class Tracer:
    def __init__(self, listener: TraceListener) -> None:
        self._listener = listener
        self._is_followed: dict[CodeType, bool] = {}
        self._built: weakref.WeakKeyDictionary[torch.nn.Module, Construction] = weakref.WeakKeyDictionary()
        self._clock = itertools.count(1)
        self._is_on = False
        self._forget()

    def _forget(self) -> None:
        self.frames: list[tuple[FrameType, Activation]] = []
        self.extracted: set[float] = set()  # numbers that Python took out of tensors
        self._latest: dict[int, tuple[weakref.ref[torch.Tensor], TensorUse]] = {}
        self._writes: dict[int, Provenance] = {}  # by storage: the last launch, or in-place step, that had it
        self._arrays: dict[int, tuple[object, TensorUse]] = {}  # kept, so that their ids stay their own
        self._steps: list[TorchStep | None] = []
        self._error: BaseException | None = None

    def start(self) -> None:
        if not self._is_on:
            self._is_on, self._other = True, sys.gettrace()
            sys.settrace(self._call)

    def stop(self) -> None:
        if self._is_on:
            self._is_on = False
            sys.settrace(self._other)
            self._forget()

    @property
    def current(self) -> Activation | None:
        return self.frames[-1][1] if self.frames else None

    def _site(self) -> CallSite | None:
        if not self.frames:
            return None
        frame, activation = self.frames[-1]
        activation.visits[frame.f_lasti] += 1
        return CallSite(activation, frame.f_lineno, frame.f_lasti)

    # Python's calls.

    def _call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        is_followed = self._is_followed.get(code)
        if is_followed is None:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            is_followed = package not in _UNFOLLOWED or (package == "numpy" and code.co_name in _NUMPY_COMPARISONS)
            is_followed = self._is_followed[code] = is_followed and not code.co_flags & _SUSPENDS
        if not is_followed:
            return None
        with torch._C.DisableTorchFunction():
            activation = self._activation(frame)
        self.frames.append((frame, activation))
        with torch._C.DisableTorchFunction():
            self._listener.entered(activation)
        frame.f_trace_lines = False
        return self._event

    def _activation(self, frame: FrameType) -> Activation:
        code, site = frame.f_code, self._site()
        count = code.co_argcount + code.co_kwonlyargcount
        count += bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        given = frame.f_locals if count else {}
        live = {name: given[name] for name in code.co_varnames[:count] if name in given}
        owner: Any = next(iter(live.values()), None)
        is_sampled = not _is_worn(site, code)
        arguments = self._with_uses(live, is_sampled)
        if code.co_name in _NUMPY_COMPARISONS:
            arguments = {name: self._arrays.get(id(value), (None, value))[1] for name, value in arguments.items()}
        activation = Activation(code, frame.f_globals, self.current, site, arguments, live)
        if issubclass(type(owner), torch.nn.Module):
            if code.co_name == "__init__" and owner not in self._built:
                self._built[owner] = Construction(type(owner), dict(list(arguments.items())[1:]), site)
            elif code.co_name == "forward":
                built = self._built.get(owner) or Construction(type(owner), None, None)
                buffers = dict(owner.named_buffers())
                activation.built = replace(built, training=owner.training, buffers=tuple(buffers))
                activation.weights = self._with_uses(dict(owner.named_parameters()) | buffers, is_sampled)
        return activation

    def _event(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "exception":
            self._error = value[1]
            if self.frames and self.frames[-1][0] is frame:
                self.frames[-1][1].failed_at = frame.f_lineno
        elif event == "return" and self.frames and self.frames[-1][0] is frame:
            activation = self.frames.pop()[1]
            has_returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
            with torch._C.DisableTorchFunction():
                self._listener.left(activation, value, None if has_returned else self._error)
                given = {id(each) for each in trees.tensors(list(activation.live.values())).values()}
                for path, tensor in _tensors_in(value):
                    if activation.has_launched or id(tensor) not in given:
                        inner = self.use(tensor, is_sampled=False)
                        self._bind(tensor, [inner], returned_by=activation, path=path, inner=inner)
            activation.live = {}
        return self._event

    # Torch's calls.

    def before(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name = getattr(function, "__name__", "")
        is_gradient = (
            name == "__get__" and getattr(function.__self__, "__name__", "") == "grad"
        )  # no copy of its tensor
        if name in ("__get__", "__set__"):
            name = getattr(function.__self__, "__name__", "") + ("=" if name == "__set__" else "")
        if not self._is_on or name in notes.DESCRIPTIONS or is_gradient:
            self._steps.append(None)
            return
        site = self._site()
        if _is_worn(site, name):
            self._steps.append(_UNTRACED)
            sys.settrace(None)
            return
        is_in_place = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
        with torch._C.DisableTorchFunction():
            step = TorchStep(function, name, self._with_uses(args), self._with_uses(kwargs), site, is_in_place)
            self._steps.append(step)
            self._listener.stepping(step, args)

    def after(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        step = self._ended()
        if step is None or not self._is_on:
            return
        if step.name in _EXTRACTIONS:
            self.extracted.update(leaf for _, leaf in itertools.islice(trees.leaves(result), 256))
        if step.name == "numpy" and step.operand:
            self._arrays[id(result)] = result, step.operand
        if step.name == "grad":
            return
        target: Any = args[0] if args else kwargs.get("tensor")  # as `torch.nn.init` names it
        if step.name in graph.COPIES and result is target:
            return
        operands = list(graph.uses_in((step.args, step.kwargs)))
        with torch._C.DisableTorchFunction():
            if step.name == "data=" and operands[1:]:
                self._bind(
                    target, operands[1:], step=TorchStep(torch.Tensor.clone, "clone", step.args[1:], {}, step.site)
                )
            elif step.is_in_place and isinstance(target, torch.Tensor) and is_plain(target):
                self._writes[_storage(target)] = Provenance(next(self._clock))
                self._bind(target, operands, step=step)
            else:
                for path, tensor in _tensors_in(result):
                    if not self._is_from_a_kernel(tensor, step):
                        self._bind(tensor, operands, step=step, path=path)

    def raised(self) -> None:
        self._ended()

    def _ended(self) -> TorchStep | None:
        step = self._steps.pop() if self._steps else None
        if step is not _UNTRACED:
            return step
        sys.settrace(self._call)
        return None

    def _is_from_a_kernel(self, tensor: torch.Tensor, step: TorchStep) -> bool:
        """The dispatcher has called an operator in Python, whose result this is."""
        known = self._known(tensor)
        function = known and known.origin.returned_by
        return bool(function and function.has_launched and known not in [*graph.uses_in((step.args, step.kwargs))])

    def launching(self, tensors: Iterable[torch.Tensor], *, is_left_out: bool) -> None:
        for tensor in filter(is_plain, tensors):
            is_stand_in = is_left_out and notes.is_unwritten(self.use(tensor))
            if is_stand_in:
                notes.fill_stand_in(tensor)
            self._writes[_storage(tensor)] = Provenance(
                next(self._clock), launched_by=self.current, is_stand_in=is_stand_in
            )

    # Tensors.

    def use(self, tensor: torch.Tensor, *, is_sampled: bool = True) -> TensorUse:
        known = self._known(tensor)
        origin = known.origin if known else Provenance(next(self._clock))
        if not is_plain(tensor):
            return TensorUse(origin, (), tensor.dtype, None)
        write = self._writes.get(_storage(tensor))
        if known and write and write.time > origin.time:
            is_stand_in = write.is_stand_in or origin.is_stand_in
            origin = Provenance(next(self._clock), launched_by=write.launched_by, inner=known, is_stand_in=is_stand_in)
        use = TensorUse(origin, tuple(tensor.shape), tensor.dtype, graph.sample_of(tensor) if is_sampled else None)
        self._latest[id(tensor)] = weakref.ref(tensor), use
        return use

    def _known(self, tensor: torch.Tensor) -> TensorUse | None:
        reference, use = self._latest.get(id(tensor), (None, None))
        return use if reference and reference() is tensor else None

    def _bind(self, tensor: torch.Tensor, operands: list[TensorUse], **fields: Any) -> None:
        if is_plain(tensor):
            origin = Provenance(
                next(self._clock), is_stand_in=any(each.origin.is_stand_in for each in operands), **fields
            )
            self._latest[id(tensor)] = weakref.ref(tensor), TensorUse(origin, tuple(tensor.shape), tensor.dtype, None)

    def _with_uses(self, tree: Any, is_sampled: bool = True, depth: int = 0) -> Any:
        kind = type(tree)
        if issubclass(kind, torch.Tensor):
            return self.use(tree, is_sampled=is_sampled)
        if depth > notes.DEEPEST or kind not in (tuple, list, dict) or len(tree) > notes.MOST_MEMBERS:
            return tree
        if kind is dict:
            return {key: self._with_uses(item, is_sampled, depth + 1) for key, item in tree.items()}
        return kind(self._with_uses(item, is_sampled, depth + 1) for item in tree)


def _is_worn(site: CallSite | None, callee: object) -> bool:
    """Counts this call too. Each callee counts apart, since one call such as `assert_close` takes many steps."""
    if site is None:
        return False
    site.activation.repeats[site.instruction, callee] += 1
    return site.activation.repeats[site.instruction, callee] > _MOST_VISITS


def _tensors_in(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], torch.Tensor]]:
    kind = type(value)
    if issubclass(kind, torch.Tensor):
        yield path, value
    elif issubclass(kind, tuple | list | dict) and len(value) <= notes.MOST_MEMBERS and len(path) < notes.DEEPEST:
        for key, item in dict.items(value) if issubclass(kind, dict) else enumerate(value):
            yield from _tensors_in(item, (*path, key))
    elif dataclasses.is_dataclass(kind) and len(path) < notes.DEEPEST:
        for each in dataclasses.fields(kind):
            yield from _tensors_in(getattr(value, each.name, None), (*path, graph.FieldName(each.name)))


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
