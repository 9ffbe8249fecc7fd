"""Small questions about libcst nodes."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import libcst as cst

_LAYOUT_FIELDS = ("whitespace", "leading_", "trailing_", "lines_after", "header", "footer", "lpar", "rpar", "comma")
_NOT_EXPRESSIONS = ("attr", "keyword", "dot", "semicolon", "equal", "lbracket", "rbracket")
_PRINTER = cst.Module(body=[])


@cache
def _child_fields(kind: type) -> tuple[str, ...]:
    names = (field.name for field in dataclasses.fields(kind))
    return tuple(name for name in names if not name.startswith(_LAYOUT_FIELDS) and name not in _NOT_EXPRESSIONS)


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """Like `node.children`, many times faster, less punctuation and the names of attributes and keywords."""
    found: list[cst.CSTNode] = []
    for name in _child_fields(type(node)):
        value = getattr(node, name)
        if isinstance(value, list | tuple):
            found.extend(value)
        elif isinstance(value, cst.CSTNode):
            found.append(value)
    return found


def walk(node: cst.CSTNode, skip: tuple[type, ...] = ()) -> Iterator[cst.CSTNode]:
    """The node and all below it. Those of a type in `skip` are yielded but not entered."""
    stack = children(node)[::-1]
    yield node
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, skip):
            stack.extend(children(node)[::-1])


def dotted(node: cst.CSTNode) -> tuple[str, ...]:
    """The parts of `a.b.c`; empty for any other expression."""
    if isinstance(node, cst.Name):
        return (node.value,)
    if isinstance(node, cst.Attribute) and (head := dotted(node.value)):
        return (*head, node.attr.value)
    return ()


def root(node: cst.CSTNode) -> str:
    """The name that `a.b[0].c()` starts from; empty if it starts from anything else."""
    while isinstance(node, cst.Attribute | cst.Subscript | cst.Call):
        node = node.func if isinstance(node, cst.Call) else node.value
    return node.value if isinstance(node, cst.Name) else ""


@lru_cache(maxsize=2048)  # nodes are immutable, and the same functions are searched as text many times
def printed(node: cst.CSTNode) -> str:
    """The node's source, as it is laid out."""
    return _PRINTER.code_for_node(node)


def code(node: cst.CSTNode) -> str:
    """The node's source on one line."""
    return " ".join(printed(node).split())


def text_of(node: cst.CSTNode) -> str | None:
    """The value of a string literal."""
    value = node.evaluated_value if isinstance(node, cst.SimpleString | cst.ConcatenatedString) else None
    return value if isinstance(value, str) else None


def bound_names(target: cst.CSTNode) -> list[str]:
    """The names that assigning to `target` binds."""
    if isinstance(target, cst.Name):
        return [target.value]
    if isinstance(target, cst.Tuple | cst.List):
        return [name for element in target.elements for name in bound_names(element.value)]
    return []


def assignment(node: cst.CSTNode) -> tuple[Sequence[cst.BaseExpression], cst.BaseExpression] | None:
    """The targets and the value of a plain or annotated assignment."""
    if isinstance(node, cst.Assign):
        return [target.target for target in node.targets], node.value
    if isinstance(node, cst.AnnAssign | cst.NamedExpr) and node.value is not None:
        return [node.target], node.value
    return None


def named_parameters(parameters: cst.Parameters) -> list[cst.Param]:
    """All but `*args` and `**kwargs`."""
    return [*parameters.posonly_params, *parameters.params, *parameters.kwonly_params]


def argument(call: cst.Call, position: int, keyword: str) -> cst.BaseExpression | None:
    for index, given in enumerate(call.args):
        if given.keyword.value == keyword if given.keyword else index == position:
            return given.value
    return None


def statements(block: cst.Module | cst.BaseSuite) -> Iterator[cst.CSTNode]:
    """A block's statements, with `a; b` as two."""
    for statement in block.body:
        if isinstance(statement, cst.SimpleStatementLine):
            yield from statement.body
        else:
            yield statement
