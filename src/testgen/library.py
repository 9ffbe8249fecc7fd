"""The Python API. Each function is its command for one operator, settings included.

The commands are imported when first used, so that importing testgen stays quick.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.progress import Progress
from testgen.model.result import Result
from testgen.model.status import worst
from testgen.project.options import Options

StrPath = str | os.PathLike[str]


def inspect(
    operator: StrPath, *, api: str | None = None, spec: StrPath | None = None, init_inputs: bool = False
) -> Result:
    """The file's entrypoint, kernels and inputs. Executes nothing."""
    from testgen.commands.inspect import inspect

    flags = Options(api=api, spec=_path(spec), init_inputs=init_inputs)
    return _for_one_file(operator, lambda: inspect([Path(operator)], flags))


def generate(
    operator: StrPath,
    *,
    mode: Literal["standalone", "differential"] | None = None,
    output: StrPath | None = None,
    api: str | None = None,
    spec: StrPath | None = None,
    ref: StrPath | None = None,
    device: str | None = None,
    init_inputs: bool = False,
    validate: bool = True,
    force: bool = False,
    timeout: float | None = None,
    require: str | None = None,
) -> Result:
    """Write the operator's test, run it, repair it, and say whether the operator is right."""
    from testgen.commands.generate import generate
    from testgen.runner import Runner

    flags = Options(
        mode=mode,
        output=_path(output),
        api=api,
        spec=_path(spec),
        ref=None if ref is None else os.fspath(ref),
        device=device,
        init_inputs=init_inputs,
        no_validate=not validate,
        force=force,
        timeout=_number(timeout),
        require=require,
    )
    with Runner() as runner:
        return _for_one_file(operator, lambda: generate([Path(operator)], flags, runner, Progress()))


def run(
    test: StrPath,
    operator: StrPath,
    *,
    ref: StrPath | None = None,
    ref_result: StrPath | None = None,
    case: str | None = None,
    timeout: float | None = None,
    require: str | None = None,
) -> Result:
    """Run a generated or hand-written test on an operator."""
    from testgen.runner import Runner

    flags = Options(timeout=_number(timeout), require=require)
    with Runner() as runner:
        runner.warm_up(flags.place)
        from testgen.commands.run import RunChoices, run

        choices = RunChoices(_path(ref), _path(ref_result), None if case is None else str(case))
        return _for_one_file(test, lambda: run(Path(test), Path(operator), flags, runner, choices))


def score(test: StrPath, operator: StrPath, *, min_score: float | None = None, timeout: float | None = None) -> Result:
    """Plant faults in a copy of the operator, and count in `mutants` those that the test catches."""
    from testgen.runner import Runner

    flags = Options(min_score=_number(min_score), timeout=_number(timeout))
    with Runner() as runner:
        runner.warm_up(flags.place)
        from testgen.commands.score import score

        return _for_one_file(test, lambda: score(Path(test), Path(operator), flags, runner, Progress()))


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)


def _number(given: float | None) -> float | None:
    """Whatever reads as one will do, such as an environment variable's text. Anything else is refused as NaN is."""
    try:
        return None if given is None else float(given)
    except (TypeError, ValueError):
        return float("nan")


def _for_one_file(file: StrPath, command: Callable[[], list[Result]]) -> Result:
    """The worst of its results: an operator may have a test of each format."""
    from testgen.commands.guard import refusal

    path = os.fspath(file)
    if os.path.isdir(path) or not os.path.lexists(path):
        problem = "this is a folder" if os.path.isdir(path) else "no such file"
        return refusal(FindingError(Code.UNREADABLE, problem, where=Location.as_given(path)), path)[0]
    results = command()
    status = worst(result.status for result in results)
    return next(result for result in results if result.status is status)
