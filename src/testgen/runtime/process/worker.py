"""A worker: the process in which users' code runs. It answers each request with a line for every event."""

import faulthandler
import importlib.util
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from testgen.model.environment import SurveyRequest
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.record import ReplayRequest
from testgen.model.run import Phase, RunRequest
from testgen.model.serial import from_json
from testgen.model.suite import JOURNAL
from testgen.runtime.process import system
from testgen.runtime.process.channel import Channel
from testgen.runtime.process.reads import reporting_reads

DONE = json.dumps({"kind": "done", "value": None}).encode()
_PULSE = 0.2
_STOCK_BACKENDS = {"amd", "nvidia"}


def prepare() -> None:
    os.environ.pop(JOURNAL, None)  # started by a suite that testgen drives, it still watches for itself
    os.environ.pop("TRITON_INTERPRET", None)  # Triton reads it on import, and would then go round the hooks
    # Or torch's import fails with that of any vendor's package. The one that is needed is loaded with the device.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"


def preload() -> None:
    importlib.import_module("numpy.random")
    for name in "jobs.full_run", "jobs.device", "jobs.measurement", "jobs.size_search", "jobs.judging":
        importlib.import_module(f"testgen.runtime.{name}")
    with suppress(Exception):  # a worker that needs Triton will say what is wrong with it
        if _has_stock_triton():  # a fork of Triton may need its device's package imported first
            importlib.import_module("testgen.runtime.triton.language")
            importlib.import_module("triton.experimental.gluon")  # or each worker's first launch would, in 0.1 s


def _has_stock_triton() -> bool:
    spec = importlib.util.find_spec("triton")
    folder = Path((spec and spec.origin) or "").parent
    vendors = {path.name for path in folder.glob("backends/[a-z]*") if path.is_dir()}
    return bool(vendors) and vendors <= _STOCK_BACKENDS


def serve(requests: int, events: int, printed: int, lifeline: int) -> None:
    os.setsid()
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)
    for descriptor in 1, 2:
        os.dup2(printed, descriptor)
    system.volunteer_for_oom()
    faulthandler.enable()
    threading.Thread(target=_die_with_keeper, args=(lifeline,), daemon=True).start()
    stream = os.fdopen(events, "w", encoding="utf-8")
    for line in os.fdopen(requests, "rb"):
        channel = Channel(stream)
        _answer(json.loads(line), channel)
        for printing in sys.stdout, sys.stderr:
            with suppress(Exception):  # the operator may have closed or replaced it
                printing.flush()
        channel.send("done")


def _answer(message: dict[str, Any], channel: Channel) -> None:
    try:
        if message["job"] == "replay":
            from testgen.runtime.jobs.replay import replay

            replay(from_json(ReplayRequest, message["request"]), channel)
        elif message["job"] == "survey":
            from testgen.runtime.jobs.survey import survey

            survey(from_json(SurveyRequest, message["request"]), channel)
        elif message["job"] == "list":
            from testgen.runtime.jobs.case_ids import list_cases

            list_cases(from_json(RunRequest, message["request"]), channel)
        else:
            with reporting_reads(request := from_json(RunRequest, message["request"]), channel):
                _run(request, channel)
    except FindingError as error:
        channel.report(error.finding)
    except (KeyboardInterrupt, GeneratorExit) as error:  # no terminal signals the worker, so the user's code raised it
        channel.report(Finding(Code.CRASH, f"the run was stopped by a {type(error).__name__}", channel.case_id))
    except ModuleNotFoundError as error:
        channel.report(Finding(Code.MISSING_MODULE, str(error)))
    except Exception as error:
        traceback.print_exc(file=sys.__stderr__)
        channel.report(Finding(Code.INTERNAL, f"{type(error).__name__}: {error}"))


def _run(request: RunRequest, channel: Channel) -> None:
    from testgen.runtime.harness.device_loss import DeviceLost
    from testgen.runtime.harness.session import Session
    from testgen.runtime.jobs import device, judging
    from testgen.runtime.jobs.full_run import run_job
    from testgen.runtime.jobs.measurement import measure
    from testgen.runtime.jobs.size_search import SizeJob

    if request.assignment and request.scratch:
        judging.move_to(request.scratch)
    with channel.phase(Phase.DEVICE):
        backend = device.open_for(request)
    sys.dont_write_bytecode = True  # leave nothing beside the operator
    finished = threading.Event()
    pulse = threading.Thread(target=_pulse, args=(channel, lambda: backend.programs_run, finished), daemon=True)
    pulse.start()
    try:
        if request.assignment:
            judging.carry_out(Session(request, backend, channel), request.assignment)
        elif request.sizing:
            channel.send("measurement", measure(Session(request, backend, channel), runs=request.sizing.runs))
        elif request.size_search:
            SizeJob(Session(request, backend, channel), request.size_search).run()
        else:
            run_job(request, backend, channel)
    except DeviceLost:  # its case has reported the fault
        channel.note("gaps", "the device is past use after its fault, so any later cases and checks weren't run")
        channel.send("partial")
    finally:
        finished.set()
        pulse.join()


def _die_with_keeper(lifeline: int) -> None:
    os.read(lifeline, 1)  # returns when the keeper's end is closed, however that comes about
    os.killpg(0, signal.SIGKILL)


def _pulse(channel: Channel, programs_run: Callable[[], int], finished: threading.Event) -> None:
    """Tell the runner while the emulator is getting somewhere."""
    seen = programs_run()
    while not finished.wait(_PULSE):
        if (count := programs_run()) != seen:
            seen = count
            channel.send("progress")
