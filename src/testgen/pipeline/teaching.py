"""What an entrypoint's recorded calls teach: its reference, and which of the calls a test is made from."""

import ast
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import libcst as cst

from testgen.model.containers import root_of
from testgen.model.contract import Contract
from testgen.model.findings import FindingError
from testgen.model.recording import SELF, RecordedCall
from testgen.model.spec import Spec
from testgen.model.words import counted
from testgen.recordings import constructors, reference_text, settings
from testgen.recordings.calls import FlatCall, Interface, Unusable, flattened, is_same, with_weights
from testgen.recordings.computations import Formula, formula_for, returned
from testgen.recordings.settings import CallGroup
from testgen.recordings.store import file_of
from testgen.recordings.syllabus import Syllabus
from testgen.source import kinds, syntax
from testgen.source.files import ParsedFile
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition, Module
from testgen.source.reference import Reference
from testgen.source.signature import signature_of

RECORDED = "recorded"


@dataclass(frozen=True)
class RecordedReference:
    reference: Reference
    syllabus: Syllabus
    selection: str  # the subscript that picks from the operator's result what the reference gives
    written: tuple[str, ...]  # the arguments that it writes, if it gives nothing


@dataclass(frozen=True)
class Teaching:
    path: Path
    graph: CallGraph
    interface: Interface
    calls: tuple[FlatCall, ...]
    problems: list[str] = field(default_factory=list)  # why some of the calls, or their references, aren't used
    # The source's own reading beside each reference, which is kept so that its id stays its own.
    readings: dict[int, tuple[Contract | None, Reference | None]] = field(default_factory=dict)

    @cached_property
    def groups(self) -> list[CallGroup]:
        return settings.grouped(self.calls)

    @cached_property
    def recorded(self) -> RecordedReference | None:
        formulas = {}
        texts = " ".join(repr(call.call.reference) for call in self.calls)
        calls = [with_weights(call, re.findall(rf"{SELF}\.(\w+)", texts)) for call in self.calls]
        every = settings.grouped(calls)
        for group in every:
            formula = formula_for(group.calls, calls)
            if formula and SELF not in formula.names and self._definitions(formula) is not None:
                formulas[id(group)] = formula
        if not formulas:
            return None

        def goes_with(base: CallGroup, other: CallGroup) -> bool:
            ours, theirs = formulas[id(base)], formulas[id(other)]
            clashes = any(ours.imports.get(name, origin) != origin for name, origin in theirs.imports.items())
            return _outline(ours) == _outline(theirs) and not clashes

        groups = settings.chosen([group for group in every if id(group) in formulas], goes_with)
        return self._as_reference(groups, [formulas[id(group)] for group in groups])

    def _as_reference(self, groups: list[CallGroup], formulas: list[Formula]) -> RecordedReference:
        text, parameters = reference_text.reference_text(groups, formulas)
        module = Module(self.path, ParsedFile(cst.parse_module(text)), self.graph.module.project)
        definition = module.definitions[0]
        for formula in formulas:
            module.bindings |= {name: [each] for name, each in (self._definitions(formula) or {}).items()}
        tests = dict.fromkeys(os.path.basename(formula.call.test_function) for formula in formulas)
        reference = Reference(RECORDED, definition, {name: name for name in parameters}, test=next(iter(tests)))
        ties = tuple(tie for formula in formulas for tie in formula.ties)
        kept = tuple(size for formula in formulas for size in formula.kept)
        fixed = [name for name in parameters if any(name not in formula.names for formula in formulas)]
        if groups[0].model.weights:  # inference can't follow such a reference, and so can't tell what it takes
            fixed = list(groups[0].scalars)
        syllabus = Syllabus(tuple(groups), self.interface, parameters, ties, kept, fixed)
        picked = returned(formulas[0])
        return RecordedReference(
            reference, syllabus, picked[0] if picked else "", () if picked else tuple(formulas[0].outputs)
        )

    def _definitions(self, formula: Formula) -> dict[str, Definition] | None:
        """Those of the project's own that it calls. None if one is gone, or reaches a kernel."""
        found = {}
        for name, origin in formula.imports.items():
            if not (file := file_of(origin)):
                continue
            member = origin.rpartition(":")[2]
            try:
                module = self.graph.module.project.load(Path(file))
            except FindingError as error:
                self.problems.append(f"the recorded reference {member} can't be read: {error.finding.message}")
                return None
            definition = next((t for t in reversed(module.lookup((member,))) if isinstance(t, Definition)), None)
            if definition is None or CallGraph(module).kernels(definition):
                why = "reaches a kernel" if definition else f"is no longer in {module.path.name}"
                self.problems.append(f"the recorded reference {member} isn't used, since it {why}")
                return None
            found[name] = definition
        return found

    def syllabus_for(self, reference: Reference | None) -> Syllabus:
        if self.recorded and reference is not None and reference.kind == RECORDED:
            return self.recorded.syllabus
        if reference is None:
            return Syllabus(tuple(settings.chosen(self.groups, lambda *_: True)), self.interface)
        taken = set(reference.binding.values())
        usable = [call for call in self.calls if not self._beyond(call, taken)] or [
            self._without(call, taken) for call in self.calls
        ]
        return Syllabus(tuple(settings.chosen(settings.grouped(usable), lambda *_: True)), self.interface, taken)

    def _beyond(self, call: FlatCall, taken: set[str]) -> set[str]:
        """The options that it sets, and that the reference doesn't take."""
        defaults = self.interface.defaults
        changed = {root_of(name) for name, value in call.scalars.items() if not is_same(value, defaults.get(name))}
        return (changed | set(map(root_of, call.tensors))) & defaults.keys() - taken

    def _without(self, call: FlatCall, taken: set[str]) -> FlatCall:
        dropped = self._beyond(call, taken) - {root_of(call.leading)}
        arguments = {name: note for name, note in call.call.arguments.items() if name not in dropped}
        return flattened(replace(call.call, arguments=arguments), self.interface)

    def gaps(self, syllabus: Syllabus) -> list[str]:
        used = {id(call.call) for call in syllabus.calls}
        kinds = {group.switches for group in self.groups if any(id(call.call) in used for call in group.calls)}
        left = [group for group in self.groups if group.switches not in kinds]
        tests = dict.fromkeys(group.model.call.test_function.partition("::")[2] for group in left)
        gaps = list(dict.fromkeys(self.problems))
        if left:
            named = f", as in {', '.join(list(tests)[:3])}" if all(tests) else ""
            gaps.append(f"{counted(len(left), 'other kind')} of recorded call didn't fit into this test{named}")
        return gaps


