"""From a YAML file to a Spec. docs/spec.md describes the format."""

import keyword
import math
import re
from pathlib import Path
from typing import cast

from testgen.model.case import Scalar
from testgen.model.containers import FOLLOWS_CASE, ContainerKind, FormKind, ValueForm
from testgen.model.contract import (
    Argument,
    Certainty,
    Constraint,
    ExplicitCase,
    ScalarArgument,
    SizeArgument,
    TensorArgument,
    Values,
)
from testgen.model.expressions import FUNCTIONS, names_in
from testgen.model.production import LARGEST_SIZE, MOST_SHAPES
from testgen.model.promises import Accuracy, Promises
from testgen.model.spec import Spec
from testgen.spec.containers import class_name, flattened
from testgen.spec.nodes import Node, load, suggestion

_KEYS = (
    *("api", "reference", "dtypes", "dims", "where", "args", "outputs", "init", "training", "cases"),
    *("contiguous", "accuracy", "inputs", "production"),
)
_TENSOR_KEYS = ("shape", "dtype", "values", "limit", "of", "range", "elements", "optional")
_CASE_KEYS = ("id", "why", "dtype", "dims", "args", "expect")
_DTYPES = {
    **{name: name for name in ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "bool")},
    **{name: name for name in ("int8", "uint8", "int16", "int32", "int64")},
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "float": "float32",
    "fp64": "float64",
    "double": "float64",
    "fp8": "float8_e4m3fn",
    "long": "int64",
    "int": "int32",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
}
_NEED_LIMIT = (Values.INDEX, Values.DISTINCT_INDEX, Values.LENGTHS, Values.OFFSETS)
_NEEDS = {Values.STARTS: "of", Values.BETWEEN: "range", Values.EQUAL_HALVES: "range", Values.LISTED: "elements"}
_USUAL_DTYPES = {
    **dict.fromkeys((Values.INDEX, Values.DISTINCT_INDEX), "int64"),
    **dict.fromkeys((Values.LENGTHS, Values.OFFSETS, Values.STARTS, Values.INTEGER, Values.NONZERO), "int32"),
    **dict.fromkeys((Values.POSITIONS, Values.COUNTING, Values.LISTED), "int64"),
    Values.PACKED_BITS: "int32",
    Values.BOOLEAN: "bool",
}
_RESERVED = {"id", "why", "dtype", "values", *FUNCTIONS}
_MAX_RANK = 16  # inference follows no product of more sizes


def read_spec(path: Path) -> Spec:
    fields = load(path).mapping("the spec", _KEYS)
    nodes, containers = flattened(fields["args"].mapping("args") if "args" in fields else {})
    arguments = {name: _argument(name, node) for name, node in nodes.items() if name not in containers}
    for name, argument in arguments.items():
        if isinstance(argument, TensorArgument) and argument.values is Values.STARTS:
            lengths = arguments.get(argument.limit or "")
            if not (isinstance(lengths, TensorArgument) and lengths.values is Values.LENGTHS):
                raise nodes[name].error(f"{name}: `of` must name an argument whose values are lengths")
    constraints = [*_dimension_choices(fields.get("dims")), *map(_constraint, _items(fields, "where"))]
    cases = [_case(node, number) for number, node in enumerate(_items(fields, "cases"), 1)]
    for index, case in enumerate(cases):
        if any(case.id == earlier.id for earlier in cases[:index]):
            raise _items(fields, "cases")[index].error(f"the case id {case.id!r} is used twice")
    return Spec(
        path=str(path),
        api=fields["api"].text("api") if "api" in fields else None,
        reference=fields["reference"].text("reference") or "none" if "reference" in fields else None,
        arguments=arguments,
        containers=containers,
        builder=class_name(fields["inputs"], "`inputs`") if "inputs" in fields else None,
        constraints=tuple(constraints),
        production=_production(fields.get("production")),
        dtypes=tuple(dict.fromkeys(map(_dtype, _items(fields, "dtypes")))),
        outputs=tuple(node.text("an output") for node in _items(fields, "outputs")) if "outputs" in fields else None,
        init_arguments=tuple(map(_scalar, _items(fields, "init"))) if "init" in fields else None,
        training=_training(fields.get("training")),
        cases=tuple(cases),
        promises=Promises(
            tuple(dict.fromkeys(node.text("a contiguous argument") for node in _items(fields, "contiguous"))),
            _accuracy(fields["accuracy"]) if "accuracy" in fields else None,
        ),
        locations={f"{key}:": node.location for key, node in fields.items()}
        | {k: n.location for k, n in nodes.items()},
    )


def _items(fields: dict[str, Node], key: str) -> list[Node]:
    return fields[key].items() if key in fields else []


def _dtype(node: Node) -> str:
    name = re.sub(r"^(torch|tl)\.", "", node.text("a dtype").lower())
    if name not in _DTYPES:
        raise node.error(f"unknown dtype {node.text('')!r}{suggestion(name, dict.fromkeys(_DTYPES.values()))}")
    return _DTYPES[name]


