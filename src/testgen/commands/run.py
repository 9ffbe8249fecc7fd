"""`testgen run`: execute a test, and reach a verdict."""

from dataclasses import replace
from pathlib import Path

from testgen.commands import outputs
from testgen.commands.guard import command
from testgen.model.result import Result
from testgen.pipeline.execution import RunChoices, run_test
from testgen.pipeline.existing import open_test
from testgen.pipeline.job import Job
from testgen.pipeline.report_file import recorded
from testgen.project.options import Options, check_flags, usage_error
from testgen.project.settings import Settings
from testgen.runner import Runner

__all__ = ["RunChoices", "built_case_ids", "run"]


@command
def run(test: Path, operator: Path, flags: Options, runner: Runner, choices: RunChoices, slot: int = 0) -> list[Result]:
    """Workers in different slots take different devices."""
    check_flags(flags, "testgen run")
    if choices.ref and choices.ref_result:
        raise usage_error("testgen run", "Give --ref or --ref-result, not both.")
    options = Settings().merged(operator, flags)
    outputs.begin(options, operator, [test, choices.ref, choices.ref_result])
    with Job(operator, replace(options.run, slot=slot), runner, options.report) as job:
        result = recorded(run_test(test, job, choices), job)
    return outputs.finish(options, [result])


def built_case_ids(test: Path, operator: Path, flags: Options, runner: Runner, slot: int = 0) -> list[str]:
    """Those of a differential test, where only building them can tell. Empty if they can't be built."""
    try:
        with Job(operator, replace(Settings().merged(operator, flags).run, slot=slot), runner) as job:
            outcome = runner.list_cases(open_test(test, job).request)
    except Exception:  # running the test will meet it too, and report it
        return []
    return [] if outcome.findings else list(dict.fromkeys(case.id for case in outcome.cases))
