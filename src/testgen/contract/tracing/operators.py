"""Python's operators, on traced values."""

import libcst as cst

from testgen.contract.tracing import symbols, tensors
from testgen.contract.tracing.errors import NotFollowed
from testgen.contract.tracing.symbols import COMPARISONS, INDICES, Size, Sym
from testgen.contract.tracing.trace import Bound, CallTrace, Learned, WouldRaise, learn
from testgen.contract.tracing.values import UNKNOWN, Data, DType, EnumMember, Instance, Library, Tensor, Value, is_sizes
from testgen.model.containers import FormKind
from testgen.model.words import listing
from testgen.source import syntax

# By the names of libcst's nodes.
BINARY = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "LeftShift": "<<",
    "RightShift": ">>",
    "BitAnd": "&",
    "BitOr": "|",
    "BitXor": "^",
    "MatrixMultiply": "@",
}
COMPARE = {
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
    "Equal": "==",
    "NotEqual": "!=",
    "In": "in",
    "NotIn": "not in",
    "Is": "is",
    "IsNot": "is not",
}
_PLAIN = (str, bool, int, float, type(None), DType)
_SIGN_TESTS = ((">=", 0), ("<", 0), (">", -1), ("==", -1), ("!=", -1))
_BITWISE = ("&", "|", "^", "<<", ">>")
_LOST = "lost"


def truth(value: Value) -> Value:
    """True, False, a symbolic condition, or UNKNOWN."""
    learn(value, "flag")
    if isinstance(value, Sym):
        return symbols.truth(value)
    return bool(value) if isinstance(value, (*_PLAIN, tuple, list, dict)) else UNKNOWN


def negation(value: Value) -> Value:
    condition = truth(value)
    return UNKNOWN if condition is UNKNOWN else symbols.negate(condition)


def connect(op: str, conditions: list[Value]) -> Value:
    """`and` or `or`, where an unknown operand can be outvoted."""
    known = symbols.apply(op, *(condition for condition in conditions if condition is not UNKNOWN))
    return known if known is (op == "or") or all(c is not UNKNOWN for c in conditions) else UNKNOWN


def choose(condition: Value, a: Value, b: Value) -> Value:
    """One value for the two sides of a branch."""
    if a is b or (isinstance(a, (*_PLAIN, Sym)) and type(a) is type(b) and a == b):
        return a
    if isinstance(a, Size) and isinstance(b, Size):
        if all(symbols.is_uniform(item) for item in (condition, a, b)):
            return symbols.apply("if", condition, a, b)
        return UNKNOWN if symbols.is_uniform(a) and symbols.is_uniform(b) else a
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(choose(condition, x, y) for x, y in zip(a, b, strict=True))
    if isinstance(a, _PLAIN) and isinstance(b, _PLAIN):
        return UNKNOWN
    return b if a is None or a is UNKNOWN else a


def binary(op: str, a: Value, b: Value, trace: CallTrace) -> Value:
    if op == "@":
        learn(a, "tensor")
        learn(b, "tensor")
        return tensors.matmul(trace, a, b)
    if op in ("/", "//", "%"):
        if loaded := symbols.lone(b, "loaded"):
            trace.divisors.add(tensors.loaded_from(loaded))
        elif isinstance(b, Tensor) and b.owner:
            trace.divisors.add(b.owner)
    if op == ">>" and not isinstance(b, int) and (word := symbols.lone(a, "loaded")) and not symbols.lone(b, "loaded"):
        trace.unpacked.add(tensors.loaded_from(word))
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        if op == "/" and isinstance(b, Tensor) and b.owner:
            trace.positive.add(b.owner)
        return tensors.elementwise(trace, a, b)
    if isinstance(a, Data) or isinstance(b, Data):
        return _on_data(op, a, b, trace)
    if isinstance(a, Size) and isinstance(b, Size):
        if op in ("//", "%") and trace.launches:
            trace.launches[-1].counts.append(b)
            trace.launches[-1].divisions.append((a, b))
        return _on_sizes(op, a, b)
    if isinstance(a, tuple | list) and op == "+" and isinstance(b, tuple | list) and len(a) + len(b) < 1000:
        return [*a, *b] if isinstance(a, list) else (*a, *b)
    if isinstance(a, tuple | list) and op == "*" and isinstance(b, int) and len(a) * b < 1000:
        return a * b
    pointer = next((item for item in (a, b) if symbols.atoms(item, "pointer")), None)
    return UNKNOWN if pointer is None else _lost(pointer)


