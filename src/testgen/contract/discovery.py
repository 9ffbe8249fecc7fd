"""Which parameters are lists, dicts, objects, dtypes or enums: by the file's own call, an annotation, or their use."""

import ast
import re
from dataclasses import replace

import libcst as cst

from testgen.contract.classes import class_name_of
from testgen.contract.tracing import objects
from testgen.contract.tracing.trace import Learned, Use
from testgen.contract.tracing.values import DType, EnumMember, Instance, Tensor, TracedRecord, Value, leaves
from testgen.contract.walker import Walker
from testgen.model.containers import ClassName, Container, ContainerKind, FormKind, ValueForm, member_name
from testgen.source import kinds, syntax
from testgen.source.modules import Definition
from testgen.source.signature import Parameter, signature_of

LENGTHS = (3, 2, 1, 4)  # of a list, to try in turn; the first has a first item, a last, and one between
_LISTS = {"list", "List", "Sequence", "Iterable", "Collection"}
_TUPLES = {"tuple", "Tuple"}
_DICTS = {"dict", "Dict", "Mapping"}
_MAX_DEPTH = 3
_MAX_MEMBERS = 24
_ITERATES = r"\b(in|len\(|zip\(|enumerate\(|list\(|tuple\() *\b{0}\b|\b{0}\["


