"""The generators that an operator may draw from: seeding them, and putting them back."""

import random
from contextlib import suppress
from typing import Any

import numpy as np
import torch


class RandomState:
    def __init__(self) -> None:
        self._python = random.getstate()
        self._numpy = np.random.get_state()
        self._torch = torch.get_rng_state()
        self._devices: dict[Any, torch.Tensor] = {}
        for module in _device_modules():
            with suppress(Exception):  # a young backend has no generator
                self._devices[module] = module.get_rng_state()

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        torch.set_rng_state(self._torch)
        for module, state in self._devices.items():
            with suppress(Exception):
                module.set_rng_state(state)

    def has_moved(self) -> bool:
        now = RandomState()
        states = zip([self._torch, *self._devices.values()], [now._torch, *now._devices.values()], strict=False)
        return now._python != self._python or not all(map(_same_state, states))


def _same_state(pair: tuple[Any, Any]) -> bool:
    return not all(isinstance(state, torch.Tensor) for state in pair) or torch.equal(*pair)


def _device_modules() -> list[Any]:
    """`torch.cuda` and its like, for the devices in use."""
    modules = [getattr(torch, kind, None) for kind in ("cuda", "xpu", torch._C._get_privateuse1_backend_name())]
    started = [module for module in modules if module and getattr(module, "is_initialized", lambda: True)()]
    return [*started, torch.mps] if torch.backends.mps.is_available() else started


def seed_everything() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
