"""Modules with weights, and problems that are too large as written."""

import random
import subprocess
import sys

import pytest
from support import IMPORTS, edited, gen, repair, run, warm, write

from testgen.model.header import sealed
from testgen.model.problem import Size
from testgen.problems.smaller_sizes import ladder
from testgen.testfile.loader import load

MODEL = """
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, width=8, out=4):
        super().__init__()
        self.linear = nn.Linear(width, out)
        self.norm = nn.BatchNorm1d(out)
        self.register_buffer("shift", torch.randn(out))

    def forward(self, x):
        return self.norm(self.linear(x)) + self.shift
"""
NEW = """
@triton.jit
def affine_kernel(x_ptr, scale_ptr, bias_ptr, out_ptr, total, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, scale = tl.load(x_ptr + i, mask=i < total).to(tl.float32), tl.load(scale_ptr + i % n)
    tl.store(out_ptr + i, x * scale + tl.load(bias_ptr + i % n), mask=i < total)

class ModelNew(torch.nn.Module):
    def __init__(self, width=8, out=4):
        super().__init__()
        self.register_buffer("shift", torch.rand(out))  # drawn first, and otherwise
        self.linear = torch.nn.Linear(width, out)
        self.norm = torch.nn.BatchNorm1d(out)

    def forward(self, x):
        assert x.dim() == 2
        y, norm = self.linear(x).contiguous(), self.norm
        scale = norm.weight.float() / (norm.running_var.float() + norm.eps).sqrt()
        bias = norm.bias - norm.running_mean * scale + self.shift
        out = torch.empty_like(y)
        affine_kernel[(triton.cdiv(y.numel(), 64),)](y, scale, bias, out, y.numel(), y.shape[1], BLOCK=64)
        return out
"""
PROBLEM = """
batch_size = 2**20
width = 2**20
out = 3 * 2**18

def get_inputs():
    return [torch.rand(batch_size, width, device="cuda")]

def get_init_inputs():
    return [width, out]
"""
BUGS = ["norm.weight.float() /", "norm.bias - ", "norm.running_mean * "]


def without(bug):
    return edited(NEW, bug, {"norm.weight.float() /": "1 /", "norm.bias - ": "-", "norm.running_mean * ": "0 * "}[bug])


@pytest.mark.parametrize("mode", ["standalone", "differential"])
def test_the_module_beside_it_is_the_reference_in_every_dtype(tmp_path, mode):
    outcome = gen(write(tmp_path / "op.py", IMPORTS, MODEL, NEW), mode=mode)
    assert (outcome.verdict, outcome.result["api_name"], outcome.result["repairs"]) == ("passed", "ModelNew", [])
    assert "float32, float16 and bfloat16" in " ".join(outcome.result["coverage"])
    assert "eval mode" in " ".join(outcome.result["assumptions"])


@pytest.mark.parametrize("bug", BUGS)
def test_a_weight_that_starts_trivial_still_matters(tmp_path, bug):
    assert gen(write(tmp_path / "op.py", IMPORTS, MODEL, without(bug))).verdict == "failed mismatch"


def test_train_mode_is_the_specs_to_ask_for(tmp_path):
    write(tmp_path / "op.testgen.yaml", "training: true\n")
    outcome = gen(write(tmp_path / "op.py", IMPORTS, MODEL, NEW, PROBLEM), "--init-inputs")
    assert outcome.verdict == "failed mismatch"  # ModelNew knows only the running statistics


def test_a_problem_of_terabytes_against_a_model_in_another_file(tmp_path):
    model = write(tmp_path / "model.py", "import torch\n", MODEL.replace("=8", "").replace("=4", ""), PROBLEM)
    flags = ["--ref", model, "--init-inputs", "--memory", "2"]
    outcome = gen(write(tmp_path / "good.py", IMPORTS, edited(NEW, "width=8, out=4", "width, out")), *flags)
    assert outcome.verdict == "passed" and {"signed", "ragged"} <= {case["id"] for case in outcome.result["cases"]}
    test = tmp_path / "test_good.py"
    assert subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", test], check=False).returncode == 0
    assert run(test, write(tmp_path / "bad.py", IMPORTS, without(BUGS[0]))).verdict == "failed mismatch"
    assert warm("inspect", model, "--init-inputs").verdict == "ok"


STATEFUL = """
import torch

class Model(torch.nn.Module):
    def __init__(self, heads):
        super().__init__()
        assert width % heads == 0
        self.memory = torch.randn(batch_size, width)
        self.out = torch.nn.Linear(40 * width, OUTPUTS)

    def forward(self, x):
        self.memory = (self.memory + x.sum(1)).tanh()
        return self.out((x * self.memory[:, None]).flatten(1))

def doubled(n):
    return 2 * n

OUTPUTS = doubled(2)
batch_size, length, width, heads = 512, 40, 6144, 12

def get_inputs():
    return [torch.rand(batch_size, length, width)]

def get_init_inputs():
    return [heads]
"""


