"""Chooses between a real device and the emulator."""

import os

from testgen.model.evidence import Complaint
from testgen.model.findings import Code, Finding, FindingError
from testgen.runtime.backend import Backend
from testgen.runtime.devices import presence
from testgen.runtime.devices.device_backend import DeviceBackend
from testgen.runtime.devices.needs import Needs
from testgen.runtime.devices.vendors import Absent

_opened: dict[str, Backend] = {}


def open_backend(device: str, require: bool = False, needs: Needs | None = None) -> Backend:
    """The device if it is there, and otherwise the emulator. Call it once a process, before importing an operator."""
    kind, _, index = device.partition(":")
    if not kind.isidentifier() or not (index or "0").isdecimal():
        raise FindingError(Code.BAD_TEST, f"{device!r} is not a device name, like 'cuda' or 'cuda:0'")
    if not _opened:
        os.environ.pop("TRITON_INTERPRET", None)  # Triton reads it on import, and would then go round the hooks
        _opened[device] = _open(device, require, needs or Needs())
    if device not in _opened:
        raise FindingError(Code.INTERNAL, f"this process was set up for {next(iter(_opened))}, and can't use {device}")
    return _opened[device]


def _open(device: str, require: bool, needs: Needs) -> Backend:
    if needs.emulates:
        return DeviceBackend(device, native=False, needs=needs)
    if device.partition(":")[0] == "cpu":  # unless it is required, the operator's kernels are for some GPU
        return DeviceBackend(device, native=require, needs=needs)
    try:
        presence.probe(device, needs)
        if needs.triton:
            _probe_triton(device)
    except Absent as absent:
        reason = f": {absent}" if str(absent) else ""
        code, complaint = Code.DEVICE_ABSENT, Complaint(str(absent))
        message = f"this machine has no {device} device that can be used{reason}"
        is_surprise = bool(needs.module or absent.__cause__)
    except (Exception, SystemExit) as error:
        if isinstance(error, FindingError):
            raise
        code, complaint = Code.DEVICE_BROKEN, Complaint(str(error), type(error).__name__)
        message = f"the {device} device is broken: {type(error).__name__}: {error}"[:600]
        is_surprise = True
    else:
        return DeviceBackend(device, native=True, required=require and not needs.may_fall_back, needs=needs)
    if require:
        raise FindingError.of(Finding(code, message, complaint=complaint))
    backend = DeviceBackend(device, native=False, needs=needs)
    if is_surprise:
        backend.gaps.append(f"the run is emulated, because {message}")
    return backend


def _probe_triton(device: str) -> None:
    """torch may have a device that the installed Triton can't launch on."""
    try:
        from testgen.runtime.triton.hooks import driver
    except ImportError as error:
        raise FindingError(Code.MISSING_MODULE, f"Triton can't be imported: {error}") from error
    try:
        driver.require_real(device.partition(":")[0])
    except Exception as error:
        raise Absent(f"torch has it, but Triton can't launch on it ({str(error).strip()[:300]})") from error
