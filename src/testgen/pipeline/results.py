"""Adding to a result. Each function returns a new one, so a refusal still reports what was found before it."""

import errno
import traceback
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.operator import Considered
from testgen.model.result import Result
from testgen.model.status import worst


class Refusal(FindingError):
    """With what the user needs in order to go on: the candidates to choose from, or a spec to fill in."""

    def __init__(
        self,
        finding: Finding,
        *,
        candidates: tuple[str, ...] = (),
        considered: tuple[Considered, ...] = (),
        spec: str | None = None,
    ) -> None:
        super().__init__(finding.code, finding.message)
        self.finding = finding
        self.candidates = candidates
        self.considered = considered
        self.spec = spec


def noted(result: Result, *, assumptions: Iterable[str] = (), gaps: Iterable[str] = ()) -> Result:
    return replace(result, assumptions=(*result.assumptions, *assumptions), gaps=(*result.gaps, *gaps))


def with_finding(result: Result, finding: Finding) -> Result:
    """It goes first, as the one that ended the work."""
    return replace(result, status=worst([finding.code.status, result.status]), findings=(finding, *result.findings))


def stopped(result: Result, error: Exception) -> Result:
    """Whatever was raised becomes the result's first finding."""
    if isinstance(error, Refusal):
        result = replace(
            result, candidates=error.candidates or result.candidates, considered=error.considered, spec=error.spec
        )
    return with_finding(result, finding_for(error, result.operator))


def finding_for(error: Exception, operator: str | None) -> Finding:
    if isinstance(error, FindingError):
        return error.finding
    if isinstance(error, RecursionError):
        where = Location.of(operator) if operator else None
        return Finding(Code.TOO_LARGE, "the code is nested too deeply to follow", where=where)
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if is_full or "No usable temporary directory" in str(error):
        return Finding(Code.DISK_FULL, f"can't write a scratch file: {error}")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Finding(Code.INTERNAL, f"{error!r} at {Path(frame.filename).name}:{frame.lineno}")
