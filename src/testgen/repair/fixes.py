"""Errors in a test's own code, each with the one small edit that can't change what the test means."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

import libcst as cst

from testgen.model.findings import Code, Finding
from testgen.model.header import Header
from testgen.model.operator import ComputeKind
from testgen.model.words import misspelling_of
from testgen.source import syntax
from testgen.testfile.editor import Edit, Editor

_IMPORTS = {
    "torch": "import torch",
    "F": "import torch.nn.functional as F",
    "nn": "from torch import nn",
    "compare_case_result": "from npu_compare import compare_case_result",
    "partial": "from functools import partial",
    "NamedTuple": "from typing import NamedTuple",
}
_KEYWORDS = ("case_id", "actual", "golden", "inputs", "compute")
_SYNONYMS = {"id": "case_id", "name": "case_id", "expected": "golden", "reference": "golden", "output": "actual"}

Fix = tuple[list[Edit], str] | None  # and what it does


@dataclass(frozen=True)
class Slip:
    editor: Editor
    header: Header
    device: str
    line: int
    meant: str | None  # the attribute that a missing one is a slip for

    def here(self, kind: type[cst.CSTNode]) -> list[cst.CSTNode]:
        return [node for node in self.editor.nodes(kind) if self.editor.line(node) == self.line]


def fix(editor: Editor, finding: Finding, header: Header, device: str) -> Fix:
    if finding.code not in (Code.BAD_TEST, Code.BAD_REFERENCE):
        return None
    slip = Slip(editor, header, device, (finding.where and finding.where.line) or 0, finding.complaint.meant)
    for pattern, mend in _RULES:
        match = re.search(pattern, finding.complaint.text)
        if match and (found := mend(slip, *match.groups())):
            return found
    return None


def _undefined_name(slip: Slip, name: str) -> Fix:
    editor = slip.editor
    statements = list(syntax.statements(editor.tree))
    imports = [node for node in statements if isinstance(node, cst.Import | cst.ImportFrom)]
    earlier = [node for node in imports if editor.line(node) < slip.line]
    known = _IMPORTS | {"DEVICE": f'DEVICE = "{slip.device}"'}
    is_local = name in _bound_names(editor)  # used before it is set, or set in another function
    statement = known.get(name) or (f"import {name}" if name in sys.stdlib_module_names else None)
    uses = [node for node in slip.here(cst.Name) if syntax.code(node) == name]
    is_module = name in known or any(syntax.dotted(node)[:1] == (name,) for node in slip.here(cst.Attribute))
    if statement and is_module and not is_local:
        first = editor.tree.body[bool(editor.tree.get_docstring())]
        top = editor.before(next(iter(getattr(first, "decorators", ())), first), f"{statement}\n")
        return [editor.lines_after(earlier[-1], statement) if earlier else top], f"added `{statement}`"
    meant = misspelling_of(name, _bound_names(editor) - {name})
    return ([editor.replacing(node, meant) for node in uses], f"{name} became {meant}") if meant and uses else None


def _bound_names(editor: Editor) -> set[str]:
    names = {node.name.value for node in syntax.walk(editor.tree) if isinstance(node, cst.FunctionDef | cst.ClassDef)}
    for node in syntax.walk(editor.tree):
        if assigned := syntax.assignment(node):
            names.update(name for target in assigned[0] for name in syntax.bound_names(target))
        elif isinstance(node, cst.For | cst.CompFor):
            names.update(syntax.bound_names(node.target))
        elif isinstance(node, cst.Param):
            names.add(node.name.value)
        elif isinstance(node, cst.ImportAlias):
            names.add(node.evaluated_alias or node.evaluated_name.partition(".")[0])
    return names


def _attribute(slip: Slip, name: str, meant: str) -> Fix:
    wrong = [
        node.attr for node in slip.here(cst.Attribute) if isinstance(node, cst.Attribute) and node.attr.value == name
    ]
    return ([slip.editor.replacing(node, meant) for node in wrong], f"{name} became {meant}") if wrong else None


def _misspelt_attribute(slip: Slip, name: str) -> Fix:
    return _attribute(slip, name, slip.meant) if slip.meant else None


def _entrypoint(slip: Slip, name: str) -> Fix:
    """The header has the last word on what the test is of."""
    meant = slip.header.api_name or ""
    return _attribute(slip, name, meant) if meant != name and all(map(str.isidentifier, meant.split("."))) else None


def _comparison(slip: Slip) -> Fix:
    editor = slip.editor
    calls = [node for node in editor.nodes(cst.Call) if syntax.dotted(node.func)[-1:] == ("compare_case_result",)]
    defaults = {"inputs": "()", "compute": str(slip.header.compute_kind is ComputeKind.COMPUTE)}
    edits = []
    for call in calls:
        names = []
        for argument, usual in zip(call.args, _KEYWORDS, strict=False):
            given = argument.keyword.value if argument.keyword else None
            names.append(_SYNONYMS.get(given, given) if given else usual)
            if given != names[-1]:
                keyword = argument.keyword
                edits.append(editor.replacing(keyword, names[-1]) if keyword else editor.before(argument, f"{usual}="))
        missing = [name for name in _KEYWORDS if name not in names]
        if (
            len(call.args) + len(missing) != len(_KEYWORDS)
            or any(a.star for a in call.args)
            or {*missing} - {*defaults}
        ):
            return None
        edits += [editor.after(call.args[-1].value, f", {name}={defaults[name]}") for name in missing]
    return (edits, "compare_case_result is called with its five keywords") if edits else None


_RULES: tuple[tuple[str, Callable[..., Fix]], ...] = (
    (r"NameError: name '(\w+)' is not defined", _undefined_name),
    (r"AttributeError: module '' has no attribute '(\w+)'", _entrypoint),
    (r"AttributeError: .* has no attribute '(\w+)'", _misspelt_attribute),
    (r"TypeError: .*compare_case_result\(\)", _comparison),
)
