"""Record a library's own tests, then generate a test for each of a sample of the operators that they call.

    python benchmarks/recorded.py LIBRARY RESULTS --tests 'tests/ops/test_[a-l]*.py' --operators 'fla/ops/[a-l].*'
    python benchmarks/recorded.py CORPUS RESULTS --scripts '[a-l]*.py'

An operator is a name that a test file imports from the library, and that reaches a kernel. With --scripts, each file
holds an operator and runs its own test, as TritonBench-G's do. The library has to be importable. Recordings are written
into it, and each result is kept in RESULTS, so a run that is cut short goes on where it stopped.
"""

import argparse
import ast
import json
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import libcst as cst
from harness import summary, testgen

from testgen.source import kinds
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition, Project

Operator = tuple[str, str]  # its file, and its name or nothing
VERDICTS = ("passed", "unverified", "failed")


def called_operators(tests: list[Path], pattern: str) -> dict[Operator, list[Path]]:
    """With the test files that import each."""
    project = Project()
    found: dict[Operator, list[Path]] = {}
    for test in tests:
        imports = [node for node in ast.walk(ast.parse(test.read_bytes())) if isinstance(node, ast.ImportFrom)]
        for node in imports:
            stems = [Path(root, *(node.module or "").split(".")) for root in ("", "src")]
            files = [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()]
            for alias in node.names if files else ():
                for target in project.load(files[0]).lookup((alias.name,))[-1:]:
                    if isinstance(target, Definition) and (operator := as_operator(target, pattern)):
                        found[operator] = list(dict.fromkeys([*found.get(operator, []), test]))
    return found


def as_operator(definition: Definition, pattern: str) -> Operator | None:
    file = os.path.relpath(definition.module.path)
    if not re.fullmatch(pattern, file) or definition.name.startswith("_") or definition.value is not None:
        return None
    graph = CallGraph(definition.module)
    is_callable = kinds.is_autograd_function(definition) or kinds.is_module_class(definition)
    if isinstance(definition.node, cst.ClassDef) and not is_callable:
        return None
    if graph.language(definition) or not graph.kernels(definition):
        return None
    return file, definition.name + (".apply" if kinds.is_autograd_function(definition) else "")


def kept(path: Path, *arguments: object) -> list[dict[str, Any]]:
    if not path.exists():
        start = time.monotonic()
        results = testgen(*arguments)
        results[0]["seconds"] = round(time.monotonic() - start)
        path.write_text(json.dumps(results, indent=1))
    loaded: list[dict[str, Any]] = json.loads(path.read_text())
    return loaded


def name_of(*parts: object) -> str:
    return re.sub(r"\W+", "_", "_".join(map(str, parts))).strip("_")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("results", type=lambda text: Path(text).resolve())
    parser.add_argument("--tests", action="append", default=[], help="a pattern for its test files")
    parser.add_argument("--skip", help="a regular expression for the names of test files to leave out")
    parser.add_argument("--operators", default=".*", help="a regular expression for its operators' files")
    parser.add_argument("--scripts", help="a pattern for files that run their own test")
    parser.add_argument("--count", type=int, default=40, help="how many to take, evenly spaced")
    parser.add_argument("--budget", default="120", help="seconds for each operator")
    parser.add_argument("--only", default="", help="only the operators that match this regular expression")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--record-only", action="store_true")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    os.chdir(options.library)
    if options.scripts:
        operators = {(str(file), ""): [file] for file in Path().glob(options.scripts)}
    else:
        tests = sorted(test for pattern in options.tests for test in Path().glob(pattern))
        tests = [test for test in tests if not (options.skip and re.search(options.skip, test.name))]
        operators = called_operators(tests, options.operators)
    every, count = sorted(operators), min(options.count, len(operators))
    sample = [every[number * len(every) // count] for number in range(count)]
    sample = [operator for operator in sample if re.search(options.only, " ".join(operator))]
    print(f"{len(sample)} of {len(every)} operators", flush=True)
    # One at a time, since two files may add to the same recording.
    for test in sorted({test for operator in sample for test in operators[operator]}):
        words = [test] if options.scripts else ["pytest", "-q", test]
        first = kept(options.results / f"record_{name_of(test)}.json", "record", "--", *words)[0]
        print(f"recorded {test}: {first['status']}, {first['seconds']} s", flush=True)

    def generate(operator: Operator) -> dict[str, Any]:
        file, api = operator
        flags = [
            "--mode",
            "standalone",
            "--fail-on",
            "wrong",
            "--budget",
            options.budget,
            *(["--api", api] if api else []),
        ]
        output = ["--force", "-o", options.results / f"test_{name_of(*operator)}.py"]
        result = kept(options.results / f"{name_of(*operator)}.json", "gen", file, *flags, *output)[0]
        is_tie = any(finding["code"] == "ambiguous-entrypoint" for finding in result["findings"])
        return generate((file, result["candidates"][0])) if is_tie else result

    statuses, values = Counter[str](), Counter[str]()
    with ThreadPoolExecutor(options.jobs) as pool:
        for operator, result in zip(sample, () if options.record_only else pool.map(generate, sample), strict=False):
            statuses[result["status"]] += 1
            values[result["values"]] += 1
            notices = ", ".join(sorted({each["code"] for each in result["notices"]}))
            row = [" ".join(operator), summary(result), result["values"], result["oracle"]["kind"], notices]
            print("; ".join(filter(None, row)), f"({result['seconds']} s)", flush=True)
    print(f"a verdict: {sum(statuses[each] for each in VERDICTS)} of {len(sample)}; {dict(statuses)}")
    print(f"values matched or wrong: {values['matched'] + values['wrong']} of {len(sample)}; {dict(values)}")


if __name__ == "__main__":
    main()
