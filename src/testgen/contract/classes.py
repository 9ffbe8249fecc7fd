"""Where the classes and functions that a spec names are defined."""

import os
from pathlib import Path

import libcst as cst

from testgen.model.containers import ClassName
from testgen.model.findings import Code, FindingError
from testgen.model.spec import Spec
from testgen.source.modules import Definition, Module, Referent


def find_definition(name: ClassName, module: Module, spec: Spec) -> Referent | None:
    """`module` is the operator's."""
    if name.file:
        module = module.project.load(Path(spec.path or module.path).parent / name.file)
    parts = tuple(name.name.split("."))
    found = module.lookup(parts)
    # An unknown attribute gives its owner.
    return next((t for t in reversed(found) if isinstance(t, str) or len(parts) == 1 or t.name == parts[-1]), None)


def stated_class(name: ClassName, argument: str, module: Module, spec: Spec) -> Referent:
    where = spec.locations.get(argument)
    try:
        found = find_definition(name, module, spec)
    except FindingError as error:
        raise FindingError(Code.BAD_SPEC, f"{argument}: {name.file}: {error.finding.message}", where=where) from None
    if found is None or (isinstance(found, Definition) and isinstance(found.node, cst.FunctionDef)):
        message = f"{argument}: {name.file or module.path.name} has no class {name.name}"
        raise FindingError(Code.BAD_SPEC, message, where=where, next="Give the class as FILE:NAME.")
    return found


def class_name_of(cls: Definition, module: Module, spec: Spec) -> ClassName:
    """By the name that the operator's file has for it, if it has one."""
    name = f"{cls.parent.name}.{cls.name}" if cls.parent else cls.name
    if find_definition(ClassName(name), module, spec) is cls:
        return ClassName(name)
    return ClassName(name, Path(os.path.relpath(cls.module.path, Path(spec.path or module.path).parent)).as_posix())
