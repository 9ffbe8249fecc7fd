"""A test's operator and its cases, as far as its source shows them."""

import ast
import os
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.header import Header
from testgen.model.location import Location


def operator_of(test: Path, header: Header) -> Path:
    beside = test.name.removeprefix("differential_").removeprefix("test_")
    path = Path(os.path.normpath(test.parent / (header.operator or beside)))
    if path == test or not path.is_file():
        hint = "Give the path from the test to its operator in a header line: `# operator: PATH`."
        raise FindingError(Code.UNREADABLE, f"found no operator at {path}", where=Location.of(test), next=hint)
    return path


def ids_in_table(source: str) -> list[str]:
    """Those of the rows of `CASES` that are written out. There may be more cases, which only a run shows."""
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign([ast.Name("CASES")], ast.List(rows)):
                return list(dict.fromkeys(filter(None, map(_id_of, rows))))
    return []


def _id_of(row: ast.expr) -> str | None:
    match row:
        case ast.Call(args=[ast.Constant(str(name)), *_]):
            return name
    return None
