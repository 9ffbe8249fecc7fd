"""Writes the part of a test's graph that leads from an operator's arguments to an expected value, as statements."""

import inspect
import keyword
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from testgen.model.recording import HOLE, PEER, Computation, Hole
from testgen.model.words import words
from testgen.runtime.recording import files, graph, notes
from testgen.runtime.recording.graph import Activation, CallSite, Construction, TensorUse, TorchStep
from testgen.runtime.recording.known import Known, copies, without_copies
from testgen.runtime.recording.spelling import NoReference, expression_of, without_defaults

_MOST_STATEMENTS = 60
_PLAIN = (bool, int, float, str, type(None), torch.dtype)
_RANDOM = re.compile(r"^(rand|normal_?$|uniform|bernoulli|multinomial|kaiming|xavier|(new_)?empty)")
_TAKES_AXES = {*graph.TRANSPOSES, "flatten", "squeeze", "unsqueeze", "sum", "mean", "softmax", "log_softmax", "movedim"}
_SPELLINGS = {"float32": "float", "float64": "double", "float16": "half", "int64": "long", "int32": "int"}


@dataclass
class _Text:
    statements: list[str] = field(default_factory=list)
    holes: list[Hole] = field(default_factory=list)
    imports: dict[str, str] = field(default_factory=dict)
    peers: dict[str, str] = field(default_factory=dict)
    names: dict[object, str] = field(default_factory=dict)  # of what a step or a function gave
    sites: dict[tuple[Activation, int, str], TorchStep] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)  # the known tensors in use

    def copy(self) -> "_Text":
        return _Text(**{name: value.copy() for name, value in vars(self).items()})


