"""Masked-off lanes hold zero, as on a GPU. A result that depends on that is a hazard, named by its load."""

import pytest
from support import IMPORTS, differential_test, edited, gen, run, write

STATISTIC = f"""{IMPORTS}

@triton.jit
def statistic(out, weights, x, n):
    i = tl.arange(0, 8)
    harmless = tl.load(weights + i, mask=i < n)
    values = tl.load(x + i, mask=i < n)
    tl.store(out, tl.sum(tl.where(i < n, harmless, 0)) + USE)


def frob(x):
    x = x.contiguous()
    out = x.new_empty(1)
    statistic[(1,)](out, x.clone(), x, 5)
    return out
"""
LOOK_UP = f"""{IMPORTS}

@triton.jit
def look_up(out, table, index, n):
    i = tl.arange(0, 8)
    rows = tl.load(index + i, mask=i < n)
    tl.store(out + i, tl.load(table + rows), mask=i < n)


def frob(table, index):
    out = table.new_zeros(3)
    look_up[(1,)](out, table.contiguous(), index.contiguous(), 3)
    return out
"""
ROW_SUM = f"""{IMPORTS}

@triton.jit
def frob_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n + i, mask=i < n)
    tl.store(out_ptr + row, tl.sum(x))


def frob(x):
    assert x.dtype == torch.float32
    m, n = x.shape
    out = x.new_empty(m)
    frob_kernel[(m,)](x.contiguous(), out, n, triton.next_power_of_2(n))
    return out


def frob_reference(x):
    return x.sum(1)
"""


def findings(folder, source, inputs):
    test = write(folder / "differential_test_op.py", differential_test(f"{{'only': {inputs}}}"))
    outcome = run(test, write(folder / "op.py", source))
    return [(each["code"], each["where"]["line"], each["argument"]) for each in outcome.findings]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("use", ["tl.sum(values)", "tl.max(values)", "tl.min(values)", "0"])
def test_a_masked_lane_that_is_used(tmp_path, use, dtype):
    found = findings(tmp_path, edited(STATISTIC, "USE", use), f"(torch.ones(5, dtype=torch.{dtype}).cuda(),)")
    assert found == ([] if use == "0" else [("masked-lane-used", 10, "x")])


def test_every_load_that_matters_is_named(tmp_path):
    found = findings(tmp_path, edited(STATISTIC, "USE", "tl.sum(values) + tl.sum(harmless)"), "(r(5),)")
    assert sorted(line for _, line, _ in found) == [9, 10]


@pytest.mark.parametrize(("first", "expected"), [(1, ("masked-lane-used", 9)), (3, ("out-of-bounds-read", 10))])
def test_a_masked_lane_used_as_an_address_is_blamed_on_its_load(tmp_path, first, expected):
    found = findings(tmp_path, LOOK_UP, f"(r(3), torch.tensor([{first}, 0, 2]).cuda())")
    assert [each[:2] for each in found] == [expected]


def test_values_match_where_zeros_do_no_harm(tmp_path):
    outcome = gen(write(tmp_path / "op.py", ROW_SUM))
    assert (outcome.verdict, outcome.result["values"]) == ("failed masked-lane-used", "matched")
    assert outcome.findings[0]["severity"] == "hazard"


def test_values_are_wrong_where_zeros_win(tmp_path):
    source = edited(edited(ROW_SUM, "tl.sum(x)", "tl.max(x)"), "x.sum(1)", "x.amax(1)")
    outcome = gen(write(tmp_path / "op.py", source), "--fail-on", "wrong")
    assert (outcome.verdict, outcome.result["values"]) == ("failed mismatch", "wrong")
    assert outcome.notices_of_cases == ["masked-lane-used"]
