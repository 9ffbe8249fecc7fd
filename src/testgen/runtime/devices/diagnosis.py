"""Says whose fault an exception is, when it came from Triton, a device or the lack of one."""

import re

import torch

from testgen.model.evidence import Complaint
from testgen.model.findings import Code, Finding
from testgen.runtime.machine.faults import attached_in_chain
from testgen.runtime.stack import error_location

# What torch says when only a real device would do.
_NEEDS_DEVICE = re.compile(
    r"not compiled with \w+ enabled|Found no NVIDIA driver|No CUDA GPUs are available|not linked with support for"
    r"|with arguments from the '(CPU|CUDA)' backend|Cannot get CUDA generator|Tried to instantiate dummy base class"
    r"|Cannot access accelerator device|\" not implemented for '(Half|BFloat16|Float8\w+|UInt\d+)'"
    r"|No available kernel|No viable backend for scaled_dot|CUDA_HOME environment variable is not set"
    r"|Could not find an active GPU backend|does not support \w+ on CPU|is not implemented on the CPU"
    r"|requires CUDA support|module 'torch._C' has no attribute '_cuda_|^Unsupported dtype (Complex)?Half"
)
# A device reports these after the launch that caused them, from whichever call comes next.
_DEVICE_FAULT = re.compile(
    r"illegal memory access|misaligned address|device-side assert|illegal instruction|unspecified launch failure"
    r"|Memory access fault|Triton Error \[|DDR address .* out of range|ub address out of bounds"
)
# The modules whose objects an operator may be given in place of a real device's.
_STAND_INS = tuple(f"testgen.runtime.{name}" for name in ("devices", "gpus", "machine", "tilelang", "triton", "watch"))


def diagnose(error: BaseException, *, pretending: bool) -> Finding | None:
    if finding := attached_in_chain(error):
        return finding
    summary = str(error).strip().partition("\n")[0].partition(" This could be because")[0][:300]
    if pretending and (_NEEDS_DEVICE.search(str(error)) or _asks_stand_in(error)):
        return Finding(Code.NOT_EMULATED, f"this needs a real device: {summary}", where=error_location(error))
    if not pretending and _DEVICE_FAULT.search(str(error)):
        message = f"the device reports: {summary}"
        return Finding(Code.KERNEL_ERROR, message, where=error_location(error), complaint=Complaint(summary))
    if not pretending and "storage that is not resizable" in summary:
        return Finding(Code.INTERNAL, "a tensor between guard zones can't be resized", where=error_location(error))
    return None


def _asks_stand_in(error: BaseException) -> bool:
    """Whether something that a real driver, stream or compiled kernel may have was missing from the emulator's."""
    if isinstance(error, AttributeError) and error.obj is vars(torch.ops).get("npu", NotImplemented):
        return True  # torch_npu's own operators
    return isinstance(error, AttributeError) and type(error.obj).__module__.startswith(_STAND_INS)
