"""The parts of a real device's run that can be tried without one."""

import pytest
import torch
import triton
import triton.language as tl
from backends.support import line, watched

from testgen.model.findings import Code
from testgen.runtime.backend import Variation
from testgen.runtime.gpus import parse_target
from testgen.runtime.triton import native
from testgen.runtime.triton.hooks import driver, frontend
from testgen.runtime.triton.hooks.launches import Request
from testgen.runtime.watch import allocations
from testgen.runtime.watch.observation import Observation


@triton.jit
def fill(out, n):
    i = tl.arange(0, 64)
    tl.store(out + i, 1.0, mask=i < n)


def guarded(func, *args, **kwargs):
    tensor = func(*args, **kwargs)
    return tensor, allocations.prepare(func, kwargs, tensor, 0, guard=True)


def test_a_guarded_tensor_looks_like_any_other():
    tensor, allocation = guarded(torch.empty_strided, (2, 3), (1, 2), requires_grad=True)
    assert (tensor.stride(), tensor.storage_offset(), tensor.data_ptr() % 64, tensor.is_leaf) == ((1, 2), 0, 0, True)
    assert tensor.data_ptr() == allocation.guarded.data_ptr() + allocations.GUARD
    assert tensor.isnan().all()
    assert guarded(torch.full, (3,), 7)[0].tolist() == [7] * 3
    assert guarded(torch.empty, 0)[1] is None


@pytest.mark.parametrize("offset", [-2, 10])
def test_a_write_into_a_guard_zone_is_reported_once(offset):
    out, allocation = guarded(torch.zeros, 10)
    watch, request = Observation({}, Variation()), Request(fill, (out, 12), {}, (1,), False)
    watch.allocations[out.data_ptr()] = allocation
    out.fill_(1)
    assert native.overruns(request, request.bind(), watch) == []
    allocation.guarded.view(torch.float32)[allocations.GUARD // 4 + offset :][:2] = 1
    (finding,) = native.overruns(request, request.bind(), watch)
    assert (finding.code, finding.location, finding.argument) == (Code.OUT_OF_BOUNDS_WRITE, line(fill, "def"), "out")
    assert "2 elements" in finding.message
    assert finding.message.endswith(f"offset {offset}")
    assert native.overruns(request, request.bind(), watch) == []


def test_unwritten_elements_are_found_from_their_bits_alone():
    out, allocation = guarded(torch.empty, 10)
    out[:6], out[6] = 1, float("nan")
    watch = Observation({}, Variation())
    watch.allocations[out.data_ptr()] = allocation
    (finding,) = watch.explain_undefined({"out": out})
    assert "3 of the 10 elements of out (index [7] to [9])" in finding.message


@triton.jit
def square(x, PRECISION: tl.constexpr):
    pointers = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(pointers, tl.dot(tl.load(pointers), tl.load(pointers), input_precision=PRECISION))


def test_tf32_is_read_from_a_compiled_kernel():
    target = parse_target("sm_80")
    for dtype, precision, expected in (
        (torch.float32, "tf32", True),
        (torch.float32, "tf32x3", False),
        (torch.float16, "tf32", False),
    ):
        source = frontend.Specialiser(square, target)((torch.zeros(256, dtype=dtype), precision), {})
        with driver.targeting(target):
            assert native.uses_tf32(triton.compile(source.ast, options=source.options)) == expected


def test_on_a_real_device_an_overrun_lands_in_the_guard_zone(backend):
    if backend.emulated:
        pytest.skip("needs a GPU")
    watch = watched(backend, lambda: fill[(1,)](torch.empty(10, device="cuda"), 12))
    assert [finding.code for finding in watch.findings] == [Code.OUT_OF_BOUNDS_WRITE]


@pytest.mark.own_process(None)
def test_a_native_backend_emulates_kernels_that_are_given_cpu_tensors():
    from testgen.runtime.devices.device_backend import DeviceBackend

    backend, out = DeviceBackend("cpu", native=True), torch.zeros(10)
    assert not backend.emulated
    watch = watched(backend, lambda: fill[(1,)](out, 12))
    assert (backend.emulated, out.is_cuda, out.sum()) == (True, False, 10)
    assert [finding.code for finding in watch.findings] == [Code.OUT_OF_BOUNDS_WRITE]
