"""`testgen accept`: known findings become notices, and never hide a new one."""

import tomllib
from pathlib import Path

import pytest
from support import BARE, CORRECT, IMPORTS, WRONG, edited, gen, handwritten, run, warm, write

FILE = Path("testgen-accepted.toml")
CONTIGUOUS = "    x, y = x.contiguous(), y.contiguous()\n"
LOOSE = edited(CORRECT, CONTIGUOUS, "")
LOOSE_X = edited(CORRECT, CONTIGUOUS, "    y = y.contiguous()\n")
UNMASKED = "x = tl.load(x_ptr + i, mask=i < n)", "x = tl.load(x_ptr + i)"
STRAY = edited(CORRECT, *UNMASKED)
PAIR = f"""{IMPORTS}

def frob(x):
    assert x.dtype == torch.float32 and x.dim() == 1
    return x + 1.5, x * 2


def frob_reference(x):
    return x + 1, x * 2
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accept(*arguments, path="op.py", reason="it is known"):
    return warm("accept", path, "--reason", reason, *arguments)


def accepted(source, *codes, mode="standalone"):
    assert gen(write(Path("op.py"), source), mode=mode).status == "failed"
    outcome = accept(*(word for code in codes for word in ("--code", code)))
    assert outcome.verdict == "ok", outcome


def after(source, *flags):
    return run("test_op.py", write(Path("op.py"), source), *flags)


def notices(outcome):
    return [(notice["code"], notice["accepted"]) for notice in outcome.result["notices"]]


@pytest.mark.parametrize("mode", ["standalone", "differential"])
def test_an_accepted_hazard_is_a_notice_and_a_new_bug_fails(mode):
    accepted(LOOSE, mode=mode)
    outcome = gen("op.py", mode=mode)
    assert (outcome.verdict, notices(outcome)) == ("passed", [("layout-dependent", "it is known")])
    assert gen(write(Path("op.py"), edited(LOOSE, "x + 2 * y", "x + 3 * y")), mode=mode).verdict == "failed mismatch"


def test_accepting_writes_only_its_own_file_and_twice_changes_nothing():
    write(Path("op.py"), LOOSE)
    assert accept().verdict == "ok"
    first = FILE.read_text()
    assert accept(reason="another").verdict == "ok" and FILE.read_text() == first
    assert sorted(path.name for path in Path().iterdir()) == ["op.py", FILE.name]
    assert len(first.splitlines()) < 15 and gen("op.py").verdict == "passed"


def test_one_blank_line_parts_the_tables_in_whatever_order_they_come():
    for name in "c.py", "a.py", "b.py", "d.py":
        assert accept(path=write(Path(name), LOOSE)).verdict == "ok"
    opening, *tables = FILE.read_text().split("\n\n")
    assert [tomllib.loads(table)["accepted"][0]["operator"] for table in tables] == ["a.py", "b.py", "c.py", "d.py"]
    assert all(table.startswith("[[accepted]]") for table in tables) and opening.endswith("version = 1")


def test_only_cases_that_the_test_will_have_are_accepted():
    write(Path("op.py"), edited(CORRECT, "x + 2 * y", "tl.where(i < 5, x + 2 * y, x)"))
    assert accept("--code", "mismatch").verdict == "ok"
    assert notices(gen("op.py")) == [("mismatch", "it is known")]


def test_a_shrunk_fault_of_the_backward_pass_shows_again_and_is_added_once():
    source = f"""{IMPORTS}

@triton.jit
def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n), mask=i < n)


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x = x.contiguous()
        rows, n = x.shape
        out = torch.empty_like(x)
        kernel[(triton.cdiv(rows * n, 64),)](x, out, rows * n, BLOCK=64)
        return out

    @staticmethod
    def backward(ctx, grad):
        grad = grad.contiguous()
        out = torch.empty_like(grad)
        kernel[(1,)](grad, out, grad.numel(), BLOCK=64)
        return out
