"""What shapes a test, and how the test remembers it."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from testgen.model.findings import Code, FindingError
from testgen.model.header import Header
from testgen.model.location import Location
from testgen.model.run import RunOptions
from testgen.model.style import PytorchStyle

# Flags only. Settings are read anew each time, so that changing one makes a test stale.
REMEMBERED = ("api", "spec", "ref", "device", "init_inputs", "style", "device_module")


@dataclass(frozen=True)
class GenerateOptions:
    mode: str
    output: Path | None = None
    api: str | None = None
    spec: Path | None = None
    ref: str | None = None  # FILE, FILE:NAME or none
    device: str | None = None
    init_inputs: bool = False
    validate: bool = True
    force: bool = False
    run: RunOptions = field(default_factory=RunOptions)
    report: Path | None = None
    style: PytorchStyle | None = None
    dtypes: tuple[str, ...] = ()  # the floating ones that the device supports, if not all
    strengthen: Callable[[int, int], None] | None = None  # given to add witnesses; told how many mutants are done
    remembered: str | None = None  # for the header
    sources: str | None = None  # likewise
    dry: bool = False  # only show how the test would change

    @classmethod
    def recorded_in(cls, header: Header, test: Path, settings: Mapping[str, Any]) -> "GenerateOptions":
        """What `gen` would be given for this test: the flags that it remembers, and else the operator's settings."""
        values = {**settings, "dtypes": tuple(settings.get("dtypes", ())), **recalled(header, test)}
        shaping = {
            key: values[key] for key in ("api", "spec", "ref", "device", "init_inputs", "dtypes") if key in values
        }
        return cls(header.mode, test, **shaping, remembered=header.options, sources=header.sources)


def is_no_reference(option: str) -> bool:
    return option.lower() == "none" and not os.path.isfile(option)


def split_reference(text: str, folder: Path) -> tuple[Path, str]:
    """FILE or FILE:NAME, as the file and the name, if any."""
    file, colon, name = text.rpartition(":")
    is_named = colon and name.isidentifier() and not os.path.isfile(folder / text)
    return (folder / file, name) if is_named else (folder / text, "")


def _is_path(key: str, value: object) -> bool:
    return key == "spec" or (key == "ref" and not is_no_reference(str(value)))


def to_remember(flags: dict[str, Any], test: Path) -> str | None:
    """As JSON, with paths that start from the test."""
    kept = {key: flags[key] for key in REMEMBERED if flags.get(key)}
    kept |= {k: Path(os.path.relpath(value, test.parent)).as_posix() for k, value in kept.items() if _is_path(k, value)}
    return json.dumps(kept) if kept else None


def recalled(header: Header, test: Path) -> dict[str, Any]:
    try:
        kept = json.loads(header.options or "{}")
        flags: dict[str, Any] = {key: str(kept[key]) for key in REMEMBERED if kept.get(key)}
    except (ValueError, AttributeError):
        raise FindingError(
            Code.BAD_TEST, "`testgen-options` isn't a JSON object", where=Location.as_given(test)
        ) from None
    flags |= {key: os.path.normpath(test.parent / value) for key, value in flags.items() if _is_path(key, value)}
    return flags | {key: kind(flags[key]) for key, kind in (("spec", Path), ("init_inputs", bool)) if key in flags}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usual_test_of(operator: Path, mode: str) -> Path:
    return operator.with_name(f"{'test' if mode == 'standalone' else 'differential_test'}_{operator.stem}.py")


def usual_spec_of(operator: Path) -> Path | None:
    beside = operator.parent / f"{operator.stem}.testgen.yaml"
    return beside if os.path.exists(beside) else None
