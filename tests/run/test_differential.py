"""Baselines, archives and comparisons."""

import pathlib

import pytest
import torch
from support import BARE, WRONG, differential_test, edited, gen, run, with_block, write

from testgen.model.findings import FindingError
from testgen.runtime.formats import archive

CASES = "{'small': (r(5), r(5)), 'ragged': (r(100), r(100))}"
TEST = differential_test(CASES)
FASTER = with_block(BARE, 128).replace("x + 2 * y", "y + x + y")


def test_a_baseline_and_then_comparisons(tmp_path):
    test, old = write(tmp_path / "t.py", TEST), write(tmp_path / "old.py", BARE)
    assert run(test, old).verdict == "unverified"
    baseline = tmp_path / "old_result.pt"
    saved = torch.load(baseline, weights_only=True)
    assert saved["compute"] is True
    assert [case["id"] for case in saved["cases"]] == ["small", "ragged"]
    assert all(torch.equal(case["result"], case["inputs"][0] + 2 * case["inputs"][1]) for case in saved["cases"])
    assert run(test, write(tmp_path / "new.py", FASTER), "--ref-result", baseline).verdict == "passed"
    assert run(test, old, "--ref-result", baseline).verdict == "unverified"  # never its own oracle
    data = baseline.read_bytes()
    assert run(test, write(old, WRONG), "--ref-result", baseline).verdict == "failed mismatch"
    assert baseline.read_bytes() == data


def test_in_place_operators_are_compared_by_what_they_leave(tmp_path):
    def in_place(source):
        source = edited(source, "x, y = x.contiguous(), y.contiguous()", "assert x.stride() == y.stride() == (1,)")
        return edited(source, "torch.empty_like(x)", "x").replace("    return out\n", "")

    test, old = write(tmp_path / "t.py", TEST), write(tmp_path / "old.py", in_place(BARE))
    assert run(test, write(tmp_path / "new.py", in_place(WRONG)), "--ref", old).verdict == "failed mismatch"
    case = torch.load(tmp_path / "old_result.pt", weights_only=True)["cases"][0]
    assert torch.equal(case["result"][0], case["inputs"][0] + 2 * case["inputs"][1])


def test_nested_results(tmp_path):
    def nested(source):
        return edited(source, "return out", "return {(0, 1): [out, None], 0.5: (out.max(0), n, out.shape)}")

    test, old = write(tmp_path / "t.py", TEST), write(tmp_path / "old.py", nested(BARE))
    assert run(test, write(tmp_path / "new.py", nested(FASTER)), "--ref", old).verdict == "passed"


def test_a_broken_reference_is_not_the_operators_fault(tmp_path):
    old = write(tmp_path / "old.py", edited(BARE, "2 * y, mask=i < n", "2 * y"))
    outcome = run(write(tmp_path / "t.py", TEST), write(tmp_path / "new.py", BARE), "--ref", old)
    assert outcome.verdict == "refused bad-reference"


def test_a_wrong_operator_gives_a_test_and_no_baseline(tmp_path):
    assert gen(write(tmp_path / "op.py", WRONG), mode="differential").verdict == "failed mismatch"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["differential_test_op.py", "op.py"]


def foreign(ids="ab", compute=True, scale=1.0):
    x = torch.arange(5.0)
    return {"compute": compute, "cases": [{"id": name, "inputs": [x, scale], "result": 3 * x} for name in ids]}


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (foreign(), None),
        (foreign(ids="ba"), "the case 'b' where the test has 'a'"),
        (foreign(compute=False), "`compute` flag"),
        (foreign(scale=2.0), "other inputs"),
    ],
    ids=["agrees", "order", "compute", "inputs"],
)
def test_another_runners_archive(tmp_path, document, words):
    torch.save(document, tmp_path / "theirs.pt")
    test = write(tmp_path / "t.py", differential_test("dict.fromkeys('ab', (torch.arange(5.0), 1.0))", api="scaled"))
    operator = write(tmp_path / "op.py", BARE, "def scaled(x, by):\n    return frob(x, x) * by\n")
    outcome = run(test, operator, "--ref-result", tmp_path / "theirs.pt")
    assert outcome.verdict == ("refused bad-archive" if words else "passed")
    assert all(words in finding["message"] for finding in outcome.findings)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"results": [torch.ones(1)]}, 'old shape {"results"'),
        (foreign() | {"note": pathlib.PurePosixPath("a")}, "weights_only"),
        (b"not an archive", "damaged"),
        (b"", "damaged"),
        (torch.ones(1), "isn't"),
        ({"cases": [{"id": "a"}]}, "isn't"),
        (foreign() | {"testgen_format": 99}, "format 99"),
    ],
    ids=["old", "objects", "text", "empty", "tensor", "no-result", "newer"],
)
def test_archives_that_are_refused(tmp_path, document, words):
    path = tmp_path / "a.pt"
    path.write_bytes(document) if isinstance(document, bytes) else torch.save(document, path)
    with pytest.raises(FindingError, match=words) as refusal:
        archive.load(str(path))
    assert refusal.value.finding.code == "bad-archive"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"id": name', '"id": "same"', "refused bad-test"),
        ("api(*inputs)", "inputs[0] + 1", "refused nothing-compared"),
        ("api(*inputs)", "print(api(*inputs))", "refused nothing-compared"),
    ],
)
def test_tests_that_prove_nothing(tmp_path, old, new, expected):
    assert run(write(tmp_path / "t.py", edited(TEST, old, new)), write(tmp_path / "op.py", BARE)).verdict == expected
    assert not list(tmp_path.glob("*.pt"))
