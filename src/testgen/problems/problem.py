"""The part of a file that `get_inputs()` and `get_init_inputs()` depend on, with holes where its sizes are."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from testgen.model.expressions import check, evaluate, names_in
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.problem import ProblemCode, Size

SMALL = 16  # up to here a number is a kernel size, a stride, an axis or a count of groups
_BATCH = re.compile(r"(?i)batch(_?size)?|bs|bsz")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_DEVICES = ("cuda", "npu", "xpu", "cpu")


def _binds(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, _IMPORTS):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
    return {node.id for node in names if is_assignment and isinstance(node.ctx, ast.Store)}


def _reads(*nodes: ast.AST) -> set[str]:
    """Names from outside, so not a function's own."""
    found = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            stored = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            own = stored | {n.arg for n in ast.walk(node.args) if isinstance(n, ast.arg)}
            found |= _reads(*node.body) - own
            found |= _reads(node.args, *node.decorator_list)
            if node.returns:
                found |= _reads(node.returns)
        elif isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load):
                found.add(node.id)
        else:
            found |= _reads(*ast.iter_child_nodes(node))
    return found


def _needed(statements: list[ast.stmt], roots: Iterable[str]) -> list[ast.stmt]:
    wanted = set(roots)
    kept: set[int] = set()
    while more := [s for s in statements if id(s) not in kept and (_binds(s) & wanted or "*" in _binds(s))]:
        kept.update(map(id, more))
        wanted |= _reads(*more)
    return [statement for statement in statements if id(statement) in kept]


def needed_for(text: str, name: str) -> str:
    """The part of a file that this name depends on."""
    return "\n".join(map(ast.unparse, _needed(ast.parse(text).body, [name]))) if name else ""


def _bound_by(statements: Iterable[ast.stmt]) -> set[str]:
    return {name for statement in statements for name in _binds(statement)}


def _read_on_import(statements: list[ast.stmt]) -> set[str]:
    """By a class's own body, a default or a module-level call. Setting those names afterwards would come too late."""
    found = set()
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            found |= _read_on_import(statement.body) | _reads(*(s for s in statement.body if isinstance(s, ast.Assign)))
        elif isinstance(statement, ast.FunctionDef):
            found |= _reads(*statement.args.defaults, *filter(None, statement.args.kw_defaults))
    return found


def _integer(node: ast.AST) -> int | None:
    """Of a literal, or of arithmetic on literals such as `2 ** 14`."""
    if not isinstance(node, ast.Constant | ast.BinOp):
        return None
    try:
        check(text := ast.unparse(node))
        value = None if names_in(text) else evaluate(text, {})
    except (SyntaxError, ArithmeticError, ValueError, TypeError):
        return None
    return value if type(value) is int else None


def _integers(node: ast.AST) -> Iterator[tuple[ast.AST, int]]:
    if (value := _integer(node)) is not None:
        yield node, value
    else:
        for child in ast.iter_child_nodes(node):
            yield from _integers(child)


