# test-mode: standalone
# compute-kind: compute
# api-name: matmul_bias_relu
# api-kind: triton-wrapper
# kernels: matmul_bias_relu_kernel
# oracle: catalogue matmul_bias_relu(transposed=False)
# mutates: none
# operator: matmul_bias_relu.py
# testgen-sources: b1156d59e84d3a8a4ba2339a
# testgen-format: 1
# testgen-digest: 4275dd7324b8d3a9

"""Standalone test of matmul_bias_relu, written by testgen.

Values are checked against matmul_bias_relu(transposed=False), copied below from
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
    N: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("one-tile", torch.float32, M=32, K=32, N=32,
         why="exactly one tile (32 x 32 x 32), so nothing is masked"),
    Case("several-tiles", torch.float32, M=96, K=64, N=64,
         why="several full tiles"),
    Case("ragged", torch.float32, M=69, K=75, N=67,
         why="several tiles and a ragged tail"),
    Case("one-short", torch.float32, M=31, K=31, N=31,
         why="one element short of a tile"),
    Case("non-square", torch.float32, M=21, K=13, N=7,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, M=1, K=1, N=1,
         why="every size is as small as it can be"),
    Case("M-is-1", torch.float32, M=1, K=43, N=35,
         why="M is 1 beside larger sizes"),
    Case("K-is-1", torch.float32, M=37, K=1, N=35,
         why="K is 1 beside larger sizes"),
    Case("N-is-1", torch.float32, M=37, K=43, N=1,
         why="N is 1 beside larger sizes"),
    Case("ragged-float16", torch.float16, M=69, K=75, N=67,
         why="the ragged case in float16"),
    Case("ragged-bfloat16", torch.bfloat16, M=69, K=75, N=67,
         why="the ragged case in bfloat16"),
    Case("negative", torch.float32, M=37, K=43, N=35, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, M=37, K=43, N=35, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, M=37, K=43, N=35, values="tied",
         why="many equal values and zeros"),
    Case("all-small", torch.float32, M=69, K=75, N=67, values="all-small",
         why="every tensor is small, so the sums stay near 0"),
]
# fmt: on

VALUES = {
    "negative": lambda x: -x.abs() - 0.5,
    "large": lambda x: 100 * x,
    "tied": lambda x: x.round(),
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

    lhs = normal(case.M, case.K, values=case.values)
    rhs = normal(case.K, case.N)
    bias = normal(case.N)
    return lhs, rhs, bias


def run_operator(operator_api, lhs, rhs, bias):
    return operator_api(lhs, rhs, bias)


def _product(a, b, bias, transposed):
    y = a.float() @ (b.float().mT if transposed else b.float())
    return y if bias is None else y + bias.float()


def matmul_bias_relu(a, b, bias=None, transposed=False):
    """relu(a @ b + bias), or the same with b.T."""
    return F.relu(_product(a, b, bias, transposed)).to(a.dtype)


def reference(lhs, rhs, bias):
    """What run_operator should return. The runner also calls it in float64."""
    return matmul_bias_relu(lhs, rhs, bias, transposed=False)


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
