"""From the paths on the command line to operator files, and to the tests that they have already."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.header import parse_header
from testgen.model.location import Location
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.project.settings import Settings, matches
from testgen.source.imports import local_files

TEST_OPENING = "# test-mode:"
_NOT_SOURCE = ("site-packages", "node_modules", "__pycache__")
_TESTS = ("test_", "differential_test_", "conftest.")
_HEAD = 8192  # bytes, which hold any header


@dataclass(frozen=True)
class File:
    path: Path
    is_named: bool  # and not just found in a folder or by a glob


@dataclass
class Finder:
    settings: Settings
    excludes: Sequence[str] = ()
    tests: dict[str, list[Path]] = field(default_factory=dict)  # generated ones, by their operator's absolute path
    _found: list[File] = field(default_factory=list)
    _rules: dict[Path, list[tuple[Path, list[str]]]] = field(default_factory=dict)
    _further: dict[Path, dict[str, list[Path]]] = field(default_factory=dict)

    def files(self, paths: Sequence[Path]) -> list[File]:
        found: dict[str, File] = {}
        for path in paths:
            for file in self._expand(path):
                found.setdefault(os.path.abspath(file.path), file)
        if not found:
            message = "found no Python file here, besides tests and those that are excluded"
            raise FindingError(Code.NO_OPERATOR, message, where=Location.of(paths[0]))
        self._found = list(found.values())
        return self._found

    def judged(self, file: File, result: Result) -> Result:
        """A file that nobody named is skipped if it has no operator, or only the kernels of another file's."""
        codes = [] if file.is_named else [finding.code for finding in result.findings]
        if codes == [Code.NO_OPERATOR] or (codes == [Code.NO_ENTRYPOINT] and file.path.resolve() in self._imported):
            return replace(result, status=Status.SKIPPED, findings=())
        return result

    def further_names(self, test: Path) -> list[Path]:
        """The files beside `test_op.py` that are named `test_op__*.py`. Each folder is listed once."""
        folder = test.parent
        if folder not in self._further:
            by_stem = self._further[folder] = {}
            with suppress(OSError):
                for name in sorted(os.listdir(folder)):
                    for split in re.finditer(r"(?=__\w+\.py$)", name) if name.startswith(_TESTS) else ():
                        by_stem.setdefault(name[: split.start()], []).append(folder / name)
        return self._further[folder].get(test.stem, [])

    @cached_property
    def _imported(self) -> set[Path]:
        return {path for file in self._found for path in local_files(file.path)[1:]}

    def _expand(self, path: Path) -> Iterator[File]:
        if os.path.isdir(path):
            yield from self._walk(path)
        elif is_glob(path) and (found := sorted(map(Path, glob.glob(str(path), recursive=True)))):
            named = next(depth for depth, part in enumerate(path.parts) if _has_wildcard(part))
            for match in found:
                is_folder = match.is_dir()
                folders = [match, *match.parents] if is_folder else match.parents
                if not any(self._is_left_out(folder) for folder in folders if len(folder.parts) > named):
                    yield from self._walk(match) if is_folder else self._operator(match)
        elif not self._is_test(path):  # as a shell's `*.py` brings in
            yield File(path, is_named=True)

    def _walk(self, root: Path) -> Iterator[File]:
        for name, subfolders, names in os.walk(root):
            folder = Path(name)
            subfolders[:] = sorted(each for each in subfolders if not self._is_left_out(folder / each))
            for each in sorted(names):
                yield from self._operator(folder / each)

    def _operator(self, path: Path) -> Iterator[File]:
        is_source = path.suffix == ".py" and not path.name.startswith(".") and not self._is_ignored(path)
        if is_source and not self._is_test(path) and not path.name.startswith(_TESTS):
            yield File(path, is_named=False)

    def _is_test(self, path: Path) -> bool:
        """By its header. A generated one is noted under its operator."""
        if not (head := head_of(path)).startswith(TEST_OPENING):
            return False
        with suppress(FindingError):
            if (header := parse_header(head, str(path))).format and header.operator:
                self.tests.setdefault(os.path.abspath(path.parent / header.operator), []).append(path)
        return True

    def _is_left_out(self, folder: Path) -> bool:
        is_hidden = folder.name.startswith(".") and folder.name != ".."
        return is_hidden or folder.name in _NOT_SOURCE or self._is_ignored(folder, is_folder=True)

    def _is_ignored(self, path: Path, *, is_folder: bool = False) -> bool:
        """The deepest .gitignore that speaks of it decides, and an exclude beats them all."""
        path = Path(os.path.abspath(path))
        rules = [*self._gitignores(path.parent), (Path.cwd(), list(self.excludes))]
        with suppress(FindingError):  # bad settings are reported for each file that they are about
            folder, table = self.settings.table_for(path)
            rules.append((folder, table.get("exclude", [])))
        if self.excludes and not path.is_relative_to(Path.cwd()):
            rules.append((Path(path.anchor), [f"**/{pattern}" for pattern in self.excludes]))
        verdicts = (matches(lines, folder, path, is_folder=is_folder) for folder, lines in reversed(rules))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _gitignores(self, folder: Path) -> list[tuple[Path, list[str]]]:
        """From the repository's root down. One that ignores a folder which was asked for doesn't empty it."""
        if folder not in self._rules:
            is_root = folder == folder.parent or os.path.lexists(folder / ".git")
            above = [] if is_root else self._gitignores(folder.parent)
            above = [(base, lines) for base, lines in above if not matches(lines, base, folder, is_folder=True)]
            own = head_of(folder / ".gitignore", 1 << 20).splitlines()
            self._rules[folder] = [*above, (folder, own)] if own else above
        return self._rules[folder]


def is_glob(path: Path) -> bool:
    return not os.path.lexists(path) and _has_wildcard(str(path))


def _has_wildcard(text: str) -> bool:
    return any(char in text for char in "*?[")


def is_batch(paths: Sequence[Path]) -> bool:
    return len(paths) > 1 or os.path.isdir(paths[0]) or is_glob(paths[0])


def head_of(path: Path, size: int = _HEAD) -> str:
    """Empty unless it is a file that can be read."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                return file.read(size)
    return ""
