"""Send requests to workers, and collect their events into results."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from testgen.model.environment import SurveyRequest
from testgen.model.exercise import CaseExercise
from testgen.model.findings import Finding, FindingError
from testgen.model.judging import Answer, Example, Mark, StandIn
from testgen.model.problem import Measurement
from testgen.model.production import ValueTrial
from testgen.model.provenance import ResultSource
from testgen.model.run import (
    ArchiveChange,
    BackendInfo,
    CallForm,
    CaseResult,
    Phase,
    Place,
    RecordedComparison,
    RunOptions,
    RunRequest,
    RunResult,
)
from testgen.model.serial import from_json, to_json
from testgen.runner import endings, tritons
from testgen.runner.link import Link
from testgen.runner.shipment import Shipment, anchored

if TYPE_CHECKING:  # slow to import, and seldom needed
    from testgen.model.record import ReplayRequest

Events = defaultdict[str, list[Any]]


class Runner:
    """Keeps a warm keeper for each place until it is closed."""

    def __init__(self, on_case: Callable[[str], None] = lambda case_id: None) -> None:
        self.seconds_installing = 0.0  # no operator's budget pays for them
        self._on_case = on_case
        self._links: dict[Place, Link] = {}
        self._shared_for: dict[Place, object] = {}  # what each worker that is still alive was started for

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for link in self._links.values():
            link.close()

    def warm_up(self, place: Place) -> None:
        """Lets torch load while the caller does something else."""
        if place.remote is None and place not in self._links:
            with suppress(FindingError):  # it comes up again if a run is needed
                if (environment := tritons.environment_at_hand(place)) is not None:  # only a run is worth a download
                    self._links[place] = Link(place, environment)

    def end_worker(self, place: Place) -> None:
        """A shared one, with all that it has started."""
        link = self._links.get(place)
        if link and link.is_open and link.has_worker:
            with suppress(FindingError):  # the keeper is gone, and the next request starts another
                link.stop_worker()

    def end_keeper(self, place: Place) -> None:
        if link := self._links.pop(place, None):
            link.close()

    def run(self, request: RunRequest, *, share: object = None) -> RunResult:
        """In a new worker, unless `share` is the same as in the last request and that one's worker is fit for more."""
        return self._attempt("run", anchored(request), request.options, share)

    def replay(self, request: "ReplayRequest", options: RunOptions) -> RunResult:
        return self._attempt("replay", request, options, None)

    def list_cases(self, request: RunRequest) -> RunResult:
        return self._attempt("list", anchored(request), request.options, None)

    def survey(self, request: SurveyRequest) -> RunResult:
        return self._attempt("survey", request, request.options, None)

    def _link(self, place: Place) -> Link:
        if place in self._links and not self._links[place].is_open:
            self._links.pop(place).close()
        if place not in self._links:
            started = time.monotonic()
            environment = tritons.environment(place)
            self.seconds_installing += time.monotonic() - started
            self._links[place] = Link(place, environment)
        return self._links[place]

    def _attempt(
        self, job: str, request: "RunRequest | ReplayRequest | SurveyRequest", options: RunOptions, share: object
    ) -> RunResult:
        events: Events = defaultdict(list)
        try:
            link = self._link(options.place)
            link.wait_until_ready()
            if link.has_worker and (share is None or share != self._shared_for.get(options.place)):
                link.stop_worker()
            self._shared_for[options.place], link.has_worker = share, True
            shipment = Shipment(link, request) if link.folder and isinstance(request, RunRequest) else None
            sent = shipment.request if shipment else request
            link.send("run", {"job": job, "request": to_json(sent), "memory": options.memory})
            self._collect(link, options, events, shipment)
            if job == "run" and options.place.triton and events["backend"]:
                events["coverage"] += tritons.in_words(events["backend"][-1]["versions"])
            if link.has_worker and share is None:
                link.stop_worker()
            if shipment and events["done"]:
                shipment.unpack()
        except FindingError as error:
            events["findings"].append(to_json(error.finding))
        except KeyboardInterrupt:
            if busy := self._links.get(options.place):
                busy.close()  # now, or its worker could write to scratch folders as they are removed
            raise
        return _result(events)

    def _collect(self, link: Link, options: RunOptions, events: Events, shipment: Shipment | None) -> None:
        phase, case_id = Phase.SETUP, None
        started, progressed = time.monotonic(), 0.0
        end = started + (options.longest or math.inf)
        while not events["done"]:
            try:
                if time.monotonic() > end:
                    raise TimeoutError
                event = link.receive(min(started + endings.time_limit(phase, options), end))
            except TimeoutError:
                advancing = progressed > started + (time.monotonic() - started) / 2
                events["output"].append(link.stop_worker())
                finding = endings.timed_out(phase, case_id, options, events["output"][-1], advancing=advancing)
                if phase is Phase.CHECK and not options.compile_for and events["judged"]:
                    events["gaps"].append(f"the extra checks were cut short: {finding.message}")
                    events["partial"].append(None)
                    events["done"].append(None)
                else:
                    events["findings"].append(to_json(finding))
                return
            kind, value = event["kind"], event["value"]
            if kind == "phase":
                phase, case_id, started = Phase(value["phase"]), value["case_id"], time.monotonic()
                if phase is Phase.OPERATOR and case_id:
                    self._on_case(case_id)
            elif kind == "backend" and (other := tritons.substitution(options.place, value["versions"])):
                link.stop_worker()
                raise FindingError.of(other)
            elif kind == "progress":
                progressed = time.monotonic()
            elif kind == "file" and shipment:
                shipment.take(value)
                started = time.monotonic()
            elif kind == "findings" and shipment:
                events[kind].append(to_json(shipment.brought_home(from_json(Finding, value))))
            elif kind == "ended":
                link.has_worker = False
                finding = endings.died(phase, case_id, options, "".join(events["output"]), **value)
                events["findings"].append(to_json(finding))
                return
            else:
                events[kind].append(value)


