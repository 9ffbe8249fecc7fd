"""Arithmetic over named dimensions, such as `K % 16 == 0`. Python's syntax, but parsed and never executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

Number = int | float
_Function = Callable[[Mapping[str, Number]], Any]


def _bounded(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(base: Any, exponent: Any) -> Any:
        if abs(exponent) > 256 or abs(base) > 2**64:
            raise OverflowError("too large for a size")
        return function(base, exponent)

    return apply


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": _bounded(operator.pow),
    "<<": _bounded(operator.lshift),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cdiv": lambda a, b: -(-a // b),
    "next_power_of_2": lambda n: 1 << max(int(n) - 1, 0).bit_length(),
    "bit_length": lambda n: int(n).bit_length(),
    "min": min,
    "max": max,
    "abs": abs,
    "int": int,
    "ceil": math.ceil,
    "floor": math.floor,
    "log2": math.log2,
    "sqrt": math.sqrt,
    "gcd": math.gcd,
}
_AST_NAMES = "Add Sub Mult Div FloorDiv Mod Pow LShift RShift BitAnd BitOr BitXor Lt LtE Gt GtE Eq NotEq"
SIGNS = dict(zip(_AST_NAMES.split(), OPERATORS, strict=True))
_BY_AST_NAME = {name: OPERATORS[sign] for name, sign in SIGNS.items()}


@cache
def parse(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


@cache
def names_in(expression: str) -> frozenset[str]:
    nodes = list(ast.walk(parse(expression)))
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in callees)


def integers_in(expression: str) -> set[int]:
    constants = (node.value for node in ast.walk(parse(expression)) if isinstance(node, ast.Constant))
    return {value for value in constants if type(value) is int}


def check(expression: str) -> None:
    """Raise SyntaxError unless every part is one that `evaluate` knows."""
    tree = parse(expression)
    callees = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value=int() | float()) | ast.BoolOp() | ast.IfExp() | ast.UnaryOp(ast.USub() | ast.Not()):
                continue
            case ast.Name(id=name) if name.isascii() and (node not in callees or name in FUNCTIONS):
                continue
            case ast.Call(func=ast.Name(), args=[_, *_], keywords=[]):
                continue
            case ast.BinOp(op=op) if type(op).__name__ in _BY_AST_NAME:
                continue
            case ast.Compare(ops=ops) if all(type(op).__name__ in _BY_AST_NAME for op in ops):
                continue
            case ast.expr():
                raise SyntaxError(
                    f"`{ast.unparse(node)}` isn't arithmetic, a comparison or one of {', '.join(FUNCTIONS)}"
                )


def evaluate(expression: str, values: Mapping[str, Number]) -> Any:
    return _function_of(expression)(values)


def holds(condition: str, values: Mapping[str, Number]) -> bool:
    try:
        return bool(evaluate(condition, values))
    except (ArithmeticError, ValueError, TypeError):
        return False


@cache
def _function_of(expression: str) -> _Function:
    """The solver evaluates one condition many thousands of times, so its tree is walked only once."""
    return _function(parse(expression))


def _function(node: ast.expr) -> _Function:
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda values: number
        case ast.Name(id=name):
            return operator.itemgetter(name)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            apply, first, second = _BY_AST_NAME[type(op).__name__], _function(left), _function(right)
            return lambda values: apply(first(values), second(values))
        case ast.Compare(left, ops, comparators):
            sides = [_function(side) for side in (left, *comparators)]
            tests = [_BY_AST_NAME[type(op).__name__] for op in ops]
            return lambda values: all(
                test(*pair) for test, pair in zip(tests, pairwise([side(values) for side in sides]), strict=True)
            )
        case ast.UnaryOp(op=ast.USub() | ast.Not() as sign, operand=operand):
            inner = _function(operand)
            return (lambda values: -inner(values)) if isinstance(sign, ast.USub) else lambda values: not inner(values)
        case ast.BoolOp(op=connective, values=operands):
            join, parts = all if isinstance(connective, ast.And) else any, list(map(_function, operands))
            return lambda values: join(part(values) for part in parts)
        case ast.IfExp(test=test, body=body, orelse=orelse):
            condition, then, otherwise = map(_function, (test, body, orelse))
            return lambda values: then(values) if condition(values) else otherwise(values)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in FUNCTIONS:
            arguments = list(map(_function, args))
            return lambda values: FUNCTIONS[name](*(argument(values) for argument in arguments))
    raise SyntaxError(f"not allowed in a size expression: {ast.unparse(node)}")
