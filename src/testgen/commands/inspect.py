"""`testgen inspect`: what the source shows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from testgen.commands.guard import command
from testgen.model.findings import FindingError
from testgen.model.result import Result
from testgen.pipeline.inspection import inspect_operator
from testgen.project.interrupts import Interrupted, unfinished
from testgen.project.options import Options
from testgen.project.paths import Finder
from testgen.project.pool import spread
from testgen.project.recipe import Recipe, usual_test_of
from testgen.project.settings import Settings
from testgen.runner import Runner


@command
def inspect(paths: Sequence[Path], flags: Options) -> list[Result]:
    finder = Finder(Settings(), flags.exclude)
    files = finder.files(paths)

    def inspected(path: Path, *_: object) -> Result:
        try:
            options = finder.settings.merged(path, flags)
        except FindingError as error:  # bad settings above one file mustn't lose the others' results
            return Result.of(error.finding, str(path))
        recipe = Recipe.of(path, usual_test_of(path, "standalone"), "standalone", options)
        return inspect_operator(replace(recipe, device=None))

    def results() -> list[Result]:
        return [finder.judged(file, done.get(at) or unfinished(str(file.path))) for at, file in enumerate(files)]

    done: dict[int, Result] = {}
    try:
        done.update(spread([(file.path, partial(inspected, file.path)) for file in files], flags.jobs or 1, Runner()))
    except KeyboardInterrupt:
        raise Interrupted(results()) from None
    return results()
