"""Generate a test, with no spec, for an operator before and after a real commit that fixed it.

Usage: python benchmarks/fixes.py CLONES RESULTS [--record] [--only TEXT] [--budget SECONDS]
                                  [--path REPOSITORY=FOLDER]...

CLONES holds a git clone of each repository in fixes.tsv, under its name. Nothing is fetched. Each result is kept in
RESULTS, so a run that is cut short goes on where it stopped. A fix is caught if its parent gets a finding that the fix
doesn't. That finding is printed: read it against the bug.
"""

import argparse
import contextlib
import csv
import itertools
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import summary, testgen

from testgen.source.own_tests import own_tests
from testgen.source.surroundings import Surroundings

# By repository: its package's folder, and what that needs to be imported without a device.
PACKAGES: dict[str, tuple[str, dict[str, str]]] = {
    "Liger-Kernel": ("src/liger_kernel", {}),
    "flash-linear-attention": ("fla", {}),
    "FlagGems": ("src/flag_gems", {"GEMS_VENDOR": "nvidia"}),
}
# The files of two libraries from m to z are kept aside, to measure on what testgen was never developed against.
TESTS = {"flash-linear-attention": r"test_[a-l].*", "FlagGems": r"test_[a-l].*"}
Result = dict[str, Any]


def export(clone: Path, revision: str, parts: list[str], folder: str) -> None:
    archive = subprocess.check_output(["git", "-C", clone, "archive", revision, *parts])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def tests_at(clone: Path, revision: str) -> list[str]:
    """With the files that they may need."""
    listed = subprocess.check_output(["git", "-C", clone, "ls-tree", "-r", "--name-only", revision], text=True).split()
    allowed = TESTS.get(clone.name, ".*")
    files = [file for file in listed if re.fullmatch(r"tests?/.*\.py", file)]
    return [file for file in files if not Path(file).name.startswith("test_") or re.fullmatch(allowed, Path(file).name)]


def measure(fix: dict[str, str], revision: str, options: argparse.Namespace) -> Result:
    name = fix["repo"].partition("/")[2]
    kept = options.results / f"{revision.replace('^', '-parent')}-{fix['api']}.json"
    if not kept.exists():
        package, variables = PACKAGES[name]
        extra = [folder for owner, _, folder in (path.partition("=") for path in options.path) if owner == name]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            export(options.clones / name, revision, [package], folder)
            paths = [os.environ.get("PYTHONPATH"), str(Path(folder, package).parent), *extra]
            environment = variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
            if options.record:
                record(fix, options, environment)
            flags = ["--api", fix["api"], "--mode", "standalone", "--budget", options.budget]
            (result,) = testgen("gen", fix["file"], *flags, environment=environment)
            kept.write_text(json.dumps(result, indent=1).replace(f"{folder}/", ""))
    loaded: Result = json.loads(kept.read_text())
    return loaded


def record(fix: dict[str, str], options: argparse.Namespace, environment: dict[str, str]) -> None:
    """In the current folder. The parent is measured first, and the fix gets the same tests and the same recording."""
    clone = options.clones / fix["repo"].partition("/")[2]
    recording = Path(fix["file"]).with_suffix(".calls.json")
    kept = options.results / f"{fix['commit']}-{recording.name}"
    export(clone, fix["commit"] + "^", tests_at(clone, fix["commit"] + "^"), ".")
    Path("pyproject.toml").touch()  # marks the project's root
    if not kept.exists():
        # The test that a refusal would name. FlagGems keeps many operators' tests in one file.
        name = fix["api"].partition(".")[0]
        chosen = ["-k", name] if clone.name == "FlagGems" else []
        for test in itertools.islice(
            own_tests(Surroundings.of(Path(fix["file"])), name, {name} if chosen else set()), 1
        ):
            testgen("record", "--timeout", "20", "--", "pytest", "-q", test.path, *chosen, environment=environment)
        kept.write_text(recording.read_text() if recording.exists() else "")
    if text := kept.read_text():
        recording.write_text(text)


def mended(before: Result, after: Result) -> list[Result]:
    """The parent's findings about the operator that are gone after the fix, if the fix could be run."""
    if after["status"] not in ("passed", "unverified", "failed"):
        return []
    left = {finding["key"] for finding in after["findings"] + after["notices"] if finding.get("severity")}
    found = [finding for finding in before["findings"] + before["notices"] if finding.get("severity")]
    return [finding for finding in found if finding["key"] not in left]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=lambda text: Path(text).resolve())
    parser.add_argument("results", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default="", help="only the rows that hold this text")
    parser.add_argument("--path", action="append", default=[], help="a folder for one repository's PYTHONPATH")
    parser.add_argument("--budget", default="120", help="seconds for each operator")
    parser.add_argument("--record", action="store_true", help="first record the parent's own test of the operator")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    with Path(__file__).with_suffix(".tsv").open(newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    fixes = [fix for fix in rows if options.only in "\t".join(fix.values())]
    caught = 0
    for fix in fixes:
        before = measure(fix, fix["commit"] + "^", options)
        is_flagged = any(finding.get("severity") for finding in before["findings"] + before["notices"])
        after = measure(fix, fix["commit"], options) if is_flagged else before
        findings = mended(before, after)
        caught += bool(findings)
        print(f"{'caught' if findings else 'missed'}  {fix['commit'][:8]} {fix['file']}: {fix['bug']}")
        print(f"        before: {summary(before)}; after: {summary(after) if is_flagged else 'not needed'}")
        for finding in findings:
            print(f"        {finding['code']}, case {finding['case_id']}: {finding['message'][:200]}", flush=True)
    print(f"{caught} of {len(fixes)} fixes caught")


if __name__ == "__main__":
    main()
