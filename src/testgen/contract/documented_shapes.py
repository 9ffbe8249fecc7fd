"""Shapes that annotations (as jaxtyping writes them) and docstrings state."""

import re

from testgen.contract.tracing import symbols
from testgen.contract.tracing.symbols import Size
from testgen.source.modules import Definition
from testgen.source.signature import Parameter, Signature

_SIZE = r"(?:\.\.\.|\*\w*|\d+|[A-Za-z_]\w*(?:\s*[*x]\s*[A-Za-z_]\w*)*)"
_SHAPE = re.compile(rf"[(\[]\s*({_SIZE}(?:\s*,\s*{_SIZE})*)\s*(,?)\s*[)\]]")
# `x (Tensor, optional)` is a type, not a shape.
_NOT_SIZES = re.compile(r"\b(Tensor|optional|Optional|float\d*|int\d*|bool|str|default|None|True|False|\w+16|fp\d+)\b")


def shapes(signature: Signature, entry: Definition) -> dict[str, tuple[Size, ...]]:
    """By parameter. The same word is the same size throughout."""
    docstring = f"{signature.function.docstring}\n{entry.docstring}"
    found = {}
    for parameter in signature.parameters:
        words = _annotated(parameter) or _described(parameter.name, docstring, signature.names)
        if words and "0" not in words:
            found[parameter.name] = tuple(map(_size, words))
    return found


def _annotated(parameter: Parameter) -> list[str]:
    match = re.search(r"""\w\[[\w.]*(?:Tensor|Array), *["']([\w *.#]+)["']\]""", parameter.annotation)
    return match[1].replace("#", "").split() if match else []


def _described(name: str, docstring: str, others: list[str]) -> list[str]:
    """The first shape in the parameter's own entry, which runs from `name:` to the next entry."""
    names = "|".join(map(re.escape, others))
    entry = re.search(
        rf"^[ \t*-]*(?::param )?(?:(?:{names}), *)*`?{re.escape(name)}`?(?:, *(?:{names}))*(?= *[:(\[])"
        rf"(.*?)(?=^[ \t*-]*(?::\w+ )?`?\w+`? *[:(]|\n\s*\n|\Z)",
        docstring,
        re.MULTILINE | re.DOTALL,
    )
    text = entry[1] if entry else ""
    for match in _SHAPE.finditer(text):
        words = [word.strip() for word in match[1].split(",")]
        before = text[: match.start()]
        is_shape = len(words) > 1 or match[2] or re.search(r"(^:|shape:?|size) *`?$", before)
        is_range = all(word.isdigit() for word in words) and not re.search(r"shape|size", before)
        if is_shape and not is_range and not _NOT_SIZES.search(match[1]) and not re.search(r"\b(in|range) *$", before):
            alternatives = re.match(r"`? *(or|if)\b", text[match.end() :])
            return [] if alternatives else words
    return []


def _size(word: str) -> Size:
    if word.isdigit():
        return int(word)
    return symbols.atom("dim", "doc.leading" if word[0] in ".*" else "doc." + re.sub(r"\W+", "_", word))
