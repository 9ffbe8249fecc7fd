"""How often `gen` reaches a verdict on a project's examples, or on the operators that a package exports.

Usage: python benchmarks/examples.py files|tile-level|exported FOLDER STATE [--stride 1] [--offset 0] [--only TEXT...]

files: every Python file under FOLDER.
tile-level: those that hold a `T.Kernel`, are no tests, and use nothing beneath TileLang's tile level.
exported: the functions that an `__init__.py` under FOLDER imports, and that reach a kernel.

Where `gen` asks for `--api`, it gets the first name that it lists. A verdict counts only if a kernel was launched.
STATE is a folder for the tests and the results. What is there is kept, so a run can be resumed; --only runs the
operators whose path or name holds a TEXT again.

With --record, a file that is refused is run under `testgen record`, and `gen` gets a second try. That leaves a
recording beside it, so give a copy of the project. Without it, nothing is written to FOLDER.
"""

import argparse
import ast
import json
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness import summary, testgen

from testgen.source.graph import CallGraph
from testgen.source.modules import Definition, Project

Operator = tuple[Path, str]  # its file, and its name or nothing
VERDICTS = ("passed", "unverified", "failed")
OVERTIME = 120  # seconds past the budget, after which there is no verdict
# Threads, barriers, one chip's instructions and external code.
BENEATH_TILES = re.compile(
    r"\bT\.(get_thread_binding\w*|thread_binding|get_lane_idx|get_warp\w*|shfl\w*|tvm_\w+|ptx_\w+|\w*barrier\w*|tma_\w+"
    r"|wgmma\w*|tcgen05\w*|alloc_tmem|ws|call_extern|call_pure_extern|import_source)\b|\w+Emitter\b"
)


def files(folder: Path) -> list[Operator]:
    paths = sorted(folder.rglob("*.py"))
    return [(path, "") for path in paths if not path.name.startswith(("test_", "regression_", "conftest"))]


def tile_level(folder: Path) -> list[Operator]:
    texts = {each: text for each in files(folder) if "T.Kernel(" in (text := each[0].read_text(encoding="utf-8"))}
    kept = [each for each, text in texts.items() if not BENEATH_TILES.search(text)]
    print(f"{len(texts)} files hold a kernel, and {len(texts) - len(kept)} of them go beneath the tile level")
    return kept


def exported(folder: Path) -> list[Operator]:
    project = Project()
    found = set()
    for path in folder.rglob("__init__.py"):
        imports = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ImportFrom)]
        for alias in (alias for node in imports for alias in node.names):
            for target in project.load(path).lookup((alias.asname or alias.name,))[-1:]:
                if isinstance(target, Definition) and CallGraph(target.module).kernels(target):
                    found.add((target.module.path, target.name))
    return sorted(found)


def generate(path: Path, api: str, folder: Path, budget: int) -> dict[str, Any]:
    named = ["--api", api] if api else []
    flags = ["--mode", "standalone", "--budget", budget, "-o", folder / "test_op.py"]
    try:
        result = testgen("gen", path, *named, *flags, limit=budget + OVERTIME)[0]
    except subprocess.TimeoutExpired:
        return {"status": "cut off", "api_name": api, "findings": [], "cases": []}
    asks = {"ambiguous-entrypoint", "no-entrypoint"} & {finding["code"] for finding in result["findings"]}
    return (
        generate(path, result["candidates"][0], folder, budget) if asks and result["candidates"] and not api else result
    )


def taught(operator: Operator, first: dict[str, Any], folder: Path, budget: int) -> dict[str, Any]:
    path, api = operator
    command = [sys.executable, "-m", "testgen", "record", "--force", "--", path.name]
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(command, cwd=path.parent, capture_output=True, check=False, timeout=budget + OVERTIME)
    if not path.with_suffix(".calls.json").exists():
        return first
    return generate(path, api or first["api_name"] or "", folder, budget) | {"needed_recording": True}


def result_of(operator: Operator, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    kept = folder / "result.json"
    if options.only or not kept.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        start = time.monotonic()
        if options.record:
            operator[0].with_suffix(".calls.json").unlink(missing_ok=True)
        fresh = generate(*operator, folder, options.budget)
        if options.record and fresh["status"] == "refused":
            fresh = taught(operator, fresh, folder, options.budget)
        kept.write_text(json.dumps(fresh | {"seconds": round(time.monotonic() - start)}, indent=1))
    result: dict[str, Any] = json.loads(kept.read_text())
    return result


def main() -> None:
    listings = {"files": files, "tile-level": tile_level, "exported": exported}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("listing", choices=listings)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("state", type=Path)
    parser.add_argument("--stride", type=int, default=1)
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--budget", type=int, default=120, help="seconds for each operator")
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    every = listings[options.listing](options.folder)
    names = {each: f"{each[0].relative_to(options.folder)} {each[1]}".strip() for each in every}
    chosen = [each for each in every if any(text in names[each] for text in options.only)]
    taken = chosen or every[options.offset :: options.stride]
    statuses = Counter[str]()
    recorded = 0
    for operator in taken:
        folder = options.state / re.sub(r"\W+", "_", names[operator])
        result = result_of(operator, folder, options)
        launched = any(case["launches"] for case in result["cases"])
        statuses[result["status"] if launched or result["status"] not in VERDICTS else "no launch"] += 1
        recorded += launched and result["status"] in VERDICTS and "needed_recording" in result
        first = next((" ".join(finding["message"].split())[:300] for finding in result["findings"]), "")
        print(
            f"{names[operator]} [{result['api_name']}]: {summary(result)}, {result['seconds']} s. {first}", flush=True
        )
    reached = sum(statuses[each] for each in VERDICTS)
    print(f"a verdict: {reached} of {len(taken)} ({reached / len(taken):.0%}), out of {len(every)}; {dict(statuses)}")
    print(f"of the verdicts, {recorded} came only after `record`")


if __name__ == "__main__":
    main()
