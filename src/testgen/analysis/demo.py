"""Find module-level statements that only try the operator out, so that loading it can skip them.

Tutorial-style files end with a huge example or a benchmark, which would take hours on a CPU. A statement is skipped
only if nothing that it may write is read by the operator, or by a later statement that does run.
"""

import re
from functools import cached_property

import libcst as cst

from testgen.analysis import roles
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph, references
from testgen.source.modules import SCOPES, Definition, is_main_guard

_MAKES_TENSOR = re.compile(r"torch\.(rand\w*|zeros\w*|ones\w*|empty\w*|full\w*|arange|linspace|eye|tensor|normal)$")
_REGISTERS = re.compile(r"_*(register|impl(_abstract)?$|define$|load_library|add_pre_run_hook|set_allocator)")
_REFLECTS = {"setattr", "delattr", "globals", "vars", "exec", "eval"}
_FOR_SHOW = {"matplotlib", "pandas", "seaborn", "plotly", "tabulate", "tqdm", "pytest", "IPython"}
_SETTINGS = {"torch", "os"}  # what a test sets on these is for its own sake
_IMPORTS = (cst.Import, cst.ImportFrom)


def demo_lines(entry: Definition, graph: CallGraph) -> tuple[int, ...]:
    """The first line of each statement to skip. An import among them is tried, and may fail."""
    module = graph.module
    hooks = [d for d in module.definitions if d.name in ("get_inputs", "get_init_inputs")]
    operator = set(graph.reached(entry))
    statements = [_Statement(node, graph, operator) for node in module.tree.body]
    _mark_demo(statements)
    live = {name for start in (entry, *hooks) for name in _names_used(start, graph)}
    for statement in statements:  # writing to an alias or a view of a live object changes that object
        if statement.aliased & live:
            live |= statement.binds
    shown = {name for s in statements if s.is_definition or is_main_guard(s.node) for name in s.mentions}
    skipped = []
    for statement in reversed(statements):
        if is_main_guard(statement.node):
            continue
        if statement.is_spare(shown) and not statement.writes & live and not statement.registers:
            skipped.append(module.line(statement.node))
            shown |= statement.mentions
        else:
            live |= statement.reads
    return tuple(sorted(skipped))


def _mark_demo(statements: list["_Statement"]) -> None:
    """What runs the operator, plots, or uses the results of either."""
    results: set[str] = set()
    for statement in statements:
        statement.is_demo = statement.runs_operator or statement.is_for_show or bool(statement.uses & results)
        if statement.is_demo:
            results |= statement.binds | statement.fills
        else:
            results -= statement.binds


def _names_used(start: Definition, graph: CallGraph) -> set[str]:
    """The module-level names that calling it may read."""
    own = [definition for definition in graph.reached(start) if definition.module is graph.module]
    return {start.name, *(name for definition in own for name in _globals(definition))}


def _globals(definition: Definition) -> set[str]:
    names = {syntax.dotted(node)[0] for node in references(definition)}
    return names - definition.variables if isinstance(definition.node, cst.FunctionDef) else names


