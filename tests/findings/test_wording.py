"""No decision reads testgen's own sentences: with all of them reworded, verdicts, repairs and cases stay the same."""

from dataclasses import replace

import pytest
from support import BARE, CORRECT, IMPORTS, WRONG, edited, write

from testgen.cli.entry import results_of
from testgen.runner import Runner
from testgen.testfile.loader import load


class RewordingRunner(Runner):
    """Real workers, whose every message and note is replaced on its way back."""

    rewords = False

    def run(self, request, **options):
        outcome = super().run(request, **options)
        if not self.rewords:
            return outcome
        findings = tuple(replace(finding, message="something is amiss") for finding in outcome.findings)
        notes = {name: ("a note",) if getattr(outcome, name) else () for name in ("assumptions", "coverage", "gaps")}
        return replace(outcome, findings=findings, **notes)


def hidden(source, statement):
    check = f"\n\ndef check(x):\n    {statement}\n"
    return edited(source, "    blend_kernel[", "    eval('check')(x)\n    blend_kernel[") + check


ANY_DTYPE = edited(CORRECT, " and x.dtype == y.dtype == torch.float32", "")
PRODUCT = """

@triton.jit
def kernel(a_ptr, b_ptr, c_ptr):
    i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(c_ptr + i, tl.dot(tl.load(a_ptr + i), tl.load(b_ptr + i)))


def matmul(a, b):
    assert a.shape == (16, 16) and b.shape == (16, 16) and a.dtype == b.dtype == torch.float32
    c = torch.empty(16, 16, device=a.device)
    kernel[(1,)](a.contiguous(), b.contiguous(), c)
    return c
"""
SCENARIOS = {
    "a shrunk mismatch": (edited(WRONG, "x + 2 * x", "tl.where(i < 64, x + 2 * y, x)"), "failed", 'Case("minimal"'),
    "a size in a rejection": (hidden(CORRECT, "assert x.shape[-1] == 48, 'wants 48'"), "passed", "== 48"),
    "an unclaimed dtype": (hidden(ANY_DTYPE, "x.dtype != torch.bfloat16 or x.numpy()"), "passed", "without_dtype"),
    "a reference of another shape": (
        edited(BARE, "def frob", "def add").replace("x + 2 * y", "x + y").replace("return out", "return out[None]"),
        "unverified",
        "# oracle: none",
    ),
    "TF32 in PyTorch's style": (IMPORTS + PRODUCT, "passed", "# TF32"),
}


@pytest.fixture(scope="module")
def runner():
    with RewordingRunner() as runner:
        yield runner


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.slow
def test_rewording_changes_no_decision(tmp_path, runner, name):
    source, status, sign = SCENARIOS[name]
    seen = []
    for runner.rewords in False, True:
        operator = write(tmp_path / str(runner.rewords) / "op.py", source)
        flags = ["--style", "pytorch"] if "style" in name else ["--mode", "standalone"]
        (result,) = results_of(["gen", str(operator), *flags], runner)
        text = operator.with_name("test_op.py").read_text()
        assert result.status == status and sign in text, result.findings
        plan = load(text).plan
        repairs = [repair.essence for repair in plan.repairs]
        seen.append(([finding.key for finding in result.findings], result.oracle.kind, plan.cases, repairs))
    assert seen[0] == seen[1]
