"""`tl.math` and libdevice agree with torch."""

import pytest
import torch
from backends.support import evaluate, jitted, same, sample
from triton.language.extra import libdevice

N = 128
# The argument's range, by function.
ANY, POSITIVE, UNIT = (-4, 4), (0.05, 8), (-0.95, 0.95)
CORE = dict.fromkeys(("exp", "exp2", "cos", "sin", "erf", "floor", "ceil", "sigmoid"), ANY)
CORE |= dict.fromkeys(("log", "log2", "sqrt", "rsqrt"), POSITIVE)
LIBRARY = dict.fromkeys(("tanh", "sinh", "cosh", "atan", "asinh", "expm1", "erfc", "trunc", "exp", "erf"), ANY)
LIBRARY |= dict.fromkeys(("log10", "log1p", "lgamma", "rsqrt"), POSITIVE)
LIBRARY |= dict.fromkeys(("asin", "acos", "atanh", "erfinv", "tan"), UNIT)
RENAMED = {
    "rint": torch.round,
    "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
    "exp10": lambda x: 10**x,
    "sinpi": lambda x: torch.sin(torch.pi * x),
    "normcdf": torch.special.ndtr,
    "cyl_bessel_i0": torch.special.i0,
    "round": lambda x: x.sign() * (x.abs() + 0.5).floor(),
    "llrint": torch.round,
    "logb": lambda x: x.abs().log2().floor(),
    "signbit": torch.signbit,
}


def uniform(dtype, low, high):
    return torch.empty(N, dtype=dtype).uniform_(low, high).cuda()


def check(expression, reference, *operands):
    actual = evaluate(expression, operands[0].dtype, *operands, libdevice=libdevice)
    torch.testing.assert_close(actual, reference(*(x.double() for x in operands)).to(actual.dtype), msg=expression)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_core_functions(dtype):
    for name, domain in CORE.items():
        check(f"tl.{name}(a)", getattr(torch, name), uniform(dtype, *domain))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_libdevice(dtype):
    for name, domain in LIBRARY.items():
        check(f"libdevice.{name}(a)", getattr(torch, name), uniform(dtype, *domain))
    for name, reference in RENAMED.items():
        check(
            f"libdevice.{name}(a)" + " != 0" * (name == "signbit"),
            reference,
            (uniform(dtype, *ANY) * 16).round() / 16 + 1 / 32 * (name == "logb"),
        )
    for name in ("pow", "atan2", "hypot", "fmod", "copysign"):
        check(f"libdevice.{name}(a, b)", getattr(torch, name), uniform(dtype, *POSITIVE), uniform(dtype, *ANY))


def test_libdevice_on_special_values_and_bits():
    a = torch.tensor([1.0, float("inf"), float("nan"), -2.5]).cuda()
    for name, expected in {"isnan": a.isnan(), "isinf": a.isinf(), "finitef": a.isfinite()}.items():
        same(evaluate(f"libdevice.{name}(a)", torch.bool, a, libdevice=libdevice), expected)
    a = torch.tensor([2.5, -2.5, 3.5, 1e20]).cuda()
    for mode, expected in {"rn": [2, -2, 4], "rz": [2, -2, 3], "rd": [2, -3, 3], "ru": [3, -2, 4]}.items():
        actual = evaluate(f"libdevice.float2int_{mode}(a)", torch.int32, a, libdevice=libdevice)
        assert actual.tolist() == [*expected, 2**31 - 1]
    bits = sample(torch.int32, N)
    words = [value % 2**32 for value in bits.tolist()]
    counts = {"popc": [x.bit_count() for x in words], "clz": [32 - x.bit_length() for x in words]}
    counts |= {"ffs": [(x & -x).bit_length() for x in words]}
    for name, expected in counts.items():
        assert evaluate(f"libdevice.{name}(a)", torch.int32, bits, libdevice=libdevice).tolist() == expected


def test_every_libdevice_function_gives_numbers_or_says_that_it_is_not_emulated(emulator):
    import inspect
    import re

    import numpy as np
    from triton.language.extra.cuda import libdevice as cuda

    from testgen.runtime.machine.faults import KernelStop
    from testgen.runtime.machine.libdevice import lookup
    from testgen.runtime.machine.numbers import format_of

    def kind(name):
        return format_of(name.replace("fp", "f").replace("int", "i"))

    source = re.sub(r'core\.dtype\("(\w+)"\)|core\.((?:u?int|float)\d+)', r"\1\2", inspect.getsource(cuda))
    overloads = re.findall(
        r'\(([\w,\s]+)\):\s*\(\s*"(\w+)",\s*(\w+)', source.replace("float32", "fp32").replace("float64", "fp64")
    )
    assert len(overloads) > 250
    for operands, symbol, result in overloads:
        try:
            function = lookup(symbol, kind(result))
        except KernelStop:
            assert re.search(r"_(d[a-z]+|fma|u?ll2\w+)_r[zdu]$|rcp64h|[jy]nf?$", symbol)
            continue
        with np.errstate(all="ignore"):
            for shape in ((), (2,)):
                value = function(*(np.ones(shape, kind(x).held)[()] for x in re.findall(r"\w+", operands)))
                assert (value.dtype, value.shape) == (kind(result).held, shape), symbol


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("from triton.language.extra.libdevice import tanh", "tanh"),
        ("from triton.language.extra.cuda.libdevice import tanh as squash", "squash"),
        ("import triton.language.extra.libdevice as device", "device.tanh"),
        ("import triton.language as lang", "lang.extra.cuda.libdevice.tanh"),
    ],
)
def test_libdevice_under_each_import(statement, name):
    a, out = uniform(torch.float32, *ANY), torch.zeros(N).cuda()
    body = f"tl.store(out + tl.arange(0, {N}), {name}(tl.load(a + tl.arange(0, {N}))))"
    jitted(f"{statement}\ndef kernel(out, a):\n    {body}\n")[(1,)](out, a)
    torch.testing.assert_close(out, a.tanh())
