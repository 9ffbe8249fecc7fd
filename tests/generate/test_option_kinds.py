"""An optional `out=`, options that act together, values that only an `else` stands for, and ranks left untested."""

import pytest
from support import IMPORTS, edited, gen, run, write

SCALE = """
@triton.jit
def kernel(x, out, n, NEGATE: tl.constexpr, SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    y = 2 * tl.load(x + i, mask=i < n)
    if NEGATE:
        y = -y
    if SHIFT:
        y = y + 1
    tl.store(out + i, y, mask=i < n)

def frob(x, negate=False, shift=False, out=None):
    assert x.dtype == torch.float32 and x.is_contiguous()
    out = torch.empty_like(x) if out is None else out
    assert out.shape == x.shape and out.is_contiguous()
    kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), negate, shift, 64)
    return out

def frob_reference(x, negate=False, shift=False):
    return (-2 if negate else 2) * x + shift
"""
ENTROPY = """
@triton.jit
def kernel(probs, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    p = tl.load(probs + i, mask=i < n, other=1.0)
    tl.store(out + i, tl.where(p > 0, p * tl.log(p), 0.0), mask=i < n)

def frob(probs, reduction="mean", sign="plus"):
    assert probs.dtype == torch.float32 and probs.is_contiguous()
    terms = torch.empty_like(probs)
    kernel[(triton.cdiv(probs.numel(), 64),)](probs, terms, probs.numel(), 64)
    terms = terms if sign == "plus" else -terms
    if reduction == "mean":
        return terms.mean()
    if reduction == "sum":
        return terms.sum()
    return terms

def frob_reference(probs, reduction="mean", sign="plus"):
    terms = {"plus": 1, "minus": -1}[sign] * torch.xlogy(probs, probs)
    return terms if reduction == "none" else getattr(terms, reduction)()
"""
PLANTED = {
    "out is ignored": (SCALE, " if out is None else out", "", "with-out"),
    "flags exclude each other": (SCALE, "    if SHIFT:", "    elif SHIFT:", "all-options"),
    "no reduction": (ENTROPY, "    return terms\n", "    return 2 * terms\n", "reduction-none"),
    "a value that the reference names": (ENTROPY, "else -terms", "else terms", "sign-minus"),
    "a probability of 0": (ENTROPY, "tl.where(p > 0, p * tl.log(p), 0.0)", "p * tl.log(p)", "impossible"),
}


@pytest.mark.parametrize("source, right, wrong, case", PLANTED.values(), ids=PLANTED)
@pytest.mark.slow
def test_the_right_one_passes_and_the_wrong_one_is_caught_unaided(tmp_path, source, right, wrong, case):
    caught = gen(write(tmp_path / "wrong/op.py", IMPORTS, edited(source, right, wrong)))
    assert (caught.status, caught.failed_cases[0]) == ("failed", case)
    assert run(tmp_path / "wrong/test_op.py", write(tmp_path / "op.py", IMPORTS, source)).verdict == "passed"


def test_out_is_tried_in_a_differential_test_and_with_a_reference_that_takes_it(tmp_path):
    source = edited(SCALE, "shift=False):\n    return (", "shift=False, out=None):\n    return (")
    outcome = gen(write(tmp_path / "op.py", IMPORTS, source), mode="differential")
    assert outcome.verdict == "passed" and "with-out" in [case["id"] for case in outcome.result["cases"]]


@pytest.mark.parametrize("result", ["out.sum(-1)", "out.t()", "out[:, :1]"])
def test_a_buffer_called_out_is_not_taken_for_the_result(tmp_path, result):
    source = edited(SCALE, "    assert out.shape == x.shape and out.is_contiguous()\n", "    M, N = x.shape\n")
    source = edited(source, "return out", f"return {result}").partition("def frob_reference")[0]
    outcome = gen(write(tmp_path / "op.py", IMPORTS, source))
    assert outcome.verdict == "unverified" and "left at the default: out" in outcome.result["gaps"]


def test_options_that_the_operator_keeps_apart_are_not_combined(tmp_path):
    source = edited(SCALE, "    out = torch", "    assert not (negate and shift)\n    out = torch")
    gen(write(tmp_path / "op.py", IMPORTS, source), "--no-validate")
    text = (tmp_path / "test_op.py").read_text()
    assert "shift-true" in text and "all-options" not in text


def test_a_rank_with_a_branch_of_its_own_is_a_gap(tmp_path):
    check = "    assert x.dim() in (2, 4)\n    width = x.shape[1] if x.dim() == 2 else x.shape[2] * x.shape[3]\n"
    source = edited(SCALE, "    out = torch", f"{check}    out = torch")
    gaps = gen(write(tmp_path / "op.py", IMPORTS, source), "--no-validate").result["gaps"]
    assert "the wrapper branches on the rank of x, and no case has 4 dimensions" in gaps


def test_a_reference_that_widens_and_works_in_place_returns_nothing_to_round(tmp_path):
    source = SCALE.partition("def frob")[0] + (
        "def frob_(x):\n    assert x.is_contiguous()\n"
        "    kernel[(triton.cdiv(x.numel(), 64),)](x, x, x.numel(), False, False, 64)\n\n"
        "def frob_reference(x):\n    x.copy_(2 * x.float())\n"
    )
    assert gen(write(tmp_path / "op.py", IMPORTS, source)).verdict == "passed"
