"""What a command that executes writes besides its results: the report, the page and JUnit's file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.result import Result
from testgen.model.status import worst
from testgen.project import files
from testgen.project.options import Options

_UNFINISHED = Finding(Code.WORKER_LOST, "the command didn't finish")


def begin(options: Options, operator: Path, others: Sequence[Path | None]) -> None:
    """A command that is cut short mustn't leave an earlier run's pass. Nor may these replace its `others` files."""
    products = options.report, options.html, options.junit_xml
    for number, product in enumerate(products):
        if product:
            files.check_by_product(product, [operator, *others, *products[:number]])
    if options.report:
        from testgen.pipeline import report_file  # these three are slow to import, and seldom needed

        report_file.begin(options.report, operator, options.run)
    finish(replace(options, html=None), [Result.of(_UNFINISHED)])


def finish(options: Options, results: list[Result]) -> list[Result]:
    try:
        if options.html:
            from testgen.report.html import as_html

            files.write_atomically(options.html, as_html(results))
        if options.junit_xml:
            from testgen.report.ci import as_junit

            files.write_atomically(options.junit_xml, as_junit(results))
    except FindingError as error:
        last = results[-1]
        status = worst([last.status, error.finding.code.status])
        return [*results[:-1], replace(last, status=status, findings=(*last.findings, error.finding))]
    return results
