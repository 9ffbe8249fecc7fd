# test-mode: standalone
# compute-kind: compute
# api-name: swiglu
# api-kind: triton-wrapper
# kernels: swiglu_kernel
# oracle: catalogue swiglu
# mutates: none
# operator: swiglu.py
# testgen-sources: 724b7267e84d3a8a4ba2339a
# testgen-format: 1
# testgen-digest: df17e6bd13cafa47

"""Standalone test of swiglu, written by testgen.

Values are checked against swiglu, copied below from testgen's catalogue.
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
    N: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("one-tile", torch.float32, batch=(2,), N=512,
         why="exactly one tile (1024), so nothing is masked"),
    Case("several-tiles", torch.float32, batch=(4,), N=768,
         why="several full tiles"),
    Case("ragged", torch.float32, batch=(3,), N=685,
         why="several tiles and a ragged tail"),
    Case("one-short", torch.float32, batch=(3,), N=341,
         why="one element short of a tile"),
    Case("non-square", torch.float32, batch=(37,), N=1,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, batch=(1,), N=1,
         why="every size is as small as it can be"),
    Case("rank-1", torch.float32, batch=(), N=258,
         why="no leading dimension"),
    Case("rank-3", torch.float32, batch=(2, 2), N=258,
         why="two leading dimensions"),
    Case("ragged-float16", torch.float16, batch=(3,), N=685,
         why="the ragged case in float16"),
    Case("ragged-bfloat16", torch.bfloat16, batch=(3,), N=685,
         why="the ragged case in bfloat16"),
    Case("negative", torch.float32, batch=(4,), N=258, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, batch=(4,), N=258, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, batch=(4,), N=258, values="tied",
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

    gate = normal(*case.batch, case.N, values=case.values)
    up = normal(*case.batch, case.N, values=case.values)
    return gate, up


def run_operator(operator_api, gate, up):
    return operator_api(gate, up)


def swiglu(gate, up):
    """silu(gate) * up."""
    return (F.silu(gate.float()) * up.float()).to(gate.dtype)


def reference(gate, up):
    """What run_operator should return. The runner also calls it in float64."""
    return swiglu(gate, up)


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
