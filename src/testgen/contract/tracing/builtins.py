"""Python's built-in functions, `math`, and Triton's host helpers, on traced values."""

import itertools
import re
from collections.abc import Callable

from testgen.contract.tracing import layers, operators, symbols, torch_calls
from testgen.contract.tracing.errors import NotFollowed, call_model
from testgen.contract.tracing.symbols import Size, Sym
from testgen.contract.tracing.trace import CallTrace, Learned, Use, learn
from testgen.contract.tracing.values import (
    UNKNOWN,
    Data,
    DType,
    EnumMember,
    Instance,
    Library,
    OpenRange,
    Partial,
    Tensor,
    TracedRecord,
    Value,
    holds_tensor,
    is_sizes,
)
from testgen.model.containers import ContainerKind
from testgen.model.expressions import FUNCTIONS
from testgen.source import kinds
from testgen.source.modules import Definition

_TYPES = {"builtins.int": int, "builtins.float": float, "builtins.bool": bool, "builtins.str": str}
_TRANSPARENT = ("wrap_triton", "capture_triton", "compile", "constexpr")
_HOLDS_PARAMETERS = re.compile(r"Parameter|Linear|Conv|Embedding|PReLU|\w+Norm")
_TEXT_METHODS = ("lower", "upper", "strip", "split", "rsplit", "rpartition", "replace", "removeprefix")
MAX_UNROLLED = 64
# Ascend's kernels stride over their tasks by the number of cores. Any number shows what they cover.
_NPU_PROPERTIES = {"vector_core_num": 2, "cube_core_num": 2, "multi_processor_count": 2}
_CORE_QUERIES: dict[str, Value] = {
    "get_device_properties": {"num_vectorcore": 2, "num_aicore": 2},
    "get_aivector_core_num": 2,
    "get_aicore_num": 2,
}


