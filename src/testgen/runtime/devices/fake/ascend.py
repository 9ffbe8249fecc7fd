"""What Ascend's operators ask of `torch.npu` and `torch_npu`, besides what they share with `torch.cuda`."""

from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from testgen.runtime.devices.fake.callers import pretend
from testgen.runtime.devices.fake.queries import add_stand_in
from testgen.runtime.gpus import ASCEND, CORES, PROPERTIES, Properties


class _Profiling(nullcontext["_Profiling"]):
    """Any of the profiler's settings, classes or sessions. There is nothing to time, and none changes a result."""

    def __init__(self) -> None:
        super().__init__(self)

    def __call__(self, *args: object, **kwargs: object) -> "_Profiling":
        return self

    def __getattr__(self, name: str) -> "_Profiling":
        if name.startswith("__"):
            raise AttributeError(name)
        return self


def install() -> None:
    npu: Any = vars(torch)["npu"]
    cores = {"cube_core_num": CORES["num_aicore"], "vector_core_num": CORES["num_vectorcore"]}
    memory = {"total_memory": PROPERTIES.total_memory, "L2_cache_size": PROPERTIES.L2_cache_size}
    properties = Properties(name=ASCEND.arch, multi_processor_count=cores["vector_core_num"], **cores, **memory)
    answers = {"get_device_name": ASCEND.arch, "get_device_properties": properties, "get_device_limit": cores}
    for name, answer in (answers | {"set_compile_mode": None, "set_option": None}).items():
        pretend(npu, name, lambda *args, answer=answer, **kwargs: answer)
    for settings in "config", "matmul", "conv":
        vars(npu).setdefault(settings, SimpleNamespace(allow_hf32=False, allow_internal_format=False))
    vars(npu).setdefault("utils", npu)
    # Imported for their effects on a real device. `cuda` already means the same as `npu` here.
    for name in "_inductor", "contrib", "contrib.transfer_to_npu":
        add_stand_in(f"torch_npu.{name}")
    vars(add_stand_in("torch_npu.profiler"))["__getattr__"] = _Profiling().__getattr__
