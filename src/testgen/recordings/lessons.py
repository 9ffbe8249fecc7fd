"""From chosen calls to a spec of their inputs, and what they add to a contract."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from testgen.model.case import FLOATS, Scalar
from testgen.model.containers import root_of
from testgen.model.contract import (
    Argument,
    Contract,
    ScalarArgument,
    TensorArgument,
    Values,
)
from testgen.model.expressions import holds, names_in
from testgen.model.precedent import Habits, Precedent, RecordedSetting
from testgen.model.promises import Tolerance
from testgen.model.recording import TensorNote
from testgen.model.spec import Spec
from testgen.recordings import constructors, settings, sizes, tensor_values
from testgen.recordings.arguments import drawn_tensor, scalar_arguments
from testgen.recordings.calls import FlatCall, axes_of, is_same, known, varies
from testgen.recordings.sizes import CallSizes
from testgen.recordings.syllabus import Syllabus

_LEAST_TILE = 16


@dataclass(frozen=True)
class Lesson:
    spec: Spec
    conditions: tuple[str, ...]
    precedent: Precedent
    samples: tuple[dict[str, int], ...]  # the sizes of each call
    sentinel: tuple[str, str] | None
    weights: dict[str, str]  # those of its arguments that are the module's, and the module's names for them
    differentiated: tuple[str, ...]  # the tensors whose gradients a test asked for


def open_spec(syllabus: Syllabus, stated: Spec) -> Spec:
    """The richest call, with its sizes left for the source to relate."""
    group = max(syllabus.groups, key=lambda group: len(group.model.tensors))
    model = group.model
    dtypes = settings.tensor_dtypes(syllabus.calls) or {}
    present = {size for tensor in model.tensors.values() for size in tensor.shape}
    arguments: dict[str, Argument] = {
        name: ScalarArgument(name, value, form=model.forms.get(name))
        for name, value in group.scalars.items()
        if not (
            type(value) is int and value > 1 and value in present and root_of(name) not in syllabus.interface.defaults
        )
    }
    ranks = {name: (len(tensor.shape), dtypes.get(name)) for name, tensor in model.tensors.items()}
    arguments |= {
        name: ScalarArgument(name, value)
        for name, value in model.scalars.items()
        if isinstance(value, tuple) and name not in arguments
    }
    return replace(
        _frame(model, stated),
        arguments=arguments | stated.arguments,
        ranks={name: rank for name, rank in ranks.items() if name not in (*stated.arguments, *model.weights)},
        dtypes=(model.dtype,),
        cases=(),
        constraints=(),
    )


def _frame(model: FlatCall, stated: Spec) -> Spec:
    return replace(
        stated,
        containers=model.containers | stated.containers,
        init_arguments=None if model.call.constructor is None else constructors.arguments(model.call),
        training=stated.training or (model.call.training and "training:" not in stated.locations),
    )


def lesson_of(syllabus: Syllabus, inferred: Contract | None, stated: Spec, *, is_exact: bool = False) -> Lesson:
    """`inferred` is the source's reading of `open_spec`."""
    if is_exact:
        syllabus = syllabus.exact()
    calls, groups = syllabus.calls, syllabus.groups
    model = groups[0].model
    sizing = _fixed_sizing(model) if is_exact else _sizing(syllabus, inferred)
    theirs = {argument.name: argument for argument in inferred.arguments} if inferred else {}
    dtypes = settings.tensor_dtypes(calls) or {}
    notes = {name: group.model.tensors[name] for group in reversed(groups) for name in group.model.tensors}
    arguments: dict[str, Argument] = {}
    for name in sizing.shapes:
        tensor = TensorArgument(name, sizing.shapes[name], dtypes[name], optional=name not in model.tensors)
        read = theirs.get(name)
        drawn = drawn_tensor(
            tensor, notes[name], read if isinstance(read, TensorArgument) else None, syllabus, sizing, is_exact
        )
        if drawn is None:
            return lesson_of(syllabus, inferred, stated, is_exact=True)
        arguments[name] = drawn
    starts = [each for each in arguments.values() if isinstance(each, TensorArgument) and each.values is Values.STARTS]
    if any(getattr(arguments.get(each.limit or ""), "values", None) is not Values.LENGTHS for each in starts):
        return lesson_of(syllabus, inferred, stated, is_exact=True)
    arguments |= scalar_arguments(syllabus, sizing, theirs, is_exact)
    arguments = {name: arguments[name] for name in dict.fromkeys([*model.expressions, *arguments]) if name in arguments}
    chosen = _settings(syllabus, sizing, arguments)
    tested = stated.dtypes or _in_order({call.dtype for call in calls})
    conditions = (*sizing.conditions, *sizes.groupings(sizing), *chosen[0].needs)
    smallest = calls.index(min(groups[0].calls, key=lambda call: call.volume))
    habits = Habits(
        sizes=tuple(each for each in sizes.habits_of(sizing) if each not in conditions),
        dtypes=tested,
        options=tuple(dict.fromkeys(name for setting in chosen for name in setting.options)),
        gradients=any(call.call.has_backward for call in calls),
        tolerances=_tolerances(calls),
    )
    precedent = Precedent(
        settings=(replace(chosen[0], needs=()), *chosen[1:]),
        habits=habits,
        sizes={name: min(known(column)) for name, column in sizing.columns.items()} | sizing.sample(smallest),
        origins={name: _origin(name, notes.get(name), sizing) for name in arguments if name not in stated.arguments},
        tests=tuple(dict.fromkeys(call.call.test_file for call in calls)),
        unfaithful=tuple(name for name, note in notes.items() if tensor_values.may_have_structure(note)),
        aligned=tuple(name for name, each in arguments.items() if _were_aligned(each, calls)),
        unsigned=_unsigned(syllabus, theirs),
        training=_frame(model, stated).training,
        is_exact=is_exact,
    )
    spec = replace(_frame(model, stated), arguments=arguments | stated.arguments, dtypes=tested)
    differentiated = (n for call in calls if call.call.has_backward for n, t in call.tensors.items() if t.requires_grad)
    return Lesson(
        spec,
        tuple(dict.fromkeys(conditions)),
        precedent,
        tuple(map(sizing.sample, range(len(groups[0].calls)))),
        _sentinel(arguments, calls),
        model.weights,
        tuple(dict.fromkeys(differentiated)),
    )


