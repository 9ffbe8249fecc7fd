"""Score the default generated tests of the examples and the pairs' good files, beside a KernelBench-style check.

Usage: python benchmarks/mutation.py [--resume] [--keep-searches] [PART OF A PATH ...]

Results go to build/mutation, one file an operator. A whole run also draws docs/mutation.svg.
`--resume` skips the operators whose test hasn't changed. `--keep-searches` reuses the search's and the other
check's verdicts, which holds while only the planner changes.
"""

import hashlib
import json
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from kernelbench_style import KernelBenchStyle
from mutation_figures import print_figures, write_chart

from testgen.commands.generate import generate
from testgen.model.progress import Progress
from testgen.model.status import Status
from testgen.mutation.fates import Sighting
from testgen.mutation.mutants import Mutant
from testgen.pipeline.existing import open_test
from testgen.pipeline.experiment import Experiment, Workspace, set_up
from testgen.pipeline.job import Job
from testgen.pipeline.witnesses import search_model
from testgen.project.options import Options
from testgen.project.recipe import Recipe
from testgen.runner import Runner

ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / "build" / "mutation"
OPTIONS = Options(budget=3600)


def operators(parts: list[str]) -> list[Path]:
    found = [*sorted(ROOT.glob("examples/*/*.py")), *sorted(ROOT.glob("tests/pairs/*/good/*.py"))]
    correct = [path for path in found if "test_" not in path.name and "wrong" not in path.name]
    return list(
        dict.fromkeys(path for part in parts or [""] for path in correct if part in str(path.relative_to(ROOT)))
    )


@contextmanager
def default_test(source: Path, runner: Runner) -> Iterator[tuple[Path, Path]]:
    """A copy of the operator, and its test: standalone, or differential where there is no reference."""
    with tempfile.TemporaryDirectory() as folder:
        operator = Path(shutil.copy(source, folder)).resolve()
        (result,) = generate([operator], replace(OPTIONS, mode="standalone"), runner, Progress())
        if result.status is Status.UNVERIFIED:
            (result,) = generate([operator], replace(OPTIONS, mode="differential"), runner, Progress())
        assert result.test_file and not result.findings, (source, result.findings)
        yield operator, Path(result.test_file)


def remembered(compute: Callable[[], Any], *key: bytes) -> Any:
    path = OUT / "verdicts" / hashlib.sha256(b"\0".join(key)).hexdigest()
    if "--keep-searches" not in sys.argv or not path.is_file():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


class RememberingExperiment(Experiment):
    def look_for_witness(self, workspace: Workspace, mutant: Mutant) -> Sighting | None:
        assert self.search, "there is no search"
        inputs = self.search.request.test_text.encode().partition(b"\nDEVICE")[2]
        return remembered(partial(super().look_for_witness, workspace, mutant), inputs, mutant.source)


def measure(source: Path, runner: Runner, earlier: dict[str, Any]) -> dict[str, Any]:
    with default_test(source, runner) as (operator, test), Job(operator, OPTIONS.run, runner) as job:
        existing = open_test(test, job)
        text, request = existing.text, existing.request
        digest = hashlib.sha256(text.encode() + source.read_bytes()).hexdigest()
        if earlier.get("digest") == digest:
            return earlier
        clean = job.run(request, archives=True)
        model = search_model(job, Recipe(operator, test, "standalone"))
        experiment = RememberingExperiment(
            **vars(set_up(job, existing.lookup.required(), request, clean, lambda: model))
        )
        mutants = experiment.mutants
        workspace = Workspace(job, runner)
        results = [asdict(experiment.judge(workspace, mutant).result) for mutant in mutants]
        other = KernelBenchStyle(job, model, experiment.request, clean.backend.device)
        for mutant, result in zip(mutants, results, strict=True):
            if result["fate"] in ("killed", "survived"):
                result["kernelbench"] = remembered(lambda mutant=mutant: other.kills(mutant), mutant.source)
        return {
            "operator": str(source.relative_to(ROOT)),
            "digest": digest,
            "mode": request.header.mode,
            "lines": len(text.splitlines()),
            "cases": len(clean.cases),
            "searched": experiment.searched,
            "kernelbench_uses_pytorch": other.uses_pytorch,
            "versions": clean.backend.versions,
            "mutants": results,
        }


def main() -> None:
    parts = [argument for argument in sys.argv[1:] if not argument.startswith("--")]
    (OUT / "verdicts").mkdir(parents=True, exist_ok=True)
    records = []
    with Runner() as runner:
        for source in operators(parts):
            path, started = OUT / f"{'-'.join(source.relative_to(ROOT).parts[1:])}.json", time.monotonic()
            earlier = json.loads(path.read_text()) if "--resume" in sys.argv and path.is_file() else {}
            records.append(record := measure(source, runner, earlier))
            path.write_text(json.dumps(record, indent=1))
            fates = [mutant["fate"] for mutant in record["mutants"]]
            killed, survived = fates.count("killed"), fates.count("survived")
            seconds = time.monotonic() - started
            print(f"{record['operator']:70} {killed:4} of {killed + survived:4} in {seconds:3.0f} s", flush=True)
    print_figures(records)
    if not parts:
        write_chart(records, ROOT / "docs" / "mutation.svg")


if __name__ == "__main__":
    main()
