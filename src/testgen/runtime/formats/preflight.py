"""What is wrong with a test whatever the operator does, found before the operator is even imported."""

import ast
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.run import CaseResult, RunRequest
from testgen.model.status import Status
from testgen.runtime import trees
from testgen.runtime.backend import Variation
from testgen.runtime.harness import importer
from testgen.runtime.harness.session import Session

_TOLERANCES = ("atol", "rtol", "tol", "tolerance", "threshold")


def refuse_tolerances(request: RunRequest) -> None:
    for node in ast.walk(importer.parse(request.test_path, request.test_text)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("compare_case_result"):
            for keyword in node.keywords:
                if keyword.arg not in _TOLERANCES:
                    continue
                message = f"compare_case_result takes no `{keyword.arg}`: a test has no tolerances of its own"
                where = Location.of(request.test_path, keyword.lineno)
                raise FindingError(Code.BAD_TEST, message, where=where, next="Remove it, and choose a --policy.")


def is_void(golden: Any) -> bool:
    """Whether there are expected tensors, and no number in any of them."""
    leaves = [leaf for _, leaf in trees.leaves(trees.snapshot(golden)) if leaf is not None]
    tensors = list(trees.tensors(leaves).values())
    return bool(tensors) and len(tensors) == len(leaves) and all(t.isnan().all() for t in tensors)


def references(session: Session, test: ModuleType) -> Iterator[tuple[str, Any]]:
    """A generated test's expected results. One that raises is left for its case to report."""
    if not session.header.format or not callable(getattr(test, "reference", None)):
        return
    for case in getattr(test, "CASES", ()):
        if session.request.case_id in (None, getattr(case, "id", None)):
            try:
                with session.backend.watch({}, Variation()):
                    yield case.id, None if case.id in session.answers else test.reference(*test.make_inputs(case))
            except Exception:
                yield "", None


def refuse_void(session: Session, expected: Iterable[tuple[str, Any]]) -> None:
    """A few such cases are only a gap, unless a device is required."""
    if not session.compute:  # data movement has to keep a NaN's bits
        expected = ((case_id, trees.mapped(golden, trees.bits)) for case_id, golden in expected)
    void = []
    for case_id, golden in expected:
        if is_void(golden):
            void.append(case_id)
        elif not session.request.options.require:
            return
    for case_id in void:
        session.channel.send("cases", CaseResult(case_id, Status.REFUSED, reference_undefined=True))
    if void:
        message = "the expected result is empty or all NaN, which proves nothing, so the operator wasn't run"
        advice = "Give inputs on which the reference is defined."
        raise FindingError.of(Finding(Code.NOTHING_COMPARED, message, void[0], next=advice))
