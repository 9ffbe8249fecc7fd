"""The `# key: value` lines that open a test file."""

import hashlib
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from testgen.model import expressions
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.operator import ApiKind, ComputeKind
from testgen.model.precedent import Habits
from testgen.model.production import SizeRules
from testgen.model.promises import Accuracy, Promises
from testgen.model.serial import from_json, misfit, to_json

FORMAT = 1
MODES = ("standalone", "differential")
SUCCESSOR = "ModelNew"  # the name of a faster version of a problem's `Model`
LEAST_CASES = {"standalone": 3, "differential": 5}
TRIED_KINDS = ("catalogue", "project")  # of references that testgen found, and chose among by running them
_FILES_KEY = "oracle-files"
_CONTIGUOUS_KEY = "assumes-contiguous"
_ACCURACY_KEY = "promised-accuracy"
_HABITS_KEY = "recorded-calls"
_SIZES_KEY = "sizes"
_OPTIONS_KEY = "testgen-options"
_SOURCES_KEY = "testgen-sources"
_ENTRYPOINTS_KEY = "testgen-entrypoints"
_FORMAT_KEY = "testgen-format"
_DIGEST_KEY = "testgen-digest"
_WIDTH = 88
_T = TypeVar("_T")
_QUOTED = re.compile(r'"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"')


@dataclass(frozen=True)
class Header:
    mode: str
    compute_kind: ComputeKind = ComputeKind.COMPUTE
    api_name: str | None = None
    api_kind: ApiKind | None = None
    kernels: tuple[str, ...] = ()
    oracle: str | None = None  # its first word is the kind
    mutates: tuple[str, ...] | None = None  # None where the file doesn't say
    mutates_if: str | None = None  # the flag without which it writes none of them
    uncompared: tuple[str, ...] = ()  # inputs that ask for a gradient which the test doesn't compare
    operator: str | None = None
    format: int | None = None  # None in a hand-written file
    options: str | None = None  # those that the test was made with, as JSON
    entrypoints: tuple[str, ...] = ()  # the operator's public ones, if `--all-apis` wrote the test
    sources: str | None = None  # a digest of what it was made from
    style: str | None = None  # None for the contract's own formats
    promises: Promises = field(default_factory=Promises)
    habits: Habits | None = None  # of the recorded calls that it was made from
    sizes: SizeRules = field(default_factory=SizeRules)
    oracle_files: str | None = None  # those that a found reference came from, with their digests, as JSON

    @property
    def oracle_kind(self) -> str | None:
        return self.oracle.split()[0].rstrip(",:").lower() if self.oracle else None

    @property
    def has_reference(self) -> bool:
        return self.oracle_kind not in (None, "none", "answers")

    @property
    def needs_baseline(self) -> bool:
        """Whether nothing else can check all of its values."""
        return self.mode == "differential" and not self.has_reference

    def text(self) -> str:
        lines = {
            "test-mode": self.mode,
            "compute-kind": self.compute_kind,
            "api-name": self.api_name,
            "api-kind": self.api_kind,
            "kernels": ", ".join(self.kernels) or "none",
            "oracle": self.oracle,
            "mutates": ", ".join(self.mutates or ()) or "none",
            "operator": self.operator,
        }
        optional = {
            _FILES_KEY: self.oracle_files,
            "mutates-if": self.mutates_if,
            "uncompared-gradients": ", ".join(self.uncompared),
            _CONTIGUOUS_KEY: ", ".join(self.promises.contiguous),
            _ACCURACY_KEY: self.promises.accuracy and json.dumps(to_json(self.promises.accuracy)),
            _HABITS_KEY: self.habits and json.dumps(to_json(self.habits)),
            "style": self.style,
            _OPTIONS_KEY: self.options,
            _SOURCES_KEY: self.sources,
        }
        lines |= {key: value for key, value in optional.items() if value}
        if self.entrypoints:
            lines[_ENTRYPOINTS_KEY] = ", ".join(self.entrypoints)
        lines[_FORMAT_KEY] = str(self.format)
        written = [f"# {key}: {_quoted(str(value))}" for key, value in lines.items()]
        if rules := {key: value for key, value in to_json(self.sizes).items() if value}:
            opening, after = f"# {_SIZES_KEY}: ", list(lines).index("operator") + 1
            written[after:after] = textwrap.wrap(
                json.dumps(rules),
                _WIDTH,
                initial_indent=opening,
                subsequent_indent=opening,
                break_long_words=False,
                break_on_hyphens=False,
            )
        return "".join(f"{line}\n" for line in written)


def _quoted(value: str) -> str:
    """A line break in a path would end the comment and start code."""
    is_plain = value.isprintable() and value == value.strip() and not value.startswith('"')
    return value if is_plain else json.dumps(value)


def _fields(text: str) -> Mapping[str, tuple[str, int]]:
    """Each key's value and line, up to the first blank line or code."""
    return _fields_of(text.removeprefix("\ufeff").partition("\n\n")[0])


@lru_cache(maxsize=8)  # a header is asked several things in a row
def _fields_of(opening: str) -> Mapping[str, tuple[str, int]]:
    found: dict[str, tuple[str, int]] = {}
    for number, line in enumerate(opening.split("\n"), 1):
        if not line.strip().startswith("#"):
            break
        key, colon, value = (part.strip() for part in line.strip().lstrip("#").partition(":"))
        if colon and key == _SIZES_KEY and key in found:  # it goes on over several lines
            found[key] = f"{found[key][0]} {value}", found[key][1]
        elif colon:
            found.setdefault(key.lower(), (json.loads(value) if _QUOTED.fullmatch(value) else value, number))
    return found


