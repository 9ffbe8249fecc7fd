"""Definitions in the project that may be an operator's reference: in its docstring, beside it, and in its tests."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path

from testgen.model.words import REFERENCE_WORDS, words
from testgen.oracles.keywords import NEGATED
from testgen.oracles.names import is_affix, is_backward
from testgen.oracles.self_description import SelfDescription
from testgen.oracles.user_references import FILLER_WORDS
from testgen.source.outlines import Locator, Origin
from testgen.source.own_tests import own_tests
from testgen.source.surroundings import Surroundings

# They say in which order a sequence is worked through, and nothing about the result.
_METHODS = {"chunk", "chunked", "chunkwise", "recurrent", "recurrence", "sequential", "loop", "expected"}
_VOUCHES = re.compile(
    r"(?i)\b(reference|naive|same (results? )?as|equivalent (to|of)|match(es|ing)?|equals?|identical to"
    r"|agrees? with|as in|(implementation|version) of|(checked|tested|compared) (against|with))\b"
)
_NAME = re.compile(r"(?:([\w./-]+\.py)::?)?([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)")
_PLAINLY_LABELLED = {"ref", "reference", "naive", "golden"}  # unlike `torch` or `native`, which helpers have too
_HARNESS = {"test", "tests", "bench", "benchmark", "check", "assert", "verify", "compare", "make", "fixture", "to"}


class Closeness(IntEnum):
    CITED = auto()  # the docstring says that it is the reference
    SAME = auto()  # its name is the operator's
    NEAR = auto()


@dataclass(frozen=True)
class Lead:
    origin: Origin
    closeness: Closeness
    through: Path | None = None  # the test that uses it


def leads(around: Surroundings, name: str, description: SelfDescription) -> list[Lead]:
    """The closest first. `name` is the entrypoint's, at the top level of its file."""
    locator = Locator(around.import_roots)
    names = _Subjects(around, name, description, locator)
    found: list[Lead] = []
    for file in around.reference_files:
        offered = [each for each in locator.outline(file).defined if _is_offered((file, each), locator)]
        offered = [each for each in offered if each[0] != "_" or REFERENCE_WORDS.intersection(words(each))]
        found += [Lead((file, each), near) for each in offered if (near := names.beside(each, alone=not offered[1:]))]
    used: list[Origin] = []
    for test in own_tests(around, name):
        origins = [each for each in test.uses if each[0] != around.operator and _is_offered(each, locator)]
        used += origins
        found += [
            Lead(each, near, test.path) for each in origins if (near := names.in_test(each, test.path, test.depth))
        ]
    found += _cited(around, description, locator, used)
    closest: dict[Origin, Lead] = {}
    for lead in sorted(found, key=lambda lead: lead.closeness):
        closest.setdefault(lead.origin, lead)
    return list(closest.values())


def _is_offered(origin: Origin, locator: Locator) -> bool:
    node = locator.outline(origin[0]).defined.get(origin[1])
    return isinstance(node, ast.FunctionDef | ast.ClassDef) and not _HARNESS.intersection(words(node.name)[:1])


def _cited(around: Surroundings, description: SelfDescription, locator: Locator, used: list[Origin]) -> Iterator[Lead]:
    for clause in re.split(r"\.\s|;|\n\s*\n", description.docstring):
        vouches = bool(_VOUCHES.search(clause))
        for file, text in () if NEGATED.search(clause.lower()) else _NAME.findall(clause):
            parts = tuple(text.split("."))
            is_labelled = bool(_PLAINLY_LABELLED.intersection(words(f"{file} {text}")))
            # A plain word of the sentence may happen to be a function's name too.
            if not (vouches or is_labelled) or not (file or re.search(r"[._]|.[A-Z]", text) or f"`{text}" in clause):
                continue
            places = (
                [folder / file for folder in around.folders] if file else [around.operator, *around.reference_files]
            )
            origins = [locator.origin(place, parts) for place in places]
            if not file:
                origins += [locator.imported(around.operator, parts), *(each for each in used if each[1] == text)]
            origin = next(filter(None, origins), None)
            if origin and _is_offered(origin, locator) and (origin[0] != around.operator or vouches):
                # "`f`, followed by a ReLU" names only a part.
                is_all = not re.search(r"\b(follow|then|but|except|plus|after|before)|\) *[-+*/@]", clause)
                is_meant = is_all and (vouches or bool(re.match(r"(?i)\s*see\b", clause)))
                yield Lead(origin, Closeness.CITED if is_meant else Closeness.NEAR)


class _Subjects:
    """Compares what names are about, without the words that say how it is computed or whose it is."""

    def __init__(self, around: Surroundings, name: str, description: SelfDescription, locator: Locator) -> None:
        self._brand = set(words(around.packages[-1].name)) if around.packages else set()
        if not self._subject(name):  # a package that is named after its one operator
            self._brand = set()
        self._own = {self._subject(each) for each in (name, description.name)} - {()}
        self._places = {self._subject(each) for each in (around.operator.stem, around.operator.parent.name)} - {()}
        self._is_backward = is_backward(name)
        defined = locator.outline(around.operator).defined.items()
        others = {self._subject(each) for each, node in defined if each[0] != "_" and not isinstance(node, ast.Assign)}
        self._rivals = others - self._own - {self._subject(each) for each in description.helpers} - {()}

    def _subject(self, name: str) -> tuple[str, ...]:
        dropped = FILLER_WORDS | _METHODS | self._brand
        return tuple(word for word in words(name) if word not in dropped and (not is_affix(word) or word[0].isdigit()))

    def _closeness(self, name: str) -> Closeness | None:
        subject = self._subject(name)
        if is_backward(name) != self._is_backward or not subject:
            return None
        if "".join(subject) in map("".join, self._own):
            return Closeness.SAME
        is_near = any({*subject} <= {*own} or {*own} <= {*subject} for own in self._own | self._places)
        return Closeness.NEAR if is_near and subject not in self._rivals else None

    def beside(self, name: str, *, alone: bool) -> Closeness | None:
        """Several operators may share a folder, so a bare `reference` is no more than near."""
        return self._closeness(name) or (
            Closeness.NEAR if not self._subject(name) or (alone and not self._own) else None
        )

    def in_test(self, origin: Origin, test: Path, depth: int) -> Closeness | None:
        path, name = origin
        is_labelled = bool({*REFERENCE_WORDS, "expected"}.intersection(words(f"{name} {path.stem}")))
        if not self._subject(name):
            is_ours = self._subject(test.stem.replace("test", "")) in self._own | self._places
            is_sure = not depth and path == test and is_ours and not self._rivals
            return (Closeness.SAME if is_sure else Closeness.NEAR) if is_labelled else None
        closeness = self._closeness(name)
        if is_labelled or path == test:
            return closeness or (Closeness.NEAR if _PLAINLY_LABELLED & {*words(name)} and not depth else None)
        return None
