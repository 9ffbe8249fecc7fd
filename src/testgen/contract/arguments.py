"""Describe each argument that the test will pass."""

import re
from dataclasses import replace

from testgen.contract import conventions, docstrings, documented_values
from testgen.contract.dimensions import Dimensions
from testgen.contract.options import VariedOptions
from testgen.contract.reading import Given, ParameterKind, is_literal
from testgen.contract.shapes import Shapes, free_sizes
from testgen.contract.tensor_values import contents_of, index_limits, is_doubtful
from testgen.contract.walker import Walker
from testgen.model.contract import (
    Argument,
    Certainty,
    Constraint,
    Narrowing,
    ScalarArgument,
    SizeArgument,
    TensorArgument,
    Values,
)
from testgen.model.words import listing
from testgen.source.reference import TensorSample
from testgen.source.signature import signature_of

_ALIGNED = re.compile(r"multiple|align|divisible|padded")
_DATA_DEPENDENT = (Values.LENGTHS, Values.OFFSETS, Values.STARTS)


def describe_arguments(
    walker: Walker, options: VariedOptions, dimensions: Dimensions, mutates: list[str], narrowing: Narrowing
) -> tuple[Argument, ...]:
    reading = options.full.walk.reading
    found: dict[str, Argument] = {}
    for name, given in reading.given.items():
        # An optional tensor that the reference doesn't take would make the two disagree.
        is_orphan = getattr(walker.spec.arguments.get(name), "optional", False) and name in options.unbound
        if name in walker.spec.arguments and not is_orphan:
            found[name] = walker.spec.arguments[name]
        elif given.kind is ParameterKind.TENSOR:
            tensor = _tensor(name, given, options, dimensions, name in mutates, narrowing)
            found[name] = _ranged(_within(tensor, walker.sample_of(name), options.full, dimensions), walker)
        elif given.kind is ParameterKind.SIZE:
            is_free = name in free_sizes(reading, index_limits(options.full).values())
            has_role = walker.reference and walker.reference.kind == "catalogue" and name in walker.binding.values()
            certainty = Certainty.GUESSED if is_free and not has_role else Certainty.INFERRED
            found[name] = SizeArgument(name, dimensions.text(given.value), certainty)
        elif given.kind is ParameterKind.LAST_SHAPE:
            found[name] = SizeArgument(name, tuple(map(dimensions.text, reading.arguments()[name])))
        elif is_literal(given.value):  # an object stands here as None, beside the question of what it is
            if given.guessed:
                certainty = Certainty.GUESSED
            elif given.chosen:
                certainty = Certainty.INFERRED
            else:
                certainty = Certainty.DECLARED
            others = tuple(options.values.get(name, ()))
            found[name] = ScalarArgument(
                name, given.value, others, certainty, vouched=walker.vouched_for(name), form=given.form
            )
    for case in walker.spec.cases:  # a scalar that a case sets has to be a column of the table
        for name, value in case.given.items():
            if isinstance(argument := found.get(name), ScalarArgument) and is_literal(value):
                alternatives = dict.fromkeys([*argument.alternatives, value])
                found[name] = replace(argument, alternatives=tuple(alternatives))  # type: ignore[arg-type]
    if any(isinstance(a, TensorArgument) and a.values in _DATA_DEPENDENT for a in found.values()):
        found = {name: _for_sequences(argument, found, walker) for name, argument in found.items()}
        found |= _plain_offsets(found, walker, options)
    return _those_to_pass(walker, found)


def _tensor(
    name: str, given: Given, options: VariedOptions, dimensions: Dimensions, is_output: bool, narrowing: Narrowing
) -> TensorArgument:
    full = options.full
    positive = narrowing.positive or any(name in walk.trace.positive for walk in options.walks)
    values, source = contents_of(full, name, positive=positive, is_output=is_output)
    if values is Values.NORMAL and narrowing.bounded:
        values = Values.BOUNDED
    limit = index_limits(full).get(name)
    sure = (
        Certainty.DECLARED if name in full.checked and values in (Values.NORMAL, Values.BOUNDED) else Certainty.INFERRED
    )
    is_guess = full.is_guess(name) or values in _DATA_DEPENDENT or is_doubtful(full, name)
    # Its integers decide where a kernel stores, and so may have to agree with another tensor's indices.
    is_guess |= values is Values.INTEGER and name in full.walk.trace.skipped_by and bool(index_limits(full))
    return TensorArgument(
        name,
        shape=tuple(map(dimensions.text, given.shape)),
        dtype=given.dtype,
        values=values,
        limit=source or (None if limit is None else dimensions.text(limit)),
        optional=name in options.tensors,
        needs_others=not options.tensors.get(name, True),
        certainty=Certainty.GUESSED if is_guess else sure,
    )


def _ranged(tensor: TensorArgument, walker: Walker) -> TensorArgument:
    is_free = tensor.values in (Values.NORMAL, Values.BOUNDED)
    limits = is_free and documented_values.range_of(tensor.name, walker.signature, walker.entry)
    return replace(tensor, values=Values.BETWEEN, range=limits) if limits else tensor


