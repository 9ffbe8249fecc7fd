"""A recording as a file: JSON, with one line for each call."""

import dataclasses
import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.recording import RECORDING_FORMAT, Note, RecordedCall, Recording
from testgen.model.serial import from_json, misfit, to_json
from testgen.recordings.soundness import flaw_of

MAX_BYTES = 4 << 20


def read_recording(path: Path) -> Recording:
    """With absolute paths."""

    def refusal(problem: str, hint: str = "") -> FindingError:
        return FindingError(Code.BAD_RECORDING, problem, where=Location.of(path), next=hint)

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise refusal(f"the recording is over the limit of {MAX_BYTES >> 20} MiB")
        given = json.loads(data)
        version = given.get("testgen_recording") if isinstance(given, dict) else None
        if type(version) is int and version > RECORDING_FORMAT:
            problem = f"the recording is in format {version}, and this testgen reads up to format {RECORDING_FORMAT}"
            raise refusal(problem, "Upgrade testgen.")
        if problem := misfit(Recording, given) or "":
            raise refusal(f"the recording is damaged: {problem}")
        recording = from_json(Recording, given)
    except OSError as error:
        raise refusal(f"can't read the recording: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise refusal(f"the recording isn't valid JSON: {error}") from None
    for api, calls in recording.entrypoints.items():
        if flaw := next(filter(None, map(flaw_of, calls)), None):
            raise refusal(f"the recording of {api} is damaged: {flaw}")
    return _with_paths(recording, lambda file: os.path.normpath(os.path.join(os.path.abspath(path.parent), file)))


def recording_text(recording: Recording, path: Path) -> str:
    folder = os.path.abspath(path.parent)
    recording = _with_paths(recording, lambda file: Path(os.path.relpath(file, folder)).as_posix())
    blocks = [
        f"  {json.dumps(api)}: [\n" + ",\n".join(f"   {json.dumps(_lean(call))}" for call in calls) + "\n  ]"
        for api, calls in sorted(recording.entrypoints.items())
    ]
    return f'{{\n "testgen_recording": {RECORDING_FORMAT},\n "entrypoints": {{\n' + ",\n".join(blocks) + "\n }\n}\n"


def _lean(value: Any) -> Any:
    """Without the fields that are at their defaults."""
    if isinstance(value, dict):
        return {key: _lean(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_lean(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return to_json(value)
    defaults = {
        f.name: f.default_factory() if callable(f.default_factory) else f.default for f in dataclasses.fields(value)
    }
    return {name: _lean(item) for name, default in defaults.items() if (item := getattr(value, name)) != default}


def file_of(origin: str) -> str | None:
    """None for a library's module."""
    place = origin.rpartition(":")[0]
    return place if place.endswith(".py") else None


def _with_paths(recording: Recording, change: Callable[[str], str]) -> Recording:
    def origin(text: str) -> str:
        file = file_of(text)
        return change(file) + text.removeprefix(file) if file else text

    def notes(members: dict[str, Note]) -> dict[str, Note]:
        return {key: replace(n, origin=origin(n.origin), members=notes(n.members)) for key, n in members.items()}

    def moved(call: RecordedCall) -> RecordedCall:
        file, separator, rest = call.test.partition("::")
        reference = call.reference
        return replace(
            call,
            test=change(file) + separator + rest,
            arguments=notes(call.arguments),
            result=call.result and notes({"": call.result})[""],
            constructor=call.constructor and notes(call.constructor),
            reference=reference and replace(reference, imports={k: origin(v) for k, v in reference.imports.items()}),
        )

    return replace(
        recording, entrypoints={api: tuple(map(moved, calls)) for api, calls in recording.entrypoints.items()}
    )
