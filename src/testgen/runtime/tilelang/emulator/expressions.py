"""Translates expressions, and keeps the names of one `T.prim_func`."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import tirx

from testgen.model.location import Location
from testgen.runtime.machine.accesses import AccessSite
from testgen.runtime.machine.gauges import CHOICE, Gauge, Gauges
from testgen.runtime.machine.numbers import Array, Format, Function
from testgen.runtime.tilelang.emulator import maths
from testgen.runtime.tilelang.emulator.buffers import DeclaredBuffer, packed_strides
from testgen.runtime.tilelang.emulator.dtypes import constant, converter, kind_of, unsupported
from testgen.runtime.tilelang.emulator.frame import Compute, Frame
from testgen.runtime.tilelang.emulator.nibbles import FLOAT4
from testgen.runtime.tilelang.emulator.threads import ThreadsNeeded

Node = Any  # of TVM's IR
_SCOPES = ("global", "shared", "shared.dyn", "local", "local.var", "local.fragment", "local.reducer")
_BASES = {"exp": math.e, "exp2": 2.0, "exp10": 10.0, "sigmoid": math.e}


class Expressions:
    def __init__(self, calls: dict[str, Callable[[Any, Node], Compute]], *, guarded: bool, threaded: bool) -> None:
        self.threaded = threaded
        self._calls, self._guarded = calls, guarded
        self.slots: dict[Node, int] = {}
        self._packed: dict[Node, bool] = {}
        self.aliases: dict[Node, Node] = {}  # variables that stand for their expression, wherever they are used
        self.paddings: dict[Node, Node] = {}
        self.reducers: dict[int, str] = {}  # by slot: the operation
        self.accessed: set[int] = set()  # slots of buffers
        self.written: set[int] = set()  # those that a plain store reaches
        self.analyzer = tvm.arith.Analyzer()
        self.location: Location | None = None  # of the statement being translated
        self.element: int | None = None  # inside a vector statement, the element being translated
        self.in_kernel = self.in_parallel = False
        self.by_thread = False  # each lane is a thread, as the frame will say
        self.block: Sequence[int] = (1,)  # its threads along each axis
        self.used: set[int] = set()  # slots of variables and buffers
        self.gauges = Gauges()  # of the kernel being translated
        self.polls = 0  # how many atomics have had their result used

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    def need_threads(self, what: str) -> None:
        if self.threaded and not self.by_thread:
            raise unsupported(f"{what} inside a T.Parallel or a tile operation")
        if not self.threaded:
            raise ThreadsNeeded

    def slot(self, variable: Node) -> int:
        return self.slots.setdefault(variable, len(self.slots))

    def site(self, *, accumulates: bool = False) -> AccessSite:
        """A new one, at the statement being translated."""
        return AccessSite(self.location, accumulates=accumulates)

    def kind(self, node: Node) -> Format:
        dtype = node.dtype
        return kind_of(dtype if self.element is None else dtype.with_lanes(1))

    def place(self, buffer: Node) -> DeclaredBuffer:
        scope = buffer.scope()
        kind, lanes = kind_of(buffer.dtype.with_lanes(1)), buffer.dtype.lanes
        if scope not in _SCOPES:
            raise unsupported(f"memory of the scope {scope}")
        if buffer.data not in self.slots or not is_constant(buffer.elem_offset, 0):
            raise unsupported("a tensor made from an address")
        if not self.in_kernel:
            raise unsupported("an access to a tensor outside T.Kernel")
        if scope != "global" and self._packed.setdefault(buffer.data, kind is FLOAT4) != (kind is FLOAT4):
            raise unsupported("a view of on-chip 4-bit numbers as another type")
        self.accessed.add(self.slots[buffer.data])
        self.used.add(self.slots[buffer.data])
        shape, strides = list(buffer.shape), list(buffer.strides)
        if lanes > 1:  # the elements of a vector get an axis
            shape.append(tirx.const(lanes))
            strides = strides and [*(stride * lanes for stride in strides), tirx.const(1)]
        is_fixed = all(isinstance(size, tirx.IntImm) for size in shape)
        fixed = tuple(size.value for size in shape) if is_fixed else ()
        strides = [] if is_fixed and all(map(is_constant, strides, packed_strides(fixed))) else strides
        padding = self.paddings.get(buffer.data, 0)
        if isinstance(padding, tirx.PrimExpr):
            if tirx.analysis.undefined_vars(padding):
                raise unsupported("a safe value that varies")
            padding = self.translate(padding)(None)  # type: ignore[arg-type]
        return DeclaredBuffer(
            buffer.name,
            self.slots[buffer.data],
            scope,
            kind,
            self.each(shape),
            self.each(strides),
            guarded=scope == "global" and self._guarded,
            padding=constant(padding, kind),
            fixed=fixed,
        )

    def indices(self, access: Node) -> list[Compute]:
        """The compiler counts an index from the end, if it can prove it negative."""
        pairs = zip(access.indices, access.buffer.shape, strict=True)
        indices = [index + size if self._is_negative(index) else index for index, size in pairs]
        if (dtype := access.buffer.dtype).lanes > 1:
            if self.element is None or any(index.dtype.lanes > 1 for index in indices):
                raise unsupported(f"this use of a buffer of {dtype}")
            indices.append(tirx.const(self.element))
        return self.each(indices)

    def _is_negative(self, index: Node) -> bool:
        if isinstance(index, tirx.Var) or index.dtype.lanes > 1:
            return False
        return bool(self.analyzer.const_int_bound(index).max_value < 0)

    def each(self, nodes: Sequence[Node]) -> list[Compute]:
        return [self.translate(node) for node in nodes]

    def converted(self, node: Node, kind: Format) -> Compute:
        source = self.kind(node)
        if _is_promoted(source):
            promoted = self._promoted(node)
            return lambda frame: kind.round(promoted(frame))
        value = self.translate(node)
        convert = converter(source, kind)
        return value if source is kind else lambda frame: convert(value(frame))

    def translate(self, node: Node) -> Compute:
        name = type(node).__name__
        if (operation := _operation(node)) and _is_promoted(self.kind(operation[1][0])):
            return self.converted(node, self.kind(node)) if _is_promoted(self.kind(node)) else self._promoted(node)
        if name in maths.ARITHMETIC:
            return self._applied(maths.rounded(maths.ARITHMETIC[name], self.kind(node)), [node.a, node.b])
        rule: Callable[[Node], Compute] | None = getattr(self, f"_{name}", None)
        if rule is None:
            raise unsupported(f"an expression of the kind {name}")
        return rule(node)

    def _promoted(self, node: Node) -> Compute:
        """The compiler prints C, where an integer of under 32 bits wraps only when it is cast, named or stored."""
        if (operation := _operation(node)) and _is_promoted(self.kind(operation[1][0])):
            function, operands = operation[0], [self._promoted(each) for each in operation[1]]
            return lambda frame: function(*[operand(frame) for operand in operands])
        value = self.translate(node)
        return lambda frame: value(frame).astype(np.int32)

    def _applied(self, function: Callable[..., Array], nodes: Sequence[Node]) -> Compute:
        operands = self.each(nodes)
        if len(operands) == 2:
            a, b = operands
            return lambda frame: function(a(frame), b(frame))
        return lambda frame: function(*[operand(frame) for operand in operands])

    def gauged(self, value: Compute, gauge: Gauge) -> Compute:
        """The gauge reads the lanes that are running."""

        def compute(frame: Frame) -> Array:
            result = value(frame)
            if frame.marks:
                gauge(frame.marks, frame.running(result))
            return result

        return compute

    def _choice(self, condition: Compute, then: Node, otherwise: Node) -> Compute:
        condition = self.gauged(condition, self.gauges.either(self.location, CHOICE))
        return self._chosen(condition, self.translate(then), self.translate(otherwise))

    def _exponential(self, name: str, power: Node, base: float) -> Compute:
        function, kind = maths.lookup(name, self.kind(power)), self.kind(power)
        largest = float(np.finfo(np.float16 if kind.name == "f16" else kind.held).max)
        operand = self.gauged(self.translate(power), self.gauges.exponential(self.location, base, largest))
        return lambda frame: function(operand(frame))

    def _chosen(self, condition: Compute, then: Compute, otherwise: Compute) -> Compute:
        """Each side is computed only for the lanes that take it."""

        def choose(frame: Frame) -> Array:
            holds = condition(frame)
            if not holds.ndim:
                return then(frame) if holds else otherwise(frame)
            sides = []
            for lanes, side in (holds, then), (~holds, otherwise):
                with frame.only(lanes) as taken:
                    if taken:
                        sides.append(side(frame))
            return np.where(holds, *sides) if len(sides) == 2 else sides[0]

        return choose

    # One method for each kind of node.

    def _IntImm(self, node: Node) -> Compute:
        value = constant(node.value, self.kind(node))
        return lambda frame: value

    _FloatImm = _IntImm

    def _Var(self, node: Node) -> Compute:
        if node in self.aliases:
            return self.translate(self.aliases[node])
        if node not in self.slots:
            raise unsupported(f"the variable {node.name}, which nothing defines,")
        self.used.add(slot := self.slots[node])
        return lambda frame: frame.values[slot]

    _SizeVar = _Var

    def _Cast(self, node: Node) -> Compute:
        if getattr(node, "annotations", None):
            raise unsupported("a cast with its own rounding")
        return self.converted(node.value, self.kind(node))

    def _Not(self, node: Node) -> Compute:
        return self._applied(operator.invert, [node.a])

    def _And(self, node: Node) -> Compute:
        return self._chosen(self.translate(node.a), self.translate(node.b), lambda frame: np.False_)

    def _Or(self, node: Node) -> Compute:
        return self._chosen(self.translate(node.a), lambda frame: np.True_, self.translate(node.b))

    def _Select(self, node: Node) -> Compute:
        return self._choice(self.translate(node.condition), node.true_value, node.false_value)

    def _Broadcast(self, node: Node) -> Compute:
        self.kind(node)  # raises outside a vector statement
        return self.translate(node.value)

    def _Shuffle(self, node: Node) -> Compute:
        self.kind(node)
        if self.element is None or any(part.dtype.lanes > 1 for part in node.vectors):
            raise unsupported("picking elements out of a vector")
        return self.translate(node.vectors[int(node.indices[self.element])])

    def _Ramp(self, node: Node) -> Compute:
        self.kind(node)
        if self.analyzer.const_int_bound(node.base).min_value < 0:  # the compiler may count it from the end
            raise unsupported("a slice whose start may be negative")
        return self.translate(node.base + node.stride * self.element)

    def _BufferLoad(self, node: Node) -> Compute:
        self.kind(node)
        place = self.place(node.buffer)
        indices = self.indices(node)
        site = self.site()
        if node.predicate is not None:
            raise unsupported("a predicated load")
        return lambda frame: place.load(frame, site, [index(frame) for index in indices])

    def _Call(self, node: Node) -> Compute:
        name = call_name(node)
        args = list(node.args)
        if name in self._calls:
            return self._calls[name](self, node)
        match name:
            case "tirx.if_then_else":
                return self._choice(self.converted(args[0], kind_of("bool")), *args[1:])
            case "tl.infinity":
                infinity = self.kind(node).held.type(np.inf)
                return lambda frame: infinity
            case "tirx.reinterpret":
                source = self.kind(args[0])
                target = self.kind(node)
                return self._applied(lambda x: target.decode(source.encode(x).view(target.stored)), args)
        if str(node.dtype) in ("handle", "void", ""):
            raise unsupported(maths.spelling(name))
        if base := _BASES.get(name.rpartition(".")[2].removeprefix("__")):
            return self._exponential(name, args[0], base)
        return self._applied(maths.lookup(name, self.kind(node)), args)


def _is_promoted(kind: Format) -> bool:
    return kind.held.kind in "iu" and kind.size < 4


def _operation(node: Node) -> tuple[Function, Sequence[Node]] | None:
    """The function and the operands, if C has an operator for it."""
    if function := maths.ARITHMETIC.get(type(node).__name__):
        return function, (node.a, node.b)
    function = maths.BITWISE.get(call_name(node).removeprefix("tirx."))
    return (function, list(node.args)) if function else None


def call_name(node: Node) -> str:
    return str(getattr(node.op, "name", "a call of another function")) if isinstance(node, tirx.Call) else ""


def is_constant(node: Node, value: int) -> bool:
    return isinstance(node, tirx.IntImm) and node.value == value


def walk(node: Node) -> list[Node]:
    found: list[Node] = []
    tirx.stmt_functor.post_order_visit(node, found.append)
    return found
