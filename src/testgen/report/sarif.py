"""Results as SARIF 2.1.0, for code scanning. What kept an operator from a verdict is a notification, not a result."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from testgen.model.findings import Code, Finding, Severity
from testgen.model.resources import installed_version
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.report import wording
from testgen.report.document import overall_status

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
_LEVELS = {Severity.WRONG: "error", Severity.HAZARD: "warning", Severity.LIMIT: "note"}
_NO_VERDICT = {Status.ERROR: "error", Status.REFUSED: "error", Status.NOT_RUN: "warning"}  # with each one's level

Json = dict[str, Any]


def as_sarif(results: Sequence[Result]) -> str:
    root = _root(results)
    alerts: dict[object, tuple[Result, Finding]] = {}
    for result in results:
        for finding in (*result.findings, *result.notices):
            if finding.code.status not in _NO_VERDICT:  # an operator's two tests show one fault twice
                fault = _fingerprint(result, finding, root), finding.where, finding.accepted
                alerts.setdefault(fault, (result, finding))
    rules = list(dict.fromkeys(finding.code for _, finding in alerts.values()))
    entries = [_alert(result, finding, rules, root) for result, finding in alerts.values()]
    if any("suppressions" in entry for entry in entries):  # the standard wants it on all of them, or on none
        entries = [{**entry, "suppressions": entry.get("suppressions", [])} for entry in entries]
    invocation = {
        "executionSuccessful": _is_usable(results),
        "toolExecutionNotifications": [each for result in results for each in _notifications(result, root)],
    }
    summaries = [
        {"operator": _operator(each, root), "entrypoint": each.api_name, "status": each.status, "values": each.values}
        for each in results
    ]
    driver = {"name": "testgen", "version": installed_version(), "rules": [_rule(code) for code in rules]}
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {_ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "invocations": [invocation],
        "results": entries,
        "properties": {"status": overall_status(results), "operators": summaries},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _is_usable(results: Sequence[Result]) -> bool:
    """GitHub discards a run that isn't, and keeps its alerts open. So one refusal mustn't spoil a whole batch."""
    for result in results:
        is_lost = any(finding.code is Code.WORKER_LOST for finding in result.findings)
        is_interrupted = result.status is Status.NOT_RUN and not result.findings
        if is_lost or is_interrupted or result.status is Status.ERROR:
            return False
    return any(result.status not in (*_NO_VERDICT, Status.SKIPPED) for result in results)


def _level(code: Code) -> str:
    if code.severity:
        return _LEVELS[code.severity]
    return "error" if code.status.exit_code else "note"


def _rule(code: Code) -> Json:
    title = code.replace("-", " ").capitalize()
    return {
        "id": code,
        "shortDescription": _message(title),
        "fullDescription": _message(f"{title}. {code.advice}"),
        "help": _message(code.advice),
        "defaultConfiguration": {"level": _level(code)},
        "properties": {"tags": ["correctness", *filter(None, [code.severity])]},
    }


def _alert(result: Result, finding: Finding, rules: list[Code], root: Path) -> Json:
    about = ", ".join(filter(None, [result.api_name, finding.case_id and f"case {finding.case_id}"]))
    facts = {
        "severity": finding.severity,
        "notice": finding not in result.findings,
        "operator": _operator(result, root),
        "entrypoint": result.api_name,
        "case": finding.case_id,
        "values": result.values,
    }
    alert = {
        "ruleId": finding.code,
        "ruleIndex": rules.index(finding.code),
        "level": _level(finding.code),
        "message": _message(": ".join(filter(None, [about, wording.explanation(finding)]))),
        "locations": _locations(result, finding, root),
        "partialFingerprints": {"testgenKey/v1": _fingerprint(result, finding, root)},
        "properties": {key: value for key, value in facts.items() if value is not None},
    }
    if finding.accepted is not None:
        alert["suppressions"] = [{"kind": "external", "status": "accepted", "justification": finding.accepted}]
    return alert


def _notifications(result: Result, root: Path) -> Iterator[Json]:
    def notification(level: str, name: str, text: str, finding: Finding | None) -> Json:
        message = _message(": ".join(filter(None, [wording.subject(result), text])))
        locations = _locations(result, finding, root)
        return {"level": level, "descriptor": {"id": name}, "message": message, "locations": locations}

    for finding in (*result.findings, *result.notices):
        if level := _NO_VERDICT.get(finding.code.status):
            yield notification(level, finding.code, wording.explanation(finding), finding)
    if not result.findings and result.status in (*_NO_VERDICT, Status.UNVERIFIED):
        text = "\n".join([result.status, *result.gaps])
        yield notification(_NO_VERDICT.get(result.status, "note"), result.status, text, None)


def _message(text: str) -> Json:
    """Braces would be read as placeholders, and `kernel[grid](x)` as a link."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text).replace("](", "] (")}


def _fingerprint(result: Result, finding: Finding, root: Path) -> str:
    """Operators that share a kernel share its findings' keys."""
    return hashlib.sha256(ascii([_operator(result, root), result.api_name, finding.key]).encode()).hexdigest()[:32]


def _root(results: Sequence[Result]) -> Path:
    """The repository that holds the operators. That of the current folder comes first, as it may have submodules."""
    here = Path.cwd()
    first = next((_real(result.operator) for result in results if result.operator), here)
    repositories = [folder for folder in (here, *here.parents, *first.parents) if os.path.exists(folder / ".git")]
    workspace = _real(os.environ.get("GITHUB_WORKSPACE") or here)
    return next((folder for folder in (*repositories, workspace) if first.is_relative_to(folder)), here)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _operator(result: Result, root: Path) -> str | None:
    return _artifact(_real(result.operator), root)["uri"] if result.operator else None


def _artifact(path: Path, root: Path) -> dict[str, str]:
    if not path.is_relative_to(root):
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.relative_to(root).as_posix())), "uriBaseId": _ROOT}


def _locations(result: Result, finding: Finding | None, root: Path) -> list[Json]:
    """Code scanning shows only a line of a file in the repository. Failing the finding's own, it is the operator's."""
    places = [(_real(finding.where.path), finding.where.line)] if finding and finding.where else []
    places += [(_real(path), None) for path in [result.operator or result.test_file] if path]
    places.sort(key=lambda place: (not os.path.isfile(place[0]), not place[0].is_relative_to(root)))
    return [
        {"physicalLocation": {"artifactLocation": _artifact(path, root), "region": {"startLine": max(line or 1, 1)}}}
        for path, line in places[:1]
    ]
