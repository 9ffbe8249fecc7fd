"""Rows of a fixed width that only the kernel's addresses tell, such as points in space."""

import pytest
import yaml
from support import IMPORTS, edited, gen, write

import testgen

POINTS = (
    IMPORTS
    + """

@triton.jit
def frob_kernel(p, q, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(p + 3 * i, mask=i < n) + tl.load(q + 3 * i, mask=i < n)
    y = tl.load(p + 3 * i + 1, mask=i < n)
    z = tl.load(p + 3 * i + 2, mask=i < n) - tl.load(q + 3 * i + 2, mask=i < n)
    tl.store(out + i, x + y + z, mask=i < n)


def frob(p, q):
    assert p.dtype == q.dtype == torch.float32
    p, q = p.contiguous(), q.contiguous()
    n = p.shape[0]
    out = torch.empty(n, device=p.device)
    frob_kernel[(triton.cdiv(n, 64),)](p, q, out, n, BLOCK=64)
    return out
"""
)

FLAT = (
    IMPORTS
    + """

@triton.jit
def frob_kernel(p, out, total, BLOCK: tl.constexpr):
    i = 2 * (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    x = tl.load(p + i, mask=i < total)
    y = tl.load(p + i + 1, mask=i + 1 < total)
    tl.store(out + i, x + y, mask=i < total)
    tl.store(out + i + 1, x - y, mask=i + 1 < total)


def frob(p):
    assert p.dtype == torch.float32
    p = p.contiguous()
    out = torch.empty_like(p)
    frob_kernel[(triton.cdiv(p.numel() // p.shape[-1], 64),)](p, out, p.numel(), BLOCK=64)
    return out
"""
)


@pytest.mark.parametrize(("source", "widths"), [(POINTS, [3, 3]), (FLAT, [2])], ids=["row-mask", "flat-mask"])
def test_the_width_is_inferred_and_a_correct_operator_is_not_blamed(tmp_path, source, widths):
    path = write(tmp_path / "op.py", source)
    shapes = yaml.safe_load(testgen.inspect(path).spec)["args"].values()
    assert [shape[-1] for shape in shapes] == widths
    assert gen(path).verdict == "unverified"


@pytest.mark.parametrize("source", [POINTS, FLAT], ids=["row-mask", "flat-mask"])
def test_a_block_of_rows_that_is_skipped_is_caught(tmp_path, source):
    source = edited(source, "tl.program_id(0) * BLOCK", "tl.program_id(0) * 2 * BLOCK")
    assert gen(write(tmp_path / "op.py", source)).verdict == "failed output-unwritten"


def test_a_field_beyond_the_record_is_caught(tmp_path):
    source = edited(POINTS, "p + 3 * i + 2", "p + 3 * i + 3")
    assert gen(write(tmp_path / "op.py", source)).verdict == "failed out-of-bounds-read"


def test_an_unrolled_kernel_still_has_to_handle_an_odd_length(tmp_path):
    source = edited(FLAT, "p.numel() // p.shape[-1], 64", "p.numel(), 128")
    source = edited(edited(source, "x + y", "-x"), "x - y, mask=i + 1 < total", "-y, mask=i < total")
    assert gen(write(tmp_path / "op.py", source)).verdict == "failed out-of-bounds-write"
