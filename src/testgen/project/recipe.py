"""What shapes a test, and how the test remembers it."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.header import Header
from testgen.model.location import Location
from testgen.model.style import DEFAULT_MARKERS, PytorchStyle
from testgen.project import names
from testgen.project.options import Options, is_importable, names_one_reference
from testgen.project.settings import Settings

# Flags only. Settings are read anew each time, so that changing one makes a test stale.
_REMEMBERED = ("api", "spec", "ref", "device", "init_inputs", "style", "device_module")


@dataclass(frozen=True)
class Recipe:
    """With the same sources, the same recipe gives the same test."""

    operator: Path
    output: Path
    mode: str
    api: str | None = None
    kept_api: str | None = None  # where none is named, that of the test which this one replaces
    spec: Path | None = None
    ref: str | None = None  # FILE, FILE:NAME or none
    device: str | None = None
    init_inputs: bool = False
    style: PytorchStyle | None = None
    dtypes: tuple[str, ...] = ()  # the floating ones that the device supports, if not all
    # For the header.
    remembered: str | None = None
    entrypoints: tuple[str, ...] = ()
    sources: str | None = None
    operator_label: str | None = None  # if not the path from the test
    # For the names and places of the spec and the archive.
    suffix: str = ""
    mirror: Path | None = None

    @classmethod
    def of(cls, operator: Path, output: Path, mode: str, options: Options, suffix: str = "") -> "Recipe":
        style = None
        if options.style == "pytorch":
            markers = DEFAULT_MARKERS if options.markers is None else options.markers
            style = PytorchStyle(markers, options.fixtures, options.min_devices or 1, options.device_module)
        return cls(
            operator,
            output,
            mode,
            api=options.api,
            spec=options.spec,
            ref=options.ref,
            device=options.device,
            init_inputs=options.init_inputs,
            style=style,
            dtypes=options.dtypes,
            suffix=suffix,
            mirror=options.mirror,
        )

    @property
    def spec_file(self) -> Path | None:
        """The one given, or else the entrypoint's own."""
        return self.spec or (own if os.path.exists(own := self.own_spec) else None)

    @property
    def own_spec(self) -> Path:
        return names.kept_file(self.operator, self.mirror, self.suffix + names.SPEC)

    @property
    def recording_file(self) -> Path | None:
        """All of a file's entrypoints share one."""
        path = names.kept_file(self.operator, self.mirror, names.RECORDING)
        return path if os.path.exists(path) else None

    @property
    def archive(self) -> Path:
        return names.kept_file(self.operator, self.mirror, self.suffix + names.ARCHIVE)


def is_no_reference(option: str) -> bool:
    return option.lower() == "none" and not os.path.isfile(option)


def _is_path(name: str, value: object, folder: Path = Path()) -> bool:
    return name == "spec" or (
        name == "ref" and not is_no_reference(str(value)) and not is_importable(str(value), folder)
    )


def to_remember(flags: Options, test: Path, suffix: str) -> str | None:
    """As JSON, with paths that start from the test."""
    kept: dict[str, object] = {}
    for name in _REMEMBERED:
        if value := getattr(flags, name):
            kept[name] = Path(os.path.relpath(value, test.parent)).as_posix() if _is_path(name, value) else value
    if suffix:
        kept["suffix"] = suffix
    return json.dumps(kept) if kept else None


def _remembered(header: Header, test: Path) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(kept := json.loads(header.options or "{}"), dict):
            return kept
    raise FindingError(Code.BAD_TEST, "`testgen-options` isn't a JSON object", where=Location.of(test))


def recalled(header: Header, test: Path) -> dict[str, object]:
    """The flags that the test was made with."""
    kept = _remembered(header, test)
    texts = {name: str(kept[name]) for name in _REMEMBERED if kept.get(name)}
    paths = [name for name, text in texts.items() if _is_path(name, text, test.parent)]
    texts |= {name: os.path.normpath(test.parent / texts[name]) for name in paths}
    flags: dict[str, object] = dict(texts)
    if "spec" in texts:
        flags["spec"] = Path(texts["spec"])
    if "init_inputs" in texts:
        flags["init_inputs"] = True
    return flags


