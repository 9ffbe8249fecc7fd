"""The source of one reference, for all of the recorded settings that a test holds."""

import ast
import re
from collections.abc import Sequence

from testgen.recordings.computations import Formula, returned
from testgen.recordings.settings import CallGroup
from testgen.recordings.store import file_of

_FUNCTION = "recorded_reference"
_WIDTH = 88


def reference_text(groups: Sequence[CallGroup], formulas: Sequence[Formula]) -> tuple[str, list[str]]:
    """With its parameters. It leaves out the imports of the project's own files."""
    bodies: dict[str, list[CallGroup]] = {}
    for group, formula in zip(groups, formulas, strict=True):
        bodies.setdefault(_body(formula), []).append(group)
    usual, *others = bodies
    lines = []
    for body in others:
        condition = " or ".join(dict.fromkeys(_condition(each, groups, bodies[body]) for each in bodies[body]))
        lines += [f"if {condition}:", *_indented(body)]
    lines += usual.splitlines()
    model = groups[0].model.call
    used = {
        node.id
        for node in ast.walk(ast.parse("def f():\n" + "\n".join(_indented("\n".join(lines)))))
        if isinstance(node, ast.Name)
    }
    parameters = [name for name in (*model.arguments, *groups[0].model.weights) if name in used]
    lines = [f"def {_FUNCTION}({', '.join(parameters)}):", *_indented("\n".join(lines))]
    imports = {name: origin for formula in formulas for name, origin in formula.imports.items() if not file_of(origin)}
    heading = ["import torch", *(_import(name, origin) for name, origin in imports.items())]
    text = "\n".join([*heading, *(part for line in lines for part in _wrapped(line))]) + "\n"
    return _with_plain_names(text, used), parameters


def _import(name: str, origin: str) -> str:
    module, _, member = origin.rpartition(":")
    return f"from {module} import {member}" + (f" as {name}" if name != member else "")


def _indented(text: str) -> list[str]:
    return [f"    {line}" if line else "" for line in text.splitlines()]


def _body(formula: Formula) -> str:
    if picked := returned(formula):
        ending = [f"return {', '.join(picked[1])}"]
    else:  # the operator writes to its arguments, and the values have to be computed before any of them changes
        names = {target: f"t{number}_" for number, target in enumerate(formula.outputs, 100)}
        ending = [f"{names[target]} = {value}" for target, value in formula.outputs.items()]
        ending += [f"{target}.copy_({name})" for target, name in names.items()]
    return "\n".join([*formula.statements, *ending])


def _condition(group: CallGroup, groups: Sequence[CallGroup], alike: Sequence[CallGroup]) -> str:
    """The fewest tests that tell its calls from those that have another reference."""
    rivals = [each for each in groups if each not in alike]
    tests = []
    model = group.model
    while rivals:
        name = max(
            model.expressions, key=lambda name: sum(_state(each, name) != _state(group, name) for each in rivals)
        )
        state, expression = _state(group, name), model.expressions[name]
        if (left := [each for each in rivals if _state(each, name) == state]) == rivals:
            break
        rivals = left
        value = group.scalars.get(name)
        if name in model.tensors:
            tests.append(f"{expression} is not None")
        elif value is None or isinstance(value, bool):
            tests.append(f"{expression} is {value}")
        elif form := model.forms.get(name):
            tests.append(_test_of_form(expression, value, form.kind, model.expressions[model.leading]))
        else:
            tests.append(f"{expression} == {value!r}")
    return " and ".join(tests) or "True"


def _test_of_form(expression: str, value: object, kind: str, leading: str) -> str:
    if kind == "enum":
        return f"getattr({expression}, 'name', None) == {value!r}"
    if kind == "list":
        return f"{expression} == {list(value)!r}"  # type: ignore[call-overload]
    return f"{expression} == " + (f"{leading}.{kind}" if value == "case" else f"torch.{value}")


def _state(group: CallGroup, name: str) -> str:
    value = group.scalars.get(name)
    return "given" if name in group.model.tensors else repr(float(value) if type(value) is int else value)


def _wrapped(line: str) -> list[str]:
    """A long call or tuple gets a line for each of its parts."""
    code = line.lstrip()
    margin = line[: len(line) - len(code)]
    if len(line) <= _WIDTH or code.endswith(":"):
        return [line]
    statement = ast.parse(code).body[0]
    opening = "return " if isinstance(statement, ast.Return) else code.partition(" = ")[0] + " = "
    match getattr(statement, "value", None):
        case ast.Call(function, args, keywords) if not isinstance(statement, ast.Expr):
            opening, parts = f"{opening}{ast.unparse(function)}(", [*args, *keywords]
        case ast.Tuple(elements):
            opening, parts = f"{opening}(", list(elements)
        case _:
            return [line]
    return [f"{margin}{opening}", *(f"{margin}    {ast.unparse(part)}," for part in parts), f"{margin})"]


def _with_plain_names(text: str, used: set[str]) -> str:
    """Temporaries are numbered anew, in their order."""
    stem = next(
        stem for stem in ("t", "step", "temporary_") if not any(re.fullmatch(rf"{stem}\d+", name) for name in used)
    )
    numbers: dict[str, int] = {}
    return re.sub(r"(?<![\w.'\"])t\d+_\b", lambda m: f"{stem}{numbers.setdefault(m[0], len(numbers) + 1)}", text)
