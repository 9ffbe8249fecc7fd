"""The smallest case that shows the same wrong values or the same bad access."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from testgen.model.findings import MEMORY, Code, Finding
from testgen.model.run import RunResult
from testgen.planning.resizing import totals
from testgen.repair.attempt import Attempt, OutOfProbes
from testgen.repair.loop import proven_faults
from testgen.repair.table import Row

_NEED_CHECKS = (Code.OUTPUT_UNWRITTEN, Code.UNINITIALISED_READ, Code.MASKED_LANE_USED)


def shrink(attempt: Attempt) -> tuple[Row, RunResult | None] | None:
    """The case, and its run. Without a run, the case is in the test already."""
    faults = [fault for fault in proven_faults(attempt.outcome) if fault.code in (Code.MISMATCH, *MEMORY)]
    shown = list(attempt.showing(faults.__contains__))
    if not shown:
        return None
    alike = [row for row, finding in shown if _signature(finding) == _signature(shown[0][1])]
    if kept := [row for row in alike if row.id.startswith("minimal")]:
        return kept[0], None
    alike.sort(key=lambda row: _bulk(attempt, row))
    names = ("minimal", *(f"minimal-{number}" for number in range(2, attempt.table.count + 2)))
    name = next(name for name in names if name not in attempt.table.rows)
    starts = [replace(row, id=name, why=f"{row.id}, shrunk: it showed {shown[0][1].code}") for row in alike]
    search = _Search(attempt, shown[0][1], starts[0])
    with suppress(OutOfProbes):
        search.run(starts)
    # The search shared one worker, in which an operator's state may have carried over.
    for row in [row for row in search.found if _bulk(attempt, row) < _bulk(attempt, alike[0])][:-4:-1]:
        outcome = attempt.prober(attempt.table.variant(row), checks=search.checks, alone=True)
        if search.is_same(outcome):
            return row, outcome
    return alike[0], None


def _bulk(attempt: Attempt, row: Row) -> tuple[int, ...]:
    return attempt.resizer.volume(row.sizes), sum(totals(row.sizes).values()), len(row.settings)


def _signature(finding: Finding) -> tuple[object, ...]:
    """For a mismatch: which output, and whether its values, its shape or its dtype."""
    if difference := finding.difference:
        return finding.code, difference.output, difference.aspect
    return finding.code, finding.where


class _Search:
    def __init__(self, attempt: Attempt, finding: Finding, start: Row) -> None:
        self.attempt, self.finding, self.best = attempt, finding, start
        self.checks = finding.code in _NEED_CHECKS
        self.found: list[Row] = []

    def is_same(self, outcome: RunResult) -> bool:
        return any(_signature(fault) == _signature(self.finding) for fault in proven_faults(outcome))

    def run(self, starts: list[Row]) -> None:
        if not any(map(self._adopts, starts)):  # another id is another seed, with which a small case may pass
            return
        for name in self.best.settings:
            self._adopts(replace(self.best, settings={k: v for k, v in self.best.settings.items() if k != name}))
        if self.best.dtype != self.attempt.contract.dtypes[0]:
            self._adopts(replace(self.best, dtype=self.attempt.contract.dtypes[0]))
        for name in self.best.sizes:
            self._lower(name)

    def _lower(self, name: str) -> None:
        """Faults sit at the edges of tiles, so those come first. Halving closes the gap that is left."""
        passed = 0
        for size in self._edges(totals(self.best.sizes)[name]):
            if self._resized(name, size):
                break
            passed = size
        while (current := totals(self.best.sizes)[name]) - passed > 1:
            if not self._resized(name, middle := (current + passed) // 2):
                passed = middle

    def _edges(self, below: int) -> Iterator[int]:
        tiles = {count * block for block in self.attempt.resizer.blocks for count in (1, 2)}
        tiles = tiles or {2**power for power in range(3, below.bit_length())}
        return (size for size in sorted({1, 2, 3, 4, *tiles, *(tile + 1 for tile in tiles)}) if size < below)

    def _resized(self, name: str, size: int) -> bool:
        no_larger = [f"{other} <= {total}" for other, total in totals(self.best.sizes).items()]
        sizes = self.attempt.resizer.nearest(self.best.sizes, [f"{name} == {size}", *no_larger])
        return sizes is not None and self._adopts(replace(self.best, sizes=sizes))

    def _adopts(self, row: Row) -> bool:
        if not self.is_same(self.attempt.probe(row, checks=self.checks)):
            return False
        self.best = row
        self.found.append(row)
        return True
