"""One run, from opening the device to the last check."""

import math
import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from testgen.model.failures import diagnosed
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.operator import Claims
from testgen.model.run import BackendInfo, Phase, RunRequest
from testgen.model.words import counted, listing
from testgen.runtime.accuracy import judgement
from testgen.runtime.backend import Backend
from testgen.runtime.checks import run_checks
from testgen.runtime.checks.precision import results_in_float64
from testgen.runtime.checks.probe import Bench, Probe
from testgen.runtime.formats import baseline, preflight
from testgen.runtime.formats.differential import Differential
from testgen.runtime.formats.pytorch_style import run_under_pytest
from testgen.runtime.formats.standalone import Standalone
from testgen.runtime.formats.succession import archive_change
from testgen.runtime.harness.random_state import seed_everything
from testgen.runtime.harness.session import Session
from testgen.runtime.jobs.first_fault import until_first_fault
from testgen.runtime.jobs.witness_search import WitnessSearch
from testgen.runtime.process.channel import Channel

_CHECKS_COST = 40  # times that of the cases, for a kernel with many autotune configs


def run_job(request: RunRequest, backend: Backend, channel: Channel) -> None:
    if request.is_search:
        WitnessSearch(Session(request, backend, channel)).run()
    elif request.header.style:
        _run_in_pytorch_style(Session(request, backend, channel))
    elif request.stops_at_first_fault:
        with until_first_fault(channel, request.known_faults) as stopping:
            _run_test(request, backend, stopping)
    else:
        _run_test(request, backend, channel)


def _run_in_pytorch_style(session: Session) -> None:
    request = session.request
    deadline = time.monotonic() + request.options.budget
    run_under_pytest(session)
    session.channel.case_id = None
    session.channel.send("judged")
    if request.checks:
        _check(session, None, deadline)
    if request.options.compile_for:
        compile_launches(request, session.backend, session.channel)


def _run_test(request: RunRequest, backend: Backend, channel: Channel) -> None:
    deadline = time.monotonic() + request.options.budget
    session = Session(request, backend, channel)
    channel.send("backend", BackendInfo(backend.device, backend.emulated, backend.versions()))
    if backend.native and backend.device.partition(":")[0] == "cuda":
        channel.note("assumptions", "cuDNN's TF32, which torch turns on by default, is off unless the code asks for it")
    if request.reuse and baseline.is_current(request.reuse, baseline.origin(request, backend)):
        channel.send("reused")
        return
    if request.evidence_to:
        channel.send("tolerances", judgement.tolerances())
    with channel.phase(Phase.TEST):
        test = Standalone(session) if request.header.mode == "standalone" else Differential(session)
        if request.trial_case is None:
            preflight.refuse_void(session, test.expected_results())
        operator = session.load_operator()
        seed_everything()
        api = test.entrypoint(operator)
        test.prepare(api, operator)
        bench = bench_for(session, test.entrypoint, math.inf)
        session.in_float64 = lambda call: results_in_float64(Probe(bench, call))
        seed_everything()
        test.run(session.recorder.wrap(api))
    channel.case_id = None
    if request.replaces and request.archive_to and Path(request.archive_to).is_file():
        channel.send("archive_change", archive_change(request.replaces, request.archive_to, request.options.policy))
    channel.send("backend", BackendInfo(backend.device, backend.emulated, backend.versions()))
    if not request.is_baseline:
        _judge_promise(session)
        _judge_whole_run(session)
        channel.send("judged")
    if request.checks and _defers_checks(session, deadline):
        channel.send("deferred")
    elif request.checks:
        _check(session, test, deadline)
    if request.options.compile_for:
        compile_launches(request, backend, channel)


def _defers_checks(session: Session, deadline: float) -> bool:
    """If this run may not be the last, its checks could use up the budget, and there is time to run the cases again."""
    request, left = session.request, deadline - time.monotonic()
    spent = request.options.budget - left
    may_be_redone = session.has_findings or any(result.reference_undefined for result in session.results)
    return request.may_defer_checks and may_be_redone and 2 * spent < left < _CHECKS_COST * spent


def _check(session: Session, test: Standalone | Differential | None, deadline: float) -> None:
    request = session.request
    is_whole = request.case_id is None and not request.stops_at_first_fault
    bench = bench_for(session, test.entrypoint if test else None, deadline)
    if test and request.header.format and is_whole:
        bench = replace(bench, test=test.test)
    run_checks(bench, session.recorder.kept)


