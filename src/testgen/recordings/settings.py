"""Sorts calls by their options, and chooses those that one test can hold."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from testgen.model.case import Scalar
from testgen.recordings import tensor_values
from testgen.recordings.calls import Axis, FlatCall, Vector, agrees, axes_of, varies

_MOST_SETTINGS = 7
_HEAVY = 1 << 16  # elements


@dataclass(frozen=True)
class CallGroup:
    """Calls with the same options."""

    calls: tuple[FlatCall, ...]
    scalars: dict[str, Scalar]  # without those that are sizes

    @property
    def model(self) -> FlatCall:
        """The call whose values are copied: one with a reference, that asks little of them and shows many."""

        def rank(call: FlatCall) -> tuple[bool, int, int]:
            return not call.call.reference, sum(map(tensor_values.strictness, call.tensors.values())), -call.volume

        return min(self.calls, key=rank)

    @property
    def switches(self) -> str:
        return repr([sorted(self.model.tensors), [v for v in self.scalars.values() if not isinstance(v, float)]])


def size_arguments(calls: Sequence[FlatCall]) -> dict[str, list[tuple[Axis, ...]] | tuple[Axis, ...]]:
    """Integers that follow a tensor's axis, or the product of several, from call to call; and tuples of such."""
    axes = axes_of(calls)
    found: dict[str, list[tuple[Axis, ...]] | tuple[Axis, ...]] = {}
    for name in dict.fromkeys(name for call in calls for name in call.scalars):
        values = [call.scalars.get(name) for call in calls]
        if all(type(value) is int for value in values):
            if len(set(values)) > 1 and (span := _span(tuple(values), axes)):  # type: ignore[arg-type]
                found[name] = span
        elif all(isinstance(value, tuple) and len(value) == len(values[0]) > 0 for value in values):  # type: ignore[arg-type]
            members = list(zip(*values, strict=True))
            spans = [_span(member, axes) for member in members]
            if all(spans) and (any(map(varies, members)) or name.endswith("shape")):
                found[name] = spans
    return found


def _span(vector: Vector, axes: dict[Axis, Vector]) -> tuple[Axis, ...]:
    return next((span for span, sizes in spans_of(axes) if agrees(vector, sizes)), ())


def spans_of(axes: dict[Axis, Vector]) -> Iterator[tuple[tuple[Axis, ...], Vector]]:
    """Each run of neighbouring axes and its product, the shortest first."""
    for length in range(1, 1 + max((axis for _, axis in axes), default=0) + 1):
        for name, first in axes:
            span = tuple((name, axis) for axis in range(first, first + length))
            if all(axis in axes for axis in span):
                sizes = zip(*(axes[axis] for axis in span), strict=True)
                yield span, tuple(None if None in each else math.prod(each) for each in sizes)


def grouped(calls: Sequence[FlatCall]) -> list[CallGroup]:
    by_outline: dict[str, list[FlatCall]] = defaultdict(list)
    for call in calls:
        ranks = [(name, len(tensor.shape)) for name, tensor in call.tensors.items()]
        by_outline[repr([ranks[:1], call.containers, call.call.constructor, call.call.training])].append(call)
    groups = []
    for alike in by_outline.values():
        sizes = size_arguments(alike)
        by_options: dict[str, list[FlatCall]] = defaultdict(list)
        for call in alike:
            tensors = [(name, len(t.shape), "float" in t.dtype or t.dtype) for name, t in call.tensors.items()]
            by_options[repr([tensors, [pair for pair in call.scalars.items() if pair[0] not in sizes]])].append(call)
        for same in by_options.values():
            scalars = {name: value for name, value in same[0].scalars.items() if name not in sizes}
            groups.append(CallGroup(tuple(_with_one_pattern(same)), scalars))
    return groups


def _with_one_pattern(calls: list[FlatCall]) -> list[FlatCall]:
    kept: list[FlatCall] = []
    for call in calls:
        if tensor_dtypes([*kept, call]) is not None:
            kept.append(call)
    return kept


def tensor_dtypes(calls: Sequence[FlatCall]) -> dict[str, str | None] | None:
    """Each tensor's, or None where it is the case's. None if one is neither."""
    found: dict[str, str | None] = {}
    for name in dict.fromkeys(name for call in calls for name in call.tensors):
        pairs = {(call.tensors[name].dtype, call.dtype) for call in calls if name in call.tensors}
        dtypes = {own for own, _ in pairs}
        is_known = {call.dtype for call in calls} == {usual for _, usual in pairs}
        if all(own == usual for own, usual in pairs) and (is_known or dtypes != {"float32"} or len(dtypes) > 1):
            found[name] = None
        elif len(dtypes) == 1:
            found[name] = dtypes.pop()
        else:
            return None
    return found


def chosen(groups: Sequence[CallGroup], goes_with: Callable[[CallGroup, CallGroup], bool]) -> list[CallGroup]:
    """The plainest first. Each of the others gives at least its tensors, with values of the same kinds."""

    def worth(together: list[CallGroup]) -> tuple[bool, float, int]:
        base = together[0]
        is_understood = all(map(tensor_values.is_drawable, base.model.tensors.values()))
        has_offsets = any(tensor_values.is_offsets(tensor) for tensor in base.model.tensors.values())
        kinds = len({group.switches for group in together})
        shown = (
            2 * kinds
            + len({call.dtype for group in together for call in group.calls})
            + sum(len(g.calls) for g in together) / 2
        )
        shown += 3 * any(call.call.has_backward for call in base.calls) - 8 * has_offsets
        # A module is built once, so the test gains most from one with every weight and with awkward sizes.
        built = [size for weight in base.model.call.weights.values() for size in weight.shape]
        shown += 2 * len(base.model.call.weights) + 2 * any(size.bit_count() > 1 for size in built)
        heaviest = max((math.prod(weight.shape) for weight in base.model.call.weights.values()), default=2)
        shown -= 4 * max(math.log2(heaviest / _HEAVY), 0) + 4 * (heaviest == 1)
        return is_understood, shown, -min(call.volume for call in base.calls)

    return max((_together(base, groups, goes_with) for base in groups), key=worth)


def _together(
    base: CallGroup, groups: Sequence[CallGroup], goes_with: Callable[[CallGroup, CallGroup], bool]
) -> list[CallGroup]:
    kept = [base]
    others = [group for group in groups if group is not base and goes_with(base, group)]
    for is_new in True, False:  # another float only if there is room
        for group in others:
            is_wanted = is_new == all(group.switches != each.switches for each in kept) and group not in kept
            if is_wanted and len(kept) < _MOST_SETTINGS and _fits(group, kept):
                kept.append(group)
    return kept


def _fits(group: CallGroup, kept: list[CallGroup]) -> bool:
    base, model = kept[0].model, group.model
    outlines = [(each.containers, each.call.constructor, each.call.training, each.leading) for each in (base, model)]
    if outlines[0] != outlines[1] or not model.tensors.keys() >= base.tensors.keys():
        return False
    names = [{*each.scalars, *each.model.tensors} for each in (kept[0], group)]
    if names[0] != names[1] or not all(map(tensor_values.is_drawable, model.tensors.values())):
        return False
    for each in kept:
        for name, tensor in model.tensors.items():
            theirs = each.model.tensors.get(name)
            if theirs is None and each.scalars.get(name) is not None:
                return False
            if theirs and not (len(theirs.shape) == len(tensor.shape) and tensor_values.serves(theirs, tensor)):
                return False
        if any(value is not None and name in each.model.tensors for name, value in group.scalars.items()):
            return False
    return tensor_dtypes([call for each in (*kept, group) for call in each.calls]) is not None
