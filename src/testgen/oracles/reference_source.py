"""Lift a reference out of its file, with the helpers, constants and imports that it needs."""

import builtins
import re
from collections.abc import Collection, Mapping, Sequence

import libcst as cst

from testgen.model.findings import Code, FindingError
from testgen.model.plan import Oracle
from testgen.oracles.history import history
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph, references
from testgen.source.modules import Definition, Import
from testgen.source.reference import Reference
from testgen.source.signature import signature_of

# They only make it faster, need a compiler, and hide its casts from the float64 pass.
_COMPILERS = ("torch.compile", "torch.jit.")
_WIDTH = 88


def needed_by(root: Definition) -> tuple[Definition, ...]:
    """All that a copy of it would bring along."""
    return CallGraph.reach(root, lambda d: history(d) or [target for _, _, target in _local_uses(d)])


def copy_definitions(
    roots: Sequence[Definition], reserved: Collection[str], present: Mapping[Definition, str]
) -> tuple[tuple[str, ...], str, dict[Definition, str]]:
    """The imports, the source, and each definition's name in it. `present` are those that the test has already."""
    root = roots[-1]
    needed = dict.fromkeys(definition for each in roots for definition in needed_by(each) if definition not in present)
    # Dependencies first: those of other files, then each file's own order.
    ordered = sorted(needed, key=lambda d: (d.module is root.module, str(d.module.path), d.module.line(d.node)))
    copied = [definition for definition in ordered if not history(definition)]
    names = _unique_names(ordered, {*reserved, *present.values(), *_library_names(copied)}) | dict(present)
    sources = list({id(definition.node): _copy(definition, names) for definition in copied}.values())
    imports = tuple(sorted({statement for definition in copied for statement in _imports(definition)}))
    return imports, "\n\n\n".join(sources), names


def copy_reference(
    reference: Reference,
    passed: Collection[str],
    reserved: Collection[str],
    present: Mapping[Definition, str] | None = None,
) -> Oracle:
    """`passed` are the arguments that the test supplies; `reserved`, the names that the test uses itself."""
    root = reference.definition
    imports, source, names = copy_definitions([root], reserved, present or {})
    signature = signature_of(root).taking(reference.binding)
    arguments = []
    in_order = True
    for parameter in signature.parameters:
        given = reference.binding.get(parameter.name)
        in_order &= given in passed and not parameter.keyword_only
        if given is not None and given in passed:
            arguments.append(("*" if parameter.starred else None if in_order else parameter.name, given))
    return Oracle(
        kind=reference.kind,
        name=reference.label,
        file=root.module.path.name,
        imports=imports,
        source=source,
        callee=names[root],
        arguments=tuple(arguments),
        fixed=reference.fixed,
        test=reference.test,
        is_module=kinds.is_module_class(root),
        origin=reference.origin,
        returns_none=not any(isinstance(node, cst.Return) and node.value for node in signature.function.body),
    )


def _uses(definition: Definition) -> list[tuple[Definition, cst.BaseExpression]]:
    """Every name in the definition and those nested in it, except in the parts that aren't copied."""
    dropped = [node for node in definition.body if isinstance(node, cst.Annotation) or _is_compiler(definition, node)]
    skipped = {id(inner) for node in dropped for inner in syntax.walk(node)}
    own = [(definition, node) for node in references(definition) if id(node) not in skipped]
    return own + [use for member in definition.members.values() for use in _uses(member)]


def _is_compiler(scope: Definition, node: cst.CSTNode) -> bool:
    if not isinstance(node, cst.Decorator):
        return False
    callee = node.decorator.func if isinstance(node.decorator, cst.Call) else node.decorator
    return scope.external(callee).startswith(_COMPILERS)


def _local_uses(definition: Definition) -> list[tuple[cst.BaseExpression, int, Definition]]:
    """Each use of a module-level definition: the node, how many trailing parts are attributes, and the definition."""
    found = []
    for scope, node in _uses(definition):
        parts = syntax.dotted(node)
        for length in range(1, len(parts) + 1):
            targets = [t for t in scope.resolve(_prefix(node, len(parts) - length)) if isinstance(t, Definition)]
            if targets:
                top_level = [target for target in targets if target.parent is None and target.name != "DEVICE"]
                if top_level:
                    found.append((node, len(parts) - length, top_level[-1]))
                break
    return found


