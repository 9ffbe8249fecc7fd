"""The project around an operator's file: its packages, its tests, and files that are named as references."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from testgen.model.words import REFERENCE_WORDS, words

_ROOT_MARKS = (".git", "pyproject.toml", "setup.py", "setup.cfg")
_TEST_FOLDERS = ("tests", "test")
_TEST_NAME = re.compile(r"test_.*\.py|.*_tests?\.py|tests?\.py")
_REGISTRY = re.compile(r"_*(init__|regist\w*|\w*_regist\w*|library|dispatch|overrides?|patch\w*)\.py")
_OUR_TEST = b"# test-mode:"
_MAX_TESTS = 5000
_MAX_BYTES = 512 * 1024
_MAX_READ = 12
# What a file's name may add to "reference" without being about anything else.
_VAGUE = REFERENCE_WORDS | {"references", "refs", "impl", "impls", "implementation", "ops", "functional"}
_NAMES_A_REFERENCE = re.compile("|".join(sorted(REFERENCE_WORDS)))


@dataclass(frozen=True)
class Surroundings:
    operator: Path  # its real path

    @classmethod
    def of(cls, operator: Path) -> "Surroundings":
        return cls(Path(os.path.realpath(operator)))

    @cached_property
    def folders(self) -> list[Path]:
        """From the operator's own up to the project's root. Where nothing marks one, it lies just above the code."""
        above = list(self.operator.parents)
        marked = (n for n, each in enumerate(above) if any(os.path.lexists(each / mark) for mark in _ROOT_MARKS))
        packages = next((n for n, each in enumerate(above) if not os.path.isfile(each / "__init__.py")), 0)
        return above[: next(marked, packages + 1) + 1]

    @cached_property
    def packages(self) -> list[Path]:
        """The nearest first."""
        return [folder for folder in self.folders if os.path.isfile(folder / "__init__.py")]

    @property
    def import_roots(self) -> list[Path]:
        """Where its tests' imports may start."""
        inner = self.packages[:-1] if self.packages else []
        return [folder for folder in self.folders if folder not in inner]

    @property
    def reference_files(self) -> list[Path]:
        """Beside the operator: `naive.py`, `torch_ref.py`, or for `op.py` also `op_reference.py`."""
        named = _reference_names(self.operator.parent)
        own = set(words(self.operator.stem)) if named else None
        return [
            self.operator.with_name(name)
            for name, rest in named
            if (not rest or rest == own) and name != self.operator.name
        ]

    @property
    def has_tests(self) -> bool:
        return any(self._tests())

    def _tests(self) -> list[tuple[Path, set[str], bytes]]:
        ends = self.operator.parent, self.folders[-1]
        return [test for folder in self.folders for test in _tests_in(folder, with_loose=folder in ends)]

    @cached_property
    def registries(self) -> list[Path]:
        """Files that speak of aten, among the operator's own and those that could register it."""
        files = [self.operator]
        for folder in dict.fromkeys([self.operator.parent, *self.packages]):
            files += [folder / name for name in _registry_names(folder)]
        return [file for file in dict.fromkeys(files) if _speaks_of_aten(file)]

    def tests_mentioning(self, names: set[str]) -> list[Path]:
        """The project's own tests that have one of the names, or are named after the operator. The likeliest first."""
        own = set(words(self.operator.stem))
        folder = set(words(self.operator.parent.name))
        mention = re.compile(b"|".join(rb"\b" + re.escape(name.encode()) + rb"\b" for name in names))
        encoded = [name.encode() for name in names]
        scored = []
        titles = [own, folder, *(set(words(name)) for name in names)]
        for path, about, text in self._tests():
            if (is_named := about in titles) or (any(name in text for name in encoded) and mention.search(text)):
                scored.append((not is_named, about != own, -len(about & (own | folder)), len(about), path))
        return [path for *_, path in sorted(scored) if path != self.operator][:_MAX_READ]


def forget_listings() -> None:
    """A batch lists each folder once. The next command in the same process must look again."""
    _reference_names.cache_clear()
    _registry_names.cache_clear()
    _tests_in.cache_clear()


def _listed(folder: Path) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))
    return []


@cache
def _registry_names(folder: Path) -> list[str]:
    return list(filter(_REGISTRY.fullmatch, _listed(folder)))


def _speaks_of_aten(file: Path) -> bool:
    with suppress(OSError):
        return os.path.isfile(file) and bool(re.search(rb"\baten\b", file.read_bytes()))
    return False


@cache
def _reference_names(folder: Path) -> list[tuple[str, set[str]]]:
    """Each with the further words of its name."""
    names = [name for name in _listed(folder) if name.endswith(".py") and _NAMES_A_REFERENCE.search(name)]
    spelled = [(name, set(words(name.removesuffix(".py")))) for name in names if not _TEST_NAME.fullmatch(name)]
    return [(name, parts - _VAGUE) for name, parts in spelled if parts & {*REFERENCE_WORDS, "references", "refs"}]


@cache
def _tests_in(folder: Path, *, with_loose: bool) -> list[tuple[Path, set[str], bytes]]:
    """Those under its folder of tests, with the words of their names and their text. testgen's own are left out."""
    paths = [folder / name for name in _listed(folder)] if with_loose else []
    for name in _TEST_FOLDERS:
        for parent, subfolders, files in os.walk(folder / name):
            subfolders[:] = sorted(each for each in subfolders if not each.startswith((".", "__")))
            paths += [Path(parent, each) for each in sorted(files)]
    found = []
    for path in [path for path in paths if _TEST_NAME.fullmatch(path.name)][:_MAX_TESTS]:
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    if (head := file.read(len(_OUR_TEST))) != _OUR_TEST:
                        found.append((path, set(words(path.stem)) - {"test", "tests"}, head + file.read(_MAX_BYTES)))
    return found
