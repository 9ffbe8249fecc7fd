"""`gen` on the problem, and then `run --ref` on each candidate."""

import pytest
from judging import candidates as c
from judging.candidates import answer
from support import BARE, CORRECT, IMPORTS, gen, run, write

PRODUCT = """
import torch


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, 64, bias=False)

    def forward(self, x):
        return torch.nn.functional.leaky_relu(2 * self.linear(x), 0.1)


batch_size = 64
width = 256


def get_inputs():
    return [torch.rand(batch_size, width)]


def get_init_inputs():
    return [width]
"""
PRODUCT_ANSWER = f"""{IMPORTS}

@triton.jit
def product_kernel(x, w, y, M, K):
    m, n = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((16, 64), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        a = tl.load(x + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        total += tl.dot(a, tl.load(w + n * K + k[:, None], mask=k[:, None] < K, other=0.0))
    tl.store(y + m * 64 + n, tl.where(total > 0, 2 * total, 0.2 * total), mask=m < M)


class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, 64, bias=False)

    def forward(self, x):
        y = x.new_empty(len(x), 64)
        product_kernel[(triton.cdiv(len(x), 16),)](x.contiguous(), self.linear.weight, y, *x.shape)
        return y
"""


def posed(folder, source, *flags):
    problem = write(folder / "problem.py", source)
    return problem, gen(problem, *flags, mode="differential").result["test_file"]


@pytest.fixture(scope="module")
def softmax(tmp_path_factory):
    return posed(tmp_path_factory.mktemp("softmax"), c.PROBLEM, "--init-inputs")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        (c.TORCH_WHEN_LARGE, "failed kernel-unused"),
        (c.RIGHT, "passed"),
        (c.FALLS_BACK, "failed never-launched"),
        (c.COPIES, "failed kernel-unused"),
        (c.IGNORES, "failed kernel-unused"),
        (answer("return x.softmax(1)", kernels="import torch\n"), "passed"),
    ],
    ids=["torch when large", "right", "falls back", "copies", "ignores", "plain torch"],
)
def test_the_result_has_to_come_from_the_kernels(softmax, tmp_path, source, verdict):
    problem, test = softmax
    assert run(test, write(tmp_path / "fast.py", source), "--ref", problem).verdict == verdict


def test_steering_follows_the_candidate_and_leaves_the_archive_alone(tmp_path):
    problem, test = posed(tmp_path, "import torch\n\n\ndef frob(x, y):\n    return x + 2 * y\n", "--ref", "none")
    before = (tmp_path / "problem_result.pt").read_bytes()
    one_block = BARE.replace("(triton.cdiv(n, 64),)", "(1,)").replace("BLOCK=64", "BLOCK=16384")
    one_block = one_block.replace(" and x.dtype == y.dtype == torch.float32", "")
    outcome = run(test, write(tmp_path / "fast.py", one_block), "--ref", problem)
    assert "mismatch" in outcome.codes
    assert (outcome.failed_cases, outcome.findings[0]["case_id"]) == ([], None)
    assert (tmp_path / "problem_result.pt").read_bytes() == before


@pytest.mark.slow
def test_tf32_passes_against_a_baseline_as_it_does_against_a_reference(tmp_path):
    problem, test = posed(tmp_path, PRODUCT, "--init-inputs")
    right = write(tmp_path / "right.py", PRODUCT_ANSWER)
    assert run(test, right, "--ref", problem).verdict == "passed"
    assert run(test, right, "--ref-result", tmp_path / "problem_result.pt").verdict == "passed"
    skewed = write(tmp_path / "skewed.py", PRODUCT_ANSWER.replace("0.2 * total", "0.21 * total"))
    assert run(test, skewed, "--ref", problem).verdict == "failed mismatch"


def test_gen_lists_the_torch_compute_and_sees_a_result_thrown_away(tmp_path):
    shared = gen(write(tmp_path / "a.py", CORRECT.replace("return out", "return out.neg().neg()")))
    assert any("torch computes on the way: neg at a.py" in line for line in shared.result["coverage"])
    assert gen(write(tmp_path / "b.py", CORRECT.replace("return out", "return x + 2 * y"))).codes == {"kernel-unused"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "edits",
    [
        # On positive values, a kernel that clamps what torch computed happens to copy it.
        [
            ("x + 2 * y, mask", "tl.maximum(x, 0.0), mask"),
            ("x.contiguous(), y", "x.contiguous().exp(), y"),
            ("return x + 2 * y", "return x.exp()"),
        ],
        [("return out", "return out.isfinite()"), ("return x + 2 * y", "return (x + 2 * y).isfinite()")],
        [("return out", "return out.cpu().cuda()")],
    ],
)
def test_a_kernel_that_has_its_share_is_no_cheat(tmp_path, edits):
    source = CORRECT
    for old, new in edits:
        source = source.replace(old, new)
    assert "kernel-unused" not in gen(write(tmp_path / "op.py", source)).codes
