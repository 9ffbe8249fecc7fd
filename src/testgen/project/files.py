"""Writing files so that nothing is lost: never over the user's own work, and never by halves."""

import io
import os
import shutil
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from testgen.model import header
from testgen.model.findings import Code, FindingError
from testgen.model.location import Location

_SOURCES = (".py", ".pt", ".yaml", ".yml", ".toml")


def is_same_file(a: Path, b: Path) -> bool:
    try:
        return a.samefile(b)
    except OSError:
        return False


def refusal(path: Path, problem: str, hint: str = "") -> FindingError:
    return FindingError(Code.CANNOT_WRITE, problem, where=Location.of(path), next=hint)


def text_at(path: Path) -> str:
    """What writing there would replace."""
    try:
        if not path.exists():
            return ""
        if not path.is_file():
            raise refusal(path, "this isn't a regular file")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(2**24)
    except OSError as error:
        raise refusal(path, f"can't write here: {error.strerror}") from None


def check_destination(path: Path, operator: Path, sources: Iterable[Path], *, force: bool) -> str:
    """Returns the text that would be replaced."""
    if any(is_same_file(path, source) for source in sources):
        raise refusal(path, "this is the operator's or the reference's own file, which is never written")
    text = text_at(path)
    if not text or force:
        return text
    hint = "Choose another path with -o, or replace it with --force."
    if not header.is_generated(text):
        raise refusal(path, "testgen didn't write this file", hint)
    if header.is_edited(text):
        raise refusal(path, "this test has been edited since testgen wrote it", hint)
    if other := other_operator(path, text, operator):
        raise refusal(path, f"this is the test of another operator, {other}", hint)
    return text


def other_operator(test: Path, text: str, operator: Path) -> str | None:
    """The one that the test's header names. If that file is gone, this operator may be the same under a new name."""
    with suppress(FindingError):
        if named := header.parse_header(text, str(test)).operator:
            path = os.path.normpath(test.parent / named)
            return path if os.path.isfile(path) and not is_same_file(Path(path), operator) else None
    return None


def check_unchanged(path: Path, text: str) -> None:
    """A run takes long enough for someone to save the file meanwhile. Not even --force was meant for that."""
    if text_at(path) != text:
        hint = "Run the command again."
        raise refusal(path, "this file changed while the test was being validated, so it is left as it is", hint)


def check_by_product(path: Path, inputs: Iterable[Path | None]) -> None:
    """A report or a page replaces an earlier one, but nothing that a person wrote or a run needs."""
    suffixes = {path.suffix, Path(os.path.realpath(path)).suffix}
    is_input = any(
        is_same_file(path, each) or os.path.abspath(path) == os.path.abspath(each) for each in inputs if each
    )
    if is_input or suffixes.intersection(_SOURCES) or (os.path.exists(path) and not os.path.isfile(path)):
        message = "this is a folder, source, a spec, an archive or another of the command's files"
        raise FindingError(Code.CANNOT_WRITE, message, where=Location.of(path), next="Give it a name of its own.")


def decoded(data: bytes) -> tuple[str, str]:
    """Python source with its line endings as they are, and the encoding that gives the same bytes back."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    return data.decode(encoding), encoding


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """A name in the same folder, so that moving it into place is atomic. Gone afterwards, if it wasn't moved."""
    scratch = Path(os.path.realpath(path)).with_name(f".testgen-{os.urandom(16).hex()}.tmp")
    try:
        yield scratch
    finally:
        with suppress(OSError):
            scratch.unlink()


def _move_into_place(scratch: Path, path: Path) -> None:
    target = os.path.realpath(path)
    with suppress(FileNotFoundError):
        shutil.copymode(target, scratch)
    os.replace(scratch, target)


def copy_atomically(source: Path, path: Path) -> None:
    with _scratch_beside(path) as scratch:
        shutil.copyfile(source, scratch)
        _move_into_place(scratch, path)


def write_atomically(path: Path, content: str | Iterable[bytes]) -> None:
    try:
        with _scratch_beside(path) as scratch:
            scratch.parent.mkdir(parents=True, exist_ok=True)
            with scratch.open("xb") as file:
                file.writelines([content.encode(errors="replace")] if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            _move_into_place(scratch, path)
    except OSError as error:
        raise FindingError(Code.CANNOT_WRITE, f"can't write here: {error.strerror}", where=Location.of(path)) from None
