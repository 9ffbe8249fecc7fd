"""A candidate that is given as a `solution.json`, which holds its source files and names its entrypoint."""

from pathlib import Path, PurePosixPath

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.problems.definitions import read_json


def unpack_solution(path: Path, folder: Path) -> tuple[Path, str]:
    """Writes its sources into the folder, and returns the entrypoint's file and name."""
    document, where = read_json(path), Location.of(path)
    try:
        file, _, name = document["spec"]["entry_point"].partition("::")
        sources = {PurePosixPath(each["path"]): each["content"].encode() for each in document["sources"]}
        if any(each.is_absolute() or ".." in each.parts for each in sources) or PurePosixPath(file) not in sources:
            raise ValueError("its sources must have relative paths, and the entry point's must be among them")
        if not file.endswith(".py"):
            raise FindingError(Code.NOT_EMULATED, f"{file} isn't Python, so it can't be judged", where=where)
        for relative, content in sources.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
    except (KeyError, TypeError, AttributeError, ValueError, IsADirectoryError, NotADirectoryError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FindingError(Code.SYNTAX_ERROR, f"the file is no solution: {reason}", where=where) from None
    return folder / file, name or "run"