def _were_aligned(argument: Argument, calls: Sequence[FlatCall]) -> bool:
    if not isinstance(argument, TensorArgument) or argument.values is not Values.OFFSETS:
        return False
    listed = [call.tensors[argument.name].elements for call in calls if argument.name in call.tensors]
    return all(each[1:-1] for each in listed) and not any(offset % _LEAST_TILE for each in listed for offset in each)


def _unsigned(syllabus: Syllabus, theirs: dict[str, Argument]) -> str | None:
    model = syllabus.groups[0].model
    is_free = getattr(theirs.get(model.leading), "values", None) is Values.NORMAL and syllabus.judged is not None
    return model.leading if is_free and tensor_values.is_uniform(model.tensors[model.leading]) else None


def _in_order(dtypes: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(dtypes, key=lambda dtype: ((*FLOATS, dtype).index(dtype), dtype)))


def _fixed_sizing(call: FlatCall) -> CallSizes:
    return CallSizes([call], shapes={name: tuple(map(str, tensor.shape)) for name, tensor in call.tensors.items()})


def _sizing(syllabus: Syllabus, inferred: Contract | None) -> CallSizes:
    model = syllabus.groups[0].model
    axes = axes_of(syllabus.calls)
    built = [*constructors.plain_values(model.call), *syllabus.kept]
    built += [known(vector)[0] for (name, _), vector in axes.items() if name in model.weights and not varies(vector)]
    built += [size for weight in model.call.weights.values() for size in weight.shape if not model.weights]
    fixed = {size for size in built if type(size) is int and size > 1}
    sizing = sizes.sizing_of(syllabus.calls, inferred, fixed, model.call.arguments)
    for tie in syllabus.ties:
        sizing.tie([sizing.shapes[name][axis] for name, axis in sorted(tie) if name in sizing.shapes])
    return sizing


def _settings(syllabus: Syllabus, sizing: CallSizes, arguments: dict[str, Argument]) -> list[RecordedSetting]:
    base, calls = syllabus.groups[0], syllabus.calls
    loose = sizes.loose_dimensions(sizing)
    entangled = sizes.entangled_dimensions(
        sizing, [name for name, each in arguments.items() if isinstance(each, ScalarArgument)]
    )
    found = []
    for group in syllabus.groups:
        numbers = [calls.index(call) for call in group.calls]
        options: dict[str, Scalar] = {name: True for name in group.model.tensors if name not in base.model.tensors}
        scalars = {n: v for n, v in group.scalars.items() if isinstance(arguments.get(n), ScalarArgument)}
        changed = {name: value for name, value in scalars.items() if not is_same(value, base.scalars.get(name))}
        # The source was read only with the plainest call's options.
        is_unread = any(isinstance(value, bool | str) for value in changed.values())
        equal = sizes.equalities(sizing, numbers)
        needs = [each for each in equal if loose & names_in(each)]
        if is_unread and syllabus.judged is None:
            needs += [each for each in sizes.equalities(sizing, range(len(calls))) if each in equal]
        samples = [sizing.sample(number) for number in numbers]
        for name in samples[0]:
            wishes = [f"{name} % {value} == 0" for value in changed.values() if type(value) is int and value > 1]
            if any(map(tensor_values.is_offsets, group.model.tensors.values())):
                wishes.append(f"{name} == 1")
            needs += [wish for wish in wishes if all(holds(wish, sample) for sample in samples)]
        needs += [f"{name} == {samples[0][name]}" for name in entangled if name in samples[0]]
        test = group.model.call.test_function
        found.append(
            RecordedSetting(
                options | changed, tuple(dict.fromkeys(needs)), test.partition("::")[2] or os.path.basename(test)
            )
        )
    return found


def _tolerances(calls: Sequence[FlatCall]) -> dict[str, Tolerance]:
    found: dict[str, Tolerance] = {}
    for call in calls:
        if call.call.tolerance:
            found[call.dtype] = call.call.tolerance.joined(found.get(call.dtype))
    return found


def _sentinel(arguments: dict[str, Argument], calls: Sequence[FlatCall]) -> tuple[str, str] | None:
    """An index tensor that held a negative number, and the argument that names that number."""
    for tensor in arguments.values():
        if isinstance(tensor, TensorArgument) and tensor.values is Values.INDEX:
            for call in (call for call in calls if tensor.name in call.tensors and call.tensors[tensor.name].low < 0):
                mark = int(call.tensors[tensor.name].low)
                named = [name for name, value in call.scalars.items() if is_same(value, mark)]
                passed = [name for name in named if name in arguments]
                return tensor.name, next(iter(passed), str(mark))
    return None


def _origin(name: str, note: TensorNote | None, sizing: CallSizes) -> str:
    if note is None:
        return "as recorded"
    made = f"; made by {', '.join(note.made_by)}" if note.made_by and "unseen" not in note.made_by else ""
    shape = "shape from the source, as recorded" if name in sizing.from_source else "shape from the calls"
    return f"{shape}, such as {list(note.shape)}{made}"
