"""What shapes a test, and how the test remembers it."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from testgen.model.findings import Code, FindingError
from testgen.model.header import Header
from testgen.model.location import Location
from testgen.model.style import DEFAULT_MARKERS, PytorchStyle
from testgen.project.options import Options

# Flags only. Settings are read anew each time, so that changing one makes a test stale.
_REMEMBERED = ("api", "spec", "ref", "device", "init_inputs", "style", "device_module")


@dataclass(frozen=True)
class Recipe:
    """With the same sources, the same recipe gives the same test."""

    operator: Path
    output: Path
    mode: str
    api: str | None = None
    spec: Path | None = None
    ref: str | None = None  # FILE, FILE:NAME or none
    device: str | None = None
    init_inputs: bool = False
    style: PytorchStyle | None = None
    dtypes: tuple[str, ...] = ()  # the floating ones that the device supports, if not all
    # For the header.
    remembered: str | None = None
    sources: str | None = None
    operator_label: str | None = None  # if not the path from the test

    @classmethod
    def of(cls, operator: Path, output: Path, mode: str, options: Options) -> "Recipe":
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
        )

    @property
    def archive(self) -> Path:
        return archive_of(self.operator)

    @property
    def spec_file(self) -> Path | None:
        """The one given, or else the one beside the operator."""
        beside = self.operator.parent / f"{self.operator.stem}.testgen.yaml"
        return self.spec or (beside if os.path.exists(beside) else None)


def is_no_reference(option: str) -> bool:
    return option.lower() == "none" and not os.path.isfile(option)


def split_reference(text: str, folder: Path) -> tuple[Path, str]:
    """FILE or FILE:NAME, as the file and the name, if any."""
    file, colon, name = text.rpartition(":")
    is_named = colon and name.isidentifier() and not os.path.isfile(folder / text)
    return (folder / file, name) if is_named else (folder / text, "")


def _is_path(name: str, value: object) -> bool:
    return name == "spec" or (name == "ref" and not is_no_reference(str(value)))


def to_remember(flags: Options, test: Path) -> str | None:
    """As JSON, with paths that start from the test."""
    kept = {}
    for name in _REMEMBERED:
        if value := getattr(flags, name):
            kept[name] = Path(os.path.relpath(value, test.parent)).as_posix() if _is_path(name, value) else value
    return json.dumps(kept) if kept else None


def recalled(header: Header, test: Path) -> dict[str, object]:
    """The flags that the test was made with."""
    try:
        kept = json.loads(header.options or "{}")
        texts = {name: str(kept[name]) for name in _REMEMBERED if kept.get(name)}
    except (ValueError, AttributeError):
        message = "`testgen-options` isn't a JSON object"
        raise FindingError(Code.BAD_TEST, message, where=Location.of(test)) from None
    texts |= {name: os.path.normpath(test.parent / text) for name, text in texts.items() if _is_path(name, text)}
    flags: dict[str, object] = dict(texts)
    if "spec" in texts:
        flags["spec"] = Path(texts["spec"])
    if "init_inputs" in texts:
        flags["init_inputs"] = True
    return flags


def recipe_behind(header: Header, test: Path, operator: Path, settings: Options) -> Recipe:
    """What `gen` would go by for this test: the flags that it remembers, and else the operator's settings."""
    recipe = Recipe.of(operator, test, header.mode, replace(settings, **recalled(header, test)))  # type: ignore[arg-type]
    return replace(
        recipe, api=header.api_name, remembered=header.options, sources=header.sources, operator_label=header.operator
    )


def usual_test_of(operator: Path, mode: str) -> Path:
    return operator.with_name(f"{'test' if mode == 'standalone' else 'differential_test'}_{operator.stem}.py")


def archive_of(operator: Path) -> Path:
    return operator.with_name(f"{operator.stem}_result.pt")
