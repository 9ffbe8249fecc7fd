"""What each plain value in a recorded computation stands for: an argument, a size, or just itself."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from testgen.model.recording import Hole
from testgen.recordings.calls import Axis, FlatCall, Vector, axes_of, is_same, varies
from testgen.recordings.constructors import plain_values
from testgen.recordings.settings import spans_of

_LEAST_TELLING = 3  # a constant below this is more often a count or an axis than a size


@dataclass(frozen=True)
class Filling:
    expression: str
    ties: tuple[frozenset[Axis], ...] = ()  # axes that have to stay equal, since it may be any of them
    kept: tuple[int, ...] = ()  # sizes that have to stay as they are, since it may be that constant instead


def meaning_of(holes: Sequence[Hole], calls: Sequence[FlatCall], lacking: Sequence[FlatCall]) -> Filling | None:
    """`holes` has the one of each call. The `lacking` calls of the same test left out a step that did nothing there."""
    first, values = holes[0], [hole.value for hole in holes]
    is_constant = all(is_same(value, first.value) for value in values)
    if first.is_dtype:
        return _dtype(values, calls, is_written=is_constant and first.is_written)
    alike = [name for name in calls[0].scalars if name not in calls[0].forms and _follows(values, name, calls)]
    named = [name for name in alike if name.rpartition(".")[2] == first.name]
    if named:
        return Filling(calls[0].expressions[named[0]])
    built = plain_values(calls[0].call)
    if is_constant and (first.is_written or any(is_same(first.value, each) for each in built)):
        return Filling(repr(first.value))
    if lacking and (factor := next(_sizes([*values, *[1] * len(lacking)], [*calls, *lacking]), None)):
        return factor
    if size := next(_sizes(values, calls), None):
        if alike and (is_constant and type(first.value) is int):
            return Filling(calls[0].expressions[alike[0]], kept=(first.value,))
        return Filling(calls[0].expressions[alike[0]]) if alike else size
    if alike and not (is_constant and (first.value is None or isinstance(first.value, bool))):
        return Filling(calls[0].expressions[alike[0]])
    return Filling(repr(first.value)) if is_constant else None


def _follows(values: list[object], name: str, calls: Sequence[FlatCall]) -> bool:
    """A tensor that is left out is None too."""
    return all(
        name in call.scalars and is_same(value, call.scalars[name]) for value, call in zip(values, calls, strict=True)
    )


def _dtype(values: list[str], calls: Sequence[FlatCall], *, is_written: bool) -> Filling | None:
    model = calls[0]
    holders = [
        name for name in model.tensors if [call.tensors[name].dtype for call in calls if name in call.tensors] == values
    ]
    if model.leading in holders and not is_written:
        return Filling(f"{model.expressions[model.leading]}.dtype")
    if len(set(values)) == 1:
        return Filling(f"torch.{values[0]}")
    return Filling(f"{model.expressions[holders[0]]}.dtype") if holders else None


def _sizes(values: list[object], calls: Sequence[FlatCall]) -> Iterator[Filling]:
    """The expressions over the tensors' axes that have these values, the simplest first."""
    axes = {axis: vector for axis, vector in axes_of(calls).items() if None not in vector}
    classes: dict[Vector, list[Axis]] = {}
    for axis, vector in axes.items():
        classes.setdefault(vector, []).append(axis)

    def meaning(template: str, *vectors: Vector) -> Filling:
        # Of equal axes, a row's is the likeliest.
        texts = [f"{calls[0].expressions[name]}.shape[{axis}]" for name, axis in (classes[v][-1] for v in vectors)]
        return Filling(template.format(*texts), tuple(frozenset(classes[vector]) for vector in vectors))

    if all(isinstance(value, float) for value in values):
        for vector in (vector for vector in classes if min(vector) > 1):  # type: ignore[type-var, operator]
            for power in -0.5, 0.5, -1:
                if all(abs(size**power - value) < 1e-12 for size, value in zip(vector, values, strict=True)):  # type: ignore[operator]
                    yield meaning(f"{{}} ** {power}", vector)
        return
    wanted: Vector = tuple(values)  # type: ignore[arg-type]
    if not all(type(value) is int for value in values) or (not varies(wanted) and values[0] in (-1, 0, 1)):
        return
    if wanted in classes:
        yield meaning("{}", wanted)
    if not varies(wanted) and values[0] < _LEAST_TELLING and not any(map(varies, classes)):  # type: ignore[operator]
        return
    for span, sizes in spans_of(axes):
        if sizes == wanted:
            yield meaning(" * ".join(["{}"] * len(span)), *(axes[axis] for axis in span))
    for a, b in itertools.permutations(classes, 2):
        is_shown = varies(wanted) or (varies(a) and varies(b)) or _are_fellows(classes[a], classes[b])
        if is_shown and all(x == y * z for x, y, z in zip(a, b, wanted, strict=True)):  # type: ignore[operator]
            yield meaning("{} // {}", a, b)
    for vector in classes:
        for template, function in _SIMPLE.items():
            if tuple(map(function, vector)) == wanted:
                yield meaning(template, vector)


_SIMPLE = {"{} // 2": lambda n: n // 2, "{} - 1": lambda n: n - 1, "{} + 1": lambda n: n + 1, "2 * {}": lambda n: 2 * n}


def _are_fellows(a: list[Axis], b: list[Axis]) -> bool:
    """The same axis of two tensors, as the heads of queries and of keys are."""
    return bool({axis for _, axis in a} & {axis for _, axis in b})
