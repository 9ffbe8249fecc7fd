"""`[tool.testgen]` in pyproject.toml. Flags beat it, and it beats the defaults."""

import os
import tomllib
from collections.abc import Callable, Sequence
from functools import cache
from keyword import iskeyword
from pathlib import Path
from typing import Any

from testgen.model.findings import Code, FindingError, Severity
from testgen.model.header import MODES
from testgen.model.location import Location
from testgen.model.run import Policy
from testgen.model.style import STYLES
from testgen.project.options import TRITON_RELEASES, Options, is_importable, is_positive, is_triton_release


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _list_of(is_item: Callable[[str], bool]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, list) and all(isinstance(item, str) and is_item(item) for item in value)


_FLOATS = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
_NAMES = (_list_of(lambda name: name.isidentifier() and not iskeyword(name)), "a list of names")
_PATTERNS = (_list_of(bool), "a list of patterns, as in .gitignore")
_SECONDS = (is_positive, "a positive number of seconds")
_SWITCH = (lambda value: isinstance(value, bool), "true or false")
_FOLDER = (lambda value: isinstance(value, str) and value.isprintable() and value != "", "a folder")
_COUNT = (lambda value: type(value) is int and value > 0, "a positive integer")
Keys = dict[str, tuple[Callable[[object], bool], str]]
_PER_PATH: Keys = {
    "mode": (lambda value: value in MODES, " or ".join(MODES)),
    "style": (lambda value: value in STYLES, " or ".join(STYLES)),
    "api": (_is_text, "a name"),
    "all-apis": _SWITCH,
    "spec": (_is_text, "a path"),
    "ref": (_is_text, "FILE, FILE:NAME, an importable name or none"),
    "init-inputs": _SWITCH,
    "device": (_is_text, "a device's name"),
    "device-module": (_is_text, "a module's name"),
    "dtypes": (_list_of(_FLOATS.__contains__), f"a list of some of {', '.join(_FLOATS)}"),
    "policy": (lambda value: value in tuple(Policy), " or ".join(Policy)),
    "fail-on": (lambda value: value in tuple(Severity), " or ".join(Severity)),
    "timeout": _SECONDS,
    "budget": _SECONDS,
    "memory": (is_positive, "a positive number of GiB"),
    "device-memory": (is_positive, "a positive number of GiB"),
    "triton": (is_triton_release, f"{TRITON_RELEASES}, in quotes"),
    "markers": _NAMES,
    "fixtures": _NAMES,
    "min-devices": _COUNT,
}
_TOP: Keys = _PER_PATH | {
    "exclude": _PATTERNS,
    "jobs": _COUNT,
    "test-root": _FOLDER,
    "source-root": _FOLDER,
    "overrides": (lambda value: isinstance(value, list), "written as [[tool.testgen.overrides]]"),
}


@cache
def _patterns(lines: tuple[str, ...]) -> Any:
    import pathspec

    return pathspec.GitIgnoreSpec.from_lines(lines)


def matches(lines: Sequence[str], folder: Path, path: Path, *, is_folder: bool = False) -> bool | None:
    """Whether .gitignore patterns that belong to `folder` take in the path; None if none of them speaks of it."""
    if not lines or not path.is_relative_to(folder) or path == folder:
        return None
    name = path.relative_to(folder).as_posix()
    try:
        found: bool | None = _patterns(tuple(lines)).check_file(f"{name}/" if is_folder else name).include
    except ValueError as error:
        raise FindingError(Code.USAGE, f"a bad pattern: {error}", where=Location.of(folder)) from None
    return found


