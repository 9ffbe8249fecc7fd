"""`--brief`: the JSON document with only what decides the next step, in under 2,000 bytes for an operator."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from testgen.model.findings import Finding
from testgen.model.result import Result
from testgen.model.serial import to_json
from testgen.model.status import Status
from testgen.report.document import document_of
from testgen.report.suite import condensed

_ROOM = 1900  # bytes for an operator's results; the rest is for the document around them
_CUT = "..."

Entry = dict[str, Any]


@dataclass(frozen=True)
class _Widths:
    """In bytes of JSON."""

    sentence: int
    name: int


# A path that is cut no longer opens, so sentences go first.
_WIDTHS = (_Widths(600, _ROOM), _Widths(300, _ROOM), _Widths(120, _ROOM), _Widths(120, 200), _Widths(40, 40))
_LATER_SENTENCE = 200  # for all but the first finding


def as_brief(results: Sequence[Result]) -> str:
    tests = Counter((result.operator, result.api_name) for result in results)
    entries = [
        _fitted(condensed(each), _ROOM // tests[each.operator, each.api_name]) | _whole(each) for each in results
    ]
    return _dumped(document_of(results, entries))


def _dumped(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _fitted(result: Result, room: int) -> Entry:
    """The first finding at the greatest width that fits, and then as much of the rest as there is room for."""
    for widths in _WIDTHS:
        offered = _offered(result, widths)
        taken = Counter(findings=min(1, len(result.findings)))
        if len(_dumped(_entry(result, widths, offered, taken))) <= room:
            break
    for key, items in offered.items():
        while taken[key] < len(items):
            more = taken + Counter([key])
            if len(_dumped(_entry(result, widths, offered, more))) > room:
                break
            taken = more
    return _entry(result, widths, offered, taken)


def _offered(result: Result, widths: _Widths) -> dict[str, list[Any]]:
    """What may be left out, from the most useful. `spec` and `diff` are of use only whole."""
    later = _Widths(min(widths.sentence, _LATER_SENTENCE), widths.name)
    is_inspected = bool(result.considered)
    missed = result.exercised.missed if result.exercised and not result.findings else ()
    return {
        "findings": [_finding(each, later if number else widths) for number, each in enumerate(result.findings)],
        "spec": [result.spec] if result.spec and result.status is Status.REFUSED else [],
        "diff": [result.diff] if result.diff else [],
        "inputs": [_sentence(each, later) for each in result.inputs if is_inspected],
        "notices": [_finding(each, later) for each in result.notices],
        "gaps": [_sentence(each, later) for each in result.gaps if not result.findings],
        "missed": [{"location": _name(each.location, widths), "what": _sentence(each.what, later)} for each in missed],
    }


def _entry(result: Result, widths: _Widths, offered: dict[str, list[Any]], taken: Counter[str]) -> Entry:
    entry: Entry = {
        "operator": _name(result.operator, widths),
        "status": result.status,
        "values": result.values,
        "api_name": _name(result.api_name, widths),
        "test_file": _name(result.test_file, widths),
        "oracle": {"kind": _name(result.oracle.kind, widths)},
        "backend": result.backend
        and {"device": _name(result.backend.device, widths), "emulated": result.backend.emulated},
        "findings": [],
        "notices": [],
    }
    if result.command:
        entry["tests"] = dict(Counter(case.status for case in result.cases))
        entry["launch_count"] = sum(case.launch_count or 0 for case in result.cases)
    if result.exercised and not result.findings:
        entry["exercised"] = {"reached": result.exercised.reached, "total": result.exercised.total}
    if result.seed is not None:
        entry |= {"grade": result.grade, "seed": result.seed}
    if score := result.mutants:
        entry["mutants"] = {"total": score.total, "witnessed": score.witnessed, "killed": score.killed}
    for key, items in offered.items():
        if taken[key] and key == "missed":
            entry["exercised"][key] = items[: taken[key]]
        elif taken[key]:
            entry[key] = items[0] if key in ("spec", "diff") else items[: taken[key]]
    counts = {key: len(items) for key, items in offered.items()} | {"gaps": len(result.gaps)}
    if left_out := {key: count - taken[key] for key, count in counts.items() if count > taken[key]}:
        entry["left_out"] = left_out
    return entry


def _whole(result: Result) -> Entry:
    """The answer itself, which is never cut: the names to choose from, and what commands without an operator give."""
    answer = {
        "candidates": result.candidates if result.status is Status.REFUSED else (),
        "environment": result.environment,
        "skills": result.skills,
        "output": result.output if result.operator is None else "",
    }
    return {key: to_json(value, public=True) for key, value in answer.items() if value}


def _finding(finding: Finding, widths: _Widths) -> Entry:
    entry = {
        "code": finding.code,
        "severity": finding.severity,
        "message": _sentence(finding.message, widths),
        "case_id": _name(finding.case_id, widths),
        "location": _name(finding.location, widths),
        "next": _sentence(finding.next, widths),
    }
    further = {
        "key": finding.key,
        "argument": _name(finding.argument, widths),
        "diagnosis": _name(finding.diagnosis, widths),
        "accepted": finding.accepted and _sentence(finding.accepted, widths),
    }
    return entry | {key: value for key, value in further.items() if value}


def _sentence(text: str, widths: _Widths) -> str:
    """Its middle goes, since a compiler's message ends with the cause."""
    if _fitting(text, widths.sentence) == text:
        return text
    room = widths.sentence - len(_CUT)
    return _fitting(text, room * 2 // 3) + _CUT + _fitting(text[::-1], room // 3)[::-1]


def _name(text: str | None, widths: _Widths) -> str | None:
    """Its start goes, since a path ends with the file and the line."""
    if text is None or _fitting(text, widths.name) == text:
        return text
    return _CUT + _fitting(text[::-1], widths.name - len(_CUT))[::-1]


def _fitting(text: str, room: int) -> str:
    """As much of its start as fits. A character may take 12 bytes."""
    lengths = range(1, min(len(text), room) + 1)
    return text[: bisect_right(lengths, room, key=lambda length: len(_dumped(text[:length])) - 2)]
