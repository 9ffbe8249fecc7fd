"""A finding has a real place, and a key that names the fault and not its line."""

import json
import subprocess
import sys

from support import CORRECT, WRONG, edited, gen, run, warm, write

STORE = "    tl.store(out_ptr + i, x + 2 * y, mask=i < n)\n"
STRAY = edited(CORRECT, STORE, "    tl.store(out_ptr + i, x + 2 * y)\n")


def keys(outcome, code):
    return [finding["key"] for finding in outcome.findings if finding["code"] == code]


def test_a_key_survives_moved_lines_another_folder_and_another_case(tmp_path):
    operator = write(tmp_path / "a/op.py", STRAY)
    (first,) = gen(operator).findings
    assert first["where"] == {"path": str(operator), "line": 11} and first["location"] == "op.py:11"
    moved = write(tmp_path / "b/op.py", "# a comment\n\n" + edited(STRAY, "    x = tl", "    # another\n    x = tl"))
    (second,) = run(tmp_path / "a/test_op.py", moved, "--case", "rank-1").findings
    assert second["where"] == {"path": str(moved), "line": 14} and second["case_id"] != first["case_id"]
    assert second["key"] == first["key"] and len(first["key"]) == 12


def test_equal_lines_are_different_faults(tmp_path):
    twice = edited(CORRECT, STORE, 2 * "    tl.store(out_ptr + i, x + 2 * y)\n")
    assert len(set(keys(gen(write(tmp_path / "op.py", twice)), "out-of-bounds-write"))) == 2


def test_the_mismatches_of_one_output_share_a_key(tmp_path):
    operator = write(tmp_path / "op.py", WRONG)
    found = keys(gen(operator), "mismatch") + keys(run(tmp_path / "test_op.py", operator, "--case", "tied"), "mismatch")
    assert len(found) > 1 and len(set(found)) == 1


def test_a_kernel_in_another_file_is_found_there(tmp_path):
    kernel, _, rest = STRAY.partition("\n\ndef frob(")
    kernels = write(tmp_path / "kernels/blend.py", kernel)
    imports = "import torch\nimport triton\nfrom kernels.blend import blend_kernel\n"
    (finding,) = gen(write(tmp_path / "op.py", imports, "\n\ndef frob(" + rest)).findings
    assert finding["where"] == {"path": str(kernels), "line": 11}


def test_a_replayed_fault_keeps_its_place_and_its_key(tmp_path):
    (ran,) = gen(write(tmp_path / "op.py", STRAY), "--report", tmp_path / "report.json").findings
    (replayed,) = warm("replay", tmp_path / "report.json").findings
    assert (replayed["where"], replayed["key"]) == (ran["where"], ran["key"])


def test_refusals_have_keys_too(tmp_path):
    outcomes = warm("gen"), warm("inspect", write(tmp_path / "op.py", "def (")), warm("inspect", tmp_path / "none.py")
    assert len({outcome.findings[0]["key"] for outcome in outcomes} - {""}) == 3


def test_the_python_api_gives_plain_values_and_needs_no_click(tmp_path):
    program = (
        "import dataclasses, json, sys, testgen; result = testgen.generate('op.py', mode='standalone');"
        "print(json.dumps([dataclasses.asdict(result.findings[0]), 'click' in sys.modules]))"
    )
    write(tmp_path / "op.py", STRAY)
    process = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True)
    finding, has_click = json.loads(process.stdout)
    assert finding["location"] == "op.py:11" and finding["where"]["line"] == 11 and finding["key"] and not has_click
