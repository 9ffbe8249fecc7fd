"""Where Ascend's compiler gives a reduction another result than Triton defines, as Triton-Ascend's own tests show."""

from typing import Any

import numpy as np

from testgen.model.findings import Code
from testgen.runtime.machine.faults import KernelStop
from testgen.runtime.machine.numbers import Array, Function, format_of, full
from testgen.runtime.triton.emulator import reductions
from testgen.runtime.triton.emulator.ir import Operation

_INDICES = "a reduction that picks among indices other than 0, 1, 2... is not emulated: Ascend may give positions"
_ACCUMULATIONS: dict[str, np.ufunc] = {"arith.addf": np.add, "arith.mulf": np.multiply}


def install() -> None:
    stock = dict(reductions.RULES)

    def rule(op: Operation) -> Function:
        *steps, end = op.regions[0][-1].operations
        if op.type.element in ("f16", "bf16") and len(steps) == 1 and steps[0].name in _ACCUMULATIONS:
            return _rounded_once(op, _ACCUMULATIONS[steps[0].name])
        picked = [step.results[0] for step in steps if step.name == "arith.select"]
        has_indices = op.name == "tt.reduce" and len(op.operands) == 2 and op.operands[1].type.element.startswith("i")
        is_argmax = has_indices and all(result in picked for result in end.operands)
        return _only_on_positions(op, stock[op.name](op)) if is_argmax else stock[op.name](op)

    reductions.RULES.update({"tt.reduce": rule, "tt.scan": rule})


def _rounded_once(op: Operation, step: np.ufunc) -> Function:
    """Sums and products in half precision accumulate in a wider type."""
    axis = op.integer("axis")
    shape = op.operands[0].type.shape
    kind = format_of(op.type.element)
    if op.name == "tt.reduce":
        return lambda region, x: (kind.round(step.reduce(full(x, shape), axis, np.float64)),)
    flips = (axis,) if op.flag("reverse") else ()
    return lambda region, x: (
        kind.round(np.flip(step.accumulate(np.flip(full(x, shape), flips), axis, np.float64), flips)),
    )


def _only_on_positions(op: Operation, reduce: Function) -> Function:
    """The compiler puts an argmax of its own in the reduction's place, which ignores the indices that it is given."""
    axis = op.integer("axis")
    shape = op.operands[0].type.shape

    def checked(region: Any, values: Array, indices: Array) -> Any:
        if (np.moveaxis(full(indices, shape), axis, -1) != np.arange(shape[axis])).any():
            raise KernelStop(Code.NOT_EMULATED, _INDICES, op.location)
        return reduce(region, values, indices)

    return checked
