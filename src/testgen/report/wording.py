"""The phrases that every format for people shares."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from testgen.model.exercise import Exercised
from testgen.model.findings import Finding, Severity
from testgen.model.judging import Grade
from testgen.model.result import Result, ValueCheck
from testgen.model.status import Status
from testgen.model.words import counted, listing
from testgen.report import suite

KINDS = (*Severity, "notice", "accepted")  # what findings are counted as, from the worst
_MISSED_SHOWN = 4


def subject(result: Result) -> str:
    if result.command:
        return shlex.join(result.command)
    return " ".join(filter(None, [result.operator, result.api_name and f"({result.api_name})"]))


def names(results: Sequence[Result]) -> list[str]:
    """For a batch's rows: the file; with its entrypoint if it has several; the test if an entrypoint has several."""
    files = Counter(result.operator for result in results)
    subjects = Counter(map(subject, results))

    def name(result: Result) -> str:
        if files[result.operator] == 1:
            return result.operator or subject(result)
        return (result.test_file if subjects[subject(result)] > 1 else None) or subject(result)

    return [name(result) for result in results]


def kinds(result: Result) -> list[str]:
    """One of KINDS for each notice, and for each finding that is about the operator."""
    notices = ("accepted" if each.accepted is not None else each.severity or "notice" for each in result.notices)
    return [*(finding.severity for finding in result.findings if finding.severity), *notices]


def codes(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.code for finding in findings))


def verdict(result: Result) -> str:
    """As in `values match; 1 hazard`. Nothing is said of values where nothing ran."""
    if result.command:
        return suite.tally(result)
    values = _values(result.values) if _speaks_of_values(result) else ""
    grade = f"grade {result.grade}" if result.grade else "no grade" if result.seed is not None else ""
    return "; ".join(filter(None, [grade, values and f"values {values}", _tally(kinds(result))]))


def totals(results: Sequence[Result]) -> list[str]:
    """A batch's values and findings, if it has any, and then its statuses."""
    checks = Counter(result.values for result in results if _speaks_of_values(result))
    values = listing(f"{_values(check)} in {checks[check]}" for check in ValueCheck if checks[check])
    found = _tally(kind for result in results for kind in kinds(result))
    counts = Counter(result.status for result in results)
    statuses = ", ".join(f"{counts[status]} {status}" for status in reversed(Status) if counts[status])
    emulated = {result.backend.emulated for result in results if result.backend}
    if True in emulated:
        statuses += "; emulated on the CPU in part" if False in emulated else "; emulated on the CPU"
    grades = Counter(result.grade for result in results)
    graded = listing(f"{grades[grade]} {grade}" for grade in reversed(Grade) if grades[grade])
    opening = "; ".join(
        filter(None, [graded and f"grades: {graded}", values and f"values {values}", found and f"findings: {found}"])
    )
    return [opening, statuses] if opening else [statuses]


def _speaks_of_values(result: Result) -> bool:
    is_recording = bool(result.command) and result.status is Status.OK
    return (bool(result.cases) and not is_recording) or result.values is not ValueCheck.UNCHECKED


def _values(check: ValueCheck) -> str:
    return "match" if check is ValueCheck.MATCHED else check


def _tally(found: Iterable[str]) -> str:
    counts = Counter(found)

    def phrase(kind: str) -> str:
        is_noun = kind not in (Severity.WRONG, "accepted")
        return counted(counts[kind], kind) if is_noun else f"{counts[kind]} {kind}"

    return ", ".join(phrase(kind) for kind in KINDS if counts[kind])


def label(finding: Finding, *, is_notice: bool) -> str:
    """As in `hazard`, `hazard, notice` or `hazard, accepted`. Empty for a refusal."""
    standing = "accepted" if finding.accepted is not None else "notice" if is_notice else None
    return ", ".join(filter(None, [finding.severity, standing]))


def place(finding: Finding) -> str:
    return ", ".join(filter(None, [finding.location, finding.case_id and f"case {finding.case_id}"]))


def heading(finding: Finding, *, is_notice: bool) -> str:
    return ": ".join(filter(None, [_named(finding, is_notice), place(finding)]))


def one_line(finding: Finding, *, is_notice: bool) -> str:
    """With the reason for which it was accepted, or else the start of its message."""
    why = finding.message.partition("\n")[0] if finding.accepted is None else " ".join(finding.accepted.split())
    return ": ".join(filter(None, [_named(finding, is_notice), finding.location, why]))


def _named(finding: Finding, is_notice: bool) -> str:
    words = label(finding, is_notice=is_notice)
    return f"[{words}] {finding.code}" if words else finding.code


def explanation(finding: Finding) -> str:
    """What happened, where else, and what to do or why nothing need be done."""
    also = [f"also: {'; '.join(finding.also)}"] if finding.also else []
    ending = f"next: {finding.next}" if finding.accepted is None else f"accepted: {finding.accepted}"
    return "\n".join([finding.message, *also, ending])


def where_it_ran(result: Result) -> list[str]:
    backend = result.backend
    if backend is None or not result.cases:
        return []
    if backend.emulated:
        return [f"the CPU, emulated: nothing ran on {'a GPU' if backend.device == 'cpu' else backend.device}"]
    return [backend.device]


def exercised(measured: Exercised | None) -> list[str]:
    """The count, and the first few that were missed."""
    if measured is None:
        return []
    lines = [f"{measured.reached} of {counted(measured.total, 'target')}"]
    lines += [f"missed at {each.location}, {each.what}" for each in measured.missed[:_MISSED_SHOWN]]
    if more := len(measured.missed[_MISSED_SHOWN:]):
        lines.append(f"and {more} more, which --json lists")
    return lines
