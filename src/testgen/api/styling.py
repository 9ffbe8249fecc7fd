"""`--style pytorch`: restate a validated test, and run the result under pytest where its device is there."""

from dataclasses import replace

from testgen.analysis.passthrough import torch_operator
from testgen.api import files
from testgen.api.execution import Job
from testgen.api.writing import Writer
from testgen.model.findings import Code, distinct
from testgen.model.header import parse_header
from testgen.model.status import Status, worst
from testgen.model.style import PytorchStyle
from testgen.model.words import counted, listing
from testgen.render.pytorch_style import in_pytorch_style
from testgen.repair.table import Table


def restyled(standalone: str, style: PytorchStyle, writer: Writer, job: Job) -> str:
    draft, subject = job.draft, writer.subject
    dtypes = list(dict.fromkeys(row.dtype for row in Table(standalone).rows.values()))
    opinfo = None if subject.operator.kernels else torch_operator(subject.entry)
    tf32 = any("TF32" in note for note in draft.result.assumptions)
    text = in_pytorch_style(standalone, parse_header(standalone, ""), style, dtypes, opinfo=opinfo, tf32=tf32)
    if draft.result.status in (Status.PASSED, Status.UNVERIFIED):
        _try_under_pytest(text, writer, job)
    return text


def _try_under_pytest(text: str, writer: Writer, job: Job) -> None:
    draft, style = job.draft, writer.options.style or PytorchStyle()
    if style.fixtures:  # they come from a conftest.py, which only the file's own place has
        gap = "the cases ran, but the file itself didn't, since it uses fixtures: try it with `testgen run`"
        draft.update(gaps=(*draft.result.gaps, gap))
        return
    files.write_scratch(path := job.folder / "test" / writer.output.name, text)
    outcome = job.run(job.request(path, parse_header(text, ""), writer.subject.operator))
    absent = [finding.message for finding in outcome.findings if finding.code.status is Status.NOT_RUN]
    if absent or (not outcome.cases and outcome.gaps):
        gap = f"the cases ran, but the file itself didn't: {(absent or outcome.gaps)[0]}"
        draft.update(gaps=(*draft.result.gaps, gap))
        return
    # The runner's own comparator has passed the planned cases, and knows better than the file's simpler bound.
    strict = [f for f in outcome.findings if f.code is Code.MISMATCH and "opinfo" not in (f.case_id or "")]
    findings = distinct(finding for finding in outcome.findings if finding not in strict)
    gaps = [f"the file's own bound is too tight for {listing(f.case_id for f in strict)}, which will fail"] * bool(
        strict
    )
    samples = tuple(case for case in outcome.cases if "opinfo" in case.id)
    result = replace(draft.result, findings=findings, cases=draft.result.cases + samples)
    draft.result = replace(
        result,
        status=worst([result.status, *(finding.code.status for finding in findings)]),
        coverage=(*result.coverage, f"under pytest: {counted(len(outcome.cases), 'test')}, {len(samples)} from OpInfo"),
        gaps=(*result.gaps, *gaps),
    )
