"""How a new archive differs from the file that it would replace."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from testgen.model.findings import FindingError
from testgen.model.run import ArchiveChange, Policy
from testgen.runtime import trees
from testgen.runtime.accuracy import Standard, compare
from testgen.runtime.formats import archive
from testgen.runtime.formats.baseline import check_inputs


def archive_change(old_path: str, new_path: str, policy: Policy) -> ArchiveChange:
    try:
        old = archive.load(old_path)
    except FindingError:
        return ArchiveChange(is_archive=False)
    new = archive.load(new_path)
    now = {case["id"]: case for case in new["cases"]}
    standard = Standard(policy, compute=bool(old.get("compute", True)))
    agreeing, differing = 0, {}
    for then in old["cases"]:
        with suppress(Exception):  # it is gone, or has other inputs; and another runner's case may hold anything
            if difference := _difference(then, now[then["id"]], standard):
                differing[then["id"]] = difference
            else:
                agreeing += 1
    api = old["api"] if isinstance(old.get("api"), str) else None
    return ArchiveChange(True, agreeing, differing, len(old["cases"]) - agreeing - len(differing), api)


def _difference(then: Mapping[str, Any], now: Mapping[str, Any], standard: Standard) -> str | None:
    check_inputs(then, now["inputs"], now["changed"])
    standard = replace(standard, inputs=now["inputs"], tf32=bool(then.get("tf32") or now["tf32"]))
    pairs = [(now["result"], then["result"], "output")]
    left = dict(trees.leaves(now["inputs"], "inputs")) | now["changed"]
    pairs += [(left[path], tensor, path) for path, tensor in then.get("changed", {}).items()]
    comparisons = (compare(actual, expected, standard, path) for actual, expected, path in pairs)
    return next((comparison.message for comparison in comparisons if not comparison.passed), None)
