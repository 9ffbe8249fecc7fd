"""For each operator: which tests it gets, by what recipe, and whether they are up to date."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from testgen.model import header
from testgen.model.findings import FindingError
from testgen.model.header import MODES, Header
from testgen.model.result import OracleInfo, Result
from testgen.model.status import Status
from testgen.project import staleness
from testgen.project.options import Options
from testgen.project.paths import TEST_OPENING, File, Finder, head_of
from testgen.project.recipe import Recipe, recalled, to_remember, usual_test_of
from testgen.project.staleness import Freshness

_KERNELS = re.compile(r"^\s*(import|from) (triton|tilelang|torch_npu)\b", re.MULTILINE)
_WHOLE_FILE = 1 << 24  # bytes


@dataclass(frozen=True)
class Target:
    """One test to write or to run."""

    file: File
    recipe: Recipe
    options: Options  # with the operator's settings
    has_mode: bool
    existing: Header | None  # of a test that testgen wrote; in a batch, of a hand-written one too
    freshness: Freshness
    in_batch: bool

    @property
    def test(self) -> Path:
        return self.recipe.output

    @property
    def text(self) -> str:
        return head_of(self.test, _WHOLE_FILE)

    @property
    def is_handwritten(self) -> bool:
        return self.existing is not None and self.existing.format is None

    @property
    def is_current(self) -> bool:
        """Whether there is nothing to write, as far as can be told without a run."""
        return self.is_handwritten or self.freshness in (Freshness.CURRENT, Freshness.UNKNOWN)

    @property
    def asks_for_more(self) -> bool:
        """Than an earlier clean run can vouch for."""
        options = self.options
        return bool(options.require or options.compile_for or options.python or options.remote or options.strengthen)

    @property
    def is_edited(self) -> bool:
        return header.is_edited(self.text)

    @property
    def runs_as_it_is(self) -> bool:
        """Hand edits are no reason not to validate a test that needs no rewriting, or wouldn't get any."""
        if self.options.writes_nothing and self.text.startswith(TEST_OPENING) and self.is_edited:
            return True
        return self.in_batch and not self.options.force and self.is_current and self.is_edited

    def unchanged(self, last_run: Status | None = None) -> Result:
        known = self.existing or Header("")
        state = "written by hand" if self.is_handwritten else "up to date"
        notes = [f"{state}, and {last_run} when it last ran here" if last_run else f"{state}, and wasn't run"]
        if self.is_edited and not self.is_handwritten:
            notes.append("it has hand edits, which are kept")
        gaps = []
        if self.is_handwritten:
            gaps.append(staleness.NOT_OURS)
        elif self.freshness is Freshness.UNKNOWN and not last_run:
            gaps.append(staleness.NEEDS_A_RUN)
        return Result(
            str(self.file.path),
            Status.OK,
            known.api_name,
            known.api_kind,
            known.kernels,
            compute_kind=known.compute_kind,
            test_file=str(self.test),
            oracle=OracleInfo(known.oracle_kind or "none", known.oracle),
            coverage=tuple(notes),
            gaps=tuple(gaps),
        )


@dataclass(frozen=True)
class Selection:
    """The files that `gen` was asked about, and how."""

    finder: Finder
    flags: Options
    is_batch: bool

    def targets(self, files: list[File]) -> Iterator[Target | Result]:
        """For the files of this shard, each test to write or run; or else why there is none."""

        @cache
        def planned(file: File) -> Sequence[Target | Result]:
            try:
                return self._targets_of(file)
            except FindingError as error:
                return [Result.of(error.finding, str(file.path))]

        @cache
        def references() -> set[Path]:
            """Those of the whole batch, so that all shards agree."""
            recipes = (each.recipe for file in files for each in planned(file) if isinstance(each, Target))
            pairs = ((recipe.operator, staleness.reference_of(recipe)[0]) for recipe in recipes)
            return {path.resolve() for operator, path in pairs if path and path.resolve() != operator.resolve()}

        for file in self._share(files):
            is_new = all(isinstance(each, Target) and not each.existing for each in planned(file))
            may_be_reference = is_new and not file.is_named and not _KERNELS.search(head_of(file.path))
            if may_be_reference and file.path.resolve() in references():
                yield Result(str(file.path), Status.SKIPPED, coverage=("it is another operator's reference",))
            else:
                yield from planned(file)

    def _share(self, files: list[File]) -> list[File]:
        if self.flags.shard is None:
            return files
        index, count = self.flags.shard
        return sorted(files, key=lambda file: file.path.parts)[index - 1 :: count]

    def _targets_of(self, file: File) -> list[Target]:
        """Without a mode, an operator keeps the tests that it has."""
        options = self.finder.settings.merged(file.path, self.flags)
        mode = self.flags.mode or ("standalone" if options.style == "pytorch" else options.mode)
        if options.output:
            return [self._target(file, options.output, mode)]
        usual = [usual_test_of(file.path, each) for each in ([mode] if mode else MODES)]
        elsewhere = self.finder.tests.get(os.path.abspath(file.path), ())
        known = {os.path.abspath(test): test for test in (*elsewhere, *usual)}
        headers = {test: self._header_of(test) for test in known.values()}
        tests = [test for test, found in headers.items() if found and mode in (None, found.mode)]
        return [self._target(file, test, mode) for test in tests or usual[:1]]

    def _header_of(self, test: Path) -> Header | None:
        head = head_of(test)
        is_kept = self.is_batch and not self.flags.force and head.startswith(TEST_OPENING)
        if not is_kept and not header.is_generated(head):
            return None
        try:
            return header.parse_header(head, str(test))
        except FindingError:
            if not self.flags.force:
                raise
            return None  # a damaged one is replaced like any other

    def _target(self, file: File, test: Path, mode: str | None) -> Target:
        existing = self._header_of(test)
        named = test.parent / existing.operator if existing and existing.operator else file.path
        if os.path.abspath(named) != os.path.abspath(file.path):
            existing = None
        flags = self.flags.over(recalled(existing, test)) if existing else self.flags
        options = self.finder.settings.merged(file.path, flags)
        if self.flags.mode == "differential":  # PyTorch's style is standalone, and a flag beats what else asks for it
            flags = replace(flags, style=None)
            options = replace(options, style=None)
        if options.style == "pytorch":
            mode = "standalone"
        else:
            flags = replace(flags, device_module=None)  # it shapes no other kind of test
        if existing and not mode:
            mode = existing.mode
        recipe = Recipe.of(file.path, test, mode or "standalone", options)
        recipe = replace(recipe, remembered=to_remember(flags, test), sources=staleness.sources_digest(recipe))
        freshness = staleness.freshness(existing.sources if existing else None, recipe.sources)
        return Target(file, recipe, options, mode is not None, existing, freshness, self.is_batch)
