"""Which optional arguments can be moved off their defaults without changing anything else about the call."""

from dataclasses import dataclass, field, replace

import libcst as cst

from testgen.contract import conventions, docstrings
from testgen.contract.footprint import size_at
from testgen.contract.reading import Given, ParameterKind, Reading
from testgen.contract.shapes import Shapes
from testgen.contract.tensor_values import unknowable_values
from testgen.contract.ties import tie
from testgen.contract.tracing import symbols
from testgen.contract.tracing.values import Tensor, Value, leaves
from testgen.contract.walker import Walk, Walker
from testgen.model.findings import FindingError
from testgen.source.signature import Parameter

_MAX_ALTERNATIVES = 4
_MAX_MEMBERS = 8
_SOME_SIZES = (1, 2, 3, 64, 96, 4096)


@dataclass
class VariedOptions:
    full: Shapes  # with every optional tensor that we can supply
    walks: list[Walk]  # one for each accepted way to call
    tensors: dict[str, bool] = field(default_factory=dict)  # whether each also works without the others
    values: dict[str, list[Value]] = field(default_factory=dict)
    together: dict[str, Value] = field(default_factory=dict)
    apart: list[str] = field(default_factory=list)  # options that don't go with the optional tensors
    unvaried: list[str] = field(default_factory=list)
    in_place: tuple[str, tuple[str, ...]] | None = None
    unbound: list[str] = field(default_factory=list)  # those of them that the reference lacks


def explore(walker: Walker, base: Shapes) -> VariedOptions:
    options = VariedOptions(base, [base.walk])
    for parameter in walker.signature.parameters:
        given = base.walk.reading.given[parameter.name]
        if given.kind is not ParameterKind.VALUE or given.pinned:
            continue
        if walker.reference and parameter.name in walker.reference.held:
            options.unvaried.append(parameter.name)
            continue
        is_stated = parameter.name in walker.spec.arguments and any(
            parameter.name in c.given for c in walker.spec.cases
        )
        if conventions.is_in_place_name(parameter.name) and type(given.value) is bool:
            _switch_in_place(walker, parameter, base, options)
        elif walker.reference is not None and not walker.is_bound(parameter.name) and not is_stated:
            options.unbound.append(parameter.name)
        elif given.value is None and not conventions.is_axis_name(parameter.name):
            _supply(walker, parameter, base, options)
        else:
            known = [value for value in walker.values_of(parameter.name) if value != given.value]
            values = [*_alternatives(walker, parameter, given, base.walk.reading), *known]
            _vary(walker, parameter, list(dict.fromkeys(values)), base, options)
            for value in (value for value in known if _only_trips(walker, base.walk.reading, parameter, value)):
                options.values.setdefault(parameter.name, []).append(value)
        if parameter.name not in options.tensors and not options.values.get(parameter.name) and not given.chosen:
            options.unvaried.append(parameter.name)
    if options.tensors:
        options.apart = [name for name in options.values if _moves_axes(walker, name, options)]
    if _is_vouched_for(walker):
        _combine(walker, base, options)
    return options


def _moves_axes(walker: Walker, name: str, options: VariedOptions) -> bool:
    """As `head_first` does: the data fit either way, and an optional tensor only at the default."""
    full = options.full
    covered = list(filter(full.covered, options.tensors))
    values = [value for value in options.values[name] if isinstance(value, bool | str)] if covered else []
    walks = (walker.accepted_walk(full.walk.reading.changed(name, value=value)) for value in values)
    return any(t in walk.reads and not Shapes(walk).covered(t) for walk in walks if walk for t in covered)


def _switch_in_place(walker: Walker, parameter: Parameter, base: Shapes, options: VariedOptions) -> None:
    """The result is the same either way, so the reference needn't take the flag. Only where it goes differs."""
    name, value = parameter.name, not base.walk.reading.given[parameter.name].value
    other = tied_shapes(walker, base.walk.reading.changed(name, value=value), base)
    if other is None or other.walk.writes == base.walk.writes:
        _vary(walker, parameter, [value], base, options)
        return
    off, on = (base.walk, other.walk) if value else (other.walk, base.walk)
    results = [leaves(walk.trace.result) for walk in (off, on)]
    returned = {leaf.owner for leaf in results[1] if isinstance(leaf, Tensor) and not leaf.copied}
    is_alike = on.reading.shapes == off.reading.shapes and len(results[0]) == len(results[1])
    if is_alike and not off.writes and on.writes <= returned and walker.spec.outputs is None:
        options.values[name] = [value]
        options.walks.append(other.walk)
        options.in_place = name, tuple(tensor for tensor in on.reading.shapes if tensor in on.writes)


