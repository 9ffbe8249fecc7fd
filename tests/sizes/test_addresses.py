"""Faults that exist only at sizes which no case has."""

import pytest
from sizes.kernels import (
    FLAT,
    HASHED,
    HASHES,
    OVERFLOWS,
    STRAYING,
    UNSIGNED,
    WORKSPACE,
    line_of,
    narrow,
    one_block,
    wide,
)
from support import edited, gen, run, warm, write


def generated(tmp_path, source, *flags):
    return gen(write(tmp_path / "op.py", source), *flags)


def notices(outcome):
    assert outcome.status in ("passed", "unverified"), outcome
    return [each for each in outcome.result["notices"] if each["code"] != "empty-input"]


def is_sound(outcome):
    return not notices(outcome) and any("addresses are sound up to" in line for line in outcome.result["coverage"])


@pytest.mark.parametrize("name", OVERFLOWS)
def test_an_overflow_is_shown_on_its_line_and_is_gone_with_the_cast(name, tmp_path):
    source = narrow(OVERFLOWS[name])
    (notice,) = notices(generated(tmp_path, source))
    assert (notice["code"], notice["severity"]) == ("offset-overflow", "limit")
    assert notice["location"].endswith(f"op.py:{line_of(source, '# wraps')}")
    assert ("\nconfirmed by running" in notice["message"]) == (name not in ("carried offset", "persistent")), notice[
        "message"
    ]
    assert "tl.int64" in notice["next"]
    assert is_sound(run(tmp_path / "test_op.py", write(tmp_path / "op.py", wide(OVERFLOWS[name]))))


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    operator = write(tmp_path_factory.mktemp("flat") / "op.py", narrow(FLAT))
    return gen(operator), operator.with_name("test_op.py"), operator


def test_the_witness_is_the_smallest_shape(flat):
    (notice,) = notices(flat[0])
    assert "in program 33554432, 33554432 * 64 is 2147483648, which wraps to -2147483648" in notice["message"]
    assert "smallest failing shape: x (2147483649,) in float32" in notice["message"]
    assert "takes 16 GiB" in notice["message"] and "`tl.program_id(0).to(tl.int64)`" in notice["next"]
    assert not any("risk" in gap for gap in flat[0].result["gaps"])


def test_a_shape_that_no_device_holds_is_no_finding(flat):
    assert is_sound(run(*flat[1:], "--device-memory", "12"))


@pytest.mark.parametrize(("size", "verdict"), [(2**31 - 64, "passed"), (2**31 + 1, "failed offset-overflow")])
def test_it_is_wrong_only_if_the_operator_must_reach_that_size(flat, size, verdict, tmp_path):
    (name,) = [word for word in flat[1].read_text().split("class Case")[1].split() if word.endswith(":")][3:4]
    report = tmp_path / "report.json"
    outcome = run(*flat[1:], "--production", f"{name[:-1]}={size}", "--report", report)
    assert outcome.verdict == verdict
    again = warm("replay", report)
    assert again.verdict == verdict
    assert [each["severity"] for each in again.findings] == [each["severity"] for each in outcome.findings]


@pytest.mark.parametrize("sizes", ["nothing=5", "n", "n=0", "n=1,n=2", "n=1e9", f"n={2**41}"])
def test_bad_production_sizes_are_refused(flat, sizes):
    assert run(*flat[1:], "--production", sizes).verdict == "refused usage"


def test_an_accepted_overflow_stays_accepted(tmp_path):
    operator = write(tmp_path / "op.py", narrow(FLAT))
    assert gen(operator, "--fail-on", "limit").verdict == "failed offset-overflow"
    warm("accept", operator, "--reason", "inputs stay small", "--code", "offset-overflow")
    outcome = run(tmp_path / "test_op.py", operator, "--fail-on", "limit")
    assert [each["accepted"] for each in notices(outcome)] == ["inputs stay small"]


@pytest.mark.parametrize("expression", HASHES)
def test_a_hash_may_wrap(expression, tmp_path):
    assert is_sound(generated(tmp_path, narrow(HASHED.replace("HASH", expression))))


