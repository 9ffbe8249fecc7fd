"""Symbolic sizes: polynomials with integer coefficients, over atoms that stand for everything else."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

from testgen.contract.tracing.errors import NotFollowed
from testgen.model.expressions import FUNCTIONS, OPERATORS, SIGNS, parse

COMPARISONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}  # each with its negation
LOGICAL = {*COMPARISONS, "and", "or"}
# Atoms that vary within a launch. A `lane` is a tl.arange; a `part` is the quotient or remainder of other indices.
INDICES = {"lane", "program", "loop", "part", "loaded"}
# A `parameter` could be anything yet; a `number` is a scalar that may still turn out to be a size.
UNKNOWNS = ("dim", "parameter", "number")
_MAX_TEXT = 1500


class TooComplex(NotFollowed):
    def __str__(self) -> str:
        return "an expression grows too large to follow"


@dataclass(frozen=True, order=True)
class Atom:
    text: str
    kind: str = field(compare=False)  # an unknown, an index, stride, tuned, extent, pointer, an operator or a function
    args: tuple[Size, ...] = field(default=(), compare=False)


Monomial = tuple[Atom, ...]


@dataclass(frozen=True)
class Sym:
    terms: tuple[tuple[Monomial, int], ...]

    @cached_property
    def text(self) -> str:
        ordered = sorted(self.terms, key=lambda term: not term[0])
        products = []
        for monomial, coefficient in ordered:
            factors = [item.text for item in monomial]
            if coefficient != 1 or not monomial:
                factors.insert(0, str(coefficient))
            products.append(" * ".join(factors))
        return " + ".join(products).replace("+ -1 * ", "- ").replace("+ -", "- ")

    def __repr__(self) -> str:
        return self.text


Size = int | float | Sym


def atom(kind: str, text: str, *args: Size) -> Sym:
    if len(text) > _MAX_TEXT:
        raise TooComplex
    return Sym((((Atom(text, kind, args),), 1),))


def lone(value: object, *kinds: str) -> Atom | None:
    """The atom that `value` consists of, if it is just one, and of one of these kinds."""
    if isinstance(value, Sym) and len(value.terms) == 1:
        monomial, coefficient = value.terms[0]
        if coefficient == 1 and len(monomial) == 1 and (not kinds or monomial[0].kind in kinds):
            return monomial[0]
    return None


def terms(value: Size) -> dict[Monomial, int]:
    return dict(value.terms) if isinstance(value, Sym) else {(): int(value)}


def from_terms(pairs: Iterable[tuple[Monomial, int]]) -> Size:
    total: Counter[Monomial] = Counter()
    for monomial, coefficient in pairs:
        total[tuple(sorted(monomial))] += coefficient
    kept = sorted((monomial, coefficient) for monomial, coefficient in total.items() if coefficient)
    if len(kept) > 64 or any(len(monomial) > 16 or abs(c) > 2**128 for monomial, c in kept):
        raise TooComplex
    return Sym(tuple(kept)) if any(monomial for monomial, _ in kept) else total[()]


def atoms(value: object, *kinds: str) -> list[Atom]:
    """The atoms of the polynomial itself, without those nested in them."""
    found = (item for monomial, _ in value.terms for item in monomial) if isinstance(value, Sym) else ()
    return list(dict.fromkeys(item for item in found if not kinds or item.kind in kinds))


def nested(value: object, *, skip: str = "") -> Iterator[Atom]:
    for item in atoms(value):
        if item.kind != skip:
            yield item
            for arg in item.args:
                yield from nested(arg, skip=skip)


def unknowns(value: object, *, skip: str = "") -> list[Atom]:
    """The dimensions and parameters that a size depends on."""
    return list(dict.fromkeys(item for item in nested(value, skip=skip) if item.kind in UNKNOWNS))


def is_uniform(value: object) -> bool:
    """Fixed by the inputs' sizes alone."""
    varying = (*INDICES, "pointer", "tuned", "extent")
    return isinstance(value, Size) and not any(item.kind in varying for item in nested(value))


def product(factors: Iterable[Size]) -> Size:
    return fold("*", [1, *factors])


def fold(op: str, sizes: Iterable[Size]) -> Size:
    return reduce(lambda a, b: apply(op, a, b), sizes)


