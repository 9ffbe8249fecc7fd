"""Walk two outputs together, and say where they first differ by more than is allowed."""

import cmath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from testgen.model.evidence import Aspect, Difference, Element
from testgen.model.promises import Accuracy, Tolerance
from testgen.model.run import Policy
from testgen.model.shortcuts import Shortcut
from testgen.runtime import trees
from testgen.runtime.accuracy import calibrated, npu_contract, npu_outputs, promised
from testgen.runtime.accuracy.float64 import Calibration
from testgen.runtime.accuracy.pattern import Miss

_GRADIENTS = "['gradients']"  # the key under which a generated test returns them
_SCALAR_DTYPES = {float: torch.float64, complex: torch.complex128}


@dataclass(frozen=True)
class Standard:
    """What two outputs are held to."""

    policy: Policy = Policy.CALIBRATED
    compute: bool = True  # False asks for the same bits
    inputs: Any = ()
    calibration: Calibration | None = None
    tf32: bool = False
    slack: float = 1.0  # only for sums whose order is free, where an operator is compared with itself
    accuracy: Accuracy | None = None  # that the operator promises
    shortcuts: tuple[Shortcut, ...] = ()  # that the kernels took on a real device
    tolerance: Tolerance | None = None  # of the project's own tests
    dtype_close: bool = False  # the other mode of `npu-contract`


@dataclass(frozen=True)
class Comparison:
    difference: Difference | None = None  # None if they agree
    error_ratio: float | None = None
    values: int = 0  # how many numbers were compared; NaN doesn't count
    miss: Miss | None = None
    overlooked: bool = False  # the reference is undefined in places
    extent: tuple[float, ...] = ()  # how many elements are wrong, and the sum of their finite errors
    faults: tuple["Comparison", ...] = ()  # of a whole comparison: one for each output that differs
    tolerated: tuple[Difference, ...] = ()  # beyond rounding, but within the project's own tolerance

    @property
    def passed(self) -> bool:
        return self.difference is None

    @property
    def message(self) -> str:
        return str(self.difference or "")


def compare(actual: Any, golden: Any, standard: Standard, path: str = "output") -> Comparison:
    golden = trees.snapshot(golden)
    parts = list(_walk(trees.snapshot(actual), golden, standard, path))
    tolerated = [part for part in parts if _is_tolerated(part, standard, trees.tensors(golden, path))]
    ratios = [part.error_ratio for part in parts if part.error_ratio is not None]
    faults = tuple(part for part in parts if not part.passed and all(part is not each for each in tolerated))
    first = next(iter(faults), Comparison())
    values = sum(part.values for part in parts)
    whole = Comparison(first.difference, max(ratios, default=None), values, first.miss, faults=faults)
    return replace(whole, tolerated=tuple(part.difference for part in tolerated if part.difference))


def _is_tolerated(part: Comparison, standard: Standard, outputs: dict[str, torch.Tensor]) -> bool:
    if not (standard.tolerance and part.difference and part.miss) or not standard.compute:
        return False
    if not outputs.get(part.difference.output, torch.tensor(0)).is_floating_point():
        return False
    gradients = [
        each for where, each in outputs.items() if _GRADIENTS in where and _GRADIENTS in part.difference.output
    ]
    inputs = trees.tensors(standard.inputs).values()
    is_coarse = standard.tf32 or any(each.is_floating_point() and each.element_size() < 4 for each in inputs)
    return promised.is_tolerated(
        part.miss.actual, part.miss.expected, standard.tolerance, gradients, is_coarse=is_coarse
    )


