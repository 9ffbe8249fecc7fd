"""`testgen inspect`: what the source shows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from testgen.commands.guard import command
from testgen.model.findings import FindingError
from testgen.model.operator import Considered
from testgen.model.result import Result
from testgen.pipeline.inspection import inspect_operator
from testgen.project.entrypoints import Entrypoints
from testgen.project.interrupts import Interrupted, unfinished
from testgen.project.names import is_same_api
from testgen.project.options import Options, check_flags
from testgen.project.paths import File, Finder
from testgen.project.pool import spread
from testgen.project.recipe import Recipe, settings_for
from testgen.project.settings import Settings
from testgen.project.suite import Suite
from testgen.runner import Runner


@command
def inspect(paths: Sequence[Path], flags: Options) -> list[Result]:
    check_flags(flags, "testgen inspect")
    finder = Finder(Settings(), flags.exclude)
    work = [(file, task) for file in finder.files(paths) for task in _tasks(file, flags, finder)]
    done: dict[int, Result] = {}

    def results() -> list[Result]:
        return [finder.judged(file, done.get(at) or unfinished(str(file.path))) for at, (file, _) in enumerate(work)]

    try:
        done.update(spread([(file.path, task) for file, task in work], flags.jobs or 1, Runner()))
    except KeyboardInterrupt:
        raise Interrupted(results()) from None
    return results()


def _tasks(file: File, flags: Options, finder: Finder) -> list[partial[Result]]:
    """One for each entrypoint, with the spec that `gen` would give it."""
    path = file.path
    try:
        options, settings = (finder.settings.merged(path, each) for each in (flags, Options()))
        suite = Suite.of(path, options.mirror, finder)
        entrypoints = Entrypoints(path)
        apis: Sequence[str | None] = [flags.api]
        considered: Sequence[Considered] = ()
        if options.all_apis:
            public, considered = entrypoints.public()
            apis = suite.with_declared(options.api, public)
        tasks: list[partial[Result]] = []
        for api in apis:
            named = api or suite.usual_api(options.api, entrypoints)
            test, suffix = suite.place_for(named, "standalone")
            api = named if suffix else api
            own = replace(flags, api=api).over(vars(settings_for(api, suffix, settings)))
            recipe = replace(Recipe.of(path, test, "standalone", own, suffix), device=None)
            # What isn't an entrypoint is listed once, with the first.
            shown = [each for each in considered if is_same_api(each.name, api) or not (tasks or each.name in apis)]
            tasks.append(partial(_inspected, recipe, tuple(shown)))
        return tasks
    except FindingError as error:  # one file's bad settings or source mustn't lose the others' results
        return [partial(_as_it_is, Result.of(error.finding, str(path)))]


def _inspected(recipe: Recipe, considered: tuple[Considered, ...], *_: object) -> Result:
    result = inspect_operator(recipe)
    return replace(result, api_name=result.api_name or recipe.api, considered=considered) if considered else result


def _as_it_is(result: Result, *_: object) -> Result:
    return result
