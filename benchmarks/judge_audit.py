"""Grade a sample of TritonBench's published answers to its T tasks, and set ttsem's verdicts beside the grades.

Usage: python benchmarks/judge_audit.py FOLDER RESULTS [--count 400] [--only TEXT] [--ttsem]

FOLDER is a checkout of TritonBench. RESULTS keeps each answer and each verdict, so a run can be resumed. The answers
were written for older releases of Triton: put Triton 3.8, which ttsem needs too, on PYTHONPATH. With `--ttsem`, that
package must be importable; it judges the answers that aren't `broken`.
"""

import argparse
import ast
import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from testgen import report
from testgen.cli.entry import results_of
from testgen.runner import Runner

SEPARATOR = "#" * 146
FLAGS = ["--seed", "1", "--jobs", "1", "--timeout", "20", "--budget", "30", "--sandbox"]


def sample(folder: Path, count: int) -> list[tuple[str, Path, str]]:
    """Each answer's id, task and code, by a fixed stride through all the files in turn."""
    tasks = json.loads((folder / "data/TritonBench_T_v1.jsonl").read_text())
    files = sorted(folder.glob("LLM_generated/Bench_T_*/*.jsonl"))
    rows = [(file.stem, n, line) for file in files for n, line in enumerate(file.read_text().split("\n")) if line]
    chosen = []
    for model, number, line in (rows[n * len(rows) // count] for n in range(count)):
        row = json.loads(line)
        prompt = row.get("instruction") or row["prompt"]
        wanted = prompt.split("Functional Description: ")[-1].split("Wrapper Entry Information:")[0].replace("\n", "")
        (name,) = (task["file"] for task in tasks if wanted in task["description"].replace("\n", ""))
        task = folder / "data/TritonBench_T_v1" / name
        chosen.append((f"{model.removeprefix('output_')}-{number}", task, code_of(row["predict"], task)))
    return chosen


def code_of(reply: str, task: Path) -> str:
    """The last fenced block. TritonBench runs it in one file with the task's test, whose imports it may rely on."""
    if "```python" in reply:
        reply = reply.split("```python")[-1].split("```")[0]
    code = reply.replace("<|im_end|>", "").replace("<|EOT|>", "")
    test = ast.parse(task.read_text().split(SEPARATOR)[-1]).body
    return "\n".join([code, *(ast.unparse(each) for each in test if isinstance(each, ast.Import | ast.ImportFrom)), ""])


def grade_all(answers: dict[Path, list[Path]], sandboxed: bool) -> None:
    with Runner() as runner:
        for task, paths in answers.items():
            if left := [path for path in paths if not path.with_suffix(".json").exists()]:
                started = time.monotonic()
                flags = FLAGS if sandboxed else FLAGS[:-1]
                results = results_of(["judge", str(task), *map(str, left), "--api", entry(task), *flags], runner)
                for path, result in zip(left, json.loads(report.as_json(results))["results"], strict=True):
                    path.with_suffix(".json").write_text(json.dumps(result, indent=1))
                print(f"{task.stem}: {[str(r.grade) for r in results]}, {time.monotonic() - started:.1f} s", flush=True)


def entry(task: Path) -> str:
    """The function that the task is named after, or else the first."""
    names = [each.name for each in ast.parse(task.read_text()).body if isinstance(each, ast.FunctionDef)]
    return task.stem if task.stem in names else names[0]


def ask_ttsem(task: Path, path: Path) -> dict[str, str]:
    kept = path.with_suffix(".ttsem")
    if not kept.exists():
        flags = ["--json", "--timeout", "60", "--out", str(path.parent / "ttsem" / task.stem)]
        command = [sys.executable, "-m", "ttsem", "judge", "--tritonbench", str(task), str(path), *flags]
        kept.write_text(subprocess.run(command, capture_output=True, text=True, check=False).stdout)
    verdict: dict[str, str] = json.loads(kept.read_text())["tritonbench"]
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--only", default="", help="the tasks whose names have this")
    parser.add_argument("--ttsem", action="store_true")
    parser.add_argument("--no-sandbox", action="store_true")
    arguments = parser.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    answers: dict[Path, list[Path]] = defaultdict(list)
    for name, task, code in sample(arguments.folder.absolute(), arguments.count):
        if arguments.only in task.stem:
            path = arguments.results.absolute() / f"{task.stem}--{name}.py"
            path.write_text(code)
            answers[task].append(path)
    grade_all(answers, not arguments.no_sandbox)
    grades: Counter[str] = Counter()
    pairs: Counter[tuple[str, str]] = Counter()
    for task, paths in answers.items():
        for path in paths:
            grade = json.loads(path.with_suffix(".json").read_text())["grade"] or "none"
            grades[grade] += 1
            if arguments.ttsem and grade != "broken":
                theirs = ask_ttsem(task, path)
                pairs[grade, theirs["verdict"]] += 1
                print(f"{path.stem}: {grade}; ttsem: {theirs['verdict']} ({theirs['class']})", flush=True)
    print(f"{grades.total() - grades['none']} of {grades.total()} have a grade: {dict(grades)}")
    for (ours, theirs), count in sorted(pairs.items()):
        print(f"{count:4} {ours}; ttsem: {theirs}")


if __name__ == "__main__":
    main()
