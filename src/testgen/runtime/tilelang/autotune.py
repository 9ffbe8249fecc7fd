"""Pins one config of `@tilelang.autotune`, since nothing can be timed under emulation. Checked on 0.1.16."""

from collections.abc import Callable
from typing import Any

from tilelang.autotuner import tuner

from testgen.model.findings import Code
from testgen.runtime.machine.faults import KernelStop

_MOST_TRIED = 12


def _in_turn(configs: list[dict[str, Any]], first: int) -> list[dict[str, Any]]:
    """From the chosen one on. Of very many, an even sample, since an input that is turned away fails them all."""
    return [*configs[first:], *configs[:first]][:: -(-len(configs) // _MOST_TRIED) | 1]


def pin(choose: Callable[[str, int], int]) -> None:
    """`choose` is given the kernel's name and the number of configs."""

    def call(tuned: Any, *args: Any, **kwargs: Any) -> Any:
        returns_kernel = kwargs.pop("__return_kernel", False)
        factory = tuned.jit_impl
        run = factory.compile if returns_kernel else factory
        configs = list(tuned.configs(*args, **kwargs) if callable(tuned.configs) else tuned.configs)
        configs = [{name: value for name, value in each.items() if name != "pass_configs"} for each in configs]
        if {*list(factory.signature.parameters)[: len(args)], *kwargs}.intersection(configs[0]):
            return run(*args, **kwargs)  # the caller has chosen, so TileLang doesn't tune
        first = choose(factory.func.__name__, len(configs))
        errors = []
        for config in _in_turn(configs, first):
            try:
                factory.get_tir(*args, **kwargs, **config)
            except Exception as error:  # the tuner passes over a config that doesn't build
                errors.append(error)
            else:
                return run(*args, **kwargs, **config)
        raise errors[0]

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise KernelStop(Code.NOT_EMULATED, "an AutoTuner that is run by hand needs a device to time its configs on")

    tuner.AutoTuneImpl.__call__ = call
    tuner.AutoTuner.run = refuse
