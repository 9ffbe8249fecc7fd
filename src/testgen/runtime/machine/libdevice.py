"""NVIDIA's libdevice and AMD's OCML, by symbol. Results are computed in float64 and rounded once."""

import math
import re
from fractions import Fraction
from typing import Any

import numpy as np

from testgen.model.findings import Code
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.numbers import Array, Format, Function, unsigned


def _special(name: str) -> Function:
    def function(x: Array) -> Array:
        import torch  # numpy has no special functions

        with torch._C.DisableTorchFunction():
            return getattr(torch.special, name)(torch.from_numpy(np.array(x, np.float64))).numpy()

    return function


def _each(function: Function, result: Any) -> Function:
    return lambda *operands: np.asarray(np.frompyfunc(function, len(operands), 1)(*operands)).astype(result)


erf = _special("erf")


def fma(x: Array, y: Array, z: Array) -> Array:
    if x.dtype != np.float64:
        return x.astype(np.float64) * y + z  # the product is exact
    return _each(_exact_fma, np.float64)(x, y, z)


def _exact_fma(x: float, y: float, z: float) -> float:
    plain = x * y + z
    return float(Fraction(x) * Fraction(y) + Fraction(z)) if math.isfinite(plain) else plain


def high_half(a: Array, b: Array) -> Array:
    if a.itemsize == 8:
        return _each(lambda x, y: int(x) * int(y) >> 64, a.dtype)(a, b)
    wide = np.dtype(f"{a.dtype.kind}8")
    return (a.astype(wide) * b.astype(wide) >> wide.type(8 * a.itemsize)).astype(a.dtype)


def saturate(whole: Array, dtype: np.dtype[Any]) -> Array:
    """Float to integer as GPUs do it: clamped to the type, and 0 for NaN."""
    wide = whole.astype(np.float64)
    limits = np.iinfo(dtype)
    inside = np.where((wide > limits.min) & (wide < limits.max), wide, 0).astype(dtype)
    return np.where(wide >= limits.max, dtype.type(limits.max), np.where(wide <= limits.min, limits.min, inside))


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.copysign(whole + np.copysign(np.abs(x - whole) >= 0.5, x), x)


def _norm(*terms: Array) -> Array:
    return np.sqrt(sum(term * term for term in terms))


def _gamma(x: Array) -> Array:
    sign = np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1)
    return np.where((x < 0) & (x == np.floor(x)), np.nan, sign * np.exp(_special("gammaln")(x)))


def _logb(x: Array) -> Array:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


def _bits(function: Function) -> Function:
    """Lift a function of the operand's binary digits."""
    return lambda x: _each(lambda lane: function(f"{lane:0{8 * x.itemsize}b}"), np.uint64)(unsigned(x))


def _byte_perm(x: Array, y: Array, selector: Array) -> Array:
    pool = unsigned(x).astype(np.int64) | y.astype(np.int64) << 32
    return sum((pool >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i for i in range(4))


def _wide(x: Array) -> Array:
    return x.astype(np.int64)


_NUMPY = "cos sin tan cosh sinh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt ceil floor trunc rint fabs fmod"
_NUMPY += " hypot copysign isnan isinf isfinite signbit fmax fmin"
_SPECIAL = {"erf": "erf", "erfc": "erfc", "erfcx": "erfcx", "erfinv": "erfinv", "lgamma": "gammaln"}
_SPECIAL |= {"normcdf": "ndtr", "normcdfinv": "ndtri", "cyl_bessel_i0": "i0", "cyl_bessel_i1": "i1"}
_SPECIAL |= {name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")}

# Functions of real numbers.
_REAL: dict[str, Function] = {
    **{name: getattr(np, name) for name in _NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "sin", "tan", "tan2", "cosh", "sinh", "tanh")},
    **{name: _special(special) for name, special in _SPECIAL.items()},
    **dict.fromkeys(("pow", "powi", "pown"), np.power),
    **dict.fromkeys(("ldexp", "scalbn"), lambda x, n: np.ldexp(x, n.astype(np.int32))),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_away),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rnorm3d", "rnorm4d", "rhypot"), lambda *terms: 1 / _norm(*terms)),
    "finite": np.isfinite,
    "exp10": lambda x: 10.0**x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2)),
    "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2)),
    "erfcinv": lambda x: -_special("ndtri")(x / 2) / math.sqrt(2),
    "tgamma": _gamma,
    "logb": _logb,
    "ilogb": lambda x: np.clip(np.nan_to_num(_logb(x), nan=-(2**31)), -(2**31), 2**31 - 1),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "fdivide": np.divide,
    "remainder": lambda x, y: np.where(np.isinf(y) & np.isfinite(x), x, x - y * np.rint(x / y)),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
}