def test_a_remainder_that_goes_negative_is_no_hash(tmp_path):
    found = notices(generated(tmp_path, narrow(HASHED.replace("HASH", "key * 31 % 1000"))))
    assert {each["code"] for each in found} == {"offset-overflow"}


def test_unsigned_offsets_have_32_bits(tmp_path):
    assert is_sound(generated(tmp_path, narrow(UNSIGNED)))


def test_a_grid_axis_and_a_block_have_their_limits(tmp_path):
    found = {each["code"]: each["message"] for each in notices(generated(tmp_path, one_block(axis=1)))}
    assert found.keys() == {"grid-limit", "block-too-large"}
    assert "(rows=65536)" in found["grid-limit"] and "(cols=1048577)" in found["block-too-large"]


def test_a_size_that_the_operator_refuses_is_not_grown(tmp_path):
    source = edited(one_block(axis=1), "    out = torch", "    assert rows < 60000 and cols <= 4096\n    out = torch")
    assert is_sound(generated(tmp_path, source))


def test_a_capped_grid_leaves_the_output_unwritten(tmp_path):
    source = edited(wide(FLAT), "(triton.cdiv(x.numel(), 64),)", "(min(triton.cdiv(x.numel(), 64), 2**20),)")
    (notice,) = notices(generated(tmp_path, source))
    assert (notice["code"], notice["severity"]) == ("output-unwritten", "limit")
    assert "at most 67108864 of the 67108865 elements" in notice["message"]


def test_a_workspace_of_fixed_size_is_overrun(tmp_path):
    (notice,) = notices(generated(tmp_path, narrow(WORKSPACE)))
    assert (notice["code"], notice["severity"]) == ("out-of-bounds-write", "limit")
    assert "x (4194305,)" in notice["message"] and "writes element 4096 of sums_ptr" in notice["message"]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("scale = x.abs().max().item()", "the wrapper needs real values at op.py:"),
        ("steps = [i for i in range(len(x))]", "work grows with the size"),
    ],
)
def test_what_is_not_checked_is_said(statement, reason, tmp_path):
    outcome = generated(tmp_path, edited(narrow(FLAT), "    out = torch", f"    {statement}\n    out = torch"))
    assert not notices(outcome)
    assert any("addresses weren't checked" in gap and reason in gap for gap in outcome.result["gaps"])


def test_torchs_own_operators_need_no_memory(tmp_path):
    work = "x = torch.where(x > 0, x, x.abs()).flip(0).cumsum(0).softmax(0) + torch.cat([x, x])[::2].roll(1)"
    source = edited(narrow(FLAT).partition("def frob_reference")[0], "x = x.contiguous()", work)
    assert [each["code"] for each in notices(generated(tmp_path, source))] == ["offset-overflow"]


def test_dropping_a_cast_is_a_mutant_that_is_killed(tmp_path):
    operator = write(tmp_path / "op.py", wide(FLAT))
    gen(operator)
    mutants = warm("score", tmp_path / "test_op.py", "--operator", operator).result["mutants"]["each"]
    (mutant,) = [each for each in mutants if each["rule"] == "64-bit-cast-dropped"]
    assert mutant["fate"] == "killed" and "x (2147483649,)" in mutant["witness"]


def test_a_stray_access_of_a_small_case_is_not_reported_again_at_a_large_size(tmp_path):
    outcome = generated(tmp_path, edited(wide(FLAT), "other=0.0), mask=i < n)", "other=0.0))"))
    assert outcome.verdict == "failed out-of-bounds-write" and not outcome.result["notices"]
    assert not any(line.startswith("addresses are sound") for line in outcome.result["coverage"])


def test_an_option_is_followed_though_its_case_strays_for_another_reason(tmp_path):
    source = narrow(STRAYING)
    outcome = generated(tmp_path, source)
    assert outcome.verdict == "failed out-of-bounds-read"
    (notice,) = [each for each in outcome.result["notices"] if each["code"] == "offset-overflow"]
    assert notice["location"].endswith(f"op.py:{line_of(source, '# wraps')}")
