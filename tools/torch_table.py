"""Write the table of torch's own operators, from the installed torch's OpInfo database and schemas.

python tools/torch_table.py           rewrites the table
python tools/torch_table.py --check   fails if that would change it
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from table_file import write_or_check
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, OpInfo, UnaryUfuncInfo
from torch_shapes import Prober, alike, demands, shapes_of
from torch_signatures import REQUIRED, TorchParameter, TorchSignature, resolved, signatures

TABLE = Path(__file__).parents[1] / "src/testgen/oracles/torch_operators.jsonl"
_LEFT_OUT = re.compile(
    "|".join(
        (
            r"^_|^torch\.|^masked\.|^sparse\.|^signal\.|^fft\.|jiterator|^native_|_backward",  # private, or not dense
            r"dropout|rrelu|fractional|^rand|normal$|^bernoulli|^multinomial|empty",  # random or uninitialised
            r"sort|topk|kthvalue|median|^mode|^unique|max_pool\dd_with",  # ties may be broken either way
            r"^linalg\.(?!cross|vecdot|vector_norm)|cholesky|^lu|qr|svd|solve|inverse|logdet|matrix_exp",  # ill-posed
            r"as_strided|resize|^to$|sparse|^new_|^expand|^broadcast|_static",  # about storage
            r"_shift$",  # undefined for most integers
            r"^(bfloat16|bool|byte|char|double|float|half|int|long|short|real|conj|resolve_\w+)$",  # casts and views
            r"^clamp$",  # it needs one of two options
            r"^hist|grid_sampl",  # one rounding moves a value to another bin
            r"searchsorted|bucketize|^hash|attention|masked_scatter|hinge",  # they need other values
            r"(batch|instance|layer|rms)_norm",  # the written entries have them
        )
    )
)
_MAX_SAMPLES = 60
_MARGIN = 0.02  # a domain's ends are often poles
_SPAN = 10.0  # of a domain that has one end
_POLE = 1e9
_SCALARS = {"float": 0.75, "int": 2}


def rows() -> Iterator[dict[str, Any]]:
    operators: dict[str, list[OpInfo]] = {}
    for info in op_db:
        if not (_LEFT_OUT.search(info.name) or info.has_nondeterministic_output):
            operators.setdefault(info.name, []).append(info)
    for name, infos in sorted(operators.items()):
        yield from _rows_of(name, infos)


def _rows_of(name: str, infos: list[OpInfo]) -> Iterator[dict[str, Any]]:
    last = name.rpartition(".")[2]
    aten_name = name.removeprefix("nn.functional.").replace(".", "_")
    if not hasattr(torch.ops.aten, aten_name):
        aten_name = infos[0].aten_name or aten_name
    aliases = [alias.name.rpartition(".")[2] for info in infos for alias in info.aliases]
    names = list(dict.fromkeys([last, aten_name.rpartition(".")[2], *aliases]))
    dtype = next((d for d in (torch.float32, torch.int32) if d in infos[0].supported_dtypes("cpu")), None)
    if dtype is None:
        return
    torch.manual_seed(0)
    samples = [s for info in infos for s in islice(info.sample_inputs("cpu", dtype), _MAX_SAMPLES)]
    seen = []
    # A convolution's overload for padding="same" has too few samples to show which sizes are tied.
    for signature in (each for each in signatures(name, aten_name) if each.overload != "padding"):
        calls = [call for s in samples if (call := signature.bound([s.input, *s.args], s.kwargs))]
        row = _row(infos[0], signature, calls, dtype)
        if row and row["parameters"] not in seen:
            seen.append(row["parameters"])
            yield {"names": " ".join(names)} | {key: value for key, value in row.items() if value}


def _row(info: OpInfo, signature: TorchSignature, calls: list[dict[str, Any]], dtype: torch.dtype) -> dict | None:
    packet = getattr(torch.ops.aten, info.name, None)
    tags = [tag for overload in (packet.overloads() if packet else ()) for tag in getattr(packet, overload).tags]
    if torch.Tag.nondeterministic_seeded in tags:
        return None
    is_ufunc = isinstance(info, UnaryUfuncInfo | BinaryUfuncInfo) and info.name != "nn.functional.prelu"
    pointwise = is_ufunc or torch.Tag.pointwise in tags
    if pointwise:
        models = [_pointwise_model(signature, calls, dtype)]
    elif any(_holds_labels(_contents(calls, p.name), dtype) for p in signature.parameters if p.kind == "Tensor"):
        return None
    else:
        rank = _usual_rank(info.name, calls)
        ranked = sorted(calls, key=lambda call: _generality(signature, call, rank), reverse=True)
        models = [model for call in ranked for model in _with_larger_windows(_plainest(signature, call))]
    probers = (
        (callee, Prober(partial(signature.call, callee), model))
        for model in models
        for callee in signature.callees
        if all(shapes_of(model).values()) and all(map(all, shapes_of(model).values()))
    )
    callee, prober = next(((c, p) for c, p in probers if p.accepts(p.shapes)), ("", None))
    if prober is None or not (results := _results(prober.result(prober.shapes), dtype)):
        return None
    tensors = list(prober.shapes)
    found = (dict.fromkeys(tensors, 2), alike(tensors)) if pointwise else demands(prober, [*map(shapes_of, calls)])
    if found is None or all(prober.model[name].dtype is torch.bool for name in tensors):
        return None
    ranks, conditions = found
    known = [p for p in signature.parameters if p.kind != "Tensor" or p.name in tensors]
    parameters = [_described(parameter, prober, ranks, calls) for parameter in known]
    if any(not p.keys() & {"default", "rank", "values"} and p["name"] != "dim" for p in parameters):
        return None
    for position, parameter in enumerate(p for p in parameters if "rank" in p):
        name = parameter["name"]
        if domain := _domain(info, prober, name, position) if pointwise else _fractions(_contents(calls, name)):
            parameter["range"] = domain
    return {
        "overload": signature.overload,
        "callee": callee,
        "parameters": parameters,
        "results": results,
        "conditions": conditions,
        "pointwise": pointwise,
        "keywords": pointwise and _takes_keywords(callee, prober.model),
        "widens": dtype is torch.float32 and not (pointwise and torch.float16 in info.supported_dtypes("cpu")),
    }


def _contents(calls: list[dict[str, Any]], name: str) -> list[torch.Tensor]:
    return [call[name] for call in calls if call.get(name) is not None and call[name].numel()]


def _holds_labels(tensors: list[torch.Tensor], dtype: torch.dtype) -> bool:
    """Indices, classes or signs, whose valid values no shape tells."""
    numbers = [tensor for tensor in tensors if tensor.dtype is not torch.bool]
    return any(t.dtype != dtype for t in numbers) or (bool(numbers) and all((t.abs() == 1).all() for t in numbers))


def _fractions(tensors: list[torch.Tensor]) -> list[float]:
    is_fraction = bool(tensors) and all(t.is_floating_point() and ((t >= 0) & (t <= 1)).all() for t in tensors)
    return [_MARGIN, 1 - _MARGIN] if is_fraction else []


def _usual_rank(name: str, calls: list[dict[str, Any]]) -> int:
    """With a batch where one is optional, and a matrix where any rank will do."""
    ranks = {len(next(iter(shapes_of(call).values()))) for call in calls}
    return max(ranks & {*range(6 if name.endswith("3d") else 5)}, default=2) if min(ranks, default=0) > 1 else 2


def _generality(signature: TorchSignature, call: dict[str, Any], rank: int) -> tuple[int, ...]:
    shapes = list(shapes_of(call).values())
    numbers = [n for value in _plainest(signature, call).values() for n in _integers(value)]
    is_plain = all(size > 1 for shape in shapes for size in shape)
    return len(shapes), len(shapes[0]) == rank, not {0, 1} & {*numbers}, is_plain, sum(map(len, shapes))


def _integers(value: Any) -> list[int]:
    return [item for item in (value if isinstance(value, tuple | list) else [value]) if type(item) is int]


def _plainest(signature: TorchSignature, call: dict[str, Any]) -> dict[str, Any]:
    """With its options at their defaults, and a required axis as the tests will choose it."""
    kept = [p for p in signature.parameters if p.name in call and (p.default is REQUIRED or p.kind == "Tensor")]
    return {p.name: -1 if p.name == "dim" else call[p.name] for p in kept if call[p.name] is not None}


def _with_larger_windows(model: dict[str, Any]) -> list[dict[str, Any]]:
    """A list of ones, as an output's size, would leave most of a kernel idle."""
    ones = [name for name, value in model.items() if isinstance(value, tuple | list) and set(value) == {1}]
    return [model | {name: tuple(range(3, 3 + len(model[name]))) for name in ones}, model]


