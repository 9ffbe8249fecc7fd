"""Records, and verdicts worked out again from them."""

import base64
import copy
import hashlib
import json

import pytest
from support import BARE, CORRECT, WRONG, differential_test, edited, gen, run, warm, write


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    made = {}
    for name, source in ("good", CORRECT), ("bad", WRONG):
        folder = tmp_path_factory.mktemp(name)
        gen(write(folder / "op.py", source), "--report", folder / "r.json")
        made[name] = json.loads((folder / "r.json").read_text())
    return made


def replayed(folder, record):
    return warm("replay", write(folder / "r.json", json.dumps(record)))


def test_what_a_record_holds(records):
    record = records["bad"]
    assert (record["status"], record["complete"], record["backend"]["emulated"]) == ("failed", True, True)
    assert record["operator"]["sha256"] == hashlib.sha256(WRONG.encode()).hexdigest() and record["test"]["sha256"]
    assert float.fromhex(record["tolerances"]["npu-contract.float16.atol"]) == 9e-2
    assert len({case["seed"] for case in record["cases"]}) == len(record["cases"]) == len(record["comparisons"])


@pytest.mark.parametrize(
    ("name", "claim", "verdict"), [("bad", "passed", "failed mismatch"), ("good", "failed", "passed")]
)
def test_nothing_but_the_raw_data_counts(tmp_path, records, name, claim, verdict):
    record = copy.deepcopy(records[name]) | {"status": claim, "reason": ""}
    for part in *record["cases"], *record["comparisons"]:
        part.update(
            {key: value for key, value in {"status": claim, "message": "", "error_ratio": 0.0}.items() if key in part}
        )
    record["tolerances"] = dict.fromkeys(record["tolerances"], (1e9).hex())
    assert replayed(tmp_path, record).verdict == verdict


def test_other_data_gives_another_verdict(tmp_path, records):
    record = copy.deepcopy(records["good"])
    actual = record["comparisons"][0]["actual"]
    zeros = bytes(size := record["tensors"][actual["tensor"]]["size"])
    actual["tensor"] = hashlib.sha256(zeros).hexdigest()
    record["tensors"][actual["tensor"]] = {"size": size, "base64": base64.b64encode(zeros).decode(), "offset": None}
    assert replayed(tmp_path, record).verdict == "failed mismatch"


DAMAGE = {
    "unknown field `extra`": lambda r: r.update(extra=1),
    "unknown field `cases[0].note`": lambda r: r["cases"][0].update(note=1),
    "missing field `comparisons`": lambda r: r.pop("comparisons"),
    "none newer than 2": lambda r: r.update(schema_version=3, from_the_future=1),
    "`complete` can't be 'yes'": lambda r: r.update(complete="yes"),
    "of its 1 comparisons": lambda r: r["comparisons"].pop(),
    "truncated: it has": lambda r: r["cases"].pop(),
    "must be a finite number": lambda r: r["tolerances"].update({"calibrated.tail": "nan"}),
    "truncated or damaged": lambda r: next(iter(r["tensors"].values())).update(base64="AAAA"),
    "a tensor is missing": lambda r: r["tensors"].clear(),
    "no value that a report can hold": lambda r: r["comparisons"][0]["actual"].update(extra=1),
    "is damaged: shape": lambda r: r["comparisons"][0]["actual"].update(shape=[7, 7, 7]),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_record_is_refused(tmp_path, records, words):
    DAMAGE[words](record := copy.deepcopy(records["good"]))
    outcome = replayed(tmp_path, record)
    assert outcome.verdict == "refused bad-report" and words in outcome.findings[0]["message"], outcome


@pytest.mark.parametrize("keep", [0, 0.5, 0.999])
def test_a_file_that_is_cut_short(tmp_path, records, keep):
    text = json.dumps(records["good"])
    outcome = warm("replay", write(tmp_path / "r.json", text[: int(keep * len(text))]))
    assert outcome.verdict == "refused bad-report" and "truncated" in outcome.findings[0]["message"]


@pytest.mark.parametrize("change", [{"complete": False}, {"required_device": "cuda"}])
def test_right_values_are_not_enough(tmp_path, records, change):
    assert replayed(tmp_path, records["good"] | change).status == "not_run"


ODD = "return {'z': torch.complex(out, y), (1, 2): [out.sum(), out.sum().item(), n, None], 'h': out.bfloat16()}"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("", "", "passed"),
        ("x + 2 * y", "x + 2.001 * y", "failed mismatch"),
        ("y_ptr + i, mask=i < n", "y_ptr + i", "failed out-of-bounds-read"),
        ("    return {", "    if n > 5: __import__('os')._exit(0)\n    return {", "failed crash"),
    ],
    ids=["passed", "values", "memory", "early-exit"],
)
def test_a_replay_agrees_with_its_run(tmp_path, old, new, verdict):
    source, report = edited(BARE, "return out", ODD), tmp_path / "r.json"
    test = write(tmp_path / "t.py", differential_test("{'a': (r(5), r(5)), 'b': (r(100), r(100))}"))
    baseline, operator = write(tmp_path / "old.py", source), write(tmp_path / "op.py", edited(source, old, new))
    first = run(test, operator, "--ref", baseline, "--report", report)
    operator.unlink()
    again = warm("replay", report)
    assert first.verdict == again.verdict == verdict
    assert [f["message"] for f in first.findings] == [f["message"] for f in again.findings]
    assert json.loads(report.read_text())["complete"] is (verdict != "failed crash")


def test_large_tensors_lie_beside_the_record(tmp_path):
    test = write(tmp_path / "t.py", differential_test("{'a': (r(300_000),)}", api="twice", kind="torch-function"))
    old = write(tmp_path / "old.py", "import torch\ndef twice(x):\n    return torch.add(x, x)\n")
    new = write(tmp_path / "new.py", "import torch\ndef twice(x):\n    return torch.mul(x, 2)\n")
    assert run(test, new, "--ref", old, "--report", report := tmp_path / "r.json").verdict == "passed"
    assert report.stat().st_size < 20_000 and warm("replay", report).verdict == "passed"
    beside = tmp_path / "r.json.tensors"
    beside.write_bytes(beside.read_bytes()[:-1])
    assert warm("replay", report).verdict == "refused bad-report"


@pytest.mark.parametrize("flag", ["--report", "--html"])
def test_neither_report_nor_page_replaces_a_source(tmp_path, flag):
    operator = write(tmp_path / "op.py", CORRECT)
    (link := tmp_path / "link").symlink_to(operator)
    assert gen(operator, flag, operator).verdict == gen(operator, flag, link).verdict == "refused cannot-write"
    assert operator.read_text() == CORRECT
