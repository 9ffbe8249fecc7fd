"""Whose fault it is when a worker hangs or dies."""

import signal

from testgen.model.failures import SLOW_TEST, diagnosed
from testgen.model.findings import Code, Finding
from testgen.model.run import Phase, RunOptions

# Seconds on top of --timeout, which is for the operator's calls.
_GRACE = {Phase.SETUP: 300, Phase.DEVICE: 120, Phase.IMPORT: 15, Phase.TEST: 15, Phase.COMPILE: 1800}
_DOING = {
    Phase.SETUP: "starting or finishing",
    Phase.DEVICE: "opening the device",
    Phase.IMPORT: "importing the operator",
    Phase.TEST: "running the test's own code",
    Phase.OPERATOR: "calling the operator",
    Phase.CHECK: "calling the operator again for an extra check",
    Phase.COMPILE: "compiling",
}
_BLAME = {
    Phase.SETUP: Code.INTERNAL,
    Phase.DEVICE: Code.DEVICE_BROKEN,
    Phase.TEST: Code.BAD_TEST,
    Phase.COMPILE: Code.INTERNAL,
}
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)


def time_limit(phase: Phase, options: RunOptions) -> float:
    return options.timeout + _GRACE.get(phase, 0)


def timed_out(phase: Phase, case_id: str | None, options: RunOptions, output: str, *, advancing: bool) -> Finding:
    if advancing or phase is Phase.CHECK:
        return Finding(Code.TOO_SLOW, f"still at work after {options.timeout:g} s of {_DOING[phase]}", case_id)
    message = f"no result after {time_limit(phase, options):g} s of {_DOING[phase]}"
    otherwise = SLOW_TEST if phase is Phase.TEST else None
    return diagnosed(Finding(_BLAME.get(phase, Code.TIMEOUT), message, case_id), output, otherwise)


def died(
    phase: Phase, case_id: str | None, options: RunOptions, output: str, *, code: int | None, resident: int, limit: int
) -> Finding:
    """`code` is None if the keeper ended it for its memory."""
    if code is None or (code == -signal.SIGKILL and 2 * resident > limit):
        message = f"the worker took {resident / 2**30:.1f} GiB of its {limit / 2**30:.1f} while {_DOING[phase]}"
        return Finding(Code.OUT_OF_MEMORY, message, case_id)
    name = next((number.name for number in signal.Signals if number == -code), f"signal {-code}")
    message = f"the worker {f'was killed by {name}' if code < 0 else f'exited with code {code}'} while {_DOING[phase]}"
    if -code in _FROM_OUTSIDE and not options.require:
        return Finding(Code.WORKER_LOST, message, case_id)
    if options.require and code < 0 and phase is Phase.TEST:  # the test's own tensors are on the device too
        return diagnosed(Finding(Code.DEVICE_BROKEN, message, case_id), output)
    return diagnosed(Finding(_BLAME.get(phase, Code.CRASH), message, case_id), output)
