"""Find an operator's reference elsewhere in its project.

As in the catalogue, a match is an accusation if the operator disagrees, so any doubt makes it a hint.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import libcst as cst

from testgen.model.findings import FindingError
from testgen.oracles.adapters import Convention, adapted
from testgen.oracles.binding import is_called, is_harmless, is_neutral, is_plain_operand
from testgen.oracles.leads import Closeness, Lead, leads
from testgen.oracles.reference_source import copy_reference, needed_by
from testgen.oracles.self_description import SelfDescription, results_of, self_description
from testgen.oracles.user_references import UNAMBIGUOUS_ROLES, Unfit, fitted, is_callable
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph, references
from testgen.source.imports import NEVER_LOCAL
from testgen.source.modules import Definition
from testgen.source.reference import Reference
from testgen.source.signature import signature_of
from testgen.source.surroundings import Surroundings

_MAX_READ = 6
_MAX_KEPT = 2
_MAX_DEFINITIONS = 40
_MAX_NAMES = 600
_PLAIN_LIBRARIES = NEVER_LOCAL - {"triton", "tilelang", "torch_npu"}
_IF_INSTALLED = ("einops", "scipy")
_STATE = re.compile(r"state|cache|^h0$|table|cu_seq")
_WIDENS = re.compile(r"\.(float|double)\(\)|\bfloat(32|64)\b")
_CASTS_BACK = re.compile(r"\.(type_as\(|to\((?!torch\.)|type\((?!torch\.))")


def from_project(
    graph: CallGraph, entry: Definition, spare: Collection[str], ranks: Callable[[], dict[str, int]]
) -> tuple[list[Reference], list[str]]:
    """Those to try, the likeliest first; and why any that seemed meant can't be used.

    `ranks` gives those of the operator's tensors, as far as they are known.
    """
    around = Surroundings.of(entry.module.path)
    description = self_description(graph, entry, spare)
    found: list[list[Reference]] = []
    reasons = []
    for lead in leads(around, entry.name, description)[:_MAX_READ]:
        try:
            reference = _followed(lead, around, graph, entry, spare)
        except (Unfit, FindingError) as error:
            if lead.closeness is not Closeness.NEAR:
                why = error.finding.message if isinstance(error, FindingError) else error
                reasons.append(f"{lead.origin[1]} in {lead.origin[0].name} isn't used as the reference: {why}")
            continue
        if reference is not None:
            found.append(list(_variants(reference, lead, entry, description, ranks())))
    found.sort(key=lambda variants: (variants[0].is_hint, -len(variants[0].binding)))
    return [variant for variants in found[:_MAX_KEPT] for variant in variants], [] if found else reasons


def _followed(
    lead: Lead, around: Surroundings, graph: CallGraph, entry: Definition, spare: Collection[str]
) -> Reference | None:
    path, name = lead.origin
    module = graph.module.project.load(path, around.import_roots)
    definition = next((each for each in reversed(module.lookup((name,))) if isinstance(each, Definition)), None)
    if definition is None or not is_callable(definition) or definition in graph.reached(entry):
        return None
    if kinds.is_module_class(definition) and not _is_built_alike(definition, entry):
        return None
    _check_independent(definition, entry)
    reference = fitted("project", definition, graph if module is graph.module else CallGraph(module), entry, spare)
    copy_reference(reference, (), ())  # or it would be refused later, when no other can take its place
    files = {Path(os.path.realpath(each.module.path)) for each in needed_by(definition)} - {around.operator}
    place = Path(os.path.relpath(path, around.folders[-1] if lead.through else around.operator.parent)).as_posix()
    return replace(reference, origin=f"from the project's {place}", files=tuple(sorted(files)))


def _is_built_alike(theirs: Definition, ours: Definition) -> bool:
    """Two modules are given the same constructor arguments, by position."""
    if not kinds.is_module_class(ours):
        return not kinds.required_constructor_arguments(theirs)
    return len(kinds.required_constructor_arguments(theirs)) == len(kinds.required_constructor_arguments(ours))


def _constructor(cls: Definition) -> dict[str, str]:
    """Its parameters, and their defaults as written."""
    method = cls.method("__init__") if kinds.is_module_class(cls) else None
    named = syntax.named_parameters(method.node.params) if method and isinstance(method.node, cst.FunctionDef) else []
    return {each.name.value: syntax.code(each.default) if each.default else "" for each in named[1:]}


def _check_independent(root: Definition, entry: Definition) -> None:
    """It stops at the first doubt, since what lies beyond may be the whole library."""
    found = [root]
    for definition in found:
        if definition is entry:
            raise Unfit("it calls the operator, which is never its own oracle")
        if kinds.kernel_language(definition):
            raise Unfit("it launches kernels")
        names = list(references(definition))
        if len(found) > _MAX_DEFINITIONS or len(names) > _MAX_NAMES:
            raise Unfit("it uses too much of the project to be copied")
        annotations = (each for each in definition.body if isinstance(each, cst.Annotation))
        dropped = {id(node) for each in annotations for node in syntax.walk(each)}
        for target in (target for node in names if id(node) not in dropped for target in definition.resolve(node)):
            if isinstance(target, str) and not _is_plain(target):
                raise Unfit(f"it uses {target}, which may reach kernels")
            if isinstance(target, Definition) and target not in found:
                found.append(target)
        found += definition.members.values()


def _is_plain(name: str) -> bool:
    library = name.partition(".")[0]
    if name.startswith("torch.ops."):
        return name.startswith("torch.ops.aten.")
    if name.startswith("triton."):
        return name in ("triton.cdiv", "triton.next_power_of_2")
    return library in _PLAIN_LIBRARIES or (library in _IF_INSTALLED and find_spec(library) is not None)


def _variants(
    reference: Reference, lead: Lead, entry: Definition, description: SelfDescription, ranks: dict[str, int]
) -> Iterator[Reference]:
    """In each convention that it may follow."""
    definition, binding = reference.definition, reference.binding
    deep = [theirs for theirs, ours in binding.items() if ranks.get(ours, 0) > 2 and not _STATE.search(ours)]
    reference = replace(reference, is_hint=not _is_sure(reference, lead, entry, description, is_deep=bool(deep)))
    results = results_of(definition) if isinstance(definition.node, cst.FunctionDef) else None
    if results is None:
        yield reference
        return
    count = len(results)
    plain = Convention(results=count, only_first=count > 1 and len(description.results or ()) == 1)
    source = syntax.code(definition.node)
    first = next((theirs for theirs, ours in binding.items() if ours in ranks), None)
    # A lone result that stays in float32 is rounded for any reference.
    stays_wide = count > 1 and _WIDENS.search(source) and not _CASTS_BACK.search(source)
    optional = [theirs for theirs, ours in binding.items() if ours not in ranks and not _STATE.search(ours)]
    optional = [theirs for theirs in optional if _is_tensor(binding[theirs], description)]
    for swapped in [(), (*deep, *optional)] if deep else [()]:
        for like in [first, None] if stays_wide and first else [None]:
            yield adapted(reference, replace(plain, swapped=swapped, like=like))


def _is_tensor(argument: str, description: SelfDescription) -> bool:
    return any(slot.argument == argument and slot.kind == "Tensor" for slot in description.slots)


def _is_sure(
    reference: Reference, lead: Lead, entry: Definition, description: SelfDescription, *, is_deep: bool
) -> bool:
    theirs = signature_of(reference.definition)
    binding = reference.binding
    renamed = [
        (mine, ours)
        for mine, ours in binding.items()
        if mine.lower() != ours.lower()
        and not any(is_called(r, mine) and is_called(r, ours) for r in UNAMBIGUOUS_ROLES)
    ]
    in_order = [name for name in signature_of(entry).names if name in binding.values()] == list(binding.values())
    is_paired = not renamed or (in_order and all(is_plain_operand(name) for pair in renamed for name in pair))
    # An option that only one of them has may stand for a constant of the other's, with another value.
    unused = [each for each in theirs.parameters if each.name not in binding]
    left = [slot for slot in description.slots if slot.argument not in binding.values()]
    left = [slot for slot in left if not slot.spare and not is_harmless(slot)]
    if _constructor(reference.definition) != _constructor(entry):
        return False
    if lead.closeness is Closeness.CITED:
        return (is_paired or in_order) and all(map(is_neutral, left)) and not unused
    # Layouts, scales and gates vary most among the operators on sequences, under the same names.
    is_whole = not left if is_deep else all(map(is_neutral, left))
    return lead.closeness is Closeness.SAME and is_paired and is_whole and not unused
