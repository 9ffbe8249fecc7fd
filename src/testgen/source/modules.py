"""What each name in a file stands for, across its local imports."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import libcst as cst

from testgen.model.findings import FindingError
from testgen.model.location import Location
from testgen.model.words import words
from testgen.source import syntax
from testgen.source.files import ParsedFile, parse_file
from testgen.source.imports import NEVER_LOCAL

SCOPES = (cst.FunctionDef, cst.ClassDef)
_ADDS = {("append",), ("extend",), ("update",), ("setdefault",), ("add",)}


@dataclass(frozen=True)
class Import:
    """One imported name: `from ..a.b import c as d` is level 2 and parts (a, b, c)."""

    parts: tuple[str, ...]
    level: int
    statement: str  # an import of this name alone


@dataclass(eq=False)
class Definition:
    """A function, a class, or a value assigned at module level."""

    module: Module
    name: str
    node: cst.CSTNode
    parent: Definition | None = None

    @property
    def location(self) -> Location:
        return self.module.locate(self.node)

    @property
    def value(self) -> cst.BaseExpression | None:
        assigned = syntax.assignment(self.node)
        return assigned[1] if assigned else None

    @property
    def docstring(self) -> str:
        return (self.node.get_docstring() if isinstance(self.node, SCOPES) else None) or ""

    @cached_property
    def body(self) -> list[cst.CSTNode]:
        """Every node that belongs to this definition and not to one nested in it."""
        return self.module.parsed.body_of(self.value or self.node)

    @cached_property
    def calls(self) -> list[cst.Call]:
        return [node for node in self.body if isinstance(node, cst.Call)]

    @cached_property
    def assignments(self) -> list[tuple[Sequence[cst.BaseExpression], cst.BaseExpression]]:
        """The targets and the value of each."""
        return [assigned for node in self.body if (assigned := syntax.assignment(node))]

    @cached_property
    def members(self) -> dict[str, Definition]:
        """Methods, or nested functions."""
        nested = (node for node in self.body[1:] if isinstance(node, SCOPES))
        return {node.name.value: Definition(self.module, node.name.value, node, self) for node in nested}

    @cached_property
    def imports(self) -> dict[str, Import]:
        return dict(pair for node in self.body for pair in imports_of(node))

    @cached_property
    def variables(self) -> set[str]:
        names: set[str] = set()
        declared_global: set[str] = set()
        for node in self.body:
            if assigned := syntax.assignment(node):
                names.update(name for target in assigned[0] for name in syntax.bound_names(target))
            elif isinstance(node, cst.For | cst.CompFor):
                names.update(syntax.bound_names(node.target))
            elif isinstance(node, cst.Param | cst.AsName):
                names.update(syntax.bound_names(node.name))
            elif isinstance(node, cst.Global):
                declared_global.update(item.name.value for item in node.names)
        return names - declared_global

    def resolve(self, node: cst.CSTNode) -> list[Referent]:
        """What a name or a dotted name inside this definition can stand for."""
        parts = syntax.dotted(node)
        if not parts:
            return []
        scope: Definition | None = self
        while scope is not None:
            if isinstance(scope.node, cst.FunctionDef):
                if parts[0] in scope.members:
                    return [scope.members[parts[0]]]
                if parts[0] in scope.imports:
                    return self.module.follow(scope.imports[parts[0]], parts[1:])
            if parts[0] in scope.variables and (scope is self or isinstance(scope.node, cst.FunctionDef)):
                return []
            scope = scope.parent
        return self.module.lookup(parts)

    def external(self, node: cst.CSTNode) -> str:
        """The full name of what a library provides, whatever its alias here; empty for anything else."""
        return next((target for target in self.resolve(node) if isinstance(target, str)), "")

    def lineage(self) -> list[Definition]:
        """A class and its local base classes, nearest first."""
        found = [self]
        for cls in found:
            if isinstance(cls.node, cst.ClassDef):
                for base in cls.node.bases:
                    found += [t for t in cls.resolve(base.value) if isinstance(t, Definition) and t not in found]
        return found

    def method(self, name: str) -> Definition | None:
        return next((cls.members[name] for cls in self.lineage() if name in cls.members), None)


# A definition in a local file, or the full dotted name of something from a library.
Referent = Definition | str


@dataclass(eq=False)
class Module:
    path: Path
    parsed: ParsedFile
    project: Project
    bindings: dict[str, list[Definition | Import]] = field(default_factory=dict)
    star_imports: list[Import] = field(default_factory=list)
    # Module-level statements that neither define nor import, each wrapped so that its names can be resolved.
    actions: list[Definition] = field(default_factory=list)

    def __post_init__(self) -> None:
        for statement in syntax.statements(self.tree):
            self._bind(statement, certain=True)

    @classmethod
    def of_text(cls, path: Path, text: str) -> Module:
        """For code that testgen writes or cuts out itself."""
        return cls(path, ParsedFile(cst.parse_module(text)), Project())

    @property
    def tree(self) -> cst.Module:
        return self.parsed.tree

    def _bind(self, node: cst.CSTNode, *, certain: bool) -> None:
        bound: list[tuple[str, Definition | Import]] = list(imports_of(node))
        if isinstance(node, SCOPES):
            bound = [(node.name.value, Definition(self, node.name.value, node))]
        elif assigned := syntax.assignment(node):
            names = [name for target in assigned[0] for name in syntax.bound_names(target)]
            bound = [(name, Definition(self, name, node)) for name in names]
        elif isinstance(node, cst.If | cst.Try | cst.With | cst.Else | cst.ExceptHandler | cst.Finally):
            if is_main_guard(node):
                return
            for child in syntax.children(node):
                parts = syntax.statements(child) if isinstance(child, cst.BaseSuite) else [child]
                for inner in parts:
                    if not isinstance(inner, cst.BaseExpression):
                        self._bind(inner, certain=False)
            return
        if not bound:
            self.actions.append(Definition(self, "", node))
        for name, binding in bound:
            if isinstance(binding, Import) and name == "*":
                self.star_imports.append(binding)
            elif certain and isinstance(node, SCOPES):
                self.bindings[name] = [binding]
            else:  # `f = wrap(f)` still needs the first `f`, and either branch of an `if` may be the one taken
                self.bindings.setdefault(name, []).append(binding)

    @property
    def definitions(self) -> list[Definition]:
        return [binding for bound in self.bindings.values() for binding in bound if isinstance(binding, Definition)]

    @cached_property
    def names_by_word(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for name in self.bindings:
            for word in words(name):
                found.setdefault(word, set()).add(name)
        return found

    @cached_property
    def amendments(self) -> dict[str, list[Definition]]:
        """The statements that add to each name's value: `table[key] = f`, `names += [...]`, `names.append(...)`."""
        found: dict[str, list[Definition]] = {}
        for action in self.actions:
            node = action.node
            targets = assigned[0] if (assigned := syntax.assignment(node)) else []
            if isinstance(node, cst.AugAssign):
                targets = [node.target]
            elif isinstance(node, cst.Expr) and isinstance(node.value, cst.Call):
                targets = [node.value.func] if syntax.dotted(node.value.func)[-1:] in _ADDS else []
            for target in targets:
                found.setdefault(syntax.root(target), []).append(action)
        return found

    def line(self, node: cst.CSTNode) -> int:
        return self.parsed.positions[node].start.line

    def locate(self, node: cst.CSTNode) -> Location:
        return Location.of(self.path, self.line(node))

    def lookup(self, parts: tuple[str, ...], hops: int = 0) -> list[Referent]:
        """What a dotted name stands for at module level. An unknown attribute gives its owner."""
        found: list[Referent] = []
        for binding in self.bindings.get(parts[0], ()):
            if isinstance(binding, Import):
                found += self.follow(binding, parts[1:], hops)
            elif len(parts) > 1 and isinstance(binding.node, cst.ClassDef):
                found.append(binding.method(parts[1]) or binding)
            else:  # `tl = triton.language` is as good as an import
                alias = syntax.dotted(binding.value) if binding.value and hops < 8 else ()
                aliased = self.lookup(alias + parts[1:], hops + 1) if alias else []
                if aliased and all(isinstance(target, str) for target in aliased):
                    found += aliased
                else:
                    found.append(binding)
        if found:
            return found
        for star in self.star_imports:
            known = self.follow(star, parts, hops)
            found += [t for t in known if isinstance(t, Definition) or star.parts == ("triton", "language")]
        return found

    def follow(self, imported: Import, rest: tuple[str, ...], hops: int = 0) -> list[Referent]:
        parts = imported.parts + rest
        module, remaining = self.project.find(self.path, parts, imported.level)
        if module is None:
            return ["." * imported.level + ".".join(parts)]
        return module.lookup(remaining, hops + 1) if remaining and hops < 8 else []


