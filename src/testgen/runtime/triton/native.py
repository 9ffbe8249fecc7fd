"""Carries out a launch on a real device."""

import re
from collections.abc import Mapping
from typing import Any

from testgen.model.findings import Code, Finding
from testgen.runtime.triton.hooks.launches import Request
from testgen.runtime.watch.observation import Observation
from testgen.runtime.watch.tensors import is_addressable, start_of, tensors_in, view_of

# `inputPrecision` is left out of the IR's text when it is IEEE, and set for operands of every type. HF32 is Ascend's.
_TF32_DOT = re.compile(r"tt\.dot .*inputPrecision = [th]f32\b.* : tensor<[\dx]+f32>")


def uses_tf32(compiled: Any) -> bool:
    return bool(_TF32_DOT.search(getattr(compiled, "asm", {}).get("ttir", "")))


def overruns(request: Request, arguments: Mapping[str, Any], watch: Observation) -> list[Finding]:
    """What the launch wrote into the guard zones of its arguments."""
    findings = []
    for name, value in arguments.items():
        for tensor in tensors_in(value):
            allocation = watch.allocations.get(start_of(tensor)) if is_addressable(tensor) else None
            if allocation and (overrun := allocation.overrun()):
                message = (
                    f"{request.name} writes {overrun[0]} elements outside {name}, which was allocated at "
                    f"{allocation.location}, first at offset {overrun[1]}"
                )
                argument = watch.input_name(start_of(tensor), view_of(tensor)) or name
                findings.append(Finding(Code.OUT_OF_BOUNDS_WRITE, message, where=request.location, argument=argument))
                allocation.mend()
    return findings
