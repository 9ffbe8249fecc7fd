# test-mode: standalone
# compute-kind: compute
# api-name: bias_gelu
# api-kind: triton-wrapper
# kernels: bias_gelu_kernel
# oracle: catalogue bias_gelu(approximate='tanh')
# mutates: none
# operator: bias_gelu.py
# testgen-sources: 23bad5a9e84d3a8a4ba2339a
# testgen-format: 1
# testgen-digest: 71fce7d382df19f1

"""Standalone test of bias_gelu, written by testgen.

Values are checked against bias_gelu(approximate='tanh'), copied below from testgen's
catalogue.
"""

import zlib
from typing import NamedTuple

import torch
import torch.nn.functional as F
from npu_compare import compare_case_result

DEVICE = "cuda"


class Case(NamedTuple):
    id: str  # also seeds the inputs
    dtype: torch.dtype
    batch: tuple  # the leading dimensions
    n_cols: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("one-tile", torch.float32, batch=(2,), n_cols=256,
         why="exactly one tile (256), so nothing is masked"),
    Case("several-tiles", torch.float32, batch=(4,), n_cols=768,
         why="several full tiles"),
    Case("ragged", torch.float32, batch=(3,), n_cols=517,
         why="several tiles and a ragged tail"),
    Case("one-short", torch.float32, batch=(3,), n_cols=255,
         why="one element short of a tile"),
    Case("non-square", torch.float32, batch=(37,), n_cols=21,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, batch=(1,), n_cols=1,
         why="every size is as small as it can be"),
    Case("batch-is-1", torch.float32, batch=(1,), n_cols=261,
         why="batch is 1 beside larger sizes"),
    Case("n_cols-is-1", torch.float32, batch=(4,), n_cols=1,
         why="n_cols is 1 beside larger sizes"),
    Case("rank-1", torch.float32, batch=(), n_cols=261,
         why="no leading dimension"),
    Case("rank-3", torch.float32, batch=(2, 2), n_cols=261,
         why="two leading dimensions"),
    Case("ragged-float16", torch.float16, batch=(3,), n_cols=517,
         why="the ragged case in float16"),
    Case("ragged-bfloat16", torch.bfloat16, batch=(3,), n_cols=517,
         why="the ragged case in bfloat16"),
    Case("negative", torch.float32, batch=(4,), n_cols=261, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, batch=(4,), n_cols=261, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, batch=(4,), n_cols=261, values="tied",
         why="many equal values and zeros"),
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

    x = normal(*case.batch, case.n_cols, values=case.values)
    bias = normal(case.n_cols)
    return x, bias


def run_operator(operator_api, x, bias):
    return operator_api(x, bias)


def bias_gelu(x, bias, approximate="tanh"):
    """gelu(x + bias)."""
    return F.gelu(x.float() + bias.float(), approximate=approximate).to(x.dtype)


def reference(x, bias):
    """What run_operator should return. The runner also calls it in float64."""
    return bias_gelu(x, bias, approximate="tanh")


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
