"""Values at the sizes that an operator must reach, and beside its wrapper's thresholds."""

import pytest
from sizes.kernels import one_block
from support import IMPORTS, edited, gen, run, write

CAPPED = (
    IMPORTS
    + """
@triton.jit
def kernel(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, j = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    tl.store(out_ptr + row, tl.sum(tl.abs(tl.load(x_ptr + row * cols + j, mask=j < cols, other=0.0))))

def frob(x):
    assert x.dim() == 2 and x.dtype == torch.float32
    rows, cols = x.shape
    out = torch.empty(rows, device=x.device)
    kernel[(rows,)](x.contiguous(), out, cols, BLOCK=min(triton.next_power_of_2(cols), 262144))
    return out

def frob_reference(x):
    return x.abs().sum(1)
"""
)
SHAPE = "args: {x: [rows, cols]}\n"

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(features))

    def forward(self, x):
        return x * self.weight

batch_size = 1024
features = 40000

def get_inputs():
    return [torch.rand(batch_size, features)]

def get_init_inputs():
    return [features]
"""
CANDIDATE = (
    IMPORTS
    + """
@triton.jit
def kernel(x_ptr, w_ptr, out_ptr, rows, cols):
    i = tl.program_id(0).to(tl.int64) * 64 + tl.arange(0, 64)[:, None]
    j = tl.program_id(1) * 256 + tl.arange(0, 256)[None, :]
    keep = (i < rows) & (j < cols)
    w = tl.load(w_ptr + j, mask=j < cols, other=0.0)
    tl.store(out_ptr + i * cols + j, tl.load(x_ptr + i * cols + j, mask=keep, other=0.0) * w, mask=keep)

class ModelNew(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(features))

    def forward(self, x):
        out = torch.empty_like(x := x.contiguous())
        rows, cols = x.shape
        kernel[(triton.cdiv(rows, 64), triton.cdiv(cols, 256))](x, self.weight, out, rows, cols)
        return out
"""
)
TABLE = """
class NAME(torch.nn.Module):
    def __init__(self, most):
        super().__init__()
        self.table = torch.nn.Parameter(torch.randn(most))

    def forward(self, x):
"""
TABLE_PROBLEM = f"""import torch
{TABLE.replace("NAME", "Model")}        return x + self.table[: len(x)]

most = 400000
length = 200000

def get_inputs():
    return [torch.rand(length)]

def get_init_inputs():
    return [most]
"""
TABLE_CANDIDATE = f"""{IMPORTS}
@triton.jit
def kernel(x_ptr, table_ptr, out_ptr, n):
    i = tl.program_id(0).to(tl.int64) * 64 + tl.arange(0, 64)
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < n) + tl.load(table_ptr + i, mask=i < n), mask=i < n)
{TABLE.replace("NAME", "ModelNew")}        out = torch.empty_like(x := x.contiguous())
        kernel[(triton.cdiv(len(x), 64),)](x, self.table, out, len(x))
        return out
