"""Measure a problem at some sizes. Its shapes come from the meta device, so sizes that are too large cost nothing."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch

from testgen.model.findings import Code, FindingError
from testgen.model.problem import Measurement
from testgen.model.run import Phase
from testgen.model.status import Status
from testgen.runtime import trees
from testgen.runtime.backend import Variation
from testgen.runtime.harness.session import Session

_built: dict[str, torch.nn.Module] = {}  # the last one, since a large network is slow to initialise


def measure(session: Session, *, runs: bool) -> Measurement:
    with session.channel.phase(Phase.TEST):
        test = session.load_test("draw_inputs")
        # The reference is in the test. Without one, the operator has to do.
        operator = None if hasattr(test, "reference") else session.load_operator()
        try:
            with session.blaming(Code.BAD_TEST):
                build = test.build_reference if operator is None else lambda: test.build_module(operator)
                if not runs:
                    return _weigh(test, build)
                with session.backend.watch({}, Variation()), torch.no_grad():
                    return _run(test, build, on_device=bool(operator and session.header.kernels))
        except FindingError as error:
            if error.finding.code.status is Status.NOT_RUN and error.finding.code is not Code.OUT_OF_MEMORY:
                raise
            return Measurement(problem=error.finding.message)


def _largest(tree: Any) -> int:
    return max((tensor.numel() for tensor in trees.tensors(tree).values()), default=0)


def _weigh(test: ModuleType, build: Callable[[], torch.nn.Module]) -> Measurement:
    with torch.device("meta"):
        inputs = Measurement(inputs=_largest(test.draw_inputs(test.CASES[0])))
        try:
            module = build()
        except Exception:  # its constructor may need real values; a real run will judge it
            return inputs
    return replace(inputs, parameters=_weights(module))


def _weights(module: torch.nn.Module) -> int:
    held = [*module.parameters(), *module.buffers(), *filter(torch.is_tensor, vars(module).values())]
    return sum(tensor.numel() for tensor in held)


def _run(test: ModuleType, build: Callable[[], torch.nn.Module], *, on_device: bool) -> Measurement:
    constants = {name: value for name, value in vars(test).items() if type(value) in (int, tuple, list)}
    key = repr((constants | {"CASES": None}, getattr(test, "get_init_inputs", list)()))
    if key not in _built:
        _built.clear()
        _built[key] = build().to(test.DEVICE if on_device else "cpu")
    inputs = test.make_inputs(test.CASES[0]) if on_device else test.draw_inputs(test.CASES[0])
    before = trees.snapshot(inputs)
    outputs = list(trees.tensors(trees.snapshot(_built[key](*inputs))).values())
    # A kernel's NaN may be its bug, which is for the test to show.
    if not on_device and not all((t.float() if t.itemsize == 1 else t).isfinite().all() for t in outputs):
        return Measurement(problem="its output isn't finite")
    if not _largest(outputs):
        return Measurement(problem="its output is empty")
    given = {i: value for i, value in enumerate(trees.snapshot(inputs)) if isinstance(value, torch.Tensor)}
    dtype = next((tensor.dtype for tensor in given.values() if tensor.is_floating_point()), torch.float32)
    return Measurement(
        parameters=_weights(_built[key]),
        outputs=_largest(outputs),
        dtype=str(dtype).removeprefix("torch."),
        is_varied=any(t.numel() == 1 or bool((t != t.flatten()[:1]).any()) for t in outputs),
        changed=tuple(i for i, tensor in given.items() if not trees.same_bits(tensor, before[i])),
    )
