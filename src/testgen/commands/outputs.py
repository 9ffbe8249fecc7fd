"""What a command that executes writes besides its results: the report, the page, and the files for CI."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.result import Result
from testgen.model.status import worst
from testgen.pipeline.keys import with_keys
from testgen.project import files
from testgen.project.options import Options

_UNFINISHED = Finding(Code.WORKER_LOST, "the command didn't finish")


def begin(options: Options, operator: Path, others: Sequence[Path | None]) -> None:
    """A command that is cut short mustn't leave an earlier run's pass. Nor may these replace its `others` files."""
    products = options.report, options.html, options.junit_xml, options.sarif
    for number, product in enumerate(products):
        if product:
            files.check_by_product(product, [operator, *others, *products[:number]])
    if options.report:
        from testgen.pipeline import report_file  # these are slow to import, and seldom needed

        report_file.begin(options.report, operator, options.run)
    finish(options, [Result.of(_UNFINISHED)])


def finish(options: Options, results: list[Result]) -> list[Result]:
    """A file that can't be written is a finding of the last result, and stops none of the others."""
    for path, render in (options.html, _page), (options.junit_xml, _junit), (options.sarif, _sarif):
        try:
            if path:
                files.write_atomically(path, render(results))
        except FindingError as error:
            last = results[-1]
            status = worst([last.status, error.finding.code.status])
            results = [*results[:-1], replace(last, status=status, findings=(*last.findings, error.finding))]
    return results


def _page(results: list[Result]) -> str:
    from testgen.report.html import as_html

    return as_html(results)


def _junit(results: list[Result]) -> str:
    from testgen.report.ci import as_junit

    return as_junit(results)


def _sarif(results: list[Result]) -> str:
    from testgen.report.sarif import as_sarif

    return as_sarif(with_keys(results))
