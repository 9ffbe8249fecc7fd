"""Write the table of aten's overloads, for operators that are registered under one.

python tools/aten_table.py           rewrites the table
python tools/aten_table.py --check   fails if that would change it

The parameters come from the schemas. Valid inputs come from the calls that reach the dispatcher while OpInfo's samples
run, forwards and backwards.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import torch
from table_file import write_or_check
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_shapes import Prober, Shapes, alike, demands, shapes_of

Call = dict[str, Any]
TABLE = Path(__file__).parents[1] / "src/testgen/oracles/aten_operators.jsonl"
_LEFT_OUT = re.compile(
    "|".join(
        (
            r"sparse|mkldnn|cudnn|miopen|mps|nested|jagged|fbgemm|quantized|^q_|_test|foreach|fft|^sym_|complex",
            r"empty|resize|^set|^_?to(_|$)|pin_memory|^_cast|dual|_unsafe|assert|autocast",  # no values of their own
            r"svd|eig|qr|lstsq|ldl|cholesky|(^|_)lu|solve|inv(erse|_ex|$)|det$|det_|_rank|cond$|matrix_(exp|pow|norm)",
            r"^_?hist|grid_sampl|searchsorted|bucketize|unique|hash|fractional",  # one rounding changes the result
            r"attention|rnn|lstm|gru",
        )
    )
)
_TIES = re.compile(r"sort|topk|kthvalue|median|^mode|max_pool")  # in half precision, either of two may come first
_KINDS = {"Tensor": "Tensor", "number": "float", "float": "float", "int": "int", "List[int]": "ints"}
_KINDS |= {"bool": "bool", "str": "str", "List[Tensor]": "tensors"}
_NOT_ABOUT_VALUES = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "implicit"}
_KEYS = ("CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_MAX_SAMPLES = 24
_MAX_ELEMENTS = 20_000
_SHIFTS = [0, 7]  # larger and negative ones are undefined on a GPU


def name_of(argument: Any) -> str:
    return {"self": "input", "from": "start"}.get(argument.name, argument.name)


class Recorder(TorchDispatchMode):
    def __init__(self, calls: dict[Any, list[Call]]) -> None:
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = dict(zip(map(name_of, function._schema.arguments), args, strict=False)) | (kwargs or {})
        tensors = [leaf for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor)]
        is_usable = all(t.layout is torch.strided and 0 < t.numel() < _MAX_ELEMENTS for t in tensors)
        kept = tree_map_only(torch.Tensor, torch.clone, given) if is_usable else None
        result = function(*args, **(kwargs or {}))
        if kept is not None and all(t.dtype in (torch.float32, torch.int64, torch.int32, torch.bool) for t in tensors):
            self.calls.setdefault(function, []).append(kept)
        return result


def sampled_calls() -> dict[Any, list[Call]]:
    """An operator's own samples, where it has any, and not the calls that others make of it."""
    own: dict[Any, list[Call]] = {}
    inner: dict[Any, list[Call]] = {}
    for info in (info for info in op_db if not _LEFT_OUT.search(info.name.rpartition(".")[2])):
        dtype = next((d for d in (torch.float32, torch.int32) if d in info.supported_dtypes("cpu")), None)
        differentiates = dtype is torch.float32 and info.supports_autograd
        calls: dict[Any, list[Call]] = {}
        torch.manual_seed(0)
        for sample in islice(info.sample_inputs("cpu", dtype, differentiates), _MAX_SAMPLES) if dtype else ():
            with suppress(Exception), torch.inference_mode(), Recorder(calls):  # so composites arrive whole
                info(sample.input, *sample.args, **sample.kwargs)
            with suppress(Exception), Recorder(calls):
                result = tree_leaves(info(sample.input, *sample.args, **sample.kwargs))[0]
                result.backward(torch.randn_like(result))
        for function, found in calls.items():
            is_own = function._schema.name.removeprefix("aten::") in (info.name.rpartition(".")[2], info.aten_name)
            (own if is_own else inner).setdefault(function, []).extend(found)
    return {function: found[: 4 * _MAX_SAMPLES] for function, found in (inner | own).items()}


def overloads() -> dict[str, Any]:
    names = sorted(name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if "aten::" in name)
    found = {}
    for name in names:
        packet, _, overload = name.partition(".")
        with suppress(AttributeError):
            found[name] = getattr(getattr(torch.ops.aten, packet), overload or "default")
    return found


def family(function: Any) -> tuple[str, ...]:
    """The same for an overload, and for its in-place and `out` forms."""
    schema = function._schema
    name = re.sub(r"^__i(\w\w+)__$", r"__\1__", schema.name.removeprefix("aten::"))
    name = name if name.endswith("__") else name.removesuffix("_")
    kept = [each for each in schema.arguments if not each.is_out and each.name not in _NOT_ABOUT_VALUES]
    return (name, *(str(each.type) for each in kept))


