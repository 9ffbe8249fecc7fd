"""A fault that shows only on inputs unlike the recorded ones is a hazard, and no more."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.model.case import Case
from testgen.model.findings import Finding, Severity
from testgen.model.precedent import Habits
from testgen.model.run import RunRequest
from testgen.model.words import listing
from testgen.testfile.loader import load

_MOST_NAMED = 3


def with_unusual(findings: list[Finding], request: RunRequest) -> list[Finding]:
    habits = request.header.habits
    faults = [each for each in findings if each.severity is Severity.WRONG and not each.witness]
    if habits is None or not faults:
        return findings
    how = {case.id: _how_unusual(case, habits) for case in _cases(request)}
    usual = {each.code for each in faults if not how.get(each.case_id or "")}

    def marked(finding: Finding) -> Finding:
        if finding.severity is not Severity.WRONG or finding.witness or finding.code in usual:
            return finding
        return replace(finding, is_unusual=True, message=f"{finding.message}\n{how[finding.case_id or '']}")

    return list(map(marked, findings))


def _cases(request: RunRequest) -> Sequence[Case]:
    if request.trial_case:
        return [request.trial_case]
    try:
        return load(request.test_text or Path(request.test_path).read_text("utf-8-sig")).plan.cases
    except (OSError, SyntaxError, ValueError, RecursionError):  # the run has said so
        return ()


def _how_unusual(case: Case, habits: Habits) -> str:
    broken, others = habits.broken_by(case)[:_MOST_NAMED], habits.departures(case)
    parts = [
        broken and f"every recorded call has {listing(broken)}",
        others and f"no recorded call has {listing(others, 'or')}",
    ]
    return "; ".join(part for part in parts if part)
