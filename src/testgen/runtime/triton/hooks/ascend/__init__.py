"""Makes a stock Triton read Triton-Ascend's kernels, for the emulator. Installed only when the device is `npu`."""

import importlib.machinery
import sys
from types import ModuleType
from typing import Any

import triton
import triton.language as tl

from testgen.model.findings import Code, FindingError
from testgen.runtime.triton.hooks import VERSION, block_sizes, history
from testgen.runtime.triton.hooks.ascend import autotune, defaults, library, reductions, slices

_OLDEST = (3, 4)  # the first whose built-ins take `_semantic`
_NOT_EMULATED = (
    r"atomic_\w+ (does not support|not supported for dtype|only supports elements)",
    r"unexpected keyword argument '(overflow_mode|propagate_nan)'",
    r"histogram only supports 32-bit",
    r"Cannot bitcast data-type of size \d+ to data-type of size 1$",  # `and`, `or` and `not` on integers
)


def install() -> None:
    if VERSION < _OLDEST:
        raise FindingError(Code.TRITON_VERSION, f"emulating Ascend needs Triton 3.4, and this is {triton.__version__}")
    block_sizes.allow_any()
    history.FORK_ACCEPTS += _NOT_EMULATED
    defaults.install()
    reductions.install()
    autotune.install()
    extension = slices.BUILTINS | defaults.HINTS
    libdevice = library.functions()
    vars(tl).update(extension)  # where Triton-Ascend 3.2 has them
    tl.math.tanh = libdevice["tanh"]
    for name, function in slices.BUILTINS.items():
        setattr(tl.tensor, name, function)
    modules: dict[str, dict[str, Any]] = {
        "language.extra.cann": {},
        "language.extra.cann.extension": extension,
        "language.extra.cann.libdevice": libdevice,
        "language.extra.ascend": {},
        "language.extra.ascend.libdevice": libdevice,
        "backends.ascend": {},
        "backends.ascend.runtime": {},
        "runtime.libentry": {"libentry": lambda: lambda kernel: kernel},  # it only caches the compiled kernel
    }
    for name, contents in modules.items():
        _add_module(f"triton.{name}", contents)


def _add_module(name: str, contents: dict[str, Any]) -> None:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents, __path__=[], __spec__=importlib.machinery.ModuleSpec(name, None, is_package=True))
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)
