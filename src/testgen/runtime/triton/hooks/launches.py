"""Routes every launch through one function. In all versions, `kernel[grid](...)` ends in `JITFunction.run`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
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
class Binary:
    """A kernel that is compiled for a real device, and the call that launches it."""

    kernel: Any
    start: Callable[[], object]


@dataclass(frozen=True)
class Request:
    """A launch as the operator wrote it."""

    function: Any  # a JITFunction
    args: tuple[Any, ...]
    kwargs: dict[str, Any]  # arguments and launch options
    grid: Any
    warmup: bool
    is_direct: bool = False  # of a compiled kernel, so no hook of the function runs
    binary: Binary | None = None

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


def install(launch: Callable[[Request], Any]) -> None:
    def run(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        return launch(Request(function, args, kwargs, grid, warmup))

    run.__qualname__ = "JITFunction.run"  # Python names it in the error for a bad launch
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