def _is_vouched_for(walker: Walker) -> bool:
    return walker.reference is not None and walker.reference.kind != "catalogue"


def _combine(walker: Walker, base: Shapes, options: VariedOptions) -> None:
    """As many as are accepted at once. A lone float has already been tried beside the optional tensors."""
    chosen = {name: values[-1 if type(values[0]) is int else 0] for name, values in options.values.items()}
    chosen = {name: value for name, value in chosen.items() if name not in options.apart}
    is_lone_float = len(chosen) == 1 and isinstance(next(iter(chosen.values())), float | tuple)
    if not chosen or is_lone_float or len(chosen) + len(options.tensors) < 2:
        return
    walk = options.full.walk
    together = {}
    for name, value in chosen.items():
        if variant := variant_of(walker, walk.reading.changed(name, value=value), options.full, base):
            walk = variant.walk
            together[name] = value
    # It mustn't ask more of the sizes, since that would narrow every other case.
    known = [demand.condition for each in options.walks for demand in each.trace.demands]
    if len(together) + len(options.tensors) > 1 and all(demand.condition in known for demand in walk.trace.demands):
        options.together = together


def _alternatives(walker: Walker, parameter: Parameter, given: Given, reading: Reading) -> list[Value]:
    if given.form:  # another dtype may be one that the operator has no code for, and doesn't turn away
        return walker.other_values(parameter, given.value)[:_MAX_MEMBERS] if given.form.cls else []
    if conventions.is_axis_name(parameter.name) and (given.value is None or type(given.value) is int):
        rank = max(map(len, reading.shapes.values()), default=0)
        return [] if conventions.annotated_kind(parameter) == "object" else _other_axes(given.value, rank, walker)
    if type(given.value) is int:
        return [1] if conventions.is_sentinel_name(parameter.name) else []
    if isinstance(given.value, tuple) and given.value and all(isinstance(item, float) for item in given.value):
        return [] if given.chosen else [tuple(map(conventions.another_value, given.value))]
    if isinstance(given.value, bool):
        return [not given.value]
    if isinstance(given.value, str):
        texts = [*walker.other_values(parameter, given.value), *_unnamed_texts(walker, parameter, reading)]
        entry = docstrings.entries(walker.signature, walker.entry).get(parameter.name, "")
        texts += docstrings.choices_beside(given.value, entry)
        return [text for text in dict.fromkeys(texts) if text != given.value][:_MAX_ALTERNATIVES]
    return [conventions.another_value(given.value)] if isinstance(given.value, float) and not given.chosen else []


def _unnamed_texts(walker: Walker, parameter: Parameter, reading: Reading) -> list[str]:
    """The operator needn't name the value that its last `else` is for."""
    if walker.reference is None:
        return []
    theirs = next((name for name, ours in walker.binding.items() if ours == parameter.name), parameter.name)
    texts = conventions.text_choices(replace(parameter, name=theirs), (walker.reference.definition,))
    named = conventions.text_choices(parameter, walker.graph.reached(walker.entry))
    if parameter.name == "reduction" and {"mean", "sum"} <= set(named) and "none" not in named:
        result = walker.walk(reading.changed(parameter.name, value="none"), enters_kernels=False).trace.result
        return ["none"] if getattr(result, "shape", None) else []  # else it has no such path
    return texts if _is_vouched_for(walker) else []


def _other_axes(default: int | None, rank: int, walker: Walker) -> list[Value]:
    """The last, the first and a middle one. Without a reference, only -1 shows that `dim` is an axis and no size."""
    if default != -1 and (walker.reference is None or not -rank <= (default or 0) < rank):
        return []
    axes = (-1, 0, 1)[: max(rank, 2)]
    return [axis for axis in axes if default is None or (axis - default) % max(rank, 2)]


def _vary(walker: Walker, parameter: Parameter, values: list[Value], base: Shapes, options: VariedOptions) -> None:
    for value in values:
        if variant := variant_of(walker, base.walk.reading.changed(parameter.name, value=value), base, base):
            options.values.setdefault(parameter.name, []).append(value)
            options.walks.append(variant.walk)


def _only_trips(walker: Walker, reading: Reading, parameter: Parameter, value: Value) -> bool:
    """The operator raises on a value that its reference vouches for, and no check of its own turns it away."""
    if value not in walker.vouched_for(parameter.name):
        return False
    alone = replace(walker, reference=None)
    rejection = alone.walk(reading.changed(parameter.name, value=value), enters_kernels=False).trace.rejection
    return rejection is not None and isinstance(rejection[1], cst.Assign)


