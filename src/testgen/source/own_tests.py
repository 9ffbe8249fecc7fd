"""Which of a project's own tests call an entrypoint, directly or through a wrapper."""

import ast
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from testgen.source.outlines import Dotted, Locator, Origin, dotted_name, uses_in
from testgen.source.surroundings import Surroundings

_MAX_DEPTH = 3  # of wrappers, as in a layer, its function and an autograd class
_MAX_USES = 150  # more is a table of the whole library, which leads everywhere
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class OwnTest(NamedTuple):
    path: Path
    depth: int  # how many wrappers lie between it and the entrypoint
    uses: tuple[Origin, ...]  # the project's definitions that its callers of the entrypoint use
    is_script: bool  # running the file makes the calls, where pytest might not


def own_tests(around: Surroundings, name: str, dispatched: Collection[str] = ()) -> list[OwnTest]:
    """The most direct first. `dispatched` are torch's functions that the project replaces with the entrypoint."""
    locator = Locator(around.import_roots)
    search = _Search(locator, (around.operator, name))
    wrappers = {each for each in locator.outline(around.operator).defined if search.depth((around.operator, each))}
    found = []
    for path in around.tests_mentioning({name, *wrappers, *dispatched}):
        outline = locator.outline(path)
        imported = {parts[0] for each in outline.imports.values() for parts, _ in each}
        replaced = dispatched if imported & {package.name for package in around.packages} else ()
        depths = {each: depth for each in outline.tree.body if (depth := search.depth_of(each, path, replaced))}
        if depths:
            uses = dict.fromkeys(origin for each in depths for origin in search.origins(path, uses_in(each)))
            is_script = not any(map(_is_collected, outline.tree.body))
            found.append(OwnTest(path, min(depths.values()) - 1, tuple(uses), is_script))
    return [*sorted(found, key=lambda test: test.depth), *_in_own_file(around.operator, locator, {name, *wrappers})]


def _is_collected(statement: ast.stmt) -> bool:
    return isinstance(statement, _DEFINITIONS) and statement.name.lower().startswith("test")


def _in_own_file(path: Path, locator: Locator, callers: set[str]) -> list[OwnTest]:
    """`callers` are the file's definitions that reach the entrypoint."""
    body = locator.outline(path).tree.body
    run = [each for each in body if not isinstance(each, _DEFINITIONS)]
    called = {dotted_name(node.func)[:1] for each in run for node in ast.walk(each) if isinstance(node, ast.Call)}
    is_script = any((caller,) in called for caller in callers)
    has_test = any(_is_collected(each) and getattr(each, "name", "") in callers for each in body)
    return [OwnTest(path, 0, (), is_script)] if is_script or has_test else []


class _Search:
    def __init__(self, locator: Locator, entry: Origin) -> None:
        self._locator = locator
        self._entry = entry
        self._known: dict[tuple[Origin, int], int] = {}

    def origins(self, path: Path, uses: list[Dotted]) -> list[Origin]:
        return list(dict.fromkeys(filter(None, (self._locator.origin(path, use) for use in uses))))

    def depth_of(self, statement: ast.stmt, path: Path, replaced: Collection[str]) -> int:
        """The least of what one statement of a test uses from other files."""
        uses = uses_in(statement)
        depths = [self.depth(origin) for origin in self.origins(path, uses) if origin[0] != path]
        depths += [1 for use in uses if use[1:] and use[0] != "pytest" and use[-1] in replaced]
        return min(filter(None, depths), default=0)

    def depth(self, start: Origin, left: int = _MAX_DEPTH) -> int:
        """1 for the entrypoint, 2 for what calls it, and so on; 0 for what doesn't reach it."""
        if start == self._entry or not left:
            return int(start == self._entry)
        if (start, left) not in self._known:
            path, name = start
            uses = uses_in(self._locator.outline(path).defined[name])
            uses = [use for use in uses if left > 1 or self._entry[1] in use]
            inner = self.origins(path, uses) if len(uses) <= _MAX_USES else []
            depths = [depth for each in inner if each != start and (depth := self.depth(each, left - 1))]
            self._known[start, left] = min(depths) + 1 if depths else 0
        return self._known[start, left]
