"""What the commands that run a project's own suite or script have in common."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from testgen.commands import outputs
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.suite import SuiteRequest
from testgen.pipeline import suite_acceptance
from testgen.pipeline.suite_device import device_of
from testgen.project import accepted
from testgen.project.options import Options, check_flags, flag, usage_error
from testgen.project.settings import Settings
from testgen.runner.suite import SuiteCommand

_UNSUPPORTED = {
    "remote": "a suite needs its whole checkout and its dependencies: install testgen on that host, and run it there",
    "report": "a suite makes its own comparisons, so there are none to record",
}


def checked(name: str, words: Sequence[str], flags: Options) -> SuiteCommand:
    """`name` is the command's. The files that the flags ask for are begun."""
    for option, why in _UNSUPPORTED.items():
        if getattr(flags, option) is not None:
            raise usage_error(f"testgen {name}", f"{flag(option)} can't go with {name}: {why}")
    check_flags(flags, f"testgen {name}")
    suite_command = _parsed(name, words)
    outputs.begin(flags, Path(suite_command.script or "pytest"), [Path(w) for w in words if w.endswith(".py")])
    return suite_command


def request_for(name: str, arguments: Sequence[str], flags: Options, observer: str) -> SuiteRequest:
    """With the settings of the current folder. `arguments` are pytest's, or the script."""
    here = Path("pyproject.toml")
    options = Settings().merged(here, flags)
    accepted.accepted_for(here, None)  # so that a damaged file is refused before the suite runs
    device = options.require or options.device or device_of(arguments)
    if not re.fullmatch(r"[A-Za-z_]\w*(:\d+)?", device):
        raise usage_error(f"testgen {name}", f"{device!r} is not a device name, like cuda or cuda:0")
    run = replace(options.run, keep_ptx=options.keep_ptx and os.path.abspath(options.keep_ptx))
    return SuiteRequest(device, run, observer, suite_acceptance.query())


def _parsed(name: str, words: Sequence[str]) -> SuiteCommand:
    words = list(words)
    if words[:1] in (["python"], ["python3"]):
        del words[: 2 if words[1:3] == ["-m", "pytest"] else 1]
    if words[:1] in (["pytest"], ["py.test"]):
        return SuiteCommand(None, tuple(words[1:]))
    if not words or not words[0].endswith(".py"):
        problem = "After `--`, give `pytest` and its arguments, or a SCRIPT.py and its arguments."
        raise usage_error(f"testgen {name}", problem)
    if not os.path.isfile(words[0]):
        raise FindingError(Code.UNREADABLE, "there is no such file", where=Location.of(words[0]))
    return SuiteCommand(words[0], tuple(words[1:]))