def _lost(pointer: Sym) -> Size:
    """Still a pointer into the same tensor, but we no longer know where."""
    return symbols.apply("+", pointer, symbols.atom("part", _LOST))


def is_lost(pointer: Value) -> bool:
    return any(item.text == _LOST for item in symbols.atoms(pointer, "part"))


def computed(op: str, *sizes: Size) -> Size:
    """An operator or a function on numbers that the operator's code chose, and for which it may be undefined."""
    try:
        return symbols.apply(op, *sizes)
    except (ArithmeticError, ValueError) as error:
        if any(isinstance(size, Sym) for size in sizes):
            raise
        raise NotFollowed(f"`{op}` can't be computed for {listing(map(str, sizes))}") from error


def _on_sizes(op: str, a: Size, b: Size) -> Value:
    if op in ("//", "%") and symbols.atoms(a, *INDICES) and not symbols.atoms(b, *INDICES):
        return symbols.atom("part", f"<{a} {op} {b}>", a, b, op == "%")
    result = computed(op, a, b)
    opaque = symbols.lone(result, op)
    return Data() if opaque and any(item.kind in INDICES for item in symbols.nested(result)) else result


def _on_data(op: str, a: Value, b: Value, trace: CallTrace) -> Value:
    data, other = (a, b) if isinstance(a, Data) else (b, a)
    if symbols.atoms(other, "pointer") or (op in ("+", "*") and symbols.atoms(other, "stride")):
        if data.source:
            raise Learned(data.source, "index")
        return _lost(other) if symbols.atoms(other, "pointer") else Data()
    if op in _BITWISE and data.source:
        raise Learned(data.source, "mask" if symbols.lone(other, *symbols.LOGICAL) else "integer")
    if symbols.lone(other, *symbols.LOGICAL) and op == "&":
        return other
    if op == "/" and isinstance(b, Data) and b.untouched:
        trace.positive.add(b.untouched)
    for parameter in symbols.unknowns(other):
        learn(symbols.atom(parameter.kind, parameter.text), "number")
    if op == "//":
        trace.integers.update(item.text for item in symbols.unknowns(other))
    if op == "//" and data.source:
        raise Learned(data.source, "index")
    operands = [item for item in (a, b) if isinstance(item, Data)]
    could_be_integers = op in ("+", "-", "*") and not isinstance(other, float)
    source = next((item.source for item in operands if item.source and could_be_integers), None)
    # Triton divides in float32, and lets Python's numbers take the tensor's dtype.
    return Data(op != "/" and all(item.raw for item in operands), source, shifted=True)


def compare(op: str, a: Value, b: Value, trace: CallTrace, *, in_kernel: bool) -> Value:
    if op in ("is not", "not in", "!=") and not (isinstance(a, Data | Tensor) and op == "!=" and b is not None):
        inverse = compare({"is not": "is", "not in": "in", "!=": "=="}[op], a, b, trace, in_kernel=in_kernel)
        return negation(inverse) if isinstance(inverse, Size) else inverse
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    if op == "in":
        if not isinstance(b, tuple | list | dict):
            return a in b if isinstance(a, str) and isinstance(b, str) else UNKNOWN
        if isinstance(a, DType) and a.follows_input and not in_kernel and _is_checking(trace):
            trace.listed_dtypes.update(item.name for item in b if isinstance(item, DType))
        return connect("or", [truth(compare("==", a, item, trace, in_kernel=in_kernel)) for item in b])
    if a is None or b is None:
        if op not in ("is", "==") and not in_kernel:
            raise WouldRaise  # Python can't order None, so this argument isn't optional after all
        return a is b if op in ("is", "==") else UNKNOWN
    if isinstance(a, EnumMember) and isinstance(b, EnumMember) and op in ("is", "=="):
        return a == b
    for one, other in (a, b), (b, a):
        if isinstance(other, EnumMember):
            learn(one, "object", other.cls)
        if isinstance(other, DType) and other.library == "torch":
            learn(one, "object", FormKind.DTYPE)
    a, b = (side.value if isinstance(side, EnumMember) and side.is_plain else side for side in (a, b))
    if isinstance(a, str) or isinstance(b, str):  # TileLang's dtypes are their names
        a, b = (side.name if isinstance(side, DType) and side.library == "tilelang" else side for side in (a, b))
    for one, other in (a, b), (b, a):
        if isinstance(other, str | bool | float | DType):
            learn(one, {str: "text", bool: "flag", float: "number", DType: "object"}[type(other)])
    if isinstance(a, Data) or isinstance(b, Data):
        return _compare_data(a, b)
    if isinstance(a, Tensor) and a.owner and type(b) is int and (op, b) in _SIGN_TESTS and not _is_checking(trace):
        trace.signed.add(a.owner)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return UNKNOWN if op == "is" else tensors.elementwise(trace, a, b, dtype=DType("bool"))
    op = "==" if op == "is" else op
    if isinstance(a, Size) and isinstance(b, Size):
        if in_kernel:
            _note_bound(op, a, b, trace)
        return symbols.apply(op, a, b)
    if op == "==" and isinstance(a, tuple | list) and isinstance(b, tuple | list):
        pairs = [truth(compare(op, x, y, trace, in_kernel=in_kernel)) for x, y in zip(a, b, strict=False)]
        return len(a) == len(b) and connect("and", pairs)
    if op == "==" and not isinstance(a, Library | Instance) and not isinstance(b, Library | Instance):
        return a == b if isinstance(a, _PLAIN) or isinstance(b, _PLAIN) or is_sizes(a) or is_sizes(b) else UNKNOWN
    return UNKNOWN


