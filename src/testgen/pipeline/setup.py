"""All that a test is built from. `gen`, `inspect`, `repair` and `score` get it here, and nowhere else."""

import re
from dataclasses import dataclass, replace

from testgen.model.findings import Code, FindingError
from testgen.model.header import parse_header
from testgen.model.plan import Plan
from testgen.oracles.registrations import registrations
from testgen.pipeline.inferred_inputs import InferredInputs
from testgen.pipeline.inputs import InputSource
from testgen.pipeline.problem_inputs import problem_file, problem_inputs
from testgen.pipeline.references import find_references, workable_contract
from testgen.pipeline.subject import Subject
from testgen.project.recipe import Recipe
from testgen.source.reference import Reference
from testgen.source.surroundings import Surroundings
from testgen.testfile.loader import load

_NO_PLAN = Plan(())


@dataclass(frozen=True)
class Setup:
    subject: Subject
    recipe: Recipe
    references: tuple[Reference, ...]  # to choose from, the likeliest first
    inputs: InputSource
    gaps: tuple[str, ...]
    # Of the test that this one replaces, whose repairs and found cases are kept.
    earlier: Plan = _NO_PLAN
    earlier_oracle: str | None = None

    @property
    def earlier_reference(self) -> Reference | None:
        return next((each for each in self.references if self.earlier_oracle == f"{each.kind} {each.label}"), None)

    def after(self, text: str) -> "Setup":
        """To replace this test. Nothing is kept of it unless it is one of ours, and of the same entrypoint."""
        try:
            header = parse_header(text, "")
            if header.format and header.api_name == self.subject.operator.api_name:
                return replace(self, earlier=load(text).plan, earlier_oracle=header.oracle)
        except (FindingError, SyntaxError, ValueError, RecursionError):
            pass  # there is none, or it is damaged and --force replaces it
        return self

    def afresh(self, mode: str) -> "Setup":
        """For a test that only serves a search."""
        return replace(self, recipe=replace(self.recipe, mode=mode), earlier=_NO_PLAN, earlier_oracle=None)


def prepare(subject: Subject, recipe: Recipe) -> Setup:
    """Executes nothing."""
    if recipe.device is not None and not re.fullmatch(r"[a-z]\w*(:\d+)?", recipe.device, re.ASCII):
        raise FindingError(Code.USAGE, f"{recipe.device!r} isn't a device name, such as cuda, cuda:1 or npu")
    subject = _without_needless_calls(subject, recipe)
    references, gaps = find_references(subject, recipe.ref)
    inputs: InputSource = InferredInputs(subject, recipe.dtypes)
    if not subject.teaching and (file := problem_file(subject, references)):
        references = [reference for reference in references if not reference.is_tried]
        inputs = problem_inputs(subject, recipe, file, next(iter(references), None))
    return Setup(subject, recipe, tuple(references), inputs, (*subject.gaps, *gaps))


def _without_needless_calls(subject: Subject, recipe: Recipe) -> Subject:
    """An operator that is registered as one of torch's has to take all that torch's does, whatever its tests try."""
    if subject.teaching is None or recipe.ref or subject.spec.reference:
        return subject
    if not registrations(Surroundings.of(subject.path), subject.entry.name):
        return subject
    alone = replace(subject, teaching=None)
    match = next(iter(find_references(alone, None)[0]), None)
    read = workable_contract(alone, match) if match and not match.is_hint else None
    return alone if read and not read.guessed else subject
