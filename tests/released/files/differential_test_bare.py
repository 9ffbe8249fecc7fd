# test-mode: differential
# compute-kind: compute
# api-name: frob
# api-kind: triton-wrapper
# kernels: blend_kernel
# oracle: none
# mutates: none
# operator: bare.py
# testgen-sources: 052dc82cfe1872af
# testgen-format: 1
# testgen-digest: dde987c79c37afa7

"""Differential test of frob, written by testgen.

NO REFERENCE: nothing here checks that the operator's values are right, so a clean
run is `unverified`. To get one, regenerate with `--ref FILE:NAME`.
"""

import zlib
from functools import partial
from typing import NamedTuple

import torch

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
    Case("ragged", torch.float32, batch=(3,), N=45,
         why="several tiles and a ragged tail"),
    Case("one-short", torch.float32, batch=(3,), N=21,
         why="one element short of a tile"),
    Case("non-square", torch.float32, batch=(37,), N=1,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, batch=(1,), N=1,
         why="every size is as small as it can be"),
    Case("rank-1", torch.float32, batch=(), N=18,
         why="no leading dimension"),
    Case("rank-3", torch.float32, batch=(2, 2), N=18,
         why="two leading dimensions"),
    Case("negative", torch.float32, batch=(4,), N=18, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, batch=(4,), N=18, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, batch=(4,), N=18, values="tied",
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

    x = normal(*case.batch, case.N, values=case.values)
    y = normal(*case.batch, case.N, values=case.values)
    return x, y


def run_operator(operator_api, x, y):
    return operator_api(x, y)


def build_operator_api(operator_module):
    if not hasattr(operator_module, "frob"):
        raise AttributeError("the operator file defines no frob")
    return operator_module.frob


def build_differential_test_cases(operator_api):
    for case in CASES:
        inputs = make_inputs(case)
        run = partial(run_operator, operator_api, *inputs)
        yield {"id": case.id, "inputs": inputs, "fn": run}
