"""Judges a report's comparisons again, from their raw data."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.record import ReplayRequest
from testgen.model.run import CaseResult, RecordedComparison
from testgen.model.status import Status
from testgen.runtime.accuracy import Calibration, Comparison, Standard, judgement
from testgen.runtime.harness.evidence import decode, fetched, mismatches
from testgen.runtime.process.channel import Channel


def replay(request: ReplayRequest, channel: Channel) -> None:
    channel.send("tolerances", judgement.tolerances())
    for case in request.cases:
        judged = [(e, _judge_again(e, Path(request.folder))) for e in request.comparisons if e.case_id == case.id]
        wrong = [(evidence, comparison) for evidence, comparison in judged if not comparison.passed]
        channel.case_id = case.id
        for evidence, comparison in wrong:
            for finding in mismatches(comparison, evidence.against, list(case.launches)):
                channel.report(finding.at(case.id))
        ratios = [comparison.error_ratio for _, comparison in judged if comparison.error_ratio is not None]
        status = Status.UNVERIFIED
        if judged:
            status = Status.FAILED if wrong else Status.PASSED
        values = sum(comparison.values for _, comparison in judged)
        channel.send("cases", CaseResult(case.id, status, max(ratios, default=None), case.launches, values=values))


def _judge_again(evidence: RecordedComparison, folder: Path) -> Comparison:
    try:
        actual, golden, inputs, known = (
            decode(node, partial(fetched, folder))
            for node in (evidence.actual, evidence.reference, evidence.inputs, evidence.calibration)
        )
        standard = Standard(evidence.policy, evidence.compute, inputs, known and Calibration(*known), evidence.tf32)
        standard = replace(
            standard,
            accuracy=evidence.accuracy,
            tolerance=evidence.tolerance,
            shortcuts=evidence.shortcuts,
            dtype_close=evidence.dtype_close,
        )
        return judgement.judge(
            actual, golden, standard, evidence.path, overlooks_undefined=evidence.overlooks_undefined
        )
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        problem = "a tensor is missing" if isinstance(error, OSError) else str(error)
        raise FindingError(Code.BAD_REPORT, f"the data of case {evidence.case_id} is damaged: {problem}") from None