def rows() -> Iterator[dict[str, Any]]:
    everything, calls = overloads(), sampled_calls()
    others: dict[tuple[str, ...], list[str]] = {}
    for name, function in everything.items():
        if function._schema.is_mutable:
            others.setdefault(family(function), []).append(name)
    for name, function in everything.items():
        schema = function._schema
        runs = any(torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key) for key in _KEYS)
        is_random = torch.Tag.nondeterministic_seeded in function.tags
        if schema.is_mutable or is_random or not runs or _LEFT_OUT.search(name.partition(".")[0]):
            continue
        if row := in_a_child(function, calls.get(function, [])):
            yield {"names": " ".join([name, *others.get(family(function), ())])} | row


def in_a_child(function: Any, calls: list[Call]) -> dict[str, Any] | None:
    """Some kernels check nothing, and crash on the shapes that are tried. For those, the samples have to do."""
    if not calls or torch.Tag.pointwise in function.tags:
        return row_of(function, calls)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, json.dumps(row_of(function, calls)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as stream:
        text = stream.read()
    os.waitpid(child, 0)
    with suppress(RuntimeError, TypeError):
        return json.loads(text or json.dumps(row_of(function, calls, probes=False)))
    return None


def row_of(function: Any, calls: list[Call], *, probes: bool = True) -> dict[str, Any] | None:
    schema = function._schema
    name = schema.name.removeprefix("aten::")
    parameters = [parameter_of(each) for each in schema.arguments]
    results = [str(each.type) for each in schema.returns]
    if not results or set(results) - {"Tensor", "bool", "List[Tensor]"}:
        return None
    if any(each["kind"] == "other" and "default" not in each for each in parameters):
        return None
    tensors = [each["name"] for each in parameters if each["kind"] == "Tensor"]
    if any(re.search("indices|offset|pivots|lengths", each) for each in tensors):  # unchecked, and must agree
        return None
    row: dict[str, Any] = {"parameters": parameters, "results": ["same"] * len(results)}
    row["pointwise"] = torch.Tag.pointwise in function.tags or "shift" in name
    row["dtypes"] = ["float32"] if _TIES.search(name) else []
    if row["pointwise"]:
        row["conditions"] = alike(tensors)
    if calls:
        row |= learned(function, parameters, calls, pointwise=row["pointwise"], probes=probes)
        row |= indexed(name, parameters)
    for each in parameters if "shift" in name else ():
        if each["kind"] == "Tensor":
            each |= {"dtype": "int32"} | ({"range": _SHIFTS} if each["name"] == "other" else {})
        else:
            each["values"] = [3]
    return {key: value for key, value in row.items() if value}


def parameter_of(argument: Any) -> dict[str, Any]:
    kind = _KINDS.get(re.sub(r"^Optional\[(.*)\]$", r"\1", str(argument.type)), "other")
    found = {"name": name_of(argument), "kind": "other" if argument.name in _NOT_ABOUT_VALUES else kind}
    if argument.has_default_value() or (found["kind"] == "other" and "Optional" in str(argument.type)):
        default = argument.default_value
        found["default"] = default if found["kind"] != "other" else None
    return found | ({"keyword_only": True} if argument.kwarg_only else {})


def learned(
    function: Any, parameters: list[dict[str, Any]], calls: list[Call], *, pointwise: bool, probes: bool
) -> dict[str, Any]:
    """From the most general of the calls. The parameters get their ranks, dtypes and values."""

    def call(given: Call) -> Any:
        originals = {name_of(each): each.name for each in function._schema.arguments}
        with torch.inference_mode():  # as many samples were made in
            return function(**{originals[name]: value for name, value in given.items()})

    def generality(given: Call) -> tuple[Any, ...]:
        shapes = list(shapes_of(given).values())
        options = sum(given.get(each["name"], each["default"]) != each["default"] for each in defaulted)
        sizes = [size for shape in shapes for size in shape]
        rank = max(map(len, shapes), default=2)
        usual = int(spatial[1]) + 2 if (spatial := re.search(r"(\d)d", str(function))) else 2
        is_last = all(given.get("dim", -1) in (-1, len(shape) - 1) for shape in shapes[:1])
        numbers = [given.get(each["name"]) for each in parameters if "default" not in each and each["name"] != "dim"]
        idle = sum(type(number) in (int, float) and number in (0, 1) for number in numbers)
        ranking = len(shapes), all(shapes), -options, rank >= usual, 1 not in sizes, is_last, -rank, -idle
        return *ranking, len(set(sizes)), sum(n for n in numbers if type(n) is int and not shapes)

    defaulted = [each for each in parameters if "default" in each and each["kind"] != "Tensor"]
    model = max(calls, key=generality)
    prober = Prober(call, model)
    shapes = prober.shapes
    for each in parameters:
        value = model.get(each["name"])
        if isinstance(value, torch.Tensor):
            each["rank"] = 2 if pointwise else value.dim()
            seen = [other[each["name"]] for other in calls if isinstance(other.get(each["name"]), torch.Tensor)]
            if all(other.dtype != torch.float32 for other in seen):
                each["dtype"] = str(value.dtype).removeprefix("torch.")
            elif sum(t.numel() for t in seen) > 30 and all((t >= 0).all() for t in seen) and "grad" not in each["name"]:
                each["range"] = [0.02, 0.98]  # valid wherever only positive values or fractions were seen
        elif "default" not in each and each["kind"] not in ("tensors", "other") and each["name"] != "dim":
            each["values"] = [round(value, 5) if isinstance(value, float) else value]
    leaves = tree_leaves(result := call(model))
    if len(leaves) == len(function._schema.returns) and all(isinstance(each, torch.Tensor) for each in leaves):
        usual = (torch.float32, *(model[name].dtype for name in list(shapes)[:1]))
        found = {"results": ["same" if t.dtype in usual else str(t.dtype).removeprefix("torch.") for t in leaves]}
    else:
        found = {}
    if pointwise or not shapes:
        return found
    samples = [shapes_of(each) for each in calls]
    equal = [(a, b) for a, b in combinations(shapes, 2) if all(s[a] == s[b] for s in samples if {a, b} <= s.keys())]
    known = None
    if all(shapes.values()):
        # A backward kernel trusts its caller, so what it accepts says nothing.
        known = demands(prober, samples) if probes and "backward" not in str(function) else as_sampled(model, samples)
    if known is None:  # the other arguments fix the sizes
        conditions = [f"{name}.shape == {shape}" for name, shape in shapes.items()]
    else:
        conditions = [*known[1], *(f"{b}.shape == {a}.shape" for a, b in equal)]
        for each in (each for each in parameters if "rank" in each):
            each["rank"] = known[0][each["name"]]
    like = [name for name, shape in shapes.items() if isinstance(result, torch.Tensor) and result.shape == shape]
    return found | {"conditions": list(dict.fromkeys(conditions)), "like": "".join(like[:1]), "sampled": True}


def as_sampled(model: Call, samples: list[Shapes]) -> tuple[dict[str, int], list[str]] | None:
    """Sizes that are always equal are tied. None where a list of sizes may tie them in some other way."""
    shapes = shapes_of(model)
    if len(set(shapes.values())) > 1 and any(isinstance(value, list | tuple) for value in model.values()):
        return None
    alike_ranks = [s for s in samples if all(len(s.get(name, ())) == len(shape) for name, shape in shapes.items())]
    conditions = [f"{name}.dim() == {len(shape)}" for name, shape in shapes.items()]
    leads: dict[tuple[int, ...], str] = {}
    for name, shape in shapes.items():
        for axis in range(len(shape)):
            place = f"{name}.shape[{axis}]"
            lead = leads.setdefault(tuple(sample[name][axis] for sample in alike_ranks), place)
            conditions += [f"{place} == {lead}"] * (lead != place)
    return {name: len(shape) for name, shape in shapes.items()}, conditions


def indexed(name: str, parameters: list[dict[str, Any]]) -> dict[str, Any]:
    """For `op(input, dim, index, ...)`. With a square input, the same indices are valid along either axis."""
    by_name = {each["name"]: each for each in parameters}
    if not {"input", "dim", "index"} <= by_name.keys() or by_name["index"].get("rank") not in (1, 2):
        return {}
    is_list = by_name["index"]["rank"] == 1
    if name == "scatter" and "src" in by_name:  # the last of two writes to one place may be either
        return {}
    by_name["index"]["indexes"] = "distinct_index" if name == "index_copy" else "index"
    others = [each for each in parameters if each.get("rank") and each["name"] not in ("input", "index")]
    for each in (by_name["input"], *others):
        each["rank"] = 2
    conditions = ["input.dim() == 2", "input.shape[1] == input.shape[0]"]
    conditions += ["index.dim() == 1"] if is_list else ["index.shape == input.shape"]
    conditions += ["index.shape[0] == input.shape[0]"] * (is_list and bool(others))
    return {"conditions": [*conditions, *(f"{each['name']}.shape == input.shape" for each in others)]}


if __name__ == "__main__":
    torch.set_num_threads(1)  # or a fork may hang
    write_or_check(TABLE, rows)
