"""The tests that an operator has, and which names are left for those that it hasn't yet."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from testgen.model import header
from testgen.model.findings import FindingError
from testgen.model.header import MODES, Header
from testgen.project import names
from testgen.project.entrypoints import Entrypoints
from testgen.project.paths import TEST_OPENING, Finder, head_of
from testgen.project.recipe import recalled, stated_in_spec, suffix_of


@dataclass(frozen=True)
class Member:
    """A test of the operator, generated or hand-written."""

    test: Path
    header: Header
    suffix: str

    def is_for(self, api: str | None) -> bool:
        return names.is_same_api(self.header.api_name, api)


@dataclass
class Suite:
    operator: Path
    mirror: Path | None
    members: list[Member] = field(default_factory=list)
    damaged: dict[Path, FindingError] = field(default_factory=dict)
    _given: dict[str, str] = field(default_factory=dict)  # the entrypoint of each suffix that was handed out

    @classmethod
    def of(cls, operator: Path, mirror: Path | None, finder: Finder, output: Path | None = None) -> "Suite":
        """Those that have the usual names, that the batch came across, or that lie where `output` is to go."""
        suite = cls(operator, mirror)
        usual = []
        for folder, mode in itertools.product(filter(None, [mirror, operator.parent]), MODES):
            first = folder / names.name_of_test(operator, mode, "")
            usual += [first, *finder.further_names(first)]
        others = list(finder.tests.get(os.path.abspath(operator), ()))
        if output:
            others += sorted(output.parent.glob("*.py"))
        for test in {os.path.abspath(test): test for test in (*others, *usual)}.values():
            suite._take(test, has_usual_name=test in usual)
        suite.members.sort(key=lambda member: member.suffix)
        return suite

    def _take(self, test: Path, *, has_usual_name: bool) -> None:
        head = head_of(test)
        if not head.startswith(TEST_OPENING) and not header.is_generated(head):
            return
        stem = names.stem_of_test(test)
        is_ours = has_usual_name and (stem == self.operator.stem or not self._is_operator(stem))
        try:
            found = header.parse_header(head, str(test))
            if found.operator:
                named = Path(os.path.abspath(test.parent / found.operator))
                has_moved = is_ours and named.name == self.operator.name and not os.path.lexists(named)
                is_ours = has_moved or named == Path(os.path.abspath(self.operator))
            if is_ours:
                self.members.append(Member(test, found, suffix_of(found, test, self.operator)))
        except FindingError as error:
            if is_ours:
                self.damaged[test] = error

    def _is_operator(self, stem: str) -> bool:
        return os.path.lexists(self.operator.parent / f"{stem}.py")

    @property
    def apis(self) -> list[str]:
        return list(dict.fromkeys(member.header.api_name for member in self.members if member.header.api_name))

    def spec(self, suffix: str) -> Path:
        return names.kept_file(self.operator, self.mirror, suffix + names.SPEC)

    def with_declared(self, setting: str | None, public: Sequence[str]) -> list[str]:
        """The entrypoints that the `api` setting and the first spec name, and then the other public ones."""
        apis: list[str] = []
        for api in filter(None, [setting, stated_in_spec(self.spec(""), "api"), *public]):
            if not any(names.is_same_api(api, other) for other in apis):
                apis.append(api)
        return apis

    def usual_api(self, setting: str | None, entrypoints: Entrypoints) -> str | None:
        """The entrypoint that is meant where none is named. None where it can only be the file's first."""
        if not any(each.suffix or "api" in recalled(each.header, each.test) for each in self.members):
            return None
        return next(iter(self.with_declared(setting, ())), None) or entrypoints.best()

    def place_for(self, api: str | None, mode: str) -> tuple[Path, str]:
        """Where the entrypoint's test goes, and its suffix. Asking takes the suffix from any other entrypoint."""
        suffix = "" if api is None else next(each for each in self._suffixes(api) if self._is_free(each, api, mode))
        self._given[suffix.casefold()] = api or ""
        name = names.name_of_test(self.operator, mode, suffix)
        there = (test for test in (*(each.test for each in self.members), *self.damaged) if test.name == name)
        return next(there, (self.mirror or self.operator.parent) / name), suffix

    def _suffixes(self, api: str) -> Iterator[str]:
        """The likeliest first. An entrypoint shares one between both formats, and returns to its spec or archive."""
        own = names.suffix_for(api)
        has = [member.suffix for member in self.members if member.is_for(api)]
        kept = (names.kept_file(self.operator, self.mirror, own + each) for each in (names.SPEC, names.ARCHIVE))
        left = [own] if any(map(os.path.exists, kept)) and not self._is_operator(self.operator.stem + own) else []
        return itertools.chain(has, left, ["", own], (f"{own}_{number}" for number in itertools.count(2)))

    def _is_free(self, suffix: str, api: str, mode: str) -> bool:
        """Case doesn't count, because on some file systems it doesn't."""
        holders = [member for member in self.members if member.suffix.casefold() == suffix.casefold()]
        if any(member.is_for(api) for member in holders):
            return all(member.is_for(api) for member in holders if member.header.mode == mode)
        if suffix and self._is_operator(self.operator.stem + suffix):
            return False
        owners = [self._given.get(suffix.casefold()), stated_in_spec(self.spec(suffix), "api")]
        owners += [member.header.api_name for member in holders]
        return all(names.is_same_api(owner, api) for owner in owners if owner)