"""


def with_spec(tmp_path, source, spec, *flags, **options):
    write(tmp_path / "op.testgen.yaml", spec)
    return gen(write(tmp_path / "op.py", source), *flags, **options)


def test_a_row_beyond_a_capped_block_is_a_limit_until_it_is_asked_for(tmp_path):
    outcome = with_spec(tmp_path, CAPPED, SHAPE)
    assert (outcome.status, outcome.result["values"]) == ("passed", "matched")
    (notice,) = [each for each in outcome.result["notices"] if each["code"] == "mismatch"]
    assert notice["severity"] == "limit" and "cols=294913" in notice["message"]
    outcome = with_spec(tmp_path, CAPPED, SHAPE + "production: {rows: 4096, cols: 300000}")
    assert (outcome.verdict, outcome.result["values"]) == ("failed mismatch", "wrong")
    assert run(tmp_path / "test_op.py", tmp_path / "op.py").verdict == "failed mismatch"


def test_without_a_reference_it_leaves_its_output_unwritten(tmp_path):
    source = one_block("min(triton.next_power_of_2(cols), 262144)").partition("def frob_reference")[0]
    assert with_spec(tmp_path, source, SHAPE + "production: {cols: 300000}").verdict == "failed output-unwritten"


def test_the_result_says_which_sizes_had_their_values_checked(tmp_path):
    outcome = with_spec(tmp_path, one_block(), SHAPE + "production: {rows: 2500000, cols: 768}")
    assert outcome.status == "passed"
    said = "\n".join(outcome.result["coverage"])
    assert "addresses are checked at rows=2500000, cols=768, which the spec gives" in said
    assert "values are checked at the real sizes cols=768" in said
    assert "no values are checked at the real rows=2500000" in outcome.result["gaps"]


def test_a_size_that_is_asked_for_and_refused_is_wrong(tmp_path):
    source = edited(one_block(), "    out = torch", "    assert cols <= 4096\n    out = torch")
    assert with_spec(tmp_path, source, SHAPE + "production: {cols: 8192}").verdict == "failed operator-error"


@pytest.mark.parametrize("line", ["{depth: 5}", "{rows: 0}", "{rows: many}", "[]x", "7", "{}", f"{{rows: {2**41}}}"])
def test_bad_production_sizes_are_refused(line, tmp_path):
    assert with_spec(tmp_path, one_block(), f"{SHAPE}production: {line}", "--no-validate").verdict == "refused bad-spec"


def test_get_inputs_gives_a_functions_real_sizes(tmp_path):
    source = one_block(axis=1) + "\ndef get_inputs():\n    return [torch.randn(70000, 32)]\n"
    assert gen(write(tmp_path / "op.py", source), "--api", "frob").verdict == "failed grid-limit"


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("problem") / "problem.py", PROBLEM)
    assert gen(path, "--init-inputs", mode="differential").status == "unverified"
    return path


def judged(problem, tmp_path, source):
    test = problem.with_name("differential_test_problem.py")
    return run(test, write(tmp_path / "candidate.py", source), "--ref", problem)


def test_a_right_candidate_is_checked_at_each_real_size(problem, tmp_path):
    outcome = judged(problem, tmp_path, CANDIDATE)
    assert outcome.status == "passed", outcome
    assert any("features=40000" in line and line.startswith("values are") for line in outcome.result["coverage"])


def test_the_batch_spans_several_tiles(problem, tmp_path):
    outcome = judged(problem, tmp_path, edited(CANDIDATE, ".to(tl.int64) * 64", ".to(tl.int64)"))
    assert outcome.failed_cases == ["long-batch_size"]


def test_a_path_above_a_threshold_of_the_constructors_size_is_taken(problem, tmp_path):
    source = edited(CANDIDATE, "x, self.weight, out", "x, self.weight if cols < 30000 else self.weight.abs(), out")
    outcome = judged(problem, tmp_path, source)
    assert outcome.verdict == "failed mismatch" and not outcome.failed_cases


def test_a_table_that_was_shrunk_is_no_bound_on_the_operator(tmp_path):
    problem = write(tmp_path / "problem.py", TABLE_PROBLEM)
    gen(problem, "--init-inputs", mode="differential")
    outcome = judged(problem, tmp_path, TABLE_CANDIDATE)
    assert outcome.status == "passed" and not [each for each in outcome.result["notices"] if "bounds" in each["code"]]
    assert any("length=200000" in line and line.startswith("values are") for line in outcome.result["coverage"])


def test_a_specs_dims_hold_for_a_problem(tmp_path):
    outcome = with_spec(tmp_path, PROBLEM, "dims: {batch_size: 70, features: 96}", "--init-inputs", mode="differential")
    assert outcome.status == "unverified"
    text = (tmp_path / "differential_test_op.py").read_text()
    assert "\nfeatures = 96" in text and text.count("batch_size=70") == text.count("    Case(")
    refused = with_spec(tmp_path, PROBLEM, "dims: {rows: 70}", "--init-inputs", "--force", mode="differential")
    assert refused.verdict == "refused bad-spec"
