"""Look for 32-bit overflows before and after real commits that mended some.

Usage: python benchmarks/overflows.py CLONES RESULTS [--only TEXT] [--shard K/N] [--path REPOSITORY=FOLDER]...

CLONES holds a git clone of each repository in overflows.tsv, under its name. Nothing is fetched. `gen` writes a test
for the parent, with no spec, reference or recording. The check of large sizes then runs with that test on both commits,
to its end, so that nothing seems gone for lack of time. An overflow is shown and gone if a statement has it in the
parent, and neither that statement nor what replaced it has one in the fix. All is kept in RESULTS, so a run that is cut
short goes on where it stopped.
"""

import argparse
import contextlib
import csv
import difflib
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from fixes import PACKAGES, export
from harness import testgen

from testgen.model.findings import STRAYS, Code
from testgen.model.run import CaseResult, RunOptions, RunResult
from testgen.model.serial import from_json
from testgen.model.status import Status
from testgen.pipeline.existing import open_test
from testgen.pipeline.job import Job
from testgen.pipeline.large_sizes import search_request, size_search
from testgen.runner import Runner

KEPT_ASIDE = re.compile(r"fla/(ops|modules)/[m-z]")  # to measure on what testgen was never developed against
Row = dict[str, str]


@contextlib.contextmanager
def checkout(row: Row, revision: str, options: argparse.Namespace) -> Iterator[Path]:
    name = row["repo"].partition("/")[2]
    package, variables = PACKAGES[name]
    folder = options.results / revision.replace("^", "-parent")
    if not (folder / package).exists():
        folder.mkdir(exist_ok=True)
        export(options.clones / name, revision, [package], str(folder))
    extra = [path for owner, _, path in (each.partition("=") for each in options.path) if owner == name]
    paths = [os.environ.get("PYTHONPATH"), str((folder / package).parent), *extra]
    environment = variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    with contextlib.chdir(folder), patch.dict(os.environ, environment):
        yield folder


def kept(row: Row, options: argparse.Namespace, ending: str) -> Path:
    path: Path = options.results / f"{row['commit'][:8]}-{row['api']}{ending}"
    return path


def generated(row: Row, options: argparse.Namespace) -> dict[str, Any]:
    if not (path := kept(row, options, ".json")).exists():
        with checkout(row, row["commit"] + "^", options):
            flags = ["--api", row["api"], "--ref", "none", "--mode", "standalone", "--budget", options.budget]
            (result,) = testgen("gen", row["file"], *flags, "--force", "-o", kept(row, options, ".py"))
        path.write_text(json.dumps(result))
    loaded: dict[str, Any] = json.loads(path.read_text())
    return loaded


def checked(row: Row, revision: str, cases: list[Any], options: argparse.Namespace) -> dict[str, Any]:
    """The lines that overflow, by file."""
    if not (path := kept(row, options, "-parent.lines" if revision.endswith("^") else "-fix.lines")).exists():
        outcome = RunResult(cases=tuple(from_json(CaseResult, case) for case in cases))
        with checkout(row, revision, options) as folder, Runner() as runner:
            job = Job(Path(row["file"]), RunOptions(budget=600), runner)
            test = open_test(kept(row, options, ".py"), job)
            request = replace(test.request, test_text=test.text)
            if any(case.status not in (Status.PASSED, Status.UNVERIFIED) for case in outcome.cases):
                # A report doesn't hold each case's own findings.
                outcome = runner.run(replace(request, options=replace(request.options, budget=int(options.budget))))
            started = time.monotonic()
            search = size_search(job, request, outcome)
            found = runner.run(search_request(request, replace(search, smallest=None))) if search else RunResult()
        lines: dict[str, list[int]] = {}
        for each in found.findings:
            file = os.path.relpath(each.where.path, folder) if each.where else ""
            if each.code is Code.OFFSET_OVERFLOW and each.where and each.where.line and not KEPT_ASIDE.match(file):
                lines.setdefault(file, []).append(each.where.line)
        others = [f"{each.code}: {each.message}" for each in found.findings if each.code not in _OF_SIZE]
        notes = [*others, *found.gaps]
        ran_through = bool(found.coverage) and found.is_complete and not found.is_partial
        known = {(each.code, each.where) for each in outcome.findings}
        strays = any(each.code in STRAYS and (each.code, each.where) not in known for each in found.findings)
        figures = {"lines": lines, "ran": ran_through, "strays": strays, "notes": notes}
        path.write_text(json.dumps(figures | {"s": time.monotonic() - started}))
    loaded: dict[str, Any] = json.loads(path.read_text())
    return loaded


_OF_SIZE = (Code.OFFSET_OVERFLOW, Code.GRID_LIMIT, Code.BLOCK_TOO_LARGE)


def gone(row: Row, before: dict[str, list[int]], after: dict[str, list[int]], options: argparse.Namespace) -> int:
    count = 0
    for file, lines in before.items():
        old, new = (
            (options.results / (row["commit"] + side) / file).read_text().splitlines() for side in ("-parent", "")
        )
        for kind, first, last, start, end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            for line in (line for line in lines if first < line <= last):
                is_paired = kind == "equal" or last - first == end - start
                successors = {start + line - first} if is_paired else set(range(start + 1, end + 1))
                count += not successors & set(after.get(file, ()))
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=lambda text: Path(text).resolve())
    parser.add_argument("results", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default="", help="only the rows that hold this text")
    parser.add_argument("--shard", default="1/1", help="the Kth of N shares of the rows")
    parser.add_argument("--path", action="append", default=[], help="a folder for one repository's PYTHONPATH")
    parser.add_argument("--budget", default="10", help="seconds for the rest of `gen`")
    parser.add_argument("--generate-only", action="store_true")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    with Path(__file__).with_suffix(".tsv").open(newline="") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if options.only in "\t".join(row.values())]
    share, shares = map(int, options.shard.split("/"))
    tallies: dict[str, list[int]] = {}
    for row in rows[share - 1 :: shares]:
        result, name = generated(row, options), f"{row['commit'][:8]} {row['api']}"
        if result["status"] not in ("passed", "unverified", "failed") or options.generate_only:
            print(f"{result['status']:10} {name}", flush=True)
            continue
        before, after = (checked(row, row["commit"] + side, result["cases"], options) for side in ("^", ""))
        # A product of constants that wraps while compiling shows as a stray access, with no line of its own.
        mended = gone(row, before["lines"], after["lines"], options) if after["ran"] and not after["strays"] else 0
        counts = [sum(map(len, side["lines"].values())) for side in (before, after)]
        in_gen = any(each["code"] == Code.OFFSET_OVERFLOW for each in result["findings"] + result["notices"])
        marks = [1, bool(mended), bool(mended) and not counts[1], bool(mended) and in_gen]
        tallies[row["commit"]] = [a + b for a, b in zip(tallies.get(row["commit"], [0] * 4), marks, strict=True)]
        figures = f"{counts[0]} lines before, {counts[1]} after, {mended} gone; {before['s']:.0f} s"
        print(f"{'shown' if mended else 'missed':10} {name}: {figures}", flush=True)
        for note in dict.fromkeys([*before["notes"], *after["notes"]]):
            print(f"           {note[:200]}")
    for commit, (ran, shown, clean, in_gen) in tallies.items():
        print(f"{commit[:8]}: {shown} of {ran} shown and gone; {clean} with none left; {in_gen} within gen's own time")


if __name__ == "__main__":
    main()
