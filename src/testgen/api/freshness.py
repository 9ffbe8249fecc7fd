"""Whether a test is up to date, from digests alone: nothing is parsed with libcst, and nothing runs."""

import codecs
import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from testgen.api.options import GenerateOptions, is_no_reference, split_reference, usual_spec_of
from testgen.model.resources import resource_folder
from testgen.source.imports import local_files

# Raise it when a change to inference or planning should make every test stale.
_GENERATION = 3
NOT_OURS = "testgen didn't write the test, so it can't tell whether it is up to date"


def sources_digest(operator: Path, options: GenerateOptions) -> str:
    """Of the operator, its local imports, the spec, the reference, the options and the templates."""
    spec = options.spec or usual_spec_of(operator)
    files = [*local_files(operator), *([spec] if spec else [])]
    reference, name = reference_of(operator, options)
    files += local_files(reference) if reference else []
    shaping = (options.mode, options.api, name, options.device, options.init_inputs, options.style, options.dtypes)
    return _digest(files, _generator() + repr(shaping))[:16]


def _digest(files: list[Path], text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="replace"))
    for path in files:
        with suppress(OSError):  # generating will say what is missing
            data = path.read_bytes() if path.is_file() else b""
            lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
            digest.update(hashlib.sha256(b"\n".join(lines)).digest())
    return digest.hexdigest()


@cache
def _generator() -> str:
    catalogue = Path(__file__).parents[1] / "oracles" / "catalogue"
    files = [*sorted(resource_folder("templates").glob("*.py.jinja")), *sorted(catalogue.glob("*.py"))]
    return _digest(files, str(_GENERATION))


def reference_of(operator: Path, options: GenerateOptions) -> tuple[Path | None, str]:
    """The file and the name that the options or else the spec give."""
    if options.ref:
        return _reference(options.ref, Path())
    spec = options.spec or usual_spec_of(operator)
    with suppress(Exception):  # generating will say what is wrong with it
        if spec and "reference" in (text := spec.read_text("utf-8-sig")):
            import yaml

            return _reference(yaml.safe_load(text)["reference"], spec.parent)
    return None, ""


def _reference(option: str, folder: Path) -> tuple[Path | None, str]:
    return (None, "none") if is_no_reference(option) else split_reference(option, folder)
