"""Generated tests at work: the bugs that need a particular case, and the doubts that must not become blame."""

from pathlib import Path

import pytest
from support import BARE, IMPORTS, copy_of_pair, edited, gen, write

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("pair", "case"),
    [
        ("argmax_ties", "tied"),
        ("attention_causal_off_by_one", "ragged"),
        ("bmm_batch_of_one", "B-is-1"),
        ("cross_entropy_ignore_index", "ignored"),
        ("cumsum_long_row", "several-tiles"),
        ("gelu_tanh_for_erf", "one-tile"),
        ("l2_normalize_zero_row", "zero-row"),
        ("layer_norm_padded_variance", "offset"),
        ("linear_bias_ignored", "with-bias"),
        ("mean_fp16_accumulator", "half-sum"),
        ("mse_loss_upstream_grad", "gradients"),
        ("softmax_overflow", "large"),
    ],
)
@pytest.mark.slow
def test_each_bug_shows_in_the_case_meant_for_it(tmp_path, pair, case):
    assert gen(copy_of_pair(pair, "good", tmp_path / "a")).verdict == "passed"
    bad = gen(copy_of_pair(pair, "bad", tmp_path / "b"))
    assert bad.status == "failed" and case in bad.failed_cases, bad


@pytest.mark.parametrize(
    ("pair", "old", "new", "case"),
    [
        ("argmax_ties", ".to(tl.float32)", ".to(tl.float16)", "far-below"),
        ("attention_causal_off_by_one", "tl.max(score, 1)", "0 * tl.max(score, 1)", "lone-large"),
        ("linear_bias_ignored", "pre < 0,", "pre < 0.003,", "all-small"),
    ],
)
def test_a_subtle_mutant_shows_in_the_case_meant_for_it(tmp_path, pair, old, new, case):
    operator = copy_of_pair(pair, "good", tmp_path)
    outcome = gen(write(operator, edited(operator.read_text(), old, new)))
    assert outcome.status == "failed" and case in outcome.failed_cases, outcome


@pytest.mark.parametrize("mode", ["standalone", "differential"])
def test_a_known_answer_is_checked_on_its_own_account(tmp_path, mode):
    operator = write(tmp_path / "op.py", (EXAMPLES / "fused/matmul_bias_relu.py").read_text())
    spec = (EXAMPLES / "spec/matmul_bias_relu.testgen.yaml").read_text()
    write(tmp_path / "op.testgen.yaml", spec)
    assert gen(operator, mode=mode).verdict == "passed"
    write(tmp_path / "op.testgen.yaml", edited(spec, "36.5", "36.75"), "reference: none\n")
    wrong = gen(operator, mode=mode)
    assert [(finding["code"], finding["case_id"]) for finding in wrong.findings] == [("mismatch", "known-answer")]


PAGED = """
@triton.jit
def last_kernel(cache, pages, used, out, P, PAGE, D, BLOCK: tl.constexpr):
    b, d = tl.program_id(0), tl.arange(0, BLOCK)
    last = tl.load(used + b) % (P * PAGE + 1) - 1
    page = tl.load(pages + b * P + last // PAGE)
    row = tl.load(cache + (page * PAGE + last % PAGE) * D + d, mask=d < D)
    tl.store(out + b * D + d, row, mask=d < D)

def frob(cache, pages, used):
    _, PAGE, D = cache.shape
    B, P = pages.shape
    out = cache.new_empty((B, D))
    args = cache.contiguous(), pages.contiguous(), used.contiguous()
    last_kernel[(B,)](*args, out, P, PAGE, D, BLOCK=triton.next_power_of_2(D))
    return out
"""


def test_a_refusal_asks_its_question_and_a_spec_answers_it(tmp_path):
    operator = write(tmp_path / "op.py", IMPORTS, PAGED)
    refused = gen(operator)
    assert refused.verdict == "refused unknown-inputs" and "pages" in refused.findings[0]["message"]
    assert "cache: [" in refused.result["spec"] and not (tmp_path / "test_op.py").exists()
    spec = """
    args:
      cache: [N, PAGE, D]
      pages: {shape: [B, P], values: index, limit: N}
      used: {shape: [B], values: lengths, limit: P * PAGE}
    """
    write(tmp_path / "op.testgen.yaml", spec)
    assert gen(operator).verdict == "unverified"
    write(operator, IMPORTS, edited(PAGED, "+ 1) - 1", "+ 1)"))
    assert "out-of-bounds-read" in gen(operator).codes


def test_a_failure_that_a_guess_explains_is_not_blamed(tmp_path):
    source = edited(BARE, "tl.load(y_ptr + i,", "tl.load(y_ptr + i * i,")
    outcome = gen(write(tmp_path / "op.py", edited(source, "x.shape == y.shape and ", "")))
    assert outcome.verdict == "refused unknown-inputs" and "what y should be" in outcome.findings[0]["message"]


