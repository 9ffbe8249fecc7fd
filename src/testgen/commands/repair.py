"""`testgen repair`: run a test that exists, mend what is the test's fault, and say what isn't."""

from dataclasses import replace
from pathlib import Path

from testgen.commands import outputs
from testgen.commands.guard import command
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.repair import gaps_of
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.pipeline.existing import open_test
from testgen.pipeline.job import Job
from testgen.pipeline.large_sizes import with_large_sizes
from testgen.pipeline.report_file import recorded
from testgen.pipeline.results import stopped
from testgen.pipeline.stored_repairs import Repairer
from testgen.pipeline.verdict import Verdict
from testgen.project import files
from testgen.project.options import Options, check_flags
from testgen.project.settings import Settings
from testgen.runner import Runner


@command
def repair(test: Path, operator: Path, flags: Options, runner: Runner) -> list[Result]:
    check_flags(flags, "testgen repair")
    options = Settings().merged(operator, flags)
    outputs.begin(options, operator, [test])
    with Job(operator, options.run, runner, options.report) as job:
        result = recorded(_repair(test, job, options), job)
    return outputs.finish(options, [result])


def _repair(test: Path, job: Job, options: Options) -> Verdict:
    result = Result(str(job.operator), Status.OK, test_file=str(test))
    outcome = None
    try:
        existing = open_test(test, job)
        result = existing.described_in(result)
        if files.is_same_file(test, job.operator):
            raise FindingError(Code.CANNOT_WRITE, "this is the operator's own file, which is never written")
        if existing.request.header.style:
            message = "a test in PyTorch's style is repaired by generating it again"
            advice = "Use `testgen gen --style pytorch`."
            raise FindingError(Code.USAGE, message, where=Location.of(test), next=advice)
        data = test.read_bytes()
        text, encoding = files.decoded(data)
        repaired = Repairer(job, existing.request, text, options).repair()
        final = repaired.revision
        outcome = with_large_sizes(job, existing.request, repaired.outcome, final.text)
        result = replace(existing, text=final.text).concluded(result, outcome)
        gaps = [*(f"not repaired: {reason}" for reason in repaired.reasons), *gaps_of(final.stored.plan.repairs)]
        result = replace(result, minimal_case=repaired.minimal_case, gaps=(*dict.fromkeys(gaps), *result.gaps))
        if final.text != text:
            if test.read_bytes() != data:
                raise FindingError(Code.CANNOT_WRITE, "the test changed while it was being repaired", next="Try again.")
            files.write_atomically(test, [final.text.encode(encoding, "backslashreplace")])
            result = replace(result, repairs=final.done)
    except Exception as error:
        result = stopped(result, error)
    return Verdict(result, outcome)