def _result(events: Events) -> RunResult:
    return RunResult(
        backend=from_json(BackendInfo, events["backend"][-1]) if events["backend"] else None,
        cases=tuple(from_json(CaseResult, case) for case in events["cases"]),
        findings=tuple(from_json(Finding, finding) for finding in events["findings"]),
        exercise=tuple(from_json(CaseExercise, each) for each in events["exercise"]),
        assumptions=tuple(events["assumptions"]),
        coverage=tuple(events["coverage"]),
        gaps=tuple(events["gaps"]),
        evidence=tuple(from_json(RecordedComparison, item) for item in events["evidence"]),
        tolerances=next(iter(events["tolerances"]), {}),
        calls=tuple(from_json(CallForm, call) for call in events["calls"]),
        measurement=from_json(Measurement, events["measurement"][0]) if events["measurement"] else None,
        trials=tuple(from_json(ValueTrial, each) for each in events["trials"]),
        examples=tuple(from_json(Example, each) for each in events["examples"]),
        answers=tuple(from_json(Answer, each) for each in events["answers"]),
        marks=tuple(from_json(Mark, each) for each in events["marks"]),
        stand_ins=tuple(from_json(StandIn, each) for each in events["stand_ins"]),
        provenance=tuple(from_json(ResultSource, each) for each in events["provenance"]),
        is_complete=bool(events["done"]),
        is_partial=bool(events["partial"]),
        read=next(iter(events["read"]), {}),
        archive_change=from_json(ArchiveChange, events["archive_change"][0]) if events["archive_change"] else None,
        baseline_has_same_source=bool(events["same_source"]),
        allowed_tf32=bool(events["tf32"]),
        is_consistent=bool(events["consistent"]),
        reused=bool(events["reused"]),
        checks_deferred=bool(events["deferred"]),
        output="".join(events["output"]),
    )