def _prefix(node: cst.BaseExpression, dropped: int) -> cst.BaseExpression:
    return _prefix(node.value, dropped - 1) if dropped and isinstance(node, cst.Attribute) else node


def _unique_names(definitions: list[Definition], reserved: Collection[str]) -> dict[Definition, str]:
    names: dict[Definition, str] = {}
    for definition in definitions:
        if not definition.name:
            continue
        # A reference called `sum` or `max` would take the place of Python's, for the whole test.
        name = f"reference_{definition.name}" if hasattr(builtins, definition.name) else definition.name
        while name in reserved or name in names.values():
            name = f"original_{name}"
        names[definition] = name
    return names


def _library_names(definitions: list[Definition]) -> set[str]:
    """The names that the copy imports. All its files share one namespace in the test."""
    meanings: dict[str, str] = {}
    for scope, node in (use for definition in definitions for use in _uses(definition)):
        name = syntax.dotted(node)[0]
        meaning = "" if name in scope.imports else scope.external(cst.Name(name))
        if meaning and meanings.setdefault(name, meaning) != meaning:
            message = f"the reference's files import both {meanings[name]} and {meaning} as {name}"
            hint = "Rename one of the imports."
            raise FindingError(Code.BAD_REFERENCE, message, where=scope.module.locate(node), next=hint)
    return set(meanings)


def _starred(scope: Definition, name: str) -> list[str]:
    """The import for a name that only a library's `import *` can have brought."""
    module = scope.module
    stars = [star for star in module.star_imports if not module.project.find(module.path, star.parts, star.level)[0]]
    scopes = CallGraph.reach(scope, lambda inner: [inner.parent] if inner.parent else [])
    is_local = any(name in inner.variables or name in inner.members for inner in scopes)
    if is_local or module.lookup((name,)) or hasattr(builtins, name):
        return []
    return [star.statement.replace("*", name) if len(stars) == 1 else star.statement for star in stars]


def _imports(definition: Definition) -> list[str]:
    statements = []
    for scope, node in _uses(definition):
        parts = syntax.dotted(node)
        full = scope.external(node)
        if full.startswith("."):
            message = f"the reference needs {'.'.join(parts)}, from a relative import that leads to no file"
            raise FindingError(Code.BAD_REFERENCE, message, where=scope.module.locate(node))
        if parts[0] in scope.imports:
            continue
        if not full:
            if scope.module.star_imports:
                statements += _starred(scope, parts[0])
            continue
        binding = scope.module.bindings.get(parts[0], [])
        if not all(isinstance(item, Import) for item in binding):
            binding = binding[:1]
        for item in binding:
            if isinstance(item, Import) and _serves(item, parts, full):
                statements.append(item.statement)
                if " as " in item.statement or item.statement.startswith("from "):
                    break  # any later one is the fallback of a try
            elif (
                not isinstance(item, Import) or scope.module.project.find(scope.module.path, item.parts, item.level)[0]
            ):
                statements.append(_direct_import(scope.external(cst.Name(parts[0])), parts[0]))
    return [statement for statement in statements if statement]


def _serves(imported: Import, parts: tuple[str, ...], full: str) -> bool:
    """The import leads straight to the library, and isn't `import a.b` for a use of `a.c`."""
    direct = not imported.level and full.split(".")[: len(imported.parts)] == list(imported.parts)
    plain = imported.statement.removeprefix("import ")
    return direct and (" " in plain or ".".join(parts).startswith(plain))


def _direct_import(full: str, name: str) -> str:
    """For a library name that reaches the reference through `F = torch.nn.functional`, or through a sibling."""
    if not full:
        return ""
    package, _, last = full.rpartition(".")
    rename = "" if last == name else f" as {name}"
    return f"from {package} import {last}{rename}" if package else f"import {last}{rename}"


