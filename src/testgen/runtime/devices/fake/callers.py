"""Who is told that there is a device. torch and testgen must see the truth, or they would try to use it."""

import functools
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from testgen.runtime.stack import LIBRARIES

_HERE = os.path.dirname(__file__) + os.sep


def is_pretended(depth: int = 1) -> bool:
    """Whether to pretend to the code `depth` frames above the function that asks."""
    frame = sys._getframe(depth + 1)
    return not frame.f_code.co_filename.startswith(LIBRARIES) and not _in_triton_driver(frame.f_globals)


def is_pretended_call() -> bool:
    """The same for the torch call that is being handled, whose caller is above the function modes."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame.f_code.co_filename.startswith(_HERE) or frame.f_code.co_name == "__torch_function__"):
        frame = frame.f_back
    return frame is not None and not frame.f_code.co_filename.startswith(LIBRARIES)


def _in_triton_driver(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith("triton.backends.")


def pretend(owner: object, name: str, stand_in: Callable[..., Any]) -> None:
    """Replace a function for operators and tests."""
    real = getattr(owner, name, stand_in)

    @functools.wraps(real, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        chosen = stand_in if is_pretended() else real
        return chosen(*args, **kwargs)

    setattr(owner, name, function)
