"""What a file defines, imports and uses. By Python's own parser, for searching many files of which few matter."""

import ast
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from testgen.source.imports import NEVER_LOCAL

Dotted = tuple[str, ...]
Origin = tuple[Path, str]  # a file's real path, and a name at its top level
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAX_HOPS = 8
_MAX_BYTES = 2 * 1024 * 1024


@dataclass(frozen=True, eq=False)
class Outline:
    tree: ast.Module

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """Those of the top level, also under an `if`, a `try` or a `with`."""
        return list(_flattened(self.tree.body))

    @cached_property
    def defined(self) -> dict[str, ast.stmt]:
        found: dict[str, ast.stmt] = {}
        for node in self.statements:
            if isinstance(node, _DEFINITIONS):
                found[node.name] = node
            elif isinstance(node, ast.Assign):
                found |= {target.id: node for target in node.targets if isinstance(target, ast.Name)}
        return found

    @cached_property
    def imports(self) -> dict[str, list[tuple[Dotted, int]]]:
        """By the name that they bind, or `*`: what is imported, and the number of dots before it."""
        found: dict[str, list[tuple[Dotted, int]]] = {}
        for node in _flattened(self.tree.body, into_definitions=True):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    parts = tuple(alias.name.split("."))
                    found.setdefault(alias.asname or parts[0], []).append((parts if alias.asname else parts[:1], 0))
            elif isinstance(node, ast.ImportFrom):
                package = tuple(node.module.split(".")) if node.module else ()
                for alias in node.names:
                    parts = package if alias.name == "*" else (*package, alias.name)
                    found.setdefault(alias.asname or alias.name, []).append((parts, node.level))
        return found


def _flattened(body: Sequence[ast.AST], *, into_definitions: bool = False) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if into_definitions or not isinstance(node, _DEFINITIONS):
            for part in ("body", "handlers", "orelse", "finalbody"):
                yield from _flattened(getattr(node, part, ()), into_definitions=into_definitions)


def dotted_name(node: ast.AST) -> Dotted:
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (head := dotted_name(node.value)):
        return (*head, node.attr)
    return ()


@lru_cache(maxsize=1024)
def uses_in(node: ast.AST) -> list[Dotted]:
    return sorted({name for part in ast.walk(node) if (name := dotted_name(part))})


def outline_of(path: Path) -> Outline:
    """Empty if the file can't be read or parsed: a search passes over it."""
    with suppress(OSError):
        if os.path.isfile(path) and path.stat().st_size <= _MAX_BYTES:
            return _outline(path.read_bytes())
    return _outline(b"")


@lru_cache(maxsize=128)
def _outline(data: bytes) -> Outline:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return Outline(ast.parse(data))
    return Outline(ast.Module([], []))


class Locator:
    """Follows names through imports, to the files that define them."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self.roots = roots  # where an absolute import may start, besides the importer's own folder
        self.outline = lru_cache(maxsize=None)(outline_of)
        self._is_file = lru_cache(maxsize=None)(os.path.isfile)
        self._origins: dict[tuple[Path, Dotted], Origin | None] = {}

    def origin(self, file: Path, name: Dotted, hops: int = 0) -> Origin | None:
        """Of what `name` stands for in `file`. None for a library's names, and for a module itself."""
        if not name or hops > _MAX_HOPS:
            return None
        if (file, name) not in self._origins:
            self._origins[file, name] = None  # for imports that go round in a circle
            self._origins[file, name] = self._origin(file, name, hops)
        return self._origins[file, name]

    def _origin(self, file: Path, name: Dotted, hops: int) -> Origin | None:
        outline = self.outline(file)
        if name[0] in outline.defined:
            return Path(os.path.realpath(file)), name[0]
        named = [((*parts, *name[1:]), level) for parts, level in outline.imports.get(name[0], ())]
        starred = [((*parts, *name), level) for parts, level in reversed(outline.imports.get("*", ()))]
        return next(filter(None, (self.imported(file, *each, hops) for each in named or starred)), None)

    def imported(self, importer: Path, parts: Dotted, level: int = 0, hops: int = 0) -> Origin | None:
        """Of a full name, as an import in `importer` would spell it."""
        if not level and parts[0] in NEVER_LOCAL:
            return None
        for root in importer.parents[level - 1 : level] if level else [importer.parent, *self.roots]:
            for length in range(len(parts) - 1, -1 if level else 0, -1):
                stem = os.path.join(root, *parts[:length])
                for file in (os.path.join(stem, "__init__.py"), *[f"{stem}.py"] * bool(length)):
                    if self._is_file(file):  # a shorter prefix would lead round a package's own star imports
                        return self.origin(Path(file), parts[length:], hops + 1)
        return None
