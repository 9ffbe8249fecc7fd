"""Finding and reading `testgen-accepted.toml`. references/accepted.md describes the format."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from testgen.model.acceptance import Acceptance
from testgen.model.findings import Code, FindingError, Identity
from testgen.model.location import Location
from testgen.model.serial import from_json, misfit
from testgen.project.settings import Settings

NAME = "testgen-accepted.toml"
VERSION = 1
_IDENTITY = [each.name for each in fields(Identity)]


@dataclass(frozen=True)
class Line(Identity):
    """One fault, as the file has it. With none of these, it is accepted in every case."""

    layouts: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    errors: dict[str, tuple[float, ...]] = field(default_factory=dict)  # by case


@dataclass(frozen=True)
class Block:
    operator: str  # the path to it from the file
    api: str
    reason: str
    findings: tuple[Line, ...]

    def acceptances(self) -> Iterator[Acceptance]:
        for line in self.findings:
            identity = Identity(**{name: getattr(line, name) for name in _IDENTITY})
            cases: Mapping[str, tuple[float, ...]] = dict.fromkeys(line.cases, ()) | line.errors
            for layout in line.layouts or ("",):
                for case_id, extent in cases.items() or [(None, ())]:
                    yield Acceptance(identity, self.reason, layout, case_id, extent)


@dataclass(frozen=True)
class _Document:
    version: int
    accepted: tuple[Block, ...] = ()


def _nearest(operator: Path) -> Path | None:
    files = (folder / NAME for folder in Path(os.path.abspath(operator)).parents)
    return next(filter(os.path.lexists, files), None)


def file_for(operator: Path) -> Path:
    """The nearest above the operator. A new one goes beside its settings, or else beside the operator itself."""
    if file := _nearest(operator):
        return file
    folders = Path(os.path.abspath(operator)).parents
    folder, settings = Settings().table_for(operator)
    return (folder if settings and folder in folders else folders[0]) / NAME


def name_in(file: Path, operator: Path) -> str:
    return Path(os.path.relpath(operator, file.parent)).as_posix()


def accepted_for(operator: Path, api: str | None) -> tuple[Acceptance, ...]:
    if not (file := _nearest(operator)):
        return ()
    subject = name_in(file, operator), api or ""
    blocks = (block for block in blocks_of(text_of(file), file) if (block.operator, block.api) == subject)
    return tuple(each for block in blocks for each in block.acceptances())


def text_of(file: Path) -> str:
    """Empty if there is no such file."""
    try:
        return file.read_bytes().decode("utf-8-sig") if os.path.lexists(file) else ""
    except OSError as error:
        raise _refusal(file, f"can't read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _refusal(file, "the file isn't UTF-8 text") from None


@lru_cache(maxsize=4)  # every run of a batch asks
def blocks_of(text: str, file: Path) -> tuple[Block, ...]:
    try:
        document: dict[str, Any] = tomllib.loads(text) or {"version": VERSION}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _refusal(file, f"the file isn't valid TOML: {error}") from None
    if document.get("version", VERSION) != VERSION:
        problem = f"the file's version is {document['version']!r}, and this testgen reads version {VERSION}"
        raise _refusal(file, problem, "Upgrade testgen.")
    if misfitting := misfit(_Document, document):
        raise _refusal(file, misfitting)
    blocks = from_json(_Document, document).accepted
    if unexplained := [block.operator for block in blocks if not block.reason.strip()]:
        raise _refusal(file, f"the findings of {unexplained[0]} are accepted with no reason")
    return blocks


def _refusal(file: Path, problem: str, advice: str = "Fix the file of accepted findings.") -> FindingError:
    return FindingError(Code.USAGE, problem, where=Location.of(file), next=advice)
