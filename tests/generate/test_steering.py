"""Cases that are added for what the planned ones didn't make the kernels do."""

from pathlib import Path

import pytest
from support import CORRECT, IMPORTS, edited, gen, run, warm, write

FILES = Path(__file__).parent / "files"
MENDS = {
    "decay_scan": (
        "tl.store(po, s * tl.load(pa).to(tl.float32) + x, m)\n        s = x",
        "s = s * tl.load(pa).to(tl.float32) + x\n        tl.store(po, s, m)",
    ),
    "row_scale": ("dw[0]", "dw.sum(0)"),
    "two_outs": ("_mul(g_out, 2.0)", "_mul(g_out, 2.0) + _mul(g_state, 3.0)"),
    "shifted": ("IDS + b * L", "IDS + b * L + t"),
    "log_cosh": ("tl.log(tl.exp(2 * z) + 1) - z", "tl.log(tl.exp(-2 * z) + 1) + z"),
}


def source(name):
    return (FILES / f"{name}.py").read_text()


def mended(name):
    return edited(source(name), *MENDS[name])


def added(outcome):
    return [case["id"] for case in outcome.result["cases"] if case["id"].startswith("reach-")]


def missed(outcome):
    return [each["what"] for each in outcome.result["exercised"]["missed"]]


@pytest.mark.parametrize("name", MENDS)
@pytest.mark.slow
def test_a_bug_beyond_the_planned_cases_is_caught_and_its_mend_passes(tmp_path, name):
    assert gen(write(tmp_path / "bad/op.py", source(name))).verdict == "failed mismatch"
    good = gen(write(tmp_path / "good/op.py", mended(name)))
    assert good.verdict == "passed", good


def test_nothing_is_added_where_nothing_is_missed(tmp_path):
    outcome = gen(write(tmp_path / "op.py", CORRECT))
    measured = outcome.result["exercised"]
    assert not added(outcome) and measured["reached"] == measured["total"] > 6 and not measured["missed"]


@pytest.mark.slow
def test_the_added_cases_are_the_same_each_time_and_are_kept_without_a_run(tmp_path):
    operator = write(tmp_path / "op.py", mended("row_scale"))
    first = gen(operator)
    test = Path(first.result["test_file"])
    text = test.read_text()
    assert added(first) and not missed(first) and 'why="for bwd: ' in text
    for flags in [], ["--no-validate"], ["--force"]:
        assert gen(operator, *flags).exit_code == 0 and test.read_text() == text
    assert gen(operator, "--check").status == "ok"
    assert run(test, operator).result["exercised"] == first.result["exercised"]


def test_a_family_of_values_that_was_added_is_kept(tmp_path):
    operator = write(tmp_path / "op.py", mended("log_cosh"))
    test = Path(gen(operator).result["test_file"])
    operator.write_text(source("log_cosh"))
    assert "reach-times-1e4" in run(test, operator).failed_cases
    assert "reach-times-1e4" in gen(operator).failed_cases


def test_a_test_says_what_it_missed_beside_the_source(tmp_path):
    operator = write(tmp_path / "op.py", source("decay_scan"))
    page = tmp_path / "page.html"
    outcome = warm(
        "run",
        gen(operator, "--no-validate").result["test_file"],
        "--operator",
        operator,
        "--case",
        "size-1",
        "--html",
        page,
    )
    assert outcome.status == "passed" and "T: a size above 1" in missed(outcome)
    line = 1 + source("decay_scan").splitlines().index("    for _ in range(T):")
    loop = {"location": f"{operator}:{line}", "what": "k: a loop of three trips or more"}
    assert loop in outcome.result["exercised"]["missed"]
    assert "for _ in range(T):  <em>← k: a loop of two trips; k: a loop of three trips or more</em>" in page.read_text()


LONG_ROWS = """
@triton.jit
def total_kernel(x, out, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = 0.0
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        total = tl.sum(tl.load(x + row * n + i, mask=i < n, other=0.0))
    tl.store(out + row, total)

def frob(x):
    assert x.dim() == 2 and x.dtype == torch.float32
    out = x.new_empty(x.shape[0])
    total_kernel[(x.shape[0],)](x.contiguous(), out, x.shape[1], BLOCK=block_for(x.shape[1]))
    return out

def block_for(n):
    block = 1
    while block < n and block < 16384:
        block *= 2
    return block

def frob_reference(x):
    return x.sum(1)
"""


def test_a_row_outgrows_a_block_that_grows_with_it(tmp_path):
    assert gen(write(tmp_path / "bad/op.py", IMPORTS, LONG_ROWS)).verdict == "failed mismatch"
    good = gen(write(tmp_path / "good/op.py", IMPORTS, edited(LONG_ROWS, "total = tl.sum", "total += tl.sum")))
    assert good.verdict == "passed" and not missed(good)


def test_an_error_on_a_searched_size_is_a_gap_and_no_alarm(tmp_path):
    text = edited(mended("decay_scan"), "    assert a.shape", "    [0, 0, 0].pop(int(str(T)))\n    assert a.shape")
    text = edited(text, "in range(T):", "in range(0, 2 * T, 2):")  # or the planned cases would have three steps
    outcome = gen(write(tmp_path / "op.py", text))
    assert outcome.verdict == "passed" and "k: a loop of three trips or more" in missed(outcome)
    assert any("may be no valid input" in gap and "IndexError" in gap for gap in outcome.result["gaps"])


def test_gradients_are_taken_under_each_option(tmp_path):
    text = edited(mended("row_scale"), "def row_scale(x, w):", "def row_scale(x, w, twice=False):")
    text = edited(text, "    return _Fn.apply(", "    x = x + x.detach() if twice else x\n    return _Fn.apply(")
    text = edited(text, "ref(x, w):\n", "ref(x, w, twice=False):\n    x = x + x if twice else x\n")
    outcome = gen(write(tmp_path / "op.py", text))
    assert outcome.verdict == "failed mismatch" and "twice-true-gradients" in outcome.failed_cases


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("g_state):\n", "g_state):\n        del g_state\n"),
        ("g_out, g_state)", "g_out, _)"),
        ("return 2 * x, 3 * x", "return 2 * x, 3 * x.detach()"),
    ],
)
def test_an_output_that_is_meant_to_have_no_gradient_gets_none(tmp_path, old, new):
    outcome = gen(write(tmp_path / "op.py", edited(source("two_outs"), old, new)))
    assert outcome.verdict == "passed" and any("only the first output" in gap for gap in outcome.result["gaps"])
