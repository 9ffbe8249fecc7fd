"""Pieces of Python source. Whatever comes from the user's file passes through here, and stays text."""

import ast
import json
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 88  # ruff's and black's default


def literal(value: object) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else ascii(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value).replace("e-0", "e-").replace("e+", "e")


def entry(key: str, value: str) -> str:
    """One line of a module-level dict, or a bracketed block if it is too long."""
    line = f"    {literal(key)}: {value},"
    if len(line) <= WIDTH:
        return line
    opening, _, inside = value.removesuffix(")").partition("(")
    return f"    {literal(key)}: {opening}(\n        {inside}\n    ),"


def table_entry(key: str, data: object) -> str:
    """One entry of a module-level dict of nested numbers, wrapped after commas."""
    return textwrap.fill(
        f"{literal(data)},",
        WIDTH,
        initial_indent=f"    {literal(key)}: ",
        subsequent_indent=" " * 8,
        break_long_words=False,
        break_on_hyphens=False,
    )


def prose(text: str, indent: str = "", first: str = "") -> str:
    """Wrapped lines that are safe inside a docstring."""
    printable = "".join(char if char.isprintable() else "?" for char in text)
    safe = printable.replace("\\", "/").replace('"', "'")
    return textwrap.fill(safe, WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)


def comment(text: str) -> str:
    """In ASCII, which every file's encoding can hold."""
    return prose(text.encode("ascii", "replace").decode(), indent="#   ", first="# ")


def call(opening: str, arguments: Sequence[str], closing: str = ")", indent: int = 4) -> str:
    """`opening(arguments)closing` at this indent, broken over lines as a formatter would."""
    margin, joined = " " * indent, ", ".join(arguments)
    if indent + len(opening + joined + closing) <= WIDTH:
        return f"{opening}{joined}{closing}"
    if indent + 4 + len(joined) <= WIDTH:
        return f"{opening}\n{margin}    {joined}\n{margin}{closing}"
    return opening + "\n" + "".join(f"{margin}    {argument},\n" for argument in arguments) + margin + closing


def arguments(source: str) -> str:
    """Those of a call, each on a line of its own."""
    given = ast.parse(f"f({source})", mode="eval").body
    assert isinstance(given, ast.Call)
    return "\n".join(f"        {ast.unparse(each)}," for each in (*given.args, *given.keywords))


def returned(values: Sequence[str], *, always_tuple: bool = False) -> str:
    if len(values) == 1:
        return f"return ({values[0]},)" if always_tuple else f"return {values[0]}"
    flat = f"return {', '.join(values) or '()'}"
    return flat if len(flat) + 4 <= WIDTH else "return (\n" + "".join(f"        {v},\n" for v in values) + "    )"


def row(opening: str, fields: Sequence[str], reason: str) -> str:
    """One case of the table, packed into as few lines as fit."""
    margin = " " * (4 + len(opening))
    lines = [f"    {opening}{fields[0]},"]
    for field in fields[1:]:
        if len(lines[-1]) + len(field) + 2 > WIDTH:
            lines.append(margin[:-1])
        lines[-1] += f" {field},"
    parts = textwrap.wrap(reason, WIDTH - len(margin) - 10, drop_whitespace=False, break_on_hyphens=False)
    return "\n".join(lines) + f"\n{margin}why=" + f"\n{margin}    ".join(map(literal, parts)) + "),"


def import_block(statements: Iterable[str]) -> str:
    """In isort's order: the standard library first, `import` before `from`, and one line for each module."""
    lines: dict[tuple[bool, bool, str, str], list[str]] = {}
    for statement in {re.sub(r"^import ([\w.]+)\.(\w+) as \2$", r"from \1 import \2", each) for each in statements}:
        keyword, module, *rest = statement.split()
        third_party = module.partition(".")[0] not in sys.stdlib_module_names
        alias = statement if " as " in statement else ""
        lines.setdefault((third_party, keyword == "from", module, alias), []).append(" ".join(rest[1:]))
    sections: dict[bool, list[str]] = {}
    for key in sorted(lines, key=lambda key: (*key[:2], key[2].lower(), key[3])):
        third_party, is_from, module, alias = key
        names = sorted(lines[key], key=lambda name: (not name.isupper(), not name[:1].isupper(), name.lower()))
        line = alias or (f"from {module} import {', '.join(names)}" if is_from else f"import {module}")
        sections.setdefault(third_party, []).append(line)
    return "\n\n".join("\n".join(section) for section in sections.values())
