"""What a candidate's source shows: its entrypoint, and whether it is a stub."""

import ast
from dataclasses import dataclass
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.header import SUCCESSOR
from testgen.model.location import Location
from testgen.model.operator import ApiKind, Operator
from testgen.model.words import REFERENCE_WORDS, words
from testgen.pipeline.subject import Subject, analyse
from testgen.problems.solutions import unpack_solution
from testgen.source.files import checked_text


@dataclass(frozen=True)
class Submission:
    path: Path
    api_name: str
    subject: Subject | None  # None where only the import can find the entrypoint
    stub: Finding | None = None

    @property
    def operator(self) -> Operator | None:
        return self.subject.operator if self.subject else None


def read_candidate(path: Path, wanted: str, scratch: Path, *, is_module: bool) -> Submission:
    """`wanted` is the name of the problem's own entrypoint."""
    names = [SUCCESSOR, wanted] if is_module else [wanted]
    if path.suffix.lower() == ".json":
        path, entry_point = unpack_solution(path, scratch / "solution")
        names = [entry_point]
    tree = ast.parse(checked_text(path))
    bound = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias):
            bound.add(getattr(node, "asname", None) or node.name)
    name = next((each for each in names if each.partition(".")[0] in bound), None)
    subject = _analysed(path, name) if name else None
    # A copy of the problem's reference may lie beside the answer to it.
    is_copy = name and REFERENCE_WORDS.intersection(words(name)) and not (subject and subject.operator.kernels)
    if name is None or is_copy:
        other = _analysed(path, None)
        if other and other.operator.kernels and (other.operator.api_kind is ApiKind.TORCH_MODULE) == is_module:
            name, subject = other.operator.api_name, other
    if name is None:
        kind = "module" if is_module else "function"
        message = f"the file defines no {names[0]}, and no other {kind} is clearly the one that launches its kernels"
        raise FindingError(Code.NOT_IMPLEMENTED, message, where=Location.of(path))
    return Submission(path, name, subject, _stub(tree, subject.operator, path) if subject else None)


def _analysed(path: Path, name: str | None) -> Subject | None:
    try:
        return analyse(path, name, init_inputs=True)
    except FindingError as error:
        if name and error.finding.code is Code.NO_ENTRYPOINT:
            raise
    except RecursionError:
        pass  # Python may still take it
    return None


def _stub(tree: ast.Module, operator: Operator, path: Path) -> Finding | None:
    def defined_at(location: Location) -> list[ast.FunctionDef | ast.ClassDef]:
        nodes = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef))
        return [node for node in nodes if Location.of(path, node.lineno) == location]

    entry = defined_at(operator.location)
    members = [member for node in entry if isinstance(node, ast.ClassDef) for member in node.body]
    entry = [each for each in members if isinstance(each, ast.FunctionDef) and each.name == "forward"] or entry
    if entry and isinstance(entry[0], ast.FunctionDef) and _is_empty(entry[0]):
        return Finding(Code.NOT_IMPLEMENTED, f"{operator.api_name} is a stub", where=operator.location)
    kernels = [defined_at(kernel.location) for kernel in operator.kernels]
    if kernels and all(nodes and _is_empty(nodes[0]) for nodes in kernels):
        kernel = operator.kernels[0]
        return Finding(Code.NOT_IMPLEMENTED, f"the kernel {kernel.name} is a stub", where=kernel.location)
    return None


def _is_empty(definition: ast.FunctionDef | ast.ClassDef) -> bool:
    def is_nothing(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Return):
            return statement.value is None or ast.unparse(statement.value) in ("None", "...", "NotImplemented")
        is_constant = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        return is_constant or isinstance(statement, ast.Pass | ast.Raise)

    return all(map(is_nothing, definition.body))
