"""A pytest plugin that makes each test, and the import of each test file, a case.

Its wrappers are of the old kind, which pluggy 1.0 knows too.
"""

import os
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from testgen.model import suite
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.status import Status, worst
from testgen.model.suite import SuiteCase
from testgen.model.words import counted
from testgen.runtime.suites import guard, journal
from testgen.runtime.suites.cases import SHORTFALLS, Driver, OpenCase, described

Wrapper = Generator[None, Any, None]

_IMPORTING = 30  # seconds on top of --timeout: the first file imports the whole library
_DEBUGGING = 1e9
_RAISED = (Code.TEST_FAILED, Code.IMPORT_ERROR, Code.MISSING_MODULE, Code.KERNEL_ERROR)  # pytest shows these itself


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """The first hook to be called: the device has to be there before any conftest file is."""
    worker = os.environ.get("PYTEST_XDIST_WORKER", "")
    try:
        driver = Driver(int("0" + "".join(filter(str.isdecimal, worker))))
    except FindingError as error:
        raise pytest.UsageError(described([error.finding])) from None
    pluginmanager.register(_Plugin(driver), "testgen-suite")
    if plugin := driver.observer.pytest_plugin():
        pluginmanager.register(plugin, "testgen-observer")


class _Plugin:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._case: OpenCase | None = None
        self._is_again = False
        self._is_calling = False
        self._subtest_failure: tuple[BaseException | None] | None = None
        self._reported: set[str] = set()  # the cases that pytest has a report of

    # Conftest files and imports.

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self) -> Wrapper:
        result = yield
        if result.excinfo and not isinstance(error := result.excinfo[1], pytest.UsageError):
            self._driver.outside.conclude("failed", error.__cause__ or error, blame=Code.IMPORT_ERROR)
            self._driver.outside.save()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        is_file = isinstance(collector, pytest.Module)
        case = self._start(collector.nodeid, None, _IMPORTING) if is_file else None
        result = yield from self._running()
        try:
            if result.excinfo is None and (case or result.get_result().failed):
                self._conclude_import(case or OpenCase(self._driver, collector.nodeid), collector, result.get_result())
        finally:
            self._close()

    @pytest.hookimpl(specname="pytest_make_collect_report", tryfirst=True)
    def pytest_skip_lost_import(self, collector: Any) -> Any:
        if self._case and self._case.ending:
            return pytest.CollectReport(collector.nodeid, "failed", "", [])
        return None

    def _conclude_import(self, case: OpenCase, collector: Any, report: Any) -> None:
        """A finding fails the run, but doesn't keep the file's tests from running."""
        excinfo = getattr(getattr(report, "call", None), "excinfo", None)
        error = excinfo and (excinfo.value.__cause__ or excinfo.value)
        failing, _ = case.conclude(report.outcome, error, reason=_reason(report), blame=Code.IMPORT_ERROR)
        if not report.passed and failing and (case.ending or all(each.code in SHORTFALLS for each in failing)):
            report.outcome, report.longrepr = "skipped", (str(collector.path), 1, _not_run(failing))
        if case.has_news or not report.passed:
            case.save()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._driver.record("collected", [item.nodeid for item in session.items])

    # Tests.

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Wrapper:
        yield
        self._close()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        if not self._is_again:
            self._subtest_failure = None
            self._start(item.nodeid, item)
        yield from self._running()

    @pytest.hookimpl(specname="pytest_runtest_setup", tryfirst=True)
    def pytest_skip_lost_test(self) -> None:
        if self._case and self._case.ending:
            pytest.skip()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        self._is_calling = True
        yield from self._running()
        self._is_calling = False
        for launch in getattr(item, "worker_launches", ()):  # testgen's own tests are watched in their workers
            journal.send("launch", (launch, dict(item.user_properties)["testgen_ran_on"] == "emulator"))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        if self._case:
            self._case.stand_down()
        yield from self._running()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Wrapper:
        report = (yield).get_result()
        error = call.excinfo and call.excinfo.value
        if self._is_calling and report.failed:
            self._subtest_failure = self._subtest_failure or (error,)
        if (case := self._case) is None or self._is_calling or (call.when == "setup" and report.passed):
            return
        outcome = report.outcome
        if call.when == "call" and self._subtest_failure and not report.failed:
            outcome, error = "failed", self._subtest_failure[0]
        failing, notices = case.conclude(outcome, error, reason=_reason(report))
        _amend(report, item, failing, was_stopped=case.ending is not None)
        case.ending = None
        if call.when == "teardown":
            report.user_properties.append(("testgen_launches", case.record.launch_count))
            report.user_properties += [("testgen_notice", _one_line(each)) for each in case.record.notices]
        if call.when != "teardown" or failing or notices or case.record.launch_count:
            case.save()

    def pytest_enter_pdb(self) -> None:
        journal.send("pause", _DEBUGGING)

    def _start(self, case_id: str, item: pytest.Item | None, grace: float = 0) -> OpenCase:
        self._close()
        self._case = self._driver.start(case_id, (lambda: self._again(item)) if item else None, grace=grace)
        return self._case

    def _close(self) -> None:
        if self._case:
            self._case.close()
            self._case = None

    def _running(self) -> Generator[None, Any, Any]:
        self._driver.is_interruptible = self._case is not None
        result = yield
        self._driver.is_interruptible = False
        return result

    def _again(self, item: Any) -> str:
        """In a fork. It reports to nobody, and tears down only what it has set up itself."""
        from _pytest.runner import call_and_report

        self._is_again = True
        config, fixtures = item.config, item.session._setupstate
        config.option.usepdb = False
        if capture := config.pluginmanager.get_plugin("capturemanager"):
            capture.stop_global_capturing()
        guard.silence()
        if capture:
            capture.start_global_capturing()
            capture.suspend_global_capture()
        for reporting in config.hook.pytest_runtest_logreport, config.hook.pytest_exception_interact:
            for each in reporting.get_hookimpls():
                reporting._remove_plugin(each.plugin)
        for finalisers, _ in fixtures.stack.values():
            finalisers.clear()
        self._subtest_failure = None
        report = call_and_report(item, "setup", log=False)
        if report.passed:
            report = call_and_report(item, "call", log=False)
        self._driver.observer.end()
        outcome = "failed" if self._subtest_failure else str(report.outcome)
        journal.use(os.devnull)
        call_and_report(item, "teardown", log=False, nextitem=None)
        return outcome

    # The session.

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reported.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """xdist replaces a worker that died. Its guard has said why."""
        known = suite.outcome_in(self._driver.member.folder).cases.get(crashitem)
        if known is None or not known.findings:
            finding = Finding(Code.CRASH, "the process died", crashitem)
            self._driver.record("case", known := SuiteCase(crashitem, Status.FAILED, (finding,)))
        report.longrepr = described(known.findings)
        if known.status is Status.NOT_RUN and not sched.config.getoption("testgen_strict", False):
            report.outcome, report.longrepr = "skipped", (report.fspath, 1, _not_run(known.findings))
        session = sched.config.pluginmanager.get_plugin("dsession")
        if session._max_worker_restart is not None and sched.config.option.maxworkerrestart is None:
            session._max_worker_restart += 1

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._close()
        self._driver.finish()
        if self._driver.is_first:
            self._driver.record("finished")
            if self._unreported() and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _unreported(self) -> list[SuiteCase]:
        cases = suite.outcome_in(self._driver.member.folder).cases.values()
        faulty = (case for case in cases if case.status.exit_code and case.status is not Status.NOT_RUN)
        return [case for case in faulty if case.id not in self._reported]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for case in self._unreported():
            if findings := [each for each in case.findings if each.code not in _RAISED]:
                terminalreporter.write_sep("_", case.id, red=True)
                terminalreporter.write_line(described(findings))
        cases = suite.outcome_in(self._driver.member.folder).cases.values()
        for gap in dict.fromkeys(gap for case in cases for gap in case.gaps):
            terminalreporter.write_line(f"testgen: gap: {gap}")
        statuses = Counter(case.status for case in cases)
        parts = [", ".join(f"{count} {status}" for status, count in sorted(statuses.items())) or "no test ran"]
        if launches := sum(case.launch_count for case in cases):
            launching = sum(case.launch_count > 0 for case in cases)
            parts.append(f"{counted(launches, 'kernel launch')} by {counted(launching, 'test')}")
            if any(case.emulated for case in cases):
                parts.append("emulated on the CPU, not run on a device")
        else:
            parts.append("no kernel was launched, so nothing was watched")
        terminalreporter.write_line(f"testgen: {'; '.join(parts)}", yellow=not launches or Status.NOT_RUN in statuses)