def _kind(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"a mapping with keys {sorted(map(repr, value))}"
    if isinstance(value, tuple | list):
        return f"a sequence of {len(value)}"
    if value is None:
        return "None"
    return "a tensor" if isinstance(value, torch.Tensor) else f"a {type(value).__name__}"


def _structure(value: Any) -> object:
    """Equal for two values that can be walked together."""
    if isinstance(value, Mapping):
        return Mapping, sorted(map(repr, value))
    if isinstance(value, tuple | list):
        return tuple, len(value)
    return torch.Tensor if isinstance(value, torch.Tensor) else type(value).__name__


def _walk(actual: Any, golden: Any, standard: Standard, path: str) -> Iterator[Comparison]:
    is_npu = standard.policy is Policy.NPU_CONTRACT
    if is_npu:
        actual, golden = npu_outputs.as_tensor(actual), npu_outputs.as_tensor(golden)
    if _structure(actual) != _structure(golden):
        yield Comparison(Difference(path, Aspect.STRUCTURE, _kind(actual), _kind(golden)))
    elif isinstance(golden, Mapping | tuple | list):
        for key in golden if isinstance(golden, Mapping) else range(len(golden)):
            yield from _walk(actual[key], golden[key], standard, f"{path}[{key!r}]")
    elif isinstance(golden, torch.Tensor):
        yield _tensors(actual, golden, standard, path, golden.dtype)
    elif is_npu and standard.compute:
        yield Comparison(Difference(path, Aspect.STRUCTURE, _kind(actual), "a tensor or a number under npu-contract"))
    elif dtype := _SCALAR_DTYPES.get(type(golden)):
        # A Python float is nearly always some float32 tensor's `.item()`.
        yield _tensors(
            torch.tensor(actual, dtype=dtype), torch.tensor(golden, dtype=dtype), standard, path, torch.float32
        )
    elif golden is not None:
        difference = None if actual == golden else Difference(path, Aspect.VALUES, repr(actual), repr(golden))
        is_number = difference and isinstance(golden, int)
        yield Comparison(difference, values=1, extent=(1, abs(actual - golden)) if is_number else ())


def _tensors(
    actual: torch.Tensor, golden: torch.Tensor, standard: Standard, path: str, rounding: torch.dtype
) -> Comparison:
    if actual.shape != golden.shape:
        return Comparison(Difference(path, Aspect.SHAPE, str(tuple(actual.shape)), str(tuple(golden.shape))))
    is_npu = standard.policy is Policy.NPU_CONTRACT
    if is_npu and standard.compute and not standard.dtype_close:
        actual = actual.to(golden.dtype)
    if actual.dtype != golden.dtype:
        return Comparison(Difference(path, Aspect.DTYPE, str(actual.dtype), str(golden.dtype)))
    if is_npu and standard.dtype_close:
        return _dtype_close(actual, golden, path)
    if not standard.compute:
        wrong = (trees.bits(actual) != trees.bits(golden)).any(-1)
        return _verdict(path, actual, golden, wrong.double(), torch.zeros(()), "data movement must keep every bit")
    if golden.is_floating_point() or golden.is_complex():
        return _floats(actual, golden, standard, path, rounding)
    may_round_either_way = is_npu and golden.dtype != torch.bool and npu_outputs.has_float_input(standard.inputs)
    allowed = 1 if may_round_either_way else 0
    error = _integer_distance(actual, golden)
    exact = standard.calibration.exact.get(path) if standard.calibration and not is_npu else None
    if exact is not None and exact.shape == golden.shape and exact.dtype == actual.dtype:
        error = torch.where(actual == exact, 0, error)  # PyTorch's own rounding tipped this one the other way
    return _verdict(path, actual, golden, error, torch.tensor(allowed))


def _dtype_close(actual: torch.Tensor, golden: torch.Tensor, path: str) -> Comparison:
    if not golden.is_floating_point() and not golden.is_complex():
        return _verdict(path, actual, golden, _integer_distance(actual, golden), torch.zeros(()))
    got, expected = (each.to(torch.complex128 if each.is_complex() else torch.float64) for each in (actual, golden))
    allowed = npu_contract.close_bound(expected, golden.dtype).nan_to_num(0, 0)
    return _verdict(path, got, expected, _distance(got, expected), allowed)


def _integer_distance(actual: torch.Tensor, golden: torch.Tensor) -> torch.Tensor:
    """Subtracts first, since float64 can't tell large integers apart."""
    return (actual.long() - golden.long()).double().abs()


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.to(torch.complex128)) if tensor.is_complex() else tensor.double()


