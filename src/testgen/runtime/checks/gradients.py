"""Put the backward pass through the same checks, by making it part of the call."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from testgen.model.findings import Finding
from testgen.runtime import trees
from testgen.runtime.checks import layouts, undefined, variations
from testgen.runtime.checks.probe import Check, Probe
from testgen.runtime.harness.calls import Arguments, Outcome, detached_copy

_UPSTREAM = "the upstream gradient"


class _BackwardProbe(Probe):
    @cached_property
    def baseline(self) -> Outcome:
        return self.run()


def backward_probe(probe: Probe) -> Probe | None:
    """For a call whose inputs ask for gradients."""
    call = probe.call
    output = _differentiated(call.outcome.result)
    wanted = [name for name, tensor in call.arguments.tensors.items() if tensor.requires_grad]
    if output is None or not wanted:
        return None
    names = call.arguments.names

    def forward_and_backward(upstream: torch.Tensor, *args: Any, **kwargs: Any) -> dict[str, Any]:
        arguments = Arguments(args, kwargs, names)
        # The layout check hands in views that ask for nothing.
        leaves = [arguments.tensors[name].requires_grad_() for name in wanted]
        with torch.enable_grad():
            result = _differentiated(detached_copy(call.target)(*args, **kwargs))
            assert result is not None
            gradients = torch.autograd.grad(result, leaves, upstream, allow_unused=True)
        return {f"gradient of {name}": gradient for name, gradient in zip(wanted, gradients, strict=True)}

    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(0), device="cpu")
    upstream = upstream.to(output.dtype).to(output.device)
    arguments = Arguments((upstream, *call.arguments.args), call.arguments.kwargs, (_UPSTREAM, *names))
    return _BackwardProbe(
        probe.bench, replace(call, target=forward_and_backward, arguments=arguments, is_backward=True)
    )


def _differentiated(result: Any) -> torch.Tensor | None:
    return next((tensor for tensor in trees.tensors(result).values() if tensor.requires_grad), None)


def check_backward(probe: Probe) -> Iterator[Finding]:
    watch = probe.baseline.watch
    checks: list[Check] = [undefined.check_undefined, variations.check_program_order, layouts.check_layouts]
    checks += [partial(variations.check_config, index=index) for index in range(1, watch.config_count)]
    yield from map(_in_backward, watch.findings)
    for check in checks:
        if not probe.is_spent:
            yield from map(_in_backward, check(probe))


def _in_backward(finding: Finding) -> Finding:
    return replace(finding, message=f"in the backward pass, {finding.message}")