def _outline(formula: Formula) -> object:
    picked = returned(formula)
    return picked[0] if picked else sorted(formula.outputs)


def recorded_name(entry: Definition) -> str | None:
    """What a recording calls the entrypoint. An alias goes by what it stands for."""
    if kinds.is_module_class(entry):
        return entry.name
    try:
        function = signature_of(entry).function
    except FindingError:
        return None
    if function.parent is None:
        return function.name
    return f"{function.parent.name}.{'apply' if kinds.is_autograd_function(function.parent) else function.name}"


def teaching_of(
    path: Path, entrypoints: Mapping[str, Sequence[RecordedCall]], graph: CallGraph, entry: Definition, spec: Spec
) -> tuple[Teaching | None, list[str]]:
    """With the gaps, if the recording holds calls of this entrypoint and none can be used."""
    recorded = entrypoints.get(recorded_name(entry) or "", ())
    if not recorded:
        return None, []
    stated = {*map(root_of, [*spec.arguments, *spec.containers])}
    if stated.issuperset(recorded[0].arguments) or spec.init_arguments is not None or spec.builder:
        return None, []  # the spec has the last word
    interface = _interface(entry)
    calls, problems = [], []
    for call in recorded:
        try:
            if not constructors.is_repeatable(call):
                raise Unusable("the module was built with more than plain values")
            calls.append(flattened(call, interface))
        except Unusable as why:
            problems.append(f"a call in {path.name} isn't used: {why}")
    if not calls:
        return None, list(dict.fromkeys(problems))
    return Teaching(path, graph, interface, tuple(calls), problems), []


def _interface(entry: Definition) -> Interface:
    signature = signature_of(entry)
    defaults = {each.name: _literal(each.default) for each in signature.parameters if each.default}
    star = signature.star.name if signature.star else None
    return Interface(
        tuple(signature.names), defaults, star, signature.takes_keywords, os.path.realpath(entry.module.path)
    )


def _literal(node: cst.BaseExpression) -> object:
    try:
        return ast.literal_eval(syntax.code(node))
    except (ValueError, SyntaxError):
        return ...
