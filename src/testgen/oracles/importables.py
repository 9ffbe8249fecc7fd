"""A reference that is given by the name under which Python imports it."""

import keyword
from collections.abc import Collection
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.oracles.binding import is_harmless
from testgen.oracles.reference_source import needed_by
from testgen.oracles.self_description import SelfDescription, Slot, self_description
from testgen.oracles.torch_search import named_match
from testgen.oracles.torch_source import wrapped
from testgen.oracles.user_references import from_file
from testgen.source.graph import CallGraph
from testgen.source.imports import NEVER_LOCAL
from testgen.source.modules import Definition, Module
from testgen.source.outlines import Locator
from testgen.source.reference import Reference
from testgen.source.surroundings import Surroundings


def from_name(text: str, folder: Path, graph: CallGraph, entry: Definition, spare: Collection[str]) -> Reference:
    """What the project defines is copied, as from a file. A library's function is called."""
    parts = tuple(text.replace(":", ".").split("."))
    around = Surroundings.of(entry.module.path)
    roots = [*around.import_roots, folder.absolute()]
    if origin := Locator(roots).imported(around.operator, parts):
        module = graph.module.project.load(origin[0], roots)
        reference = from_file(graph if module is graph.module else CallGraph(module), origin[1], entry, spare)
        files = {each.module.path.resolve() for each in needed_by(reference.definition)} - {around.operator}
        return replace(reference, files=tuple(sorted(files)))
    if parts[0] == "F":
        parts = ("torch", "nn", "functional", *parts[1:])
    if problem := _problem(parts, roots):
        hint = "Give FILE, FILE:NAME, or a full name such as torch.nn.functional.gelu."
        raise FindingError(Code.BAD_REFERENCE, f"{text} can't be the reference: {problem}", next=hint)
    return replace(library_call(parts, self_description(graph, entry, spare)), kind="ref", is_hint=False)


def _problem(parts: tuple[str, ...], roots: list[Path]) -> str | None:
    library = parts[0]
    if any(map(keyword.iskeyword, parts)):
        return "it is neither a file nor a name"
    if parts[:2] == ("torch", "ops") and parts[2:3] != ("aten",):
        return "a custom operator may reach the kernels"
    if library in NEVER_LOCAL:
        return None
    if any((root / library).is_dir() or (root / f"{library}.py").is_file() for root in roots):
        return f"the project's {library} defines no {'.'.join(parts[1:])}"
    return None if library != "__main__" and find_spec(library) else f"there is no such file, and no module {library}"


def library_call(parts: tuple[str, ...], description: SelfDescription) -> Reference:
    """The table knows how to call many of torch's functions, and on what. Any other gets the operator's arguments."""
    full = ".".join(parts)
    origin = f"calling {full}"
    if parts[0] == "torch" and (known := named_match(full, description)):
        return replace(known, origin=origin)
    passed = [s for s in description.slots if s.argument and not s.spare and (s.required or not is_harmless(s))]
    name = f"{parts[0]}_{parts[-1].strip('_')}"
    callee = full if parts[0] == "torch" else f"library_{parts[-1]}"
    imported = "import torch" if parts[0] == "torch" else f"from {'.'.join(parts[:-1])} import {parts[-1]} as {callee}"
    names = [slot.argument or "" for slot in passed]
    # By position, since the library may have other names for them.
    arguments = [f"{each}={each}" if slot.keyword_only else each for each, slot in zip(names, passed, strict=True)]
    lines = [
        f"{imported}\n\n",
        wrapped(f"def {name}(", list(map(_parameter, sorted(passed, key=lambda slot: not slot.required))), "):", ""),
        wrapped(f"return {callee}(", sorted(arguments, key=lambda argument: "=" in argument), ")", "    "),
    ]
    definition = Module.of_text(Path(parts[0]), "\n".join(lines) + "\n").definitions[-1]
    return Reference("ref", definition, {each: each for each in names}, origin=origin)


def _parameter(slot: Slot) -> str:
    return f"{slot.argument}" if slot.required else f"{slot.argument}={slot.value!r}"
