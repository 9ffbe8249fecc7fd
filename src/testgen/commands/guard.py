"""What every command promises: results whatever goes wrong, and a key for each finding."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from testgen.model.result import Result
from testgen.pipeline.keys import with_keys
from testgen.pipeline.results import finding_for
from testgen.project.interrupts import Interrupted
from testgen.source.surroundings import forget_listings

P = ParamSpec("P")


def command(function: Callable[P, list[Result]]) -> Callable[P, list[Result]]:
    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> list[Result]:
        forget_listings()
        try:
            return with_keys(function(*args, **kwargs))
        except Interrupted as stop:
            stop.results = with_keys(stop.results)
            raise
        except Exception as error:
            return refusal(error)

    return guarded


def refusal(error: Exception, operator: str | None = None) -> list[Result]:
    """Where the work never began."""
    return with_keys([Result.of(finding_for(error, operator), operator)])
