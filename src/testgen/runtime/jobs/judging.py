"""One assignment, for either side of a comparison."""

import os
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from types import ModuleType

from testgen.model.findings import Code, FindingError
from testgen.model.judging import Assignment, Duty
from testgen.model.run import BackendInfo, Phase, RunRequest
from testgen.runtime.backend import Variation
from testgen.runtime.checks import run_checks
from testgen.runtime.checks.probe import OutOfTime, Probe
from testgen.runtime.checks.provenance import provenance_of
from testgen.runtime.harness.recorder import note_gaps
from testgen.runtime.harness.session import Session
from testgen.runtime.jobs.full_run import bench_for, compile_launches
from testgen.runtime.judging import examples
from testgen.runtime.judging.answers import answer_all
from testgen.runtime.judging.calls import CallMaker, named
from testgen.runtime.judging.definition_calls import DefinitionCalls
from testgen.runtime.judging.generated_calls import GeneratedCalls
from testgen.runtime.judging.marks import Marker
from testgen.runtime.judging.stand_ins import scale_all

_FOLDERS = (
    *("TMPDIR", "XDG_CACHE_HOME", "TRITON_CACHE_DIR", "TRITON_HOME", "TILELANG_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR"),
)
_LEAST_SECONDS = 20  # for where the results come from, which decides a grade


def move_to(scratch: str) -> None:
    """So that nothing is left behind, and no candidate finds what another has put in a cache."""
    os.chdir(scratch)
    tempfile.tempdir = scratch
    os.environ.update(dict.fromkeys(_FOLDERS, scratch))


def carry_out(session: Session, assignment: Assignment) -> None:
    request, channel = session.request, session.channel
    maker = _maker(request, assignment)
    _require_entrypoint(session.load_operator(), assignment.api_name)
    if assignment.duty is Duty.CAPTURE:
        _capture(session, assignment)
    elif assignment.duty is Duty.MARK:
        Marker(session, assignment, maker).run()
    elif assignment.duty is Duty.SCALE:
        scale_all(session, assignment, maker)
    else:
        _answer(session, assignment, maker)
    channel.send("backend", BackendInfo(session.backend.device, session.backend.emulated, session.backend.versions()))


def _maker(request: RunRequest, assignment: Assignment) -> CallMaker:
    rules = assignment.rules
    if rules.definition:
        return DefinitionCalls(assignment, rules.definition, is_reference=assignment.duty is Duty.MARK)
    return examples.ExampleCalls(assignment) if rules.examples else GeneratedCalls(request, assignment)


def _require_entrypoint(module: ModuleType, name: str) -> None:
    try:
        named(module, name)
    except AttributeError:
        raise FindingError(Code.NOT_IMPLEMENTED, f"the file defines no {name}") from None


def _capture(session: Session, assignment: Assignment) -> None:
    operator, seed = session.request.operator, assignment.rules.seed
    with session.channel.phase(Phase.TEST), session.backend.watch({}, Variation()):
        module = session.import_operator()
        found = examples.captured(module, assignment.api_name, operator.demo_lines if operator else (), seed)
    for example in found:
        session.channel.send("examples", example)


def _answer(session: Session, assignment: Assignment, maker: CallMaker) -> None:
    request, backend, channel = session.request, session.backend, session.channel
    deadline = time.monotonic() + request.options.budget
    channel.send("backend", BackendInfo(backend.device, backend.emulated, backend.versions()))
    for build in answer_all(session, assignment, maker):
        bench = replace(bench_for(session, build, deadline), is_compared=True, compares_gradients=True)
        if definition := assignment.rules.definition:  # its harness allocates the outputs
            calls = session.recorder.kept
            outputs = {name for call in calls for name in call.arguments.names[len(definition.inputs) :]}
            bench = replace(bench, promises=replace(bench.promises, contiguous=tuple(outputs)))
        ample = replace(bench, deadline=max(deadline, time.monotonic() + _LEAST_SECONDS))
        with suppress(OutOfTime):
            for call in session.recorder.kept if assignment.traces_results else ():
                channel.send("provenance", provenance_of(Probe(ample, call)))
        channel.send("judged")
        if request.checks:
            with channel.phase(Phase.CHECK):
                run_checks(replace(bench, traces_results=False), session.recorder.kept)
    note_gaps(backend, channel)
    if request.options.compile_for:
        compile_launches(request, backend, channel)
