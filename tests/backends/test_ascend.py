"""Triton-Ascend's language under emulation, which holds only when the device is `npu`."""

import pytest
import torch
import triton
import triton.language as tl
from backends.support import evaluate, failure, jitted, line, same, since, watched

from testgen.model.findings import Code
from testgen.runtime.backend import Variation

pytestmark = since(3, 4)
on_ascend = pytest.mark.on_device("npu")


@triton.jit
def fill(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), 1.0)


def test_other_devices_keep_to_powers_of_two(backend):
    finding = failure(backend, lambda: fill[(1,)](torch.zeros(6, device="cuda"), 6))
    assert (finding.code, "power of 2" in finding.message) == (Code.KERNEL_ERROR, True)


@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def running(x):
    return tl.associative_scan(x, 1, larger)


@on_ascend
def test_blocks_of_any_length(emulator):
    x = torch.randn(5, 7).npu()
    same(evaluate("tl.argmax(a, 1)", torch.int64, x, shape=(5,)), x.argmax(1))
    same(evaluate("tl.reduce(a, 0, larger)", x.dtype, x, shape=(7,), larger=larger), x.amax(0))
    same(evaluate("running(a)", x.dtype, x, running=running), x.cummax(1).values)
    torch.testing.assert_close(evaluate("tl.dot(a, tl.trans(a))", x.dtype, x, shape=(5, 5)), x @ x.T)
    (finding,) = watched(emulator, lambda: fill[(1,)](torch.zeros(5).npu(), 6)).findings
    assert (finding.code, finding.location) == (Code.OUT_OF_BOUNDS_WRITE, line(fill, "tl.store"))
    assert failure(emulator, lambda: fill[(1,)](x, 0)).code is Code.KERNEL_ERROR


@on_ascend
def test_slices(emulator):
    from triton.language.extra.cann import extension

    x, y, one = torch.randn(6, 10).npu(), torch.randn(2, 3).npu(), torch.tensor(1).npu()
    place = "[c, 2], [2, 3], [3, 2]"
    same(evaluate(f"tl.extract_slice(a, {place})", x.dtype, x, y, one, shape=(2, 3)), x[1::3, 2:7:2])
    expected = x.clone()
    expected[1::3, 2:7:2] = y
    same(evaluate(f"extension.insert_slice(a, b, {place})", x.dtype, x, y, one, extension=extension), expected)
    same(evaluate("tl.get_element(a, (c, 4))", x.dtype, x, y, one, shape=()), x[1, 4])
    beyond = failure(emulator, lambda: evaluate("tl.extract_slice(a, [5, 0], [2, 3], [1, 1])", x.dtype, x))
    assert (beyond.code, "doesn't fit" in beyond.message) == (Code.KERNEL_ERROR, True)
    unknown = failure(emulator, lambda: evaluate("extension.sort(a)", x.dtype, x, extension=extension))
    assert unknown.code is Code.TRITON_VERSION


PADDED = """
def kernel(out, x, CARE: tl.constexpr):
    for _ in tl.parallel(0, 1, bind_sub_block=True):
        i = tl.arange(0, 6)
        values = tl.load(x + i, mask=i < 4, care_padding=CARE)
        tl.compile_hint(values, "dot_pad_only_k")
        tl.store(out, tl.sum(values))
"""


@on_ascend
def test_defaults_and_host_code(emulator):
    import torch_npu
    from triton.language.extra.cann import libdevice
    from triton.runtime.libentry import libentry

    x, out = torch.ones(4, device="npu"), torch.zeros(1).npu()
    kernel = libentry()(triton.autotune([triton.Config({}, multibuffer=True)], key=[], hints={})(jitted(PADDED)))
    watched(emulator, lambda: kernel[(1,)](out, x, True), Variation(lanes=0))
    assert out.item() == 4
    watched(emulator, lambda: kernel[(1,)](out, x, False), Variation(lanes=0))
    assert out.isnan()
    half = x.half()
    same(evaluate("tl.exp(a)", half.dtype, half), half.exp())
    same(evaluate("libdevice.pow(libdevice.tanh(a), 2)", half.dtype, half, libdevice=libdevice), half.tanh() ** 2)
    square = torch.ones(2, 2).npu()
    assert watched(emulator, lambda: evaluate("tl.dot(a, a, input_precision='hf32')", x.dtype, square)).tf32
    driver = triton.runtime.driver.active
    assert (x.device.type, driver.get_current_target().backend) == ("npu", "npu")
    assert driver.utils.get_aivector_core_num() == torch_npu.npu.get_device_properties(0).vector_core_num


@triton.jit
def larger_with_index(a, i, b, j):
    return tl.where(a > b, a, b), tl.where(a > b, i, j)


@on_ascend
def test_what_the_fork_computes_otherwise(emulator):
    ones = torch.cat([torch.tensor([2048.0]), torch.ones(6)]).half().npu()  # in float16, 2048 + 1 is 2048
    same(evaluate("tl.sum(a)", ones.dtype, ones, shape=()), ones.float().sum().half())
    same(evaluate("tl.cumsum(a, 0, True)", ones.dtype, ones.flip(0)), ones.float().cumsum(0).half().flip(0))
    x, whole = torch.randn(5).npu(), torch.arange(5).int().npu()
    same(evaluate("tl.cdiv(a, 0.3)", x.dtype, x), (x / 0.3).ceil())
    same(evaluate("tl.ceil(tl.cdiv(a, 2)) + tl.cdiv(3, 2)", whole.dtype, whole), (whole + 1) // 2 + 2)

    def argmax(indices):
        return evaluate("tl.reduce((a, b), 0, pick)[1]", torch.int64, x, indices, shape=(), pick=larger_with_index)

    same(argmax(whole), x.argmax())
    assert failure(emulator, lambda: argmax(whole + 5)).code is Code.NOT_EMULATED
    scaled = failure(emulator, lambda: evaluate("tl.dot_scaled(a, a, 'fp16', a, None, 'fp16')", x.dtype, x))
    assert scaled.code is Code.NOT_EMULATED
