"""What a test was made from, as digests: nothing is parsed with libcst, and nothing runs.

A header's `testgen-sources` has three parts. The first is of the user's files and options. The second is of all of
testgen's own code and templates, so that no change to them can go unnoticed. The third, which older tests lack, is of
the spec and the options alone: it tells the user's new instructions from a change to the operator.
"""

import codecs
import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from pathlib import Path

from testgen.model.header import Header
from testgen.model.resources import resource_folder
from testgen.project.options import is_importable, split_reference
from testgen.project.recipe import Recipe, is_no_reference, stated_in_spec
from testgen.source.imports import local_files
from testgen.source.surroundings import Surroundings

NOT_OURS = "testgen didn't write the test, so it can't tell whether it is up to date"
NEEDS_A_RUN = "another testgen wrote the test, and only validating it can tell whether this one would change it"
_PART = 8
# Stored tests have it in their first part, so it never changes.
_SALT = "0a59a4607b0b548fecc3ec942a4b725c204346a7fd383d1bef88616f26ad9c87"


class Freshness(Enum):
    CURRENT = auto()
    OTHER_TESTGEN = auto()  # made from the same sources, so only writing it again can tell
    UNKNOWN = auto()  # the same, where writing it again takes a run
    STALE = auto()


def freshness(recorded: str | None, today: str | None) -> Freshness:
    if not recorded or not today or recorded[:_PART] != today[:_PART]:
        return Freshness.STALE
    return Freshness.CURRENT if recorded == today else Freshness.OTHER_TESTGEN


def sources_digest(recipe: Recipe) -> str:
    files = local_files(recipe.operator)
    if recipe.spec_file:
        files.append(recipe.spec_file)
    if recipe.recording_file:
        files += _with_named_files(recipe.recording_file)
    reference, name = reference_of(recipe)
    if reference:
        files += local_files(reference)
    elif not name:  # one of these may become the reference
        files += Surroundings.of(recipe.operator).reference_files
    if recipe.spec_file:
        files += [file for named in _named_in(recipe.spec_file) for file in local_files(named)]
    shaping = (recipe.mode, recipe.api, name, recipe.device, recipe.init_inputs, recipe.style, recipe.dtypes)
    instructions = _digest([recipe.spec_file] if recipe.spec_file else [], repr(shaping))
    return "".join(part[:_PART] for part in (_digest(files, _SALT + repr(shaping)), _own_digest(), instructions))


def _with_named_files(recording: Path) -> list[Path]:
    """The references and classes that it names are copied into the test."""
    named: list[str] = []
    with suppress(OSError):  # generating will say what is wrong with it
        named = re.findall(r'"([^"]+\.py):\w+"', recording.read_text(errors="replace"))
    return [recording, *(each for file in sorted(set(named)) for each in local_files(recording.parent / file))]


def noted_files(files: Iterable[Path], test: Path) -> str | None:
    """For the header: the files that a found reference came from. Only a search could name them again."""
    folder = os.path.realpath(test.parent)
    noted = {Path(os.path.relpath(file, folder)).as_posix(): _digest([file], "")[:_PART] for file in files}
    return json.dumps(noted) if noted else None


def recorded_sources(header: Header, test: Path) -> str | None:
    """The header's digest, unless a file that its reference came from has changed since."""
    if not header.oracle_files:
        return header.sources
    folder = Path(os.path.realpath(test.parent))
    with suppress(ValueError, TypeError, RecursionError):
        if noted_files([folder / name for name in json.loads(header.oracle_files)], test) == header.oracle_files:
            return header.sources
    return None


def _named_in(spec: Path) -> list[Path]:
    """The files of its builder and of its arguments' classes."""
    with suppress(Exception):  # generating will say what is wrong with it
        if os.path.isfile(spec) and re.search(rb"inputs|class|enum", spec.read_bytes().replace(b"\0", b"")):
            from testgen.spec import read_spec

            return [spec.parent / name.file for name in read_spec(spec).named if name.file]
    return []


def instructions_differ(recorded: str | None, today: str | None) -> bool:
    """False where it isn't known."""
    then, now = ((sources or "")[2 * _PART :] for sources in (recorded, today))
    return bool(then and now) and then != now


def _digest(files: Iterable[Path], text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="replace"))
    for path in files:
        with suppress(OSError):  # generating will say what is missing
            data = path.read_bytes() if path.is_file() else b""
            lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
            digest.update(hashlib.sha256(b"\n".join(lines)).digest())
    return digest.hexdigest()


@cache
def _own_digest() -> str:
    paths = sorted(map(str, resource_folder("templates").glob("*.py.jinja")))
    for folder, subfolders, names in os.walk(Path(__file__).parents[1]):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", "data"})
        paths += [os.path.join(folder, name) for name in sorted(names) if name.endswith((".py", ".jsonl"))]
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read().replace(b"\r", b""))
    return digest.hexdigest()


def reference_of(recipe: Recipe) -> tuple[Path | None, str]:
    """The file and the name that the options or else the spec give."""
    if recipe.ref:
        return _reference(recipe.ref, Path())
    spec = recipe.spec_file
    if spec and (stated := stated_in_spec(spec, "reference")):
        return _reference(stated, spec.parent)
    return None, ""


def _reference(option: str, folder: Path) -> tuple[Path | None, str]:
    if is_importable(option, folder):
        return None, option
    return (None, "none") if is_no_reference(option) else split_reference(option, folder)
