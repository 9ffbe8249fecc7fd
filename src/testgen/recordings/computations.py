"""A recorded computation as statements that hold at any size."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from testgen.model.recording import HOLE, SELF, Computation, Note, RecordedCall, Sort, leaves_of
from testgen.recordings.calls import Axis, FlatCall
from testgen.recordings.holes import meaning_of

_TEMPORARY = re.compile(r"t\d+_")
_FUNCTION = re.compile(r"\b(\w+)\(")
_CASTS = {"to", "type", "type_as", "float", "double", "half", "bfloat16"}
_LONGEST_INLINED = 56
_RESULT = "result"


@dataclass(frozen=True)
class Formula:
    statements: tuple[str, ...]
    outputs: dict[str, str]
    imports: dict[str, str]
    ties: tuple[frozenset[Axis], ...]
    kept: tuple[int, ...]
    call: RecordedCall  # that it was taken from

    @property
    def names(self) -> set[str]:
        trees = map(ast.parse, [*self.statements, *self.outputs.values()])
        return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def formula_for(own: Sequence[FlatCall], every: Sequence[FlatCall]) -> Formula | None:
    """For calls with the same options. Others with the same statements help to tell what each value stands for."""

    def outline(call: FlatCall) -> str:
        reference = call.call.reference
        return repr(reference and (reference.statements, reference.outputs, reference.imports, call.call.constructor))

    def preference(call: FlatCall) -> tuple[int, bool, int]:
        """In float32 a cast does nothing, and so leaves no trace."""
        assert call.call.reference
        return len(call.call.reference.outputs), call.dtype != "float32", sum(outline(c) == outline(call) for c in own)

    models = sorted((call for call in own if call.call.reference), key=preference, reverse=True)
    # So does a step that changes nothing at some sizes, such as repeating each head once.
    fellows = [call for call in models if call.call.test_function == models[0].call.test_function]
    fuller = [
        call for call in fellows if _steps(call) > _steps(models[0]) and preference(call)[0] == preference(models[0])[0]
    ]
    for model in *fuller, *models:
        for calls in every, own:
            alike = [model, *(call for call in calls if call is not model and outline(call) == outline(model))]
            if formula := _explained(alike, every):
                return formula
    return None


def _steps(call: FlatCall) -> set[str]:
    """The names of what its reference calls."""
    assert call.call.reference
    return {name for text in call.call.reference.statements for name in _FUNCTION.findall(text)} - _CASTS


def _explained(calls: Sequence[FlatCall], every: Sequence[FlatCall]) -> Formula | None:
    references = [call.call.reference for call in calls if call.call.reference]
    first = references[0]
    if len({len(reference.holes) for reference in references}) > 1:
        return None
    fellows = [call for call in every if call.call.reference and call.call.test_function == calls[0].call.test_function]
    lacking = [call for call in fellows if _steps(call) < _steps(calls[0])]
    meanings = [meaning_of(holes, calls, lacking) for holes in zip(*(each.holes for each in references), strict=True)]
    known = [meaning for meaning in meanings if meaning]
    if len(known) < len(meanings):
        return None
    expressions = {HOLE.format(number): each.expression for number, each in enumerate(known)}
    statements, outputs = _tidied(first, _Filler(expressions | _fixed_dtypes(first, every), calls))
    ties = tuple(dict.fromkeys(tie for each in known for tie in each.ties))
    return Formula(
        statements, outputs, first.imports, ties, tuple(s for each in known for s in each.kept), calls[0].call
    )


def _fixed_dtypes(reference: Computation, every: Sequence[FlatCall]) -> dict[str, str]:
    """By hole. Only a call in another dtype shows that a float32 result is always one, whatever its reference."""
    results = [(call.dtype, leaves_of(call.call.result, _RESULT)) for call in every if call.call.result]
    found = {}
    for output, text in reference.outputs.items():
        own = {given: tensor.dtype for given, leaves in results if (tensor := leaves.get(output, Note()).tensor)}
        if len(own) > 1 and len(dtypes := set(own.values())) == 1:
            found[text.rpartition(".to(")[2].removesuffix(")")] = f"torch.{dtypes.pop()}"
    return found


class _Filler(ast.NodeTransformer):
    """Puts expressions in the place of names, and drops the casts that change nothing."""

    def __init__(self, expressions: dict[str, str], calls: Sequence[FlatCall]) -> None:
        self.expressions = expressions
        model = calls[0]
        self._dtypes: dict[str, set[str]] = {}
        for name in model.tensors:
            pairs = [(call.tensors[name].dtype, call.dtype) for call in calls if name in call.tensors]
            own = self._dtypes[model.expressions[name]] = {f"{model.expressions[name]}.dtype"}
            if all(a == b for a, b in pairs):
                own.add(f"{model.expressions[model.leading]}.dtype")
            elif len({a for a, _ in pairs}) == 1:
                own.add(f"torch.{pairs[0][0]}")
        self._weights = {f"{SELF}.{own.replace('.', '_')}": name for name, own in model.weights.items()}

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = self._weights.get(ast.unparse(node))
        return ast.Name(name, ast.Load()) if name else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.expressions and isinstance(node.ctx, ast.Load):
            return ast.parse(self.expressions[node.id], mode="eval").body
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Attribute(receiver, "to"), [dtype], []):
                if ast.unparse(dtype) in self._dtypes.get(ast.unparse(receiver), ()):
                    return receiver
                if ast.unparse(receiver).endswith(f".to({ast.unparse(dtype)})"):
                    return receiver
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.slice, ast.Tuple):
            node.slice.elts = list(map(_as_slice, node.slice.elts))
        else:
            node.slice = _as_slice(node.slice)
        return node


def _as_slice(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name("slice"), [_, _, _] as ends, []):
            lower, upper, step = (None if isinstance(end, ast.Constant) and end.value is None else end for end in ends)
            return ast.Slice(lower, upper, step)
    return node


def _tidied(reference: Computation, filler: _Filler) -> tuple[tuple[str, ...], dict[str, str]]:
    """With each short value that is used once written where it is used."""
    texts = [*reference.statements, *reference.outputs.values()]
    uses = Counter(name for text in texts for name in _TEMPORARY.findall(text))
    statements = []
    for text in reference.statements:
        statement = filler.visit(ast.parse(text)).body[0]
        match statement:
            case ast.Assign([ast.Name(name)], value) if uses[name] == 2 and f"{name}[" not in " ".join(texts):
                if len(short := ast.unparse(value)) <= _LONGEST_INLINED:
                    filler.expressions[name] = short
                    continue
        statements.append(ast.unparse(statement))
    outputs = {key: ast.unparse(filler.visit(ast.parse(text))) for key, text in reference.outputs.items()}
    return tuple(statements), outputs


def returned(formula: Formula) -> tuple[str, list[str]] | None:
    """The subscript that picks the outputs that are known from the operator's result, and their expressions."""
    outputs, result = formula.outputs, formula.call.result or Note()
    if _RESULT in outputs:
        return "", [outputs[_RESULT]]
    keys = [key for key in outputs if key.startswith((f"{_RESULT}[", f"{_RESULT}."))]
    if not keys:
        return None
    members = list(result.members.values()) if result.sort in (Sort.TUPLE, Sort.LIST) else []
    leading = []
    for place, member in enumerate(members):
        if (key := f"{_RESULT}[{place}]") not in outputs and member != Note():
            break
        leading.append(outputs.get(key, "None"))
    if leading and len(leading) == len(members):
        return "", leading if leading[1:] else [f"({leading[0]},)"]
    if len(leading) > 1 and leading[-1] != "None":
        return f"[:{len(leading)}]", leading
    return keys[0].removeprefix(_RESULT), [outputs[keys[0]]]