class Slicer:
    def __init__(
        self, call: Activation, known: list[Known], parameters: dict[str, Any], extracted: Collection[float]
    ) -> None:
        self._call, self._known, self._parameters, self._extracted = call, known, parameters, extracted
        self._shared = set(call.lineage) - {call}
        self._text = _Text()
        self.peers: Mapping[Activation, tuple[str, Collection[str]]] = {}  # other operators' calls: key and parameters
        self._outputs: dict[str, str] = {}

    @property
    def computation(self) -> Computation | None:
        text = self._text
        return (
            Computation(tuple(text.statements), self._outputs, tuple(text.holes), text.imports, text.peers)
            if self._outputs
            else None
        )

    def add(self, output: str, expected: TensorUse, dtype: torch.dtype) -> None:
        """Nothing changes if it raises."""
        if output in self._outputs:
            return
        before = self._text.copy()
        try:
            expression = self._tensor(without_copies(expected))
            if not self._text.taken or (expression.startswith(f"{output}.to(") and expression.count("(") == 1):
                raise NoReference("it doesn't depend on the operator's arguments")
        except (NoReference, RecursionError) as error:
            self._text = before
            raise NoReference(str(error)) from None
        # Where two arguments end up equal, the later one is taken for the output.
        other = expression.partition(".to(")[0]
        if self._outputs.get(other, "").startswith(f"{output}.to(") and {other, output} <= self._parameters.keys():
            if list(self._parameters).index(other) > list(self._parameters).index(output):
                return
            del self._outputs[other]
        self._outputs[output] = f"{expression}.to({self._hole(dtype, None)})"

    def _tensor(self, use: TensorUse, name: str = "") -> str:
        if given := self._given(use, name):
            return given
        origin = use.origin
        if function := origin.returned_by:
            assert origin.inner
            if function in self.peers and function is not self._call:
                return self._named(function, lambda: self._peer(function)) + _subscripts(origin.path)
            self._check_independence(function)
            if function.has_launched:  # so its own steps may lead to a peer
                return self._tensor(replace(origin.inner, sample=use.sample), name)
            before = self._text.copy()
            try:
                return self._named(function, lambda: self._function(function)) + _subscripts(origin.path)
            except NoReference as error:
                self._text = before
                try:
                    return self._tensor(replace(origin.inner, sample=use.sample), name)
                except NoReference as inner:
                    raise inner if isinstance(error, _Uncopyable) else error from None
        if (step := origin.step) is None:
            raise NoReference("it comes from a kernel" if origin.launched_by else _OTHER_TENSOR)
        if step.site:
            self._check_independence(step.site.activation)
        return self._named(step, lambda: self._step(step)) + _subscripts(origin.path)

    def _check_independence(self, function: Activation) -> None:
        own = [each for each in function.lineage if each not in self._shared]
        if self._call in own:
            raise NoReference("it comes from the operator")
        if not self.peers and any(each.has_launched for each in own):
            raise NoReference("it comes from a kernel")

    def _given(self, use: TensorUse, name: str) -> str | None:
        family = {each.origin for each in copies(use)}
        step = list(copies(use))[-1].origin.step
        is_own_constant = (
            use.is_constant and not name and step is not None and not step.is_in_place and not _is_weight(step)
        )

        def likelihood(known: Known) -> tuple[bool, bool, int, bool]:
            shared = len(set(words(name)) & set(words(known.expression)))
            is_free = known.expression not in self._text.taken
            return known.use.shape == use.shape, bool(known.family & family), shared, is_free

        alike = [
            each
            for each in self._known
            if each.use.has_values_of(use) and (each.family & family or not is_own_constant)
        ]
        best = max(alike, key=likelihood, default=None)
        if best is None or (best.use.shape != use.shape and use.is_constant):
            return None
        if best.use.shape != use.shape and step and step.name in graph.RESHAPES and step.operand:
            return None  # the test's own reshape says more
        self._text.taken.append(best.expression)
        text = f"{best.expression}.to({self._hole(use.dtype, None)})"
        if best.use.shape != use.shape:
            text += f".reshape({self._value(use.shape, None)})"
        return text

    def _named(self, key: object, write: Callable[[], str]) -> str:
        if key not in self._text.names:
            self._text.names[key] = self._assigned(write())
        return self._text.names[key]

    def _assigned(self, expression: str, opening: str = "") -> str:
        statements = self._text.statements
        if len(statements) >= _MOST_STATEMENTS:
            raise NoReference(f"it takes more than {_MOST_STATEMENTS} steps outside any function that can be copied")
        name = f"t{len(statements)}_"
        statements.append(f"{opening}{name} = {expression}")
        return name

    def _step(self, step: TorchStep) -> str:
        site = step.site
        if _RANDOM.match(step.name):
            raise NoReference(_OTHER_TENSOR)
        if site and step.name not in graph.COPIES:
            place = site.activation, site.instruction, step.name
            is_repeated = site.activation.visits[site.instruction] > 1 and self._text.sites.get(place, step) is not step
            if is_repeated and _is_in_loop(site):
                raise NoReference("it is computed in a loop, outside any function that can be copied")
            self._text.sites[place] = step
        is_structural = step.name in _TAKES_AXES
        args = [self._value(each, site, is_written=is_structural) for each in step.args]
        given = without_defaults(step).items()
        keywords = [f"{key}={self._value(each, site, key, is_written=is_structural)}" for key, each in given]
        if step.name == "__setitem__":
            name = self._assigned(f"{args[0]}.clone()")
            self._text.statements.append(f"{name}[{args[1]}] = {args[2]}")
            return name
        return expression_of(step, args, keywords)

    def _peer(self, function: Activation) -> str:
        key, parameters = self.peers[function]
        given = [f"{name}={self._value(function.arguments[name], function.site, name)}" for name in parameters]
        name = f"{PEER}{len(self._text.peers)}"
        self._text.peers[name] = key
        return f"{name}({', '.join(given)})"

    def _function(self, function: Activation) -> str:
        name = files.name_of(function.code)
        if not any(graph.uses_in(function.arguments)):
            raise _Uncopyable
        if function.built:
            return self._module(function, function.built)
        definition = function.namespace.get(name[0]) if len(name) == 1 else None
        if definition is None:
            raise _Uncopyable
        callee = self._imported(name[0], notes.origin_in(function.namespace, name[0]))
        return f"{callee}({', '.join(self._arguments(definition, function.arguments, function.site))})"

    def _module(self, function: Activation, built: Construction) -> str:
        if built.arguments is None or built.kind.__qualname__ != built.kind.__name__:
            raise _Uncopyable
        try:
            settings = self._arguments(built.kind.__init__, built.arguments, built.site)  # type: ignore[misc]
        except NoReference:
            raise _Uncopyable from None
        weights = {}
        for name, use in function.weights.items():
            if name not in built.buffers or self._given(use, name):
                weights[name] = self._tensor(use, name)
        module = f"{self._imported(built.kind.__name__, notes.origin_of(built.kind))}({', '.join(settings)})"
        if not built.training:
            module += ".eval()"
        if built.buffers:
            module += f".to({self._device})"
        # Its first weights are random, and a reference that draws numbers isn't compared.
        module = self._assigned(module, "with torch.random.fork_rng(devices=[]): " if weights else "")
        given = dict(list(function.arguments.items())[1:])
        arguments = self._arguments(built.kind.forward, given, function.site)  # type: ignore[attr-defined]
        if not weights:
            return f"{module}({', '.join(arguments)})"
        state = ", ".join(f"{name!r}: {expression}" for name, expression in weights.items())
        positional = "".join(f"{each}, " for each in arguments if not re.match(r"\w+=", each))
        named = ", ".join(each for each in arguments if re.match(r"\w+=", each))
        return f"torch.func.functional_call({module}, {{{state}}}, ({positional}), dict({named}))"

    def _arguments(self, definition: Any, given: dict[str, Any], site: CallSite | None) -> list[str]:
        """A default is left out, unless the operator has the same one under the same name."""
        parameters = inspect.signature(definition).parameters
        if not given.keys() <= parameters.keys():  # a decorator hides them
            raise _Uncopyable
        has_rest = any(p.kind is p.VAR_POSITIONAL and given.get(p.name) for p in parameters.values())
        arguments = []
        for name, parameter in parameters.items():
            if name not in given:
                continue
            value = given[name]
            is_shared = name in self._parameters and _is_same(self._parameters[name], value)
            if parameter.kind is parameter.VAR_POSITIONAL:
                arguments += [self._value(each, site) for each in value]
            elif parameter.kind is parameter.VAR_KEYWORD:
                arguments += [f"{_identifier(key)}={self._value(each, site, key)}" for key, each in value.items()]
            elif parameter.kind is parameter.POSITIONAL_ONLY or (
                has_rest and parameter.kind is not parameter.KEYWORD_ONLY
            ):
                arguments.append(self._value(value, site, name))
            elif is_shared or not _is_same(value, parameter.default):
                arguments.append(f"{name}={self._value(value, site, name)}")
        return arguments

    def _imported(self, name: str, origin: str) -> str:
        while self._text.imports.get(name, origin) != origin or name in self._parameters:
            name += "_"
        self._text.imports[name] = origin
        return name

    @property
    def _device(self) -> str:
        return f"{self._known[0].expression}.device"

    def _value(self, value: Any, site: CallSite | None, name: str = "", *, is_written: bool = False) -> str:
        def each_of(items: Any) -> list[str]:
            return [self._value(item, site, is_written=is_written or name in ("dim", "dims")) for item in items]

        if isinstance(value, TensorUse):
            return self._tensor(value, name)
        if isinstance(value, torch.device) or (
            isinstance(value, str) and re.fullmatch(r"(cpu|cuda|npu)(:\d+)?", value)
        ):
            return self._device
        if (
            type(value) in (tuple, list)
            and not any(graph.uses_in(value))
            and _is_same(value, self._parameters.get(name))
        ):
            return name
        if type(value) in (tuple, torch.Size):
            return f"({''.join(f'{item}, ' for item in each_of(value))})"
        if type(value) is list:
            return f"[{', '.join(each_of(value))}]"
        if type(value) is slice:
            return f"slice({', '.join(each_of([value.start, value.stop, value.step]))})"
        if value is Ellipsis or isinstance(value, torch.memory_format | torch.layout):
            return "..." if value is Ellipsis else str(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is None and not name:
            return "None"
        if value is None or type(value) in (bool, int, float, str, torch.dtype):
            return self._hole(value, site, name, is_written=is_written or name in ("dim", "axis"))
        raise NoReference(f"it takes a {type(value).__name__}")

    def _hole(self, value: Any, site: CallSite | None, name: str = "", *, is_written: bool = False) -> str:
        constants = files.constants_at(site.activation.code.co_filename, site.line) if site else ()
        if isinstance(value, torch.dtype):
            dtype = notes.dtype_name(value)
            hole = Hole(
                dtype, name, is_dtype=True, is_written=dtype in constants or _SPELLINGS.get(dtype, 0.5) in constants
            )
        else:
            hole = Hole(value, name, is_written=is_written or any(_is_same(value, each) for each in constants))
            is_number = type(value) in (int, float) and not hole.is_written and value not in (0, 1)
            if (
                is_number
                and value in self._extracted
                and not any(_is_same(value, p) for p in self._parameters.values())
            ):
                raise NoReference("it takes a number that was read from a tensor")
        self._text.holes.append(hole)
        return HOLE.format(len(self._text.holes) - 1)


class _Uncopyable(NoReference):
    """A function that can't be called by name. Its steps may still do."""


_OTHER_TENSOR = "it needs a tensor that the operator isn't given"


def _is_weight(step: TorchStep) -> bool:
    return step.site is not None and step.site.activation.code.co_name == "__init__"


def _is_in_loop(site: CallSite) -> bool:
    """One instruction also makes several steps where it calls a module of torch's own."""
    return site.activation.code.co_name.startswith("<") or files.is_in_loop(site.activation.code.co_filename, site.line)


def _is_same(a: Any, b: Any) -> bool:
    if type(a) in (tuple, list) and type(a) is type(b):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return type(a) is type(b) and isinstance(a, _PLAIN) and a == b


def _subscripts(path: tuple[Any, ...]) -> str:
    if not all(isinstance(key, int | str) for key in path):
        raise _Uncopyable
    return graph.spelt(path)


def _identifier(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise _Uncopyable
    return name
