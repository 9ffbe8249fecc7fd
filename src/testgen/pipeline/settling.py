"""Name the project's test whose recording would settle a result that is refused or unverified."""

import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.oracles.registrations import registrations
from testgen.project.recipe import Recipe
from testgen.recordings.store import read_recording
from testgen.source.own_tests import own_tests
from testgen.source.surroundings import Surroundings

# What a real call answers.
_ABOUT_INPUTS = (Code.UNKNOWN_INPUTS, Code.CONSTRUCTOR_ARGUMENTS, Code.INPUT_REJECTED)


def with_settling_test(result: Result, recipe: Recipe) -> Result:
    """A refusal has it as its next step, and an unverified result as a gap."""
    open_findings = [each for each in result.findings if each.code in _ABOUT_INPUTS]
    is_open = result.status is Status.UNVERIFIED or (result.status is Status.REFUSED and open_findings)
    name = (result.api_name or recipe.api or "").partition(".")[0]
    if not is_open or not name or not (command := _command(recipe.operator, name, _already_recorded(recipe))):
        return result
    if result.status is Status.UNVERIFIED:
        gap = f"the project's own test calls {name}, and may say what the values should be: run `{command}`"
        return replace(result, gaps=(*result.gaps[:1], gap, *result.gaps[1:]))
    first = open_findings[0]
    advised = replace(first, next=f"Run `{command}` to learn the inputs from the project's own test. {first.next}")
    return replace(result, findings=tuple(advised if each is first else each for each in result.findings))


def _already_recorded(recipe: Recipe) -> Collection[Path]:
    """The real paths of the tests and scripts that the operator's recording came from: they have no more to say."""
    with suppress(FindingError):  # the result says what is wrong with it
        entrypoints = read_recording(recipe.recording_file).entrypoints if recipe.recording_file else {}
        return {Path(call.test_file).resolve() for calls in entrypoints.values() for call in calls}
    return ()


def _command(operator: Path, name: str, recorded: Collection[Path]) -> str | None:
    around = Surroundings.of(operator)
    replaced = {each.name.strip("_") + end for each in registrations(around, name) for end in ("", "_")}
    test = next((each for each in own_tests(around, name, replaced) if each.path.resolve() not in recorded), None)
    if test is None:
        return None
    path = Location.of(test.path).shown
    return shlex.join(
        ["testgen", "record", "--", *["pytest"] * (not test.is_script), f"./{path}" if path[0] == "-" else path]
    )
