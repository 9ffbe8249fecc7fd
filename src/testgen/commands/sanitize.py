"""`testgen sanitize`: run a project's own suite or script with the watchers on."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.commands import outputs, suites
from testgen.commands.guard import command
from testgen.model import suite
from testgen.model.findings import Code, Finding, FindingError, Severity
from testgen.model.result import Result
from testgen.model.status import Status, worst
from testgen.model.suite import SuiteCase, SuiteOutcome, SuiteRequest
from testgen.model.words import counted, listing
from testgen.pipeline import suite_acceptance, suite_verdict
from testgen.pipeline.results import stopped, with_finding
from testgen.project.interrupts import Interrupted, unfinished
from testgen.project.options import Options, usage_error
from testgen.runner import suite as runner
from testgen.runner import tritons

_NAME = "testgen sanitize"
_OBSERVER = "testgen.runtime.sanitizer.sanitizer:Sanitizer"


@command
def sanitize(
    words: Sequence[str], flags: Options, *, output: int | None, reason: str | None = None, codes: Sequence[str] = ()
) -> list[Result]:
    """`output` is the descriptor for the suite's standard output. With a `reason`, today's findings are accepted."""
    reason = _checked_reason(reason, codes)
    suite_command = suites.checked("sanitize", words, flags)
    request = request_for(suite_command.words, flags)
    with tempfile.TemporaryDirectory(prefix="testgen-suite-", ignore_cleanup_errors=True) as folder:
        try:
            outcome = runner.run(suite_command, replace(request, is_supervised=True), Path(folder), output=output)
        except KeyboardInterrupt:
            result = suite_verdict.conclude(words, suite.outcome_in(Path(folder)), flags.compile_for)
            findings = tuple(each for each in result.findings if each.case_id)
            status = worst([Status.NOT_RUN, *(each.code.status for each in findings)])
            result = replace(result, status=status, findings=findings, gaps=(*unfinished().gaps, *result.gaps))
            raise Interrupted(outputs.finish(flags, [result])) from None
        except FindingError as error:
            return outputs.finish(flags, [stopped(Result(None, Status.OK, command=tuple(words)), error)])
    done = [_accept(outcome, reason, codes)] if reason else []
    result = suite_verdict.conclude(words, outcome, flags.compile_for)
    versions = outcome.backend.versions if outcome.backend else {}
    if substitution := tritons.substitution(request.options.place, versions):
        result = with_finding(result, substitution)
    done += tritons.in_words(versions) if request.options.place.triton else []
    return outputs.finish(flags, [replace(result, coverage=(*done, *result.coverage))])


def request_for(arguments: Sequence[str], flags: Options) -> SuiteRequest:
    return suites.request_for("sanitize", arguments, flags, _OBSERVER)


def _checked_reason(reason: str | None, codes: Sequence[str]) -> str | None:
    known = [code for code in Code if code.severity]
    if unknown := [code for code in codes if code not in known]:
        raise usage_error(_NAME, f"--code {unknown[0]} isn't a fault of a kernel: choose from {', '.join(known)}")
    if reason is None:
        if codes:
            raise usage_error(_NAME, "--code needs --accept")
        return None
    if not (reason := " ".join(reason.encode(errors="replace").decode().split())):
        raise usage_error(_NAME, "--accept is empty: say why these findings may stay")
    return reason


def _accept(outcome: SuiteOutcome, reason: str, codes: Sequence[str]) -> str:
    """Writes them to the file, makes notices of them in the outcome, and says what it did."""

    def is_chosen(finding: Finding) -> bool:
        is_meant = finding.code in codes if codes else finding.severity is not Severity.WRONG
        return is_meant and finding.is_acceptable and finding.where is not None and finding.accepted is None

    def settled(case: SuiteCase) -> SuiteCase:
        left = tuple(each for each in case.findings if not is_chosen(each))
        moved = [*case.notices, *filter(is_chosen, case.findings)]
        notices = tuple(replace(each, accepted=reason) if is_chosen(each) else each for each in moved)
        if not left and case.failure:  # it was left out as an effect of what is now accepted
            left = (case.failure,)
        clean = Status.PASSED if case.skip_reason is None else Status.SKIPPED
        return replace(case, findings=left, notices=notices, status=worst([clean, *(f.code.status for f in left)]))

    chosen = [each for case in outcome.cases.values() for each in (*case.findings, *case.notices) if is_chosen(each)]
    if not chosen:
        return "nothing new to accept"
    files = suite_acceptance.store(chosen, reason, Path.cwd())
    outcome.cases = {name: settled(case) for name, case in outcome.cases.items()}
    outcome.exit_code = 0  # pytest's went by the findings
    count = len({(each.code, each.where) for each in chosen})
    return f"accepted {counted(count, 'finding')} in {listing(map(os.path.relpath, files))}"
