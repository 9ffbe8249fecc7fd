"""The numbers that a candidate's code has written in. One that is a size of the problem holds only at that size."""

import ast
from contextlib import suppress

from testgen.model.expressions import check, evaluate
from testgen.runtime.harness import importer

_SMALL = 16
_PROBLEMS_OWN = ("get_inputs", "get_init_inputs", "Model")  # often copied along


def written_numbers(file: str) -> set[int]:
    """In its functions' bodies, and in the constants that those read."""
    body = importer.parse(file, None).body
    definitions = [each for each in body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    nodes = [n for d in definitions if d.name not in _PROBLEMS_OWN for statement in d.body for n in ast.walk(statement)]
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    read -= {node.arg for node in nodes if isinstance(node, ast.arg)}
    for statement in body:
        if isinstance(statement, ast.Assign) and any(ast.unparse(each) in read for each in statement.targets):
            nodes += ast.walk(statement.value)
    numbers = set()
    for node in nodes:
        if isinstance(node, ast.Constant | ast.BinOp):
            with suppress(Exception):  # it is no arithmetic on numbers alone
                check(text := ast.unparse(node))
                numbers.add(evaluate(text, {}))
    return {number for number in numbers if type(number) is int and number > _SMALL}
