"""Which tests have run clean on this machine, as they are now. A batch leaves out only those.

It is kept in the cache, and not in the test, so that a test's bytes don't depend on where it was written, and a fresh
checkout takes nothing on trust.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from testgen.model.resources import cache_folder
from testgen.model.status import Status
from testgen.project.targets import Target
from testgen.source.imports import digest_with_imports

_CLEAN = (Status.PASSED, Status.UNVERIFIED)


def last_clean_run(target: Target) -> Status | None:
    with suppress(OSError):
        entry = _entry_of(target.test).read_bytes()
        return next((status for status in _CLEAN if entry == _line(target, status)), None)
    return None


def record(target: Target, status: Status) -> None:
    """Any status but a clean one strikes the test out."""
    entry = _entry_of(target.test)
    with suppress(OSError):
        entry.unlink(missing_ok=True)
        if status in _CLEAN:
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(_line(target, status))


def _entry_of(test: Path) -> Path:
    return cache_folder() / "clean" / hashlib.sha256(os.fsencode(os.path.realpath(test))).hexdigest()[:32]


def _line(target: Target, status: Status) -> bytes:
    return f"{status} {target.recipe.sources} {digest_with_imports(target.test)} {target.options.run.policy}\n".encode()