def _distance(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Zero where NaN meets NaN or an infinity its like, and infinite where either meets anything else."""
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    return torch.where(same, 0, (actual - expected).abs().nan_to_num(torch.inf, torch.inf))


def _floats(
    actual: torch.Tensor, golden: torch.Tensor, standard: Standard, path: str, rounding: torch.dtype
) -> Comparison:
    got, expected = _real(actual), _real(golden)
    if Shortcut.E5M2_OVERFLOW in standard.shortcuts and rounding is torch.float8_e5m2:
        saturated = got.clamp(torch.finfo(rounding).min, torch.finfo(rounding).max)
        got = torch.where(saturated == expected, saturated, got)
    error = _distance(got, expected)
    if standard.policy is Policy.NPU_CONTRACT:
        error = error.float().double()
        allowed, rule = npu_contract.judge(got, expected, rounding)
        return _verdict(path, got, expected, error, allowed.nan_to_num(0, 0), rule, fails=bool(rule))
    inputs = list(trees.tensors(standard.inputs).values())
    fp8_sums = Shortcut.FP8_ACCUMULATOR in standard.shortcuts
    precision = calibrated.Precision(rounding, inputs, tf32=standard.tf32, fp8_sums=fp8_sums)
    limit = _eight_bit_limit(expected, rounding, inputs) if rounding.itemsize == 1 else torch.tensor(torch.inf)
    known = standard.calibration
    if known is None or path not in known.spread or known.exact[path].shape != expected.shape:
        allowed = standard.slack * calibrated.uncalibrated_bound(expected, precision).minimum(limit)
        return _verdict(path, got, expected, error, allowed + promised.allowance(expected, standard.accuracy))
    exact = known.exact[path]
    allowed = calibrated.calibrated_bound(expected, exact, known.spread[path], precision).minimum(limit)
    if _GRADIENTS in path and exact.numel():
        gradients = [values for where, values in known.exact.items() if _GRADIENTS in where]
        allowed = allowed.maximum(calibrated.vanishing_bound(exact, known.spread[path], gradients, precision))
    allowed = allowed + promised.allowance(exact, standard.accuracy)
    # Where PyTorch itself overflows or takes another branch in this dtype, an operator may follow either.
    follows_torch = (error <= allowed) & (_distance(expected, exact) > allowed)
    return _verdict(path, got, exact, torch.where(follows_torch, error, _distance(got, exact)), allowed)


def _eight_bit_limit(expected: torch.Tensor, dtype: torch.dtype, inputs: list[torch.Tensor]) -> torch.Tensor:
    """One step of the type, on top of 16-bit arithmetic. A few units of its rounding would let a zero pass."""
    info = torch.finfo(dtype)
    wider = calibrated.Precision(torch.bfloat16, inputs, tf32=False)
    step = info.eps * expected.abs().nan_to_num(0, 0).clamp(min=info.tiny)
    return step + calibrated.uncalibrated_bound(expected, wider)


def _verdict(
    path: str,
    actual: torch.Tensor,
    expected: torch.Tensor,
    error: torch.Tensor,
    allowed: torch.Tensor,
    rule: str = "",
    *,
    fails: bool = False,
) -> Comparison:
    if expected.numel() == 0:
        return Comparison()
    values = int((~_real(expected).isnan()).sum())
    allowed = allowed.double().expand(error.shape)
    # A bound that isn't a number allows nothing, and no bound allows an infinite error.
    ratio = torch.where(error == 0, 0, (error / allowed.clamp(min=0)).nan_to_num(torch.inf, torch.inf))
    wrong = int((ratio > 1).sum())
    if not wrong and not fails:
        return Comparison(None, ratio.max().item(), values)
    worst = error.argmax() if ratio.max().isinf() and not allowed.any() else ratio.argmax()
    index = tuple(int(i) for i in np.unravel_index(int(worst), error.shape))  # torch's imports sympy, slowly
    got = actual[index].item()
    wanted = expected[index].item()
    bits: tuple[str, ...] = ()
    if got == wanted or (got != got and wanted != wanted):  # the sign of a zero, or a NaN's payload
        bits = _hexadecimal(actual[index]), _hexadecimal(expected[index])
    element = Element(
        index=index,
        is_finite=cmath.isfinite(got),
        error=float(abs(got - wanted)),
        allowed=allowed[index].item(),
        wrong=wrong,
        total=error.numel(),
        bits=bits,
        rule=rule,
    )
    difference = Difference(path, Aspect.VALUES, _number(got), _number(wanted), element)
    total_error = _distance(_real(actual), _real(expected))[ratio > 1].nan_to_num(0, 0).sum().item()
    miss = Miss(actual, expected, ratio)
    return Comparison(difference, ratio.max().item(), values, miss, extent=(wrong, total_error))


def _hexadecimal(element: torch.Tensor) -> str:
    return "0x" + bytes(trees.bits(element).tolist()[::-1]).hex()


def _number(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.9g}"