class Discovery:
    """Grows a structure, one parameter or one lesson at a time."""

    def __init__(self, walker: Walker, examples: dict[str, Value], length: int) -> None:
        self._walker = walker
        self._length = length
        self.structure = walker.structure
        self._add_star()
        for parameter in self.structure.flat.parameters:
            is_known = walker.sample_of(parameter.name) or walker.values_of(parameter.name)
            if parameter.name not in (*walker.spec.arguments, "normalized_shape") and not is_known:
                self._add(parameter, walker.signature.function, examples.get(parameter.name))

    def _add_star(self) -> None:
        """If the operator does more with `*args` than pass it on, and its reference can take it."""
        signature, reference = self.structure.signature, self._walker.reference
        if (
            signature.star is None
            or signature.unpacked
            or (reference and signature_of(reference.definition).star is None)
        ):
            return
        if _takes_apart(signature.function) and not any(
            each.default for each in signature.parameters if not each.keyword_only
        ):
            self.structure = replace(self.structure, signature=signature.taking([signature.star.name]))

    def _add(self, parameter: Parameter, scope: Definition, example: Value = None) -> None:
        name = parameter.name
        if "." in name:
            self.structure = replace(self.structure, declared={**self.structure.declared, name: parameter})
        if parameter.default is not None:
            self._add_default(name, self._walker.default_of(parameter, scope))
        elif parameter.starred:
            # One that is only ever passed on may be anything.
            reached = self._walker.graph.reached(self._walker.entry)
            passed_to = [each for each in reached if each.parent is None]  # and not a decorator's wrapper
            if parameter.annotation or any(map(_takes_apart, [scope, *passed_to])):
                self._add_sequence(name, ContainerKind.TUPLE, scope, [parameter.annotation], is_open=True)
        elif name.count(".") < _MAX_DEPTH and not self._add_example(name, example, scope):
            options = _alternatives(parameter.annotation)
            is_plain = any(re.fullmatch(r"[\w.]*Tensor|int|float", ast.unparse(each)) for each in options)
            if not is_plain and not any(self._add_annotated(name, each, scope) for each in options) and not options:
                self._add_by_name(name)

    def _add_default(self, name: str, default: Value) -> None:
        if isinstance(default, EnumMember):
            self._add_class(name, default.cls)
        elif isinstance(default, DType) and default.library == "torch":
            self._add_form(name, ValueForm(FormKind.DTYPE))

    def _add_by_name(self, name: str) -> None:
        if found := re.search(r"(?:^|[._])(dtype|device)$", name):
            self._add_form(name, ValueForm(FormKind(found[1])))

    def _add_example(self, name: str, example: Value, scope: Definition) -> bool:
        instance = example.instance if isinstance(example, TracedRecord) else example
        if isinstance(instance, Instance | EnumMember):
            return instance.cls is not None and self._add_class(name, instance.cls)
        if not any(isinstance(leaf, Tensor) for leaf in leaves(example)) or isinstance(example, Tensor):
            return False
        members = example if isinstance(example, dict) else dict(enumerate(example))
        if len(members) > _MAX_MEMBERS or not all(isinstance(key, str | int) for key in members):
            return False
        kind = ContainerKind.DICT if isinstance(example, dict) else ContainerKind.TUPLE
        self._put(Container(name, ContainerKind.LIST if isinstance(example, list) else kind, tuple(members)))
        for key, member in members.items():
            self._add(Parameter(member_name(name, key), "Tensor" * isinstance(member, Tensor), None), scope, member)
        return True

    def _add_annotated(self, name: str, annotation: ast.expr, scope: Definition) -> bool:
        outer = annotation.value if isinstance(annotation, ast.Subscript) else annotation
        inner = (
            [ast.unparse(each) for each in _items(annotation.slice)] if isinstance(annotation, ast.Subscript) else []
        )
        parts = tuple(ast.unparse(outer).split("."))
        found = scope.module.lookup(parts)
        if found and found[-1] in ("torch.dtype", "torch.device"):
            self._add_form(name, ValueForm(FormKind(str(found[-1]).removeprefix("torch."))))
        elif parts[-1] in _DICTS:
            self._put(Container(name, ContainerKind.DICT, ()), members=inner[-1] if inner else "")
        elif parts[-1] in _TUPLES and inner and inner[-1] != "...":
            self._add_sequence(name, ContainerKind.TUPLE, scope, inner, is_open=False)
        elif parts[-1] in _LISTS | _TUPLES and inner and inner[0] not in ("int", "float", "bool", "str"):
            kind = ContainerKind.TUPLE if parts[-1] in _TUPLES else ContainerKind.LIST
            self._add_sequence(name, kind, scope, inner[:1], is_open=True)
        else:
            return bool(found) and isinstance(found[-1], Definition) and self._add_class(name, found[-1])
        return True

    def _add_sequence(
        self, name: str, kind: ContainerKind, scope: Definition, annotations: list[str], *, is_open: bool
    ) -> None:
        annotations = annotations * self._length if is_open else annotations
        self._put(Container(name, kind, tuple(range(len(annotations)))), members="" if is_open else None)
        for place, annotation in enumerate(annotations):
            self._add(Parameter(member_name(name, place), annotation, None), scope)

    def _add_class(self, name: str, cls: Definition) -> bool:
        if not isinstance(cls.node, cst.ClassDef) or kinds.is_module_class(cls):
            return False
        called = self._named(cls)
        if objects.is_enum(cls):
            return bool(objects.enum_members(cls)) and self._add_form(name, ValueForm(FormKind.ENUM, called))
        fields = list(objects.fields_of(cls).values())
        if constructor := None if fields else cls.method("__init__"):
            fields = list(signature_of(constructor).parameters[1:])
        if len(fields) > _MAX_MEMBERS or any(each.positional_only for each in fields):
            return False
        if not fields and not constructor:
            self._put(Container(name, ContainerKind.ATTRIBUTES, (), called), members="")
            return True
        self._put(Container(name, ContainerKind.FIELDS, tuple(each.name for each in fields), called))
        for each in fields:
            self._add(Parameter(member_name(name, each.name), each.annotation, each.default), cls)
        return True

    def _named(self, cls: Definition) -> ClassName:
        name = class_name_of(cls, self._walker.graph.module, self._walker.spec)
        self.structure = replace(self.structure, classes={**self.structure.classes, name: cls})
        return name

    def _add_form(self, name: str, form: ValueForm) -> bool:
        self.structure = replace(self.structure, forms={**self.structure.forms, name: form})
        return True

    def _put(self, container: Container, members: str | None = None) -> None:
        """`members` is how they are annotated, where the container's keys or length are left open."""
        structure = self.structure
        opened = structure.open if members is None else {**structure.open, container.name: members}
        self.structure = replace(structure, containers={**structure.containers, container.name: container}, open=opened)

    def learn(self, lesson: Learned) -> bool:
        """False if nothing can be made of it."""
        use, name, scope = lesson.use, lesson.name, self._walker.signature.function
        if use is None or name.count(".") >= _MAX_DEPTH:
            return False
        if isinstance(use, Definition):
            return self._add_class(name, use)
        if isinstance(use, FormKind):
            return self._add_form(name, ValueForm(use))
        if use.kind in (ContainerKind.LIST, ContainerKind.TUPLE):
            self._add_sequence(name, use.kind, scope, [""] * int(use.key or 1), is_open=not use.key)
            return True
        return self._add_key(name, use, scope)

    def _add_key(self, name: str, use: Use, scope: Definition) -> bool:
        container = self.structure.containers.get(name, Container(name, use.kind, ()))
        member = member_name(name, use.key)
        if len(container.keys) >= _MAX_MEMBERS or member in container.members.values():
            return False
        annotation = self.structure.open.get(name, "")
        self._put(replace(container, keys=(*container.keys, use.key)), members=annotation)
        self._add(Parameter(member, "" if annotation == "Any" else annotation, None), scope)
        return True


def _takes_apart(definition: Definition) -> bool:
    """Whether it has `*args`, and loops over them, counts them or picks from them."""
    function = definition.method("forward") or definition
    star = function.node.params.star_arg if isinstance(function.node, cst.FunctionDef) else None
    return isinstance(star, cst.Param) and bool(
        re.search(_ITERATES.format(star.name.value), syntax.code(function.node))
    )


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _alternatives(annotation: str) -> list[ast.expr]:
    """Of a union, without None."""
    try:
        node = ast.parse(annotation, mode="eval").body
    except SyntaxError:
        return []
    match node:
        case ast.Constant(value=text):
            return _alternatives(text) if isinstance(text, str) else []
        case ast.BinOp(left, ast.BitOr(), right):
            parts = [left, right]
        case ast.Subscript(value=outer) if ast.unparse(outer).rpartition(".")[2] in ("Optional", "Union"):
            parts = _items(node.slice)
        case _:
            return [node]
    return [each for part in parts for each in _alternatives(ast.unparse(part))]
