"""A problem as the judge needs it, whichever form it came in."""

from dataclasses import dataclass, field

from testgen.model.case import Case
from testgen.model.header import Header
from testgen.model.judging import EXAMPLE, CallRules
from testgen.model.production import in_words
from testgen.model.run import RunRequest
from testgen.planning import size_bases
from testgen.problems.variations import is_small


@dataclass(frozen=True)
class PosedProblem:
    request: RunRequest  # for the reference's worker
    rules: CallRules
    api_name: str  # the reference's
    own: tuple[Case, ...] = ()  # run as they are
    large: tuple[Case, ...] = ()  # its own too, but each needs a stand-in
    others: tuple[Case, ...] = ()
    floor: dict[str, int] = field(default_factory=dict)  # small sizes that the reference takes
    conditions: tuple[str, ...] = ()
    has_own_sizes: bool = True  # without them, every size is as much its own as any other
    assumptions: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()

    @property
    def exact(self) -> tuple[str, ...]:
        """The cases whose very values the problem gives."""
        return tuple(case.id for case in self.own) if self.rules.examples else ()

    def allows(self, case: Case) -> bool:
        """Of a case that a search has chosen. A definition's constant axes multiply its sizes.

        Where one of two equal sizes becomes 1, the reference may broadcast, which the problem never asked for.
        """
        if self.rules.definition and not is_small(self.rules.definition, case):
            return False
        own = (each.totals for each in (*self.own, *self.large) if each.options == case.options)
        usual, sizes = next(own, {}) if self.has_own_sizes else {}, case.totals
        return not any(usual[a] == usual[b] and sizes[a] == 1 < sizes[b] for a in usual for b in usual)

    def described(self, case: Case) -> str:
        values = [] if case.values == "normal" else [f"{case.values} values".replace("-weights values", " weights")]
        options = [f"{name}={value!r}" for name, value in case.options.items() if name != EXAMPLE]
        if not self.rules.examples:
            return ", ".join(filter(None, [in_words(case.totals), *options, *values]))
        number = int(str(case.options[EXAMPLE]))
        own = self.rules.examples[number].sizes
        changes = dict.fromkeys(f"length {own[n]} made {size}" for n, size in case.totals.items() if size != own[n])
        return ", ".join([f"the problem's call {number + 1}", *changes, *values])


def conditions_of(header: Header, cases: list[Case]) -> tuple[str, ...]:
    """What pins a size in every case, or ties two, is taken to do so at every size."""
    groups = size_bases.free_groups(cases)
    free = {name for group in groups for name in group}
    pinned = [f"{name} == {size}" for name, size in cases[0].totals.items() if name not in free]
    return (*header.sizes.where, *pinned, *(f"{group[0]} == {name}" for group in groups for name in group[1:]))
