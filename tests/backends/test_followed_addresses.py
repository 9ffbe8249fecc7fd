"""The follower of addresses, against Python's own integers on random offsets."""

import random

import pytest
import torch
from support import IMPORTS, write

from testgen.model.findings import Code
from testgen.runtime.backend import Variation
from testgen.runtime.harness import importer
from testgen.runtime.machine.size_faults import Confirmation
from testgen.runtime.watch.sparse_memory import SparseMemory

LENGTH = 2**36
LANES = 4


def random_offset(rng, depth):
    """Its source, whether it is 64-bit, and its value both in its own width and exact."""
    if not depth:
        name = rng.choice(["row", "row", "lane", "a", "b"])
        source, is_wide, value = name, False, lambda given: (given[name], given[name])
    else:
        sign = rng.choice("++*")
        (left, left_wide, first), (right, right_wide, second) = (random_offset(rng, rng.randrange(depth)) for _ in "ab")
        source, is_wide = f"({left} {sign} {right})", left_wide or right_wide

        def value(given):
            actual, exact = (x + y if sign == "+" else x * y for x, y in zip(first(given), second(given), strict=True))
            return actual if is_wide else (actual + 2**31) % 2**32 - 2**31, exact

    return (f"{source}.to(tl.int64)", True, value) if rng.random() < 0.15 else (source, is_wide, value)


@pytest.mark.parametrize("seed", range(4))
def test_an_offset_overflows_just_where_its_widths_say(emulator, seed, tmp_path):
    rng, verdicts = random.Random(seed), set()
    memory = SparseMemory(LENGTH).like(torch.empty(LENGTH, dtype=torch.int8, device="meta"))
    while len(verdicts) < 2:
        source, _, value = random_offset(rng, 3)
        rows, a, b = (rng.randrange(2, 2 ** rng.randrange(2, 20)) for _ in range(3))
        pairs = [value({"row": row, "lane": i, "a": a, "b": b}) for row in (0, rows - 1) for i in range(LANES)]
        if "row" not in source or max(exact for _, exact in pairs) >= LENGTH:
            continue
        kernel = f"""
@triton.jit
def kernel(out, a, b):
    row, lane = tl.program_id(0), tl.arange(0, {LANES})
    tl.store(out + {source}, 1)
"""
        module = importer.load(write(tmp_path / f"op{rng.random()}.py", IMPORTS, kernel))
        launches = []
        with emulator.watch({}, Variation()) as watch:
            watch.dry_run = launches.append
            module.kernel[(rows,)](memory, a, b)
        faults = launches[0].follow()
        wraps = any(actual != exact for actual, exact in pairs)
        assert [fault.code for fault in faults] == [Code.OFFSET_OVERFLOW] * wraps, (source, rows, a, b)
        assert all(launches[0].confirm(fault) is Confirmation.SHOWN for fault in faults)
        verdicts.add(wraps)