def bench_for(session: Session, entrypoint: Callable[[ModuleType], Any] | None, deadline: float) -> Bench:
    """`entrypoint` finds it in a new import of the operator."""
    request, backend, channel = session.request, session.backend, session.channel

    def import_again() -> tuple[Any, Any]:
        try:
            with channel.phase(Phase.CHECK):
                module = entrypoint and session.import_operator()
                return entrypoint and module and entrypoint(module), module
        except FindingError:  # it registers something that can be registered only once
            return None, None

    shared = cache(import_again)
    # A baseline may be the operator's own.
    lacks_reference = request.header.needs_baseline or request.header.oracle_kind in ("none", "answers")
    return Bench(
        backend,
        channel,
        deadline,
        request.operator_path,
        reload=lambda anew: import_again() if anew else shared(),
        is_generated=request.header.format is not None,
        is_random=bool(request.operator and request.operator.random),
        checks_past_faults=request.options.checks_past_faults,
        uses_atomics=request.operator is None or request.operator.uses_atomics,
        promises=replace(request.header.promises, accuracy=session.accuracy if session.compute else None),
        claims=request.operator.claims if request.operator else Claims(),
        has_backward=bool(request.operator and request.operator.has_backward),
        is_compared=bool(session.values_compared) and not lacks_reference,
        is_catalogued=request.header.oracle_kind == "catalogue",
        compares_gradients=request.header.format is not None and not request.header.uncompared,
        test=None,
        is_candidate=request.is_candidate,
        only_memory=request.checks_only_memory,
    )


def _judge_promise(session: Session) -> None:
    """An `atol` is too loose only beside the outputs. Where nothing is expected, the operator's own show their size."""
    request, spots = session.request, session.blind_spots
    if request.header.promises.accuracy and not (session.accuracy and session.compute):
        rule = f"--policy {request.options.policy}" if session.compute else "data movement, which keeps every bit"
        session.channel.note("assumptions", f"the promised accuracy doesn't count for {rule}")
    for call in () if session.values_compared else session.recorder.kept:
        spots.look_at(call.outcome.output, "output", call.case_id)
        for name in call.outcome.changed:
            spots.look_at(call.outcome.inputs[name], name, call.case_id)
    problem = f"with the promised accuracy, {session.accuracy}, zeros would pass for"
    if spots.unchecked_output and request.case_id is None:
        message = f"{problem} {spots.unchecked_output} in most cases"
        session.report(Finding(Code.BAD_SPEC, message, next="Lower `atol`, or promise an `rtol` in its place."))
    elif spots.cases:
        session.channel.note("gaps", f"{problem} an output of case {listing(spots.cases)}")


def _judge_whole_run(session: Session) -> None:
    request = session.request
    if request.options.require and session.backend.emulated:
        session.report(Finding(Code.DEVICE_ABSENT, f"--require {request.options.require}, but kernels were emulated"))
        return
    if not session.has_stopped_case and not session.has_mismatch:
        _judge_comparisons(session)
    # A fault that might be accepted mustn't hide that no kernel ran.
    if not session.has_findings or (request.options.checks_past_faults and session.recorder.kept) or session.launched:
        _judge_launches(session)


def _judge_comparisons(session: Session) -> None:
    request = session.request
    expects_values = request.header.mode == "standalone" and request.header.oracle_kind != "none"
    fills = re.search(r"(?i)zero|fill|ones|clear|reset|memset|init", request.header.api_name or "")
    is_by_hand = expects_values and not request.header.format and not fills
    compared = any(result.error_ratio is not None for result in session.results)
    if not session.values_compared and (compared or (expects_values and not session.skipped_comparisons)):
        message = "the test compared no values"
        if compared:
            message += ": every expected value is NaN"
        session.report(Finding(Code.NOTHING_COMPARED, message))
    elif request.header.mode == "standalone" and not session.recorder.count and not session.launched:
        session.report(Finding(Code.NOTHING_COMPARED, "the test never calls the operator"))
    elif request.header.format and session.values_compared and not session.discriminates and request.case_id is None:
        message = "the expected output is the same everywhere in every case, so a constant would pass"
        session.report(Finding(Code.NOTHING_COMPARED, message, next="State values that matter in a spec."))
    elif session.saw_changed_inputs and session.values_compared and not session.discriminates and is_by_hand:
        message = "the operator changes its inputs, and every expected value is the same: it may have made them so"
        session.report(Finding(Code.NOTHING_COMPARED, message, next="Compute the reference first, on copies."))


def _judge_launches(session: Session) -> None:
    request, channel = session.request, session.channel
    kernels = [k for k in (request.operator.kernels if request.operator else ()) if k.language]
    forward = [kernel for kernel in kernels if not kernel.backward_only]
    if forward and not session.launched and request.case_id is None:
        message = f"no case launched {listing((k.name for k in forward), 'or')}: the results come from somewhere else"
        if caught := next(filter(None, (call.outcome.watch.failed_launch for call in session.recorder.kept)), None):
            message += f"\nthe operator catches this error: {caught.message}"
        session.report(Finding(Code.NEVER_LAUNCHED, message, where=forward[0].location))
    elif idle := [kernel.name for kernel in kernels if kernel.name not in session.launched]:
        channel.note("gaps", f"no case launches {listing(idle)}")


def compile_launches(request: RunRequest, backend: Backend, channel: Channel) -> None:
    target = request.options.compile_for or ""
    keep = request.options.keep_ptx
    tempfile.tempdir = request.scratch  # a worker that compiles serves no further run
    with channel.phase(Phase.COMPILE):
        compilation = backend.compile_for(target, Path(keep) if keep else None)
    for finding in compilation.findings:
        channel.report(diagnosed(finding))
    for gap in compilation.gaps:
        channel.note("gaps", gap)
    channel.note(
        "coverage", f"compiled {counted(compilation.launches, 'distinct launch')} for {target}, but ran none there"
    )
