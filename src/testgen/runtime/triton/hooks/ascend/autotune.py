"""Triton-Ascend's autotuner takes more options, and can make up its own configs."""

import inspect
from typing import Any

import triton

from testgen.model.findings import Code, FindingError
from testgen.runtime.triton.hooks import replace


def install() -> None:
    known = inspect.signature(triton.Config).parameters

    def config(self: Any, *args: Any, **options: Any) -> None:
        stock_config(self, *args, **{name: value for name, value in options.items() if name in known})

    def autotune(configs: Any, key: Any, *args: Any, hints: Any = None, auto_prof_dir: Any = None, **rest: Any) -> Any:
        if not configs:
            raise FindingError(Code.NOT_EMULATED, "only Triton-Ascend can make up the configs for `configs=[]`")
        return stock_autotune(configs, list(key.values()) if isinstance(key, dict) else key, *args, **rest)

    stock_config = replace(triton.Config, "__init__", config)
    stock_autotune = replace(triton, "autotune", autotune)
