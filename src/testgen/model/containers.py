"""Arguments that hold others, and plain values that stand for objects.

The tensors and values inside a container are ordinary arguments, named by their path: `cfg.scale`, `xs.0`. So cases
vary them like any other. A test draws them one by one, and builds the containers just before each call.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from testgen.model.compat import StrEnum

FOLLOWS_CASE = "case"  # as the value of a dtype or a device


@dataclass(frozen=True)
class ClassName:
    """With no file, `name` is what the operator's file calls the class, and may be dotted."""

    name: str
    file: str | None = None  # absolute, or from the spec's folder; from the operator's if the spec has no path

    def __str__(self) -> str:
        return f"{self.file}:{self.name}" if self.file else self.name


class ContainerKind(StrEnum):
    LIST = "list"
    TUPLE = "tuple"
    DICT = "dict"
    FIELDS = "fields"  # its class is called with the members as keywords: a dataclass, a named tuple
    ATTRIBUTES = "attributes"  # they are set on a bare instance, so no constructor runs; the class may be unknown


@dataclass(frozen=True)
class Container:
    """Each member is an argument or another container, under the name that `member_name` gives it.

    One that is named as the operator's `*args` is a tuple, and is passed unpacked.
    """

    name: str
    kind: ContainerKind
    keys: tuple[str | int, ...]  # for a list or a tuple, 0, 1 and so on
    cls: ClassName | None = None

    @property
    def members(self) -> dict[str | int, str]:
        return {key: member_name(self.name, key) for key in self.keys}

    @property
    def is_sequence(self) -> bool:
        return self.kind in (ContainerKind.LIST, ContainerKind.TUPLE)


class FormKind(StrEnum):
    DTYPE = "dtype"  # the value is a name such as "float16", or FOLLOWS_CASE
    DEVICE = "device"  # "cpu", or FOLLOWS_CASE for the test's own
    LIST = "list"  # a tuple of numbers, passed as a list; a list of anything else is a Container
    ENUM = "enum"  # a member's name


@dataclass(frozen=True)
class ValueForm:
    """What a scalar argument's value, and each of its alternatives, stands for. None always stays None."""

    kind: FormKind
    cls: ClassName | None = None  # of an enum


def member_name(container: str, key: str | int) -> str:
    return container + "." + (re.sub(r"\W", "_", str(key), flags=re.ASCII) or "_")


def root_of(name: str) -> str:
    """The operator's parameter that this argument is, or lies in."""
    return name.partition(".")[0]


def leaf_names(name: str, containers: Mapping[str, Container]) -> list[str]:
    if name not in containers:
        return [name]
    return [leaf for member in containers[name].members.values() for leaf in leaf_names(member, containers)]


def lies_in(path: str, names: Iterable[str]) -> bool:
    """Whether it is one of them or a part of one. Either may be spelt as Python would, as in `state['k'][0]`."""
    return any(f"{_dotted(path)}.".startswith(f"{_dotted(name)}.") for name in names)


def _dotted(path: str) -> str:
    return re.sub(r"""\[(?:'(.*?)'|"(.*?)"|(.*?))\]""", lambda m: member_name("", m[1] or m[2] or m[3] or ""), path)
