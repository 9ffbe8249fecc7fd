"""How a test makes each argument, from the values that the calls gave it."""

from dataclasses import replace

from testgen.model.case import Scalar
from testgen.model.containers import root_of
from testgen.model.contract import (
    Argument,
    Certainty,
    ScalarArgument,
    SizeArgument,
    TensorArgument,
    Values,
)
from testgen.model.expressions import names_in
from testgen.model.recording import TensorNote
from testgen.recordings import integer_values, settings, tensor_values
from testgen.recordings.calls import Axis, is_same, known, varies
from testgen.recordings.sizes import CallSizes
from testgen.recordings.syllabus import Syllabus


def drawn_tensor(
    tensor: TensorArgument,
    note: TensorNote,
    inferred: TensorArgument | None,
    syllabus: Syllabus,
    sizing: CallSizes,
    is_exact: bool,
) -> TensorArgument | None:
    name = tensor.name
    is_judged = syllabus.judged is not None and root_of(name) in syllabus.judged
    if name in sizing.doubtful and not is_judged:  # else the reference would turn a wrong shape away
        tensor = replace(tensor, certainty=Certainty.GUESSED)
    if tensor_values.is_float(note):
        return tensor_values.with_floats(tensor, note, inferred, may_vary=is_judged)
    if is_exact:
        return integer_values.as_recorded(tensor, note)
    if syllabus.judged is not None and not is_judged:  # the reference may hold only for these very integers
        return integer_values.unchanged(tensor, [call.tensors[name] for call in sizing.calls if name in call.tensors])
    drawn = integer_values.with_integers(tensor, [call.tensors.get(name) for call in sizing.calls], inferred, sizing)
    if drawn and drawn.limit and drawn.values is not Values.STARTS and not names_in(drawn.limit) <= set(sizing.columns):
        return None
    return drawn and replace(drawn, certainty=max(drawn.certainty, tensor.certainty, key=list(Certainty).index))


def scalar_arguments(
    syllabus: Syllabus, sizing: CallSizes, theirs: dict[str, Argument], is_exact: bool
) -> dict[str, Argument]:
    groups, calls = syllabus.groups, syllabus.calls
    base = groups[0]
    spans = {} if is_exact else settings.size_arguments(calls)

    def product(span: tuple[Axis, ...]) -> str:
        parts = [sizing.shapes[name][axis] for name, axis in span]
        for part in parts:
            sizing.like(sizing.vector_of(part))
        return " * ".join(
            part if part.isalnum() or part.isidentifier() or len(parts) == 1 else f"({part})" for part in parts
        )

    found: dict[str, Argument] = {}
    for name in (name for name in base.model.scalars if name not in sizing.shapes):
        values = [call.scalars.get(name) for call in calls]
        read = theirs.get(name)
        is_number = all(type(value) is int for value in values) and not is_exact
        size = read.size if is_number and isinstance(read, SizeArgument) and isinstance(read.size, str) else None
        if size and (name in spans or len(set(values)) == 1) and list(sizing.vector_of(size)) == values:
            found[name] = SizeArgument(name, size)
            continue
        if name not in base.scalars or (name in spans and isinstance(spans[name], list)):
            if span := spans.get(name):
                found[name] = SizeArgument(name, tuple(map(product, span)) if isinstance(span, list) else product(span))
                continue
            sizing.conditions += _pinned(base.model.scalars[name], sizing)
        given = [each.scalars.get(name, base.model.scalars[name]) for each in groups]
        options = list({repr(value): value for value in given}.values())
        default = syllabus.interface.defaults.get(name, ...)
        if len(options) == 1 and is_same(options[0], default) and name not in syllabus.fixed:
            continue  # it is left to the source, which may vary it
        form = next((call.forms[name] for call in calls if name in call.forms), None)
        found[name] = ScalarArgument(name, options[0], tuple(options[1:]), form=form)
        is_understood = isinstance(read, ScalarArgument) and read.certainty is Certainty.INFERRED
        if len(options) == 1 and default is ... and not (is_exact or is_understood):
            sizing.conditions += _pinned(options[0], sizing)
    return found


def _pinned(value: Scalar, sizing: CallSizes) -> list[str]:
    """An integer that always equals a size may be meant to."""
    numbers = [each for each in (value if isinstance(value, tuple) else [value]) if type(each) is int and each > 1]
    constant = {name: known(column)[0] for name, column in sizing.columns.items() if not varies(column)}
    return [f"{name} == {size}" for name, size in constant.items() if size in numbers]