def _size(node: Node, what: str = "a size") -> str:
    text = node.expression(what)
    if unusable := [n for n in names_in(text) if n in _RESERVED or n[0] == "_" or keyword.issoftkeyword(n)]:
        raise node.error(f"{unusable[0]!r} can't be the name of a dimension")
    if re.search(r"^0$|^-|\d\.|\b(True|False|and|or|not|if)\b|[=!]=|(?<![<>])[<>](?![<>])|(?<!/)/(?!/)", text):
        raise node.error(f"{what} must be a positive integer, or integer arithmetic on dimensions, not `{text}`")
    return text


def _shape(node: Node) -> tuple[str, ...]:
    if len(sizes := node.items()) > _MAX_RANK:
        raise node.error(f"a shape may have up to {_MAX_RANK} dimensions, and this has {len(sizes)}")
    return tuple(map(_size, sizes))


def _scalar(node: Node) -> Scalar:
    value = node.value()
    if isinstance(value, list):
        if not all(isinstance(item, int | float) for item in value):
            raise node.error("a list passed as a value may hold only numbers")
        return tuple(value)
    return cast(Scalar, value)


def _argument(name: str, node: Node) -> Argument:
    if node.is_list:
        return TensorArgument(name, _shape(node), certainty=Certainty.DECLARED)
    if not node.is_mapping:
        return ScalarArgument(name, _scalar(node))
    if misplaced := node.mapping(name).get("contiguous"):
        raise misplaced.error(f"`contiguous` is a key of the spec itself: write `contiguous: [{name}]` beside `args`")
    fields = node.mapping(name, (*_TENSOR_KEYS, "value", "also", "size", "type", "enum", "class", *ContainerKind))
    if "enum" in fields or "type" in fields:
        return _in_a_form(name, node)
    if "size" in fields:
        size = node.mapping(f"{name}, which is a size", ["size"])["size"]
        return SizeArgument(name, _shape(size) if size.is_list else _size(size), Certainty.DECLARED)
    if "value" in fields:
        node.mapping(f"{name}, which is a plain value", ["value", "also"])
        return ScalarArgument(name, _scalar(fields["value"]), tuple(map(_scalar, _items(fields, "also"))))
    if "shape" not in fields:
        raise node.error(f"{name} needs a `shape`, a `value` or a `size`")
    return _tensor(name, node, node.mapping(f"{name}, which is a tensor", _TENSOR_KEYS))


def _in_a_form(name: str, node: Node) -> ScalarArgument:
    is_enum = "enum" in node.mapping(name)
    fields = node.mapping(f"{name}, which is a plain value", ["enum" if is_enum else "type", "value", "also"])
    if is_enum:
        form = ValueForm(FormKind.ENUM, class_name(fields["enum"]))
    else:
        kind, known = fields["type"].text("type"), [each.value for each in FormKind if each is not FormKind.ENUM]
        if kind not in known:
            raise fields["type"].error(f"unknown type {kind!r}{suggestion(kind, known)}")
        form = ValueForm(FormKind(kind))
    if "value" not in fields and form.kind in (FormKind.ENUM, FormKind.LIST):
        raise node.error(f"{name} needs a `value`")
    value = _standing_for(form.kind, fields["value"]) if "value" in fields else FOLLOWS_CASE
    others = tuple(_standing_for(form.kind, item) for item in _items(fields, "also"))
    return ScalarArgument(name, value, others, form=form)


def _standing_for(kind: FormKind, node: Node) -> Scalar:
    if kind is FormKind.LIST:
        if not node.is_list and node.value() is not None:
            raise node.error("the value of a list is a list of numbers, and `also` is a list of such lists")
        return _scalar(node)
    text = node.text("the value")
    if node.value() is None and not (kind is FormKind.ENUM and text.lower() == "none"):  # a common member
        return None
    if kind is FormKind.DEVICE and text not in (FOLLOWS_CASE, "cpu"):
        raise node.error(f"a device is `{FOLLOWS_CASE}`, for the test's own, or `cpu`")
    return _dtype(node) if kind is FormKind.DTYPE and text != FOLLOWS_CASE else text


def _tensor(name: str, node: Node, fields: dict[str, Node]) -> TensorArgument:
    dtype = _dtype(fields["dtype"]) if "dtype" in fields else None
    values = _values(fields, dtype)
    needed = "limit" if values in _NEED_LIMIT else _NEEDS.get(values)
    for key in "limit", "of", "range", "elements":
        if (key == needed) != (key in fields):
            raise node.error(f"{name}: values that are {values} {'need' if key == needed else 'take no'} `{key}`")
    if values is Values.OFFSETS and len(fields["shape"].items()) != 1:
        raise node.error(f"{name}: offsets have one dimension")
    optional = fields["optional"].value() if "optional" in fields else False
    if not isinstance(optional, bool):
        raise fields["optional"].error("`optional` is true or false")
    return TensorArgument(
        name,
        _shape(fields["shape"]),
        dtype or _USUAL_DTYPES.get(values),
        values,
        limit=_limit(fields),
        range=_range(fields["range"]) if "range" in fields else None,
        elements=_elements(fields["elements"], _shape(fields["shape"])) if "elements" in fields else (),
        optional=optional,
        certainty=Certainty.DECLARED,
    )


