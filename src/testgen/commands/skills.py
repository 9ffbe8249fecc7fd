"""`testgen skills install`: copy the skills to where agents look, and keep what a person has changed there."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from testgen.commands.guard import command
from testgen.model.environment import SkillCopy
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.resources import resource_folder
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.project import files
from testgen.project.options import usage_error

# Claude Code reads the first. Codex, Gemini CLI, Cursor, Copilot and opencode read the second.
_AGENT_FOLDERS = (".claude/skills", ".agents/skills")
_RECORD = ".testgen-digests.json"  # of the files as installed, which tells an older copy from an edited one


@command
def install_skills(folder: Path | None, *, user: bool, force: bool) -> list[Result]:
    if user and folder:
        raise usage_error("testgen skills install", "Give --user or --dir, not both.")
    root = Path.home() if user else Path()
    return [_install_all([folder] if folder else [root / name for name in _AGENT_FOLDERS], force)]


def _install_all(folders: Iterable[Path], force: bool) -> Result:
    skills = sorted(page.parent for page in resource_folder("skills").glob("*/SKILL.md"))
    if not skills:
        raise FindingError(Code.INTERNAL, "this installation of testgen holds no skills")
    copies, findings = [], []
    for folder in folders:
        for skill in skills:
            target = folder / skill.name
            try:
                copies.append(SkillCopy(str(target), _install(skill, target, force)))
            except FindingError as error:
                findings.append(error.finding)
            except OSError as error:
                findings.append(_unwritable(target, f"can't write here: {error.strerror}"))
    return Result(None, Status.REFUSED if findings else Status.OK, findings=tuple(findings), skills=tuple(copies))


def _install(skill: Path, target: Path, force: bool) -> str:
    """A skill is updated as a whole or not at all, so that its pages never disagree."""
    shipped = {path.relative_to(skill).as_posix(): _digest(path) for path in sorted(skill.rglob("*")) if path.is_file()}
    recorded = _recorded(target)
    # Only names that are really there count, so a damaged record can't point outside the folder.
    there = {path.relative_to(target).as_posix(): path for path in target.rglob("*") if path.is_file()}
    present = {name: _digest(path) for name, path in there.items() if name in shipped or name in recorded}
    edited = [name for name, digest in sorted(present.items()) if digest not in (shipped.get(name), recorded.get(name))]
    if edited and not force:
        if recorded == shipped:
            return "edits kept"
        message = f"{listing(edited)} isn't as testgen wrote it, so this skill was left as it is"
        hint = "Move your version away, or replace it with --force."
        raise FindingError(Code.CANNOT_WRITE, message, where=Location.of(target), next=hint)
    for name in shipped:
        if present.get(name) != shipped[name]:
            _write(target / name, (skill / name).read_bytes())
    for name in present.keys() - shipped.keys():
        there[name].unlink()
    if recorded != shipped:
        _write(target / _RECORD, json.dumps(shipped, indent=2).encode() + b"\n")
    if present == shipped:
        return "up to date"
    return "updated" if present else "installed"


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()  # git may change line endings


def _recorded(target: Path) -> dict[str, str]:
    try:
        record = json.loads((target / _RECORD).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def _write(path: Path, content: bytes) -> None:
    try:
        files.write_atomically(path, [content])
    except FindingError as error:
        raise FindingError.of(_unwritable(path, error.finding.message)) from None


def _unwritable(path: Path, message: str) -> Finding:
    return Finding(Code.CANNOT_WRITE, message, where=Location.of(path), next="Choose another folder with --dir.")
