"""The candidate's side: make each call, and send its result. Nothing here knows what is expected."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from types import ModuleType
from typing import Any

from testgen.model.case import Case
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.judging import OTHER_WEIGHTS, Answer, Assignment
from testgen.runtime import trees
from testgen.runtime.harness.session import Session
from testgen.runtime.judging import raw_results
from testgen.runtime.judging.calls import CallMaker

Build = Callable[[ModuleType], Any]


def alike(cases: Sequence[Case], assignment: Assignment) -> Iterator[tuple[dict[str, int], list[Case]]]:
    """Runs of cases that one instance of a module serves, each with the constants that it is built on."""

    def key(case: Case) -> tuple[dict[str, int], bool]:
        constants = {name: case.totals.get(name, usual) for name, usual in assignment.rules.constants.items()}
        return constants, case.values == OTHER_WEIGHTS

    return ((constants, list(group)) for (constants, _), group in groupby(cases, key))


def answer_all(session: Session, assignment: Assignment, maker: CallMaker) -> Iterator[Build]:
    """Stops after each run of cases, with the way to build their entrypoint again, so that they can be checked."""
    module = session.load_operator()
    for constants, cases in alike(assignment.cases, assignment):

        def build(module: ModuleType, constants: dict[str, int] = constants, case: Case = cases[0]) -> Any:
            with session.blaming(Code.OPERATOR_ERROR):
                return maker.entrypoint(module, constants, case)

        built: Any = None
        for case in cases:
            with session.case(case.id), session.blaming(Code.OPERATOR_ERROR):
                built = built or [session.recorder.wrap(_callable(build(module), assignment.api_name))]
                _answer(session, maker, built[0], case)
        session.channel.case_id = None
        yield build
        session.recorder.forget()


def _callable(api: Any, name: str) -> Any:
    if not callable(api):
        raise FindingError(Code.NOT_IMPLEMENTED, f"{name} can't be called")
    return api


def _answer(session: Session, maker: CallMaker, api: Any, case: Case) -> None:
    maker.ready(api, case)
    weights = raw_results.fingerprints(api)
    inputs = maker.inputs(case)
    before = trees.snapshot(tuple(inputs))
    result = maker.call(api, inputs)
    calls = session.recorder.pending
    for call in calls:  # whether an input may change is for the problem to say
        call.findings = [each for each in call.findings if each.code is not Code.INPUT_MUTATED]
        if odd := raw_results.odd_type(result):
            call.findings.append(Finding(Code.MISMATCH, f"it returns a {odd}, and only a plain tensor's values count"))
    standard = session.standard(())
    answer = Answer(
        case.id,
        raw_results.packed(raw_results.plain(result)),
        raw_results.packed(raw_results.changed_inputs(before, inputs)),
        standard.tf32,
        standard.shortcuts,
        tuple(calls[0].outcome.watch.launches[:8]) if calls else (),
        weights,
    )
    session.channel.send("answers", answer)
