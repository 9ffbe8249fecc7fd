"""Faults that take a certain relation between sizes: a multiple of less than a block, unequal lengths, more axes."""

import pytest
from support import IMPORTS, edited, gen, write

ROW_SUMS = """
@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})], key=["K"])
@triton.heuristics({"EVEN": lambda args: args["K"] % 32 == 0})
@triton.jit
def kernel(x, out, K, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, K, BLOCK):
        k = start + tl.arange(0, BLOCK)
        if EVEN:
            total += tl.load(x + row * K + k)
        else:
            total += tl.load(x + row * K + k, mask=k < K, other=0.0)
    tl.store(out + row, tl.sum(total))

def frob(x):
    assert x.dtype == torch.float32 and x.is_contiguous()
    M, K = x.shape
    out = x.new_empty(M)
    kernel[(M,)](x, out, K)
    return out

def frob_reference(x):
    return x.sum(1)
"""
CAUSAL = """
@triton.jit
def kernel(q, k, out, S, T, BLOCK_S: tl.constexpr, BLOCK_T: tl.constexpr, CAUSAL: tl.constexpr):
    s = tl.program_id(0) * BLOCK_S + tl.arange(0, BLOCK_S)[:, None]
    t = tl.program_id(1) * BLOCK_T + tl.arange(0, BLOCK_T)[None, :]
    scores = tl.load(q + s, mask=s < S, other=0.0) * tl.load(k + t, mask=t < T, other=0.0)
    if CAUSAL:
        scores = tl.where(t <= s + T - S, scores, 0.0)
    tl.store(out + s * T + t, scores, mask=(s < S) & (t < T))

def frob(q, k, causal=False):
    assert q.dtype == k.dtype == torch.float32 and q.is_contiguous() and k.is_contiguous()
    (S,), (T,) = q.shape, k.shape
    assert T >= S
    out = q.new_empty(S, T)
    kernel[(triton.cdiv(S, 64), triton.cdiv(T, 16))](q, k, out, S, T, 64, 16, causal)
    return out

def frob_reference(q, k, causal=False):
    scores = torch.outer(q, k)
    return scores.tril(len(k) - len(q)) if causal else scores
"""
CHANNELS = """
import math

@triton.jit
def kernel(x, w, out, n, C, inner, alpha, beta, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    scale = tl.load(w + i // inner % C, mask=i < n, other=0.0)
    tl.store(out + i, alpha * tl.load(x + i, mask=i < n, other=0.0) * scale + beta, mask=i < n)

def frob(x, w, alpha=1.0, beta=0.0):
    assert x.dtype == w.dtype == torch.float32 and x.is_contiguous() and w.is_contiguous()
    assert x.dim() >= 2 and w.shape == (x.shape[1],)
    out = torch.empty_like(x)
    kernel[(triton.cdiv(x.numel(), 64),)](x, w, out, x.numel(), x.shape[1], math.prod(x.shape[2:]), alpha, beta, 64)
    return out

def frob_reference(x, w, alpha=1.0, beta=0.0):
    return alpha * x * w.view(-1, *[1] * (x.dim() - 2)) + beta
"""
BATCHED = """
@triton.jit
def kernel(x, out, M, N, BLOCK: tl.constexpr):
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    start = tl.program_id(0) * M * N
    tl.store(out + start + i % N * M + i // N, tl.load(x + start + i, mask=i < M * N), mask=i < M * N)

def frob(x):
    if x.ndim < 2:
        raise ValueError("needs a matrix")
    assert x.dtype == torch.float32 and x.is_contiguous()
    M, N = x.shape[-2:]
    out = x.new_empty(*x.shape[:-2], N, M)
    kernel[(x.numel() // (M * N), triton.cdiv(M * N, 64))](x, out, M, N, 64)
    return out

def frob_reference(x):
    return x.transpose(-1, -2)
"""
TWO_MATRICES = """
@triton.jit
def kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + i
    tl.store(out + at, tl.load(x + at, mask=i < n) + tl.load(y + at, mask=i < n), mask=i < n)

def frob(x, y):
    assert x.dim() >= 2 and x.dtype == y.dtype == torch.float32 and x.is_contiguous() and y.is_contiguous()
    M, N = x.shape[-2:]
    assert y.shape[-2:] == (M, N)
    out = torch.empty_like(x)
    kernel[(x.numel() // (M * N), triton.cdiv(M * N, 64))](x, y, out, M * N, 64)
    return out

def frob_reference(x, y):
    return x + y
"""
RIGHT = {"sums": ROW_SUMS, "causal": CAUSAL, "channels": CHANNELS, "batched": BATCHED, "rank unsaid": TWO_MATRICES}
PLANTED = {
    "a multiple of the smaller block only": (ROW_SUMS, "% 32 == 0", "% 16 == 0"),
    "more keys than queries": (CAUSAL, "s + T - S", "s"),
    "axes after the channel": (CHANNELS, "x.shape[2:]", "x.shape[2:3]"),
    "two factors together": (CHANNELS, "scale + beta", "scale + alpha * beta"),
    "axes before the matrix": (BATCHED, "tl.load(x + start + i", "tl.load(x + i"),
}


@pytest.mark.parametrize("source", RIGHT.values(), ids=RIGHT)
def test_the_right_one_passes(tmp_path, source):
    assert gen(write(tmp_path / "op.py", IMPORTS, source)).verdict == "passed"


@pytest.mark.parametrize("source, right, wrong", PLANTED.values(), ids=PLANTED)
def test_the_wrong_one_is_caught_unaided(tmp_path, source, right, wrong):
    assert gen(write(tmp_path / "op.py", IMPORTS, edited(source, right, wrong))).status == "failed"
