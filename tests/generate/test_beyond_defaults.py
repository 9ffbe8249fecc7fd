"""Bugs that only another integer option, a level above the tiles, or a special index or length can show."""

from typing import NamedTuple

import pytest
from support import IMPORTS, edited, gen, run, write


class Planted(NamedTuple):
    source: str
    right: str
    wrong: str
    case: str  # the first that shows it


ROWS = """
@triton.jit
def kernel(x, out, N, k, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + row * N + i, tl.load(x + row * N + ((i - k) % N + N) % N, mask=i < N), mask=i < N)

def frob(x, shift=1):
    M, N = x.shape
    assert x.dtype == torch.float32 and x.is_contiguous()
    out = torch.empty_like(x)
    kernel[M, triton.cdiv(N, 64)](x, out, N, shift, 64)
    return out

def frob_reference(x, shift=1):
    return torch.roll(x, shift, 1)
"""
GROUPS = """
@triton.jit
def kernel(x, scales, out, N, G: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < N) * tl.load(scales + i // G, mask=i < N), mask=i < N)

def frob(x, scales, group=32):
    (N,) = x.shape
    assert x.dtype == torch.float32 and N % group == 0 and scales.shape == (N // group,)
    out = torch.empty(N, device=x.device)
    kernel[(triton.cdiv(N, 64),)](x.contiguous(), scales.contiguous(), out, N, group, 64)
    return out

def frob_reference(x, scales, group=32):
    return x * scales.repeat_interleave(group)
"""
TABLE = """
@triton.jit
def kernel(x, table, out, N, first, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < N) * tl.load(table + first + i, mask=i < N), mask=i < N)

def frob(x, table, offset: int = 0):
    (N,) = x.shape
    assert x.dtype == torch.float32 and table.dim() == 1 and table.shape[0] >= N + offset
    out = torch.empty(N, device=x.device)
    kernel[(triton.cdiv(N, 64),)](x.contiguous(), table.contiguous(), out, N, offset, 64)
    return out

def frob_reference(x, table, offset: int = 0):
    return x * table[offset : offset + len(x)]
"""
AXIS = """
import math

@triton.jit
def kernel(x, out, R, inner, BLOCK: tl.constexpr):
    o, i = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for r in range(R):
        total += tl.load(x + (o * R + r) * inner + i, mask=i < inner, other=0.0)
    tl.store(out + o * inner + i, total, mask=i < inner)

def frob(x, dim=-1):
    assert x.dtype == torch.float32 and x.is_contiguous() and x.numel() < 2000
    dim = dim % x.ndim
    outer, inner = math.prod(x.shape[:dim]), math.prod(x.shape[dim + 1 :])
    out = x.new_empty(x.shape[:dim] + x.shape[dim + 1 :])
    kernel[outer, triton.cdiv(inner, 64)](x, out, x.shape[dim], inner, 64)
    return out

def frob_reference(x, dim=-1):
    return x.sum(dim)
"""
STATE = """
@triton.jit
def kernel(p, v, n, a, b, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(p + i, mask=i < n)
    tl.store(v + i, b * tl.load(v + i, mask=i < n) + (1 - b) * x * x, mask=i < n)
    tl.store(p + i, a * x, mask=i < n)

def frob(p, v, betas=(0.9, 0.999)):
    assert p.dtype == torch.float32 and p.shape == v.shape and p.is_contiguous() and v.is_contiguous()
    kernel[(triton.cdiv(p.numel(), 64),)](p, v, p.numel(), betas[0], betas[1], 64)

def frob_reference(p, v, betas=(0.9, 0.999)):
    v.mul_(betas[1]).addcmul_(p, p, value=1 - betas[1])
    p.mul_(betas[0])
"""
CAPPED = """
@triton.jit
def kernel(x, partial, n, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        i = start + tl.arange(0, BLOCK)
        total += tl.load(x + i, mask=i < n, other=0.0)
    tl.store(partial + tl.program_id(0), tl.sum(total))

def frob(x):
    assert x.dtype == torch.float32 and x.dim() == 1 and x.is_contiguous()
    programs = min(triton.cdiv(x.numel(), 64), 20)
    partial = torch.empty(programs, device=x.device)
    kernel[(programs,)](x, partial, x.numel(), 64)
    return partial.sum()

def frob_reference(x):
    return x.sum()
"""
GROUPED = """
@triton.jit
def kernel(x, out, M, N, B: tl.constexpr, GROUP: tl.constexpr):
    pid, rows, columns = tl.program_id(0), tl.cdiv(M, B), tl.cdiv(N, B)
    first = pid // (GROUP * columns) * GROUP
    size = min(rows - first, GROUP)
    m = (first + pid % (GROUP * columns) % size) * B + tl.arange(0, B)[:, None]
    n = pid % (GROUP * columns) // size * B + tl.arange(0, B)[None, :]
    tl.store(out + m * N + n, -tl.load(x + m * N + n, mask=(m < M) & (n < N)), mask=(m < M) & (n < N))

def frob(x):
    M, N = x.shape
    assert x.dtype == torch.float32 and x.is_contiguous()
    out = torch.empty_like(x)
    kernel[(triton.cdiv(M, 16) * triton.cdiv(N, 16),)](x, out, M, N, 16, 8)
    return out

def frob_reference(x):
    return -x
"""
STAGES = """
@triton.jit
def kernel(x, out, n, ROUNDS: tl.constexpr, BLOCK: tl.constexpr):
    best = float("-inf")
    for turn in range(ROUNDS):
        i = (tl.program_id(0) + turn) * BLOCK + tl.arange(0, BLOCK)
        best = tl.maximum(best, tl.max(tl.load(x + i, mask=i < n, other=float("-inf"))))
    tl.store(out + tl.program_id(0), best)

def frob(x):
    assert x.dtype == torch.float32 and x.dim() == 1 and x.is_contiguous()
    blocks = triton.cdiv(x.numel(), 16)
    partial, out = torch.empty(blocks, device=x.device), torch.empty((), device=x.device)
    kernel[(blocks,)](x, partial, x.numel(), 1, 16)
    kernel[(1,)](partial, out, blocks, triton.cdiv(blocks, 16), 16)
    return out

def frob_reference(x):
    return x.max()
"""
SLOTS = """
@triton.jit
def kernel(key, cache, slots, D, BLOCK: tl.constexpr):
    t, d = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    slot = tl.load(slots + t)
    if slot >= 0:
        tl.store(cache + slot * D + d, tl.load(key + t * D + d, mask=d < D), mask=d < D)

def frob(key, cache, slots):
    T, D = key.shape
    assert key.dtype == torch.float32 and cache.shape[1] == D and cache.is_contiguous() and slots.shape == (T,)
    kernel[T, triton.cdiv(D, 64)](key.contiguous(), cache, slots.contiguous(), D, 64)

def frob_reference(key, cache, slots):
    keep = slots >= 0
    cache[slots[keep]] = key[keep]
"""
SEGMENTS = """
@triton.jit
def kernel(x, offsets, out):
    low, high = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    total = 0.0
    for j in range(low, high):
        total += tl.load(x + j)
    tl.store(out + tl.program_id(0), total / tl.maximum(high - low, 1))

def frob(x, offsets):
    assert x.dtype == torch.float32 and x.dim() == 1 and x.numel() < 200
    out = torch.empty(offsets.numel() - 1, device=x.device)
    kernel[(out.numel(),)](x.contiguous(), offsets.contiguous(), out)
    return out

def frob_reference(x, offsets):
    return torch.stack([part.sum() / max(len(part), 1) for part in x.split(offsets.diff().tolist())])
"""
DIVISION = """
@triton.jit
def kernel(a, b, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, y = tl.load(a + i, mask=i < n, other=0), tl.load(b + i, mask=i < n, other=1)
    tl.store(out + i, (x % y + y) % y, mask=i < n)

def frob(a, b):
    assert a.shape == b.shape and a.dtype == b.dtype == torch.int32 and a.is_contiguous() and b.is_contiguous()
    out = torch.empty_like(a)
    kernel[(triton.cdiv(a.numel(), 64),)](a, b, out, a.numel(), 64)
    return out

def frob_reference(a, b):
    return a % b
"""
FP8 = """
@triton.jit
def kernel(x, out, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + i)
    tl.store(out + i, (row / tl.maximum(tl.max(tl.abs(row)), 1e-10)).to(tl.float8e4nv))

def frob(x):
    M, N = x.shape
    assert x.dtype == torch.float32 and x.is_contiguous() and N == 32
    out = torch.empty_like(x, dtype=torch.float8_e4m3fn)
    kernel[(M,)](x, out, N)
    return out

def frob_reference(x):
    return (x / x.abs().amax(1, keepdim=True).clamp(min=1e-10)).to(torch.float8_e4m3fn)
"""
COUNTS = """
@triton.jit
def kernel(x, out):
    tl.atomic_add(out + tl.load(x + tl.program_id(0)), 1)

def bincount(x, num_bins):
    assert x.dim() == 1 and x.dtype == torch.int64 and x.is_contiguous() and x.numel() < 100
    out = torch.zeros(num_bins, dtype=torch.int32, device=x.device)
    kernel[(x.numel(),)](x, out)
    return out
"""
PLANTED = {
    "a shift": Planted(ROWS, "((i - k) % N + N) % N", "(i - k + N) % N", "shift-1031"),
    "a group size": Planted(GROUPS, "i // G", "i // 32", "group-16"),
    "an offset": Planted(TABLE, "table + first + i", "table + i", "offset-3"),
    "a middle axis": Planted(AXIS, "(o * R + r) * inner", "o * R + r * inner", "dim-1"),
    "a forgotten state": Planted(
        STATE, "tl.store(v + i, b * tl.load(v + i, mask=i < n)", "tl.store(p + i, 0", "one-tile"
    ),
    "a capped grid": Planted(CAPPED, "total += ", "total = ", "many-tiles"),
    "groups of programs": Planted(GROUPED, "columns) * GROUP", "columns)", "many-tiles"),
    "a second stage": Planted(STAGES, "triton.cdiv(blocks, 16), 16", "1, 16", "many-tiles"),
    "a skipped slot": Planted(SLOTS, "slot >= 0:", "slot >= -1:", "ignored"),
    "an empty segment": Planted(SEGMENTS, "tl.maximum(high - low, 1)", "(high - low)", "empty-sequence"),
    "a negative divisor": Planted(DIVISION, "(x % y + y) % y", "(x % y + tl.abs(y)) % y", "one-tile"),
    "a zero row in fp8": Planted(FP8, "tl.maximum(tl.max(tl.abs(row)), 1e-10)", "tl.max(tl.abs(row))", "zero-row"),
    "equal indices": Planted(COUNTS, "tl.atomic_add(", "tl.store(", "aligned"),
}


