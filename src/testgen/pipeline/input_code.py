"""Copy the user's code that a test's inputs need: the classes of its arguments, and the spec's builder."""

import sys

from testgen import oracles
from testgen.contract import find_definition
from testgen.model.containers import ClassName
from testgen.model.contract import Contract, ScalarArgument, Values
from testgen.model.plan import CopiedClass, InputCode
from testgen.pipeline.subject import Subject
from testgen.source import kinds, syntax
from testgen.source.graph import references
from testgen.source.modules import Definition
from testgen.testfile.table import RESERVED_NAMES, local_names

_MAX_LINES = 120  # of a class that is copied, with all that it needs


def copy_for_inputs(subject: Subject, contract: Contract) -> tuple[InputCode, dict[Definition, str]]:
    """The code, and the name that each definition has in it."""
    forms = [each.form for each in contract.arguments if isinstance(each, ScalarArgument) and each.form]
    enums = [form.cls for form in forms if form.cls]
    named = dict.fromkeys([*enums, *(each.cls for each in contract.containers.values() if each.cls)])
    found = {name: find_definition(name, subject.graph.module, subject.spec) for name in named}
    local = {name: each for name, each in found.items() if isinstance(each, Definition)}
    roots = [each.parent or each for name, each in local.items() if name in enums or each.parent or _travels_well(each)]
    builder = contract.builder and find_definition(contract.builder.function, subject.graph.module, subject.spec)
    if isinstance(builder, Definition):
        roots.append(builder)
    # A local name of the test's functions would hide a copy.
    reserved = {*RESERVED_NAMES, *Values, *local_names(contract, None).values(), "placed", "draw", "rng"}
    imports, source, names = oracles.copy_definitions(roots, reserved, {}) if roots else ((), "", {})
    classes: dict[ClassName, CopiedClass] = {}
    for name, each in found.items():
        if isinstance(each, Definition):
            outer, inner = each.parent or each, f".{each.name}" if each.parent else ""
            classes[name] = CopiedClass(outer.name, each.module.path.name, names.get(outer), inner)
        elif each:
            package, _, last = each.rpartition(".")
            imports += (f"from {package} import {last}",)
            classes[name] = CopiedClass(last, None, last)
    return InputCode(imports, source, classes, names[builder] if isinstance(builder, Definition) else ""), names


def _travels_well(cls: Definition) -> bool:
    """It is short, reaches no kernel, and needs no library that a test may not import."""
    needed = oracles.needed_by(cls)
    scopes = [scope for each in needed for scope in (each, *each.members.values())]
    libraries = {scope.external(node).partition(".")[0] for scope in scopes for node in references(scope)}
    return (
        libraries <= {"", "torch", *sys.stdlib_module_names}
        and not any(map(kinds.kernel_language, scopes))
        and sum(syntax.printed(each.node).count("\n") for each in needed) <= _MAX_LINES
    )
