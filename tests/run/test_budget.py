"""One budget for all of an operator's runs. What it leaves out is said, and what a verdict needs is never left out."""

from support import CORRECT, WRONG, edited, gen, write

# Its very first call uses up the budget. And only a run can show what it accepts, so the test needs a repair.
DAWDLING = """

def check(x):
    import os, time
    if not os.path.exists(mark := __file__ + ".called"):
        open(mark, "w").close()
        time.sleep(2)
    assert x.shape[-1] % 8 == 0


CHECKS = [check]
"""


def dawdling(folder, source):
    source = edited(source, "    blend_kernel[", "    eval('CHECKS')[0](x)\n    blend_kernel[")
    return gen(write(folder / "op.py", source, DAWDLING), "--budget", 2)


def test_the_run_after_a_repair_gets_no_new_budget(tmp_path):
    outcome = dawdling(tmp_path, CORRECT)
    assert outcome.verdict == "passed" and "% 8 == 0" in outcome.result["repairs"][0]
    assert "ran out before checking repeated calls" in " ".join(outcome.result["gaps"])


def test_a_fault_is_still_found_but_not_shrunk(tmp_path):
    outcome = dawdling(tmp_path, WRONG)
    assert outcome.verdict == "failed mismatch"
    assert "ran out before the smallest failing case" in " ".join(outcome.result["gaps"])
