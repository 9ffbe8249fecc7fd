"""A problem that is given as `definition.json` and its workloads, as SOL-ExecBench's and FlashInfer's are."""

from collections.abc import Mapping
from dataclasses import dataclass

from testgen.model.expressions import evaluate


@dataclass(frozen=True)
class Operand:
    name: str
    shape: tuple[str, ...] | None  # of axes; None for a Python number
    dtype: str
    description: str = ""


@dataclass(frozen=True)
class Supply:
    """Where one workload's input comes from."""

    kind: str = "random"  # or scalar, safetensors, custom
    value: bool | int | float | None = None
    path: str = ""
    key: str = ""


@dataclass(frozen=True)
class KernelDefinition:
    constants: dict[str, int]
    derived: dict[str, str]  # each an expression of the axes before it
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    supplies: tuple[dict[str, Supply], ...]  # for each workload
    is_flashinfer: bool  # it draws without regard to names, and hands over outputs that hold garbage
    is_sampling: bool = False
    custom_code: str = ""  # the part of the reference's file that makes inputs
    custom_name: str = ""

    def axes(self, sizes: Mapping[str, int]) -> dict[str, int]:
        known = {**self.constants, **sizes}
        for name, expression in self.derived.items():
            known[name] = int(evaluate(expression, known))
        return known