# Functions that need their operands as they are.
_EXACT: dict[str, Function] = {
    **dict.fromkeys(("abs", "llabs"), np.abs),
    **dict.fromkeys(("clz", "clzll"), _bits(lambda digits: len(digits) - len(digits.lstrip("0")))),
    **dict.fromkeys(("popc", "popcll"), _bits(lambda digits: digits.count("1"))),
    **dict.fromkeys(("ffs", "ffsll"), _bits(lambda digits: digits[::-1].find("1") + 1)),
    **dict.fromkeys(("brev", "brevll"), _bits(lambda digits: int(digits[::-1], 2))),
    **dict.fromkeys(("mulhi", "mul64hi"), high_half),
    **dict.fromkeys(("umulhi", "umul64hi"), lambda a, b: high_half(unsigned(a), unsigned(b))),
    **dict.fromkeys(("float_as_int", "float_as_uint"), lambda x: x.view(np.int32)),
    **dict.fromkeys(("int_as_float", "uint_as_float"), lambda x: x.view(np.float32)),
    "double_as_longlong": lambda x: x.view(np.int64),
    "longlong_as_double": lambda x: x.view(np.float64),
    "double2loint": lambda x: x.view(np.int64),
    "double2hiint": lambda x: x.view(np.int64) >> 32,
    "hiloint2double": lambda high, low: (_wide(high) << 32 | _wide(unsigned(low))).view(np.float64),
    "mul24": lambda a, b: (a << 8 >> 8) * (b << 8 >> 8),
    "umul24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "hadd": lambda a, b: _wide(a) + b >> 1,
    "rhadd": lambda a, b: _wide(a) + b + 1 >> 1,
    "uhadd": lambda a, b: _wide(unsigned(a)) + unsigned(b) >> 1,
    "urhadd": lambda a, b: _wide(unsigned(a)) + unsigned(b) + 1 >> 1,
    "sad": lambda a, b, c: np.abs(_wide(a) - b) + c,
    "usad": lambda a, b, c: np.abs(_wide(unsigned(a)) - unsigned(b)) + c,
    "byte_perm": _byte_perm,
    "nextafter": np.nextafter,
    "fma": fma,
}

# Arithmetic whose symbol names a rounding direction, like fadd_rz.
_DIRECTED: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": _REAL["rsqrt"],
    "maf": lambda x, y, z: x * y + z,
}
_TO_WHOLE: dict[str, Function] = {"n": np.rint, "z": np.trunc, "d": np.floor, "u": np.ceil}


def lookup(symbol: str, result: Format) -> Function:
    name = re.sub(r"^__(nv|ocml|triton_hip)_(fast_)?|_f(16|32|64)$", "", symbol)
    if name != symbol:
        if (found := re.fullmatch(r"(\w+)_r([nzdu])", name)) and (function := _directed(found[1], found[2], result)):
            return function
        for stem in (name, name.removesuffix("f"), name.removesuffix("d")):  # the suffix names the precision
            if stem in _EXACT:
                return lambda *operands, stem=stem: result.round(_EXACT[stem](*operands))
            if stem in _REAL:
                return lambda *operands, stem=stem: result.round(_REAL[stem](*(x.astype(float) for x in operands)))
    raise KernelStop(Code.NOT_EMULATED, f"the external function {symbol} is not emulated")


def _directed(name: str, direction: str, result: Format) -> Function | None:
    source, _, target = name.partition("2")
    if target in ("int", "uint", "ll", "ull"):
        dtype = np.dtype(f"{'u' if target[0] == 'u' else 'i'}{result.size}")
        return lambda x: saturate(_TO_WHOLE[direction](x), dtype).astype(result.held)
    if direction != "n" and (result.name == "f64" or source.endswith("ll")):
        return None  # float64 can't hold the exact result that a directed rounding starts from
    if target:
        if source[0] == "u":
            return lambda x: _round(unsigned(x), direction, result)
        return lambda x: _round(x, direction, result)
    if name == "fma":
        return fma
    if name[1:] in _DIRECTED:
        return lambda *xs: _round(_DIRECTED[name[1:]](*(x.astype(float) for x in xs)), direction, result)
    return None


def _round(exact: Array, direction: str, result: Format) -> Array:
    if direction == "z":
        return result.truncate(exact.astype(float))
    near = result.round(exact)
    infinity = result.held.type(np.inf)
    if direction == "d":
        return np.where(near > exact, np.nextafter(near, -infinity), near)
    return np.where(near < exact, np.nextafter(near, infinity), near) if direction == "u" else near
