"""Every use of Triton's private API, one concern a file."""

from typing import Any

import triton

from testgen.model.findings import Code, FindingError

VERSION = tuple(int(part) for part in triton.__version__.split(".")[:2])
OLDEST = (3, 2)


def require(owner: object, *names: str) -> None:
    """Stop if Triton lacks something that a hook depends on: a hook that did nothing would hide faults."""
    for name in names:
        if not hasattr(owner, name):
            label = getattr(owner, "__name__", type(owner).__name__)
            raise FindingError(
                Code.TRITON_VERSION, f"Triton {triton.__version__} has no {label}.{name}, which testgen needs"
            )


def replace(owner: object, name: str, new: object) -> Any:
    """Set an attribute that must exist, and return what it was."""
    require(owner, name)
    old = getattr(owner, name)
    setattr(owner, name, new)
    return old