"""
    assert gen(write(Path("op.py"), source)).verdict == "failed output-unwritten"
    first = Path("test_op.py").read_text()
    outcome = gen("op.py")
    assert outcome.failed_cases == ["gradients", "bfloat16-gradients", "minimal"]
    assert Path("test_op.py").read_text() == first


def test_a_wrong_result_takes_its_code():
    write(Path("op.py"), edited(WRONG, CONTIGUOUS, ""))
    outcome = accept()
    assert outcome.verdict == "failed mismatch" and "--code mismatch" in outcome.findings[0]["next"]
    assert "mismatch" not in FILE.read_text() and gen("op.py").verdict == "failed mismatch"
    assert accept("--code", "mismatch").verdict == "ok"
    outcome = gen("op.py")
    assert (outcome.verdict, outcome.result["values"]) == ("passed", "wrong")


def test_it_survives_moved_lines_comments_and_formatting():
    accepted(STRAY, "out-of-bounds-read")
    moved = "# moved\n\n" + edited(STRAY, UNMASKED[1], "x = tl.load(\n        x_ptr + i,  # known\n    )")
    assert after(moved).verdict == "passed"


@pytest.mark.parametrize(
    ("source", "codes", "old", "new", "verdict"),
    [
        (LOOSE_X, [], "    y = y.contiguous()\n", "", "failed layout-dependent"),
        (
            edited(LOOSE_X, "    out =", "    x = x if x.stride(-1) == 2 else x.contiguous()\n    out ="),
            [],
            "x.stride(-1) == 2",
            "x.stride(-1) == 2 or x.stride(0) == 0",
            "failed layout-dependent",
        ),
        (STRAY, ["out-of-bounds-read"], "y_ptr + i, mask=i < n", "y_ptr + i", "failed out-of-bounds-read"),
        (edited(BARE, *UNMASKED), ["out-of-bounds-read"], CONTIGUOUS, "", "failed layout-dependent"),
        (
            edited(BARE, *UNMASKED),
            ["out-of-bounds-read"],
            "y, mask=i < n",
            "y, mask=i < n - 1",
            "failed output-unwritten",
        ),
        (edited(BARE, CONTIGUOUS, ""), [], "    return out", "    x.mul_(2)\n    return out", "failed input-mutated"),
        (PAIR, ["mismatch"], "1.5, x * 2", "1.5, x * 3", "failed mismatch"),
        (PAIR, ["mismatch"], "x + 1.5", "x + 1.6", "failed mismatch"),
    ],
    ids=["argument", "layout", "line", "later-check", "same-call", "mutation", "output", "size-of-error"],
)
@pytest.mark.slow
def test_an_accepted_finding_hides_no_new_one(source, codes, old, new, verdict):
    accepted(source, *codes)
    assert after(source).exit_code == 0
    assert after(edited(source, old, new)).verdict == verdict


def test_an_accepted_hazard_hides_no_fault_of_a_later_check():
    tuned = edited(
        BARE, "@triton.jit", "@triton.autotune([triton.Config({'W': w}) for w in (1, 2)], key=[])\n@triton.jit"
    )
    tuned = edited(edited(tuned, "BLOCK: tl.constexpr", "BLOCK: tl.constexpr, W: tl.constexpr"), CONTIGUOUS, "")
    accepted(tuned)
    assert after(edited(tuned, "x + 2 * y", "x + 2 * y * W")).verdict == "failed config-dependent"


def test_a_fault_that_spreads_to_other_cases_is_new():
    narrow = edited(CORRECT, "x_ptr + i, mask=i < n", "x_ptr + i, mask=i < tl.maximum(n, LEAST)")
    narrow = edited(narrow, "@triton.jit", "LEAST = tl.constexpr(2)\n\n\n@triton.jit")
    accepted(narrow, "out-of-bounds-read")
    assert after(edited(narrow, "constexpr(2)", "constexpr(9999)")).verdict == "failed out-of-bounds-read"


def test_what_no_longer_occurs_is_reported_and_then_removed():
    accepted(LOOSE)
    outcome = after(LOOSE_X)
    assert (outcome.verdict, notices(outcome)[1]) == ("passed", ("no-longer-occurs", None))
    assert "of y" in outcome.result["notices"][1]["message"]
    assert notices(after(CORRECT, "--case", "size-1")) == []
    assert accept().verdict == "ok" and "accepted" not in tomllib.loads(FILE.read_text())
    assert after(LOOSE).verdict == "failed layout-dependent"


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("    return out", "    return out.double()", "mismatch"),
        ("    return out", "    return out + undefined", "operator-error"),
        ("    return out", "    import os; os.abort()", "crash"),
    ],
)
def test_a_finding_that_stops_the_checking_cannot_be_accepted(old, new, code):
    gen(write(Path("op.py"), CORRECT))
    write(Path("op.py"), edited(CORRECT, old, new))
    outcome = accept("--code", code, path="test_op.py")
    assert outcome.verdict == f"failed {code}" and "can't be accepted" in outcome.findings[0]["next"]
    assert not FILE.exists()


def test_a_case_whose_error_is_accepted_is_unverified():
    raising = edited(CORRECT, "    return out", "    return out if n > 1 else out + undefined")
    accepted(raising, "operator-error")
    assert after(raising).verdict == "unverified"


def test_a_handwritten_test_that_stops_at_a_mismatch_cannot_accept_it():
    body = """
    from npu_compare import compare_case_result

    def main(api):
        x, y = torch.randn(2, 9).cuda()
        result = compare_case_result(case_id="a", actual=api(x, y), golden=x + 2 * y, inputs=(x, y), compute=True)
        assert result.passed
    """
    write(Path("test_op.py"), handwritten("standalone", body))
    write(Path("op.py"), WRONG)
    assert accept("--code", "mismatch").verdict == "failed mismatch"


def test_it_is_for_one_operator_and_lies_beside_the_settings():
    write(Path("pyproject.toml"), '[tool.testgen]\nmode = "standalone"\n')
    for name in "a", "b":
        write(Path(f"ops/{name}/op.py"), LOOSE)
    accept(path="ops/a")
    assert tomllib.loads(FILE.read_text())["accepted"][0]["operator"] == "ops/a/op.py"
    assert [result["status"] for result in warm("gen", "ops", "--jobs", "1").results] == ["passed", "failed"]
    FILE.unlink()
    assert [result["status"] for result in warm("gen", "ops", "--jobs", "1").results] == ["failed", "failed"]


def test_comments_and_line_endings_are_kept_and_a_reason_stays_text():
    accepted(LOOSE)
    FILE.write_bytes(edited(FILE.read_text(), "reason =", "# see the wiki\nreason =").replace("\n", "\r\n").encode())
    reason = 'a "quote", a \\ and [[accepted]] \x7f ü'
    assert accept(path=write(Path("other.py"), LOOSE), reason=reason).verdict == "ok"
    data = FILE.read_bytes()
    assert b"# see the wiki\r\n" in data and data.count(b"\n") == data.count(b"\r\n")
    assert [block["reason"] for block in tomllib.loads(data.decode())["accepted"]] == ["it is known", reason]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("<<<<<<< HEAD\n", "isn't valid TOML"),
        ("version = 2\n", "version is 2"),
        ('version = 1\n[[accepted]]\noperator = "op.py"\napi = "frob"\nreason = " "\nfindings = []\n', "no reason"),
        (
            'version = 1\n[[accepted]]\noperator = "op.py"\napi = "frob"\nreason = "x"\nfindings = [{code = "?"}]\n',
            "code",
        ),
    ],
)
def test_a_bad_file_is_refused_and_kept(text, problem):
    write(FILE, text)
    for outcome in gen(write(Path("op.py"), LOOSE)), accept():
        assert outcome.verdict == "refused usage" and problem in outcome.findings[0]["message"]
    assert FILE.read_text() == text


@pytest.mark.parametrize("arguments", [["--reason", " "], ["--reason", "x", "--code", "usage"], []])
def test_bad_usage(arguments):
    assert warm("accept", write(Path("op.py"), LOOSE), *arguments).verdict == "refused usage"
    assert not FILE.exists()


def test_an_accepted_mismatch_replays_as_accepted():
    accepted(WRONG, "mismatch")
    assert after(WRONG, "--report", "report.json").verdict == "passed"
    FILE.unlink()
    replayed = warm("replay", "report.json")
    assert (replayed.verdict, notices(replayed)) == ("passed", [("mismatch", "it is known")])


@pytest.mark.slow
def test_an_accepted_hazard_kills_no_mutant():
    accepted(edited(BARE, CONTIGUOUS, "") + "\n\ndef frob_reference(x, y):\n    return x + 2 * y\n")
    outcome = warm("score", "test_op.py", "--operator", "op.py")
    assert outcome.verdict == "passed" and outcome.result["mutants"]["killed"]
    assert not any(each["evidence"].startswith("layout-dependent") for each in outcome.result["mutants"]["each"])
