"""Which device a run is on."""

import os
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.run import RunRequest
from testgen.runtime.backend import Backend
from testgen.runtime.devices.needs import Needs
from testgen.runtime.devices.selection import open_backend
from testgen.runtime.gpus import parse_target
from testgen.runtime.harness import importer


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
        may_fall_back=request.is_baseline,  # a reference may work wherever it likes
    )
    return open_backend(_device_of(request), options.require is not None, needs)


def _device_of(request: RunRequest) -> str:
    declared = importer.declared_device(importer.parse(request.test_path, request.test_text))
    required = request.options.require
    if not declared or not required:
        return declared or required or (request.operator.device if request.operator else "cuda")
    general, specific = sorted((declared, required), key=len)
    if general not in (specific, specific.partition(":")[0]):
        message = f"--require {required}, but the test's DEVICE is {declared}"
        raise FindingError(Code.DEVICE_ABSENT, message, next=f"Generate the test with --device {required}.")
    return specific
