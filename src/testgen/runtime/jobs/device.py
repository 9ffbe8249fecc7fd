"""Which device a run is on."""

import ast
import os
import re
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.judging import Duty
from testgen.model.run import RunRequest
from testgen.runtime.backend import Backend
from testgen.runtime.devices.needs import Needs
from testgen.runtime.devices.selection import open_backend
from testgen.runtime.gpus import parse_target
from testgen.runtime.harness import importer

_DEVICE = re.compile(r"(cuda|npu|cpu|xpu|mlu|musa|hpu|mps)(:\d+)?")


def open_for(request: RunRequest) -> Backend:
    options = request.options
    if options.compile_for:
        parse_target(options.compile_for)
    if options.require:  # a warning is the only sign of torch_npu's CPU fallback
        os.environ["TORCH_NPU_WARNING_DISABLE"] = os.environ["TORCH_NPU_DISABLED_WARNING"] = "0"
    needs = Needs(
        module=options.device_module,
        folders=(Path.cwd(), Path(request.operator_path).parent, Path(request.test_path).parent),
        triton=any(kernel.language == "triton" for kernel in (request.operator.kernels if request.operator else ())),
        slot=options.slot,
        emulates=bool(request.size_search or (request.assignment and request.assignment.duty is Duty.SCALE)),
        may_fall_back=request.is_baseline,  # a reference may work wherever it likes
    )
    return open_backend(_device_of(request), options.require is not None, needs)


def _device_of(request: RunRequest) -> str:
    if request.assignment:
        return request.assignment.rules.device
    declared = _declared_device(importer.parse(request.test_path, request.test_text))
    required = request.options.require
    if not declared or not required:
        return declared or required or (request.operator.device if request.operator else "cuda")
    general, specific = sorted((declared, required), key=len)
    if general not in (specific, specific.partition(":")[0]):
        message = f"--require {required}, but the test's DEVICE is {declared}"
        raise FindingError(Code.DEVICE_ABSENT, message, next=f"Generate the test with --device {required}.")
    return specific


def _declared_device(tree: ast.Module) -> str | None:
    """A test's `DEVICE`, which has to be known before anything is imported."""
    for statement in tree.body:
        targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
        if any(isinstance(target, ast.Name) and target.id == "DEVICE" for target in targets):
            if isinstance(text := getattr(getattr(statement, "value", None), "value", None), str):
                return text
            if found := re.search(r"= torch\.device\('(\w+(:\d+)?)'\)$", ast.unparse(statement)):  # any vendor's name
                return found[1]
            if named := _devices(statement):  # among an environment variable's name, say
                return named[0]
    # A file without one may still say `.npu()`. With `cuda` beside it, the file can do without the other.
    kinds = {device.partition(":")[0] for device in _devices(tree)} - {"cpu"}
    return kinds.pop() if len(kinds) == 1 and kinds != {"cuda"} else None


def _devices(tree: ast.AST) -> list[str]:
    words = [n.attr if isinstance(n, ast.Attribute) else getattr(n, "value", None) for n in ast.walk(tree)]
    texts = [word.removesuffix(":") for word in words if isinstance(word, str)]
    return sorted(filter(_DEVICE.fullmatch, texts), key=lambda text: text == "cpu")
