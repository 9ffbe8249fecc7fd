"""End a run at its first finding, which is all that is asked about a mutant."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from testgen.model.findings import Finding, Severity
from testgen.runtime.process.channel import Channel


class _Found(BaseException):
    """No Exception, so that neither the test nor the runner takes it for the operator's."""


class _StoppingChannel(Channel):
    known: set[object]

    def send(self, kind: str, value: Any = None) -> None:
        if kind == "findings" and _kind_of(value) in self.known:
            return
        super().send(kind, value)
        if kind == "findings":
            raise _Found


def _kind_of(finding: Finding) -> object:
    """Not its place, since a mutant is a copy. A hazard may show on another case of it."""
    return finding.code, finding.argument, finding.layout, finding.severity is Severity.WRONG and finding.case_id


@contextmanager
def until_first_fault(channel: Channel, known: Iterable[Finding]) -> Iterator[Channel]:
    stopping = object.__new__(_StoppingChannel)
    stopping.__dict__ = vars(channel)  # one stream, one lock and one current case
    stopping.known = set(map(_kind_of, known))
    with suppress(_Found):
        yield stopping
