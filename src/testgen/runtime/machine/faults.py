"""Exceptions that carry their own verdict."""

from testgen.model.evidence import Complaint
from testgen.model.failures import Rule
from testgen.model.findings import Code, Finding
from testgen.model.location import Location

_ATTRIBUTE = "__testgen_finding__"


class KernelStop(RuntimeError):
    """A launch can't go on. The code says whose fault that is."""

    def __init__(
        self,
        code: Code,
        message: str,
        location: Location | None = None,
        *,
        complaint: Complaint | None = None,
        rule: Rule | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.location = code, location
        self._complaint = complaint or Complaint()
        self._rule = rule

    def finding(self, kernel: str | None, otherwise: Location | None) -> Finding:
        """`otherwise` is where it happened, if the stop doesn't know."""
        return Finding(
            self.code,
            f"{kernel}: {self}" if kernel else str(self),
            diagnosis=self._rule.name if self._rule else None,
            where=self.location or otherwise,
            complaint=self._complaint,
        )


def attach(error: BaseException, finding: Finding) -> None:
    """Mark an exception and leave its type alone, since operators and autotuners catch a compiler's own types."""
    setattr(error, _ATTRIBUTE, finding)


def attached(error: BaseException) -> Finding | None:
    return getattr(error, _ATTRIBUTE, None)


def attached_in_chain(error: BaseException) -> Finding | None:
    for each in chain(error):
        if finding := attached(each):
            return finding
    return None


def blame_emulator(error: Exception, kernel: str, location: Location | None) -> Finding:
    """For whatever an emulated launch raises: only a `KernelStop` can be the kernel's fault."""
    if isinstance(error, KernelStop):
        return error.finding(kernel, location)
    if isinstance(error, MemoryError):
        return Finding(Code.NOT_EMULATED, f"{kernel}: the emulator ran out of memory", where=location)
    return Finding(Code.INTERNAL, f"the emulator failed in {kernel}: {error!r}", where=location)


def chain(error: BaseException) -> list[BaseException]:
    """The error and what led to it, outermost first."""
    errors = [error]
    while (cause := errors[-1].__cause__ or errors[-1].__context__) and not any(cause is seen for seen in errors):
        errors.append(cause)
    return errors