def _is_checking(trace: CallTrace) -> bool:
    """Whether the comparison may be there to turn the input away."""
    node = trace.place[1] if trace.place else None
    raises = isinstance(node, cst.If) and any(isinstance(part, cst.Raise) for part in syntax.walk(node))
    return raises or isinstance(node, cst.Assert | cst.Expr)


def _compare_data(a: Value, b: Value) -> Value:
    data, other = (a, b) if isinstance(a, Data) else (b, a)
    if data.source and symbols.atoms(other, "lane", "program", "loop"):
        raise Learned(data.source, "index")
    learn(other, "number")
    return Data()


def _note_bound(op: str, a: Size, b: Size, trace: CallTrace) -> None:
    if isinstance(a, float) or isinstance(b, float):
        return
    launch = trace.launches[-1]
    difference = symbols.apply("-", a, b)
    if symbols.atoms(difference, *INDICES):
        trace.integers.update(item.text for item in symbols.unknowns(difference))
    loaded = symbols.atoms(difference, "loaded")
    if loaded == symbols.atoms(difference) and () not in symbols.terms(difference):
        trace.tested_for_zero.update(map(tensors.loaded_from, loaded[:1]))
    if loaded and symbols.atoms(difference, "lane", "loop", "program") and op == "==":
        launch.matches.append((loaded[0], b if symbols.atoms(a, "loaded") else a))
    elif bound := as_bound(symbols.apply(op, a, b)):
        launch.bounds.append(bound)
        trace.lengths.update(tensors.loaded_from(item) for item in symbols.nested(bound.limit) if item.kind == "loaded")


def as_bound(condition: Value) -> Bound | None:
    """Read a comparison, either way round, as `index < limit`."""
    comparison = symbols.lone(condition, *COMPARISONS)
    if comparison is None or comparison.kind in ("==", "!=") or any(isinstance(a, float) for a in comparison.args):
        return None
    for difference in symbols.apply("-", *comparison.args), symbols.apply("-", *comparison.args[::-1]):
        limit = symbols.apply("-", 0, symbols.without(difference, INDICES - {"loaded"}))
        index = symbols.apply("+", difference, limit)
        ascending = isinstance(index, Sym) and all(coefficient > 0 for _, coefficient in index.terms)
        if ascending and max(symbols.terms(limit).values()) > 0:
            return Bound(index, limit)
    return None


def item_of(container: Value, index: Value) -> Value:
    """Of a dict, a list, a tuple or a string."""
    if isinstance(container, dict):
        if index not in container:
            raise NotFollowed("the key isn't known, or isn't among those that the dict is known to have")
    elif isinstance(index, slice):
        if not all(end is None or isinstance(end, int) for end in (index.start, index.stop, index.step)):
            raise NotFollowed("the ends of the slice aren't known numbers")
    elif not isinstance(index, int):
        raise NotFollowed("the index isn't a known number")
    elif not -len(container) <= index < len(container):
        raise NotFollowed(f"there is no item {index} among the {len(container)} that are known")
    return container[index]
