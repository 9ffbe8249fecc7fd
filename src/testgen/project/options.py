"""Every flag and setting, as one value."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.findings import Code, FindingError, Severity
from testgen.model.header import MODES
from testgen.model.run import Place, Policy, RunOptions

_UNITS = {"timeout": "seconds", "budget": "seconds", "memory": "gib", "device_memory": "gib"}
_NEEDS = {"keep_ptx": "compile_for", "remote_python": "remote", "remote_workdir": "remote"}
TRITON_RELEASES = "a release from 3.2 on, such as 3.6 or 3.6.0"
_FOR_THE_WORKER = (
    *("timeout", "budget", "memory", "device_memory", "production"),
    *("require", "device_module", "compile_for", "keep_ptx"),
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each has the name of its flag or setting, and is None, False or empty unless it was given."""

    # Which operators, and what is known of them.
    api: str | None = None
    all_apis: bool = False
    spec: Path | None = None
    ref: str | None = None  # FILE, FILE:NAME, an importable name or none
    init_inputs: bool = False
    exclude: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    jobs: int | None = None

    # What `gen` writes.
    mode: str | None = None
    output: Path | None = None
    mirror: Path | None = None  # no flag: the operator's folder in the tree of the `test-root` setting
    device: str | None = None
    style: str | None = None
    dtypes: tuple[str, ...] = ()
    markers: tuple[str, ...] | None = None
    fixtures: tuple[str, ...] = ()
    min_devices: int | None = None

    # What `gen` and `score` do.
    no_validate: bool = False
    validate_all: bool = False
    strengthen: bool = False
    force: bool = False
    update_baseline: bool = False
    writes_nothing: bool = False  # no flag: `accept` validates as `gen` does, and keeps no test, archive or record
    check: bool = False
    diff: bool = False
    min_score: float | None = None

    # What `judge` does.
    seed: int | None = None
    sandbox: bool = False

    # How operators are executed.
    policy: str | None = None
    fail_on: str | None = None
    timeout: float | None = None
    budget: float | None = None
    memory: float | None = None
    device_memory: float | None = None
    production: tuple[dict[str, int], ...] = ()
    require: str | None = None
    device_module: str | None = None
    compile_for: str | None = None
    keep_ptx: str | None = None
    triton: str | None = None
    python: str | None = None
    remote: str | None = None
    remote_python: str | None = None
    remote_workdir: str | None = None

    # What is written besides.
    report: Path | None = None
    html: Path | None = None
    junit_xml: Path | None = None
    sarif: Path | None = None

    @property
    def is_dry(self) -> bool:
        return self.check or self.diff

    @property
    def validates(self) -> bool:
        return not (self.no_validate or self.is_dry)

    @property
    def for_one_api(self) -> str | None:
        """The first of these options that can be about only one entrypoint."""
        given = {"api": self.api, "output": self.output, "spec": self.spec, "report": self.report}
        given["ref"] = self.ref if self.ref and names_one_reference(self.ref) else None
        return next((name for name, value in given.items() if value), None)

    @property
    def place(self) -> Place:
        return Place(self.remote_python or self.python, self.remote, self.remote_workdir, triton=self.triton)

    @property
    def run(self) -> RunOptions:
        given = {name: value for name in _FOR_THE_WORKER if (value := getattr(self, name))}
        return RunOptions(
            Policy(self.policy or Policy.CALIBRATED),
            place=self.place,
            fail_on=Severity(self.fail_on or Severity.HAZARD),
            checks_past_faults=self.writes_nothing,
            **given,
        )

    def over(self, weaker: dict[str, object]) -> "Options":
        """With those of the other values for which it has none of its own."""
        missing = {name: value for name, value in weaker.items() if getattr(self, name) in (None, False, ())}
        return replace(self, **missing) if missing else self  # type: ignore[arg-type]


def split_reference(text: str, folder: Path) -> tuple[Path, str]:
    """FILE or FILE:NAME, as the file and the name, if any."""
    file, colon, name = text.rpartition(":")
    is_named = colon and name.isidentifier() and not os.path.isfile(folder / text)
    return (folder / file, name) if is_named else (folder / text, "")


def is_importable(text: str, folder: Path) -> bool:
    """`package.module.name` or `package.module:name`, where no file is meant."""
    module = text.partition(":")[0]
    is_dotted = all(part.isidentifier() for part in text.replace(":", ".", 1).split(".")) and not text.isidentifier()
    return (
        is_dotted
        and "." not in text[len(module) :]
        and not (module.endswith(".py") or os.path.lexists(folder / module))
    )


def names_one_reference(text: str) -> bool:
    return is_importable(text, Path()) or bool(split_reference(text, Path())[1])


def flag(name: str, prefix: str = "--") -> str:
    return prefix + name.replace("_", "-")


def usage_error(command: str, problem: str) -> FindingError:
    return FindingError(Code.USAGE, problem, next=f"See `{command} --help`.")


def is_positive(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


def is_triton_release(value: object) -> bool:
    found = isinstance(value, str) and re.fullmatch(r"([1-9]\d?)\.(0|[1-9]\d?)(\.(0|[1-9]\d?))?", value, re.ASCII)
    return bool(found and (int(found[1]), int(found[2])) >= (3, 2))


def check_flags(flags: Options, command: str, prefix: str = "--") -> None:
    """Refuse values and combinations that no command can use, however they were given."""
    if problem := _bad_value(flags, prefix) or _bad_combination(flags, prefix):
        raise usage_error(command, problem)


def _bad_value(flags: Options, prefix: str) -> str | None:
    if flags.mode not in (None, *MODES):
        return f"Invalid value for '--mode': {flags.mode!r} is not one of {', '.join(map(repr, MODES))}."
    if flags.fail_on not in (None, *Severity):
        return f"Invalid value for '--fail-on': {flags.fail_on!r} is not one of {', '.join(Severity)}."
    if flags.triton is not None and not is_triton_release(flags.triton):
        return f"Invalid value for '{flag('triton', prefix)}': {flags.triton!r} is not {TRITON_RELEASES}."
    for name, unit in _UNITS.items():
        if getattr(flags, name) is not None and not is_positive(getattr(flags, name)):
            return f"Invalid value for '{flag(name)}': must be a positive number of {unit}"
    score = flags.min_score
    if score is not None and not (isinstance(score, int | float) and 0 <= score <= 100):
        return "Invalid value for '--min-score': must be a percentage, from 0 to 100"
    return None


def _bad_combination(flags: Options, prefix: str) -> str | None:
    for name, needed in _NEEDS.items():
        if getattr(flags, name) and not getattr(flags, needed):
            return f"{flag(name)} needs {flag(needed)}"
    if flags.all_apis and flags.for_one_api:
        return f"{flag(flags.for_one_api)} is for one entrypoint, so it can't go with --all-apis"
    if flags.python and flags.remote:
        return "With --remote, name the interpreter with --remote-python."
    for name in "python", "remote", "require":
        if getattr(flags, name) == "":  # an unset variable mustn't turn into a local, emulated pass
            return f"{flag(name, prefix)} is empty"
    return None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