def _amend(report: Any, item: pytest.Item, failing: list[Finding], *, was_stopped: bool) -> None:
    """Make pytest's report say what was found."""
    ours = [each for each in failing if each.code not in _RAISED]
    if not ours:
        return
    vars(report).pop("wasxfail", None)
    is_not_run = worst(each.code.status for each in failing) is Status.NOT_RUN
    if is_not_run and not item.config.getoption("testgen_strict", False):
        report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, _not_run(ours))
    elif report.failed and not was_stopped:
        report.outcome, report.longrepr = "failed", f"{described(ours)}\n\n{report.longreprtext}"
    else:
        report.outcome, report.longrepr = "failed", described(ours)


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".removesuffix(": ")
    if report.skipped and isinstance(report.longrepr, tuple):
        return str(report.longrepr[-1]).removeprefix("Skipped: ")
    return report.longrepr if isinstance(report.longrepr, str) else ""


def _not_run(findings: Any) -> str:
    return "; ".join(["not_run", *(f"{each.code}: {each.message}" for each in findings)])


def _one_line(notice: Finding) -> str:
    label = f"[{notice.severity}, {'notice' if notice.accepted is None else 'accepted'}] {notice.code}"
    return ": ".join(filter(None, [label, notice.location, notice.accepted or notice.message.partition("\n")[0]]))
