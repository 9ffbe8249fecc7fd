"""The local files that importing a file can bring in. By Python's own parser, which is much quicker than libcst."""

import ast
import hashlib
import os
import re
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

NEVER_LOCAL = sys.stdlib_module_names | {"torch", "triton", "tilelang", "numpy", "torch_npu"}
_SIMPLE_IMPORT = re.compile(rb"^(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?\s*$)", re.MULTILINE)
_Import = tuple[tuple[str, ...], int]  # a dotted name, and the number of dots before it


def local_files(path: Path, text: str | None = None) -> list[Path]:
    """The file itself comes first. `text` stands in for its contents."""
    first = Path(os.path.realpath(path))
    found = {first: None}
    pending = list(found)
    while pending:
        importer = pending.pop()
        for parts, level in _imports(importer, text if importer == first else None):
            for file in _files(importer, parts, level):
                if file not in found:
                    found[file] = None
                    pending.append(file)
    return list(found)


def digest_with_imports(path: Path) -> str:
    digests = [hashlib.sha256(file.read_bytes()).digest() for file in local_files(path)]
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _imports(path: Path, text: str | None) -> tuple[_Import, ...]:
    try:
        if text is None and not path.is_file():
            return ()
        return _imports_in(path.read_bytes() if text is None else text.encode(errors="replace"))
    except (OSError, ValueError, MemoryError):
        return ()  # running it will report that, if it matters


@lru_cache(maxsize=1024)  # in a package, each operator brings in the same files
def _imports_in(data: bytes) -> tuple[_Import, ...]:
    roots = _SIMPLE_IMPORT.findall(data)
    if len(roots) == data.count(b"import") and all((a or b).decode() in NEVER_LOCAL for a, b in roots):
        return ()  # as most files do, at a fraction of the cost of parsing
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(data)
    except (SyntaxError, ValueError, RecursionError):
        return ()
    found: list[_Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += ((tuple(alias.name.split(".")), 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            found += (((*package, alias.name), node.level) for alias in node.names)
    return tuple(found)


def _files(importer: Path, parts: tuple[str, ...], level: int) -> Iterator[Path]:
    """An absolute import names a sibling, or starts with the name of a folder that the importer is in."""
    if not level and parts[0] in NEVER_LOCAL:
        return
    enclosing = [folder.parent for folder in importer.parents if folder.name == parts[0]]
    candidates = []
    roots = importer.parents[level - 1 : level] if level else [importer.parent, *enclosing]
    for root in roots:
        for length in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:length])
            candidates += [stem / "__init__.py", stem.with_name(f"{stem.name}.py")]
            if not os.path.isdir(stem):
                break
    if level:
        for depth, folder in enumerate(importer.parents):  # the packages around it
            if depth >= level and not (folder / "__init__.py").is_file():
                break
            candidates.append(folder / "__init__.py")
    yield from filter(os.path.isfile, candidates)
