"""Dataclasses, named tuples and enums, as their source declares them."""

import libcst as cst

from testgen.source import kinds, syntax
from testgen.source.modules import Definition
from testgen.source.signature import Parameter


def _bases(cls: Definition) -> set[str]:
    classes = [(each, each.node) for each in cls.lineage() if isinstance(each.node, cst.ClassDef)]
    return {each.external(base.value) or syntax.code(base.value) for each, node in classes for base in node.bases}


def is_named_tuple(cls: Definition) -> bool:
    return any(base.endswith(".NamedTuple") for base in _bases(cls))


def is_enum(cls: Definition) -> bool:
    return any(base.startswith("enum.") for base in _bases(cls))


def is_plain_enum(cls: Definition) -> bool:
    return bool(_bases(cls) & {"int", "str", "enum.IntEnum", "enum.StrEnum", "enum.IntFlag"})


def is_property(method: Definition) -> bool:
    return bool({"property", "functools.cached_property"}.intersection(kinds.decorators(method)))


def class_variables(cls: Definition) -> dict[str, cst.BaseExpression]:
    """What its body and those of its local bases assign."""
    return {
        name: value
        for ancestor in reversed(cls.lineage())
        for targets, value in ancestor.assignments
        for target in targets
        for name in syntax.bound_names(target)
    }


def enum_members(cls: Definition) -> list[str]:
    return [name for name in class_variables(cls) if not name.startswith("_")] if is_enum(cls) else []


def fields_of(cls: Definition) -> dict[str, Parameter]:
    """What the constructor takes that Python writes for a dataclass or a named tuple. Empty for any other class."""
    is_record = is_named_tuple(cls) or "dataclasses.dataclass" in kinds.decorators(cls)
    if not is_record or "__init__" in cls.members:
        return {}
    fields = {}
    for node in (node for each in reversed(cls.lineage()) for node in each.body if isinstance(node, cst.AnnAssign)):
        annotation, default = syntax.code(node.annotation.annotation), node.value
        if isinstance(default, cst.Call) and syntax.dotted(default.func)[-1:] == ("field",):
            if syntax.argument(default, -1, "init"):
                continue
            factory = syntax.argument(default, -1, "default_factory")
            default = cst.Call(factory) if factory else syntax.argument(default, -1, "default")
        if isinstance(node.target, cst.Name) and "ClassVar" not in annotation and "KW_ONLY" not in annotation:
            fields[node.target.value] = Parameter(node.target.value, annotation, default)
    return fields