def divide(value: Size, divisor: Size) -> Size | None:
    """The exact quotient, where the polynomials show one."""
    if value == divisor:
        return 1
    if isinstance(value, float) or isinstance(divisor, float) or len(terms(divisor)) != 1 or divisor == 0:
        return None
    ((factors, scale),) = terms(divisor).items()
    quotient = []
    for monomial, coefficient in terms(value).items():
        if coefficient % scale or Counter(factors) - Counter(monomial):
            return None
        quotient.append((tuple((Counter(monomial) - Counter(factors)).elements()), coefficient // scale))
    return from_terms(quotient)


def coefficient_of(value: Size, item: Atom) -> Size:
    return from_terms((tuple(a for a in m if a != item), c) for m, c in terms(value).items() if item in m)


def without(value: Size, kinds: Iterable[str]) -> Size:
    """The terms that hold no atom of these kinds."""
    dropped = set(kinds)
    return from_terms((m, c) for m, c in terms(value).items() if not any(item.kind in dropped for item in m))


def apply(op: str, *args: Size) -> Size:
    """An operator or a function of model.expressions, or `and`, `or` or `if`; simplified where that is plain."""
    if op in ("and", "or"):
        return _connect(op, args)
    if op == "if":
        if not isinstance(args[0], Sym) or args[1] == args[2]:
            return args[1] if args[0] else args[2]
        return atom(op, f"({_wrapped(args[1])} if {_wrapped(args[0])} else {_wrapped(args[2])})", *args)
    if not any(isinstance(arg, Sym) for arg in args):
        folded: Size = (OPERATORS.get(op) or FUNCTIONS[op])(*args)
        if not isinstance(folded, Size) or (isinstance(folded, int) and folded.bit_length() > 512):
            raise TooComplex
        return folded
    simple = None if any(isinstance(arg, float) for arg in args) else _simplify(op, args)
    if simple is not None:
        return simple
    if op in OPERATORS:
        return atom(op, f"({_wrapped(args[0])} {op} {_wrapped(args[1])})", *args)
    return atom(op, f"{op}({', '.join(map(source, args))})", *args)


def _simplify(op: str, args: tuple[Size, ...]) -> Size | None:
    a, b = args[0], args[-1]
    if op in ("+", "-"):
        return from_terms([*terms(a).items(), *((m, c if op == "+" else -c) for m, c in terms(b).items())])
    if op == "*":
        return from_terms((m + n, c * d) for m, c in terms(a).items() for n, d in terms(b).items())
    if op in ("//", "cdiv", "%") and (quotient := divide(a, b)) is not None:
        return 0 if op == "%" else quotient
    if op == "//" and (numerator := apply("-", apply("+", a, 1), b)) != a and _is_positive(numerator) and b != 1:
        return apply("cdiv", numerator, b) if () not in terms(numerator) and len(terms(a)) > 1 else None
    if op in ("&", "|") and all(isinstance(arg, bool) or lone(arg, *LOGICAL) for arg in args):
        return _connect("and" if op == "&" else "or", args)
    if (op == "next_power_of_2" and lone(a, op)) or (op in ("min", "max") and a == b and len(args) == 2):
        return a
    if op == "int" and not any(item.kind in ("/", "*", "**", "sqrt", "log2") for item in atoms(a)):
        return a
    if op in COMPARISONS:
        difference = apply("-", substitute(a, {}), substitute(b, {}))
        if not isinstance(difference, Sym):
            return bool(OPERATORS[op](difference, 0))
        if _is_positive(difference):
            return bool(OPERATORS[op](1, 0))
        if _is_positive(apply("-", 0, difference)):
            return bool(OPERATORS[op](-1, 0))
    return None


def _is_positive(value: Size) -> bool:
    """Certainly so, given that no tensor is empty."""
    varying = [(monomial, c) for monomial, c in terms(value).items() if monomial]
    grows = all(c > 0 and all(item.kind == "dim" for item in monomial) for monomial, c in varying)
    return grows and sum(terms(value).values()) > 0


def _connect(op: str, args: tuple[Size, ...]) -> Size:
    decisive = op == "or"
    if any(not isinstance(arg, Sym) and bool(arg) == decisive for arg in args):
        return decisive
    parts = list(dict.fromkeys(part for arg in args if isinstance(arg, Sym) for part in split(truth(arg), op)))
    if len(parts) < 2:
        return parts[0] if parts else not decisive
    return atom(op, "(" + f" {op} ".join(map(_wrapped, parts)) + ")", *parts)


def split(condition: Size, op: str) -> tuple[Size, ...]:
    return item.args if (item := lone(condition, op)) else (condition,)


def truth(value: Size) -> Size:
    return value if lone(value, *LOGICAL) else apply("!=", value, 0)


def negate(condition: Size) -> Size:
    item = lone(condition, *LOGICAL)
    if item is None:
        return apply("==", condition, 0)
    if item.kind in COMPARISONS:
        return apply(COMPARISONS[item.kind], *item.args)
    return _connect("or" if item.kind == "and" else "and", tuple(map(negate, item.args)))


def substitute(value: Size, replacements: Mapping[Atom, Size]) -> Size:
    """Replace atoms, and spell out strides as those of a contiguous tensor."""
    if not isinstance(value, Sym):
        return value

    def replaced(item: Atom) -> Size:
        if item in replacements:
            return replacements[item]
        if item.kind == "stride":
            return substitute(item.args[0], replacements)
        if item.kind in OPERATORS or item.kind in FUNCTIONS or item.kind in ("and", "or", "if"):
            return apply(item.kind, *(substitute(arg, replacements) for arg in item.args))
        return Sym((((item,), 1),))

    if item := lone(value):
        return replaced(item)
    return fold("+", (product([c, *map(replaced, m)]) for m, c in value.terms))


def from_expression(expression: str) -> Size:
    """The inverse of `source`, for a size that a spec states."""

    def convert(node: ast.expr) -> Size:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=name):
                return atom("dim", name)
            case ast.BinOp(left, op, right):
                return apply(SIGNS[type(op).__name__], convert(left), convert(right))
            case ast.Call(func=ast.Name(id=name), args=args):
                return apply(name, *map(convert, args))
        raise TooComplex

    return convert(parse(expression))


def source(value: Size) -> str:
    """The size as an expression, without outer brackets."""
    item = lone(value)
    if item and item.text.startswith("("):
        return item.text[1:-1]
    return value.text if isinstance(value, Sym) else repr(value).replace("inf", "1e999")


def _wrapped(value: Size) -> str:
    if item := lone(value):
        return item.text
    return source(value) if not isinstance(value, Sym) and value >= 0 else f"({source(value)})"
