"""What the keeper asks of the system. Without Linux's /proc, memory goes unwatched and only the group is ended."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

_SET_PARENT_DEATH_SIGNAL = 1
_SET_DUMPABLE = 4
_SET_CHILD_SUBREAPER = 36
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def adopt_orphans() -> None:
    """So that a process which leaves the worker's group, as a daemon does, can still be found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_tracing() -> None:
    """So that one candidate can't write to the memory that the next is forked from."""
    ctypes.CDLL(None).prctl(_SET_DUMPABLE, 0, 0, 0, 0)


def end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGTERM), 0, 0, 0)


def volunteer_for_oom() -> None:
    """If memory runs out all the same, the system should end this process before any other."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def exit_code(pid: int) -> int | None:
    """Negative for a signal, and None while it runs."""
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def resident_bytes(pid: int) -> int:
    fields = _read(f"/proc/{pid}/statm").split()
    return int(fields[1]) * os.sysconf("SC_PAGE_SIZE") if fields else 0


def queued_seconds(pid: int) -> float:
    """How long its main thread has waited for a core."""
    fields = _read(f"/proc/{pid}/schedstat").split()
    return int(fields[1]) / 1e9 if fields else 0.0


def _status(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat that follow the name."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def is_alive(pid: int) -> bool:
    return _status(pid)[:1] not in ([], ["Z"])


def descendants(pid: int, younger_than: int) -> list[int]:
    """Its children that were started after the process `younger_than`, and all of theirs."""
    known = {int(path.name): fields for path in Path("/proc").glob("[0-9]*") if (fields := _status(path.name))}
    ages = {each: (int(fields[19]), each) for each, fields in known.items()}
    found = [each for each, fields in known.items() if int(fields[1]) == pid and ages[each] > ages[younger_than]]
    for parent in found:
        found += [each for each, fields in known.items() if int(fields[1]) == parent]
    return found


def spare_memory() -> int:
    lines = [line.split() for line in _read("/proc/meminfo").splitlines()]
    limits = [int(fields[1]) * 1024 for fields in lines if fields[0] == "MemAvailable:"]
    limits += [int(text) for path in _CGROUP_LIMITS if (text := _read(path).strip()).isdecimal()]
    return min(limits, default=sys.maxsize)


def end_family(pid: int) -> None:
    """Kill and reap a child that leads a group, and every orphan that it leaves to us."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    _end([pid])


def end_children() -> None:
    _end(_children())


def _end(doomed: list[int]) -> None:
    while doomed:
        for each in doomed:
            with suppress(ChildProcessError):
                if exit_code(each) is None:
                    os.kill(each, signal.SIGKILL)
                    os.waitpid(each, 0)
        doomed = _children()


def _children() -> list[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return []
    parents = {path.parent.name: _status(path.parent.name)[1:2] for path in Path("/proc").glob("*/stat")}
    return [int(pid) for pid, parent in parents.items() if pid.isdecimal() and parent == [str(os.getpid())]]
