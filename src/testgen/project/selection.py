"""For each operator: which tests it gets, and by what recipe."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.header import MODES, Header
from testgen.model.location import Location
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.project import names, staleness
from testgen.project.entrypoints import Entrypoints
from testgen.project.files import is_same_file
from testgen.project.options import Options, flag
from testgen.project.orphans import Orphans
from testgen.project.paths import File, Finder, head_of
from testgen.project.recipe import Recipe, recalled, settings_for, stated_in_spec, to_remember
from testgen.project.staleness import Freshness
from testgen.project.suite import Member, Suite
from testgen.project.targets import Target

_KERNELS = re.compile(r"^\s*(import|from) (triton|tilelang|torch_npu)\b", re.MULTILINE)
_FOR_THE_FILE = ("device", "init_inputs", "style", "device_module")  # of the flags that a test remembers


@dataclass(frozen=True)
class Selection:
    """The files that `gen` was asked about, and how."""

    finder: Finder
    flags: Options
    is_batch: bool
    orphans: Orphans = field(default_factory=Orphans)

    def targets(self, files: list[File]) -> Iterator[Target | Result]:
        """For the files of this shard, each test to write or run; or else why there is none."""

        @cache
        def planned(file: File) -> Sequence[Target | Result]:
            try:
                return _Planner(self, file).targets()
            except FindingError as error:
                return [Result.of(error.finding, str(file.path))]

        @cache
        def references() -> set[Path]:
            """Those of the whole batch, so that all shards agree."""
            recipes = (each.recipe for file in files for each in planned(file) if isinstance(each, Target))
            pairs = ((recipe.operator, staleness.reference_of(recipe)[0]) for recipe in recipes)
            return {path.resolve() for operator, path in pairs if path and path.resolve() != operator.resolve()}

        for file in self._share(files):
            is_new = all(isinstance(each, Target) and not each.existing for each in planned(file))
            may_be_reference = is_new and not file.is_named and not _KERNELS.search(head_of(file.path))
            if may_be_reference and file.path.resolve() in references():
                yield Result(str(file.path), Status.SKIPPED, coverage=("it is another operator's reference",))
            else:
                yield from planned(file)

    def _share(self, files: list[File]) -> list[File]:
        if self.flags.shard is None:
            return files
        index, count = self.flags.shard
        return sorted(files, key=lambda file: file.path.parts)[index - 1 :: count]


class _Planner:
    """The targets of one file."""

    def __init__(self, selection: Selection, file: File) -> None:
        self.file, self.flags, self.is_batch = file, selection.flags, selection.is_batch
        self.finder, self.orphans = selection.finder, selection.orphans
        self.settings = self.finder.settings.merged(file.path, Options())
        self.options = self.finder.settings.merged(file.path, self.flags)
        self.mode = self.flags.mode or ("standalone" if self.options.style == "pytorch" else self.options.mode)
        self.suite = Suite.of(file.path, self.options.mirror, self.finder, self.flags.output)
        self.entrypoints = Entrypoints(file.path)
        self.kept = [
            each for each in self.suite.members if self._is_kept(each) and self.mode in (None, each.header.mode)
        ]

    @property
    def _is_among_several(self) -> bool:
        return self.options.all_apis or len(self.suite.apis) > 1

    def _is_kept(self, member: Member) -> bool:
        """A hand-written test is run in a batch. Otherwise it is in the way, until --force replaces it."""
        return member.header.format is not None or (self.is_batch and not self.flags.force)

    def targets(self) -> list[Target | Result]:
        """Without a mode, an operator keeps the tests that it has."""
        if output := self.flags.output:
            return self._finished([self._at(output)])
        if api := self.flags.api:
            own = [self._kept(member) for member in self.kept if member.is_for(api)]
            return self._finished(own or self._renamed([api]) or self._new(api))
        targets = [self._kept(member) for member in self.kept]
        if self.options.all_apis:
            try:
                targets = self._with_the_rest(targets)
            except FindingError as error:
                if not targets:
                    return [self.finder.judged(self.file, Result.of(error.finding, str(self.file.path)))]
        elif len(self.suite.apis) > 1:
            left = [each for each in self.suite.members if each not in self.kept]
            left = [each for each in left if not targets or self.mode in (None, each.header.mode)]
            targets += [
                new for api in self.suite.apis if any(each.is_for(api) for each in left) for new in self._new(api)
            ]
        elif not targets:
            targets = self._new(None)
        if len(self.suite.apis) > 1 and len(targets) > 1:
            self._refuse_flags_for_one(targets)
        taken = {target.test for target in targets}
        damaged = [error for test, error in self.suite.damaged.items() if test not in taken and self._is_asked(test)]
        return [*self._finished(targets), *(Result.of(error.finding, str(self.file.path)) for error in damaged)]

    def _is_asked(self, test: Path) -> bool:
        return self.mode is None or test.name.startswith(names.OPENINGS[self.mode])

    def _refuse_flags_for_one(self, targets: list[Target]) -> None:
        apis = dict.fromkeys(target.api for target in targets)
        if len(apis) > 1 and (name := self.flags.for_one_api):
            message = f"{flag(name)} is for one entrypoint, and this file has tests of {listing(map(str, apis))}"
            where = Location.of(self.file.path)
            raise FindingError(Code.USAGE, message, where=where, next="Choose one with --api NAME.")

    def _at(self, output: Path) -> Target:
        for member in self.suite.members:
            if os.path.abspath(member.test) == os.path.abspath(output) and member.header.format:
                return self._kept(member, output)
        mode = self.mode or "standalone"
        api = self.flags.api or self.suite.usual_api(self.options.api, self.entrypoints)
        return self._target(output, self.mode, self.suite.place_for(api, mode)[1], None, self.flags)

    def _kept(self, member: Member, test: Path | None = None) -> Target:
        test = test or member.test
        return self._target(
            test, self.mode, member.suffix, member.header, self.flags.over(recalled(member.header, test))
        )

    def _new(self, api: str | None) -> list[Target]:
        """In each format that the operator's other tests have, and like those."""
        others = {member.header.mode: member for member in reversed(self.kept)}
        formats = (mode for mode in MODES if mode in others)
        named = api or self.suite.usual_api(self.options.api, self.entrypoints)
        targets = []
        for mode in [self.mode] if self.mode or not others else formats:
            test, suffix = self.suite.place_for(named, mode or "standalone")
            flags = replace(self.flags, api=named if suffix else api)
            if other := others.get(mode or ""):
                alike = recalled(other.header, other.test)
                flags = flags.over({name: value for name, value in alike.items() if name in _FOR_THE_FILE})
            targets.append(self._target(test, mode, suffix, None, flags))
        return targets

    def _with_the_rest(self, targets: list[Target]) -> list[Target]:
        """And one for each public entrypoint that has no test."""
        recorded = (each.recipe.entrypoints for each in targets)  # an up-to-date test's spare `--check` the parsing
        public = next(filter(None, recorded), None) or self._public
        # What a test holds the operator against is no operator, whatever the file has come to look like.
        oracles = [member.header.oracle for member in self.kept]
        apis = [api for api in self.suite.with_declared(self.options.api, public) if f"in-file {api}" not in oracles]
        rest = [api for api in apis if not any(member.is_for(api) for member in self.kept)]
        if any(member.header.api_name is None for member in self.kept):  # a hand-written test of the first one
            rest = [api for api in rest if api != public[0]]
            self.suite.place_for(public[0], self.mode or "standalone")
        if renamed := self._renamed(rest):
            return [next((new for new in renamed if new.test == each.test), each) for each in targets]
        if self._left_behind(rest):  # a test made now would take the new name, and trust whatever came with it
            return targets
        return [*targets, *(target for api in rest for target in self._new(api))]

    @cached_property
    def _public(self) -> tuple[str, ...]:
        return self.entrypoints.public()[0]

    def _left_behind(self, apis: list[str]) -> list[Member]:
        """The tests of the one entrypoint that is gone, if just one has come."""
        if len(apis) != 1 or apis[0] in self.suite.apis:
            return []
        gone = [api for api in self.suite.apis if not self.entrypoints.best(api)]
        return [member for member in self.kept if len(gone) == 1 and member.is_for(gone[0])]

    def _renamed(self, apis: list[str]) -> list[Target]:
        """With --force, the new entrypoint takes those over."""
        if not self.flags.force or not (heirs := self._left_behind(apis)):
            return []
        flags = replace(self.flags, api=apis[0])
        return [
            self._target(each.test, self.mode, each.suffix, each.header, flags.over(recalled(each.header, each.test)))
            for each in heirs
        ]

    def _target(self, test: Path, mode: str | None, suffix: str, existing: Header | None, flags: Options) -> Target:
        # Among several, a test stays with its entrypoint, though nobody named it and another now ranks as high.
        kept_api = existing.api_name if existing and self._is_among_several and not flags.api else None
        options = flags.over(vars(settings_for(flags.api or kept_api, suffix, self.settings)))
        if self.flags.mode == "differential":  # PyTorch's style is standalone, and a flag beats what else asks for it
            flags = replace(flags, style=None)
            options = replace(options, style=None)
        if options.style == "pytorch":
            mode = "standalone"
        else:
            flags = replace(flags, device_module=None)  # it shapes no other kind of test
        if existing and not mode:
            mode = existing.mode
        recipe = Recipe.of(self.file.path, test, mode or "standalone", options, suffix)
        sources = staleness.sources_digest(recipe)
        named = os.path.normpath(test.parent / existing.operator) if existing and existing.operator else recipe.operator
        has_moved = not is_same_file(Path(named), recipe.operator)  # so its `# operator:` line leads nowhere
        recorded = staleness.recorded_sources(existing, test) if existing and not has_moved else None
        freshness = staleness.freshness(recorded, sources)
        recipe = replace(recipe, kept_api=kept_api, remembered=to_remember(flags, test, suffix), sources=sources)
        recipe = replace(recipe, entrypoints=self._entrypoints_to_record(existing, freshness))
        return Target(self.file, recipe, options, mode is not None, existing, freshness, self.is_batch)

    def _entrypoints_to_record(self, existing: Header | None, freshness: Freshness) -> tuple[str, ...]:
        """A test that has them keeps them true. One that lacks them isn't rewritten just for that."""
        if existing and existing.format is None:
            return ()
        recorded = existing.entrypoints if existing else ()
        if freshness is Freshness.CURRENT and not self.flags.force:
            return recorded
        if recorded or (self.options.all_apis and (freshness is Freshness.STALE or self.flags.force)):
            with suppress(FindingError):  # generating will meet it too, and report it
                return self._public
        return ()

    def _finished(self, targets: list[Target]) -> list[Target | Result]:
        """One that is refused loses no other."""
        problems = zip(targets, map(self._problem, targets), strict=True)
        path = str(self.file.path)
        return [each.described_in(Result.of(problem, path)) if problem else each for each, problem in problems]

    def _problem(self, target: Target) -> Finding | None:
        if not self.flags.force and (error := self.suite.damaged.get(target.test)):
            return error.finding
        is_first = not (self.suite.members or self.flags.force or self.flags.output or self.flags.is_dry)
        if is_first and (objection := self.orphans.objection(target, self.entrypoints)):
            return objection
        recipe = target.recipe
        if not self._is_among_several or target.is_current or recipe.spec or not target.api:
            return None
        if (api := stated_in_spec(recipe.own_spec, "api")) and not names.is_same_api(api, target.api):
            own = self.suite.spec(self.suite.place_for(api, recipe.mode)[1])
            message = f"this spec is about {api}, but its name is that of the spec of {target.api}"
            advice = f"Correct its `api`, or rename it to {own.name}."
            return Finding(Code.BAD_SPEC, message, where=Location.of(recipe.own_spec), next=advice)
        return None
