"""What a running function's file says of it."""

import ast
import linecache
import os
import re
import sysconfig
from functools import cache
from types import CodeType

_INSTALLED = tuple({os.path.realpath(sysconfig.get_path(name)) + os.sep for name in ("stdlib", "purelib", "platlib")})
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_TEST_FOLDERS = {"test", "tests", "testing"}


@cache
def is_in_project(file: str) -> bool:
    """A project is the working folder and whatever lies outside the interpreter's own."""
    path = os.path.realpath(file)
    if not os.path.isfile(path) or path.startswith(_INSTALLED) or _LIBRARY_FOLDERS & set(path.split(os.sep)):
        return False
    top = os.path.dirname(path)
    while os.path.isfile(os.path.join(top, "__init__.py")) and top != os.path.dirname(top):
        top = os.path.dirname(top)
    return not any(name.endswith(".dist-info") for name in os.listdir(top))


@cache
def is_test_file(file: str) -> bool:
    *folders, name = os.path.relpath(os.path.realpath(file)).split(os.sep)
    return name.startswith(("test_", "conftest")) or name.endswith("_test.py") or bool(_TEST_FOLDERS & set(folders))


@cache
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # it has changed since it was imported
        return ast.Module([], [])


@cache
def _definitions(file: str) -> dict[int, tuple[str, ...]]:
    """By first line: the functions at module level, and the methods of its classes."""
    found = {}
    pending: list[tuple[ast.AST, tuple[str, ...]]] = [(_tree(file), ())]
    for node, owners in pending:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef):
                found[min([child.lineno, *(each.lineno for each in child.decorator_list)])] = (*owners, child.name)
            elif isinstance(child, ast.ClassDef):
                pending.append((child, (*owners, child.name)))
            elif isinstance(child, ast.stmt | ast.ExceptHandler):
                pending.append((child, owners))
    return found


def name_of(code: CodeType) -> tuple[str, ...]:
    """Empty for a function that no name in its module reaches."""
    name = _definitions(code.co_filename).get(code.co_firstlineno, ())
    return name if name[-1:] == (code.co_name,) else ()


@cache
def statements_at(file: str, line: int) -> list[ast.stmt]:
    statements = (node for node in ast.walk(_tree(file)) if isinstance(node, ast.stmt) and not hasattr(node, "body"))
    return [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]


@cache
def constants_at(file: str, line: int) -> tuple[object, ...]:
    """Those of the statement on this line, and the names of the attributes that it reads, such as a dtype's."""
    found: list[object] = []
    for node in (inner for statement in statements_at(file, line) for inner in ast.walk(statement)):
        if isinstance(node, ast.Constant):
            found.append(node.value)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant):
            found.append(-node.operand.value)  # type: ignore[operator]
        elif isinstance(node, ast.Attribute):
            found.append(node.attr)
    return tuple(found)


@cache
def is_in_loop(file: str, line: int) -> bool:
    loops = (node for node in ast.walk(_tree(file)) if isinstance(node, ast.For | ast.While | ast.ListComp))
    return any(node.lineno <= line <= (node.end_lineno or 0) for node in loops)


@cache
def words_in(file: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", "".join(linecache.getlines(file))))
