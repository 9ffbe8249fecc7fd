"""Which findings decide the status, and which are only notices: those accepted, or milder than `--fail-on`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from testgen.model.acceptance import Acceptance
from testgen.model.findings import Code, Finding, Identity, Severity
from testgen.model.header import Header
from testgen.model.location import Location
from testgen.model.run import RunRequest, RunResult
from testgen.model.words import listing
from testgen.pipeline.keys import identified
from testgen.pipeline.unusual import with_unusual
from testgen.project import accepted

_END_THE_RUN = (Code.IMPORT_ERROR, Code.CRASH, Code.TIMEOUT)
_END_THE_CASE = (Code.KERNEL_ERROR, Code.OPERATOR_ERROR)


@dataclass(frozen=True)
class Gate:
    fail_on: Severity
    acceptances: tuple[Acceptance, ...]

    @classmethod
    def of(cls, request: RunRequest) -> Self:
        known = accepted.accepted_for(Path(request.operator_path), request.header.api_name)
        return cls(request.options.fail_on, known)

    def marked(self, occurrences: Iterable[Finding]) -> list[Finding]:
        """With the reason on each that is accepted."""
        return [replace(finding, accepted=self._reason(finding)) for finding in occurrences]

    def lets_through(self, finding: Finding) -> bool:
        is_mild = finding.severity is not None and finding.severity.rank > self.fail_on.rank
        return is_mild or self._reason(finding) is not None

    def _reason(self, finding: Finding) -> str | None:
        reasons = (each.reason for each in self.acceptances if finding.is_acceptable and each.covers(finding))
        return next(reasons, None)


def prepared(findings: Iterable[Finding], request: RunRequest, outcome: RunResult) -> tuple[Finding, ...]:
    """With what a gate goes by."""
    findings = (replace(each, is_acceptable=_hides_nothing(each, request.header, outcome)) for each in findings)
    return identified(with_unusual(list(findings), request), request.operator_path)


def failing_part(request: RunRequest, outcome: RunResult) -> tuple[Finding, ...]:
    """Those of a run's own findings that will decide its status."""
    gate = Gate.of(request)
    pairs = zip(outcome.findings, prepared(outcome.findings, request, outcome), strict=True)
    return tuple(finding for finding, judged in pairs if not gate.lets_through(judged))


def _hides_nothing(finding: Finding, header: Header, outcome: RunResult) -> bool:
    """Whether the checking went on after it. If not, accepting it would turn an unchecked operator green."""
    if finding.severity is None or finding.code in _END_THE_RUN or not outcome.is_complete:
        return False
    if finding.code is Code.MISMATCH:
        stops_at_first = header.mode == "standalone" and header.format is None
        return bool(finding.extent) and not stops_at_first  # another shape or dtype leaves the values uncompared
    if finding.code in _END_THE_CASE or (finding.case_id and finding.code is Code.SHARED_MEMORY):
        stopped = {each.case_id for each in outcome.findings if each.code in (*_END_THE_CASE, Code.SHARED_MEMORY)}
        return finding.case_id is not None and any(case.id not in stopped for case in outcome.cases)
    return True


def outdated(gate: Gate, occurrences: Sequence[Finding], request: RunRequest, outcome: RunResult) -> list[Acceptance]:
    """The accepted faults that this run looked for, and didn't find."""
    is_whole = outcome.is_complete and not outcome.is_partial and request.case_id is None and not request.header.style
    if not is_whole or not all(each.is_acceptable for each in occurrences):
        return []
    unseen = [] if request.options.compile_for else [Code.COMPILE_ERROR, Code.SHARED_MEMORY]
    meets_baseline = request.compare_with or (outcome.archive_change and outcome.archive_change.is_none)
    if request.header.needs_baseline and not meets_baseline:
        unseen.append(Code.MISMATCH)
    return [
        each for each in gate.acceptances if each.identity.code not in unseen and not any(map(each.covers, occurrences))
    ]


def notices_of(gone: Iterable[Acceptance], occurrences: Sequence[Finding], operator: Path) -> Iterator[Finding]:
    alike: dict[Identity, list[str]] = defaultdict(list)
    for each in gone:
        alike[each.identity].append(each.layout or each.case_id or "any case")
    for identity, forms in alike.items():
        message = f"the accepted {_described(identity)} no longer occurs"
        if any(each.identity == identity for each in occurrences):
            message += f" as it did in {listing(forms)}"
        own = replace(identity, code=Code.NO_LONGER_OCCURS, output=f"{identity.code} {identity.output}")
        yield Finding(Code.NO_LONGER_OCCURS, message, where=Location.of(accepted.file_for(operator)), identity=own)


def _described(identity: Identity) -> str:
    subject = identity.argument or identity.output
    parts = [identity.code, subject and f"of {subject}", identity.function and f"in {identity.function}"]
    return " ".join(filter(None, parts))
