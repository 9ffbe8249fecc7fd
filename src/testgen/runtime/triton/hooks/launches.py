"""Routes every launch through one function. In all versions, `kernel[grid](...)` ends in `JITFunction.run`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from testgen.model.launch import Launch
from testgen.model.location import Location
from testgen.runtime.triton.hooks import replace, require

require(JITFunction, "run")
stock_run = JITFunction.run


@dataclass(frozen=True)
class Request:
    """A launch as the operator wrote it."""

    function: Any  # a JITFunction
    args: tuple[Any, ...]
    kwargs: dict[str, Any]  # arguments and launch options
    grid: Any
    warmup: bool

    @property
    def name(self) -> str:
        return str(self.function.fn.__name__)

    @property
    def location(self) -> Location:
        return line_of(self.function, 1)

    @property
    def named(self) -> dict[str, Any]:
        return {name: value for name, value in self.kwargs.items() if name in self.function.arg_names}

    def bind(self) -> dict[str, Any]:
        bound = self.function.signature.bind(*self.args, **self.named)
        bound.apply_defaults()
        return dict(bound.arguments)

    def record(self, arguments: dict[str, Any], grid: tuple[int, ...]) -> Launch:
        config = {param.name: arguments[param.name] for param in self.function.params if param.is_constexpr}
        config |= {name: value for name, value in self.kwargs.items() if name not in arguments and value is not None}
        return Launch(self.name, grid, {name: _plain(value) for name, value in config.items()})


class _Metadata(SimpleNamespace):
    """A class of its own, so that asking for a missing field is known to be the emulator's shortcoming."""


class Compiled:
    """Stands for the compiled kernel that a launch returns, which wrappers query, cache and launch again."""

    n_regs = 32
    n_spills = 0
    n_max_threads = 1024

    def __init__(self, request: Request) -> None:
        self._function, self.name = request.function, request.name
        arguments = request.bind()
        self._constants = {p.name: arguments[p.name] for p in request.function.params if p.is_constexpr}
        self._options = {name: value for name, value in request.kwargs.items() if name not in arguments}
        defaults = {"name": self.name, "shared": 1024, "num_warps": 4, "num_stages": 3, "num_ctas": 1}
        self.metadata = _Metadata(**defaults | self._options)

    def _init_handles(self) -> None:
        """There is no binary to load."""

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, stream: object = None) -> None:
            names = self._function.arg_names
            if len(args) < len(names):  # Triton 3.2 leaves the constexpr arguments out
                names = [name for name in names if name not in self._constants]
            self._function[grid](**dict(zip(names, args, strict=True)) | self._constants | self._options)

        return launch


def install(launch: Callable[[Request], Any]) -> None:
    def run(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        return launch(Request(function, args, kwargs, grid, warmup))

    replace(JITFunction, "run", run)
    # An operator that sets TRITON_INTERPRET itself would otherwise run unwatched.
    replace(interpreter, "InterpretedFunction", type("InterpretedFunction", (), {"__new__": _jit_function}))


def line_of(function: Any, line: int) -> Location:
    """The place of a line of a jitted function, where its `def` is line 1."""
    lines, start = inspect.getsourcelines(function.fn)
    decorators = next(i for i, text in enumerate(lines) if text.lstrip().startswith("def "))
    return Location.of(function.fn.__code__.co_filename, start + decorators + line - 1)


def _jit_function(cls: type, fn: Callable[..., Any], **options: Any) -> Any:
    return JITFunction(fn, **options)


def _plain(value: Any) -> bool | int | float | str | None:
    value = value.value if isinstance(value, tl.constexpr) else value
    return value if value is None or type(value) in (bool, int, float, str) else repr(value)
