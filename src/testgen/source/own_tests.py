"""Which of a project's own tests call an entrypoint, directly or through a wrapper."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from testgen.source.outlines import Dotted, Locator, Origin, uses_in
from testgen.source.surroundings import Surroundings

_MAX_DEPTH = 3  # of wrappers, as in a layer, its function and an autograd class
_MAX_USES = 150  # more is a table of the whole library, which leads everywhere


@dataclass(frozen=True)
class OwnTest:
    path: Path
    depth: int  # how many wrappers lie between it and the entrypoint
    uses: tuple[Origin, ...]  # the project's definitions that its callers of the entrypoint use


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
        if callers := list(_callers(path, search, replaced)):
            uses = dict.fromkeys(origin for _, origins in callers for origin in origins)
            found.append(OwnTest(path, min(depth for depth, _ in callers) - 1, tuple(uses)))
    return sorted(found, key=lambda test: test.depth)


def _callers(path: Path, search: "_Search", replaced: Collection[str]) -> Iterator[tuple[int, list[Origin]]]:
    for statement in search.locator.outline(path).tree.body:
        uses = uses_in(statement)
        origins = search.origins(path, uses)
        depths = [search.depth(origin) for origin in origins if origin[0] != path]
        depths += [1 for use in uses if use[0] != "pytest" and use[-1] in replaced and len(use) > 1]
        if any(depths):
            yield min(filter(None, depths)), origins


class _Search:
    def __init__(self, locator: Locator, entry: Origin) -> None:
        self.locator = locator
        self._entry = entry
        self._known: dict[tuple[Origin, int], int] = {}

    def origins(self, path: Path, uses: list[Dotted]) -> list[Origin]:
        return list(dict.fromkeys(filter(None, (self.locator.origin(path, use) for use in uses))))

    def depth(self, start: Origin, left: int = _MAX_DEPTH) -> int:
        """1 for the entrypoint, 2 for what calls it, and so on; 0 for what doesn't reach it."""
        if start == self._entry or not left:
            return int(start == self._entry)
        if (start, left) not in self._known:
            path, name = start
            node = self.locator.outline(path).defined[name]
            uses = [use for use in uses_in(node) if left > 1 or self._entry[1] in use]
            inner = self.origins(path, uses) if len(uses) <= _MAX_USES else []
            depths = [depth for each in inner if each != start and (depth := self.depth(each, left - 1))]
            self._known[start, left] = min(depths) + 1 if depths else 0
        return self._known[start, left]
