"""How the flat arguments of a reading make up the operator's parameters."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from testgen.contract.classes import stated_class
from testgen.contract.reading import Reading
from testgen.contract.tracing import objects
from testgen.contract.tracing.interpreter import Interpreter
from testgen.contract.tracing.values import DTYPE_BYTES, UNKNOWN, DType, Instance, OpenDict, Value
from testgen.model.containers import FOLLOWS_CASE, ClassName, Container, ContainerKind, FormKind, ValueForm, root_of
from testgen.model.contract import ScalarArgument
from testgen.model.findings import Code, FindingError
from testgen.model.spec import Spec
from testgen.model.words import listing
from testgen.source import kinds
from testgen.source.modules import Definition, Module, Referent
from testgen.source.reference import Reference
from testgen.source.signature import Parameter, Signature, signature_of


@dataclass(frozen=True)
class Structure:
    signature: Signature
    containers: Mapping[str, Container] = field(default_factory=dict)
    classes: Mapping[ClassName, Referent] = field(default_factory=dict)
    declared: Mapping[str, Parameter] = field(default_factory=dict)  # members whose annotation or default is known
    forms: Mapping[str, ValueForm] = field(default_factory=dict)  # of the arguments that the spec doesn't state
    # Containers whose length we chose, or whose keys are learned from their use; with how the members are annotated.
    open: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def flat(self) -> Signature:
        leaves = [leaf for parameter in self.signature.parameters for leaf in self._leaves(parameter)]
        return replace(self.signature, parameters=tuple(leaves))

    def _leaves(self, parameter: Parameter) -> Iterator[Parameter]:
        if parameter.name not in self.containers:
            yield parameter
            return
        for name in self.containers[parameter.name].members.values():
            member = self.declared.get(name, Parameter(name, "", None))
            yield from self._leaves(replace(member, positional_only=parameter.positional_only))

    @property
    def chosen_lengths(self) -> list[str]:
        return [name for name in self.open if self.containers[name].is_sequence]

    def scope_of(self, name: str) -> Definition:
        """Where its default is written."""
        around = self.containers.get(name.rpartition(".")[0])
        return self.local_class(around.cls if around else None) or self.signature.function

    def choices(self, form: ValueForm) -> list[str]:
        """The values that there are, the likeliest first."""
        cls = self.local_class(form.cls)
        return (
            objects.enum_members(cls) if cls else [FOLLOWS_CASE, *(DTYPE_BYTES if form.kind is FormKind.DTYPE else ())]
        )

    def holding(self, passed: Collection[str]) -> dict[str, Container]:
        """The containers, without the fields that are left at their defaults."""
        return {
            name: replace(each, keys=tuple(key for key, member in each.members.items() if member in passed))
            for name, each in self.containers.items()
        }

    def assembled(self, reading: Reading, interpreter: Interpreter) -> dict[str, Value]:
        """By the operator's parameters."""
        leaves = reading.arguments()

        def value_of(name: str) -> Value:
            if container := self.containers.get(name):
                members = {key: value_of(member) for key, member in container.members.items()}
                return self._built(container, members, interpreter)
            form = reading.given[name].form
            if form is None or leaves[name] is None:
                return leaves[name]
            return self._converted(leaves[name], form, reading, interpreter)

        return {name: value_of(name) for name in self.signature.names}

    def local_class(self, name: ClassName | None) -> Definition | None:
        found = self.classes.get(name) if name else None
        return found if isinstance(found, Definition) and found.value is None else None

    def _built(self, container: Container, members: dict[Value, Value], interpreter: Interpreter) -> Value:
        if container.is_sequence:
            return (list if container.kind is ContainerKind.LIST else tuple)(members.values())
        if container.kind is ContainerKind.DICT:
            if container.name not in self.open:
                return members
            table = OpenDict(members)
            table.open_as = container.name
            return table
        cls = self.local_class(container.cls)
        if cls and container.kind is ContainerKind.FIELDS:
            return interpreter.call(cls, [], members)
        return Instance(cls, members, container.name if container.name in self.open else None)

    def _converted(self, value: Value, form: ValueForm, reading: Reading, interpreter: Interpreter) -> Value:
        if form.kind is FormKind.DTYPE:
            return DType(reading.dtype, follows_input=True) if value == FOLLOWS_CASE else DType(value)
        if form.kind is FormKind.LIST:
            return list(value)
        cls = self.local_class(form.cls)
        return interpreter.enum_member(cls, value) if cls and value in objects.enum_members(cls) else UNKNOWN


