"""From a path to a syntax tree, or to one clear refusal."""

import ast
import io
import sys
import tokenize
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.source import syntax

MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 400
_KEPT = 64  # files


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """A syntax tree, with what is slow to work out from it. Every operator that imports the file shares one."""

    tree: cst.Module
    _bodies: dict[cst.CSTNode, list[cst.CSTNode]] = field(default_factory=dict, init=False)

    @cached_property
    def positions(self) -> Mapping[cst.CSTNode, CodeRange]:
        return MetadataWrapper(self.tree, unsafe_skip_copy=True).resolve(PositionProvider)

    def body_of(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The node and all below it, without the insides of nested functions and classes."""
        if node not in self._bodies:
            self._bodies[node] = list(syntax.walk(node, skip=(cst.FunctionDef, cst.ClassDef)))
        return self._bodies[node]


def parse_file(path: Path) -> ParsedFile:
    return _parsed(path, _read_text(path))


@lru_cache(maxsize=_KEPT)  # by the text too, since a file may change while a process lives
def _parsed(path: Path, text: str) -> ParsedFile:
    _check_syntax(path, text)
    # libcst walks a tree with several frames for each level.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 20 * MAX_DEPTH))
    try:
        return ParsedFile(cst.parse_module(text))
    except cst.ParserSyntaxError as error:
        where = Location.of(path, error.raw_line)
        if "shorter concatenated string" in error.message:
            raise FindingError(Code.TOO_LARGE, "a string is joined from too many pieces", where=where) from None
        raise FindingError(Code.SYNTAX_ERROR, error.message.splitlines()[0], where=where) from None


def checked_text(path: Path) -> str:
    """The text of a file that Python can parse."""
    text = _read_text(path)
    _check_syntax(path, text)
    return text


def _read_text(path: Path) -> str:
    """Decode as Python would, honouring a BOM or a coding line, and with plain newlines."""
    data = _read_bytes(path)
    if b"\0" in data:
        utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        problem = "is UTF-16, which Python can't read: save it as UTF-8" if utf16 else "is binary, not Python source"
        raise FindingError(Code.UNREADABLE, f"the file {problem}", where=Location.of(path, 1))
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = data.decode(encoding)
    except (SyntaxError, LookupError) as error:
        raise FindingError(Code.UNREADABLE, f"the file can't be decoded: {error}", where=Location.of(path, 1)) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FindingError(
            Code.UNREADABLE,
            f"the file isn't valid {error.encoding}",
            where=Location.of(path, line),
            next="Save it as UTF-8, or name its encoding in a coding line.",
        ) from None
    if not text.strip():
        raise FindingError(Code.NO_OPERATOR, "the file is empty", where=Location.of(path, 1))
    return text


def _read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():  # also keeps us from blocking on a pipe or a device
            problem = "not a regular file" if path.exists() else "no such file"
            raise FindingError(Code.UNREADABLE, problem, where=Location.of(path))
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FindingError(Code.UNREADABLE, f"can't read the file: {error.strerror}", where=Location.of(path)) from None
    if len(data) > MAX_BYTES:
        raise FindingError(
            Code.TOO_LARGE, f"the file is over the limit of {MAX_BYTES >> 20} MiB", where=Location.of(path)
        )
    return data


def _too_deep_at(tree: ast.AST) -> int | None:
    stack = [(tree, 0, 1)]
    while stack:
        node, depth, line = stack.pop()
        depth += _levels(node)
        line = getattr(node, "lineno", line)
        if depth > MAX_DEPTH:
            return line
        stack += [(child, depth, line) for child in ast.iter_child_nodes(node)]
    return None


def _levels(node: ast.AST) -> int:
    """Some things that are flat lists to Python are nested in libcst."""
    match node:
        case ast.BoolOp(values=parts):
            return len(parts)
        case ast.alias(name=str(name)) | ast.ImportFrom(module=str(name)):
            return name.count(".") + 1
    return len(getattr(node, "generators", ())) + 1


def _check_syntax(path: Path, text: str) -> None:
    """Python's own parser goes first: its messages are better, and libcst's can overflow the stack."""
    too_deep = f"the code is nested deeper than the limit of {MAX_DEPTH} levels"
    try:
        with warnings.catch_warnings(action="ignore"):
            if line := _too_deep_at(ast.parse(text)):
                raise FindingError(Code.TOO_LARGE, too_deep, where=Location.of(path, line))
            compile(text, "operator", "exec", dont_inherit=True)  # finds a stray `return`, a repeated argument
    except SyntaxError as error:
        code = Code.TOO_LARGE if error.msg.startswith("too many") else Code.SYNTAX_ERROR
        raise FindingError(code, error.msg, where=Location.of(path, error.lineno or 1)) from None
    except (RecursionError, MemoryError):
        raise FindingError(Code.TOO_LARGE, too_deep, where=Location.of(path)) from None
