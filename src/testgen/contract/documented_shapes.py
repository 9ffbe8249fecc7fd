"""Shapes that annotations (as jaxtyping writes them) and docstrings state."""

import re

from testgen.contract import docstrings
from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Atom, Size
from testgen.source.modules import Definition
from testgen.source.signature import Parameter, Signature

_SCALED = r"(?:[A-Za-z_]\w*\s*(?://?|\*)\s*[1-9]\d?|[1-9]\d?\s*\*\s*[A-Za-z_]\w*)"
_SIZE = rf"(?:{_SCALED}|\.\.\.|\*\w*|\d+|[A-Za-z_]\w*(?:\s*[*x]\s*[A-Za-z_]\w*)*(?:\s*\+\s*\d+)?)"
_SHAPE = re.compile(rf"[(\[]\s*({_SIZE}(?:\s*,\s*{_SIZE})*)\s*(,?)\s*[)\]]")
# `x (Tensor, optional)` is a type, not a shape.
_NOT_SIZES = re.compile(r"\b(Tensor|optional|Optional|float\d*|int\d*|bool|str|default|None|True|False|\w+16|fp\d+)\b")

_Shapes = dict[str, tuple[Size, ...]]


def shapes(signature: Signature, entry: Definition) -> _Shapes:
    """By parameter. The same word is the same size throughout."""
    entries = docstrings.entries(signature, entry)
    found = {}
    for parameter in signature.parameters:
        words = _annotated(parameter) or _described(entries.get(parameter.name, ""))
        if words and "0" not in words:
            found[parameter.name] = words
    # `dim // 2` says something only where another shape has `dim`.
    plain = {word for words in found.values() for word in words}
    return {name: tuple(map(_size, words)) for name, words in found.items() if plain.issuperset(_scaled_names(words))}


def _scaled_names(words: list[str]) -> list[str]:
    return [re.sub(r"^\d+\W+|\W+\d+$", "", word) for word in words if re.fullmatch(_SCALED, word)]


def joined(documented: _Shapes, stated: _Shapes) -> _Shapes:
    """With a spec's size for each word that stands in its place in some shape, or else has its name."""
    sizes: dict[Atom, Size] = {}
    for name in (name for name in stated if name in documented and len(documented[name]) == len(stated[name])):
        for word, size in zip(documented[name], stated[name], strict=True):
            if item := symbols.lone(word, "dim"):
                sizes.setdefault(item, size)
    named = [item for shape in stated.values() for size in shape for item in symbols.unknowns(size)]
    taken = {item for size in sizes.values() for item in symbols.unknowns(size)}
    for item in (item for item in named if item not in taken):
        sizes.setdefault(symbols.unknowns(_size(item.text))[0], symbols.atom("dim", item.text))
    return {name: tuple(symbols.substitute(size, sizes) for size in shape) for name, shape in documented.items()}


def _annotated(parameter: Parameter) -> list[str]:
    match = re.search(r"""\w\[[\w.]*(?:Tensor|Array), *["']([\w *.#]+)["']\]""", parameter.annotation)
    return match[1].replace("#", "").split() if match else []


def _described(text: str) -> list[str]:
    """The first shape in a parameter's entry."""
    for match in _SHAPE.finditer(text):
        words = _words(match)
        before = text[: match.start()]
        is_shape = len(words) > 1 or match[2] or re.search(r"(^:|shape:?|size) *`*$", before)
        is_range = all(word.isdigit() for word in words) and not re.search(r"shape|size", before)
        if is_shape and not is_range and not _NOT_SIZES.search(match[1]) and not re.search(r"\b(in|range) *$", before):
            joint = re.match(r"`* *(or|if)\b *`*", text[match.end() :])
            return _more_general(words, _SHAPE.match(text, match.end() + joint.end())) if joint else words
    return []


def _words(shape: re.Match[str]) -> list[str]:
    return [word.strip() for word in shape[1].split(",")]


def _more_general(words: list[str], alternative: re.Match[str] | None) -> list[str]:
    """Of `(1, T) or (B, T)`, the second. Where they differ in more than that, the code has to decide."""
    others = _words(alternative) if alternative else []
    if len(others) != len(words) or any(a != b and "1" not in (a, b) for a, b in zip(words, others, strict=True)):
        return []
    return [b if a == "1" else a for a, b in zip(words, others, strict=True)]


def _size(word: str) -> Size:
    if word.isdigit():
        return int(word)
    if re.fullmatch(_SCALED, word):
        left, sign, right = (part.strip() for part in re.split(r"(//?|\*)", word))
        return symbols.apply("*" if sign == "*" else "//", _size(left), _size(right))
    if shifted := re.fullmatch(r"(\w+) *\+ *(\d+)", word):
        return symbols.apply("+", _size(shifted[1]), int(shifted[2]))
    return symbols.atom("dim", "doc.leading" if word[0] in ".*" else "doc." + re.sub(r"\W+", "_", word))
