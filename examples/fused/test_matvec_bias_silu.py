# test-mode: standalone
# compute-kind: compute
# api-name: matvec_bias_silu
# api-kind: triton-wrapper
# kernels: matvec_bias_silu_kernel
# oracle: catalogue matvec_bias_silu(transposed=False)
# mutates: none
# operator: matvec_bias_silu.py
# testgen-sources: e7a8ee05e84d3a8a4ba2339a
# testgen-format: 1
# testgen-digest: 1c837be35428cca0

"""Standalone test of matvec_bias_silu, written by testgen.

Values are checked against matvec_bias_silu(transposed=False), copied below from
testgen's catalogue.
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
    M: int
    K: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("one-tile", torch.float32, M=16, K=128,
         why="exactly one tile (16 x 128), so nothing is masked"),
    Case("several-tiles", torch.float32, M=48, K=256,
         why="several full tiles"),
    Case("ragged", torch.float32, M=37, K=267,
         why="several tiles and a ragged tail"),
    Case("one-short", torch.float32, M=15, K=127,
         why="one element short of a tile"),
    Case("non-square", torch.float32, M=21, K=13,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, M=1, K=1,
         why="every size is as small as it can be"),
    Case("M-is-1", torch.float32, M=1, K=139,
         why="M is 1 beside larger sizes"),
    Case("K-is-1", torch.float32, M=21, K=1,
         why="K is 1 beside larger sizes"),
    Case("ragged-float16", torch.float16, M=37, K=267,
         why="the ragged case in float16"),
    Case("ragged-bfloat16", torch.bfloat16, M=37, K=267,
         why="the ragged case in bfloat16"),
    Case("negative", torch.float32, M=21, K=139, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, M=21, K=139, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, M=21, K=139, values="tied",
         why="many equal values and zeros"),
    Case("offset", torch.float32, M=21, K=139, values="offset",
         why="a mean far from 0, so padding and cancellation show"),
    Case("half-sum", torch.float16, M=37, K=267, values="half-sum",
         why="sums that overflow float16"),
    Case("all-small", torch.float32, M=37, K=267, values="all-small",
         why="every tensor is small, so the sums stay near 0"),
]
# fmt: on

VALUES = {
    "negative": lambda x: -x.abs() - 0.5,
    "large": lambda x: 100 * x,
    "tied": lambda x: x.round(),
    "offset": lambda x: x + 100,
    "half-sum": lambda x: 500 + 100 * x.abs(),
    "all-small": lambda x: 0.1 * x,
}


def make_inputs(case):
    """Fresh arguments, which depend on the case alone."""
    rng = torch.Generator().manual_seed(zlib.crc32(case.id.encode()))
    draw = {"generator": rng, "device": "cpu"}

    def normal(*shape, dtype=case.dtype, values=None):
        x = torch.randn(shape, **draw)
        values = case.values if case.values.startswith("all-") else values
        return (VALUES[values](x) if values in VALUES else x).to(dtype).to(DEVICE)

    matrix = normal(case.M, case.K, values=case.values)
    vector = normal(case.K)
    bias = normal(case.M)
    return matrix, vector, bias


def run_operator(operator_api, matrix, vector, bias):
    return operator_api(matrix, vector, bias)


def _matvec(matrix, vector, bias, transposed):
    y = torch.mv(matrix.float().T if transposed else matrix.float(), vector.float())
    return y if bias is None else y + bias.float()


def matvec_bias_silu(matrix, vector, bias=None, transposed=False):
    """silu(matrix @ vector + bias), or the same with matrix.T."""
    return F.silu(_matvec(matrix, vector, bias, transposed)).to(matrix.dtype)


def reference(matrix, vector, bias):
    """What run_operator should return. The runner also calls it in float64."""
    return matvec_bias_silu(matrix, vector, bias, transposed=False)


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
