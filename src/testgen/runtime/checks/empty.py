"""Empty tensors. The test's own `make_inputs` builds them, so the other tensors' shapes follow as they should."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from testgen.model.findings import STRAYS, Code, Finding
from testgen.runtime import trees
from testgen.runtime.backend import Variation
from testgen.runtime.checks.probe import OutOfTime, Probe, Unsuited
from testgen.runtime.harness import blame
from testgen.runtime.harness.calls import Arguments

_CRASHES = (Code.OPERATOR_ERROR, Code.KERNEL_ERROR, *STRAYS)
_AXIS_ARGUMENTS = {"dim", "dims", "axis"}


class _Intercepted(BaseException):
    """Carries the arguments that the test would have called the operator with."""


def batched(probes: list[Probe]) -> list[Probe]:
    """Where an operator also takes matrices, a vector is one row, and its length is no batch."""
    ranks = [next((tensor.dim() for tensor in probe.call.arguments.tensors.values()), 0) for probe in probes]
    return [probe for probe, rank in zip(probes, ranks, strict=True) if rank > 1] or probes


def check_empty(probe: Probe) -> Iterator[Finding]:
    """An empty batch; and for an operator that works along any axis, each size in turn."""
    case = next((case for case in getattr(probe.bench.test, "CASES", ()) if case.id == probe.call.case_id), None)
    was_tried = False
    for size, axis in _sizes(case) if case else ():
        empty = _arguments(probe, _resized(case, size, axis, 0))
        if empty is None or not _is_worth_trying(probe.call.arguments, empty):
            continue
        was_tried = True
        if fault := _crash(probe, empty):
            # If a longer one fails too, the size can't be changed alone. A size of 1 might pass by broadcasting.
            value = getattr(case, size)
            control = _arguments(probe, _resized(case, size, axis, 2 * (value if axis is None else value[axis])))
            if control and _ending(probe, control) is None:
                name, tensor = next((name, each) for name, each in empty.tensors.items() if not each.numel())
                message = f"with {name} of shape {tuple(tensor.shape)}, {fault.message}"
                yield Finding(Code.EMPTY_INPUT, message, where=fault.where, argument=name)
                return
    if not was_tried:
        raise Unsuited


def _sizes(case: Any) -> Iterator[tuple[str, int | None]]:
    """The fields that may be sizes, with each axis of those that are whole shapes."""
    for name, value in case._asdict().items():
        if type(value) is int:
            yield name, None
        elif isinstance(value, tuple):
            yield from ((name, axis) for axis, size in enumerate(value) if type(size) is int)


def _resized(case: Any, name: str, axis: int | None, size: int) -> Any:
    old = getattr(case, name)
    return case._replace(**{name: size if axis is None else (*old[:axis], size, *old[axis + 1 :])})


def _arguments(probe: Probe, case: Any) -> Arguments | None:
    def intercept(*args: Any, **kwargs: Any) -> None:
        raise _Intercepted(args, kwargs)

    # The test finds its arguments' classes through the operator.
    target = probe.call.target
    owner = getattr(target, "__self__", target)
    vars(intercept)["__wrapped__"] = getattr(owner, "forward", target)
    test: Any = probe.bench.test
    try:
        test.run_operator(intercept, *test.make_inputs(case))
    except _Intercepted as call:
        args, kwargs = call.args
        if len(args) == len(probe.call.arguments.args):
            return replace(probe.call.arguments, args=args, kwargs=kwargs)
    except Exception:  # it can't draw values for that size
        return None
    return None


def _is_worth_trying(usual: Arguments, empty: Arguments) -> bool:
    """Indices that remain would point into nothing, and a number that changes with the size is more than a size."""
    tensors = list(empty.tensors.values())
    if not tensors or tensors[0].numel() or any(each.numel() and not each.is_floating_point() for each in tensors):
        return False
    plain = [trees.outline(each.by_name, lambda tensor: None) for each in (usual, empty)]
    return plain[0] == plain[1] and (not len(tensors[0]) or bool(_AXIS_ARGUMENTS & usual.by_name.keys()))


def _crash(probe: Probe, arguments: Arguments) -> Finding | None:
    fault = _ending(probe, arguments)
    return fault if fault and fault.code in _CRASHES else None


def _ending(probe: Probe, arguments: Arguments) -> Finding | None:
    try:
        outcome = probe.run(Variation(is_trial=True), arguments)
    except OutOfTime:
        raise
    except Exception as error:
        return blame.explain(error, probe.bench.backend, Code.OPERATOR_ERROR)
    return next((each for each in outcome.watch.findings if each.code in STRAYS), None)
