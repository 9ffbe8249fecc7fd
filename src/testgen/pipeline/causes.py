"""From a run's occurrences to one finding for each cause: the worst first, and each on its simplest case."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from testgen.model.findings import MEMORY, RACES, STRAYS, Code, Finding, Severity
from testgen.model.words import listing

# What a bad access or undefined memory brings with it.
_EFFECTS = (
    Code.MISMATCH,
    Code.ORDER_DEPENDENT,
    Code.CONFIG_DEPENDENT,
    Code.NOT_REPEATABLE,
    Code.GRADIENT_MISMATCH,
    Code.BATCH_DEPENDENT,
)
_MOST_NAMED = 4

Group = list[Finding]


def by_cause(occurrences: Iterable[Finding], simplest_first: Sequence[str] = ()) -> tuple[Finding, ...]:
    """`simplest_first` orders the cases. Without it, the first to show a fault stands for it."""
    places = {case_id: place for place, case_id in enumerate(simplest_first)}
    alike: dict[object, Group] = defaultdict(list)
    for finding in occurrences:
        alike[_kind(finding)].append(finding)

    def obscurity(finding: Finding) -> tuple[bool, int]:
        has_no_store = bool(finding.unwritten) and not finding.argument  # so it points only at the allocation
        return has_no_store, places.get(finding.case_id or "", len(places))

    groups = [sorted(group, key=obscurity) for group in alike.values()]
    causes: list[list[Group]] = []
    for group in sorted(groups, key=_precedence):
        if cause := next((cause for cause in causes if _explains(cause[0], group)), None) or _shared(causes, group):
            cause.append(group)
        else:
            causes.append([group])
    return tuple(map(_as_one, causes))


def _kind(finding: Finding) -> object:
    if finding.severity is None:
        return finding.code, finding.where, finding.argument
    if finding.witness:
        return finding.code, finding.witness, finding.accepted
    if finding.unwritten:
        return finding.code, finding.unwritten, finding.accepted
    has_own_line = not finding.difference and finding.code is not Code.LAYOUT_DEPENDENT
    return finding.code, finding.where if has_own_line else None, finding.accepted


def _precedence(group: Group) -> tuple[int, int]:
    """The operator's faults by severity, and then the rest. A cause comes before its effects."""
    first = group[0]
    if first.severity is None:
        return len(Severity), 0
    return first.severity.rank, MEMORY.index(first.code) if first.code in MEMORY else len(MEMORY)


def _explains(cause: Group, effect: Group) -> bool:
    """One bad mask or offset makes several accesses stray or race, and spoils the values, all in the same cases."""
    ours, theirs = cause[0], effect[0]
    if (
        ours.witness != theirs.witness
        or ours.code not in MEMORY
        or (ours.severity, ours.accepted) != (theirs.severity, theirs.accepted)
    ):
        return False
    is_in_same_kernel = ours.identity and theirs.identity and ours.identity.function == theirs.identity.function
    is_other_tensor = (ours.code, ours.argument) != (theirs.code, theirs.argument)
    is_fellow_stray = ours.code in STRAYS and theirs.code in STRAYS and is_in_same_kernel and is_other_tensor
    is_fellow_race = ours.code in RACES and theirs.code in RACES and is_in_same_kernel
    if theirs.code not in _EFFECTS and not is_fellow_stray and not is_fellow_race:
        return False
    return {each.case_id for each in effect} <= {each.case_id for each in cause}


def _shared(causes: list[list[Group]], effect: Group) -> list[Group] | None:
    """Where several bad accesses spoil the values, each in some of the cases: the first of them."""
    found = [[cause for cause in causes if _explains(cause[0], [each])] for each in effect]
    return found[0][0] if effect[0].code in _EFFECTS and all(found) else None


def _as_one(cause: list[Group]) -> Finding:
    own, *effects = cause
    also = [*_elsewhere(own), *(_in_brief(effect[0]) for effect in effects)]
    return replace(own[0], also=tuple(also), occurrences=tuple(each for group in cause for each in group))


def _elsewhere(group: Group) -> Iterator[str]:
    first = group[0]
    if first.layout:
        layouts: dict[str | None, dict[str, None]] = defaultdict(dict)
        for each in group:
            if (each.argument, each.layout) != (first.argument, first.layout):
                layouts[each.argument][each.layout] = None
        yield from (f"with {argument} {listing(names, 'or')}" for argument, names in layouts.items())
        return
    if first.witness and (places := _others(str(each.where) for each in group if each.where)):
        yield f"at {_some(places)}"
    if arguments := _others(each.argument for each in group):
        yield f"with {_some(arguments)}"
    if outputs := _others(each.difference.output for each in group if each.difference):
        yield f"in {_some(outputs)}"
    if cases := _others(each.case_id for each in group):
        yield f"in {'cases' if cases[1:] else 'case'} {_some(cases)}"


def _others(names: Iterable[str | None]) -> list[str]:
    """Than the first."""
    return [name for name in list(dict.fromkeys(names))[1:] if name]


def _some(names: list[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return listing(names)


def _in_brief(effect: Finding) -> str:
    if effect.code in (*STRAYS, *RACES) and effect.where:
        return f"{effect.code} at line {effect.where.line}"
    return f"{effect.code}: {effect.message.splitlines()[0]}"
