"""The nested arguments of a spec, laid flat."""

import keyword

from testgen.model.containers import ClassName, Container, ContainerKind, member_name
from testgen.spec.nodes import Node

_MAX_ARGUMENTS = 250


def flattened(arguments: dict[str, Node]) -> tuple[dict[str, Node], dict[str, Container]]:
    """Every argument and every member by its path, and those of them that are containers."""
    nodes: dict[str, Node] = {}
    containers: dict[str, Container] = {}

    def add(name: str, node: Node) -> None:
        if name in nodes:
            raise node.error(f"two arguments would both be called {name}")
        if len(nodes) == _MAX_ARGUMENTS:
            raise node.error(f"a spec may have up to {_MAX_ARGUMENTS} arguments, with those in containers")
        nodes[name] = node
        fields = node.mapping(name) if node.is_mapping else {}
        kind = next((kind for kind in ContainerKind if kind in fields), None)
        if kind is None:
            if "class" in fields:
                raise node.error(f"{name}: a `class` needs `fields` or `attributes`")
            return
        members = _members(name, kind, node)
        cls = class_name(fields["class"]) if "class" in fields else None
        containers[name] = Container(name, kind, tuple(members), cls)
        for key, member in members.items():
            add(member_name(name, key), member)

    for name, node in arguments.items():
        add(name.removeprefix("*"), node)
    return nodes, containers


def _members(name: str, kind: ContainerKind, node: Node) -> dict[str | int, Node]:
    is_object = kind in (ContainerKind.FIELDS, ContainerKind.ATTRIBUTES)
    what = "an object" if is_object else f"a {kind}"
    fields = node.mapping(f"{name}, which is {what}", [kind.value, "class"] if is_object else [kind.value])
    inside = fields[kind]
    if kind in (ContainerKind.LIST, ContainerKind.TUPLE):
        if not inside.is_list:
            raise inside.error(f"{name}: `{kind}` takes a list of its items, as in `{kind}: [[M, N], [K, N]]`")
        return dict(enumerate(inside.items()))
    if kind is ContainerKind.FIELDS and "class" not in fields:
        raise node.error(f"{name}: `fields` need a `class`; an object of no particular class has `attributes`")
    members: dict[str | int, Node] = {}
    for (text, member), key in zip(inside.mapping(f"`{kind}` of {name}").items(), inside.keys(), strict=True):
        if is_object and not _is_name(text):
            raise key.error(f"{name}: {text!r} can't be the name of an attribute")
        number = key.value()
        members[number if type(number) is int else text] = member
    return members


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def class_name(node: Node, what: str = "a class") -> ClassName:
    file, _, name = node.text(what).rpartition(":")
    if not all(map(_is_name, name.split("."))):
        raise node.error(f"{what} is NAME or FILE:NAME, and {name!r} isn't a name")
    return ClassName(name, file or None)