def _as_documented(walker: Walker, parameter: Parameter, base: Shapes, options: VariedOptions) -> Given | None:
    """An optional tensor of the shape that the docstring gives it, unless a kernel is seen to index it otherwise."""
    name = parameter.name
    shape = walker.documented.get(name)
    if shape is None or name in walker.spec.arguments or conventions.annotated_kind(parameter) not in ("tensor", None):
        return None
    given = walker.supplied(parameter, "tensor")
    given = given.as_documented(shape) if given.kind is ParameterKind.TENSOR else given
    variant = variant_of(walker, options.full.walk.reading.with_given(name, given), options.full, base)
    if variant is None or variant.is_guess(name) or name not in variant.walk.reads:
        return None
    is_indexed = any(access.tensor.owner == name for access, _ in variant.footprints)
    return given if variant.covered(name) or not is_indexed else None


def _supply(walker: Walker, parameter: Parameter, base: Shapes, options: VariedOptions) -> None:
    name = parameter.name
    full = options.full
    supplied = _as_documented(walker, parameter, base, options) or walker.supplied(parameter)
    try:
        settled = walker.settle(full.walk.reading.with_given(name, supplied)).reading
    except FindingError:
        return
    given = settled.given[name]
    if given.kind is ParameterKind.VALUE and not given.guessed and not isinstance(given.value, int):
        values = [given.value, *walker.values_of(name)[1:]]
        if conventions.is_limit_name(name) and isinstance(given.value, float):
            values.append(0.0)  # `low or -inf` drops it
        _vary(walker, parameter, values, base, options)
    elif (
        given.kind is ParameterKind.TENSOR
        and (variant := variant_of(walker, settled, full, base))
        and not variant.is_guess(name)
    ):
        options.full = variant
        options.walks.append(variant.walk)
        alone = variant_of(walker, base.walk.reading.with_given(name, variant.walk.reading.given[name]), base, base)
        options.tensors[name] = alone is not None
        if alone:
            options.walks.append(alone.walk)


def tied_shapes(walker: Walker, reading: Reading, before: Shapes | None = None) -> Shapes | None:
    """The reading with its shapes tied, if it is accepted and its tensors' values can be told."""
    walk = walker.accepted_walk(reading)
    try:
        shapes = tie(walker, walk, before) if walk else None
    except FindingError:
        return None
    return None if shapes is None or unknowable_values(shapes) else shapes


def _fixes_a_stated_size(variant: Walk, before: Walk) -> bool:
    """As `B == 1` does. Any other size would have been rewritten; this one would narrow every case instead."""
    if any(given.pinned and not before.reading.given[name].pinned for name, given in variant.reading.given.items()):
        return False  # the spec asks for this option
    stated = Reading({name: given for name, given in before.reading.given.items() if given.pinned}).dimensions
    known = [demand.condition for demand in before.trace.demands]
    equalities = (symbols.lone(each.condition, "==") for each in variant.trace.demands if each.condition not in known)
    return any(
        symbols.lone(side, "dim") in stated and not symbols.atoms(other, "next_power_of_2")
        for equality in filter(None, equalities)
        for side, other in (equality.args, equality.args[::-1])
    )


def _leaves_no_sizes(variant: Walk, before: Walk) -> bool:
    """As `N // 2 == N` does, which would rule out every other case too."""
    known = [demand.condition for demand in before.trace.demands]
    for condition in (each.condition for each in variant.trace.demands if each.condition not in known):
        equality = symbols.lone(condition, "==")
        dimensions = symbols.unknowns(condition)
        is_about_one = equality and len(dimensions) == 1 and all(map(symbols.unknowns, equality.args))
        if is_about_one and not any(size_at(condition, size) for size in _SOME_SIZES):
            return True
    return False


def variant_of(walker: Walker, reading: Reading, before: Shapes, base: Shapes) -> Shapes | None:
    """Those shapes, if they also leave the other arguments as they were."""
    variant = tied_shapes(walker, reading, before)
    if variant is None:
        return None
    old, new = before.walk.reading, variant.walk.reading
    same_tensors = old.dtype == new.dtype and all(new.given[name] == old.given[name] for name in old.shapes)
    same_tensors = same_tensors and not _fixes_a_stated_size(variant.walk, before.walk)
    same_tensors = same_tensors and not _leaves_no_sizes(variant.walk, before.walk)
    as_sure = variant.is_as_sure_as(before)
    # The test names the outputs and the changed arguments once, for all of its cases.
    plain = base.walk.trace.result is not None and walker.reference is None and not base.walk.writes
    same_results = plain or len(leaves(variant.walk.trace.result)) == len(leaves(base.walk.trace.result))
    return variant if same_tensors and as_sure and same_results and variant.walk.writes == base.walk.writes else None