class Project:
    """Parses each file once."""

    def __init__(self) -> None:
        self._modules: dict[Path, Module] = {}
        self._found: dict[tuple[Path, tuple[str, ...], int], tuple[Module | None, tuple[str, ...]]] = {}
        self._roots: dict[Path, Sequence[Path]] = {}

    @property
    def paths(self) -> list[Path]:
        return list(self._modules)

    def load(self, path: Path, roots: Sequence[Path] = ()) -> Module:
        """`roots` are further folders that its absolute imports may start from, as a test's do."""
        key = Path(os.path.realpath(path))  # unlike resolve(), it lets a loop of links be reported on reading
        if key not in self._modules:
            self._modules[key] = Module(path, parse_file(path), self)
            self._roots[key] = roots
        return self._modules[key]

    def find(self, importer: Path, parts: tuple[str, ...], level: int) -> tuple[Module | None, tuple[str, ...]]:
        """The local file that the longest prefix of `parts` names, and the parts left over."""
        if not level and parts[0] in NEVER_LOCAL:
            return None, ()
        key = importer, parts, level
        if key not in self._found:
            self._found[key] = self._search(importer.resolve(), parts, level)
        return self._found[key]

    def _search(self, importer: Path, parts: tuple[str, ...], level: int) -> tuple[Module | None, tuple[str, ...]]:
        # An absolute import names a sibling, or starts with the name of a folder that the importer is in.
        enclosing = [folder.parent for folder in importer.parents if (folder.name,) == parts[:1]]
        further = self._roots.get(importer, ())
        roots = importer.parents[level - 1 : level] if level else [importer.parent, *enclosing, *further]
        for root in roots:
            # A subpackage may share a library's name. If it lacks the module that is asked for, the library is meant.
            is_inner = not level and len(parts) > 2 and root in enclosing and (root / "__init__.py").is_file()
            for length in range(len(parts), -1 if level else int(is_inner), -1):
                stem = root.joinpath(*parts[:length])
                paths = [stem / "__init__.py"]
                if length:
                    paths.append(stem.with_name(stem.name + ".py"))
                for path in paths:
                    if path != importer and path.is_file():
                        try:
                            return self.load(path, further), parts[length:]
                        except FindingError:
                            return None, ()  # running the operator will report it, if it matters
        return None, ()


def is_main_guard(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.If) and "__main__" in syntax.code(node.test) and "==" in syntax.code(node.test)


def imports_of(node: cst.CSTNode) -> Iterator[tuple[str, Import]]:
    if isinstance(node, cst.Import):
        for alias in node.names:
            parts = syntax.dotted(alias.name)
            rename = alias.evaluated_alias
            statement = f"import {alias.evaluated_name}" + (f" as {rename}" if rename else "")
            yield rename or parts[0], Import(parts if rename else parts[:1], 0, statement)
    elif isinstance(node, cst.ImportFrom):
        parts = syntax.dotted(node.module) if node.module else ()
        level = len(node.relative)
        origin = f"from {'.' * level}{'.'.join(parts)} import"
        if isinstance(node.names, cst.ImportStar):
            yield "*", Import(parts, level, f"{origin} *")
            return
        for alias in node.names:
            name = alias.evaluated_name
            rename = alias.evaluated_alias
            statement = f"{origin} {name}" + (f" as {rename}" if rename else "")
            yield rename or name, Import((*parts, name), level, statement)