def test_values_are_kept_inside_the_references_domain(tmp_path):
    source = edited(BARE, "x + 2 * y", "tl.sqrt(x + 2 * y)") + "def frob_ref(x, y):\n    return (x + 2 * y).sqrt()\n"
    outcome = gen(write(tmp_path / "op.py", source))
    assert outcome.verdict == "passed" and "positive" in outcome.result["repairs"][0]


def test_a_test_that_a_constant_would_pass_is_refused(tmp_path):
    source = edited(BARE, "x + 2 * y", "tl.where(x + y > 1e9, x, 0.0)")
    source += "def frob_ref(x, y):\n    return torch.where(x + y > 1e9, x, 0.0)\n"
    assert gen(write(tmp_path / "op.py", source)).verdict == "refused nothing-compared"


SQUARE = """
@triton.jit
def scale_kernel(a, b, out, n, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, factor * tl.load(a + i, mask=i < n) * tl.load(b + i, mask=i < n), mask=i < n)

def times(a, b, factor):
    out = torch.empty(a.shape, device=a.device)
    scale_kernel[(triton.cdiv(a.numel(), 64),)](a, b, out, a.numel(), factor, BLOCK=64)
    return out

class Frob(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.dtype == torch.float32
        ctx.save_for_backward(x := x.contiguous())
        return times(x, x, 1.0)

    @staticmethod
    def backward(ctx, upstream):
        return times(ctx.saved_tensors[0], upstream.contiguous(), 2.0)
"""


def test_a_backward_pass_that_needs_a_contiguous_gradient_is_caught_without_a_reference(tmp_path):
    assert gen(write(tmp_path / "op.py", IMPORTS, SQUARE)).verdict == "unverified"
    outcome = gen(write(tmp_path / "op.py", IMPORTS, edited(SQUARE, "upstream.contiguous()", "upstream")))
    assert outcome.verdict == "failed layout-dependent" and "upstream gradient" in outcome.findings[0]["message"]


def test_a_hint_in_a_name_is_dropped_unless_it_agrees(tmp_path):
    source = BARE.replace("frob(", "weighted_add_special(")
    outcome = gen(write(tmp_path / "op.py", source))
    assert outcome.verdict == "unverified" and outcome.result["oracle"]["kind"] == "none"


def test_a_hint_that_is_not_given_a_tensor_blames_nothing(tmp_path):
    source = edited(BARE, "x + 2 * y", "tl.where(tl.abs(x) > 20, y, tl.maximum(x, 0))").replace(
        "frob(", "guarded_relu("
    )
    outcome = gen(write(tmp_path / "op.py", source))
    assert outcome.verdict == "unverified" and any("catalogue's relu" in gap for gap in outcome.result["gaps"])


def test_a_bound_name_is_a_claim(tmp_path):
    outcome = gen(write(tmp_path / "op.py", BARE.replace("frob(", "triton_add(")))
    assert outcome.verdict == "failed mismatch" and "--ref" in outcome.findings[0]["next"]
    assert outcome.result["oracle"]["kind"] == "catalogue"


def test_of_two_loads_without_other_each_is_named(tmp_path):
    source = edited(BARE, "x + 2 * y", "x + tl.sum(x + y)")
    found = [(finding["code"], finding["where"]["line"]) for finding in gen(write(tmp_path / "op.py", source)).findings]
    assert found == [("masked-lane-used", 9), ("masked-lane-used", 10)]


def test_an_infinity_that_the_reference_means_is_no_excuse(tmp_path):
    source = edited(BARE, "x + 2 * y", "tl.where(x > 0, y, -float('inf'))")
    source += "def frob_ref(x, y):\n    return y.masked_fill(x <= 0, -torch.inf)\n"
    good = gen(write(tmp_path / "op.py", source))
    assert good.verdict == "passed" and not good.result["repairs"]
    assert gen(write(tmp_path / "op.py", edited(source, "-float('inf')", "-1e30"))).verdict == "failed mismatch"


def test_a_scalar_that_a_launch_rounds_to_float32_raises_no_alarm(tmp_path):
    source = edited(BARE, "n, BLOCK: tl.constexpr", "n, beta, BLOCK: tl.constexpr")
    source = edited(edited(source, "x + 2 * y", "(1 - beta) * (x * x + y * y)"), "n, BLOCK=64", "n, beta, BLOCK=64")
    source = edited(source, "frob(x, y)", "frob(x, y, beta=0.9999)")
    source += "def frob_ref(x, y, beta=0.9999):\n    return (1 - beta) * (x * x + y * y)\n"
    assert gen(write(tmp_path / "op.py", source)).verdict == "passed"


def test_no_variant_is_chosen_when_nothing_could_run(tmp_path):
    source = edited(BARE, "frob(x, y):", "gelu(x):\n    y = x") + "import a_module_that_is_missing\n"
    outcome = gen(write(tmp_path / "op.py", source))
    assert outcome.verdict == "not_run missing-module" and outcome.result["oracle"]["kind"] == "none"
    assert any("only a run can tell" in gap for gap in outcome.result["gaps"])