class _Statement:
    def __init__(self, node: cst.CSTNode, graph: CallGraph, operator: set[Definition]) -> None:
        self.node = node
        self.graph = graph
        self.operator = operator
        self.is_definition = isinstance(node, SCOPES)
        self.is_demo = False
        self.code = Definition(graph.module, "", _on_import(node))

    @cached_property
    def mentions(self) -> set[str]:
        return {node.value for node in syntax.walk(self.node) if isinstance(node, cst.Name)}

    @cached_property
    def uses(self) -> set[str]:
        return set() if self.code.imports else _globals(self.code) - self.binds

    @cached_property
    def binds(self) -> set[str]:
        defined = {node.name.value for node in (self.node, *self.code.body) if isinstance(node, SCOPES)}
        return defined | self.code.variables | self.code.imports.keys()

    @property
    def fills(self) -> set[str]:
        """The lists that it adds to, as a benchmark does with its timings."""
        callees = (syntax.dotted(call.func) for call in self.code.calls)
        return {parts[0] for parts in callees if parts[1:] == ("append",)}

    @property
    def aliased(self) -> set[str]:
        values = [assigned[1] for node in self.code.body if (assigned := syntax.assignment(node))]
        return {syntax.root(value) for value in values if _is_mutable(value, self.graph)}

    @cached_property
    def callees(self) -> list[tuple[cst.Call, Definition]]:
        found = [(call, target) for call in self.code.calls for target in self._resolve(_callee(call))]
        return [(call, target) for call, target in found if isinstance(target, Definition)]

    def _resolve(self, node: cst.CSTNode) -> list[Definition | str]:
        parts = syntax.dotted(node)
        return self.graph.module.lookup(parts) if parts else []

    @cached_property
    def helpers(self) -> list[Definition]:
        """What it may run besides the operator, whose own caches fill just as well later."""

        def beside_operator(definition: Definition) -> list[Definition]:
            return [] if definition in self.operator else list(self.graph.mentions(definition))

        reached = {d: None for _, callee in self.callees for d in self.graph.reach(callee, beside_operator)}
        return [d for d in reached if d not in self.operator and isinstance(d.node, cst.FunctionDef)]

    @property
    def reads(self) -> set[str]:
        """Functions that it only passes on may be called too: as decorators, or through a registry."""
        runs_body = not isinstance(self.node, cst.FunctionDef) or bool(self._local_decorators)
        if self._only_imports or not runs_body:
            return self.uses
        names = self.mentions
        found = [d for name in names for d in self.graph.module.bindings.get(name, ()) if isinstance(d, Definition)]
        functions = [d for d in found if isinstance(d.node, SCOPES) and d not in self.operator]
        return names.union(*(_names_used(function, self.graph) for function in functions))

    @property
    def _local_decorators(self) -> set[str]:
        decorators = self.node.decorators if isinstance(self.node, cst.FunctionDef) else ()
        callees = [_callee(decorator.decorator) for decorator in decorators]
        local = [callee for callee in callees if any(isinstance(t, Definition) for t in self._resolve(callee))]
        return {syntax.dotted(callee)[0] for callee in local}

    @property
    def writes(self) -> set[str]:
        names = self.binds | _changed(self.code, self.graph)
        for helper in self.helpers:
            declared = (item.name.value for node in helper.body if isinstance(node, cst.Global) for item in node.names)
            names |= {*declared, *(_changed(helper, self.graph) - helper.variables - _SETTINGS)}
        return names

    @property
    def registers(self) -> bool:
        callees = [call.func for code in (self.code, *self.helpers) for call in code.calls]
        is_tangled = bool(self.code.imports) and not self._only_imports
        return is_tangled or bool(self._local_decorators) or any(map(_registers, callees))

    @property
    def _only_imports(self) -> bool:
        return isinstance(self.node, cst.SimpleStatementLine) and all(isinstance(n, _IMPORTS) for n in self.node.body)

    @property
    def is_for_show(self) -> bool:
        packages = {imported.parts[0] if imported.parts else "" for imported in self.code.imports.values()}
        if packages:
            return packages <= _FOR_SHOW and "*" not in self.binds
        is_one_statement = isinstance(self.node, cst.SimpleStatementLine) and len(self.node.body) == 1
        calls = self.code.calls
        return is_one_statement and bool(calls) and syntax.dotted(calls[0].func) == ("print",)

    @property
    def runs_operator(self) -> bool:
        libraries = (self.code.external(_callee(call)) for call in self.code.calls)
        if any(name.startswith("torch.ops.") or ".do_bench" in name for name in libraries):
            return True
        return any(
            (self.graph.runs_device_code(target) or roles.is_reference(target, self.graph))
            and not (kinds.is_module_class(target) and _callee(call) is call.func)  # building one runs no kernel
            for call, target in self.callees
        )

    def is_spare(self, shown: set[str]) -> bool:
        """Part of the demo, or else a tensor that only the demo uses."""
        if self.is_demo or self.is_definition or not self.binds & shown:
            return self.is_demo
        return any(_MAKES_TENSOR.match(self.code.external(call.func)) for call in self.code.calls)


def _registers(callee: cst.BaseExpression) -> bool:
    if isinstance(callee, cst.Name):
        return callee.value in _REFLECTS or bool(_REGISTERS.match(callee.value))
    return isinstance(callee, cst.Attribute) and bool(_REGISTERS.match(callee.attr.value))


def _on_import(node: cst.CSTNode) -> cst.CSTNode:
    """The part of a statement that runs when the file is imported."""
    if not isinstance(node, cst.FunctionDef):
        return node
    parameters = [n for n in syntax.walk(node.params) if isinstance(n, cst.Param)]
    annotations = [a.annotation for a in (node.returns, *(p.annotation for p in parameters)) if a]
    parts = [*(d.decorator for d in node.decorators), *(p.default for p in parameters if p.default), *annotations]
    return cst.Tuple([cst.Element(part) for part in parts])


def _callee(node: cst.BaseExpression) -> cst.BaseExpression:
    while isinstance(node, cst.Subscript | cst.Call):
        node = node.value if isinstance(node, cst.Subscript) else node.func
    return node


def _changed(code: Definition, graph: CallGraph) -> set[str]:
    """The objects that code may change in place: by assignment, through a method, or as a kernel's argument."""
    touched: list[cst.BaseExpression] = []
    for node in code.body:
        if assigned := syntax.assignment(node):
            touched += assigned[0]
        elif isinstance(node, cst.AugAssign):
            touched.append(node.target)
        elif isinstance(node, cst.Call) and not (library := code.external(_callee(node))).startswith("triton."):
            is_method = isinstance(node.func, cst.Attribute) and not library
            is_plain = syntax.dotted(node.func) == ("print",) or (library.startswith("torch.") and library[-1] != "_")
            given = [a.value for a in node.args if not is_plain or (a.keyword and a.keyword.value == "out")]
            if is_method:
                given.append(node.func)
            touched += [value for value in given if _is_mutable(value, graph)]
    return {name for node in touched if (name := syntax.root(node))}


def _is_mutable(node: cst.BaseExpression, graph: CallGraph) -> bool:
    bindings = graph.module.bindings.get(syntax.root(node), ())
    assigned = [(binding, binding.value) for binding in bindings if isinstance(binding, Definition) and binding.value]
    values = [value for binding, value in assigned if not kinds.is_tilelang_kernel(binding, value)]
    makers = [
        inner
        for value in values
        for inner in syntax.walk(value)
        if isinstance(inner, cst.Call | cst.BaseDict | cst.List)
    ]
    return any(not isinstance(m, cst.Call) or "device" not in syntax.code(m.func) for m in makers)
