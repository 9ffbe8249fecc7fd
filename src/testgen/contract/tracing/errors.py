"""Why a piece of code wasn't followed: by our choice, or by our mistake. The walk goes on after either."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class NotFollowed(Exception):
    """The code does something that we don't model. The message tells its author what."""


# What a mistake in our own models raises, when the operator's code gives them values that we didn't think of.
OWN_ERRORS = (ArithmeticError, AttributeError, TypeError, ValueError, LookupError)
SKIPPABLE = (NotFollowed, *OWN_ERRORS)


def reason_for(error: Exception) -> str:
    if isinstance(error, NotFollowed):
        return str(error)
    return f"testgen's own error, and no fault of this code: {type(error).__name__}: {error}"


def call_model(name: str, model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call our model of a function with the operator's arguments, of which it may know only the usual ones."""
    try:
        return model(*args, **kwargs)
    except TypeError:
        if _takes(model, args, kwargs):
            raise
        raise NotFollowed(f"`{name}` isn't followed with these arguments") from None


def _takes(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
