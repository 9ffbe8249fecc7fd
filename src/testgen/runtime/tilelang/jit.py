"""Hooks into `tilelang.jit`, where every way to compile a kernel ends in a `JITKernel`. Checked on 0.1.16."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tilelang

from testgen.model.evidence import Complaint
from testgen.model.findings import Code
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.tilelang.origin import Origin, location_of, origin_of, plain

_ORIGIN = "_testgen_origin"
_jit = sys.modules["tilelang.jit"]  # the attribute of that name is the decorator

CallHook = Callable[[Any, tuple[Any, ...], Callable[[], Any]], Any]


class _Adapter(SimpleNamespace):
    """A class of its own, so that asking for what only a compiled kernel has is known to be a shortcoming."""

    def __call__(self, *args: Any) -> Any:
        return self.func(*args)


def origin(kernel: Any) -> Origin:
    if not hasattr(kernel, _ORIGIN):
        settings = (getattr(kernel, name, None) for name in ("target", "pass_configs", "compile_flags"))
        setattr(kernel, _ORIGIN, origin_of(kernel.prim_func, *settings))
    found: Origin = getattr(kernel, _ORIGIN)
    return found


def route_calls(call: CallHook) -> None:
    """`call` gets the kernel, its arguments, and a function that makes the call as TileLang would."""
    stock = tilelang.JITKernel.__call__

    def routed(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        return call(kernel, args, lambda: stock(kernel, *args, **kwargs))

    tilelang.JITKernel.__call__ = routed


def name_kernels() -> None:
    """A kernel knows only its inner function, which is nearly always called `main`, and not the factory's arguments."""
    factory = getattr(_jit, "JITImpl", None)
    if (stock := getattr(factory, "compile", None)) is None:  # older versions, and the Ascend fork
        return

    @functools.wraps(stock)
    def compile_named(self: Any, *args: Any, **kwargs: Any) -> Any:
        kernel = stock(self, *args, **kwargs)
        known = origin(kernel)
        function = inspect.unwrap(self.func)
        if self.func_source.lstrip().startswith("@"):
            known.name = function.__name__
            known.location = location_of(function)
        defaults = {name: p.default for name, p in self.signature.parameters.items() if p.default is not p.empty}
        given = defaults | dict(zip(self.signature.parameters, args, strict=False)) | kwargs
        known.config = {k: plain(v) for k, v in given.items() if k not in getattr(self.func, "tensor_args", ())}
        return kernel

    factory.compile = compile_named  # type: ignore[union-attr]


def skip_compilation() -> None:
    """Keep the function, for the emulator. Nothing is compiled, and nothing is read from or written to the cache."""
    from tilelang.engine.lower import extrac_params

    signature = inspect.signature(tilelang.JITKernel.__init__)

    def keep(kernel: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(kernel, *args, **kwargs).arguments
        function = given["func"]
        outputs = given.get("out_idx")
        outputs = [outputs] if isinstance(outputs, int) else list(outputs or ())
        if not all(-len(function.params) <= index < len(function.params) for index in outputs):
            raise ValueError(f"out_idx {outputs} names no parameter of the kernel")
        kernel.prim_func = function
        kernel.execution_backend = "tvm_ffi"
        kernel.target, kernel.pass_configs, kernel.compile_flags = map(
            given.get, ("target", "pass_configs", "compile_flags")
        )
        kernel.torch_function = kernel.__call__
        kernel.adapter = _Adapter(
            params=extrac_params(function),
            result_idx=[int(index) % len(function.params) for index in outputs],
            prim_func=function,
            func=kernel.__call__,
            get_kernel_source=lambda **_: function.script(),
            get_host_source=str,
        )

    def cached(func: Any = None, out_idx: Any = None, **options: Any) -> Any:
        return tilelang.JITKernel(func, out_idx, **options)

    tilelang.JITKernel.__init__ = keep
    _jit.cached = sys.modules["tilelang.cache"].cached = cached  # type: ignore[attr-defined]


def check_semantics(known: Origin) -> None:
    """The checks of loops and buffers that TileLang makes first, whatever the target."""
    from tilelang.engine.semantic_check import PreLowerSemanticCheck
    from tvm import IRModule

    try:
        if not known.pass_configs.get("tl.disable_prelower_semantic_check"):
            PreLowerSemanticCheck(IRModule({"main": known.function}))
    except ValueError as error:
        text = " ".join(str(error).split())[:400]
        raise KernelStop(Code.KERNEL_ERROR, text, complaint=Complaint(text)) from error
