"""Run a test in PyTorch's own style, under the pytest that its owners will use."""

import importlib
import os
from collections.abc import Iterator
from typing import Any

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.run import BackendInfo, CaseResult, Phase
from testgen.model.status import Status
from testgen.runtime.harness import blame
from testgen.runtime.harness.session import Session


def run_under_pytest(session: Session) -> None:
    request, backend, channel = session.request, session.backend, session.channel
    if not backend.native and backend.device != "cpu":
        message = f"a test in PyTorch's style needs a real {backend.device} device"
        raise FindingError(Code.DEVICE_ABSENT, message, next="Run it there, or generate with --style contract.")
    pytest = importlib.import_module("pytest")
    os.environ |= {"TESTGEN_OPERATOR": request.operator_path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    listener = _Listener(session)
    for hook in _Listener.pytest_runtest_protocol, _Listener.pytest_runtest_makereport:
        pytest.hookimpl(wrapper=True)(hook)
    with channel.phase(Phase.IMPORT):
        options = ["-q", "-pno:cacheprovider", "--import-mode=importlib", "-oaddopts=", "-Wignore"]
        pytest.main([request.test_path, *options], plugins=[listener])
    channel.send(
        "backend", BackendInfo(backend.device, backend.emulated and backend.programs_run > 0, backend.versions())
    )
    if not listener.ran and not session.has_findings:
        session.report(Finding(Code.NOTHING_COMPARED, "pytest collected no test, or skipped them all"))


class _Listener:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.ran = 0

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if (wanted := self.session.request.case_id) is not None:
            items[:] = [item for item in items if item.name == wanted]

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        if call.when == "collect":
            error = call.excinfo.value
            self.session.report(blame.explain(error.__cause__ or error, self.session.backend, Code.BAD_TEST))

    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self.session.channel.case_id = item.name
        with self.session.channel.phase(Phase.OPERATOR):
            return (yield)

    def pytest_runtest_makereport(self, item: Any, call: Any) -> Iterator[None]:
        report: Any = yield
        session = self.session
        if report.skipped:
            session.channel.note("gaps", f"pytest skips tests: {report.longrepr[-1]}")
        elif report.failed or call.when == "call":
            finding = self._fault(call).at(item.name) if report.failed else None
            has_oracle = session.header.oracle_kind != "none" or "opinfo" in item.name
            clean = Status.PASSED if has_oracle else Status.UNVERIFIED
            self.ran += 1
            session.channel.send("cases", CaseResult(item.name, finding.code.status if finding else clean))
            if finding:
                session.report(finding)
        return report  # type: ignore[no-any-return]

    def _fault(self, call: Any) -> Finding:
        error = call.excinfo.value
        if any(entry.name == "hold" for entry in call.excinfo.traceback):
            return Finding(Code.MISMATCH, " ".join(str(error).partition("To execute this test")[0].split())[:400])
        return blame.explain(error, self.session.backend, Code.OPERATOR_ERROR if call.when == "call" else Code.BAD_TEST)
