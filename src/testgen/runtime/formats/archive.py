"""`<op>_result.pt`: a differential test's inputs and results."""

from collections.abc import Mapping
from typing import Any

import torch

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.runtime import trees

FORMAT = 1


def storable(tree: Any) -> Any:
    """Only what `weights_only` loading accepts. Any other object is kept as the name of its type."""
    if isinstance(tree, dict):
        return {key if type(key) in trees.PLAIN else repr(key): storable(item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return type(tree)(map(storable, tree))
    return tree if type(tree) in (torch.Tensor, *trees.PLAIN) else f"<{type(tree).__name__}>"


def save(path: str, compute: bool, cases: list[dict[str, Any]], **further: Any) -> None:
    document = {"compute": compute, "cases": cases, "testgen_format": FORMAT, **further}
    try:
        torch.save(document, path)
    except (OSError, RuntimeError) as error:
        raise FindingError(Code.DISK_FULL, f"can't write the archive: {error}") from None


def load(path: str) -> Mapping[str, Any]:
    def refusal(problem: str) -> FindingError:
        return FindingError(Code.BAD_ARCHIVE, problem, where=Location.of(path))

    try:
        document = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file raises nearly anything
        unsafe = "Unsupported global" in str(error) or "Unsupported class" in str(error)
        problem = "holds objects besides tensors and plain values" if unsafe else "is damaged, or isn't a torch file"
        raise refusal(f"the archive {problem}, so it can't be loaded with weights_only") from None
    if isinstance(document, Mapping) and "results" in document and "cases" not in document:
        raise refusal('the archive has the old shape {"results": [...]}, which names no cases')
    cases = document.get("cases") if isinstance(document, Mapping) else None
    if not isinstance(cases, list | tuple) or not all(
        isinstance(c, Mapping) and {"id", "result"} <= c.keys() for c in cases
    ):
        raise refusal('the archive isn\'t {"compute": ..., "cases": [{"id", "inputs", "result"}, ...]}')
    version = document.get("testgen_format", FORMAT)
    if not isinstance(version, int) or not 1 <= version <= FORMAT:
        raise refusal(f"the archive is in format {version!r}, and this testgen reads up to {FORMAT}")
    return document  # type: ignore[no-any-return]