def is_generated(text: str) -> bool:
    return _FORMAT_KEY in _fields(text)


def _unsealed(text: str) -> str:
    return re.sub(rf"^# {_DIGEST_KEY}: .*\n", "", text, count=1, flags=re.MULTILINE)


def without_digests(text: str) -> str:
    return re.sub(rf"^# {_SOURCES_KEY}: .*\n", "", _unsealed(text), count=1, flags=re.MULTILINE)


def _digest(text: str) -> str:
    return hashlib.sha256(_unsealed(text).encode()).hexdigest()[:16]


def sealed(text: str) -> str:
    """The file with a digest of itself as its header's last line, by which a hand edit shows."""
    header, _, body = _unsealed(text).partition("\n\n")
    return f"{header}\n# {_DIGEST_KEY}: {_digest(text)}\n\n{body}"


def seal_of(text: str) -> str:
    """The digest of the file as testgen wrote it, whatever has been done to it since."""
    return _fields(text).get(_DIGEST_KEY, ("", 0))[0]


def is_edited(text: str) -> bool:
    return seal_of(text) != _digest(text.removeprefix("\ufeff"))


def _accuracy(text: str, where: Location) -> Accuracy:
    try:
        given = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        given = None
    problem = misfit(Accuracy, given) if isinstance(given, dict) else "it isn't a JSON object"
    if problem := problem or from_json(Accuracy, given).problem:
        raise FindingError(Code.BAD_TEST, f"`{_ACCURACY_KEY}` is wrong: {problem}", where=where)
    return from_json(Accuracy, given)


def _with_conditions(
    kind: type[_T], key: str, text: str, where: Location, conditions: Callable[[_T], Iterable[str]]
) -> _T:
    try:
        given = json.loads(text)
        problem = misfit(kind, given)
        for condition in () if problem else conditions(from_json(kind, given)):
            expressions.check(condition)
    except (ValueError, SyntaxError, RecursionError) as error:
        problem = str(error)
    if problem:
        raise FindingError(Code.BAD_TEST, f"`{key}` is wrong: {problem}", where=where)
    return from_json(kind, given)


def parse_header(text: str, path: str) -> Header:
    fields = _fields(text)

    def value(key: str) -> str | None:
        return fields[key][0] or None if key in fields else None

    def choice(key: str, allowed: tuple[str, ...]) -> str | None:
        given = "".join((value(key) or "").lower().split())
        if given and given not in allowed:
            message = f"`{key}` is {value(key)!r}, and must be one of {', '.join(allowed)}"
            raise FindingError(Code.BAD_TEST, message, where=Location.of(path, fields[key][1]))
        return given or None

    def names(key: str) -> tuple[str, ...]:
        listed = tuple(filter(None, (name.strip() for name in (value(key) or "").split(","))))
        return () if [name.lower() for name in listed] == ["none"] else listed

    def parsed(kind: type[_T], key: str, conditions: Callable[[_T], Iterable[str]]) -> _T | None:
        given = value(key)
        return _with_conditions(kind, key, given, Location.of(path, fields[key][1]), conditions) if given else None

    mode, kind, version = choice("test-mode", MODES), choice("api-kind", tuple(ApiKind)), value(_FORMAT_KEY)
    if mode is None:
        message = "the file doesn't open with `# test-mode: standalone` or `# test-mode: differential`"
        raise FindingError(Code.BAD_TEST, message, where=Location.of(path, 1))
    if version is not None and version not in map(str, range(1, FORMAT + 1)):
        message = f"the test is in format {version}, and this testgen reads up to format {FORMAT}"
        raise FindingError(
            Code.BAD_TEST, message, where=Location.of(path, fields[_FORMAT_KEY][1]), next="Upgrade testgen."
        )
    promised = value(_ACCURACY_KEY)
    accuracy = _accuracy(promised, Location.of(path, fields[_ACCURACY_KEY][1])) if promised else None
    return Header(
        mode=mode,
        compute_kind=ComputeKind(choice("compute-kind", tuple(ComputeKind)) or ComputeKind.COMPUTE),
        api_name=value("api-name"),
        api_kind=ApiKind(kind) if kind else None,
        kernels=names("kernels"),
        oracle=value("oracle"),
        mutates=names("mutates") if "mutates" in fields else None,
        mutates_if=value("mutates-if"),
        uncompared=names("uncompared-gradients"),
        operator=value("operator"),
        format=int(version) if version else None,
        style="pytorch" if value("style") == "pytorch" else None,
        entrypoints=names(_ENTRYPOINTS_KEY),
        sources=value(_SOURCES_KEY),
        options=value(_OPTIONS_KEY),
        promises=Promises(names(_CONTIGUOUS_KEY), accuracy),
        habits=parsed(Habits, _HABITS_KEY, lambda habits: habits.sizes),
        sizes=(version and parsed(SizeRules, _SIZES_KEY, lambda rules: rules.conditions)) or SizeRules(),
        oracle_files=value(_FILES_KEY),
    )
