"""Every option, dtype and special value that a file claims to take gets a case."""

from pathlib import Path

import pytest
from support import BARE, IMPORTS, edited, gen, run, write

import testgen

FILES = Path(__file__).parent / "files"
# By operator: the edit that breaks it, and the case that shows that.
BUGS = {
    "full_like": ("value: tl.constexpr", "value", "ragged-float64"),
    "leaky_relu": ('    restore_value=["x_ptr"],\n', "", "inplace-true"),
    "grouped_wgrad": ("dw = torch.zeros", "dw = torch.empty", "empty-sequence"),
    "decay_state_step": ("    if slot < 0:\n        return\n", "", "ignored"),
    "varlen_attention": ("last = rows + (k_len - q_len)", "last = rows", "causal-true"),
    "w4a16_matmul": ("BK=min(64, group_size)", "BK=64", "group_size-32"),
}
SCAN = """
@triton.jit
def scan_kernel(x, y, cu_seqlens, T, D, BLOCK: tl.constexpr, PACKED: tl.constexpr):
    n, d = tl.program_id(0), tl.arange(0, BLOCK)
    first, length = n * T, T
    if PACKED:
        first = tl.load(cu_seqlens + n).to(tl.int32)
        length = tl.load(cu_seqlens + n + 1).to(tl.int32) - first
    total = tl.zeros([BLOCK], tl.float32)
    for t in range(length):
        total += tl.load(x + (first + t) * D + d, d < D, 0.0)
        tl.store(y + (first + t) * D + d, total, d < D)


def frob(x, cu_seqlens=None):
    B, T, D = x.shape
    assert x.dtype == torch.float32 and x.is_contiguous() and (cu_seqlens is None or B == 1)
    y = torch.empty_like(x)
    assert cu_seqlens is None or cu_seqlens.is_contiguous()
    count = B if cu_seqlens is None else len(cu_seqlens) - 1
    scan_kernel[(count,)](x, y, cu_seqlens, T, D, triton.next_power_of_2(D), cu_seqlens is not None)
    return y
"""


def source(name):
    return (FILES / f"{name}.py").read_text()


def planned(tmp_path, text):
    assert gen(write(tmp_path / "op.py", text), "--no-validate", "--force").status == "ok"
    return (tmp_path / "test_op.py").read_text()


@pytest.mark.parametrize("name", BUGS)
@pytest.mark.slow
def test_the_right_operator_is_clean_and_its_test_catches_the_bug(tmp_path, name):
    old, new, case = BUGS[name]
    right = write(tmp_path / f"{name}.py", source(name))
    flags = () if name == "w4a16_matmul" else ("--no-validate",)  # its reference is a hint, which takes a run
    assert not gen(right, *flags).findings
    assert run(tmp_path / f"test_{name}.py", right, "--case", case).verdict in ("passed", "unverified")
    wrong = write(tmp_path / "later.py", edited(source(name), old, new))
    assert run(tmp_path / f"test_{name}.py", wrong, "--case", case).status == "failed"


def test_a_write_without_the_in_place_flag_is_a_fault(tmp_path):
    assert "# mutates-if: inplace" in planned(tmp_path, source("leaky_relu"))
    always = write(tmp_path / "later.py", edited(source("leaky_relu"), "x if inplace else torch.empty_like(x)", "x"))
    assert run(tmp_path / "test_op.py", always, "--case", "ragged").verdict == "failed input-mutated"


def test_a_size_that_is_one_less_than_a_dimension_exceeds_1(tmp_path):
    assert gen(write(tmp_path / "shifted.py", source("shifted"))).verdict == "failed mismatch"


def test_optional_offsets_pack_a_batch_of_one(tmp_path):
    assert gen(write(tmp_path / "op.py", IMPORTS, SCAN)).verdict == "unverified"
    wrong = write(tmp_path / "later.py", IMPORTS, edited(SCAN, ".to(tl.int32) - first", ".to(tl.int32)"))
    assert run(tmp_path / "test_op.py", wrong, "--case", "with-cu_seqlens").status == "failed"


def test_padding_is_left_out_where_its_rows_rightly_stay_blank(tmp_path):
    assert '"ignored"' not in planned(tmp_path, edited(source("decay_state_step"), "torch.zeros", "torch.empty"))


def test_no_sequence_is_empty_unless_the_file_allows_it(tmp_path):
    silent = edited(source("grouped_wgrad"), "    if first == end:\n        return\n", "")
    assert "empty-sequence" in planned(tmp_path, silent)
    assert "empty-sequence" not in planned(tmp_path, silent.replace("expert", "segment"))


def test_each_size_that_a_check_lists_has_a_case(tmp_path):
    text = planned(tmp_path, source("varlen_attention"))
    assert all(f"dim={size}" in text for size in (16, 32, 64, 128))


def test_counts_and_documented_texts_leave_their_defaults(tmp_path):
    header = 'def frob(x, y, num_sinks=0, offset=0, mode="near"):\n    """mode: \'near\' or \'far\'."""'
    text = planned(tmp_path, edited(BARE, "def frob(x, y):", header))
    assert "num_sinks=2" in text and 'mode="far"' in text and '"offset-' not in text


def test_nan_must_reach_the_places_that_the_reference_gives_it(tmp_path):
    text = edited(BARE, "x + 2 * y", "tl.where(x != x, x, tl.maximum(x, 0.0)) + y")
    text += "\n\ndef frob_reference(x, y):\n    return torch.maximum(x, torch.zeros_like(x)) + y\n"
    assert gen(write(tmp_path / "op.py", text)).verdict == "passed"
    wrong = write(tmp_path / "later.py", edited(text, "x != x, x,", "x != x, 0.0,"))
    assert run(tmp_path / "test_op.py", wrong).failed_cases == ["nan"]


def test_an_addmm_with_all_of_torchs_arguments_gets_a_bias_of_two_dimensions(tmp_path):
    addmm = """
@triton.jit
def kernel(bias, a, b, c, beta, alpha, N, K, BLOCK: tl.constexpr):
    m, n, k = tl.program_id(0), tl.program_id(1), tl.arange(0, BLOCK)
    total = tl.sum(tl.load(a + m * K + k, k < K, 0.0) * tl.load(b + k * N + n, k < K, 0.0))
    tl.store(c + m * N + n, alpha * total + beta * tl.load(bias + n))


def addmm(bias, a, b, beta=1, alpha=1):
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty(M, N, device=a.device)
    kernel[(M, N)](bias, a, b, c, beta, alpha, N, K, triton.next_power_of_2(K))
    return c
"""
    documented = edited(addmm, "    (M, K), N", '    """bias: (N,)"""\n    (M, K), N')
    shapes = [testgen.inspect(write(tmp_path / "op.py", IMPORTS, text)).inputs[0] for text in (addmm, documented)]
    assert [shape.partition(")")[0].count(",") + 1 for shape in shapes] == [2, 1]
