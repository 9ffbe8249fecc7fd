"""Choose the sizes and the cases, by what the reference makes of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from typing import Protocol

from testgen.model.case import Case
from testgen.model.findings import Code, FindingError
from testgen.model.problem import Measurement
from testgen.model.solver import solve
from testgen.problems import smaller_sizes
from testgen.problems.problem import Problem
from testgen.problems.smaller_sizes import Sizes

# In elements: what is quick under emulation, and what still fits in a small machine.
_COMFORTABLE = Measurement(inputs=2**16, parameters=2**20, outputs=2**18)
_BEARABLE = Measurement(inputs=2**22, parameters=2**26)
_MAX_RUNS = 60
_LEAST_CASES = 5
_SEVERAL_TILES = (261, 256, 133, 128)  # tiles seldom have over 128 rows
_SHORT = (69, 64, 16, 8)
_LONG_INPUTS = 2**18
_TAILS = (5, 11, 3, 7)


class Measure(Protocol):
    def __call__(self, sizes: Sizes, values: str = "normal", *, runs: bool = True) -> Measurement: ...


@dataclass(frozen=True)
class Choice:
    sizes: Sizes
    cases: tuple[Case, ...]
    measurement: Measurement


def holding(sizes: Sizes, conditions: Sequence[str], kept: Collection[str] = ()) -> Sizes:
    """The nearest sizes that meet a spec's conditions, and leave the `kept` ones as they are if they can."""
    return (
        solve(sizes, [*conditions, *(f"{name} == {sizes[name]}" for name in kept)]) or solve(sizes, conditions) or sizes
    )


def guess(problem: Problem, conditions: Sequence[str]) -> Choice:
    """For when nothing may be executed."""
    sizes = holding(smaller_sizes.scaled(problem.sizes, 16), conditions)
    return Choice(sizes, _cases(problem, sizes, [], "float32"), Measurement(parameters=1))


def choose(problem: Problem, measure: Measure, conditions: Sequence[str], *, has_reference: bool) -> Choice:
    sizes, measurement = _sizes(problem, measure, conditions)
    fixed = {size.name: sizes[size.name] for size in problem.sizes if not size.varies}
    further: dict[str, Case] = {}
    for case in chain(_wishes(problem, sizes, has_reference), _long_cases(problem, sizes, further, measure)):
        wanted = holding(case.totals, conditions, fixed)
        case = replace(case, sizes=dict(wanted))
        is_new = fixed.items() <= wanted.items() and all(
            (c.sizes, c.values) != (case.sizes, case.values) for c in further.values()
        )
        differs = wanted != sizes or case.values != "normal"
        if case.id not in further and is_new and differs and not measure(wanted, case.values).problem:
            further[case.id] = case
    cases = list(further.values())
    if "signed" in further:  # other sizes get the better values too, if the reference still takes them
        signed = {c.id: c for c in cases if c.values == "normal" and not measure(dict(c.totals), "signed").problem}
        cases = [replace(case, values="signed") if case.id in signed else case for case in cases]
    return Choice(sizes, _cases(problem, sizes, cases, measurement.dtype), measurement)


def _sizes(problem: Problem, measure: Measure, conditions: Sequence[str]) -> tuple[Sizes, Measurement]:
    def weigh(sizes: Sizes, values: str = "normal", *, runs: bool = True) -> Measurement:
        return measure(holding(sizes, conditions), values, runs=runs)

    candidates = (holding(sizes, conditions) for sizes in _candidates(problem, weigh))
    runs = ((sizes, measure(sizes)) for sizes in islice(candidates, _MAX_RUNS))
    valid: list[tuple[Sizes, Measurement]] = []
    reason = "even its smallest form is too large"
    for sizes, found in runs:
        if found.problem:
            reason = found.problem
        elif found.is_varied and found.outputs <= _COMFORTABLE.outputs:
            return sizes, found
        else:
            valid.append((sizes, found))
        if len(valid) > 2 or (valid and sizes == smaller_sizes.ladder(problem.sizes)[-1]):
            break
    if valid:
        return min(valid, key=lambda pair: (not pair[1].is_varied, pair[1].outputs))
    message = f"found no small sizes on which the module works: {reason}"
    raise FindingError(Code.UNKNOWN_INPUTS, message, next="Make the sizes in the file smaller, or write a spec.")