def test_a_baseline_serves_later_candidates(tmp_path):
    """The class reads the file's constants, has one size written in, and carries state from call to call."""
    model, test = write(tmp_path / "model.py", STATEFUL), tmp_path / "t.py"
    assert gen(model, mode="differential").verdict == "refused constructor-arguments"
    assert gen(model, "--init-inputs", "-o", test, mode="differential").verdict == "unverified"
    assert "= (2, 40, " in test.read_text()
    successor = edited(STATEFUL, "class Model(", "class ModelNew(")
    assert run(test, write(tmp_path / "same.py", successor), "--ref", model).verdict == "passed"
    assert run(test, tmp_path / "same.py", "--ref", model, "--case", "negative").verdict == "passed"
    # Right on what torch.rand gives, and with the old class left beside it.
    lazy = write(tmp_path / "lazy.py", STATEFUL, edited(successor, "(x * self", "(x.abs() * self"))
    assert run(test, lazy, "--ref", model).verdict == "failed mismatch"


@pytest.mark.parametrize("seed", range(20))
def test_scaling_keeps_equality_order_and_divisibility(seed):
    rng = random.Random(seed)
    values = [rng.choice([1, 3, 5, 7, 12]) * 2 ** rng.randint(5, 14) + rng.choice([0, 0, 0, 3]) for _ in range(4)]
    sizes = [Size(f"n{i}", value, False, True) for i, value in enumerate([*values, values[0]])]
    for new in ladder(sizes):
        for a in sizes:
            assert 16 <= new[a.name] <= a.value
            assert all(new[a.name] % small == 0 for small in range(2, 17) if a.value % small == 0)
            for b in sizes:
                assert a.value > b.value or new[a.name] <= new[b.name]
                assert a.value % b.value or new[a.name] % new[b.name] == 0


def test_model_wins_over_an_unused_module_beside_it(analyse):
    spare = "class Spare(torch.nn.Module):\n    def forward(self, x):\n        return x.relu()\n"
    assert analyse(STATEFUL, spare, init_inputs=True).api_name == "Model"


def test_constant_weights_pair_up_in_any_order(tmp_path):
    own = "for name, value in ('mean', 0.0), ('var', 1.0), ('gain', 1.0), ('offset', 0.0):"
    own += "\n            setattr(self, name, torch.nn.Parameter(torch.full((out,), value)))"
    new = edited(NEW, "self.norm = torch.nn.BatchNorm1d(out)", own).replace("self.norm\n", "self\n")
    for theirs, ours in {"weight": "gain", "bias": "offset", "running_mean": "mean", "running_var": "var"}.items():
        new = new.replace(f"norm.{theirs}", f"norm.{ours}")
    operator = write(tmp_path / "op.py", IMPORTS, MODEL, new.replace("norm.eps", "1e-5"), PROBLEM)
    assert gen(operator, "--init-inputs").verdict == "passed"


def test_a_problem_is_cast_for_kernels_that_take_only_halves(tmp_path):
    new = edited(NEW, "x.dim() == 2", "x.dtype == torch.float16")
    outcome = gen(write(tmp_path / "op.py", IMPORTS, MODEL, new, PROBLEM), "--init-inputs")
    assert outcome.verdict == "passed" and "cast to float16" in " ".join(outcome.result["assumptions"])


@pytest.mark.parametrize("note", ["", "# mine\n"], ids=["as written", "edited"])
def test_repair_knows_a_problem_as_gen_does(tmp_path, note):
    operator = write(tmp_path / "op.py", IMPORTS, MODEL, NEW, PROBLEM)
    assert gen(operator, "--init-inputs").verdict == "passed"
    test = tmp_path / "test_op.py"
    test.write_text(test.read_text() + note)
    write(operator, IMPORTS, MODEL, edited(NEW, "x.dim() == 2", "x.dim() == 2 and x.shape[0] > 1"), PROBLEM)
    outcome = repair(test, operator)
    assert outcome.verdict == "passed" and "batch_size >= 2" in outcome.result["repairs"][0], outcome
    assert test.read_text().endswith(note) and run(test, operator).verdict == "passed"


def test_a_problems_minimal_case_is_repaired_like_the_others(tmp_path):
    operator = write(tmp_path / "op.py", IMPORTS, MODEL, without(BUGS[1]), PROBLEM)
    assert gen(operator, "--init-inputs").result["minimal_case"].endswith("batch_size=1")
    write(operator, IMPORTS, MODEL, edited(NEW, "x.dim() == 2", "x.dim() == 2 and x.shape[0] > 1"), PROBLEM)
    test = tmp_path / "test_op.py"
    test.write_text(sealed(edited(test.read_text(), 'Case("batch-1"', 'Case("minimal"')))
    outcome = gen(operator)
    assert outcome.verdict == "passed" and load(test.read_text()).plan.by_id["minimal"].sizes == {"batch_size": 2}
