"""End a run at its first finding, which is all that is asked about a mutant."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from testgen.runtime.process.channel import Channel


class _Found(BaseException):
    """No Exception, so that neither the test nor the runner takes it for the operator's."""


class _StoppingChannel(Channel):
    def send(self, kind: str, value: Any = None) -> None:
        super().send(kind, value)
        if kind == "findings":
            raise _Found


@contextmanager
def until_first_fault(channel: Channel) -> Iterator[Channel]:
    stopping = object.__new__(_StoppingChannel)
    stopping.__dict__ = vars(channel)  # one stream, one lock and one current case
    with suppress(_Found):
        yield stopping
