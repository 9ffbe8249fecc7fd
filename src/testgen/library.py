"""The Python API. Each function is its command for one operator, settings included.

The commands are imported when first used, so that importing testgen stays quick.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypedDict, Unpack, overload

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.progress import Progress
from testgen.model.result import Result
from testgen.model.status import worst
from testgen.project.options import Options

StrPath = str | os.PathLike[str]


class _JudgeOptions(TypedDict, total=False):
    seed: int | None
    sandbox: bool
    api: str | None
    spec: StrPath | None
    device: str | None
    timeout: float | None
    require: str | None
    triton: str | None


def inspect(
    operator: StrPath, *, api: str | None = None, spec: StrPath | None = None, init_inputs: bool = False
) -> Result:
    """The file's entrypoint, kernels and inputs. Executes nothing."""
    from testgen.commands.inspect import inspect

    def call() -> list[Result]:
        flags = Options(api=_text(api), spec=_path(spec), init_inputs=_switch("init_inputs", init_inputs))
        return inspect([Path(operator)], flags)

    return _for_one_file(operator, call)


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
    update_baseline: bool = False,
    timeout: float | None = None,
    require: str | None = None,
    triton: str | None = None,
) -> Result:
    """Write the operator's test, run it, repair it, and say whether the operator is right."""
    from testgen.commands.generate import generate
    from testgen.runner import Runner

    def call() -> list[Result]:
        flags = Options(
            mode=_text(mode),
            output=_path(output),
            api=_text(api),
            spec=_path(spec),
            ref=_text(ref),
            device=_text(device),
            init_inputs=_switch("init_inputs", init_inputs),
            no_validate=not validate,
            force=_switch("force", force),
            update_baseline=_switch("update_baseline", update_baseline),
            timeout=_number(timeout),
            require=_text(require),
            triton=_text(triton),
        )
        with Runner() as runner:
            return generate([Path(operator)], flags, runner, Progress())

    return _for_one_file(operator, call)


def run(
    test: StrPath,
    operator: StrPath,
    *,
    ref: StrPath | None = None,
    ref_result: StrPath | None = None,
    case: str | None = None,
    timeout: float | None = None,
    require: str | None = None,
    triton: str | None = None,
) -> Result:
    """Run a generated or hand-written test on an operator."""
    from testgen.runner import Runner

    def call() -> list[Result]:
        flags = Options(timeout=_number(timeout), require=_text(require), triton=_text(triton))
        with Runner() as runner:
            runner.warm_up(flags.place)
            from testgen.commands.run import RunChoices, run

            choices = RunChoices(_path(ref), _path(ref_result), _text(case))
            return run(Path(test), _operator(operator), flags, runner, choices)

    return _for_one_file(test, call)


def score(
    test: StrPath,
    operator: StrPath,
    *,
    min_score: float | None = None,
    timeout: float | None = None,
    triton: str | None = None,
) -> Result:
    """Plant faults in a copy of the operator, and count in `mutants` those that the test catches."""
    from testgen.runner import Runner

    def call() -> list[Result]:
        flags = Options(min_score=_number(min_score), timeout=_number(timeout), triton=_text(triton))
        with Runner() as runner:
            runner.warm_up(flags.place)
            from testgen.commands.score import score

            return score(Path(test), _operator(operator), flags, runner, Progress())

    return _for_one_file(test, call)


@overload
def judge(problem: StrPath, candidates: StrPath, **options: Unpack[_JudgeOptions]) -> Result: ...  # type: ignore[overload-overlap]
@overload
def judge(problem: StrPath, candidates: Iterable[StrPath], **options: Unpack[_JudgeOptions]) -> list[Result]: ...
def judge(
    problem: StrPath,
    candidates: StrPath | Iterable[StrPath],
    *,
    seed: int | None = None,
    sandbox: bool = False,
    api: str | None = None,
    spec: StrPath | None = None,
    device: str | None = None,
    timeout: float | None = None,
    require: str | None = None,
    triton: str | None = None,
) -> Result | list[Result]:
    """Grade one candidate, or several, which then share the problem's work. A list has a result for each, in order."""
    from testgen.commands.guard import command
    from testgen.runner import Runner

    is_one = isinstance(candidates, str | os.PathLike)
    paths = [Path(candidates)] if isinstance(candidates, str | os.PathLike) else list(map(Path, candidates))

    def call() -> list[Result]:
        flags = Options(
            seed=seed,
            sandbox=_switch("sandbox", sandbox),
            api=_text(api),
            spec=_path(spec),
            device=_text(device),
            timeout=_number(timeout),
            require=_text(require),
            triton=_text(triton),
            jobs=1,  # forking the caller's process isn't safe
        )
        with Runner() as runner:
            runner.warm_up(flags.place)
            from testgen.commands.judge import judge

            return judge(Path(problem), paths, flags, runner, Progress())

    results = command(call)() if paths else []
    if len(results) < len(paths):  # it was refused as a whole
        results = [replace(results[0], operator=str(path)) for path in paths]
    return results[0] if is_one else results


def _text(given: object) -> str | None:
    """Whatever prints as the flag's value will do, such as a `torch.device`."""
    if given is None or given is False:
        return None
    return os.fspath(given) if isinstance(given, os.PathLike) else str(given)


def _path(given: object) -> Path | None:
    text = _text(given)
    return None if text is None else Path(text)


def _operator(given: object) -> Path:
    path = _path(given)
    if path is None:
        raise FindingError(Code.USAGE, "give the operator's file")
    return path


def _number(given: object) -> float | None:
    text = _text(given)
    try:
        return None if text is None else float(text)
    except ValueError:
        raise FindingError(Code.USAGE, f"{text!r} isn't a number") from None


def _switch(name: str, given: object) -> bool:
    """Not by truth: `force="no"` mustn't replace a file."""
    if given is not None and not isinstance(given, bool):
        raise FindingError(Code.USAGE, f"{name} is {given!r}, and must be True or False")
    return bool(given)


def _for_one_file(file: StrPath, call: Callable[[], list[Result]]) -> Result:
    """The worst of its results: an operator may have a test of each format."""
    from testgen.commands.guard import command, refusal

    path = os.fspath(file)
    if os.path.isdir(path) or not os.path.lexists(path):
        problem = "this is a folder" if os.path.isdir(path) else "no such file"
        return refusal(FindingError(Code.UNREADABLE, problem, where=Location.of(path)), path)[0]
    results = command(call)()
    status = worst(result.status for result in results)
    return next(result for result in results if result.status is status)
