"""The statements of a test that turn its flat inputs into lists, dicts, objects and members of enums."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from testgen.model.case import Scalar
from testgen.model.containers import FOLLOWS_CASE, ClassName, Container, ContainerKind, FormKind
from testgen.model.contract import Contract, ScalarArgument
from testgen.model.plan import InputCode
from testgen.testfile import code


def converted(argument: ScalarArgument, field: str, device: str) -> str:
    """Its value in `make_inputs`. `field` is where the case has it, if it varies. An enum's member stays a name."""
    kind = argument.form.kind if argument.form else None
    values = dict.fromkeys((argument.value, *argument.alternatives))
    if not argument.alternatives:
        return _constant(kind, argument.value, device)
    if kind in (None, FormKind.ENUM):
        return field
    if kind is FormKind.LIST:
        return f"None if {field} is None else list({field})" if None in values else f"list({field})"
    if kind is FormKind.DTYPE and not {None, FOLLOWS_CASE} & values.keys():
        return f"getattr(torch, {field})"
    entries = [f"{code.literal(value)}: {_constant(kind, value, device)}" for value in values]
    return "{" + ", ".join(entries) + f"}}[{field}]"


def _constant(kind: FormKind | None, value: Scalar, device: str) -> str:
    if kind is FormKind.DTYPE and value is not None:
        return "case.dtype" if value == FOLLOWS_CASE else f"torch.{value}"
    if kind is FormKind.DEVICE and value is not None:
        return f"torch.device({device if value == FOLLOWS_CASE else code.literal(value)})"
    return code.literal(list(value) if kind is FormKind.LIST and isinstance(value, tuple) else value)


@dataclass(frozen=True)
class Objects:
    contract: Contract
    copied: InputCode
    local: dict[str, str]

    @property
    def finds_classes(self) -> bool:
        return any(cls.file for cls in self.copied.classes.values())

    @property
    def sets_attributes(self) -> bool:
        return any(each.cls and each.kind is ContainerKind.ATTRIBUTES for each in self.contract.containers.values())

    @property
    def imports(self) -> list[str]:
        imports = ["import inspect", "import os", "import sys"] * self.finds_classes
        unknown = [c for c in self.contract.containers.values() if c.kind is ContainerKind.ATTRIBUTES and not c.cls]
        if unknown or not all(cls.copy for cls in self.copied.classes.values()):
            imports.append("from types import SimpleNamespace")
        return imports

    def statements(self, parameters: Iterable[str], *, for_operator: bool = False) -> list[str]:
        return [line for name in dict.fromkeys(parameters) for line in self._building(name, for_operator)]

    def _building(self, name: str, for_operator: bool) -> Iterator[str]:
        local = self.local[name]
        container = self.contract.containers.get(name)
        if container is not None:
            for member in container.members.values():
                yield from self._building(member, for_operator)
            yield from self._container(container, for_operator)
            return
        argument = next(each for each in self.contract.arguments if each.name == name)
        if isinstance(argument, ScalarArgument) and argument.form and argument.form.cls:
            before, cls = self._class(argument.form.cls, for_operator)
            yield from before
            may_be_none = None in (argument.value, *argument.alternatives)
            yield f"{local} = {cls}[{local}]" + f" if {local} else None" * may_be_none

    def _container(self, container: Container, for_operator: bool) -> list[str]:
        start = f"{self.local[container.name]} = "
        members = {key: self.local[member] for key, member in container.members.items()}
        if container.kind is ContainerKind.LIST:
            return [code.call(f"{start}[", list(members.values()), "]")]
        if container.kind is ContainerKind.TUPLE:
            return [f"{start}({members[0]},)" if len(members) == 1 else code.call(f"{start}(", list(members.values()))]
        if container.kind is ContainerKind.DICT:
            return [code.call(start + "{", [f"{code.literal(key)}: {item}" for key, item in members.items()], "}")]
        keywords = [f"{key}={item}" for key, item in members.items()]
        if container.cls is None:
            return [code.call(f"{start}SimpleNamespace(", keywords)]
        before, cls = self._class(container.cls, for_operator)
        if container.kind is ContainerKind.FIELDS:
            return [*before, code.call(f"{start}{cls}(", keywords)]
        return [*before, code.call(f"{start}with_attributes(", [cls, *keywords])]

    def _class(self, name: ClassName, for_operator: bool) -> tuple[list[str], str]:
        """The statement that finds it, if one is needed, and then its name."""
        cls = self.copied.classes[name]
        copy = cls.copy or "SimpleNamespace"
        if not (for_operator and cls.file):
            return [], copy + cls.inner
        arguments = ["operator_api", code.literal(cls.file), code.literal(cls.name), copy]
        return [code.call("cls = own_class(", arguments)], f"cls{cls.inner}"
