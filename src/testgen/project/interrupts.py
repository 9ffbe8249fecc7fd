"""Signals that ask a process to stop. Each becomes a KeyboardInterrupt, so that everything is cleared up."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from testgen.model.result import Result
from testgen.model.status import Status

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(KeyboardInterrupt):
    """With a result for each file of the batch, finished or not."""

    def __init__(self, results: list[Result]) -> None:
        super().__init__()
        self.results = results


def unfinished(operator: str | None = None) -> Result:
    return Result(operator, Status.NOT_RUN, gaps=("the run was interrupted",))


def interrupt(*_: object) -> None:
    """A signal handler. Signals often come in pairs, and the second mustn't cut the clearing up short."""
    handled = sys.exc_info()[1]
    while handled and not isinstance(handled, KeyboardInterrupt):
        handled = handled.__context__
    if handled is None:
        raise KeyboardInterrupt


@contextmanager
def signals_held() -> Iterator[None]:
    """They arrive afterwards."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
