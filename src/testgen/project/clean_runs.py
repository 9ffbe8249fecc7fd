"""Which tests have run clean on this machine, as they are now. A batch leaves out only those.

It is kept in the cache, and not in the test, so that a test's bytes don't depend on where it was written, and a fresh
checkout takes nothing on trust.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from testgen.model.digests import digest_of_file
from testgen.model.findings import Finding, FindingError, Severity
from testgen.model.resources import cache_folder
from testgen.model.result import Result
from testgen.model.run import RunResult
from testgen.model.serial import from_json, to_json
from testgen.model.status import Status
from testgen.project.accepted import accepted_for
from testgen.project.targets import Target
from testgen.source.imports import digest_with_imports

_FORMAT = 4


def last_clean_run(target: Target) -> Result | None:
    """An `ok` that repeats what that run left open, if nothing has changed that it rested on."""
    # There may be none, or a damaged one. A bad file of accepted findings is for the run to report.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, FindingError):
        if target.existing and accepted_for(target.file.path, target.existing.api_name):
            return None  # each would be a notice, whether or not it still occurs
        entry = json.loads(_entry_of(target.test).read_bytes())
        if entry["for"] == _identity(target) and all(digest_of_file(p) == then for p, then in entry["read"].items()):
            result = target.unchanged(Status(entry["status"]))
            gaps = tuple(dict.fromkeys([*entry["gaps"], *result.gaps]))
            limits = tuple(from_json(Finding, each) for each in entry["limits"])
            if not limits or target.options.run.fail_on is not Severity.LIMIT:
                return replace(result, assumptions=tuple(entry["assumptions"]), gaps=gaps, notices=limits)
    return None


def strike_out(target: Target) -> None:
    with suppress(OSError):
        _entry_of(target.test).unlink()


def record(target: Target, result: Result, outcome: RunResult | None) -> None:
    """Only a whole run that found nothing but limits, which many sound operators have."""
    if result.status not in (Status.PASSED, Status.UNVERIFIED) or not outcome or outcome.is_partial:
        return
    if any(each.severity is not Severity.LIMIT or each.accepted is not None for each in result.notices):
        return
    read = dict(outcome.read)
    if result.status is Status.UNVERIFIED and target.recipe.mode == "differential":  # all that it is held to
        baseline = os.path.abspath(target.recipe.archive)
        read[baseline] = digest_of_file(baseline)
    with suppress(OSError):
        known = {"for": _identity(target), "status": result.status, "read": read, "limits": to_json(result.notices)}
        entry = _entry_of(target.test)
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps(known | {"assumptions": result.assumptions, "gaps": result.gaps}))


def _entry_of(test: Path) -> Path:
    return cache_folder() / "clean" / hashlib.sha256(os.fsencode(os.path.realpath(test))).hexdigest()[:32]


def _identity(target: Target) -> str:
    options = target.options
    parts = [_FORMAT, target.recipe.sources, digest_with_imports(target.test), options.run.policy, options.triton]
    return " ".join(str(part) for part in (*parts, options.production, options.device_memory) if part)
