"""How often `gen` settles an entrypoint's values, with no spec, reference or recording.

Usage: python benchmarks/unaided.py STATE FOLDER... [--count 40] [--offset 0] [--budget 120] [--only NAME...]

It lists the public entrypoints of the files from a to l in each FOLDER, and takes --count of them by a fixed stride.
STATE is a folder for the list, the tests and the results. What is there is kept, so a run can be resumed; --only runs
those entrypoints again. The library must be importable, and nothing is written to it.
"""

import argparse
import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from harness import summary, testgen

from testgen.model.findings import FindingError
from testgen.project.entrypoints import Entrypoints


def entrypoints(folders: list[Path], state: Path) -> list[list[str]]:
    listed = state / "entrypoints.json"
    if not listed.exists():
        files = [path for folder in folders for path in sorted(folder.glob("*.py")) if path.name != "__init__.py"]
        chosen = [path for path in files if "a" <= path.name.lstrip("_")[0].lower() <= "l"]
        listed.write_text(json.dumps([[str(path), name] for path in chosen for name in public(path)]))
    found: list[list[str]] = json.loads(listed.read_text())
    return found


def public(path: Path) -> tuple[str, ...]:
    try:
        return Entrypoints(path).public()[0]
    except FindingError:
        return ()


def result_of(path: str, api: str, state: Path, budget: int, *, again: bool) -> dict[str, Any]:
    folder = state / f"{Path(path).parent.name}.{Path(path).stem}.{api}"
    kept = folder / "result.json"
    if again or not kept.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        flags = ["--mode", "standalone", "--fail-on", "wrong", "--budget", budget, "-o", folder / "test_op.py"]
        kept.write_text(json.dumps(testgen("gen", path, "--api", api, *flags)[0], indent=1))
    result: dict[str, Any] = json.loads(kept.read_text())
    return result


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("state", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--budget", type=int, default=120)
    parser.add_argument("--only", nargs="+", default=[])
    options = parser.parse_args()
    options.state.mkdir(parents=True, exist_ok=True)
    everything = entrypoints(options.folders, options.state)
    stride = max(len(everything) // options.count, 1)
    taken = [each for each in everything if each[1] in options.only] or everything[options.offset :: stride]
    values: Counter[str] = Counter()
    for path, api in taken:
        result = result_of(path, api, options.state, options.budget, again=api in options.only)
        values[result["values"]] += 1
        print(f"{Path(path).name:36} {api:36} {result['values']:10} {summary(result)}", flush=True)
    settled = values["matched"] + values["wrong"]
    print(f"every {stride} of {len(everything)}: " + ", ".join(f"{n} {name}" for name, n in values.most_common()))
    print(f"matched or wrong: {settled} of {len(taken)} ({settled / len(taken):.1%})")


if __name__ == "__main__":
    main()
