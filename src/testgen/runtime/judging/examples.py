"""The calls that a problem's file makes of its own function: capturing them, and making them again at other sizes."""

import ast
import base64
import functools
import inspect
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

import torch

from testgen.model.case import Case
from testgen.model.judging import EXAMPLE, Assignment, Example
from testgen.runtime import trees
from testgen.runtime.harness import importer
from testgen.runtime.judging.calls import generator_for, named

_MOST = 12
_LARGEST = 1 << 24  # bytes in one call's tensors
_OUTPUTS = ("out", "output")
_AXES = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

Call = tuple[tuple[Any, ...], dict[str, Any]]


def captured(module: ModuleType, name: str, skipped: Sequence[int], seed: int) -> list[Example]:
    """`skipped` are the statements that the import left out, as demo code."""
    function = getattr(module, name)
    examples: list[Example] = []
    inside = False

    @functools.wraps(function)
    def listener(*args: Any, **kwargs: Any) -> Any:
        nonlocal inside
        example = None if inside or len(examples) == _MOST else _example((args, kwargs))
        outer, inside = inside, True
        try:
            result = function(*args, **kwargs)
        finally:
            inside = outer
        if example:  # not if it raised, as a test may want it to
            examples.append(example)
        return result

    vars(module).update({name: listener, "__name__": "__main__"})
    torch.manual_seed(seed)
    for demo in _demos(module, listener, skipped):
        if not examples:
            with suppress(Exception, SystemExit):  # the calls up to there still count
                demo()
    return examples


def _demos(module: ModuleType, function: Callable[..., Any], skipped: Sequence[int]) -> Iterator[Callable[[], Any]]:
    path, names = str(module.__file__), vars(module)
    body = importer.parse(path, None).body
    statements = [each for each in body if each.lineno in skipped or _is_main_guard(each)]
    yield lambda: exec(compile(ast.Module(statements, []), path, "exec"), names)
    yield lambda: function(*names["get_inputs"]())
    tests = [each for name, each in names.items() if name.startswith("test") and inspect.isfunction(each)]
    yield lambda: [test() for test in tests if not inspect.signature(test).parameters]


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)


def _example(call: Call) -> Example | None:
    """None for a call that takes other objects than tensors and plain values, or is too large."""
    tensors = trees.tensors(call).values()
    is_plain = all(isinstance(leaf, (torch.Tensor, *trees.PLAIN)) for _, leaf in trees.leaves(call))
    if not is_plain or any(t.layout != torch.strided for t in tensors) or sum(t.nbytes for t in tensors) > _LARGEST:
        return None
    file = io.BytesIO()
    with torch._C.DisableTorchFunction():
        torch.save(trees.mapped(call, torch.Tensor.detach), file)
        try:
            _loaded(file.getvalue())
        except Exception:  # it has containers of the file's own
            return None
        return Example(
            base64.b64encode(file.getvalue()).decode(),
            {_name(size, axis): size for t in tensors for axis, size in enumerate(t.shape[::-1]) if size > 1},
            trees.outline(call, lambda tensor: (tensor.dim(), tensor.dtype)),
            any(map(_is_structured, tensors)),
        )


def _loaded(data: bytes) -> Call:
    call: Call = torch.load(io.BytesIO(data), weights_only=True)
    return call


def _name(size: int, axis: int) -> str:
    """`A4` is each last axis of length 4, and `B4` each one before the last."""
    return f"{_AXES[axis % len(_AXES)]}{size}"


def _is_structured(tensor: torch.Tensor) -> bool:
    if tensor.dim() < 2 or not 1 < tensor.shape[-1] == tensor.shape[-2] or (tensor == tensor.flatten()[:1]).all():
        return False
    wide = tensor.to(torch.complex128)
    return any(torch.allclose(wide, other) for other in (wide.mH, wide.tril(), wide.triu()))


class ExampleCalls:
    def __init__(self, assignment: Assignment) -> None:
        self._name, self._rules = assignment.api_name, assignment.rules

    def entrypoint(self, module: ModuleType, constants: Mapping[str, int], case: Case) -> Any:
        return named(module, self._name)

    def ready(self, api: Any, case: Case) -> None:
        """A function has no state to put back."""

    def inputs(self, case: Case) -> Sequence[Any]:
        example = self._rules.examples[int(str(case.options[EXAMPLE]))]
        rng = generator_for(self._rules.seed, case)
        with torch._C.DisableTorchFunction():
            call = _loaded(base64.b64decode(example.data))
            if case.sizes != example.sizes or case.values != "normal":
                call = trees.mapped(call, lambda tensor: _redrawn(tensor, case, rng))
        call = _resized_shapes(
            call, {example.sizes[name]: size for name, size in case.totals.items() if name[0] == "A"}
        )
        placed: Call = trees.mapped(call, lambda tensor: tensor.to(self._rules.device))
        return placed

    def call(self, api: Any, inputs: Sequence[Any]) -> Any:
        args, kwargs = inputs
        with torch.no_grad():
            return api(*args, **kwargs)

    def kept_input(self, path: str, inputs: Sequence[Any]) -> str | None:
        args, kwargs = inputs
        names = {f"inputs[0][{n}]": f"its argument {n + 1}" for n in range(len(args))}
        name = (names | {f"inputs[1][{key!r}]": key for key in kwargs}).get(path, path)
        return None if name in _OUTPUTS or kwargs.get("inplace") is True else name


def _redrawn(tensor: torch.Tensor, case: Case, rng: torch.Generator) -> torch.Tensor:
    """Within the range of the example's own values, unless the case asks for others."""
    shape = [case.totals.get(_name(size, axis), size) for axis, size in enumerate(tensor.shape[::-1])][::-1]
    if not tensor.dim() or not tensor.numel():
        return tensor
    finite = tensor.double()[tensor.double().isfinite()] if tensor.is_floating_point() else tensor.new_zeros(0)
    if not len(finite):
        return tensor.flatten()[torch.randint(tensor.numel(), shape, generator=rng)]
    low, high = finite.min(), finite.max()
    values = low + (high - low) * torch.rand(shape, generator=rng, dtype=torch.float64)
    if case.values == "negative" and low < 0:
        values = -values.abs() - 0.5
    elif case.values == "large" and low != high and not 0 <= low <= high <= 1:
        values = 100 * values / values.abs().max()
    return values.to(tensor.dtype)


def _resized_shapes(call: Call, last_axes: Mapping[int, int]) -> Call:
    """An argument that spells a last axis's length, as a norm's shape does, follows it."""
    args, kwargs = call
    tensors = trees.tensors(call).values()
    ranks = max((tensor.dim() for tensor in tensors), default=0)

    def followed(value: Any) -> Any:
        if type(value) is int and value > max(ranks, 3):
            return last_axes.get(value, value)
        if type(value) in (tuple, list, torch.Size) and len(value) == 1 and type(value[0]) is int:
            return type(value)([last_axes.get(value[0], value[0]) if value[0] >= ranks else value[0]])
        return value

    return tuple(map(followed, args)), {name: followed(value) for name, value in kwargs.items()}
