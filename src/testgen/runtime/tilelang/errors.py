"""Says whose fault an exception is, when TileLang raised it or lacks what the operator asks for."""

import linecache
import os
import re
import sysconfig
from types import ModuleType

import tilelang

from testgen.model.evidence import Complaint
from testgen.model.findings import REJECTION, Code, Finding
from testgen.model.location import Location
from testgen.runtime.machine.faults import KernelStop, attached_in_chain
from testgen.runtime.stack import LIBRARIES, SourceLine, traceback_lines

_LIBRARY = os.path.dirname(tilelang.__file__) + os.sep
_PACKAGES = ("tilelang", "tvm", "tvm_ffi")
_ASCEND = re.compile(r"\bis_npu\s*=|\.alloc_(ub|L1|L0[ABC])\b|\bT\.tile\.|TL_ASCEND_|\btilelang\.ascend\b")
_OTHER_SIGNATURE = re.compile(r"(\w+)\(\) got an unexpected keyword argument")
# The launcher's checks, as its `cython` and `tvm_ffi` back ends word them.
_REJECTS = re.compile(
    r"(Buffer (dtype|device)|Static (shape|stride)) mismatch|Expected parameter .* contiguous"
    r"|kernel \w+ input .*(expected|constraint not satisfied)"
)
_TOO_BIG = re.compile(r"dynamic shared memory|uses too much shared data")
_NO_TOOLCHAIN = re.compile(r"(?i)no registered target detector|cannot find cuda|no cuda or hip|nvcc.*not found")
ASCEND = "the kernel is in TileLang's Ascend dialect, which is not emulated and runs only on an NPU"


def diagnose(error: BaseException, *, emulating: bool) -> Finding | None:
    if attached_in_chain(error):
        return None
    frames = traceback_lines(error)
    theirs = [(path, line) for path, line in frames if _is_operators(path)]
    if not theirs:
        return None
    location = Location.of(*theirs[-1])
    inside = any(path.startswith(_LIBRARY) for path, _ in frames)
    if isinstance(error, KernelStop):
        return error.finding(None, location)
    text = summary(error) if str(error) else f"{summary(error)} in `{linecache.getline(*theirs[-1]).strip()}`"
    verdict = _verdict(error, text, inside, frames[-1] == theirs[-1], theirs[-1], emulating)
    return Finding(*verdict, where=location, complaint=Complaint(text, type(error).__name__)) if verdict else None


def _is_operators(path: str) -> bool:
    is_standard = path.startswith(sysconfig.get_path("stdlib")) and "-packages" not in path
    is_library = path.startswith((*LIBRARIES, _LIBRARY)) or f"{os.sep}tvm_ffi{os.sep}" in path
    return os.path.isfile(path) and not is_standard and not is_library


def _verdict(
    error: BaseException, text: str, inside: bool, own: bool, line: SourceLine, emulating: bool
) -> tuple[Code, str] | None:
    """`inside`: TileLang is among the callers. `own`: the operator's own `line` raised it."""
    missing = _is_missing(error)
    if not inside and not missing:
        return None
    if emulating and _ASCEND.search("".join(linecache.getlines(line[0]))) and not _is_check(line):
        return Code.NOT_EMULATED, ASCEND
    if missing:
        version = getattr(tilelang, "__version__", "")
        return Code.MISSING_MODULE, f"the operator seems to need another TileLang than {version}: {text}"
    if _is_check(line):
        return Code.INPUT_REJECTED, REJECTION + text
    if _REJECTS.search(text):
        return Code.INPUT_REJECTED, f"TileLang rejects this input: {text}"
    if _NO_TOOLCHAIN.search(text) or (emulating and not own and _needs_binary(error)):
        return Code.NOT_EMULATED, f"this needs a real device and its compiler: {text}"
    if isinstance(error, ImportError | MemoryError) or (emulating and _asks_stand_in(error)):
        return None
    return Code.SHARED_MEMORY if _TOO_BIG.search(str(error)) else Code.KERNEL_ERROR, text


def summary(error: BaseException) -> str:
    lines = [line for line in str(error).splitlines() if line.strip()]
    first = next((line for line in lines if re.search(r"\berror\b.*:|Check failed", line)), lines[0] if lines else "")
    return f"{type(error).__name__}: {' '.join(first.split())[:300]}".rstrip(": ")


def _is_check(line: SourceLine) -> bool:
    return re.search(r"(^|:\s*)(assert|raise)\b", linecache.getline(*line).strip()) is not None


def _is_missing(error: BaseException) -> bool:
    """TileLang's names change from release to release, so one that it lacks isn't known to be misspelt."""
    if isinstance(error, ImportError):
        return (error.name or "").partition(".")[0] in _PACKAGES
    if isinstance(error, AttributeError):
        name = _home_of(error.obj)
        return name.partition(".")[0] in _PACKAGES or bool(re.fullmatch(r"TL_\w+|TIR_\w+", str(error)))
    found = _OTHER_SIGNATURE.search(str(error)) if isinstance(error, TypeError) else None
    return found is not None and (hasattr(tilelang.language, found[1]) or hasattr(tilelang, found[1]))


def _home_of(owner: object) -> str:
    """The name of a module, or of a class's module."""
    if isinstance(owner, ModuleType):
        return owner.__name__
    return owner.__module__ if isinstance(owner, type) else ""


def _needs_binary(error: BaseException) -> bool:
    """It came from profiling or exporting a kernel that was never compiled."""
    paths = [path for path, _ in traceback_lines(error)]
    packages = tuple(_LIBRARY + name for name in ("profiler", "contrib", "carver", os.path.join("jit", "kernel.py")))
    return any(path.startswith(packages) for path in paths)


def _asks_stand_in(error: BaseException) -> bool:
    return isinstance(error, AttributeError) and type(error.obj).__module__.startswith("testgen.")
