"""A watcher that is plugged into the machine hears of all that a launch does."""

import pytest
import torch
import triton
import triton.language as tl
from backends.support import EventLog, line, watched, with_watcher

from testgen.model.findings import Code
from testgen.runtime.backend import Variation
from testgen.runtime.machine.watcher import Watcher


@triton.jit
def copy_and_count(out, x, count, n):
    i = tl.program_id(0) * 2 + tl.arange(0, 2)
    tl.store(out + i, tl.load(x + i, mask=i < n, other=0))
    if tl.atomic_add(count, 1) == 1:
        tl.store(count, 0)


def launch():
    copy_and_count[(2,)](torch.zeros(3), torch.ones(3), torch.zeros(1, dtype=torch.int32), 3)


def test_a_watcher_hears_every_event_in_order(emulator):
    with with_watcher(EventLog()) as log:
        watch = watched(emulator, launch)
    assert log.events == [
        (1, "start"),
        (1, "load", "x", [0, 1]),
        (1, "store", "out", [0, 1]),
        (1, "atomic", "count", [0]),
        (1, "acquire"),
        (1, "end"),
        (2, "start"),
        (2, "load", "x", [2]),
        (2, "stray", "out"),
        (2, "store", "out", [2]),
        (2, "atomic", "count", [0]),
        (2, "acquire"),
        (2, "store", "count", [0]),
        (2, "end"),
    ]
    assert [finding.code for finding in watch.findings] == [Code.OUT_OF_BOUNDS_WRITE]


@pytest.mark.parametrize(("reverse", "program"), [(False, 0), (True, 1)])
def test_what_a_watcher_reports_is_a_finding_at_the_kernels_line(emulator, reverse, program):
    class NoAtomics(Watcher):
        def on_atomic(self, state, access):
            state.report(Code.ORDER_DEPENDENT, access.site.location, "makes an atomic update", access.region)

    with with_watcher(NoAtomics()):
        watch = watched(emulator, launch, Variation(reverse_programs=reverse))
    (finding,) = [finding for finding in watch.findings if finding.code is Code.ORDER_DEPENDENT]
    assert finding.message == f"copy_and_count: program {program} makes an atomic update"
    assert (finding.location, finding.argument) == (line(copy_and_count, "tl.atomic_add"), "count")