def _within(
    tensor: TensorArgument, sample: TensorSample | None, full: Shapes, dimensions: Dimensions
) -> TensorArgument:
    """The reference's domain, where it has one."""
    if sample and sample.values and (limit := full.walk.limits.get(tensor.name)):
        certainty = Certainty.GUESSED if full.is_guess(tensor.name) else Certainty.INFERRED
        return replace(tensor, values=sample.values, limit=dimensions.text(limit), certainty=certainty)
    if sample and sample.range and tensor.values is Values.INTEGER and sample.dtype:
        return replace(tensor, values=Values.BETWEEN, range=sample.range)
    if sample is None or tensor.values not in (Values.NORMAL, Values.POSITIVE, Values.BOUNDED):
        return tensor
    if sample.range:
        return replace(tensor, values=Values.BETWEEN, range=sample.range)
    return replace(tensor, values=sample.values or tensor.values)


def _plain_offsets(arguments: dict[str, Argument], walker: Walker, options: VariedOptions) -> dict[str, Argument]:
    """No guess: named as offsets, used as nothing else, and with no other tensor whose values must agree with them."""
    steering = [a for a in arguments.values() if isinstance(a, TensorArgument) and a.limit]
    entries = docstrings.entries(walker.signature, walker.entry)

    def is_plain(tensor: TensorArgument) -> bool:
        name = tensor.name
        if tensor.values is not Values.OFFSETS or name not in options.full.walk.reading.shapes:
            return False
        is_known = conventions.is_offsets_name(name) and (len(steering) == 1 or name in entries)
        plainest = options.full if tensor.optional else Shapes(options.walks[0])
        is_followed = not (options.full.is_guess(name) or is_doubtful(plainest, name))
        return is_known and is_followed and not _ALIGNED.search(entries.get(name, ""))

    guessed = [tensor for tensor in steering if tensor.certainty is Certainty.GUESSED]
    return {t.name: replace(t, certainty=Certainty.INFERRED) for t in guessed if all(map(is_plain, steering))}


def _for_sequences(argument: Argument, arguments: dict[str, Argument], walker: Walker) -> Argument:
    """With sequences of varying length, a `max_len` bounds them, and outputs are rightly left partly unwritten."""
    if argument.name in walker.spec.arguments:
        return argument
    if isinstance(argument, TensorArgument) and argument.values is Values.BLANK:
        return replace(argument, values=Values.ZEROS)
    tensors = [a for a in arguments.values() if isinstance(a, TensorArgument)]
    limits = [tensor.limit for tensor in tensors if tensor.values in _DATA_DEPENDENT[:2] and tensor.limit]
    if limits and conventions.is_longest_name(argument.name) and not isinstance(argument, TensorArgument):
        return SizeArgument(argument.name, limits[0])
    return argument


def _those_to_pass(walker: Walker, arguments: dict[str, Argument]) -> tuple[Argument, ...]:
    """Leave out the defaults that no case changes, unless the reference or a later positional argument needs them."""
    parameters = walker.signature.parameters
    reference = signature_of(walker.reference.definition).parameters if walker.reference else ()
    theirs = {walker.binding.get(parameter.name): parameter for parameter in reference}

    def is_needed(name: str) -> bool:
        argument = arguments.get(name)
        if not isinstance(argument, ScalarArgument) or argument.alternatives or name in walker.spec.arguments:
            return argument is not None
        if parameters[walker.signature.names.index(name)].default is None or argument.certainty != Certainty.DECLARED:
            return True
        if name not in theirs or theirs[name].default is None:
            return name in theirs
        return argument.value is not None and walker.default_of(theirs[name]) != argument.value

    last = max((i for i, p in enumerate(parameters) if p.positional_only and is_needed(p.name)), default=-1)
    leading = [each.name for each in parameters[: last + 1] if "." not in each.name]  # a field goes by name
    if unspellable := [name for name in leading if name not in arguments]:
        raise walker.refusal(f"the default of {listing(unspellable)} isn't a plain value, and it can't be left out")
    return tuple(arguments[p.name] for p in parameters if p.name in leading or is_needed(p.name))


def implied_constraints(arguments: tuple[Argument, ...]) -> list[Constraint]:
    """The values of the options that are sizes, and what it takes for each tensor's values to exist."""
    options = [argument for argument in arguments if isinstance(argument, SizeArgument) and argument.choices]
    conditions = [" or ".join(f"{option.size} == {n}" for n in sorted(option.choices)) for option in options]
    tensors = [argument for argument in arguments if isinstance(argument, TensorArgument)]
    for tensor in tensors:
        count = " * ".join(size if size.isidentifier() else f"({size})" for size in tensor.shape) or "1"
        segments = re.fullmatch(r"\((\w+) \+ 1\)", count)
        if tensor.values is Values.EQUAL_HALVES and tensor.shape and not tensor.shape[-1].isdecimal():
            width = tensor.shape[-1]
            conditions.append(f"{width if width.isidentifier() else f'({width})'} % 2 == 0")
        elif tensor.values is Values.DISTINCT_INDEX:
            conditions.append(f"{count} <= {tensor.limit}")
        elif tensor.values is Values.OFFSETS and segments:
            conditions.append(f"{segments[1]} <= {tensor.limit}")
        elif tensor.values is Values.OFFSETS:
            conditions += [f"{count} >= 2", f"{count} - 1 <= {tensor.limit}"]
        elif tensor.limit and tensor.values is not Values.STARTS and not tensor.limit.isidentifier():
            conditions.append(f"{tensor.limit} >= 1")
    return [Constraint(condition, Certainty.DECLARED) for condition in dict.fromkeys(conditions)]
