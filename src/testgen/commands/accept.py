"""`testgen accept`: run the tests, and write today's findings to the file of accepted findings."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from testgen.commands import outputs
from testgen.commands.generate import generate
from testgen.commands.guard import command
from testgen.commands.run import RunChoices, run
from testgen.model.acceptance import Acceptance
from testgen.model.findings import Code, Finding, FindingError, Severity, occurrences_of
from testgen.model.header import parse_header
from testgen.model.progress import Progress
from testgen.model.result import Result
from testgen.model.status import Status, worst
from testgen.model.words import counted, listing
from testgen.pipeline.causes import by_cause
from testgen.pipeline.results import noted, stopped
from testgen.project import accepted, accepted_edits
from testgen.project.interrupts import Interrupted
from testgen.project.names import is_same_api
from testgen.project.options import Options, check_flags, usage_error
from testgen.project.paths import TEST_OPENING, head_of
from testgen.project.recipe import archive_of, operator_of
from testgen.project.settings import Settings
from testgen.runner import Runner

_NAME = "testgen accept"
_UNACCEPTABLE = "It can't be accepted, since the checking stops there, and would miss any other fault."


@command
def accept(
    paths: Sequence[Path], reason: str, codes: Sequence[str], flags: Options, runner: Runner, progress: Progress
) -> list[Result]:
    check_flags(flags, _NAME)
    reason = " ".join(reason.encode(errors="replace").decode().split())
    if not reason:
        raise usage_error(_NAME, "--reason is empty: say why these findings may stay")
    known = [code for code in Code if code.severity]
    if unknown := [code for code in codes if code not in known]:
        raise usage_error(_NAME, f"--code {unknown[0]} isn't a fault of an operator: choose from {', '.join(known)}")
    outputs.begin(flags, paths[0], paths)
    try:
        results = _findings_today(paths, flags, runner, progress)
    except Interrupted as stop:  # nothing is accepted, so the findings stand
        raise Interrupted(outputs.finish(flags, stop.results)) from None
    subjects: dict[tuple[Path, str], list[int]] = defaultdict(list)  # an entrypoint may have several tests
    for position, result in enumerate(results):
        if result.operator and result.backend and result.status in (Status.PASSED, Status.UNVERIFIED, Status.FAILED):
            subjects[Path(result.operator), result.api_name or ""].append(position)
    for (operator, api), positions in subjects.items():
        own = [results[position] for position in positions]
        try:
            own = _accepted(operator, api, own, reason, codes)
        except FindingError as error:
            own = [stopped(result, error) for result in own]
        for position, result in zip(positions, own, strict=True):
            results[position] = result
    return outputs.finish(flags, results)


def _findings_today(paths: Sequence[Path], flags: Options, runner: Runner, progress: Progress) -> list[Result]:
    """What `gen` would find for an operator or a folder, and `run` for a test. Nothing is written."""
    flags = replace(flags, writes_nothing=True, validate_all=True, html=None, junit_xml=None, sarif=None)
    given = {path: _tests_at(path) for path in paths}
    others = [path for path, tests in given.items() if not tests]
    results = generate(others, flags, runner, progress) if others else []
    for test in dict.fromkeys(chain.from_iterable(given.values())):
        try:
            header = parse_header(head_of(test), str(test))
            if not flags.api or is_same_api(flags.api, header.api_name):
                operator = operator_of(test, header)
                archive = archive_of(operator, header, test)
                baseline = archive if header.needs_baseline and archive.is_file() else None
                results += run(test, operator, flags, runner, RunChoices(ref_result=baseline, archives=False))
        except FindingError as error:  # one test mustn't lose the others' results
            results.append(Result.of(error.finding, str(test)))
    if not results:
        raise usage_error(_NAME, f"none of these tests is of {flags.api}")
    return results


def _tests_at(path: Path) -> list[Path]:
    """A test, or those in a folder of the mirror tree. Any other folder stands for its operators."""
    is_mirror = os.path.isdir(path) and Settings().is_in_mirror(path)
    files = sorted(path.rglob("*.py")) if is_mirror else [path]
    return [file for file in files if head_of(file).startswith(TEST_OPENING)]


def _accepted(operator: Path, api: str, results: list[Result], reason: str, codes: Sequence[str]) -> list[Result]:
    def is_chosen(finding: Finding) -> bool:
        is_meant = finding.code in codes if codes else finding.severity is not Severity.WRONG
        return is_meant and finding.is_acceptable and finding.accepted is None

    outdated = set.intersection(*(set(result.outdated) for result in results))
    kept = [each for each in accepted.accepted_for(operator, api) if each not in outdated]
    new = [each for r in results for each in _acceptances(r, list(filter(is_chosen, _occurrences(r))), reason)]
    file = accepted.file_for(operator)
    accepted_edits.store(file, operator, api, [*kept, *new])
    concluded = []
    for result in results:
        chosen = [replace(each, accepted=reason) for each in _occurrences(result) if is_chosen(each)]
        left = [each for each in occurrences_of(result.findings) if not is_chosen(each)]
        notices = [each for each in occurrences_of(result.notices) if each.severity and not is_chosen(each)]
        done = "nothing new to accept"
        if chosen:
            done = f"accepted {counted(len(by_cause(chosen)), 'finding')} in {os.path.relpath(file)}"
        if outdated:
            done += "; removed what no longer occurs"
        findings = tuple(map(_with_advice, by_cause(left)))
        status = worst([Status.OK, *(each.code.status for each in left)])
        result = replace(result, status=status, findings=findings, notices=by_cause([*chosen, *notices]))
        result = replace(result, coverage=(done, *result.coverage), test_file=None, archive=None)
        absent = [code for code in codes if all(each.code != code for each in _occurrences(result))]
        concluded.append(noted(result, gaps=[f"there is no {listing(absent, 'or')} to accept"] if absent else []))
    return concluded


def _occurrences(result: Result) -> list[Finding]:
    return occurrences_of([*result.findings, *result.notices])


def _acceptances(result: Result, chosen: list[Finding], reason: str) -> Iterator[Acceptance]:
    """A hazard is the same in any case. A wrong result is accepted case by case, unless it is in all of them."""
    cases = {case.id for case in result.cases}
    for finding in chosen:
        assert finding.identity is not None
        showing = {each.case_id for each in chosen if each.identity == finding.identity}
        is_general = not finding.extent and (finding.severity is not Severity.WRONG or cases <= showing)
        case_id = None if is_general else finding.case_id
        yield Acceptance(finding.identity, reason, finding.layout, case_id, finding.extent)


def _with_advice(finding: Finding) -> Finding:
    if finding.severity is None:
        return finding
    flags = " ".join(dict.fromkeys(f"--code {each.code}" for each in finding.occurrences))
    advice = (
        f"To accept it, give {flags}." if all(each.is_acceptable for each in finding.occurrences) else _UNACCEPTABLE
    )
    return replace(finding, next=f"{finding.next} {advice}")