def stated_structure(module: Module, entry: Definition, spec: Spec) -> Structure:
    """What the spec says, held against the source."""
    roots = list(dict.fromkeys(map(root_of, [*spec.arguments, *spec.ranks, *spec.containers])))
    signature = signature_of(entry).taking(roots)
    for name in [*spec.arguments, *spec.containers]:
        is_member = any(name in each.members.values() for each in spec.containers.values())
        if not is_member and (name not in signature.names or not name.isidentifier()):
            message = f"{entry.name} has no argument {name!r}; it takes {listing(signature.names)}"
            raise FindingError(Code.BAD_SPEC, message, where=spec.locations.get(name))
    star = signature.star.name if signature.star else ""
    if star in roots and not (star in spec.containers and spec.containers[star].is_sequence):
        message = f"{star} stands for several arguments, so it is `{{tuple: [...]}}`"
        raise FindingError(Code.BAD_SPEC, message, where=spec.locations.get(star))
    scalars = [each for each in spec.arguments.values() if isinstance(each, ScalarArgument)]
    named = {each.name: each.cls for each in spec.containers.values()}
    named |= {each.name: each.form.cls for each in scalars if each.form}
    classes = {cls: stated_class(cls, name, module, spec) for name, cls in named.items() if cls}
    structure = Structure(signature, spec.containers, classes)
    problems = {each.name: _misfit(each, structure) for each in spec.containers.values()}
    problems |= {each.name: _stray_member(each, structure) for each in scalars}
    for name in filter(problems.get, problems):
        raise FindingError(Code.BAD_SPEC, f"{name}: {problems[name]}", where=spec.locations.get(name))
    return structure


def _misfit(container: Container, structure: Structure) -> str | None:
    cls = structure.local_class(container.cls)
    if cls is None:
        return None
    if container.kind is ContainerKind.ATTRIBUTES:
        return "a named tuple has `fields`, and not `attributes`" if objects.is_named_tuple(cls) else None
    fields = objects.fields_of(cls)
    if strange := [key for key in container.keys if fields and key not in fields]:
        return f"{cls.name} has no field {strange[0]!r}; it has {listing(fields)}"
    required = [name for name, each in fields.items() if not each.default] or kinds.required_constructor_arguments(cls)
    missing = [name for name in required if name not in container.keys and (not fields or name in fields)]
    return f"{cls.name} also needs {listing(missing)}" if missing else None


def _stray_member(argument: ScalarArgument, structure: Structure) -> str | None:
    cls = structure.local_class(argument.form.cls) if argument.form else None
    if cls is None:
        return None
    members = objects.enum_members(cls)
    strange = [value for value in (argument.value, *argument.alternatives) if value not in (None, *members)]
    if strange and not members:
        return f"{cls.name} isn't an enum"
    return f"{cls.name} has no member {strange[0]!r}; it has {listing(members)}" if strange else None


def passing_on(reference: Reference, entry: Definition, parameters: Collection[str]) -> Reference:
    """With the `*args` and the further keywords among these parameters bound too, as far as it can take them."""
    ours, theirs = signature_of(entry), signature_of(reference.definition)
    gone = set(ours.unpacked).difference(parameters)  # a spec states `*args` as a whole
    binding = {name: given for name, given in reference.binding.items() if given not in gone}
    for name in parameters:
        if name in ours.names or name in binding.values():
            continue
        if ours.star and name == ours.star.name:
            is_in_order = all(each.name in binding for each in theirs.parameters if not each.keyword_only)
            binding |= {theirs.star.name: name} if theirs.star and is_in_order else {}
        elif name in theirs.names or theirs.takes_keywords:
            binding.setdefault(name, name)
    return reference if binding == reference.binding else replace(reference, binding=binding)


def call_by_name(interpreter: Interpreter, callee: Value, signature: Signature, values: dict[str, Value]) -> Value:
    star = next((each.name for each in signature.parameters if each.starred and each.name in values), None)
    if star is None:
        places = [name for name in signature.unpacked if name in signature.names and name in values]
        keywords = {name: value for name, value in values.items() if name not in places}
        return interpreter.call(callee, [values[name] for name in places], keywords)
    leading = signature.names[: signature.names.index(star)]
    rest = values[star] if isinstance(values[star], tuple | list) else [values[star]]
    keywords = {name: value for name, value in values.items() if name not in (*leading, star)}
    return interpreter.call(callee, [*(values.get(name, UNKNOWN) for name in leading), *rest], keywords)