class Settings:
    """Reads each file once."""

    def __init__(self) -> None:
        self._nearest: dict[Path, tuple[Path, dict[str, Any]] | None] = {}

    def table_for(self, path: Path) -> tuple[Path, dict[str, Any]]:
        """The nearest, with its folder: above the path, or else above the current folder."""
        return self._above(Path(os.path.abspath(path)).parent) or self._above(Path.cwd()) or (Path.cwd(), {})

    def _above(self, folder: Path) -> tuple[Path, dict[str, Any]] | None:
        if folder not in self._nearest:
            table = _read(folder / "pyproject.toml")
            further = self._above(folder.parent) if table is None and folder != folder.parent else None
            self._nearest[folder] = further if table is None else (folder, table)
        return self._nearest[folder]

    def _trees(self, path: Path) -> tuple[Path, list[Path]] | None:
        """The root of the mirror tree, and the folders that it mirrors. Only settings above the path count."""
        folder, table = self._above(Path(os.path.abspath(path)).parent) or (Path(), {})
        if "test-root" not in table:
            return None
        tests, sources = (Path(os.path.normpath(folder / table.get(key, ""))) for key in ("test-root", "source-root"))
        return tests, [sources, folder]

    def mirror_of(self, operator: Path) -> Path | None:
        """The folder for the operator's tests and archives, unless they lie beside it."""
        if (trees := self._trees(operator)) is None:
            return None
        tests, roots = trees
        folder = Path(os.path.abspath(operator)).parent
        # The nearest root decides, so an operator that lies among the tests has its own beside it.
        around = [root for root in (tests, *roots) if folder.is_relative_to(root)]
        mirror = tests / folder.relative_to(max(around, key=lambda root: len(root.parts)))
        return mirror if operator.is_absolute() else Path(os.path.relpath(mirror))

    def mirrored_by(self, test: Path) -> list[Path]:
        """The folders whose operators have their tests in this test's folder."""
        if (trees := self._trees(test)) is None:
            return []
        tests, roots = trees
        folder = Path(os.path.abspath(test)).parent
        return [root / folder.relative_to(tests) for root in roots if folder.is_relative_to(tests)]

    def is_in_mirror(self, folder: Path) -> bool:
        """Whether it is there for the tests of other folders' operators."""
        inside = Path(os.path.abspath(folder)) / "any.py"
        return self.mirror_of(inside) == inside.parent and bool(self.mirrored_by(inside))

    def merged(self, operator: Path, flags: Options) -> Options:
        """The flags, and the operator's settings where there is no flag."""
        folder, table = self.table_for(operator)
        values = dict(table)
        for override in table.get("overrides", ()):
            if matches(override["paths"], folder, Path(os.path.abspath(operator))):
                values |= override
        if "spec" in values:
            values["spec"] = folder / values["spec"]
        if values.get("ref", "none") != "none" and not is_importable(values["ref"], folder):
            values["ref"] = str(folder / values["ref"])
        if values.get("all-apis") and flags.for_one_api:
            del values["all-apis"]
        return flags.over(
            {"mirror": self.mirror_of(operator)}
            | {
                key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
                for key, value in values.items()
                if key in _PER_PATH
            }
        )


def _lies_in(folder: Path, other: Path) -> bool:
    return Path(os.path.abspath(folder)).is_relative_to(os.path.abspath(other))


def _read(path: Path) -> dict[str, Any] | None:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        tools = tomllib.loads(text).get("tool") if "testgen" in text else None
    except OSError:
        return None
    except tomllib.TOMLDecodeError as error:
        raise _refusal(path, f"the file isn't valid TOML: {error}") from None
    table: dict[str, Any] | None = tools.get("testgen") if isinstance(tools, dict) else None
    if table is not None:
        _check(path, table, _TOP)
        if "source-root" in table and not os.path.isdir(path.parent / table["source-root"]):
            raise _refusal(path, f"source-root is {table['source-root']!r}, and there is no such folder")
        if "source-root" in table and "test-root" not in table:
            raise _refusal(path, "source-root needs test-root")
        if "test-root" in table and _lies_in(
            path.parent / table.get("source-root", ""), path.parent / table["test-root"]
        ):
            raise _refusal(path, "test-root must be a folder of its own, which doesn't hold the sources")
        for override in table.get("overrides", ()):
            _check(path, override, _PER_PATH | {"paths": _PATTERNS})
            if "paths" not in override:
                raise _refusal(path, "each override needs `paths`")
    return table


def _check(path: Path, table: object, keys: Keys) -> None:
    if not isinstance(table, dict):
        raise _refusal(path, "tool.testgen and each of its overrides must be a table")
    for key, value in table.items():
        if key not in keys:
            raise _refusal(path, f"unknown setting {key!r}: the settings are {', '.join(keys)}")
        if not keys[key][0](value):
            raise _refusal(path, f"{key} is {value!r}, and must be {keys[key][1]}")


def _refusal(path: Path, problem: str) -> FindingError:
    return FindingError(Code.USAGE, problem, where=Location.of(path), next="Fix the [tool.testgen] table.")
