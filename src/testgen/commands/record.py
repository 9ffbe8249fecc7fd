"""`testgen record`: run a project's own suite or script, and keep what it shows of each operator's calls."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.commands import outputs, suites
from testgen.commands.guard import command
from testgen.model import suite
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.result import OracleInfo, Result
from testgen.model.status import Status
from testgen.model.suite import SuiteOutcome
from testgen.pipeline import recording_files, suite_verdict
from testgen.pipeline.results import stopped
from testgen.project.interrupts import Interrupted, unfinished
from testgen.project.options import Options
from testgen.runner import suite as runner

_OBSERVER = "testgen.runtime.recording.observer:CallObserver"
_NOTHING = "no test called an operator of this project with a tensor, so nothing was recorded"
_WHERE = "Check that the tests import the operators from their source folder, and not from an installed copy."


@command
def record(words: Sequence[str], flags: Options, *, output: int | None) -> list[Result]:
    """The suite's result, and one for each entrypoint. `output` is the descriptor for the suite's standard output."""
    suite_command = suites.checked("record", words, flags)
    request = replace(suites.request_for("record", suite_command.words, flags, _OBSERVER), is_supervised=True)
    # torch.compile would take over the frames that are traced.
    variables = {"TORCHDYNAMO_DISABLE": "1"}
    with tempfile.TemporaryDirectory(prefix="testgen-suite-", ignore_cleanup_errors=True) as folder:
        try:
            outcome = runner.run(suite_command, request, Path(folder), output=output, variables=variables)
        except KeyboardInterrupt:
            results = _results(words, suite.outcome_in(Path(folder)), flags)
            raise Interrupted(outputs.finish(flags, [*results, unfinished()])) from None
        except FindingError as error:
            return outputs.finish(flags, [stopped(Result(None, Status.OK, command=tuple(words)), error)])
    return outputs.finish(flags, _results(words, outcome, flags))


def _results(words: Sequence[str], outcome: SuiteOutcome, flags: Options) -> list[Result]:
    """A test that fails or is cut short has still shown its calls, so it is only a notice."""
    verdict = replace(
        suite_verdict.conclude(words, outcome, flags.compile_for), oracle=OracleInfo(), gaps=tuple(outcome.gaps)
    )
    recorded = list(recording_files.keep(outcome.calls.values(), force=flags.force))
    own = tuple(each for each in verdict.findings if each.code is Code.INTERNAL)
    if recorded and not own:
        notices = tuple(each for each in verdict.findings if each.code is not Code.NOTHING_COMPARED)
        return [replace(verdict, status=Status.OK, findings=(), notices=notices), *recorded]
    if not verdict.findings:
        verdict = replace(verdict, status=Status.REFUSED, findings=(Finding(Code.NO_OPERATOR, _NOTHING, next=_WHERE),))
    return [verdict, *recorded]
