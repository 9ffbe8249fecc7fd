"""Integer options off their defaults. Unlike a flag, one may ask more of the sizes, or be a size itself."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

from testgen.contract import conventions
from testgen.contract.dimensions import Dimensions
from testgen.contract.options import tied_shapes, variant_of
from testgen.contract.reading import Given, ParameterKind, Reading
from testgen.contract.shapes import Shapes
from testgen.contract.tensor_values import index_limits
from testgen.contract.tracing import symbols
from testgen.contract.tracing.values import Value
from testgen.contract.walker import Walk, Walker
from testgen.model.case import Scalar
from testgen.model.contract import Argument, Certainty, ScalarArgument, SizeArgument
from testgen.model.words import words
from testgen.source.signature import Parameter

# Names that say enough for these values to be valid, even with no reference to vouch for them.
_SIGNED = (  # all of their values are tried
    (r"^(shifts?|roll)$", (-3, 1031)),  # the second wraps round several times
    (r"^diagonal$", (2, -3)),
)
_WELL_KNOWN = (
    *_SIGNED,
    (r"^(padding|pad)$", (1, 2)),
    (r"^(stride|dilation)$", (2, 3)),
    (r"^(sliding )?window( size)?$", (5, 7)),
)
# A bound that other arguments have to keep within, or a number that says nothing of the result.
_LEFT_ALONE = r"\b(max|min|len|length|total|numel|seed)\b"
_MAX_OPTIONS = 8
_MAX_LISTED = 6
_A_FEW = 2  # no case has fewer rows, unless it is about sizes of 1


@dataclass
class Integers:
    base: Shapes
    sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # now dimensions of `base`; the default first
    walks: dict[str, dict[Scalar, Walk]] = field(default_factory=dict)  # the others, with each accepted value

    def described(self, argument: Argument, dimensions: Dimensions) -> Argument:
        if isinstance(argument, SizeArgument) and argument.name in self.sizes:
            return replace(argument, choices=self.sizes[argument.name], certainty=Certainty.INFERRED)
        if isinstance(argument, ScalarArgument) and argument.name in self.walks:
            walks = self.walks[argument.name]
            return replace(argument, needs=tuple((v, need) for v in walks for need in dimensions.needs(walks[v])))
        return argument


def explore_integers(walker: Walker, untied: Reading, base: Shapes) -> Integers:
    found = Integers(base)
    listed = {p.name: _listed(walker, p, untied.given[p.name]) for p in walker.signature.parameters}
    wishes = {p.name: listed[p.name] or _wishes(walker, p, untied.given[p.name]) for p in walker.signature.parameters}
    plain = {}
    for name in [name for name in wishes if wishes[name]][:_MAX_OPTIONS]:
        default = untied.given[name].value
        attempts = {value: tied_shapes(walker, untied.changed(name, value=value)) for value in wishes[name]}
        tied = {value: shapes for value, shapes in attempts.items() if shapes}
        values: list[Value] = list(tied) if _is_signed(name) or listed[name] else list(tied)[:1]
        if all(_layout(tied[value]) == _layout(found.base) for value in values):
            plain[name] = values
            continue
        as_size = untied.with_given(name, Given(ParameterKind.SIZE, symbols.atom("dim", name)))
        is_stated = any(name in case.given for case in walker.spec.cases)
        could_be_size = type(default) is int and min(default, *values) > 0 and not is_stated
        if could_be_size and (sized := tied_shapes(walker, as_size)) and sized.is_as_sure_as(base):
            untied = as_size
            found.base = sized
            found.sizes[name] = (default, *values)
    for name, values in plain.items():
        for value in values:
            reading = found.base.walk.reading.changed(name, value=value)
            if variant := variant_of(walker, reading, found.base, found.base):
                found.walks.setdefault(name, {})[value] = variant.walk
    return found


def _listed(walker: Walker, parameter: Parameter, given: Given) -> tuple[Value, ...]:
    """The operator's own check vouches for these, but a reference that doesn't take the option would disagree."""
    if given.kind is not ParameterKind.VALUE or given.pinned or type(given.value) is not int:
        return ()
    if conventions.is_axis_name(parameter.name) or (walker.reference and not walker.is_bound(parameter.name)):
        return ()
    choices = conventions.integer_choices(parameter, walker.graph.reached(walker.entry))
    return tuple(value for value in choices if value != given.value)[:_MAX_LISTED] if given.value in choices else ()


def _wishes(walker: Walker, parameter: Parameter, given: Given) -> tuple[Value, ...]:
    name = " ".join(words(parameter.name))
    default = given.value
    if isinstance(default, tuple) and default and all(type(item) is int for item in default):
        # Unlike each other, so that a height taken for a width shows.
        each = list(dict.fromkeys(_wishes(walker, parameter, replace(given, value=default[0]))))
        both = [(a, *[b] * len(default[1:])) for a, b in pairwise(each)]
        return tuple(dict.fromkeys([*both[:1], *((*default[:-1], last) for last in each)]))
    known = next((values for pattern, values in _WELL_KNOWN if re.search(pattern, name)), ())
    is_unset = default is None and (bool(known) or conventions.annotated_kind(parameter) == "int")
    if given.kind is not ParameterKind.VALUE or given.pinned or given.guessed or not (type(default) is int or is_unset):
        return ()
    if conventions.is_axis_name(parameter.name) or conventions.is_sentinel_name(parameter.name):
        return ()  # they are varied as flags are
    if walker.reference is None:
        if default == 0 and conventions.is_count_name(parameter.name):
            return (_A_FEW,)
        return tuple(value for value in known if value != default)
    if re.search(_LEFT_ALONE, name) or not walker.reference_uses(parameter.name):
        return ()
    return tuple(value for value in (*known, *_near(default or 0)) if value != default)


def _near(default: int) -> tuple[int, ...]:
    """Values of the default's own sort: a power of two stays one, and an odd window stays odd."""
    if default <= 1:
        return (2, 3) if default == 1 else (3, 1)
    if default % 2:
        return default + 2, default - 2
    return (3, 4, 1) if default == 2 else (default // 2, 2 * default)


def _is_signed(name: str) -> bool:
    return any(re.search(pattern, " ".join(words(name))) for pattern, _ in _SIGNED)


def _layout(shapes: Shapes) -> tuple[object, ...]:
    return shapes.walk.reading.shapes, index_limits(shapes)
