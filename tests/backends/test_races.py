"""Races between programs are reported, and the ways to avoid them raise no alarm."""

import pytest
import torch
import triton
import triton.language as tl
from backends.support import line, watched

from testgen.model.findings import Code
from testgen.runtime.backend import Variation

either_order = pytest.mark.parametrize("order", [Variation(), Variation(reverse_programs=True)], ids=["up", "down"])


def codes(watch):
    return [finding.code for finding in watch.findings]


@triton.jit
def overlapping(out, x, step):
    i = tl.program_id(0) * step + tl.arange(0, 4)
    tl.store(out + i, tl.load(x + tl.program_id(0)))


@either_order
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8], ids=str)
def test_two_writers(emulator, order, dtype):
    out = torch.zeros(12, dtype=dtype)
    (finding,) = watched(emulator, lambda: overlapping[(3,)](out, torch.arange(3.0), 3), order, y=out).findings
    assert (finding.code, finding.location, finding.argument) == (Code.WRITE_RACE, line(overlapping, "tl.store"), "y")
    assert watched(emulator, lambda: overlapping[(3,)](out, torch.arange(3.0), 4), order).findings == []


@pytest.mark.parametrize("values", [[2.0, 2.0], [0.0, -0.0], [float("nan")] * 2])
def test_equal_values_are_no_race(emulator, values):
    assert watched(emulator, lambda: overlapping[(2,)](torch.ones(4), torch.tensor(values), 0)).findings == []


def test_the_order_of_programs_can_be_reversed(emulator):
    out = torch.zeros(4)
    watched(emulator, lambda: overlapping[(3,)](out, torch.arange(1.0, 4), 0), Variation(reverse_programs=True))
    assert out.tolist() == [1] * 4


def test_separate_launches_dont_race(emulator):
    out = torch.zeros(8)
    launches = lambda: [overlapping[(2,)](out[i:], torch.rand(2), 4 - i) for i in (0, 0)]  # noqa: E731
    assert watched(emulator, launches).findings == []


@triton.jit
def shift(target, source, distance):
    i = tl.program_id(0)
    tl.store(target + i, tl.load(source + (i + distance) % 4) + 1)


@either_order
def test_reading_what_another_program_writes(emulator, order):
    x = torch.arange(4.0) * 10
    assert set(codes(watched(emulator, lambda: shift[(4,)](x, x, 1), order))) == {Code.READ_RACE}
    assert watched(emulator, lambda: shift[(4,)](x, x, 0), order).findings == []
    assert watched(emulator, lambda: shift[(4,)](x.clone(), x, 1), order).findings == []


@triton.jit
def wide_read(x):
    i = tl.arange(0, 8)
    pointers = x + tl.program_id(0) * 6 + i
    tl.store(pointers, tl.load(pointers) * 2, mask=i < 6)


@either_order
def test_a_read_that_is_thrown_away_is_no_race(emulator, order):
    assert watched(emulator, lambda: wide_read[(3,)](torch.rand(20)), order).findings == []


@triton.jit
def add_up(total, lock, x, HOW: tl.constexpr):
    value = tl.load(x + tl.program_id(0))
    if HOW == "atomic":
        tl.atomic_add(total, value)
    else:
        if HOW == "lock":
            while tl.atomic_cas(lock, 0, 1) == 1:
                pass
        if HOW == "count":
            tl.atomic_add(lock, 1)
        tl.store(total, tl.load(total) + value)
        if HOW == "lock":
            tl.atomic_xchg(lock, 0)


@either_order
@pytest.mark.parametrize(("how", "races"), [("atomic", False), ("lock", False), ("plain", True), ("count", True)])
def test_accumulating(emulator, order, how, races):
    total, lock = torch.zeros(1), torch.zeros(1, dtype=torch.int32)
    watch = watched(emulator, lambda: add_up[(4,)](total, lock, torch.ones(4), how), order)
    assert (codes(watch), total.item()) == ([Code.WRITE_RACE] * races, 4)


@triton.jit
def last_one_sums(out, partials, done, x):
    tl.store(partials + tl.program_id(0), tl.load(x + tl.program_id(0)))
    if tl.atomic_add(done, 1) == tl.num_programs(0) - 1:
        tl.store(out, tl.sum(tl.load(partials + tl.arange(0, 4))))
        tl.store(done, 0)


@triton.jit
def two_rounds(out, slots, arrived):
    i, value = tl.program_id(0), tl.program_id(0).to(tl.float32)
    for turn in range(2):
        tl.store(slots + turn * 4 + i, value)
        tl.atomic_add(arrived + turn, 1)
        while tl.load(arrived + turn, volatile=True) < 4:
            pass
        value += tl.sum(tl.load(slots + turn * 4 + tl.arange(0, 4)))
    tl.store(out + i, value)


@either_order
def test_counters_and_barriers_order_programs(emulator, order):
    out, counters = torch.zeros(4), torch.zeros(2, dtype=torch.int32)
    assert (
        watched(emulator, lambda: last_one_sums[(4,)](out, torch.zeros(4), counters, torch.ones(4)), order).findings
        == []
    )
    assert out[0] == 4
    assert watched(emulator, lambda: two_rounds[(4,)](out, torch.zeros(8), counters), order).findings == []
    assert out.tolist() == [36, 37, 38, 39]
