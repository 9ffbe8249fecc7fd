"""Whether an exception is the operator turning an input away, or something going wrong."""

import ast
import linecache
import re
from collections.abc import Sequence

from testgen.runtime.stack import SourceLine

_COMPLAINTS = (AssertionError, ValueError, TypeError, NotImplementedError)
_BRANCHES = (ast.If, ast.Match, ast.ExceptHandler, ast.For)
_DESCRIPTIONS = {"shape", "size", "dim", "ndim", "numel", "dtype", "device", "stride", "is_contiguous", "element_size"}
_RESHAPES = re.compile(r"\.(to|view|view_as|reshape|squeeze|unsqueeze|contiguous|type_as|half|float)$")
_READS_VALUES = re.compile(r"isnan|isinf|isfinite|close|equal\(|\.(all|any|item|max|min|sum|mean|norm|abs)\(")


def is_rejection(error: BaseException, places: Sequence[SourceLine]) -> bool:
    """`places` are the user's own frames, the last of which raised it."""
    statement = linecache.getline(*places[-1]).strip()
    raises = re.search(r"(^|:\s*)raise\b", statement) is not None and isinstance(error, Exception)
    if not (type(error) is AssertionError or raises or statement.startswith("torch._check")):
        return False
    paths = [_enclosing(place) for place in places]
    if _checks_a_result(paths):
        return False
    # Any other exception is a check only if something decides whether to raise it.
    branches = (node for path in paths for node in path if isinstance(node, _BRANCHES))
    return isinstance(error, _COMPLAINTS) or not raises or any(branches) or _follows_a_return(paths[-1])


def _enclosing(place: SourceLine) -> list[ast.AST]:
    """The statements around a line, from its function inwards."""
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(place[0])))))
    except (SyntaxError, ValueError):
        return []
    statements = (node for node in nodes if isinstance(node, ast.stmt | ast.ExceptHandler))
    around: list[ast.AST] = [node for node in statements if node.lineno <= place[1] <= (node.end_lineno or 0)]
    return around[max((i for i, node in enumerate(around) if isinstance(node, ast.FunctionDef)), default=0) :]


def _follows_a_return(path: list[ast.AST]) -> bool:
    return bool(path) and any(isinstance(node, ast.Return) for node in _before(path))


def _before(path: list[ast.AST]) -> list[ast.AST]:
    line = getattr(path[-1], "lineno", 0)
    return [node for node in ast.walk(path[0]) if getattr(node, "lineno", line) < line]


def _checks_a_result(paths: list[list[ast.AST]]) -> bool:
    """`assert out.isfinite().all()` finds a wrong result, and no change to the inputs may make that go away."""
    path = paths[-1]
    if not path:
        return False
    assigned = {name: node.value for node in _assignments(path) for name in _read(*node.targets)}
    tests: list[ast.AST] = [node.test for node in path if isinstance(node, ast.Assert | ast.If)]
    tests = tests or path[-1:]
    # What a flag such as `ok = out.isfinite().all()` stands for.
    tests += [assigned[n] for n in _read(*tests) if n in assigned and _READS_VALUES.search(ast.unparse(assigned[n]))]
    by_value = _read(*(test for test in tests if _READS_VALUES.search(ast.unparse(test))))
    mentioned = {node.id for test in tests for node in ast.walk(test) if isinstance(node, ast.Name)}
    for inner, outer in zip(paths[::-1], [*paths[-2::-1], []], strict=True):
        if not inner or not isinstance(function := inner[0], ast.FunctionDef):
            break
        # A helper that is handed an output to fill may well check its shape first.
        looked_at = mentioned if inner is path else by_value
        if by_value & _launched(inner) or looked_at & _finished(function, inner):
            return True
        by_value = _passed_as(by_value, function, outer)
    return False


def _assignments(path: list[ast.AST]) -> list[ast.Assign]:
    return [node for node in _before(path) if isinstance(node, ast.Assign)]


def _launched(path: list[ast.AST]) -> set[str]:
    """What a kernel has been given by now, and what has been made from that since."""
    launches = [node for node in _before(path) if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)]
    names = _read(*(part for call in launches for part in (*call.args, *call.keywords)))
    for node in sorted(_assignments(path), key=lambda node: node.lineno):
        if launches and node.lineno > launches[0].lineno and _read(node.value) & names:
            names |= _read(*node.targets)
    return names


def _finished(function: ast.FunctionDef, path: list[ast.AST]) -> set[str]:
    """The function's own variables that it is about to return, if it has no work left to do."""
    line = getattr(path[-1], "end_lineno", 0)
    later = [node for node in ast.walk(function) if isinstance(node, ast.stmt) and node.lineno > line]
    work = [part for node in later if isinstance(node, ast.Assign | ast.Expr | ast.Return) for part in ast.walk(node)]
    calls = [ast.unparse(part.func) for part in work if isinstance(part, ast.Call)]
    if any(isinstance(part, ast.BinOp | ast.Subscript) for part in work) or not all(map(_RESHAPES.search, calls)):
        return set()
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    return _read(*(node for node in later if isinstance(node, ast.Return))) - parameters


def _passed_as(names: set[str], function: ast.FunctionDef, caller: list[ast.AST]) -> set[str]:
    """What the caller has given for those of these names that are parameters."""
    nodes = ast.walk(caller[-1]) if caller else ()
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(function.name)]
    parameters = [node.arg for node in function.args.args if node.arg != "self"]
    pairs = [pair for call in calls for pair in zip(parameters, call.args, strict=False)]
    pairs += [(str(keyword.arg), keyword.value) for call in calls for keyword in call.keywords]
    return _read(*(value for name, value in pairs if name in names))


def _read(*expressions: ast.AST) -> set[str]:
    """The variables whose values count, and not just their shapes or dtypes."""
    nodes = [node for expression in expressions for node in ast.walk(expression)]
    described = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in _DESCRIPTIONS}
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in described} - {"torch"}
