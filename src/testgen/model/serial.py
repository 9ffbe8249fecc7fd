"""Dataclasses to JSON values and back."""

import dataclasses
import types
import typing
from enum import Enum
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
INTERNAL = {"internal": True}  # a field's metadata: it passes between our own processes, and users never see it
_NOT_FINITE = ("inf", "-inf", "nan")


def to_json(value: Any, *, public: bool = False) -> Any:
    """With `public`, without the fields that are marked INTERNAL."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if not (public and field.metadata == INTERNAL)]
        return {name: to_json(getattr(value, name), public=public) for name in names}
    if isinstance(value, dict):
        return {key: to_json(item, public=public) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item, public=public) for item in value]
    if isinstance(value, float) and value - value != 0:
        return repr(value)  # JSON has no NaN or infinity
    return value.value if isinstance(value, Enum) else value


def from_json(kind: type[T], value: Any) -> T:
    return typing.cast(T, _decode(kind, value))


def _decode(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if value is None or kind is Any:
        return value
    if origin is types.UnionType:
        options = [option for option in arguments if option is not type(None)]
        return _decode(options[0], value) if len(options) == 1 else value
    if origin is tuple:
        return tuple(_decode(arguments[0], item) for item in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _decode(_hints(kind)[name], item) for name, item in value.items()})
    if origin is dict:
        return {key: _decode(arguments[1], item) for key, item in value.items()}
    if kind is float and isinstance(value, str):
        return float(value)
    return kind(value) if origin is None and issubclass(kind, Enum) else value


@cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def misfit(kind: Any, value: Any, path: str = "") -> str | None:
    """For JSON that comes from outside: the first way in which it isn't of this type."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    parts: list[tuple[Any, Any, str]]
    if origin is types.UnionType:
        problems = [misfit(option, value, path) for option in arguments]
        return problems[0] if all(problems) else None
    if origin is tuple and isinstance(value, list):
        parts = [(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value)]
    elif origin is dict and isinstance(value, dict):
        parts = [(arguments[1], item, f"{path}[{key!r}]") for key, item in value.items()]
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        prefix = f"{path}." if path else ""
        missing = dataclasses.MISSING
        needed = [f.name for f in dataclasses.fields(kind) if f.default is missing and f.default_factory is missing]
        problems = [f"unknown field `{prefix}{name}`" for name in value if name not in _hints(kind)]
        problems += [f"missing field `{prefix}{name}`" for name in needed if name not in value]
        if problems:
            return problems[0]
        parts = [(_hints(kind)[name], item, prefix + name) for name, item in value.items()]
    else:
        return None if _is_plain(kind, value) else f"`{path}` can't be {repr(value)[:60]}"
    return next(filter(None, (misfit(*part) for part in parts)), None)


def _is_plain(kind: Any, value: Any) -> bool:
    if isinstance(kind, type) and issubclass(kind, Enum):
        return value in [member.value for member in kind]
    return kind is Any or type(value) is kind or (kind is float and (type(value) is int or value in _NOT_FINITE))
