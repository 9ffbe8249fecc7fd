"""An archive to compare with, and whether it can be trusted for this run."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch

from testgen.model.findings import Code, FindingError
from testgen.model.run import RunRequest
from testgen.runtime import trees
from testgen.runtime.accuracy import Standard, compare
from testgen.runtime.backend import Backend
from testgen.runtime.formats import archive


def origin(request: RunRequest, backend: Backend) -> dict[str, str]:
    """All that an archive's results depend on. Asked before the operator is imported, so the same every time."""
    where = {"device": backend.device, "emulated": str(backend.emulated).lower(), **backend.versions()}
    return {name: request.digests.get(name, "") for name in ("operator", "test")} | where


def is_current(path: str, made_from: Mapping[str, str]) -> bool:
    with suppress(FindingError):
        return bool(archive.load(path).get("made_from") == made_from)
    return False


class Baseline:
    def __init__(self, path: str, request: RunRequest) -> None:
        self._document = archive.load(path)
        self._request = request
        self.made_from = self._mapping("made_from")
        self.operator_digest = self._document.get("operator_sha256")
        self.parameters = self._mapping("parameters")
        self.doubts: list[str] = []  # why a difference might not be the operator's doing
        if self._differs("test", "test"):
            self.doubts.append("it was made with another version of the test")
        if self._differs("operator", "archived operator"):
            message = "the operator beside the archive, or a file that it imports, has been edited since it was made"
            advice = "Compare with --ref, which makes a new baseline. To use the old results, rename the archive."
            raise FindingError(Code.BAD_ARCHIVE, message, next=advice)

    def _mapping(self, key: str) -> Mapping[str, Any]:
        value = self._document.get(key)
        return value if isinstance(value, Mapping) else {}

    def _differs(self, then: str, now: str) -> bool:
        digests = self.made_from.get(then), self._request.digests.get(now)
        return all(digests) and digests[0] != digests[1]

    @property
    def results(self) -> list[tuple[str, Any]]:
        wanted = self._request.case_id
        return [(case["id"], case["result"]) for case in self._document["cases"] if wanted in (None, case["id"])]

    def cases(self, ids: list[str], *, compute: bool) -> dict[str, Mapping[str, Any]]:
        archived = [case["id"] for case in self._document["cases"]]
        if archived not in (ids, [self._request.case_id]):
            pair = next(((a, b) for a, b in zip(archived, ids, strict=False) if a != b), None)
            problem = f"{len(archived)} cases, and the test has {len(ids)}"
            if pair and len(archived) == len(ids):
                problem = f"the case {pair[0]!r} where the test has {pair[1]!r}"
            raise FindingError(Code.BAD_ARCHIVE, f"the archive has {problem}")
        if self._document.get("compute", True) is not compute:
            message = f"the archive's `compute` flag disagrees with the test's `{self._request.header.compute_kind}`"
            raise FindingError(Code.BAD_ARCHIVE, message)
        return {case["id"]: case for case in self._document["cases"]}


def check_inputs(expected: Mapping[str, Any], inputs: Any, changed: Mapping[str, Any]) -> None:
    """Results on other inputs prove nothing."""
    if "inputs" not in expected:
        return
    theirs = dict(trees.leaves(expected["inputs"], "inputs"))
    # An object that was archived by its type's name alone.
    unknown = tuple(f"{path}[" for path, leaf in theirs.items() if isinstance(leaf, str) and leaf.startswith("<"))
    for path, ours in trees.leaves(archive.storable(inputs), "inputs"):
        # Other runners may archive an input as the call left it.
        is_comparable = ("changed" in expected or path not in changed) and not path.startswith(unknown)
        if is_comparable and isinstance(ours, torch.Tensor | int | float):
            comparison = compare(ours, theirs.get(path), Standard(), path)
            if not comparison.passed:
                message = f"the baseline was made from other inputs: {comparison.message}"
                raise FindingError(Code.BAD_ARCHIVE, message, next="Seed the test's inputs, and make a new baseline.")
