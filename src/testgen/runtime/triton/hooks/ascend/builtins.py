"""What it takes to add a function to Triton's language."""

from collections.abc import Callable
from typing import Any

import triton.language as tl


def builtin(function: Callable[..., Any]) -> Any:
    function.__module__ = tl.core.__name__  # Triton before 3.5 knows its own functions by that
    return tl.core.builtin(function)


def plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value
