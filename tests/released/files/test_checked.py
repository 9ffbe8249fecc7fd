# test-mode: standalone
# compute-kind: compute
# api-name: frob
# api-kind: triton-wrapper
# kernels: blend_kernel
# oracle: in-file frob_reference
# mutates: none
# operator: checked.py
# testgen-sources: 6bd21a65891135ac
# testgen-format: 1
# testgen-digest: 61aeacc13a2a45c2

"""Standalone test of frob, written by testgen.

Values are checked against frob_reference, copied below from checked.py.
"""

import zlib
from typing import NamedTuple

import torch
from npu_compare import compare_case_result

DEVICE = "cuda"


class Case(NamedTuple):
    id: str  # also seeds the inputs
    dtype: torch.dtype
    batch: tuple  # the leading dimensions
    N: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("one-tile", torch.float32, batch=(2,), N=32,
         why="exactly one tile (64), so nothing is masked"),
    Case("several-tiles", torch.float32, batch=(4,), N=48,
         why="several full tiles"),
    Case("ragged", torch.float32, batch=(3,), N=72,
         why="several tiles and a ragged tail"),
    Case("non-square", torch.float32, batch=(37,), N=8,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, batch=(1,), N=8,
         why="every size is as small as it can be"),
    Case("rank-1", torch.float32, batch=(), N=16,
         why="no leading dimension"),
    Case("rank-3", torch.float32, batch=(2, 2), N=16,
         why="two leading dimensions"),
    Case("negative", torch.float32, batch=(4,), N=16, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, batch=(4,), N=16, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, batch=(4,), N=16, values="tied",
         why="many equal values and zeros"),
    Case("minimal", torch.float32, batch=(2,), N=48,
         why="several-tiles, shrunk: it showed mismatch"),
]
# What runs of this test have taught testgen. Regenerating keeps it.
REPAIRS = [
    {"require": "N % 8 == 0",
     "learned_on": "emulator", "sources": "3a908421",
     "why": "the operator checks its input (AssertionError: assert x.shape[-1] "
            "% 8 == 0)"},
]
# fmt: on

VALUES = {
    "negative": lambda x: -x.abs() - 0.5,
    "large": lambda x: 100 * x,
    "tied": lambda x: x.round(),
}


def make_inputs(case):
    """Fresh arguments, which depend on the case alone."""
    rng = torch.Generator().manual_seed(zlib.crc32(case.id.encode()))
    draw = {"generator": rng, "device": "cpu"}

    def normal(*shape, dtype=case.dtype, values=None):
        x = torch.randn(shape, **draw)
        return (VALUES[values](x) if values in VALUES else x).to(dtype).to(DEVICE)

    x = normal(*case.batch, case.N, values=case.values)
    y = normal(*case.batch, case.N, values=case.values)
    return x, y


def run_operator(operator_api, x, y):
    return operator_api(x, y)


def frob_reference(x, y):
    return x + 2 * y


def reference(x, y):
    """What run_operator should return. The runner also calls it in float64."""
    return frob_reference(x, y)


def check_case(operator_api, case):
    # Each side gets its own copy of the inputs, so neither can spoil the other's.
    golden = reference(*make_inputs(case))
    actual = run_operator(operator_api, *make_inputs(case))
    result = compare_case_result(
        case_id=case.id,
        actual=actual,
        golden=golden,
        inputs=make_inputs(case),
        compute=True,
    )
    if not result.passed:
        raise AssertionError(result.message)


def main(operator_api):
    for case in CASES:
        check_case(operator_api, case)
    print("All tests passed!")
