"""Reads Triton IR in MLIR's generic form, whose one grammar covers every operation of every version."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from testgen.model.location import Location

_OPERATION = re.compile(r'(?:(?P<results>%[^=]+) = )?"(?P<name>[\w.]+)"\((?P<operands>[^)]*)\)(?:\[(?P<next>[^]]*)\])?')
_STRING = r'"(?:[^"\\]|\\.)*"'
_PLACE = re.compile(rf"({_STRING}):(\d+):\d+|{_STRING}|(#loc\d*)")
_PUNCTUATION = re.compile(rf"{_STRING}|[<(>),]")


@dataclass(frozen=True)
class Type:
    element: str  # "f32", "i1", or "ptr" and "descriptor"
    shape: tuple[int, ...] = ()
    pointee: "Type | None" = None  # with a shape of its own for a block pointer or a descriptor


@dataclass(eq=False)
class Value:
    type: Type
    used: bool = False


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[Value] = field(default_factory=list)
    operations: list["Operation"] = field(default_factory=list)


@dataclass(eq=False)
class Operation:
    name: str
    attributes: str
    successors: list[str]
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)
    location: Location | None = None  # "op.py:31": the innermost line outside Triton's own library

    @property
    def type(self) -> Type:
        return self.results[0].type

    def integer(self, name: str, default: int | None = None) -> int:
        found = re.search(rf"\b{name} = (-?\d+)", self.attributes)
        if found is None and default is not None:
            return default
        return int(self._present(name, found))

    def integers(self, name: str) -> tuple[int, ...]:
        found = re.search(rf"\b{name} = array<i\d+: ([^>]*)>", self.attributes)
        return tuple(map(int, found[1].split(","))) if found else ()

    def flag(self, name: str, default: bool = False) -> bool:
        found = re.search(rf"\b{name} = (true|false)", self.attributes)
        return found[1] == "true" if found else default

    def text(self, name: str) -> str:
        found = re.search(rf"\b{name} = @?({_STRING}|[\w.$-]+)", self.attributes)
        return _unquote(self._present(name, found))

    def walk(self) -> Iterator["Operation"]:
        yield self
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield from operation.walk()

    def _present(self, name: str, found: re.Match[str] | None) -> str:
        if found is None:
            raise ValueError(f"{self.name} has no attribute {name}: {self.attributes}")
        return found[1]


def parse(text: str, library: str) -> Operation:
    """The module in `text`. Lines in files under the folder `library` count as their callers' lines."""
    return _Parser(text, library).module()


@cache
def parse_type(text: str) -> Type:
    if text.startswith("tensor<"):
        return parse_type(_split(text[7:-1])[0])
    if found := re.match(r"((?:\d+x)+)(.*)", text):
        element = parse_type(found[2])
        return Type(element.element, tuple(map(int, found[1].split("x")[:-1])), element.pointee)
    if found := re.match(r"!tt\.(ptr|tensordesc)<(.*)>", text):
        return Type("ptr" if found[1] == "ptr" else "descriptor", (), parse_type(_split(found[2])[0]))
    return Type(text)


def _split(text: str) -> list[str]:
    """Split at the commas outside brackets and strings."""
    parts = []
    depth = start = 0
    for mark in _PUNCTUATION.finditer(text):
        if mark[0] in ("<", "("):
            depth += 1
        elif mark[0] in (">", ")"):
            depth -= 1
        elif mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def _unquote(text: str) -> str:
    if not text.startswith('"'):
        return text
    data = re.sub(rb"\\([0-9A-F]{2}|.)", lambda m: bytes.fromhex(m[1].decode()) if m[1][1:] else m[1], text.encode())
    return data[1:-1].decode(errors="replace")


class _Parser:
    def __init__(self, text: str, library: str) -> None:
        lines = [line.strip() for line in text.split("\n")]
        self._aliases = dict(line.split(" = ", 1) for line in lines if line.startswith("#"))
        self._lines = iter(line for line in lines if line and not line.startswith(("#", "//")))
        self._library = library + os.sep
        self._locations: dict[str, Location | None] = {}
        # A name may be used above its definition, so operands are looked up once everything has been read.
        self._uses: list[tuple[Operation, list[str], list[dict[str, Value]]]] = []

    def module(self) -> Operation:
        module = self._operation(next(self._lines), [{}])
        for operation, names, scopes in self._uses:
            operation.operands = [next(scope[name] for scope in scopes if name in scope) for name in names]
            for value in operation.operands:
                value.used = True
        return module

    def _operation(self, line: str, scopes: list[dict[str, Value]]) -> Operation:
        head = _OPERATION.match(line)
        if head is None:
            raise ValueError(f"not in MLIR's generic form: {line}")
        operation = Operation(head["name"], line[head.end() :], _split(head["next"] or ""))
        self._uses.append((operation, _split(head["operands"]), scopes))
        while line.endswith("{"):
            region, line = self._region([{}, *scopes])
            operation.regions.append(region)
        types, _, location = line[line.rindex(") -> ") + 5 :].partition(" loc(")
        names = []
        for group in _split(head["results"] or ""):
            name, _, count = group.partition(":")
            names += [f"{name}#{i}" for i in range(int(count))] if count else [name]
        operation.results = [Value(parse_type(text)) for text in _split(types[1:-1] if types[0] == "(" else types)]
        scopes[0].update(zip(names, operation.results, strict=True))
        operation.location = self._location(location)
        return operation

    def _region(self, scopes: list[dict[str, Value]]) -> tuple[list[Block], str]:
        blocks: list[Block] = []
        while not (line := next(self._lines)).startswith("}"):
            if header := re.match(r"(\^\w+)(?:\((.*)\))?:", line):
                blocks.append(Block(header[1]))
                for argument in _split(header[2] or ""):
                    name, _, text = argument.partition(" loc(")[0].partition(": ")
                    scopes[0][name] = Value(parse_type(text))
                    blocks[-1].arguments.append(scopes[0][name])
                continue
            blocks = blocks or [Block()]
            blocks[-1].operations.append(self._operation(line, scopes))
        return blocks, line

    def _location(self, text: str) -> Location | None:
        if text not in self._locations:
            self._locations[text] = self._first_place(text)
        return self._locations[text]

    def _first_place(self, text: str) -> Location | None:
        for found in _PLACE.finditer(text):
            if location := self._place(found):
                return location
        return None

    def _place(self, found: re.Match[str]) -> Location | None:
        if found[3]:
            return self._location(self._aliases[found[3]])
        if not found[1] or (path := _unquote(found[1])).startswith(self._library):
            return None
        return Location.of(path, int(found[2]))
