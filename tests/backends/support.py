"""What several backend tests share."""

import hashlib
import inspect
import linecache
from contextlib import contextmanager

import pytest
import torch
import triton
import triton.language as tl

from testgen.model.location import Location
from testgen.runtime.backend import Variation
from testgen.runtime.machine.watcher import Watcher
from testgen.runtime.watch import emulated_launch

VERSION = tuple(int(part) for part in triton.__version__.split(".")[:2])
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]

block_pointers = pytest.mark.skipif(VERSION >= (3, 9), reason="this Triton has no block pointers")


def since(*version):
    return pytest.mark.skipif(version > VERSION, reason=f"needs Triton {version}")


def sample(dtype, *shape, scale=4.0):
    """Random values on the device: normal ones, or an integer type's whole range."""
    if dtype == torch.bool:
        return (torch.rand(shape) < 0.5).cuda()
    if dtype.is_floating_point:
        return (torch.randn(shape, dtype=torch.float64) * scale).to(dtype).cuda()
    bits = torch.randint(0, 256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8)
    return bits.view(dtype).cuda()


def same(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


def jitted(source, **names):
    """The kernel called `kernel` in this source, which may use `tl` and the given names."""
    path = f"generated_{hashlib.sha1(source.encode()).hexdigest()[:8]}.py"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    namespace = {"__name__": path[:-3], "tl": tl, "triton": triton, **names}
    exec(compile(source, path, "exec"), namespace)
    return triton.jit(namespace["kernel"])


def evaluate(expression, dtype, *operands, shape=None, **names):
    """A Triton expression of the blocks `a`, `b` and `c`, each a whole tensor, stored as `dtype`."""
    out = torch.zeros(operands[0].shape if shape is None else shape, dtype=dtype, device="cuda")

    def pointers(name, tensor):
        return f"{name} + tl.reshape(tl.arange(0, {tensor.numel()}), {list(tensor.shape)})" if tensor.ndim else name

    letters = "abc"[: len(operands)]
    lines = [f"def kernel(out, {', '.join(letter + '_ptr' for letter in letters)}):"]
    lines += [f"{x} = tl.load({pointers(x + '_ptr', tensor)})" for x, tensor in zip(letters, operands, strict=True)]
    lines += [f"tl.store({pointers('out', out)}, {expression})\n"]
    jitted("\n    ".join(lines), **names)[(1,)](out, *(x.contiguous() for x in operands))
    return out


def watched(backend, call, variation=None, **inputs):
    with backend.watch(inputs, variation or Variation()) as watch:
        call()
    return watch


@contextmanager
def with_watcher(watcher):
    """Beside the usual ones, in every watched launch."""
    usual = emulated_launch.watchers_for
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(emulated_launch, "watchers_for", lambda execution: [*usual(execution), watcher])
        yield watcher


class EventLog(Watcher):
    def __init__(self):
        self.events = []

    def on_program_start(self, state):
        self.events.append((state.program, "start"))

    def on_program_end(self, state):
        self.events.append((state.program, "end"))

    def on_load(self, state, access):
        self.events.append((state.program, "load", access.region.parameter, access.index.tolist()))

    def on_store(self, state, access, values):
        self.events.append((state.program, "store", access.region.parameter, access.index.tolist()))

    def on_atomic(self, state, access):
        self.events.append((state.program, "atomic", access.region.parameter, access.index.tolist()))

    def on_stray(self, state, stray):
        self.events.append((state.program, "stray", stray.region.parameter))

    def on_acquire(self, state):
        self.events.append((state.program, "acquire"))


def failure(backend, call):
    """The backend's diagnosis of what the call raises."""
    with pytest.raises(Exception) as caught:
        call()
    return backend.diagnose(caught.value)


def line(function, text):
    """The place, as findings give it, of the first line of a function or kernel that holds this text."""
    while hasattr(function, "fn"):
        function = function.fn
    lines, start = inspect.getsourcelines(function)
    number = start + next(i for i, each in enumerate(lines) if text in each)
    return Location.of(function.__code__.co_filename, number).shown
