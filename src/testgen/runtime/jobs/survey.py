"""For `testgen doctor`: open a device just as a run would, and describe it."""

from contextlib import suppress
from pathlib import Path

import torch

from testgen.model.environment import SurveyRequest
from testgen.model.run import BackendInfo, Phase
from testgen.runtime.devices.needs import Needs
from testgen.runtime.devices.selection import open_backend
from testgen.runtime.process.channel import Channel


def survey(request: SurveyRequest, channel: Channel) -> None:
    needs = Needs(module=request.options.device_module, folders=(Path.cwd(),), triton=request.triton)
    with channel.phase(Phase.DEVICE):
        backend = open_backend(request.device, request.options.require is not None, needs)
        if backend.native:
            channel.note("coverage", _describe(request.device.partition(":")[0]))
    channel.send("backend", BackendInfo(backend.device, backend.emulated, backend.versions()))
    for gap in backend.gaps:
        channel.note("gaps", gap)


def _describe(kind: str) -> str:
    module = getattr(torch, kind)
    described = ""
    with suppress(Exception):  # a vendor's module may lack either function
        described = f"{module.device_count()} found"
        described += f", {module.get_device_name(0)}"
    return described
