"""Runs a script as a suite of one case."""

import atexit
import os
import runpy
import sys
import threading
import traceback

from testgen.model.findings import FindingError
from testgen.runtime.suites import guard
from testgen.runtime.suites.cases import Driver, Stopped


def main() -> None:
    del sys.argv[0]
    script = sys.argv[0]
    try:
        driver = Driver()
    except FindingError:  # which is on record
        return

    def again() -> str:
        guard.silence()
        outcome = "failed" if _run(script) else "passed"
        driver.observer.end()
        return outcome

    driver.record("collected", [script])
    case = driver.start(script, again)
    error = None
    if not case.ending:
        pid = os.getpid()
        driver.is_interruptible = True
        error = _run(script)
        driver.is_interruptible = False
        if os.getpid() != pid:  # a fork of the script's own
            sys.exit(error.code if isinstance(error, SystemExit) else bool(error))
    if isinstance(error, KeyboardInterrupt):
        case.close()
        return
    if not case.ending and (excuse := driver.observer.excuse()):
        case.conclude("skipped", reason=excuse)
    else:
        case.conclude("failed" if error or case.ending else "passed", error)
    case.save()
    case.close()
    driver.finish()
    driver.record("finished")


def _run(script: str) -> BaseException | None:
    """As Python would, to the very end."""
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    failure: BaseException | None = None
    try:
        try:
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        except SystemExit as error:
            failure = error if error.code else None
            if error.code and not isinstance(error.code, int):
                print(error.code, file=sys.stderr)
        except Exception as error:
            failure = error
            traceback.print_exc()
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
    except (Stopped, KeyboardInterrupt) as error:
        return error
    return failure