def _pointwise_model(signature: TorchSignature, calls: list[dict[str, Any]], dtype: torch.dtype) -> dict[str, Any]:
    """OpInfo has no samples for most overloads that take a number in a tensor's place."""
    model = {}
    for parameter in signature.parameters:
        name = parameter.name
        shown = next((call[name] for call in calls if call.get(name) is not None), None)
        if parameter.kind == "Tensor":
            model[name] = torch.ones(2, 3, dtype=torch.bool if name in ("mask", "condition") else dtype)
        elif parameter.default is REQUIRED:
            usual = _SCALARS["int"] if dtype is torch.int32 else _SCALARS.get(parameter.kind)
            model[name] = shown if usual is None else usual
    return model


def _takes_keywords(callee: str, model: dict[str, Any]) -> bool:
    try:
        resolved(callee)(**model)
    except (TypeError, RuntimeError):
        return False
    return True


def _results(result: Any, dtype: torch.dtype) -> list[str]:
    """For each, whether it has the inputs' dtype or which other. Empty unless they are a few real tensors."""
    items = list(result) if type(result).__module__ == "torch.return_types" else [result]
    if type(result) is tuple and len(result) == 2 and result[0].shape == result[1].shape and not result[0]._is_view():
        items = list(result)
    if not all(isinstance(item, torch.Tensor) and not item.is_complex() for item in items):
        return []
    return ["same" if item.dtype == dtype else str(item.dtype).removeprefix("torch.") for item in items]


