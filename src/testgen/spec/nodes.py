"""YAML as nodes that know their line. PyYAML's own loader reads `1e-5` as text and lets a repeated key win."""

import ast
import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import yaml

from testgen.model import expressions
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location

MAX_BYTES = 256 * 1024
_MAX_DEPTH = 32
_WORDS = {"true": True, "false": False, "null": None, "none": None, "~": None, "": None}
_INFINITIES = {"inf": "inf", ".inf": "inf", "-inf": "-inf", "-.inf": "-inf", "nan": "nan", ".nan": "nan"}
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Node:
    node: yaml.Node
    file: str

    @property
    def location(self) -> Location:
        return Location.of(self.file, self.node.start_mark.line + 1)

    def error(self, problem: str) -> FindingError:
        return FindingError(Code.BAD_SPEC, problem, where=self.location)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    def mapping(self, what: str, keys: Collection[str] | None = None) -> dict[str, "Node"]:
        if not self.is_mapping:
            raise self.error(f"{what} must be a mapping, as in `key: value`")
        found: dict[str, Node] = {}
        for key_node, value in self.node.value:
            key = Node(key_node, self.file)
            name = key.text("a key")
            if name in found:
                raise key.error(f"the key {name!r} is given twice")
            if keys is not None and name not in keys:
                raise key.error(f"unknown key {name!r} in {what}{suggestion(name, keys)}")
            found[name] = Node(value, self.file)
        return found

    def keys(self) -> list["Node"]:
        return [Node(key, self.file) for key, _ in self.node.value]

    def items(self) -> list["Node"]:
        """A list's items. One value stands for a list of one."""
        return [Node(item, self.file) for item in self.node.value] if self.is_list else [self]

    def text(self, what: str) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{what} must be a single value")
        return str(self.node.value).strip()

    def value(self) -> object:
        """A number, a truth value, None or text; or nested lists of them."""
        if self.is_list:
            return [item.value() for item in self.items()]
        text = self.text("a value")
        if getattr(self.node, "style", None):  # quoted
            return text
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if text.lower() in _INFINITIES:
            return float(_INFINITIES[text.lower()])
        if not _NUMBER.fullmatch(text) or len(text) > 64:
            return text
        digits = text.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdigit() else float(digits)

    def expression(self, what: str) -> str:
        """In one spelling, whatever the spacing was."""
        text = self.text(what)
        try:
            if len(text) > 500:
                raise SyntaxError("it is too long")
            expressions.check(text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise self.error(f"{what} `{text[:80]}` can't be read: {getattr(error, 'msg', error)}") from None
        return ast.unparse(ast.parse(text, mode="eval"))


def suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f": did you mean {close[0]!r}?" if close else f": choose from {', '.join(known)}"


def load(path: Path) -> Node:
    def refusal(problem: str, line: int | None = None) -> FindingError:
        return FindingError(Code.BAD_SPEC, problem, where=Location.of(path, line))

    try:
        if not path.is_file():
            raise refusal("no such file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise refusal(f"the spec is over the limit of {MAX_BYTES >> 10} KiB")
        _check_events(data, str(path))
        root = yaml.compose(data, yaml.SafeLoader)
    except OSError as error:
        raise refusal(f"can't read the spec: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise refusal(f"the spec isn't valid YAML: {error.problem}", mark.line + 1 if mark else None) from None
    except yaml.YAMLError:
        raise refusal("the spec isn't UTF-8 or UTF-16 text", 1) from None
    if root is None:
        raise refusal("the spec is empty", 1)
    return Node(root, str(path))


def _check_events(data: bytes, file: str) -> None:
    """Aliases can make a small file endless, and deep nesting overflows the composer."""
    depth = 0
    for event in yaml.parse(data, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:
            problem = "it is nested too deeply" if depth > _MAX_DEPTH else "YAML aliases (*name) aren't supported"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise FindingError(Code.BAD_SPEC, problem, where=Location.of(file, line))
