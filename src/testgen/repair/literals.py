"""A hand-written test has no table, so the sizes and dtypes of a bad call are looked for among its literals."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

import libcst as cst

from testgen.model.findings import Code, Finding
from testgen.model.header import LEAST_CASES
from testgen.model.run import CallForm, RunResult
from testgen.model.words import listing
from testgen.repair.attempt import cause, is_limit, turns_away
from testgen.repair.slowness import is_slow
from testgen.source import syntax
from testgen.testfile.editor import Edit, Editor, Unrepairable

_MAX_TRIALS = 80
_MAX_SLOW_TRIALS = 4

Rewrite = tuple[Edit, str]  # and what it does


def is_about_a_call(finding: Finding) -> bool:
    return turns_away(finding) or is_slow(finding) or finding.code is Code.DTYPE_UNSUPPORTED


def _bad_calls(outcome: RunResult) -> dict[int, Finding]:
    """By position. Each is the last that its case made."""
    last = {call.case_id: position for position, call in enumerate(outcome.calls)}
    return {last[f.case_id]: f for f in reversed(outcome.findings) if is_about_a_call(f) and f.case_id in last}


@dataclass(frozen=True)
class LiteralSearch:
    editor: Editor
    mode: str
    outcome: RunResult
    run: Callable[[str], RunResult]

    def mend(self) -> tuple[list[Edit], str] | None:
        """The first bad call."""
        if not (bad := _bad_calls(self.outcome)):
            return None
        position = min(bad)
        call, finding = self.outcome.calls[position], bad[position]
        if is_slow(finding) and self._finishes_when_larger(position, finding):
            raise Unrepairable("a larger call finishes, so this one's hang is the operator's")
        candidates = self._other_sizes(call, _resizings(finding))
        if finding.complaint.concerns_dtype or finding.code is Code.DTYPE_UNSUPPORTED:
            candidates = iter([*self._other_dtypes(call), *(candidates if turns_away(finding) else ())])
        for changes in islice(candidates, _MAX_SLOW_TRIALS if is_slow(finding) else _MAX_TRIALS):
            if self._works(changes, position, finding):
                needed = changes if is_slow(finding) else self._fewest(changes, position, finding)
                done = listing(dict.fromkeys(what for _, what in needed))
                return [edit for edit, _ in needed], f"{done}: {cause(finding)}"
        raise Unrepairable(f"no other size or dtype among its literals gets past this: {cause(finding)}")

    def _fewest(self, changes: list[Rewrite], position: int, finding: Finding) -> list[Rewrite]:
        needed = changes
        for spare in changes:
            fewer = [change for change in needed if change is not spare]
            if fewer and self._works(fewer, position, finding):
                needed = fewer
        return needed

    def _finishes_when_larger(self, position: int, finding: Finding) -> bool:
        call = self.outcome.calls[position]
        earlier = [other for other in self.outcome.calls[:position] if other.dtypes == call.dtypes]
        if any(len(o.sizes) == len(call.sizes) and all(map(operator.ge, o.sizes, call.sizes)) for o in earlier):
            return True
        larger = next(self._other_sizes(call, [lambda size: size + (size > 1)]), None)
        return larger is not None and self._works(larger, position, finding)

    def _works(self, changes: list[Rewrite], position: int, finding: Finding) -> bool:
        old, new = self.outcome, self.run(self.editor.edited(edit for edit, _ in changes))
        bad, is_removal = _bad_calls(new), any(not edit[2] for edit, _ in changes)
        if any(f.code in (Code.BAD_TEST, Code.BAD_REFERENCE) and f not in old.findings for f in new.findings):
            return False
        if is_removal:
            enough = bad or len(new.cases) >= LEAST_CASES[self.mode]
            return bool(enough) and old.calls[position] not in new.calls
        if min(bad, default=position + 1) <= position or len(new.calls) < len(old.calls):
            return False
        if new.calls[position] == old.calls[position]:
            return False
        if not is_slow(finding) and not is_limit(finding):
            return True
        # Smaller cases must still show what large ones are for.
        grids = [max(launch.grid) for case in new.cases for launch in case.launches]
        return max(grids, default=2) > 1

    def _other_sizes(self, call: CallForm, resizings: Iterable[Callable[[int], int]]) -> Iterator[list[Rewrite]]:
        editor = self.editor
        numbers = [node for node in editor.nodes(cst.Integer) if node.evaluated_value in call.sizes]
        lines = [list(group) for _, group in groupby(sorted(numbers, key=editor.line), editor.line)]
        # The line that holds most of the call's sizes is the likeliest to be its own.
        lines.sort(key=lambda group: -len({node.evaluated_value for node in group}))
        seen = set()
        for resize in resizings:
            for group in [*lines[:4], numbers]:
                pairs = [(node, new) for node in group if (new := resize(node.evaluated_value)) != node.evaluated_value]
                changes = [
                    (editor.replacing(node, str(new)), f"{node.value} became {new} on line {editor.line(node)}")
                    for node, new in pairs
                ]
                if changes and tuple(changes) not in seen:
                    seen.add(tuple(changes))
                    yield changes

    def _other_dtypes(self, call: CallForm) -> Iterator[list[Rewrite]]:
        editor = self.editor
        others = [d for other in self.outcome.calls for d in other.dtypes if d not in call.dtypes and "float" in d]
        lists = [node for node in syntax.walk(editor.tree) if isinstance(node, cst.List | cst.Tuple)]
        for dtype in dict.fromkeys(call.dtypes):
            named = [node for node in editor.nodes(cst.Attribute) if syntax.dotted(node) == ("torch", dtype)]
            for node in named:
                where = f"on line {editor.line(node)}"
                beside = [
                    item.value for each in lists for item in each.elements if node in [e.value for e in each.elements]
                ]
                if beside[1:] and all(syntax.dotted(item)[:1] == ("torch",) for item in beside):
                    yield [(editor.removing(node), f"torch.{dtype} was left out {where}")]
                    continue
                for other in dict.fromkeys([*others, "float32", "float16"]):
                    if other != dtype:
                        yield [
                            (editor.replacing(node, f"torch.{other}"), f"torch.{dtype} became torch.{other} {where}")
                        ]


def _resizings(finding: Finding) -> Iterator[Callable[[int], int]]:
    """The gentlest first. Rounding goes up, which keeps several tiles."""
    if is_slow(finding):
        for factor in 16, 256:
            yield lambda size, factor=factor: size if size <= 64 else max(size // factor, 64) | 1  # type: ignore[misc]
        return
    mentioned = finding.complaint.named_sizes
    for step in sorted({*mentioned, 2, 4, 8, 16, 32, 64, 128}):
        yield lambda size, step=step: -(-size // step) * step  # type: ignore[misc]
    yield lambda size: 1 << (size - 1).bit_length()
    for limit in sorted({*mentioned, *(2**power for power in range(4, 17))}, reverse=True):
        for most in limit - 1, limit:  # one short of it keeps a tail
            yield lambda size, most=most, limit=limit: most if size > limit else size  # type: ignore[misc]