def _named_parts(statement: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    """`a, b = 1, 2` is two constants."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        yield "size", statement
        return
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    targets = getattr(target, "elts", None)
    values = getattr(statement.value, "elts", None)
    pairs = zip(targets, values, strict=False) if targets and values else [(target, statement.value or target)]
    yield from ((getattr(name, "id", "size"), value) for name, value in pairs)


class _Copier(ast.NodeTransformer):
    """Copies statements with their sizes filled in, drawing on the CPU, with `rand` left to the case."""

    def __init__(self, holes: Mapping[int, str], *, draws: bool) -> None:
        self._holes = holes
        self._draws = draws

    def visit(self, node: ast.AST) -> ast.AST:
        if id(node) in self._holes:
            return ast.Name(self._holes[id(node)])
        twin = type(node)(**{k: list(v) if isinstance(v, list) else v for k, v in vars(node).items()})
        twin = self.generic_visit(twin)
        return self._on_cpu(twin) if self._draws and isinstance(twin, ast.Call) else twin

    def _on_cpu(self, call: ast.Call) -> ast.AST:
        if isinstance(call.func, ast.Attribute) and call.func.attr in _DEVICES and not call.args:
            return call.func.value
        call.keywords = [keyword for keyword in call.keywords if keyword.arg != "device"]
        if ast.unparse(call.func) == "torch.rand":
            call.func = ast.Name("rand")
        return call


class Problem:
    def __init__(self, text: str, *, init: bool, reference: str | None, operator: tuple[str, str]) -> None:
        """`operator` is the text of the file that holds the class under test, and its name."""
        self._text = text
        body = ast.parse(text).body
        self.has_init = init and "get_init_inputs" in _bound_by(body)
        self._inputs = _needed(body, ["get_inputs"])
        built = _needed(body, ["get_init_inputs"] if self.has_init else [])
        model = _needed(body, [reference] if reference else [])
        tested = _needed(ast.parse(operator[0]).body, [operator[1]])
        read_by_operator = _reads(*(statement for statement in tested if isinstance(statement, _DEFINITIONS)))
        plain = [s for s in body if _binds(s) and not isinstance(s, (*_DEFINITIONS, *_IMPORTS)) and _is_plain(s)]
        made = _bound_by(statement for statement in body if isinstance(statement, _DEFINITIONS))
        plain = [statement for statement in plain if not _reads(statement) & made]
        shared = _needed(plain, read_by_operator)
        self._fixed = [s for s in body if any(s in group for group in (built, model, shared))]
        pinned = _needed(body, _read_on_import([*model, *tested]) | _reads(*(s for s in tested if _is_made(s))))
        self._holes: dict[int, Size] = {}
        self._named: set[int] = set()  # those that are all that the file gives a constant of their name
        self._taken = _bound_by(body)
        for statement in body:
            if (statement in self._inputs or statement in built) and statement not in pinned:
                self._find_sizes(statement)
        self.sizes = list(dict.fromkeys(self._holes.values()))
        resized = [
            s for s in plain if any(id(n) in self._holes for t in _needed(plain, _binds(s)) for n in ast.walk(t))
        ]
        self._shared = sorted(_bound_by(resized) & read_by_operator)
        self._statements = [s for s in body if s in self._inputs or s in self._fixed]
        self.keeps_state = any(map(_assigns_in_forward, [*model, *tested]))

    def _find_sizes(self, statement: ast.stmt) -> None:
        if isinstance(statement, (ast.ClassDef, *_IMPORTS)):
            return
        inner = statement.body if isinstance(statement, ast.FunctionDef) else [statement]
        for name, part in (pair for each in inner for pair in _named_parts(each)):
            for node, value in _integers(part):
                is_batch = node is part and bool(_BATCH.fullmatch(name))
                if value > SMALL or (is_batch and value > 1):
                    label = name if node is part else f"{name}_{value}"
                    size = Size(label, value, is_batch, varies=statement not in self._fixed)
                    is_constant = node is part and statement in inner and name in _binds(statement)
                    while any(size != other and size.name == other.name for other in self._holes.values()) or (
                        not size.varies and size.name in self._taken and not (is_constant and size.name == name)
                    ):
                        size = Size(f"{size.name}_", value, is_batch, size.varies)
                    self._holes[id(node)] = size
                    if is_constant and size.name == name:
                        self._named.add(id(node))

    def check_names(self, reserved: Collection[str], where: Location) -> None:
        own = [statement for statement in self._statements if not isinstance(statement, _IMPORTS)]
        taken = (_bound_by(own) | {size.name for size in self.sizes}).intersection(reserved) - {"DEVICE"}
        if taken:
            message = f"the file's `{min(taken)}` would clash with a name that the test needs"
            raise FindingError(Code.UNKNOWN_INPUTS, message, where=where, next="Rename it, or write a spec.")

    def code(self, values: Mapping[str, int]) -> ProblemCode:
        """With these for the sizes that are fixed. The others come from `case`."""
        holes = {key: f"case.{s.name}" if s.varies else str(values[s.name]) for key, s in self._holes.items()}
        fixed = {size.name: values[size.name] for size in self.sizes if not size.varies}
        constants = []
        # A run gives the fixed sizes other values by their names, so one that has no constant of its own gets one.
        for key, size in self._holes.items():
            if not size.varies and key not in self._named:
                holes[key] = size.name
                constants.append(f"{size.name} = {values[size.name]}  # the file has {size.value}")
        constants = list(dict.fromkeys(constants))
        imports = []
        per_case = []
        definitions = []
        early = _needed(self._fixed, _reads(*(s for s in self._fixed if not isinstance(s, _DEFINITIONS))))
        for statement in self._statements:
            is_fixed = statement in self._fixed
            sizes = [self._holes[id(node)] for node in ast.walk(statement) if id(node) in self._holes]
            copied = ast.unparse(_Copier(holes, draws=not is_fixed).visit(statement))
            if _binds(statement) == {"DEVICE"}:
                continue
            if isinstance(statement, _IMPORTS):
                imports += self._used_imports(statement)
            elif not is_fixed:
                per_case.append(copied)
            elif isinstance(statement, _DEFINITIONS) and statement in early:
                constants.append(f"\n\n{copied}\n\n")
            elif isinstance(statement, _DEFINITIONS):
                definitions.append(
                    copied if sizes or statement.name == "get_init_inputs" else self._verbatim(statement)
                )
            else:
                own = [self._holes[id(node)] for node in ast.walk(statement) if id(node) in self._named]
                changed = [str(size.value) for size in own if size.value != values[size.name]]
                if changed:
                    copied += f"  # the file has {', '.join(dict.fromkeys(changed))}"
                constants.append(copied)
        draws = any(re.search(r"(?<![\w.])rand\(", source) for source in per_case)
        parts = tuple(imports), tuple(constants), tuple(per_case), tuple(definitions)
        return ProblemCode(*parts, tuple(self._shared), self.has_init, draws, fixed)

    def _used_imports(self, statement: ast.Import | ast.ImportFrom) -> list[str]:
        used = _reads(*self._statements) | {"*"}
        aliases = [alias for alias in statement.names if (alias.asname or alias.name).partition(".")[0] in used]
        origin = ast.unparse(statement).partition("import ")[0]
        return [f"{origin}import {ast.unparse(alias)}" for alias in aliases]

    def _verbatim(self, statement: ast.FunctionDef | ast.ClassDef) -> str:
        start = min(node.lineno for node in (statement, *statement.decorator_list))
        return "\n".join(line.rstrip() for line in self._text.split("\n")[start - 1 : statement.end_lineno])


def _is_plain(statement: ast.stmt) -> bool:
    return not any(isinstance(n, ast.Call) and "torch" in ast.unparse(n.func) for n in ast.walk(statement))


def _is_made(statement: ast.stmt) -> bool:
    return not isinstance(statement, (*_DEFINITIONS, *_IMPORTS)) and not _is_plain(statement)


def _assigns_in_forward(statement: ast.stmt) -> bool:
    forwards = (node for node in ast.walk(statement) if isinstance(node, ast.FunctionDef) and node.name == "forward")
    nodes = (node for forward in forwards for node in ast.walk(forward))
    return any(isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) for node in nodes)
