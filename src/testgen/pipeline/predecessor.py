"""The test that `gen` is about to replace, and what the texts alone show that a new one would lose."""

from dataclasses import dataclass
from functools import cached_property

from testgen.model import header
from testgen.model.findings import FindingError
from testgen.model.header import TRIED_KINDS, Header
from testgen.model.operator import ComputeKind
from testgen.model.plan import Plan
from testgen.model.words import listing
from testgen.pipeline.setup import Setup
from testgen.project import files, staleness
from testgen.project.recipe import Recipe, is_no_reference
from testgen.project.staleness import Freshness
from testgen.testfile.generated import GeneratedTest
from testgen.testfile.loader import load

AFRESH = "--force decides afresh"
_USERS_OWN = ("ref", "spec", "in-file")
_STRENGTH = {"answers": 1, **dict.fromkeys(TRIED_KINDS, 2), **dict.fromkeys(_USERS_OWN, 3)}


@dataclass(frozen=True)
class Predecessor:
    recipe: Recipe  # of the new test
    text: str
    header: Header

    @classmethod
    def of(cls, recipe: Recipe, text: str) -> "Predecessor | None":
        """None unless testgen wrote it, for this operator, and nobody has edited it."""
        if not header.is_generated(text) or header.is_edited(text):
            return None
        if files.other_operator(recipe.output, text, recipe.operator):
            return None
        try:
            return cls(recipe, text, header.parse_header(text, str(recipe.output)))
        except FindingError:
            return None

    @cached_property
    def plan(self) -> Plan:
        return load(self.text).plan

    @property
    def has_same_sources(self) -> bool:
        recorded = staleness.recorded_sources(self.header, self.recipe.output)
        return staleness.freshness(recorded, self.recipe.sources) is not Freshness.STALE

    @property
    def has_other_instructions(self) -> bool:
        """The user has changed the spec, a flag or a setting since it was written."""
        is_alike = (self.header.mode, self.header.options) == (self.recipe.mode, self.recipe.remembered)
        return not is_alike or staleness.instructions_differ(self.header.sources, self.recipe.sources)

    def is_given_up(self, setup: Setup) -> bool:
        """The user has named another entrypoint."""
        is_named = self.recipe.api or setup.subject.spec.api
        return bool(is_named) and setup.subject.operator.api_name != self.header.api_name

    def is_restated(self, test: GeneratedTest) -> bool:
        """The user has said anew what the operator takes or gives, so the old test may be wrong about it."""
        if self.has_other_instructions:
            return True
        if test.oracle is None or test.oracle.kind not in _USERS_OWN:
            return False
        if test.header.oracle != self.header.oracle:
            return self.header.oracle_kind not in _USERS_OWN
        return test.oracle.source not in self.text

    def says_the_same(self, text: str) -> bool:
        return header.without_digests(text) == header.without_digests(self.text)

    def dropped_cases(self, test: GeneratedTest) -> list[str]:
        """Those that are gone, or have other sizes."""
        now = {(case.id, case.summary) for case in test.plan.cases}
        return [case.id for case in self.plan.cases if (case.id, case.summary) not in now]

    def loss(self, setup: Setup, test: GeneratedTest) -> str | None:
        """What no run makes up for. It completes "a new one would"."""
        old, new = self.header, test.header
        if new.api_name != old.api_name:
            return f"test {new.api_name} in place of {old.api_name}"
        is_waived = is_no_reference(self.recipe.ref or setup.subject.spec.reference or "")
        if not is_waived and _STRENGTH.get(new.oracle_kind or "", 0) < _STRENGTH.get(old.oracle_kind or "", 0):
            return f"lose its reference ({old.oracle})"
        return None

    def narrowing(self, test: GeneratedTest) -> str | None:
        """What may hide a fault, unless a run shows that there is none. It completes "a new one would"."""
        old, new = self.header, test.header
        if self.has_same_sources or self.has_other_instructions:
            return None
        if gone := [case.id for case in self.plan.cases if case.id not in test.plan.by_id]:
            return f"drop {listing(gone)}"
        if {old.oracle_kind, new.oracle_kind} <= {*TRIED_KINDS} and old.oracle != new.oracle:
            return f"take another reference ({new.oracle})"
        if written := [name for name in new.mutates or () if name not in (old.mutates or ()) and not new.mutates_if]:
            return f"let the operator write to {listing(written)}"
        if (old.compute_kind, new.compute_kind) == (ComputeKind.NON_COMPUTE, ComputeKind.COMPUTE):
            return "no longer ask for the same bits"
        return None
