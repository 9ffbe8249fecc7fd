"""A kernel is run again in float64, which needs no reference."""

import pytest
from support import edited, gen, write

pytestmark = pytest.mark.slow

CUBES = """\
import tilelang
import tilelang.language as T
import torch


@tilelang.jit
def cubed(X):
    n = T.const("n")
    X: T.Tensor((n,), T.float16)
    Y = T.empty((n,), T.float16)
    with T.Kernel(T.ceildiv(n, 64)) as part:
        for i in T.Parallel(64):
            x = T.cast(X[part * 64 + i], T.float32)
            Y[part * 64 + i] = T.tanh(x * x * x)
    return Y


@tilelang.jit
def slopes(X, G):
    n = T.const("n")
    X: T.Tensor((n,), T.float16)
    G: T.Tensor((n,), T.float16)
    D = T.empty((n,), T.float16)
    with T.Kernel(T.ceildiv(n, 64)) as part:
        for i in T.Parallel(64):
            x = T.cast(X[part * 64 + i], T.float32)
            y = T.tanh(x * x * x)
            D[part * 64 + i] = (1 - y * y) * 3 * x * x * G[part * 64 + i]
    return D


class Cubed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return cubed(x.contiguous())

    @staticmethod
    def backward(ctx, upstream):
        return slopes(ctx.saved_tensors[0].contiguous(), upstream.contiguous())


def frob(x):
    return Cubed.apply(x)
"""


def test_a_right_gradient_is_consistent(tmp_path):
    outcome = gen(write(tmp_path / "op.py", CUBES))
    assert (outcome.status, outcome.result["values"]) == ("unverified", "consistent")


def test_a_wrong_gradient_is_caught(tmp_path):
    assert gen(write(tmp_path / "op.py", edited(CUBES, "* 3 *", "* 2 *"))).verdict == "failed gradient-mismatch"


def test_a_kernel_that_works_on_bits_is_a_gap(tmp_path):
    source = edited(CUBES, "= T.tanh(x * x * x)\n    return Y", "= T.tanh(x * x * same(x))\n    return Y")
    source += "\n\ndef same(x):\n    return T.reinterpret(T.reinterpret(x, T.int32) | 1, T.float32)\n"
    outcome = gen(write(tmp_path / "op.py", source))
    assert outcome.status == "unverified"
    assert any("the bits of its floats" in gap for gap in outcome.result["gaps"])