class _Cleaner(cst.CSTTransformer):
    """Renames, and drops what a test has no use for. Annotations go because they would drag in imports."""

    def __init__(self, renamed: dict[int, str], removed: set[int], fields: set[int]) -> None:
        super().__init__()
        self.renamed = renamed
        self.removed = removed
        self.fields = fields  # in a dataclass or a NamedTuple, it is the annotation that makes a field

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT | cst.RemovalSentinel:
        node: cst.CSTNode = updated_node
        if id(original_node) in self.removed:
            return cst.RemovalSentinel.REMOVE
        if id(original_node) in self.renamed:
            node = cst.Name(self.renamed[id(original_node)])
        elif isinstance(node, cst.Param):
            equal = cst.MaybeSentinel.DEFAULT if node.default is None else _TIGHT_EQUAL
            node = node.with_changes(annotation=None, equal=equal)
        elif isinstance(node, cst.FunctionDef):
            node = _on_one_line(node.with_changes(returns=None))
        elif isinstance(node, cst.AnnAssign) and id(original_node) in self.fields:
            node = node.with_changes(annotation=cst.Annotation(cst.Name("object")))
        elif isinstance(node, cst.AnnAssign):
            node = cst.Assign([cst.AssignTarget(node.target)], node.value) if node.value else cst.Pass()
        elif isinstance(node, cst.IndentedBlock):
            node = node.with_changes(indent=None)
        return _trimmed(node)  # type: ignore[return-value]


def _trimmed(node: cst.CSTNode) -> cst.CSTNode:
    """Without spaces at the ends of lines, except in strings whose value is used."""
    if isinstance(node, cst.TrailingWhitespace | cst.EmptyLine) and node.comment is None:
        blank = node.with_changes(whitespace=_NOTHING)
        return blank.with_changes(indent=False) if isinstance(blank, cst.EmptyLine) else blank
    if isinstance(node, cst.Comment):
        return cst.Comment(node.value.rstrip())
    if isinstance(node, cst.Expr) and isinstance(node.value, cst.SimpleString):
        return node.with_deep_changes(node.value, value=re.sub(r"[ \t]+\n", "\n", node.value.value))
    return node


_NOTHING = cst.SimpleWhitespace("")
_TIGHT_EQUAL = cst.AssignEqual(_NOTHING, _NOTHING)


def _on_one_line(function: cst.FunctionDef) -> cst.FunctionDef:
    """Without its annotations, a signature often fits."""
    written = cst.Module(body=[]).code_for_node(function.params)
    if "\n" not in written or any(mark in written for mark in ("#", '"""', "'''")):
        return function
    flat = " ".join(line.strip() for line in written.splitlines()).strip().removesuffix(",")
    header = f"def {function.name.value}({flat}):"
    parsed = cst.ensure_type(cst.parse_statement(f"{header} ..."), cst.FunctionDef)
    fits = len(header) <= _WIDTH
    return function.with_changes(params=parsed.params, whitespace_before_params=_NOTHING) if fits else function


def _copy(definition: Definition, names: dict[Definition, str]) -> str:
    renamed = {id(_prefix(node, attributes)): names[target] for node, attributes, target in _local_uses(definition)}
    node = definition.node
    if isinstance(node, cst.FunctionDef | cst.ClassDef):
        renamed[id(node.name)] = names[definition]
    else:  # a statement at module level, whose targets are names of the module
        siblings = {other.name: name for other, name in names.items() if other.module is definition.module}
        targets = [part for part in syntax.walk(node) if isinstance(part, cst.Name) and part.value in siblings]
        renamed = {id(target): siblings[target.value] for target in targets} | renamed
    scopes = CallGraph.reach(definition, lambda scope: list(scope.members.values()))
    removed = {
        id(item) for scope in scopes for item in scope.body if _is_compiler(scope, item) or _is_local(scope, item)
    }
    fields = {id(item) for scope in scopes if isinstance(scope.node, cst.ClassDef) for item in scope.body}
    copied = node.visit(_Cleaner(renamed, removed, fields))
    if isinstance(copied, cst.BaseCompoundStatement | cst.SimpleStatementLine):
        copied = copied.with_changes(leading_lines=())
    assert isinstance(copied, cst.CSTNode)
    return cst.Module(body=[]).code_for_node(copied).strip().removesuffix(";")


def _is_local(scope: Definition, node: cst.CSTNode) -> bool:
    """An import, inside a function, of a sibling file: what it brought in is copied instead."""
    if not isinstance(node, cst.Import | cst.ImportFrom):
        return False
    imports = Definition(scope.module, "", node).imports.values()
    return all(scope.module.project.find(scope.module.path, item.parts, item.level)[0] for item in imports)
