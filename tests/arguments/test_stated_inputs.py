"""A spec's builder, and how partial and full specs meet inference."""

import shutil
from pathlib import Path

import pytest
from support import IMPORTS, edited, gen, warm, write

FILES = Path(__file__).parent / "files"
HALVES = """
@triton.jit
def halves_kernel(x_ptr, out_ptr, H, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < H) * tl.load(x_ptr + H + i, mask=i < H), mask=i < H)

def frob(x):
    out = x.new_empty(x.shape[0] // 2)
    halves_kernel[(triton.cdiv(len(out), 64),)](x.contiguous(), out, len(out), BLOCK=64)
    return out
"""


@pytest.fixture
def sparse(tmp_path):
    folder = Path(shutil.copytree(FILES, tmp_path / "ops"))
    write(folder / "sparse_rows.testgen.yaml", "dtypes: [fp32]\ninputs: build.py:sparse_matrix\nargs: {x: [N]}\n")
    return folder / "sparse_rows.py"


def inputs(operator, spec):
    return warm("inspect", operator, "--spec", write(operator.with_name("spec.yaml"), spec)).result["inputs"]


def test_a_builders_cases_find_a_fault_and_are_shrunk(sparse):
    write(sparse, edited(sparse.read_text(), "total += entry", "total = entry"))
    outcome = gen(sparse)
    assert outcome.verdict == "failed mismatch"
    passed = {case["id"] for case in outcome.result["cases"]} - set(outcome.failed_cases)
    assert "size-1" in passed and any(name.startswith("minimal") for name in outcome.failed_cases)


def test_a_builder_is_copied_and_counts_in_staleness(sparse):
    assert gen(sparse, "--no-validate").status == gen(sparse, "--check").status == "ok"
    assert "DENSITY = 0.4" in sparse.with_name("test_sparse_rows.py").read_text()
    builder = sparse.with_name("build.py")
    write(builder, edited(builder.read_text(), "0.4", "0.5"))
    assert gen(sparse, "--check").status == "stale"


@pytest.mark.parametrize(
    ("builder", "cause"),
    [
        ("def other(M): ...", "has no function sparse_matrix"),
        ("def sparse_matrix(M):\n    return unknown(M)", "doesn't show what it returns"),
        ("def sparse_matrix(M):\n    return {'strats': M}", "no argument 'strats'"),
        (
            "from sparse_rows import sparse_rows\ndef sparse_matrix(M):\n    return sparse_rows(M)",
            "reaches the operator",
        ),
    ],
)
def test_a_bad_builder_is_refused(sparse, builder, cause):
    write(sparse.with_name("build.py"), builder)
    outcome = gen(sparse, "--no-validate")
    assert outcome.verdict == "refused bad-spec" and cause in outcome.findings[0]["message"]


def test_a_stated_shape_binds_the_documented_ones(tmp_path):
    source = '''
    def frob(q, k, cos):
        """q: (batch, time, dim). k: (batch, time, dim). cos: (time, dim // 2)."""
        return torch.ops.vendor.frob(q, k, cos)
    '''
    lines = inputs(write(tmp_path / "frob.py", "import torch\n", source), "args: {q: [B, T, K]}")
    assert [line.partition(")")[0] for line in lines[:3]] == ["q: (B, T, K", "k: (B, T, K", "cos: (T, K // 2"]


def test_an_option_never_narrows_a_stated_size(tmp_path):
    source = """
    def frob(q, packed=False):
        if packed:
            assert q.shape[0] == 1
        return q * 2
    """
    assert len(inputs(write(tmp_path / "frob.py", "import torch\n", source), "args: {q: [B, T]}")) == 1


def test_an_inferred_condition_gives_way_to_a_full_spec(tmp_path):
    # The unknown operand hides that each word becomes eight.
    source = """
    def frob(a, words):
        return a @ (words[:, None, :] >> torch.ops.vendor.shifts()).reshape(-1, words.shape[1])
    """
    operator = write(tmp_path / "frob.py", "import torch\n", source)
    lines = inputs(operator, "args: {a: [M, K], words: {shape: [K // 8, N], values: packed_bits}}")
    assert lines[2:] == ["where K % 8 == 0"]


def test_only_a_run_imposes_a_guess_on_a_full_spec(tmp_path):
    reference = "\ndef frob_reference(x):\n    a, b = x.chunk(2)\n    return a * b\n"
    operator = write(tmp_path / "frob.py", IMPORTS, HALVES, reference)
    assert inputs(operator, "{dtypes: [fp32], args: {x: [N]}}") == ["x: (N) float32"]
    outcome = gen(operator, "--spec", tmp_path / "spec.yaml")
    assert outcome.verdict == "passed" and "N % 2 == 0" in str(outcome.result["repairs"])
