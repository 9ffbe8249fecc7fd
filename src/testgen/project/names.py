"""The names of an entrypoint's test, spec and archive.

Each is built on the operator's name and a *suffix*, which is empty for a file's first entrypoint and `__<api>` for the
further ones. A generated test records its suffix, so nothing that happens to the file's other entrypoints changes it.
"""

import os
import re
from pathlib import Path

OPENINGS = {"standalone": "test_", "differential": "differential_test_"}
SUFFIX = re.compile(r"__\w+")
SPEC = ".testgen.yaml"
RECORDING = ".calls.json"
ARCHIVE = "_result.pt"


def is_same_api(a: str | None, b: str | None) -> bool:
    """`--api Function` stands for `Function.apply`."""
    return a is not None and b is not None and a.removesuffix(".apply") == b.removesuffix(".apply")


def suffix_for(api: str) -> str:
    return "__" + re.sub(r"\W", "_", api.removesuffix(".apply"))


def name_of_test(operator: Path, mode: str, suffix: str) -> str:
    return f"{OPENINGS[mode]}{operator.stem}{suffix}.py"


def stem_of_test(test: Path) -> str:
    return test.stem.removeprefix("differential_").removeprefix("test_")


def kept_file(operator: Path, mirror: Path | None, ending: str) -> Path:
    """A spec or an archive. It belongs in the mirror tree, but one that lies beside the operator stays in use."""
    beside = operator.parent / f"{operator.stem}{ending}"
    if mirror is None or (os.path.exists(beside) and not os.path.exists(mirror / beside.name)):
        return beside
    return mirror / beside.name
