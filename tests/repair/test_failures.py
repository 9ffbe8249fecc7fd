"""The table of failure messages."""

import pytest
from support import BARE, differential_test, edited, run, write

from testgen.model.failures import RULES, rule_for
from testgen.model.run import Phase, RunOptions
from testgen.runner.endings import timed_out


@pytest.mark.parametrize(("rule", "sample"), [(rule, sample) for rule in RULES for sample in rule.samples])
def test_each_sample_gets_its_own_rule(rule, sample):
    assert rule_for(sample) is rule


def test_a_test_that_runs_out_of_time_outside_the_operator_is_diagnosed_as_slow():
    assert timed_out(Phase.TEST, None, RunOptions(), "", advancing=False).diagnosis == "slow-test"


@pytest.mark.parametrize(
    ("statement", "verdict", "diagnosis"),
    [
        ("raise RuntimeError('the flux capacitor is cold')", "failed operator-error", "unknown"),
        (
            "raise RuntimeError('x' * 900 + '\\nerror: ub overflow, requires 9')",
            "failed kernel-error",
            "tile-too-large",
        ),
        ("raise RuntimeError('NPU function error: error code is 107001')", "not_run device-absent", "missing-device"),
        ("raise RuntimeError('EZ1001: not implemented for DT_DOUBLE')", "failed operator-error", "dtype-unsupported"),
        (
            "print('libhccl.so: cannot open shared object file'); os._exit(1)",
            "not_run missing-module",
            "missing-library",
        ),
        ("print('error code:507015'); os.abort()", "failed kernel-error", "core-fault"),
        ("x & y", "failed operator-error", "unknown"),
        ("os.abort()", "failed crash", "unknown"),
        ("if n > 1: raise RuntimeError('too long')", "refused input-rejected", None),
        ("assert n % 16 == 0, 'M must be divisible by 16, but got 100'", "refused input-rejected", None),
        ("assert x.min() > 0", "refused input-rejected", None),
    ],
)
def test_exceptions_and_raw_output_are_diagnosed(tmp_path, statement, verdict, diagnosis):
    source = "import os\n" + edited(BARE, "    blend_kernel[", f"    {statement}\n    blend_kernel[")
    outcome = run(
        write(tmp_path / "t.py", differential_test("{'a': (r(100), r(100))}")), write(tmp_path / "op.py", source)
    )
    assert (outcome.verdict, outcome.findings[0]["diagnosis"]) == (verdict, diagnosis)
    assert diagnosis != "tile-too-large" or "ub overflow" in outcome.findings[0]["message"]