def _elements(node: Node, shape: tuple[str, ...]) -> tuple[int, ...]:
    elements = tuple(value for item in node.items() if type(value := item.value()) is int)
    is_fixed = all(size.isdecimal() for size in shape)
    if not is_fixed or not len(elements) == len(node.items()) == math.prod(map(int, shape)):
        raise node.error("`elements` is one flat list of integers, which fills a shape of fixed sizes")
    return elements


def _limit(fields: dict[str, Node]) -> str | None:
    if "limit" in fields:
        return _size(fields["limit"], "a limit")
    return fields["of"].text("of") if "of" in fields else None


def _values(fields: dict[str, Node], dtype: str | None) -> Values:
    if "values" not in fields:
        if "range" in fields:
            return Values.BETWEEN
        if dtype is None or "float" in dtype:
            return Values.NORMAL
        return Values.BOOLEAN if dtype == "bool" else Values.INTEGER
    name = fields["values"].text("values").lower().replace("-", "_")
    known = [each.value for each in Values if each is not Values.BUILT]
    if name not in known:
        raise fields["values"].error(f"unknown kind of values {name!r}{suggestion(name, known)}")
    return Values(name)


def _range(node: Node) -> tuple[float, float]:
    ends = [end for item in node.items() if isinstance(end := item.value(), int | float) and math.isfinite(end)]
    if len(ends) != 2 or len(node.items()) != 2 or ends[0] > ends[1]:
        raise node.error("`range` is [lowest, highest], two numbers")
    return ends[0], ends[1]


def _constraint(node: Node) -> Constraint:
    return Constraint(node.expression("the condition"), Certainty.DECLARED, node.location)


def _training(node: Node | None) -> bool:
    if node is not None and not isinstance(node.value(), bool):
        raise node.error("training must be true or false")
    return bool(node and node.value())


def _accuracy(node: Node) -> Accuracy:
    fields = node.mapping("accuracy", ("rtol", "atol", "reason"))
    figures = {}
    for name in "rtol", "atol":
        figure = fields[name].value() if name in fields else 0
        if isinstance(figure, bool) or not isinstance(figure, int | float):
            raise fields[name].error(f"`{name}` is a number, such as 1e-3")
        figures[name] = float(figure)
    has_reason = "reason" in fields and fields["reason"].value() is not None
    accuracy = Accuracy(" ".join(fields["reason"].text("the reason").split()) if has_reason else "", **figures)
    if accuracy.problem:
        raise node.error(accuracy.problem)
    return accuracy


def _dimension_choices(node: Node | None) -> list[Constraint]:
    if node is None:
        return []
    constraints = []
    for name, choices in node.mapping("dims").items():
        if not name.isidentifier() or keyword.iskeyword(name) or not choices.items():
            raise choices.error(f"dims: {name!r} must be a name, with a size or a list of sizes")
        condition = " or ".join(f"{name} == {_size(choice)}" for choice in choices.items())
        constraints.append(Constraint(condition, Certainty.DECLARED, choices.location))
    return constraints


def _sizes(node: Node, what: str) -> dict[str, int]:
    sizes = {}
    for name, size in node.mapping(what).items():
        value = size.value()
        if type(value) is not int or value < 1:
            raise size.error(f"{name} must be a positive integer")
        sizes[name] = value
    return sizes


def _production(node: Node | None) -> tuple[dict[str, int], ...]:
    shapes = [] if node is None else node.items() if node.is_list else [node]
    if len(shapes) > MOST_SHAPES:
        raise shapes[MOST_SHAPES].error(f"`production` may list up to {MOST_SHAPES} shapes")
    found = tuple(_sizes(shape, "production") for shape in shapes)
    for shape, sizes in zip(shapes, found, strict=True):
        if not sizes or max(sizes.values()) > LARGEST_SIZE:
            raise shape.error(
                "a production shape gives dimensions their sizes, of up to 2**40, as in {B: 8, T: 131072}"
            )
    return found


def _case(node: Node, number: int) -> ExplicitCase:
    fields = node.mapping("a case", _CASE_KEYS)
    sizes = _sizes(fields["dims"], "dims") if "dims" in fields else {}
    expected = fields["expect"].value() if "expect" in fields else None
    if "expect" in fields and not _is_numbers(expected):
        raise fields["expect"].error("`expect` is a number, or nested lists of numbers")
    usual_reason = "a known answer, from the spec" if "expect" in fields else "asked for by the spec"
    return ExplicitCase(
        id=(fields["id"].text("id") if "id" in fields else "") or f"spec-{number}",
        reason=(fields["why"].text("why") if "why" in fields else "") or usual_reason,
        location=node.location,
        dtype=_dtype(fields["dtype"]) if "dtype" in fields else None,
        sizes=sizes,
        given={name: item.value() for name, item in fields["args"].mapping("args").items()} if "args" in fields else {},
        expected=expected,
    )


def _is_numbers(value: object) -> bool:
    if not isinstance(value, list):
        return isinstance(value, int | float)
    lengths = {len(item) if isinstance(item, list) else None for item in value}
    return len(lengths) == 1 and all(map(_is_numbers, value))
