"""One test to write or to run: its recipe, and whether it is up to date."""

from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model import header
from testgen.model.findings import Code
from testgen.model.header import Header
from testgen.model.result import OracleInfo, Result
from testgen.model.status import Status
from testgen.project import staleness
from testgen.project.options import Options
from testgen.project.paths import TEST_OPENING, File, head_of
from testgen.project.recipe import Recipe
from testgen.project.staleness import Freshness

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
    def api(self) -> str | None:
        """None if only the source can tell."""
        return self.recipe.api or (self.existing.api_name if self.existing else None)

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

    def described_in(self, result: Result) -> Result:
        """A refusal says which of the file's entrypoints it is about, and where that one's spec goes."""
        if self.options.all_apis or self.existing:
            result = replace(result, api_name=result.api_name or self.api)
        if not self.recipe.suffix and not self.recipe.mirror:
            return result
        advice = f"State the inputs in a spec, and save it as {self.recipe.spec or self.recipe.own_spec}."
        findings = [
            replace(each, next=advice) if each.code is Code.UNKNOWN_INPUTS and each.next == each.code.advice else each
            for each in result.findings
        ]
        return replace(result, findings=tuple(findings))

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