def _candidates(problem: Problem, measure: Measure) -> Iterator[Sizes]:
    """Comfortable sizes from the largest down, then larger ones, then those that keep some of the file's."""
    ladder = [(sizes, measure(sizes, runs=False)) for sizes in smaller_sizes.ladder(problem.sizes)]
    # A network's own layers may need many parameters, whatever the sizes.
    built_in = 3 * min((weight.parameters for _, weight in ladder if not weight.problem), default=0) // 2

    def fits(weight: Measurement, limit: Measurement) -> bool:
        return weight.inputs <= limit.inputs and weight.parameters <= max(limit.parameters, built_in)

    def crowds_the_batch(sizes: Sizes) -> bool:
        """What is fixed is so large that no case could have many rows."""
        batches = {s.name: min(s.value, _SEVERAL_TILES[0]) for s in problem.sizes if s.varies and s.is_batch}
        short = {s.name: min(sizes[s.name], _SHORT[-1]) for s in problem.sizes if s.varies}
        return bool(batches) and measure(sizes | short | batches, runs=False).inputs > _LONG_INPUTS

    yield from sorted((sizes for sizes, weight in ladder if fits(weight, _COMFORTABLE)), key=crowds_the_batch)
    yield from (s for s, weight in reversed(ladder) if fits(weight, _BEARABLE) and not fits(weight, _COMFORTABLE))
    for sizes in *smaller_sizes.last_resorts(problem.sizes), *smaller_sizes.with_some_kept(problem.sizes):
        if all(sizes != other for other, _ in ladder) and fits(measure(sizes, runs=False), _BEARABLE):
            yield sizes


def _wishes(problem: Problem, sizes: Sizes, has_reference: bool) -> Iterator[Case]:
    """Where an id comes several times, the first that is valid counts."""

    def case(name: str, reason: str, changes: Sizes, values: str = "normal") -> Case:
        return Case(name, reason, "", dict(sizes | changes), values=values)

    batches = [size.name for size in problem.sizes if size.varies and size.is_batch]
    free = [size.name for size in problem.sizes if size.varies and not size.is_batch]
    if problem.code(sizes).draws_uniformly:
        yield case("signed", "values of both signs, which torch.rand never gives", {}, "signed")
        yield case("negative", "all negative, so a padding or a start of 0 shows", {}, "negative")
        if has_reference:  # only its float64 pass can tell rounding from a fault here
            yield case("large", "large, so an overflow along the way shows", {}, "large")
    tails = {name: sizes[name] + _TAILS[turn % 4] for turn, name in enumerate(free)}
    for changes in tails, {name: sizes[name] + 5 for name in free}, *({name: tails[name]} for name in free), {}:
        yield case("ragged", "sizes that no tile divides", changes | dict.fromkeys(batches, 3))
    for names in free, *([name] for name in free):
        yield case("small", "less than half the size, and odd", {name: sizes[name] // 2 - 1 | 1 for name in names})
    yield case("batch-1", "a batch of one", dict.fromkeys(batches, 1))


def _long_cases(problem: Problem, sizes: Sizes, earlier: dict[str, Case], measure: Measure) -> Iterator[Case]:
    """For each size that no case so far takes through several tiles, as far as the file's own does."""
    varying = [size for size in problem.sizes if size.varies]
    seen = [sizes, *(case.totals for case in earlier.values())]
    least = sizes | {size.name: min(each[size.name] for each in seen) for size in varying}
    shortened = [least | {size.name: min(least[size.name], most) for size in varying} for most in _SHORT]
    for size in varying:
        longest = max(each[size.name] for each in seen)
        for wish, others in product(_SEVERAL_TILES, (least, sizes, *shortened)):
            wanted = others | {size.name: min(wish, size.value)}
            if wanted[size.name] > longest and measure(wanted, runs=False).inputs <= _LONG_INPUTS:
                yield Case(f"long-{size.name}", f"{size.name} spans several tiles", "", dict(wanted))
            if f"long-{size.name}" in earlier:
                break


def _cases(problem: Problem, sizes: Sizes, further: list[Case], dtype: str) -> tuple[Case, ...]:
    first = Case("plain", "the file's own inputs, at smaller sizes", dtype, dict(sizes))
    cases = [first, *further]
    cases += [replace(first, id=f"values-{n}", reason="other values") for n in range(len(cases), _LEAST_CASES)]
    varying = [size.name for size in problem.sizes if size.varies]
    return tuple(replace(case, dtype=dtype, sizes={name: case.sizes[name] for name in varying}) for case in cases)
