"""Starts a project's own suite or script, and collects what it recorded."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from testgen.model import suite
from testgen.model.findings import Code, FindingError
from testgen.model.resources import PACKAGE
from testgen.model.suite import SuiteOutcome, SuiteRequest
from testgen.runner import tritons

_STARTUP = PACKAGE / "runtime/suites/startup"
_RUN_SCRIPT = (
    "import sys; sys.path[:] = [entry for entry in sys.path if entry]; import testgen_package; "
    "from testgen.runtime.suites.script_driver import main; main()"
)
_DEFAULTS = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
_CLEARING_UP = 10  # seconds for an interrupted suite


@dataclass(frozen=True)
class SuiteCommand:
    script: str | None  # None for pytest
    arguments: tuple[str, ...]

    @property
    def words(self) -> tuple[str, ...]:
        """Those that may name the suite's files."""
        return (self.script,) if self.script else self.arguments


def environment(request: SuiteRequest, folder: Path) -> dict[str, str]:
    """Puts the request in the folder. A process with these variables, and without a journal, is the suite's first."""
    request.write(folder)
    inherited = {name: value for name, value in os.environ.items() if name not in suite.VARIABLES}
    variables = _DEFAULTS | inherited | tritons.environment(request.options.place)
    theirs = inherited.get("PYTHONPATH", "")
    triton = variables.get("PYTHONPATH", "").removesuffix(theirs).rstrip(os.pathsep)
    path = os.pathsep.join(filter(None, [triton, str(_STARTUP), theirs]))
    # Or torch's import fails with that of any vendor's package. The one that is needed is loaded with the device.
    return variables | {"PYTHONPATH": path, suite.FOLDER: str(folder), "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}


def run(
    command: SuiteCommand,
    request: SuiteRequest,
    folder: Path,
    *,
    output: int | None,
    variables: Mapping[str, str] = MappingProxyType({}),
) -> SuiteOutcome:
    """`output` is the descriptor for the suite's standard output, if not our own."""
    python = request.options.place.python or sys.executable
    start: Sequence[str] = (
        ["-c", _RUN_SCRIPT, command.script] if command.script else ["-m", "pytest", "-ptestgen_pytest"]
    )
    try:
        process = subprocess.Popen(
            [python, *start, *command.arguments], stdout=output, env=environment(request, folder) | dict(variables)
        )
    except OSError as error:
        raise FindingError(Code.NO_WORKER, f"can't run {python}: {error.strerror}") from None
    try:
        process.wait()
    except KeyboardInterrupt:
        _stop(process)
        raise
    outcome = suite.outcome_in(folder)
    outcome.exit_code = process.returncode
    return outcome


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.5)  # the terminal's Ctrl-C has reached it too
        return
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_CLEARING_UP)
    process.kill()
    process.wait()