def suffix_of(header: Header, test: Path, operator: Path | None = None) -> str:
    """A generated test records it, and a hand-written one has it in its name."""
    if header.format is None:
        suffix = names.suffix_for(header.api_name) if header.api_name else ""
        own = Path(header.operator) if header.operator else operator
        return suffix if test.stem.endswith(suffix) and not (own and own.stem == names.stem_of_test(test)) else ""
    suffix = str(_remembered(header, test).get("suffix", ""))
    if suffix and not names.SUFFIX.fullmatch(suffix):
        message = f"`testgen-options` has the suffix {suffix!r}, which isn't `__` and a name"
        raise FindingError(Code.BAD_TEST, message, where=Location.of(test))
    return suffix


def settings_for(api: str | None, suffix: str, settings: Options) -> Options:
    """A spec, or a reference with a name, is about one entrypoint: the one that is named, or else the first."""
    named = settings.api or stated_in_spec(settings.spec, "api")
    is_about_it = names.is_same_api(api, named) if api and named else not suffix
    if is_about_it:
        return settings
    is_named = settings.ref and names_one_reference(settings.ref)
    return replace(settings, api=None, spec=None, ref=None if is_named else settings.ref)


def recipe_behind(header: Header, test: Path, operator: Path, settings: Options) -> Recipe:
    """What `gen` would go by for this test: the flags that it remembers, and else the operator's settings."""
    suffix = suffix_of(header, test, operator)
    options = replace(settings_for(header.api_name, suffix, settings), **recalled(header, test))  # type: ignore[arg-type]
    recipe = Recipe.of(operator, test, header.mode, options, suffix)
    recipe = replace(recipe, api=header.api_name, remembered=header.options, entrypoints=header.entrypoints)
    return replace(recipe, sources=header.sources, operator_label=header.operator)


def archive_of(operator: Path, header: Header, test: Path) -> Path:
    """Where that test's results on this operator are kept."""
    mirror = None
    with suppress(FindingError):  # of a reference operator, whose settings have no other say
        mirror = Settings().mirror_of(operator)
    return names.kept_file(operator, mirror, suffix_of(header, test, operator) + names.ARCHIVE)


def operator_behind(archive: Path, header: Header, test: Path) -> Path | None:
    """The operator whose archive for that test this is, if it is there."""
    folders = [archive.parent]
    with suppress(FindingError):
        folders += Settings().mirrored_by(archive)
    stem = archive.name.removesuffix(names.ARCHIVE)
    stems = stem.removesuffix(suffix_of(header, test)), stem
    sources = filter(os.path.isfile, (folder / f"{each}.py" for folder in folders for each in stems))
    place = os.path.abspath(archive)
    return next((source for source in sources if os.path.abspath(archive_of(source, header, test)) == place), None)


def operator_of(test: Path, header: Header) -> Path:
    """That of the header, or else the one that the test is named after, beside it or in the mirrored folder."""
    if header.operator:
        paths = [Path(os.path.normpath(test.parent / header.operator))]
    else:
        stem = names.stem_of_test(test)
        stems = stem, stem.removesuffix(suffix_of(header, test))
        paths = [folder / f"{each}.py" for folder in (test.parent, *Settings().mirrored_by(test)) for each in stems]
    path = next(filter(os.path.isfile, paths), paths[0])
    if path == test or not path.is_file():
        hint = "Give the path from the test to its operator in a header line: `# operator: PATH`."
        raise FindingError(Code.UNREADABLE, f"found no operator at {path}", where=Location.of(test), next=hint)
    return path


def stated_in_spec(spec: Path | None, key: str) -> str | None:
    """Without reading the rest of it."""
    with suppress(Exception):  # generating will say what is wrong with it
        if spec and os.path.isfile(spec) and key in (text := spec.read_text("utf-8-sig")):
            import yaml

            return value if isinstance(value := yaml.safe_load(text)[key], str) else None
    return None