@pytest.mark.parametrize("planted", PLANTED.values(), ids=PLANTED)
@pytest.mark.slow
def test_the_right_one_passes_and_the_wrong_one_is_caught_unaided(tmp_path, planted):
    wrong = write(tmp_path / "wrong/op.py", IMPORTS, edited(planted.source, planted.right, planted.wrong))
    caught = gen(wrong)
    assert (caught.status, caught.failed_cases[0]) == ("failed", planted.case)
    right = write(tmp_path / "op.py", IMPORTS, planted.source)
    assert run(tmp_path / "wrong/test_op.py", right).verdict == "passed"


@pytest.mark.parametrize("mode", ["standalone", "differential"])
def test_a_value_that_the_reference_raises_on_is_dropped_and_not_blamed(tmp_path, mode):
    source = edited(TABLE, " and table.shape[0] >= N + offset", " and table.shape == x.shape")
    outcome = gen(write(tmp_path / "op.py", IMPORTS, source), mode=mode)
    assert outcome.verdict == "passed" and "the reference doesn't take it" in str(outcome.result["repairs"])


def test_an_integer_that_the_reference_only_repeats_stays_at_its_default(tmp_path):
    source = edited(GROUPS, "repeat_interleave(group)", "repeat_interleave(32)")
    outcome = gen(write(tmp_path / "op.py", IMPORTS, source), "--no-validate")
    assert "left at the default: group" in outcome.result["gaps"]


def test_an_axis_that_has_to_be_a_list_is_no_fault(tmp_path):
    source = "import torch\ndef amax(x, dim=None):\n    return x.amax([*dim] if dim is not None else ())\n"
    assert gen(write(tmp_path / "op.py", source)).verdict == "passed"


def test_a_wrapper_that_calls_itself_is_followed_only_so_far(tmp_path):
    source = edited(
        STAGES, "    kernel[(1,)](partial", "    if blocks > 1:\n        return frob(partial)\n    kernel[(1,)](partial"
    )
    gen(write(tmp_path / "op.py", IMPORTS, source), "--no-validate")
    assert len((tmp_path / "test_op.py").read_text().splitlines()) < 140


@pytest.mark.parametrize("window", ["size: int | tuple[int, int]", "size"])
def test_an_integer_or_a_pair_is_given_an_integer(tmp_path, window):
    source = edited(
        ROWS, "frob(x, shift=1):", f"frob(x, {window}):\n    shift = size if isinstance(size, int) else size[0]"
    )
    assert gen(write(tmp_path / "op.py", IMPORTS, source), "--no-validate", "--ref", "none").status == "ok"
