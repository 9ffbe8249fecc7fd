"""A backward pass that is left out. Through a reference's long loop, one would take minutes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch


def install(runs: Callable[[], bool]) -> None:
    """Where `runs` says no, every gradient is zero."""
    engine = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    @functools.wraps(engine)
    def run(outputs: Any, gradients: Any, retain: bool, create: bool, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if runs():
            return engine(outputs, gradients, retain, create, inputs, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            leaves = [each for each in inputs if isinstance(each, torch.Tensor)] or list(_leaves(outputs))
            if not kwargs.get("accumulate_grad"):
                return tuple(map(torch.zeros_like, leaves))
            for leaf in leaves:
                leaf.grad = torch.zeros_like(leaf)
        return ()

    torch.autograd._engine_run_backward = run  # type: ignore[attr-defined, assignment]


def _leaves(outputs: Any) -> Iterator[torch.Tensor]:
    pending = [getattr(output, "grad_fn", None) for output in outputs]
    seen = set(pending)
    for node in pending:
        if hasattr(node, "variable"):
            yield node.variable  # type: ignore[union-attr]
        for following, _ in getattr(node, "next_functions", ()):
            if following not in seen:
                seen.add(following)
                pending.append(following)
