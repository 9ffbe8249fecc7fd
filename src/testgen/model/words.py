"""Reading identifiers and writing lists."""

import re
from collections.abc import Iterable

# Each of these in a name says "this is the thing to compare with".
REFERENCE_WORDS = {"ref", "reference", "golden", "naive", "baseline", "torch", "pytorch", "native", "eager", "vanilla"}


def words(identifier: str) -> list[str]:
    """`_fusedRMSNorm_fwd2` is fused, rms, norm, fwd2."""
    return [word.lower() for word in re.findall(r"[A-Z]+\d*(?![a-z])|[A-Z]?[^\W_A-Z]+", identifier)]


def listing(items: Iterable[object], last: str = "and") -> str:
    *head, tail = [str(item) for item in items] or [""]
    return f"{', '.join(head)} {last} {tail}" if head else tail


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"{count} {noun}"
    return f"{count} {noun}es" if noun.endswith("ch") else f"{count} {noun}s"


def misspelling_of(name: str, known: Iterable[str]) -> str | None:
    """The one name that is a slip of the fingers away. Not any letter: `geglu` is no slip for `gelu`."""

    def shortened(word: str) -> set[str]:
        return {word[:i] + word[i + 1 :] for i in range(1, len(word)) if word[i].isalpha()}

    swapped = {name[:i] + name[i + 1] + name[i] + name[i + 2 :] for i in range(len(name) - 1)}
    undoubled = {name[:i] + name[i + 1 :] for i in range(1, len(name)) if name[i] == name[i - 1]}
    near = {each for each in known if each in swapped | undoubled or name in shortened(each)} - {name}
    return near.pop() if len(near) == 1 and len(name) > 3 else None
