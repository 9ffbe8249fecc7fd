"""Gives the run of a `@tilelang.jit` function a frame with its name and arguments, which is what a recording notes.

Its own body runs only while the kernel is built, and never sees a tensor.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import torch

_BUILT_BY = "_testgen_built_by"


def install(is_wanted: Callable[[], bool]) -> None:
    jit = sys.modules["tilelang.jit"]
    build, run = jit.JITImpl.__call__, jit.JITKernel.__call__

    def called(factory: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_wanted():
            return build(factory, *args, **kwargs)
        function, arguments = inspect.unwrap(factory.func), _arguments(factory.signature, args, kwargs)
        if any(isinstance(each, torch.Tensor) for each in arguments.values()):
            return _in_frame(function, arguments, lambda: build(factory, *args, **kwargs))
        kernel = build(factory, *args, **kwargs)
        if isinstance(kernel, jit.JITKernel):
            setattr(kernel, _BUILT_BY, (function, arguments))
        return kernel

    def launched(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(kernel, _BUILT_BY) or not is_wanted():
            return run(kernel, *args, **kwargs)
        function, settings = getattr(kernel, _BUILT_BY)
        names = [name + "_" * (name in settings) for name in _input_names(kernel)]
        return _in_frame(
            function, dict(zip(names, args, strict=False)) | settings, lambda: run(kernel, *args, **kwargs)
        )

    jit.JITImpl.__call__, jit.JITKernel.__call__ = called, launched


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    defaults = {name: each.default for name, each in signature.parameters.items() if each.default is not each.empty}
    given = defaults | dict(zip(signature.parameters, args, strict=False)) | kwargs
    return {name: given[name] for name in signature.parameters if name in given}


def _input_names(kernel: Any) -> list[str]:
    function = kernel.prim_func
    given = (each for index, each in enumerate(function.params) if index not in kernel.out_idx)
    return [function.buffer_map.get(each, each).name for each in given]


def _in_frame(function: Any, arguments: dict[str, Any], work: Callable[[], Any]) -> Any:
    if not all(map(str.isidentifier, arguments)):
        return work()
    code = _code_like(function.__code__, tuple(arguments))
    return FunctionType(code, function.__globals__, closure=(lambda: work).__closure__)(**arguments)


@functools.cache
def _code_like(original: CodeType, parameters: tuple[str, ...]) -> CodeType:
    code: CodeType = eval(f"lambda _testgen_work: lambda {', '.join(parameters)}: _testgen_work()")(None).__code__
    return code.replace(
        co_name=original.co_name, co_filename=original.co_filename, co_firstlineno=original.co_firstlineno
    )
