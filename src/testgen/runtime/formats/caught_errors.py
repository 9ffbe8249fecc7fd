"""A hand-written test may catch what the operator raises and carry on. That case hasn't passed."""

from testgen.model.findings import Code
from testgen.runtime.harness.session import Session


def report_caught_errors(session: Session) -> None:
    """The channel drops those that did get out, which it has seen already."""
    if session.header.format:
        return
    for finding in session.recorder.raised.values():
        if finding.code is not Code.INPUT_REJECTED:
            session.report(finding)
        elif not session.has_findings:  # the test may be checking just that
            session.channel.note("gaps", f"the test carries on after a call in which {finding.message}")
