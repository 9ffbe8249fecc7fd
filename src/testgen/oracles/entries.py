"""The catalogue's entries, read as source: its files import torch, and the generator never does."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from testgen.model.case import Scalar
from testgen.model.contract import Values
from testgen.source.modules import Definition, Module
from testgen.source.reference import TensorSample

_BREAKS = re.compile(r"([\W_])")
FOLDER = Path(__file__).with_name("catalogue")
_Function = TypeVar("_Function")


def entry(
    *names: str,
    like: str = "",
    needs: str = "",
    says: str = "",
    dtypes: str = "",
    cancelling: str = "",
    hint: bool = False,
    swap: bool = False,
    ranks: dict[str, int] | None = None,
    values: dict[str, str | tuple[float, float]] | None = None,
    **variants: tuple[Scalar, ...],
) -> Callable[[_Function], _Function]:
    """Marks a function of the catalogue as a reference. Every argument must be a literal.

    names: what else it is called, separated by spaces; `{a,b}` stands for either.
    like: further entries that differ only in the last word of the function's name, as `name` or `name:alias:alias`.
    needs: parameters that the operator must take or settle, or else the match is only a hint.
    says: words of which the host code or its docstrings must have one, or else the match is only a hint.
    hint: the name has too many meanings for a disagreement to prove anything.
    swap: people pass the first two operands in either order.
    ranks: of its tensors, for inference to start from.
    values: what a tensor has to hold: a range, or one of the kinds that a spec can name. For indices, lengths and
        offsets, the axes whose product limits them follow, as in `index table.0`.
    cancelling: tensors whose gradients are lost to rounding, and not compared, where the kernels multiply matrices.
    dtypes: the only ones in which it can judge.
    variants: the usual values of a parameter, likeliest first, for operators that don't take it. `outputs` is settled
        by how many results the operator has.
    """
    return lambda function: function


@dataclass(frozen=True)
class Formal:
    """A parameter of a reference."""

    name: str
    kinds: frozenset[str]  # Tensor, float, int, bool, str, None
    required: bool
    choices: tuple[str, ...] = ()  # the strings that it understands


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    aliases: tuple[str, ...]
    variants: dict[str, tuple[Scalar, ...]]
    needs: tuple[str, ...]
    says: tuple[str, ...]
    dtypes: tuple[str, ...]
    hint: bool
    swap: bool
    tensors: dict[str, TensorSample]
    file: "_CatalogueFile"
    node: ast.FunctionDef
    renamed: tuple[str, str]  # the word that `like` replaces, and with what

    @cached_property
    def formals(self) -> tuple[Formal, ...]:
        declared = self.node.args
        required = len(declared.args) - len(declared.defaults)
        return tuple(_formal(argument, index < required) for index, argument in enumerate(declared.args))

    @property
    def outputs(self) -> int:
        """The most that it can give."""
        if "outputs" in self.variants:
            return max(count for count in self.variants["outputs"] if isinstance(count, int))
        returned = self.node.returns
        return len(getattr(returned.slice, "elts", ())) if isinstance(returned, ast.Subscript) else 1

    @cached_property
    def source(self) -> str:
        """The function, its helpers and the imports, each on its own line of the file. The rest is left blank."""
        lines = [""] * len(self.file.lines)
        for node in (*self.file.imports, *self.file.needed_by(self.node)):
            lines[node.lineno - 1 : node.end_lineno] = self.file.lines[node.lineno - 1 : node.end_lineno]
        old, new = self.renamed
        own = slice(self.node.lineno - 1, self.node.end_lineno)
        lines[own] = [_with_word(line, old, new) for line in lines[own]]
        return "\n".join(lines).rstrip() + "\n"

    @cached_property
    def definition(self) -> Definition:
        module = Module.of_text(self.file.path, self.source)
        return next(definition for definition in module.definitions if definition.name == self.name)


class _CatalogueFile:
    def __init__(self, path: Path) -> None:
        text = path.read_text(encoding="utf-8")
        body = ast.parse(text).body
        self.path = path
        self.lines = text.splitlines()
        self.functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
        self.imports = [node for node in body if isinstance(node, ast.Import)]

    def needed_by(self, function: ast.FunctionDef) -> list[ast.FunctionDef]:
        found = [function]
        for user in found:
            calls = (node.func for statement in user.body for node in ast.walk(statement) if isinstance(node, ast.Call))
            called = {callee.id for callee in calls if isinstance(callee, ast.Name)}
            found += [node for name, node in self.functions.items() if name in called and node not in found]
        return found

    def entries(self) -> Iterator[Entry]:
        for node in self.functions.values():
            for mark in (decorator for decorator in node.decorator_list if isinstance(decorator, ast.Call)):
                yield from self._family(node, mark)

    def _family(self, node: ast.FunctionDef, mark: ast.Call) -> Iterator[Entry]:
        options = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in mark.keywords}
        patterns = [pattern for names in mark.args for pattern in ast.literal_eval(names).split()]
        like, needs, says, dtypes = (tuple(options.pop(k, "").split()) for k in ("like", "needs", "says", "dtypes"))
        hint = options.pop("hint", False)
        swap = options.pop("swap", False)
        ranks, values = options.pop("ranks", {}), options.pop("values", {})
        tensors = {name: _sample(ranks.get(name), values.get(name)) for name in ranks | values}
        tensors |= {name: replace(tensors[name], cancels=True) for name in options.pop("cancelling", "").split()}
        word = node.name.rpartition("_")[2]
        for new, *others in (member.split(":") for member in (word, *like)):
            name = node.name.removesuffix(word) + new
            # A family shares the aliases that contain its word; the others belong to its first member alone.
            family = [pattern for pattern in patterns if new == word or word in _BREAKS.split(pattern)]
            shared = [_with_word(pattern, word, each) for pattern in family for each in (new, *others)]
            own = [name.removesuffix(new) + other for other in (new, *others)]
            aliases = tuple(dict.fromkeys(alias for pattern in (*own, *shared) for alias in _expanded(pattern)))
            yield Entry(name, aliases, options, needs, says, dtypes, hint, swap, tensors, self, node, (word, new))


def _sample(rank: int | None, values: str | tuple[float, float] | None) -> TensorSample:
    if not isinstance(values, str):
        return TensorSample(rank, range=values)
    kind, *axes = values.split()
    limit = tuple((name, int(axis)) for name, _, axis in (each.partition(".") for each in axes))
    return TensorSample(rank, "int32" if limit else None, values=Values(kind), limit=limit)


def _with_word(text: str, old: str, new: str) -> str:
    """With one pattern for all words: compiling one for each is slow."""
    return "".join(new if part == old else part for part in _BREAKS.split(text))


def _expanded(pattern: str) -> list[str]:
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if braces is None:
        return [pattern]
    before = pattern[: braces.start()]
    after = _expanded(pattern[braces.end() :])
    return [before + choice + rest for choice in braces[1].split(",") for rest in after]


def _formal(argument: ast.arg, required: bool) -> Formal:
    parts = list(ast.walk(argument.annotation)) if argument.annotation else []
    constants = [part.value for part in parts if isinstance(part, ast.Constant)]
    choices = tuple(value for value in constants if isinstance(value, str))
    kinds = {"str" if part.id == "Literal" else part.id for part in parts if isinstance(part, ast.Name)}
    if None in constants:
        kinds.add("None")
    return Formal(argument.arg, frozenset(kinds), required, choices)


@cache
def all_entries() -> tuple[Entry, ...]:
    return tuple(found for path in sorted(FOLDER.glob("*.py")) for found in _CatalogueFile(path).entries())


@cache
def entries_by_name() -> dict[str, list[Entry]]:
    """By each alias without its underscores, so that `layernorm` finds `layer_norm`."""
    index: dict[str, list[Entry]] = {}
    for found in all_entries():
        for key in dict.fromkeys(alias.replace("_", "") for alias in found.aliases):
            index.setdefault(key, []).append(found)
    return index
