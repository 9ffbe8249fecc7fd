"""Write a table as JSON lines, under the version of torch that it came from."""

import json
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch


def write_or_check(table: Path, rows: Callable[[], Iterable[dict[str, Any]]]) -> None:
    with warnings.catch_warnings(action="ignore"):
        lines = [{"torch": torch.__version__.partition("+")[0]}, *rows()]
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    if "--check" in sys.argv:
        sys.exit("the table is out of date" if table.read_text() != text else 0)
    table.write_text(text)
