"""With no spec and no reference of its own, a right kernel passes against the catalogue and a wrong one fails."""

from pathlib import Path

import pytest
from support import edited, gen, run, write

FILES = Path(__file__).with_name("files")
# The file, the reference that it should get, and a fault.
FAULTS = [
    ("xlogy_", "torch_xlogy_", "out = x\n", "out = torch.empty_like(x)\n"),
    ("delta_rule", "gated_delta_rule", " - tl.sum(key * state, 0)", ""),
    ("rope", "rope(", "b * c + a * s", "b * c - a * s"),
    ("paged_attention", "paged_attention(", "acc * kept + ", "acc + "),
    ("fp8", "fp8_group_quantise", "tl.max(tl.abs(values), 0)", "tl.maximum(tl.max(values, 0), 0.0)"),
    ("routing", "topk_softmax", "tl.sum(chosen, 0)", "tl.sum(left, 0)"),
    ("grouped_matmul", "grouped_matmul", "b + group * K * N + ", "b + "),
    ("conv_update", "causal_conv1d_update", "tl.where(tap < W - 2, later, newest)", "newest"),
    ("norm_backward", "layer_norm_backward", " + tl.sum(weighted, 0)", ""),
]


@pytest.mark.parametrize(("name", "reference", "right", "wrong"), FAULTS, ids=[fault[0] for fault in FAULTS])
@pytest.mark.slow
def test_right_passes_and_wrong_fails(tmp_path, name, reference, right, wrong):
    source = (FILES / f"{name}.py").read_text()
    test = tmp_path / "test_op.py"
    good = gen(write(tmp_path / "op.py", source), "-o", test)
    found = good.result["oracle"]["source"]
    assert good.verdict == "passed" and found.startswith(reference), good
    assert "hinted" not in found  # or a wrong kernel would lose its reference, and not fail
    bad = run(test, write(tmp_path / "bad" / "op.py", edited(source, right, wrong)))
    assert bad.verdict == "failed mismatch", bad


@pytest.mark.parametrize(("name", "verdict"), [("plain_rope", "passed"), ("add_", "passed"), ("round_", "unverified")])
def test_a_reference_asks_no_more_than_the_operator_offers(tmp_path, name, verdict):
    """A table no wider than its kernel's rows; "no broadcasting"; and "unlike torch.round"."""
    text = (FILES / f"{name}.py").read_text()
    assert gen(write(tmp_path / f"{name}.py", text)).verdict == verdict