def call(trace: CallTrace, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """`name` is a full dotted name, such as `builtins.len` or `triton.cdiv`."""
    verb = name.rpartition(".")[2].replace("ceildiv", "cdiv")
    if verb in _TRANSPARENT and args:
        return args[0]
    if trace.on_ascend and verb in _CORE_QUERIES:
        return _CORE_QUERIES[verb] if name.startswith("triton.") else Instance(attributes=dict(_NPU_PROPERTIES))
    if name == "torch.where" and len(args) > 1 and isinstance(mask := args[0], Tensor):
        is_float = mask.dtype is not None and mask.dtype.is_float
        if mask.owner and is_float and mask.owner not in trace.plain_floats:
            raise Learned(mask.owner, "mask")
    if name.startswith("torch."):
        trace.has_parameters |= name.startswith("torch.nn.") and bool(_HOLDS_PARAMETERS.match(verb))
        layer = layers.construct(verb, args, kwargs) if name.startswith("torch.nn.") else None
        return layer or torch_calls.call(trace, verb, args, kwargs)
    if verb == "len" and args and isinstance(args[0], Tensor):
        return torch_calls.call(trace, "size", [args[0], 0], {})
    if verb == "Config":
        return Instance(attributes={"kwargs": args[0] if args else kwargs.get("kwargs")})
    if verb == "partial" and args:
        return Partial(args[0], tuple(args[1:]), kwargs)
    if verb == "dict":
        args = [dict(arg) if isinstance(arg, list) else arg for arg in args]
        if not all(isinstance(arg, dict) for arg in args):
            return UNKNOWN
        return {**args[0], **kwargs} if args else dict(kwargs)
    if verb in FUNCTIONS:
        sizes = list(args[0]) if len(args) == 1 and isinstance(args[0], tuple | list) else args
        if sizes and all(isinstance(size, Size) for size in sizes):
            if len(sizes) == 1 and verb in ("min", "max"):
                return sizes[0]
            return operators.computed(verb, *sizes)
        return Data() if any(isinstance(size, Data) for size in sizes) else UNKNOWN
    if verb in _RULES and args:
        return call_model(verb, _RULES[verb], args, {})
    if not name.startswith("builtins.") and holds_tensor([*args, *kwargs.values()]):
        trace.skip(f"testgen has no source and no rule for `{name}`, so what it does with its tensors is unknown")
    return UNKNOWN


def method(receiver: Value, name: str, args: list[Value]) -> Value:
    """A method of a list, a dict, a string or a number."""
    if isinstance(receiver, list) and name in ("append", "extend") and args and len(receiver) < 1000:
        receiver.extend(args if name == "append" else items(args[0]) or [UNKNOWN])
    elif isinstance(receiver, dict) and name in ("items", "keys", "values"):
        return list(getattr(receiver, name)())
    elif isinstance(receiver, dict) and name == "get" and args and isinstance(args[0], str | DType | EnumMember):
        default = args[1] if len(args) > 1 else None
        return receiver.get(args[0], default) if receiver else UNKNOWN
    elif isinstance(receiver, str) and name in _TEXT_METHODS and all(isinstance(arg, str | int) for arg in args):
        return getattr(receiver, name)(*args)
    elif name == "numel" and is_sizes(receiver):
        return symbols.product(receiver)
    elif name == "bit_length" and isinstance(receiver, int | Sym):
        return symbols.apply(name, receiver)
    return UNKNOWN


def items(value: Value) -> list[Value] | None:
    """What iterating gives, where we know."""
    learn(value, "object", Use(ContainerKind.LIST))
    return list(value) if isinstance(value, tuple | list | dict) else None


def known_items(value: Value, what: str) -> list[Value]:
    """The same, where nothing can be done without them."""
    found = items(value)
    if found is None:
        raise NotFollowed(f"the items of {what} aren't known")
    return found


def span(*args: Value) -> Value:
    ends = OpenRange.of(*args)
    start, stop, step = ends.start, ends.stop, ends.step
    if all(type(end) is int for end in (start, stop, step)) and step and abs((stop - start) // step) <= MAX_UNROLLED:
        return list(range(start, stop, step))
    return ends


def _isinstance(value: Value, types: Value = UNKNOWN) -> Value:
    if isinstance(types, Definition) and not kinds.is_module_class(types):
        learn(value, "object", types)
    own = value.instance if isinstance(value, TracedRecord) else value
    if isinstance(own, Instance | EnumMember) and own.cls and types in own.cls.lineage():
        return True
    names = [kind.name if isinstance(kind, Library) else None for kind in (types if type(types) is tuple else [types])]
    if names == ["torch.Tensor"]:
        learn(value, "tensor")
    if names == ["builtins.int"]:  # or else a pair of them
        learn(value, "int")
    if value is UNKNOWN or None in names or symbols.lone(value, "parameter"):
        return UNKNOWN
    if isinstance(value, Tensor):
        return "torch.Tensor" in names
    if isinstance(value, tuple | list):
        return bool({"builtins.tuple", "builtins.list", "torch.Size"}.intersection(names))
    accepted = tuple(_TYPES[name] for name in names if name in _TYPES)
    if not accepted and value is not None:
        return UNKNOWN
    return int in accepted if isinstance(value, Sym) else isinstance(value, accepted)


def _float(value: Value) -> Value:
    learn(value, "number")
    return float(value) if isinstance(value, int | float | str) else UNKNOWN


def distinct(values: list[Value]) -> Value:
    """A set, as a list. Two symbolic sizes may or may not be equal, so their set is unknown."""
    unique = list(dict.fromkeys(values))
    return (
        UNKNOWN if len(unique) > 1 and any(value is UNKNOWN or isinstance(value, Sym) for value in unique) else unique
    )


def _text(value: Value) -> Value:
    if isinstance(value, DType):
        return f"torch.{value.name}"
    return value if isinstance(value, str) else UNKNOWN


def _length(value: Value) -> Value:
    return len(value) if isinstance(value, tuple | list | dict | str) else UNKNOWN


def _tuple(value: Value) -> Value:
    return value if isinstance(value, tuple) else _over_items(tuple)(value)  # a shape stays a shape


def _combinations(*columns: list[Value]) -> Value:
    return list(itertools.islice(itertools.product(*columns), 1000))


def _over_items(function: Callable[..., Value]) -> Callable[..., Value]:
    def rule(*args: Value) -> Value:
        known = [items(arg) for arg in args]
        return UNKNOWN if None in known else function(*known)

    return rule


_RULES: dict[str, Callable[..., Value]] = {
    "range": span,
    "isinstance": _isinstance,
    "float": _float,
    "bool": operators.truth,
    "str": _text,
    "len": _length,
    "tuple": _tuple,
    "list": _over_items(list),
    **dict.fromkeys(("set", "frozenset"), _over_items(distinct)),
    "reversed": _over_items(lambda values: values[::-1]),
    "zip": _over_items(lambda *columns: list(zip(*columns, strict=False))),
    "product": _over_items(_combinations),
    "enumerate": _over_items(lambda values: list(enumerate(values))),
    "all": _over_items(lambda values: operators.connect("and", [operators.truth(value) for value in values])),
    "any": _over_items(lambda values: operators.connect("or", [operators.truth(value) for value in values])),
    "sum": lambda values, *_: symbols.fold("+", [0, *values]) if is_sizes(values) else UNKNOWN,
    "prod": lambda values, *_: symbols.product(values) if is_sizes(values) else UNKNOWN,
}