def _described(
    parameter: TorchParameter, prober: Prober, ranks: dict[str, int], calls: list[dict[str, Any]]
) -> dict[str, Any]:
    name = parameter.name
    found: dict[str, Any] = {"name": name, "kind": parameter.kind}
    if parameter.default is not REQUIRED:
        found["default"] = parameter.default
    if parameter.keyword_only:
        found["keyword_only"] = True
    if parameter.kind == "Tensor":
        found["rank"] = ranks[name]
        if prober.model[name].dtype != torch.float32:
            found["dtype"] = str(prober.model[name].dtype).removeprefix("torch.")
    elif values := _values(parameter, prober, calls):
        found["values"] = values
    return found


def _values(parameter: TorchParameter, prober: Prober, calls: list[dict[str, Any]]) -> list[Any]:
    """For a required argument, its value; for an option, other values that a default doesn't suggest."""
    name = parameter.name

    def works(value: Any) -> bool:
        return Prober(prober.function, prober.model | {name: value}).accepts(prober.shapes)

    if name == "dim" and not (parameter.kind == "ints" and works((-1,))):
        return []
    if name == "dim":
        return [value for value in (-1, (-1,)) if works(value)]
    if parameter.kind == "ints":
        given = prober.model.get(name, parameter.default)
        items = tuple(given) if isinstance(given, tuple | list) else (given,) * parameter.length
        if type(parameter.default) is int:  # the sample may be too small for any other value
            return [tuple(n + 1 for n in items)] if items and works(items) else []
        return [value for value in (min(items), items) if works(value)] if _integers(items) else []
    if parameter.kind == "str":
        shown = [prober.model.get(name), *sorted({call[name] for call in calls if call.get(name)})]
        return [value for value in dict.fromkeys(shown) if value not in (None, parameter.default) and works(value)]
    if parameter.default is REQUIRED and name in prober.model:
        value = prober.model[name]
        return [round(value, 2) if isinstance(value, float) else value]
    return []


def _domain(info: OpInfo, prober: Prober, name: str, position: int) -> list[float]:
    """As OpInfo states it; else the positive numbers, if -1 is a pole or gives NaN."""
    low, high = (None, None) if position else getattr(info, "domain", (None, None))
    if low is None and prober.model[name].is_floating_point():
        halves = {other: value / 2 for other, value in prober.model.items() if other in prober.shapes}
        halves = {other: value for other, value in halves.items() if prober.model[other].is_floating_point()}
        result = prober.function(prober.model | halves | {name: -prober.model[name]})
        low = 0 if isinstance(result, torch.Tensor) and not (result.double().abs() < _POLE).all() else None
    return [] if low is None else [low + _MARGIN, low + _SPAN if high is None else high - _MARGIN]


if __name__ == "__main__":
    write_or_check(TABLE, rows)
