# test-mode: standalone
# compute-kind: compute
# api-name: frob
# api-kind: triton-wrapper
# kernels: blend_kernel
# oracle: spec frob_reference
# mutates: none
# operator: stated.py
# testgen-sources: 4d12b3c92b9d8ea0
# testgen-format: 1
# testgen-digest: 196ead151388b4b8

"""Standalone test of frob, written by testgen.

Values are checked against frob_reference, copied below from blend.py.
"""

import zlib
from typing import NamedTuple

import torch
from npu_compare import compare_case_result

DEVICE = "cuda"


class Case(NamedTuple):
    id: str  # also seeds the inputs
    dtype: torch.dtype
    M: int
    N: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("known-answer", torch.float32, M=1, N=2,
         why="a known answer, from the spec"),
    Case("one-tile", torch.float32, M=2, N=32,
         why="exactly one tile (64), so nothing is masked"),
    Case("several-tiles", torch.float32, M=4, N=48,
         why="several full tiles"),
    Case("ragged", torch.float32, M=3, N=45,
         why="several tiles and a ragged tail"),
    Case("one-short", torch.float32, M=3, N=21,
         why="one element short of a tile"),
    Case("non-square", torch.float32, M=37, N=1,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, M=1, N=1,
         why="every size is as small as it can be"),
    Case("negative", torch.float32, M=4, N=18, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, M=4, N=18, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, M=4, N=18, values="tied",
         why="many equal values and zeros"),
]
GIVEN = {
    "known-answer": {"x": [[1, 2]], "y": [[3, 4]]},
}
ANSWERS = {
    "known-answer": [[7, 10]],
}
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

    def written_out(name, drawn):
        given = GIVEN.get(case.id, {})
        return drawn.new_tensor(given[name]) if name in given else drawn

    x = normal(case.M, case.N, values=case.values)
    y = normal(case.M, case.N, values=case.values)
    x = written_out("x", x)
    y = written_out("y", y)
    return x, y


def known_answer(case):
    return torch.tensor(ANSWERS[case.id], dtype=case.dtype, device=DEVICE)


def run_operator(operator_api, x, y):
    return operator_api(x, y)


def frob_reference(x, y):
    return x + 2 * y


def reference(x, y):
    """What run_operator should return. The runner also calls it in float64."""
    return frob_reference(x, y)


def check_case(operator_api, case):
    # Each side gets its own copy of the inputs, so neither can spoil the other's.
    golden = known_answer(case) if case.id in ANSWERS else reference(*make_inputs(case))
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
