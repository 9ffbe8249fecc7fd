"""Expressions and assignment targets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import libcst as cst

from testgen.contract.tracing import builtins, objects, operators, symbols, tensors, torch_calls
from testgen.contract.tracing.errors import SKIPPABLE, NotFollowed, reason_for
from testgen.contract.tracing.language import BlockPointer, TracedLanguage
from testgen.contract.tracing.symbols import Size, Sym
from testgen.contract.tracing.tilelang.language import TileLanguage, takes_regions
from testgen.contract.tracing.tilelang.values import TracedBuffer, region_of
from testgen.contract.tracing.trace import CallTrace, Learned, Use, WouldRaise, learn
from testgen.contract.tracing.values import (
    DTYPE_ALIASES,
    DTYPE_BYTES,
    UNKNOWN,
    Data,
    DType,
    EnumMember,
    Instance,
    Launcher,
    Library,
    Method,
    OpenDict,
    Partial,
    Tensor,
    TracedFrame,
    TracedFunction,
    TracedRecord,
    Value,
    holds_tensor,
)
from testgen.model.containers import ContainerKind
from testgen.model.contract import Trait
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition

_CONSTANTS = {"True": True, "False": False, "None": None}
_UNFOLLOWED = (cst.Try, cst.Match, cst.AsName, cst.For, cst.Nonlocal, cst.StarredElement)  # they may bind names unseen
_MAX_STEPS = 200_000
_TEXTS = (cst.FormattedString, cst.ConcatenatedString)  # messages, which say nothing of the inputs
_FOR_AUTOGRAD = ("save_for_backward", "save_for_forward", "mark_non_differentiable", "mark_dirty")  # ask nothing


class OutOfSteps(Exception):
    """The walk has gone on far longer than any real wrapper takes."""


class Evaluator(ABC):
    def __init__(
        self, graph: CallGraph, trace: CallTrace, *, enters_kernels: bool = True, stops_at: Definition | None = None
    ) -> None:
        self.graph = graph
        self.trace = trace
        self.enters_kernels = enters_kernels
        self.stops_at = stops_at
        self.language: TracedLanguage | None = None  # set while inside a kernel
        self.stack: list[cst.CSTNode] = []  # the functions being walked
        self._globals: dict[Definition, Value] = {}

    @abstractmethod
    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value: ...

    def evaluate(self, node: cst.BaseExpression, frame: TracedFrame) -> Value:
        self.trace.steps += 1
        if self.trace.steps > _MAX_STEPS:
            raise OutOfSteps
        rule = getattr(self, f"_{type(node).__name__}", self._other)
        try:
            value = rule(node, frame)
            return self.language.resolved(value) if isinstance(self.language, TileLanguage) else value
        except SKIPPABLE as error:
            self.trace.skip(reason_for(error))
            return UNKNOWN

    def value_of(self, target: Definition | str) -> Value:
        if isinstance(target, str):
            library, _, name = target.rpartition(".")
            name = DTYPE_ALIASES.get(name, name)
            is_dtype = name in DTYPE_BYTES and (library in ("torch", "triton.language") or "tilelang" in library)
            return DType(name, library.partition(".")[0]) if is_dtype else Library(target)
        if isinstance(target.node, cst.FunctionDef):
            return TracedFunction(target, target.node)
        if target.value is not None and target not in self._globals:
            self._globals[target] = UNKNOWN  # in case it refers to itself
            frame = TracedFrame(target, {})
            with self.trace.inside(target, target.node):
                value = self.evaluate(target.value, frame)
            for bound in (syntax.assignment(target.node) or [()])[0]:
                self.assign(bound, value, frame)
            self._globals[target] = frame.variables.get(target.name, UNKNOWN)
        return self._globals.get(target, target)

    def assign(self, target: cst.BaseExpression, value: Value, frame: TracedFrame) -> None:
        match target:
            case cst.Name(value=name):
                frame.variables[name] = value
                if self.language is None and (dimension := symbols.lone(value, "dim")):
                    self.trace.names.setdefault(dimension, name)
            case cst.Tuple(elements=elements) | cst.List(elements=elements):
                for element, item in zip(elements, self._unpack(elements, value), strict=True):
                    self.assign(element.value, item, frame)
            case cst.Attribute(value=owner, attr=cst.Name(value=name)):
                if isinstance(instance := self.evaluate(owner, frame), Instance):
                    instance.attributes[name] = value
            case cst.Subscript(value=owner):
                container = self.evaluate(owner, frame)
                key = self._index(target, frame)
                self.trace.write(container)
                if isinstance(container, TracedBuffer) and isinstance(self.language, TileLanguage):
                    self.language.write(region_of(container, key), value)
                elif isinstance(container, dict) or (isinstance(container, list) and isinstance(key, int)):
                    container[key] = value

    def _unpack(self, elements: Sequence[cst.BaseElement], value: Value) -> list[Value]:
        if not any(isinstance(element, cst.StarredElement) for element in elements):
            learn(value, "object", Use(ContainerKind.TUPLE, len(elements)))
        items = builtins.items(value)
        if items is None:
            return [UNKNOWN] * len(elements)
        star = next((i for i, element in enumerate(elements) if isinstance(element, cst.StarredElement)), None)
        if isinstance(value, tensors.Shape) and (star != 0 or len(elements) > 2):
            self.trace.fixed_rank |= value.tensor.rank_of
        fits = len(items) == len(elements) if star is None else len(items) >= len(elements) - 1
        if not fits:
            raise WouldRaise
        if star is None:
            return items
        end = len(items) - (len(elements) - star - 1)
        return [*items[:star], items[star:end], *items[end:]]

    def attribute(self, owner: Value, name: str) -> Value:
        if name in torch_calls.ATTRIBUTES:
            learn(owner, "tensor")
        if owner is None and self.language is None:
            raise WouldRaise  # so this argument isn't optional after all
        match owner:
            case Tensor():
                return torch_calls.attribute(self.trace, owner, name)
            case TracedFunction() if name in ("compile", "get_tir"):
                return Method(owner, name)
            case Library():
                return self.value_of(f"{owner.name}.{name}")
            case Instance() if name in owner.attributes:
                return owner.attributes[name]
            case TracedRecord():
                return self.attribute(owner.instance, name)
            case EnumMember() if name in ("name", "value"):
                return getattr(owner, name)
            case Definition() if name in objects.enum_members(owner):
                return self.enum_member(owner, name)
            case Instance(cls=Definition() as cls) if name in objects.class_variables(cls):
                return self.evaluate(objects.class_variables(cls)[name], TracedFrame(cls, {}))
            case Instance(cls=Definition() as cls) if method := cls.method(name):
                function = self.value_of(method)
                if objects.is_property(method):
                    return self.call(function, [owner], {})
                return function if "staticmethod" in kinds.decorators(method) else Partial(function, (owner,))
            case Instance(open_as=str(argument)):
                raise Learned(argument, "object", Use(ContainerKind.ATTRIBUTES, name))
            case Definition() if name == "apply" and (forward := owner.method("forward")):
                return Partial(self.value_of(forward), () if owner.method("setup_context") else (Instance(),))
            case Definition() if method := owner.method(name):
                return self.value_of(method)
            case DType() if name in ("bits", "bytes"):  # TileLang's
                return DTYPE_BYTES[owner.name] * (8 if name == "bits" else 1)
            case DType() if self.language is None:
                return {"is_floating_point": owner.is_float, "itemsize": DTYPE_BYTES[owner.name]}.get(name, UNKNOWN)
        if all(condition is not UNKNOWN for condition in self.trace.path):  # else it may be behind an isinstance
            learn(owner, "object", None if self.language else Use(ContainerKind.ATTRIBUTES, name))
        return self.language.attribute(owner, name) if self.language else UNKNOWN

    def enum_member(self, cls: Definition, name: str) -> EnumMember:
        value = self.evaluate(objects.class_variables(cls)[name], TracedFrame(cls, {}))
        return EnumMember(cls, name, value, objects.is_plain_enum(cls))

    # One method for each kind of node that we follow.

    def _other(self, node: cst.BaseExpression, frame: TracedFrame) -> Value:
        if isinstance(node, _TEXTS):
            return UNKNOWN
        raise NotFollowed(f"an expression of this kind ({type(node).__name__}) isn't followed")

    def _Name(self, node: cst.Name, frame: TracedFrame) -> Value:
        scope: TracedFrame | None = frame
        while scope is not None:
            if node.value in scope.variables:
                return scope.variables[node.value]
            scope = scope.parent
        if node.value in _CONSTANTS:
            return _CONSTANTS[node.value]
        if node.value in frame.scope.variables and frame.scope.value is None:
            if self.language is None and not any(isinstance(item, _UNFOLLOWED) for item in frame.scope.body):
                raise WouldRaise  # no branch that these inputs take assigns it
            return UNKNOWN
        targets = frame.scope.resolve(node)
        return self.value_of(targets[0]) if targets else Library(f"builtins.{node.value}")

    def _Attribute(self, node: cst.Attribute, frame: TracedFrame) -> Value:
        targets = frame.scope.resolve(node)
        if targets and (isinstance(targets[0], str) or targets[0].name == node.attr.value):
            return self.value_of(targets[0])
        return self.attribute(self.evaluate(node.value, frame), node.attr.value)

    def _Integer(self, node: cst.Integer | cst.Float | cst.SimpleString, frame: TracedFrame) -> Value:
        return node.evaluated_value

    _Float = _SimpleString = _Integer

    def _Ellipsis(self, node: cst.Ellipsis, frame: TracedFrame) -> Value:
        return ...

    def _List(self, node: cst.List | cst.Tuple | cst.Set, frame: TracedFrame) -> Value:
        values: list[Value] = []
        for element in node.elements:
            value = self.evaluate(element.value, frame)
            if isinstance(element, cst.StarredElement):
                values += builtins.known_items(value, "what follows `*`")
            else:
                values.append(value)
        return tuple(values) if isinstance(node, cst.Tuple) else values

    _Tuple = _Set = _List

    def _Dict(self, node: cst.Dict, frame: TracedFrame) -> Value:
        table: dict[Value, Value] = {}
        for element in node.elements:
            value = self.evaluate(element.value, frame)
            if isinstance(element, cst.DictElement):
                table[self.evaluate(element.key, frame)] = value
            elif isinstance(value, dict):
                table.update(value)
            else:
                raise NotFollowed("the items of what follows `**` aren't known")
        return table

    def _ListComp(self, node: cst.ListComp, frame: TracedFrame) -> Value:
        inner = TracedFrame(frame.scope, {}, frame)
        return [self.evaluate(node.elt, inner) for _ in self._turns(node.for_in, inner)]

    _GeneratorExp = _ListComp

    def _DictComp(self, node: cst.DictComp, frame: TracedFrame) -> Value:
        inner = TracedFrame(frame.scope, {}, frame)
        return {
            self.evaluate(node.key, inner): self.evaluate(node.value, inner) for _ in self._turns(node.for_in, inner)
        }

    def _SetComp(self, node: cst.ListComp, frame: TracedFrame) -> Value:
        return builtins.distinct(self._ListComp(node, frame))

    def _turns(self, clause: cst.CompFor, frame: TracedFrame) -> Iterator[None]:
        for item in builtins.known_items(self.evaluate(clause.iter, frame), "what a comprehension loops over"):
            self.assign(clause.target, item, frame)
            if all(operators.truth(self.evaluate(test.test, frame)) is not False for test in clause.ifs):
                if clause.inner_for_in:
                    yield from self._turns(clause.inner_for_in, frame)
                else:
                    yield None

    def _Lambda(self, node: cst.Lambda, frame: TracedFrame) -> Value:
        return TracedFunction(frame.scope, node, frame)

    def _NamedExpr(self, node: cst.NamedExpr, frame: TracedFrame) -> Value:
        value = self.evaluate(node.value, frame)
        self.assign(node.target, value, frame)
        return value

    def _IfExp(self, node: cst.IfExp, frame: TracedFrame) -> Value:
        condition = operators.truth(self.evaluate(node.test, frame))
        if isinstance(condition, bool):
            return self.evaluate(node.body if condition else node.orelse, frame)
        return operators.choose(condition, self.evaluate(node.body, frame), self.evaluate(node.orelse, frame))

    def _UnaryOperation(self, node: cst.UnaryOperation, frame: TracedFrame) -> Value:
        value = self.evaluate(node.expression, frame)
        if isinstance(node.operator, cst.Not) or symbols.lone(value, *symbols.LOGICAL):
            return operators.negation(value)
        if isinstance(value, Size) and not isinstance(node.operator, cst.BitInvert):
            return operators.binary("*", value, -1 if isinstance(node.operator, cst.Minus) else 1, self.trace)
        if isinstance(value, Tensor):
            return value.fresh(value.shape)
        return Data(value.raw) if type(value) is Data else UNKNOWN

    def _BinaryOperation(self, node: cst.BinaryOperation, frame: TracedFrame) -> Value:
        left, right = self.evaluate(node.left, frame), self.evaluate(node.right, frame)
        return operators.binary(operators.BINARY[type(node.operator).__name__], left, right, self.trace)

    def _BooleanOperation(self, node: cst.BooleanOperation, frame: TracedFrame) -> Value:
        op = "or" if isinstance(node.operator, cst.Or) else "and"
        left = self.evaluate(node.left, frame)
        condition = operators.truth(left)
        if isinstance(condition, bool):
            return left if condition == (op == "or") else self.evaluate(node.right, frame)
        return operators.connect(op, [condition, operators.truth(self.evaluate(node.right, frame))])

    def _Comparison(self, node: cst.Comparison, frame: TracedFrame) -> Value:
        left = self.evaluate(node.left, frame)
        results = []
        for link in node.comparisons:
            right = self.evaluate(link.comparator, frame)
            op = operators.COMPARE[type(link.operator).__name__]
            if self.language is not None and op == "!=" and link.comparator.deep_equals(node.left):
                self.trace.traits.add(Trait.LOOKS_FOR_NAN)
            results.append(operators.compare(op, left, right, self.trace, in_kernel=self.language is not None))
            if results[-1] is False:
                return False
            left = right
        return operators.connect("and", [operators.truth(r) for r in results]) if len(results) > 1 else results[0]

    def _index(self, node: cst.Subscript, frame: TracedFrame) -> Value:
        items: list[Value] = []
        for element in node.slice:
            part = element.slice
            if isinstance(part, cst.Slice):
                items.append(slice(*(end and self.evaluate(end, frame) for end in (part.lower, part.upper, part.step))))
            elif isinstance(part, cst.Index):
                items.append(self.evaluate(part.value, frame))
        return tuple(items) if len(items) > 1 or isinstance(node.slice[0].comma, cst.Comma) else items[0]

    def _Subscript(self, node: cst.Subscript, frame: TracedFrame) -> Value:
        owner = self.evaluate(node.value, frame)
        index = self._index(node, frame)
        if isinstance(owner, TracedFunction):
            return Launcher(owner, index)
        if isinstance(owner, TracedBuffer) and isinstance(self.language, TileLanguage):
            region = region_of(owner, index)
            return region if any(isinstance(item, slice) for item in region.index) else self.language.read(region)
        if isinstance(owner, Library) and owner.name.startswith("tilelang."):  # `T.Tensor[shape, dtype]`
            return self.call(owner, list(index) if isinstance(index[0], tuple | list) else [index], {})
        if isinstance(owner, Tensor):
            return tensors.subscript(self.trace, owner, index)
        if self.language and isinstance(owner, Sym | Data | BlockPointer):
            return owner  # `[:, None]` changes no value
        if isinstance(index, int | str):
            learn(
                owner, "object", Use(ContainerKind.DICT, index) if isinstance(index, str) else Use(ContainerKind.LIST)
            )
        learn(owner, "tensor")
        if isinstance(owner, OpenDict) and isinstance(index, str) and index not in owner:
            raise Learned(owner.open_as, "object", Use(ContainerKind.DICT, index))
        if isinstance(owner, dict):
            if member := next((key for key in owner if isinstance(key, EnumMember)), None):
                learn(index, "object", member.cls)
            learn(index, "text")
            if isinstance(index, DType) and owner and index not in owner and all(type(k) is DType for k in owner):
                raise WouldRaise
            return operators.item_of(owner, index)
        if isinstance(owner, tensors.Shape):
            return self._in_shape(owner, index)
        return operators.item_of(owner, index) if isinstance(owner, tuple | list | str) else UNKNOWN

    def _in_shape(self, shape: tensors.Shape, index: Value) -> Value:
        if isinstance(index, slice):
            if index not in (slice(None, -1), slice(-1, None), slice(None)):
                self.trace.fixed_rank |= shape.tensor.rank_of
            return tensors.Shape(shape.tensor, operators.item_of(shape, index))
        axis = tensors.axis_of(self.trace, Tensor(tuple(shape), rank_of=shape.tensor.rank_of), index)
        return UNKNOWN if axis is None else shape[axis]

    def _Call(self, node: cst.Call, frame: TracedFrame) -> Value:
        callee = self._callee(node.func, frame)
        args: list[Value] = []
        kwargs: dict[str, Value] = {}
        lost_count = False  # after `*unknown`, we can't tell which parameter an argument goes to
        counts_axes = False  # how many arguments there are depends on a tensor's rank
        for arg in node.args:
            value = self._argument(callee, arg.value, frame)
            if arg.keyword:
                kwargs[arg.keyword.value] = value
            elif arg.star == "**" and isinstance(value, dict):
                kwargs.update(value)
            elif arg.star == "**":
                self.trace.skip("the arguments that `**` passes aren't known")
            elif not lost_count:
                items = builtins.items(value) if arg.star else [value]
                if arg.star and isinstance(callee, Launcher) and isinstance(value, tensors.Shape):
                    self.trace.fixed_rank |= value.tensor.rank_of
                    counts_axes = True
                if items is None:
                    self.trace.skip("the arguments that `*` passes aren't known, nor where those after it go")
                    lost_count = True
                    args.append(UNKNOWN)
                else:
                    args += items
        if counts_axes and not lost_count and _has_too_many(callee.kernel, args, kwargs):
            raise WouldRaise
        is_bookkeeping = isinstance(node.func, cst.Attribute) and node.func.attr.value in _FOR_AUTOGRAD
        if callee is UNKNOWN and not is_bookkeeping and holds_tensor([*args, *kwargs.values()]):
            self.trace.skip("the function that is called isn't known, nor what it does with its tensors")
        return self.call(callee, args, kwargs)

    def _argument(self, callee: Value, node: cst.BaseExpression, frame: TracedFrame) -> Value:
        """`T.copy(A[i, j], tile)` doesn't load an element: it names a corner."""
        if isinstance(node, cst.Subscript) and isinstance(callee, Library) and takes_regions(callee.name):
            owner = self.evaluate(node.value, frame)
            if isinstance(owner, TracedBuffer):
                return region_of(owner, self._index(node, frame))
        return self.evaluate(node, frame)

    def _callee(self, node: cst.BaseExpression, frame: TracedFrame) -> Value:
        if not isinstance(node, cst.Attribute) or frame.scope.resolve(node):
            callee = self.evaluate(node, frame)
            learn(callee, "object")
            return callee
        receiver = self.evaluate(node.value, frame)
        name = node.attr.value
        if self.language is None and name != "bit_length":
            learn(receiver, "text" if hasattr(str, name) and name != "split" else "tensor")
        if isinstance(receiver, Instance | Definition | Library | Tensor | None) and not name.startswith("register_"):
            return self.attribute(receiver, name)
        return Method(receiver, name)


def _has_too_many(kernel: TracedFunction, args: list[Value], kwargs: dict[str, Value]) -> bool:
    names = [param.name.value for param in syntax.named_parameters(kernel.node.params)]
    return len(args) > len(names) or not kwargs.keys().isdisjoint(names[: len(args)])
