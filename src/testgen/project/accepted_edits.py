"""Changing `testgen-accepted.toml`: one line for each fault, in a fixed order, and nothing else touched."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array

from testgen.model.acceptance import Acceptance
from testgen.model.findings import Identity
from testgen.project import files
from testgen.project.accepted import VERSION, blocks_of, name_in, text_of

_OPENING = f"""\
# Known findings, which testgen reports as notices. `testgen accept` adds them.
# Delete a line to make its finding fail again.
version = {VERSION}
"""
_BETWEEN_TABLES = re.compile(r"^(\]|version = \d+)\n+(?=\[\[accepted\]\]$)", re.MULTILINE)


def store(file: Path, operator: Path, api: str, acceptances: Sequence[Acceptance]) -> None:
    """Make these the entrypoint's accepted findings."""
    text = text_of(file)
    subject = name_in(file, operator), api
    by_reason: dict[str, list[Acceptance]] = defaultdict(list)
    for each in dict.fromkeys(acceptances):
        by_reason[each.reason].append(each)
    document = tomlkit.parse(text.replace("\r\n", "\n") if tomlkit.parse(text) else _OPENING + text)
    tables: Any = document.setdefault("accepted", tomlkit.aot())
    is_changed = False
    for position, block in reversed(list(enumerate(blocks_of(text, file)))):
        if (block.operator, block.api) != subject:
            continue
        wanted = by_reason.pop(block.reason, [])
        if not wanted:
            del tables[position]
            is_changed = True
        elif set(wanted) != set(block.acceptances()):
            tables[position]["findings"] = _lines(wanted)
            is_changed = True
    for reason, wanted in by_reason.items():
        table = tomlkit.table()
        table.update(operator=subject[0], api=api, reason=reason, findings=_lines(wanted))
        table.trivia.indent = "\n"
        # In order, so that two branches seldom add at the same place.
        tables.insert(bisect.bisect(tables, subject, key=lambda each: (each["operator"], each["api"])), table)
        is_changed = True
    if not tables:
        del document["accepted"]  # or it is written as an empty array, to which no table can be added
    if is_changed:
        ending = "\r\n" if "\r\n" in text else "\n"
        spaced = _BETWEEN_TABLES.sub(r"\1\n\n", tomlkit.dumps(document))  # tomlkit's spacing varies with the place
        files.write_atomically(file, spaced.replace("\n", ending))


def _lines(acceptances: Iterable[Acceptance]) -> Array:
    alike: dict[tuple[Identity, bool], list[Acceptance]] = defaultdict(list)
    for each in acceptances:
        alike[each.identity, each.case_id is None].append(each)
    lines = tomlkit.array().multiline(True)
    for (identity, _), group in alike.items():
        errors = tomlkit.inline_table()
        errors.update({each.case_id: [_rounded(number) for number in each.extent] for each in group if each.extent})
        values = asdict(identity) | {
            "code": identity.code.value,
            "layouts": list(dict.fromkeys(each.layout for each in group if each.layout)),
            "cases": [each.case_id for each in group if each.case_id and not each.extent],
            "errors": errors,
        }
        line = tomlkit.inline_table()
        line.update({name: value for name, value in values.items() if value})
        lines.append(line)
    return lines


def _rounded(number: float) -> float:
    return int(number) if float(number).is_integer() and abs(number) < 2**53 else float(f"{number:.4g}")
