"""A result for a person: the verdict, the findings, then the note."""

import textwrap
from collections.abc import Iterator, Sequence

from testgen.model.findings import Code, ErrorMap
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.model.words import counted
from testgen.report import environment, score, suite, wording

_RED, _GREEN, _YELLOW = 31, 32, 33
_COLOURS = {0: _GREEN, 1: _RED, 2: _YELLOW, 3: _YELLOW, 4: _RED}  # by exit code
_MAX_FINDINGS = 6
_MAP_ROWS = 6
_LABEL_WIDTH = 14
_STATUS_WIDTH = 11
_WIDTH = 110
_PATHS = (
    "test",
    "archive",
    "recording",
    "skills",
    "python",
    "considered",
    "not followed",
)  # rows that are never wrapped
_SHOWS_OUTPUT = (Code.CRASH, Code.TIMEOUT, Code.INTERNAL)


def as_text(result: Result, *, colour: bool = False) -> str:
    result = suite.condensed(result)
    headline = ": ".join(filter(None, [wording.subject(result), wording.verdict(result)]))
    lines = [
        *_findings(result),
        *score.survivors(result.mutants),
        *_rows(result),
        *_spec(result),
        *(result.diff or "").splitlines(),
    ]
    return "\n".join([_status(result.status, colour) + _plain(f"  {headline}".rstrip()), *map(_plain, lines)])


def summarised(results: Sequence[Result], *, colour: bool = False) -> str:
    """A batch: what needs attention in full, then a row for each operator, then the counts."""
    shown = [result for result in results if result.status is not Status.SKIPPED]
    names = [_plain(name) for name in wording.names(shown)]
    width = max(map(len, names), default=0)
    rows = []
    for result, name in zip(shown, names, strict=True):
        rows.append(f"{_status(result.status, colour, _STATUS_WIDTH)} {name:{width}}  {_plain(_gist(result))}".rstrip())
        rows += map(_plain, _under_row(result))
    details = [as_text(result, colour=colour) for result in results if result.status.exit_code]
    return "\n\n".join(filter(None, [*details, "\n".join(rows), "\n".join(wording.totals(results))]))


def _gist(result: Result) -> str:
    if result.findings:
        verdict, codes = wording.verdict(result), ", ".join(wording.codes(result.findings))
        return f"{verdict} ({codes})" if verdict else codes
    gaps = counted(len(result.gaps), "gap") if result.gaps and result.status is not Status.UNVERIFIED else ""
    return "; ".join(filter(None, [wording.verdict(result), *result.coverage[:1], gaps]))


def _under_row(result: Result) -> Iterator[str]:
    """What a green result would otherwise hide. The others are printed in full."""
    if result.status.exit_code:
        return
    margin = " " * (_STATUS_WIDTH + 3)
    for notice in result.notices:
        yield margin + wording.one_line(notice, is_notice=True)
        if notice.severity is None:
            yield f"{margin}  next: {notice.next}"
    is_recorded = result.recording and not (result.test_file or result.considered)
    if is_recorded:
        yield f"{margin}in {result.recording}"
        yield from _wrapped(result.oracle.source, f"{margin}reference: ") if result.oracle.source else ()
    if result.status is Status.UNVERIFIED or is_recorded:
        for gap in result.gaps:
            yield from _wrapped(gap, f"{margin}gap: ")


def _status(status: Status, colour: bool, width: int = 0) -> str:
    if not colour:
        return status.ljust(width)
    number = _YELLOW if status is Status.UNVERIFIED else _COLOURS[status.exit_code]
    return f"\033[{number}m\033[1m{status.ljust(width)}\033[0m"


def _plain(text: str) -> str:
    """Names and messages come from the user's file, and must not be able to steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _findings(result: Result) -> Iterator[str]:
    """In the order that they come in. What is accepted takes one line, as does each after the first few."""
    for number, finding in enumerate((*result.findings, *result.notices)):
        is_notice = number >= len(result.findings)
        if finding.accepted is not None or number >= _MAX_FINDINGS:
            yield f"  {wording.one_line(finding, is_notice=is_notice)}"
            continue
        yield f"  {wording.heading(finding, is_notice=is_notice)}"
        yield from (f"    {line}" for line in finding.message.splitlines())
        yield from (f"    {line}" for line in _map(finding.error_map))
        if finding.also:
            yield f"    also: {'; '.join(finding.also)}"
        yield f"    next: {finding.next}"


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
        "recording": [result.recording],
        "reference": [result.oracle.source or ("none" if result.api_name and not result.findings else None)],
        "ran on": wording.where_it_ran(result),
        "seed": [None if result.seed is None else f"{result.seed}; --seed draws the same inputs again"],
        "score": score.summary(result.mutants),
        "shrunk to": [result.minimal_case],
        "repairs": result.repairs,
        "assumptions": result.assumptions,
        "coverage": result.coverage,
        "exercised": wording.exercised(result.exercised),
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
    margin = " " * (len(opening) + 2)
    return textwrap.wrap(
        text, _WIDTH, initial_indent=opening, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
    )
