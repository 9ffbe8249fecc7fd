"""Runs each file of a corpus, its own test included, under the emulator, and counts those that complete.

    python benchmarks/own_tests.py TritonBench/data/TritonBench_G_v1 --match '[a-l]*.py'

The files must run their test when they are executed, as TritonBench-G's do. This executes them.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MARK = "own-test result: "


def run_here(path: Path) -> None:
    import torch

    from testgen.runtime.backend import Variation
    from testgen.runtime.devices.selection import open_backend

    backend = open_backend("cuda")
    torch.manual_seed(0)
    outcome, reason = "completed", ""
    with backend.watch({}, Variation()) as watch:
        try:
            runpy.run_path(str(path), run_name="__main__")
        except Exception as error:
            finding = backend.diagnose(error)
            outcome = finding.code.value if finding else "exception"
            reason = f"{finding.location}: {finding.message}" if finding else repr(error)[:300]
    findings = [(each.code.value, f"{each.location}: {each.message}") for each in watch.findings]
    print("\n" + MARK + json.dumps({"outcome": outcome, "reason": reason, "findings": findings}))


def run_apart(path: Path, timeout: float) -> dict:
    start = time.monotonic()
    command = [sys.executable, str(Path(__file__).resolve()), "--one", str(path.resolve())]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, cwd=folder, env=environment)
        except subprocess.TimeoutExpired:
            result = {"outcome": "timeout", "reason": "", "findings": []}
        else:
            _, marked, report = done.stdout.rpartition(MARK)
            crash = {"outcome": "crash", "reason": done.stderr[-300:], "findings": []}
            result = json.loads(report) if marked else crash
    return result | {"seconds": time.monotonic() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--match", default="*.py", help="which files to run")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one file")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--one", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        run_here(options.corpus)
        return
    paths = sorted(options.corpus.glob(options.match))
    if not paths:
        parser.error(f"no file in {options.corpus} matches {options.match}")
    outcomes, flagged = Counter(), Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for path, result in zip(paths, pool.map(lambda path: run_apart(path, options.timeout), paths), strict=True):
            print(f"{path.name:40} {result['seconds']:5.1f} s  {result['outcome']}  {result['reason']}", flush=True)
            for code, text in result["findings"]:
                print(f"    {code}: {text}")
            outcomes[result["outcome"]] += 1
            flagged.update({code for code, _ in result["findings"]})
    print(f"\n{outcomes.pop('completed', 0)} of {len(paths)} completed; the others: {dict(outcomes)}")
    print(f"files with each finding: {dict(flagged)}")


if __name__ == "__main__":
    main()
