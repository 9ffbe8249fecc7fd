"""A result for a person: the verdict, the findings, then the note."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from testgen.model.findings import Code, ErrorMap, Finding
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.model.words import counted, listing
from testgen.report import environment, score

_RED, _GREEN, _YELLOW = 31, 32, 33
_COLOURS = {0: _GREEN, 1: _RED, 2: _YELLOW, 3: _YELLOW, 4: _RED}  # by exit code
_MAX_FINDINGS = 6
_MAP_ROWS = 6
_LABEL_WIDTH = 14
_WIDTH = 110
_PATHS = ("test", "archive", "skills", "python")  # rows that are never wrapped
_SHOWS_OUTPUT = (Code.CRASH, Code.TIMEOUT, Code.INTERNAL)


def as_text(result: Result, *, colour: bool = False) -> str:
    subject = " ".join(filter(None, [result.operator, result.api_name and f"({result.api_name})"]))
    lines = [
        *_findings(result.findings),
        *score.survivors(result.mutants),
        *_rows(result),
        *_spec(result),
        *(result.diff or "").splitlines(),
    ]
    return "\n".join([_status(result.status, colour) + _plain(f"  {subject}".rstrip()), *map(_plain, lines)])


def summarised(results: Sequence[Result], *, colour: bool = False) -> str:
    """A batch: what needs attention in full, then a line for each operator, then the counts."""
    shown = [result for result in results if result.status is not Status.SKIPPED]
    tests = Counter(result.operator for result in shown)
    names = [_plain((r.test_file if tests[r.operator] > 1 else None) or r.operator or "") for r in shown]
    width = max(map(len, names), default=0)
    rows = [
        f"{_status(r.status, colour, 11)} {name:{width}}  {_plain(_gist(r))}".rstrip()
        for r, name in zip(shown, names, strict=True)
    ]
    counts = Counter(result.status for result in results)
    totals = ", ".join(f"{counts[status]} {status}" for status in reversed(Status) if counts[status])
    if any(result.backend and result.backend.emulated for result in results):
        totals += "; emulated on the CPU"
        if any(result.backend and not result.backend.emulated for result in results):
            totals += " in part"
    details = [as_text(result, colour=colour) for result in results if result.status.exit_code]
    return "\n\n".join(filter(None, [*details, "\n".join(rows), totals]))


def _gist(result: Result) -> str:
    codes = ", ".join(dict.fromkeys(finding.code for finding in result.findings))
    return codes or "".join(result.coverage[:1])


def _status(status: Status, colour: bool, width: int = 0) -> str:
    if not colour:
        return status.ljust(width)
    number = _YELLOW if status is Status.UNVERIFIED else _COLOURS[status.exit_code]
    return f"\033[{number}m\033[1m{status.ljust(width)}\033[0m"


def _plain(text: str) -> str:
    """Names and messages come from the user's file, and must not be able to steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    mismatches = [finding for finding in findings if finding.code is Code.MISMATCH]
    telling = max(mismatches, key=how_telling, default=None)
    others = [finding for finding in mismatches if finding is not telling]
    shown = [finding for finding in findings if finding not in others]
    for finding in shown[:_MAX_FINDINGS]:
        place = ", ".join(filter(None, [finding.location, finding.case_id and f"case {finding.case_id}"]))
        yield f"  {finding.code}" + (f": {place}" if place else "")
        yield from (f"    {line}" for line in finding.message.splitlines())
        yield from (f"    {line}" for line in _map(finding.error_map))
        if finding.code is Code.MISMATCH and others:
            yield f"    also in {listing(other.case_id for other in others)}"
        yield f"    next: {finding.next}"
    if shown[_MAX_FINDINGS:]:
        yield f"  and {counted(len(shown) - _MAX_FINDINGS, 'more finding')}: see --json"


def how_telling(finding: Finding) -> tuple[bool, int]:
    """A mismatch says most where some elements are right, and its map isn't tiny."""
    cells = "".join(finding.error_map.rows) if finding.error_map else ""
    return "." in cells, min(len(cells), 64)


def _map(errors: ErrorMap | None) -> Iterator[str]:
    if errors is None or "." not in "".join(errors.rows):
        return
    count = min(len(errors.rows), _MAP_ROWS)
    bands = [errors.rows[len(errors.rows) * i // count : len(errors.rows) * (i + 1) // count] for i in range(count)]
    yield f"map of {' x '.join(map(str, errors.shape))}, # where any element is wrong:"
    yield from (
        "  " + "".join("." if {*cells} == {"."} else "#" for cells in zip(*band, strict=True)) for band in bands
    )


def _spec(result: Result) -> list[str]:
    if result.spec is None or result.status is not Status.REFUSED:
        return []
    return ["  a spec to start from:", *(f"    {line}" for line in result.spec.splitlines())]


def where_it_ran(result: Result) -> list[str]:
    backend = result.backend
    if backend is None or not result.cases:
        return []
    if backend.emulated:
        return [f"the CPU, emulated: nothing ran on {'a GPU' if backend.device == 'cpu' else backend.device}"]
    return [backend.device]


def _rows(result: Result) -> Iterator[str]:
    inspected = bool(result.considered)
    described = f"{result.api_kind}, {result.compute_kind}"
    shows_output = any(finding.code in _SHOWS_OUTPUT for finding in result.findings)
    rows: dict[str, Sequence[str | None]] = {
        "kind": [described] if inspected and result.api_kind else [],
        "kernels": [", ".join(result.kernels)] if inspected else [],
        "helpers": [", ".join(result.device_helpers)] if inspected else [],
        "inputs": result.inputs if inspected else [],
        "not followed": [f"{item.location}: `{item.statement}`: {item.reason}" for item in result.skipped_statements],
        "considered": [f"{item.name} ({item.location}): {item.verdict}" for item in result.considered],
        **environment.rows(result),
        "test": [result.test_file],
        "archive": [result.archive],
        "reference": [result.oracle.source or ("none" if result.api_name and not result.findings else None)],
        "ran on": where_it_ran(result),
        "score": score.summary(result.mutants),
        "shrunk to": [result.minimal_case],
        "repairs": result.repairs,
        "assumptions": result.assumptions,
        "coverage": result.coverage,
        "gaps": result.gaps,
        "last output": result.output.splitlines()[-12:] if shows_output else [],
    }
    for label, values in rows.items():
        for index, value in enumerate(filter(None, values)):
            opening = f"  {label if index == 0 else ''}".ljust(_LABEL_WIDTH) + " "
            if label in _PATHS:
                yield opening + value
            else:
                yield from _wrapped(value, opening)


def _wrapped(text: str, opening: str) -> list[str]:
    margin = " " * (_LABEL_WIDTH + 3)
    return textwrap.wrap(
        text, _WIDTH, initial_indent=opening, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
    )
