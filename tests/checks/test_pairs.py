"""Real kinds of bug, each beside its mended twin. One generated test serves both."""

import pytest
from support import copy_of_pair, edited, gen, run

# For each operator with a reference in its file: a wrong operand, or a dropped tail.
WITH_REFERENCE = {
    "add_rms_norm_mutates_input": ("tl.load(R + at", "tl.load(X + at"),
    "bmm_batch_of_one": ("range(0, K, TILE)", "range(0, K - K % TILE, TILE)"),
    "l2_normalize_zero_row": ("tl.sum(x * x, 0)", "tl.sum(x * tl.abs(x), 0)"),
    "linear_bias_ignored": ("triton.cdiv(M, 32)", "max(M // 32, 1)"),
    "mse_loss_upstream_grad": ("triton.cdiv(n, _BLOCK)\n", "max(n // _BLOCK, 1)\n"),
    "scaled_add_cached": ("x + alpha * y,", "y + alpha * x,"),
}
CODES = {
    "add_rms_norm_mutates_input": "input-mutated",
    "band_center_overlap": "write-race",
    "column_activity_uninitialised": "uninitialised-read",
    "contrast_blend_layout": "layout-dependent",
    "gated_residual_store_mask": "out-of-bounds-write",
    "scaled_add_cached": "result-cached",
    "silu_never_launched": "never-launched",
    "soft_knee_autotune": "config-dependent",
}


@pytest.mark.parametrize(("index", "name"), list(enumerate(WITH_REFERENCE | CODES)))
@pytest.mark.slow
def test_pair(tmp_path, index, name):
    mode = ("standalone", "differential")[index % 2]
    operator = copy_of_pair(name, "good", tmp_path / "a")
    good = gen(operator, mode=mode)
    assert good.verdict in (["passed"] if name in WITH_REFERENCE else ["passed", "unverified"])
    assert all(case["launches"] for case in good.result["cases"])
    if name in WITH_REFERENCE:
        operator.write_text(edited(operator.read_text(), *WITH_REFERENCE[name]))
        broken = run(good.result["test_file"], operator)
        assert (broken.status, broken.result["values"]) == ("failed", "wrong"), broken
    if name in CODES:
        bad = gen(copy_of_pair(name, "bad", tmp_path / "b"), mode=mode)
        assert (bad.status, CODES[name] in bad.codes) == ("failed", True), bad
